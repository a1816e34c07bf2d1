/* Running 64-bit hashes, which stand in for what is compared. */
#pragma once

#include "core/base/base.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

typedef uint64_t Digest;

static inline void digest_bytes(Digest *digest, const void *bytes, size_t size)
{
    *digest = XXH64(bytes ? bytes : "", bytes ? size : 0, *digest);
}

static inline void digest_number(Digest *digest, uint64_t number)
{
    digest_bytes(digest, &number, sizeof number);
}

/* `text` may be NULL. */
static inline void digest_text(Digest *digest, const char *text)
{
    digest_bytes(digest, text, text ? strlen(text) : 0);
}
