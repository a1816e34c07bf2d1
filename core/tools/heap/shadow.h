/* One bit for each byte of guest memory. A byte is poisoned if the program may not touch it. */
#pragma once

#include "core/base/sparse.h"

#include <string.h>

typedef struct Shadow {
    SparseArray bits;
    GuestAddr end; /* addresses are taken modulo this power of two; any range may be passed */
} Shadow;

void shadow_create(Shadow *shadow, unsigned address_bits);
void shadow_set(Shadow *shadow, GuestAddr start, uint64_t size, bool poisoned);
/* Clears a block, and poisons so many bytes before it and after it. */
void shadow_set_block(Shadow *shadow, GuestAddr start, uint64_t size, uint64_t before,
                      uint64_t after);

/* Where the unpoisoned bytes start that reach up to `end`; `lowest` at the lowest. */
GuestAddr shadow_clear_from(const Shadow *shadow, GuestAddr lowest, GuestAddr end);

uint64_t shadow_scan(const Shadow *shadow, GuestAddr start, uint64_t size);

/* How many bytes come before the first poisoned one; `size` if there is none. */
static inline uint64_t shadow_clear_bytes(const Shadow *shadow, GuestAddr start, uint64_t size)
{
    const uint64_t bits_in_one_load = 56;
    if (size > bits_in_one_load)
        return shadow_scan(shadow, start, size);
    start &= shadow->end - 1;
    uint64_t bits;
    memcpy(&bits, shadow->bits.bytes + start / 8, sizeof bits);
    return (uint64_t)__builtin_ctzll(bits >> start % 8 | (uint64_t)1 << size);
}

static inline bool shadow_is_poisoned(const Shadow *shadow, GuestAddr address)
{
    return shadow_clear_bytes(shadow, address, 1) == 0;
}
