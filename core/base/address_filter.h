/*
 * Stands before a map of code addresses that is asked about every instruction and has few of them.
 * It rules out nearly all others without a look-up. All zero is empty, and nothing is taken out.
 */
#pragma once

#include "core/base/base.h"

typedef struct AddressFilter {
    uint64_t bits[512];
} AddressFilter;

static inline void address_filter_add(AddressFilter *filter, GuestAddr address)
{
    filter->bits[address / 2 / 64 % COUNT_OF(filter->bits)] |= (uint64_t)1 << address / 2 % 64;
}

static inline bool address_filter_may_have(const AddressFilter *filter, GuestAddr address)
{
    return filter->bits[address / 2 / 64 % COUNT_OF(filter->bits)] >> address / 2 % 64 & 1;
}
