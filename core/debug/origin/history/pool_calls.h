/*
 * Recognises a program's own allocator by what its calls did. It advances a cursor by the size that
 * it is asked for, or takes its result off a free list.
 */
#pragma once

#include "core/debug/origin/history/heap_log.h"

enum {
    POOL_ARGUMENTS = 6,
    /* The ways to give a size: as one argument, or as the product of two that are neighbours. */
    POOL_SIZES = 2 * POOL_ARGUMENTS - 1,
};

/* Some memory outside the stack that a call's own code read. */
typedef struct StateWord {
    GuestAddr address;
    unsigned size;
    uint64_t before, after; /* the call */
} StateWord;

/* What it holds at the machine's moment. */
uint64_t state_word_now(const Past *past, const StateWord *word);

typedef struct PoolCall {
    Symbol function;
    uint64_t entered, returned;
    uint32_t thread;
    uint64_t arguments[POOL_ARGUMENTS];
    GuestAddr result;
    StateWord *words; /* an stb_ds array */
} PoolCall;

/* The call that is entered at this moment. False if it is too long to be an allocator's. */
bool pool_call_at(Past *past, uint64_t entered, PoolCall *call);

/* In one of those ways; 0 if that is too large for a size. */
uint64_t pool_call_size(const PoolCall *call, size_t way);
/* The word that it advanced by about that size, or NULL. */
const StateWord *pool_call_cursor(const PoolCall *call, size_t way);
/* The head of the list that it took its result from, or NULL. Each node's link is at `link`. */
const StateWord *pool_call_list(Past *past, const PoolCall *call, unsigned *link);

/* How a function cuts pieces from a larger block. */
typedef struct PoolSizing {
    bool is_known;
    AllocatorFunction *function; /* it lasts as long as the process */
    size_t way;                  /* in which it is given the size */
    uint64_t granule;            /* to which a size is rounded up */
} PoolSizing;

/* From several calls of this one's function. The answer is remembered. */
PoolSizing pool_sizing(Past *past, const PoolCall *call);
