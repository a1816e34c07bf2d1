/* Reads /proc/self/pagemap. Unlike mincore, it also knows the pages that are swapped out. */
#include "core/base/page_map.h"

#include <fcntl.h>
#include <unistd.h>

static const uint64_t present_or_swapped = UINT64_C(3) << 62;

void page_map_read(const void *start, size_t pages, bool *is_used)
{
    uint64_t entries[PAGE_MAP_LENGTH];
    const size_t first = (uintptr_t)start / (size_t)getpagesize();
    const int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    ssize_t got = 0;
    if (fd >= 0) {
        got = pread(fd, entries, pages * sizeof *entries, (off_t)(first * sizeof *entries));
        close(fd);
    }
    for (size_t i = 0; i < pages; i++)
        is_used[i] = (ssize_t)(i * sizeof *entries) >= got || entries[i] & present_or_swapped;
}
