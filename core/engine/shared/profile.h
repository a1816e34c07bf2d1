/* The part of profiling that the dispatcher and the code generators share. */
#pragma once

#include "core/engine/shared/state.h"

enum {
    COUNTER_CACHE_SIZE = 1 << 18,
    COUNTER_HASH_FACTOR = 40506, /* twice an odd number, as targets are even */
    COUNTER_HASH_MASK = (COUNTER_CACHE_SIZE - 1) << 1,
};

typedef struct CounterStep {
    GuestAddr target;
    CounterId from, to;
} CounterStep;

typedef struct ProfileState {
    int64_t charged_at; /* the budget */
    bool code_has_gone, cache_is_stale, were_used;
    CounterStep cache[2][COUNTER_CACHE_SIZE]; /* by Transfer */
    uint64_t counts[MAX_PROFILE_COUNTERS];
} ProfileState;

extern ProfileState profiling;

static inline bool is_profiling(void)
{
    return engine.config.profile.context != NULL;
}

void profiling_start(void);
/* Once code has gone, a file that is mapped may put other functions at its addresses. */
void profiling_pages_changed(GuestAddr start);
/* Leaves the answer in the cache. */
CounterId profiling_next(CounterId from, GuestAddr target, Transfer transfer);
/* Counts up to `budget`, and goes on at the block at `pc`. */
void profiling_reach_block(GuestAddr pc, int64_t budget);
CodeRange profiling_function_at(GuestAddr pc);

/* Whether a jump between these places, or falling from one to the other, changes the counter. */
static inline bool profiling_crosses(GuestAddr from, GuestAddr to)
{
    return is_profiling() && profiling_function_at(from).start != profiling_function_at(to).start;
}
