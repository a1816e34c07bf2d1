/* Searches memory for pointers, as a conservative garbage collector does. */
#pragma once

#include "core/tools/allocations/allocations.h"

/* Where the search starts, besides all of the memory that is no allocator's. */
typedef struct Roots {
    uint64_t *values;   /* from registers; both of these are stb_ds arrays */
    AddressRange *dead; /* unused parts of stacks, where pointers are left over */
} Roots;

/* All that was lost of what one call site allocated. */
typedef struct Leak {
    CallSiteId key;
    uint64_t blocks, bytes;
    uint64_t held_blocks, held_bytes; /* of other lost blocks, that only these point to */
    GuestAddr first;                  /* the earliest block */
    uint64_t first_after;             /* so many instructions */
} Leak;

/*
 * Gives an stb_ds array, the largest leak first. It also sets `value` to 0 in each of `handles`,
 * an stb_ds array, that the program still holds.
 */
Leak *search_for_leaks(Machine *machine, const Allocations *allocations, const Roots *roots,
                       OpenHandle *handles);
