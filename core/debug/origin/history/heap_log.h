/* The calls that the program made to its allocators, collected from the past when first needed. */
#pragma once

#include "core/debug/origin/history/allocator_calls.h"
#include "core/debug/origin/history/sites.h"
#include "core/debug/origin/history/writes.h"

/* One block's life. Both are copies, as the log may grow. */
typedef struct BlockLifetime {
    bool is_known, is_freed;
    bool never_was; /* it is not known because the whole run had no block there */
    HeapCall made, freed;
} BlockLifetime;

/* The allocator's call that is open at a site, or NULL. It is good until the next question. */
const HeapCall *heap_call_at(Past *past, const Site *site);
/* The same where there is no site, from as much of the log as has been collected. */
const HeapCall *heap_logged_call_at(Past *past, uint64_t moment, uint32_t thread);

/* Whether the call is a `realloc` that moved a block to where `address` is. */
bool heap_call_copies(const HeapCall *call, GuestAddr address);

/*
 * The last block that was allocated at `address` before `moment`, or that ends there if no other
 * holds it. Its freeing is given even if that came later.
 */
BlockLifetime heap_block_at(Past *past, GuestAddr address, uint64_t moment);

/*
 * Up to so many of the last calls that gave a block between two moments, as far back as is cheap to
 * go; an stb_ds array, latest first.
 */
HeapCall *heap_latest_allocations(Past *past, uint64_t earliest, uint64_t moment, size_t most);

/* Collects the calls up to a moment, from a little before it. False if that cannot be done. */
bool heap_log_cover(Past *past, uint64_t moment);

/* The blocks that one place in the program had allocated and not yet freed. */
typedef struct HeapHolder {
    uint64_t bytes, blocks;
    uint64_t example; /* the moment at which one of its calls was entered */
} HeapHolder;

/* An stb_ds array, with the most bytes first. It `is_whole` if it goes back to the start. */
HeapHolder *heap_holders(Past *past, uint64_t moment, bool *is_whole);

/* The argument that has this letter in the function's row, as it was at the entry. */
Location heap_call_argument(const Past *past, const HeapCall *call, char letter);

/* Where the program made the call. */
Site heap_call_site(Past *past, const HeapCall *call);
