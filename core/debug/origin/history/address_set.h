/*
 * A set of guest addresses that is fast to add to. It may also seem to hold those that lie in the
 * same word, or a multiple of 4 GiB away. It is huge, so keep it in memory that starts as holes.
 */
#pragma once

#include "core/engine/engine.h"
#include "core/machine/platform.h"
#include "core/memory/memory.h"

typedef struct AddressSet {
    uint64_t words[WRITE_MARKS / 64];                    /* a bit for each write mark */
    uint64_t pages[(1ULL << 32) / GUEST_PAGE_SIZE / 64]; /* for those that were added whole */
} AddressSet;

/* Neither range may be empty. */
void address_set_add(AddressSet *set, AddressRange range);
bool address_set_overlaps(const AddressSet *set, AddressRange range);
/* For an address that is soon to be added. */
static inline void address_set_prefetch(const AddressSet *set, GuestAddr address)
{
    __builtin_prefetch(&set->words[address / BYTES_PER_WRITE_MARK / 64 % COUNT_OF(set->words)], 1);
}

/* Adds what engine_mark_writes has marked in memory that is writable now, and clears the marks. */
void address_set_take_marks(AddressSet *set, uint8_t *marks, const GuestMemory *memory);
