/* Where mappings go in a Linux guest's address space. */
#pragma once

#include "hle/linux/state.h"

#define ARM_USER_END 0xbf000000ULL
#define A64_USER_END (1ULL << ADDRESS_BITS_AARCH64)

/* Region.tag */
enum {
    TAG_SYSTEM_V = 1,
};

/* A free range, or 0. */
GuestAddr mapping_find_room(const Process *process, uint64_t size, bool for_code);
/* Gives `region` its start and end, as mmap does for these flags. 0 or a negative errno. */
int mapping_place(const Call *call, Region *region, GuestAddr hint, uint64_t size, int flags);
