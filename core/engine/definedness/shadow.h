/* The definedness of memory: one byte for each of the guest's, at a fixed distance from it. */
#pragma once

#include "core/engine/definedness.h"

enum {
    /*
     * A shadow byte is the mask of the undefined bits, except for this one. It stands for a wholly
     * undefined byte that nothing has written, so that making memory undefined need not also record
     * an origin. In the unlikely case that a mask has this value, it loses a bit.
     */
    UNTOUCHED = 0xa5
};

typedef struct Shadow {
    uint8_t *bytes; /* by address, with room past the end for the longest access */
    GuestAddr address_mask;
    DefinednessHooks hooks;
} Shadow;

extern Shadow shadow;

void shadow_memory_create(unsigned address_bits);
void shadow_memory_destroy(void);

/* For at most 8 bytes. `origin` is filled in if any bit is undefined. */
uint64_t shadow_load(GuestAddr address, unsigned size, UndefinedOrigin *origin);
void shadow_store(GuestAddr address, unsigned size, uint64_t undefined, UndefinedOrigin origin);
