/* Asks the host for pages ahead of their use. One call costs about half of a fault for each. */
#pragma once

#include "core/base/base.h"

#include <sys/mman.h>

/* It is only a hint, which Linux before 5.14 refuses, as do hosts with larger pages at times. */
static inline void populate(const void *start, size_t size)
{
    const uintptr_t first = align_down((uintptr_t)start, 4096);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    (void)madvise((void *)first, (uintptr_t)start + size - first, MADV_POPULATE_WRITE);
}
