/* The part of tallying that the dispatcher and the code generators share. */
#pragma once

#include "core/engine/state.h"

enum {
    TALLY_CACHE_SIZE = 1 << 18,
    TALLY_HASH_FACTOR = 40506, /* twice an odd number, as targets are even */
    TALLY_HASH_MASK = (TALLY_CACHE_SIZE - 1) << 1,
};

typedef struct TallyStep {
    GuestAddr target;
    TallyId from, to;
} TallyStep;

typedef struct Tallies {
    int64_t settled_at; /* the budget */
    bool code_has_gone, cache_is_stale, were_used;
    TallyStep cache[2][TALLY_CACHE_SIZE]; /* by Transfer */
    uint64_t counts[MAX_TALLIES];
} Tallies;

extern Tallies tallies;

static inline bool is_tallying(void)
{
    return engine.config.tally.context != NULL;
}

void tally_start(void);
/* Once code has gone, a file that is mapped may put other functions at its addresses. */
void tally_pages_changed(GuestAddr start);
/* Leaves the answer in the cache. */
TallyId tally_next(TallyId from, GuestAddr target, Transfer transfer);
/* Counts up to `budget`, and goes on at the block at `pc`. */
void tally_reach_block(GuestAddr pc, int64_t budget);
CodeRange tally_function_at(GuestAddr pc);

/* Whether a jump between these places, or falling from one to the other, changes the tally. */
static inline bool tally_crosses(GuestAddr from, GuestAddr to)
{
    return is_tallying() && tally_function_at(from).start != tally_function_at(to).start;
}
