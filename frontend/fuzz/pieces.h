/* Random choices and byte arrays, for the searches that make inputs out of pieces of others. */
#pragma once

#include "core/base/containers.h"
#include "core/base/random.h"

#include <string.h>

enum {
    USUAL_PIECE = 16
};

/* From 0 to `bound` - 1, or 0. */
static inline size_t pick_below(uint64_t *random, size_t bound)
{
    return bound ? random_below(random, bound) : 0;
}

static inline bool one_in(uint64_t *random, size_t count)
{
    return pick_below(random, count) == 0;
}

/* From 1 to `most`, with each order of magnitude as likely as another. */
static inline size_t pick_any_scale(uint64_t *random, size_t most)
{
    const unsigned bits = 64 - __builtin_clzll(most | 1);
    const size_t floor = (size_t)1 << pick_below(random, bits);
    return min_u64(floor + pick_below(random, floor), most);
}

static inline size_t pick_length(uint64_t *random, size_t most)
{
    return pick_any_scale(random, one_in(random, 4) ? most : min_u64(most, USUAL_PIECE));
}

/* The bytes of an stb_ds array. */
static inline Bytes bytes_of(const uint8_t *array)
{
    return (Bytes){array, arrlenu(array)};
}

static inline void append(uint8_t **bytes, const uint8_t *more, size_t size)
{
    if (size)
        memcpy(arraddnptr(*bytes, size), more, size);
}

static inline void append_copies(uint8_t **bytes, const uint8_t *piece, size_t size, size_t copies)
{
    const size_t total = size * copies;
    if (!total)
        return;
    uint8_t *start = memcpy(arraddnptr(*bytes, total), piece, size);
    for (size_t done = size; done < total; done *= 2)
        memcpy(start + done, start, min_u64(done, total - done));
}
