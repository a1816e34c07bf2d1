/*
 * Control dependence: finds the conditional branch that decided whether an instruction would run.
 */
#pragma once

#include "core/debug/origin/history/writes.h"

/* Goes back through the instructions that one call ran itself, passing the calls that it made. */
typedef struct CallWalk {
    uint64_t moment;
    uint32_t thread;
    CallDepth depth;
    bool enters_callers; /* at the start of the call, it goes on in the one that made it */
    unsigned instructions, calls;
} CallWalk;

/* It leaves the machine at `moment`. */
MUST_CHECK bool call_walk_begin(Past *past, uint64_t moment, CallWalk *walk);
/* The instruction before. NULL at the start of the call, or if the walk has become too long. */
const Executed *call_walk_back(Past *past, CallWalk *walk);

typedef enum BranchTarget {
    TARGET_ORDINARY,  /* a path that aborts is no alternative, so assertions are passed over */
    TARGET_ABORT,     /* any other way out of the function is an alternative */
    TARGET_ASSERTION, /* its call directly follows its test */
    TARGET_RETURN,    /* any path that does not abort could have changed the result */
} BranchTarget;

/*
 * The latest branch in the same call whose other side could have avoided the instruction at
 * `moment`. False if the call was bound to reach it, or if that branch ran too long before.
 */
bool find_deciding_branch(Past *past, uint64_t moment, BranchTarget target, uint64_t *branch);

/* The last conditional branch in the same call, if it came just before the instruction. */
bool find_preceding_branch(Past *past, uint64_t moment, uint64_t *branch);

typedef struct SkippedStore {
    uint64_t branch; /* a moment */
    GuestAddr store;
} SkippedStore;

/*
 * The latest branch after `since` and before `use`, in the call that loads a member or a local
 * variable at the moment `load`, whose other side would have stored to it.
 */
bool find_skipped_store(Past *past, uint64_t since, uint64_t load, uint64_t use,
                        SkippedStore *skipped);
/* The same in the call that stores to a place at the moment `store`, and returns at `last`. */
bool find_skipped_replacement(Past *past, uint64_t store, uint64_t last, SkippedStore *skipped);
/* The same for any store that the caller recognises by its address. */
typedef bool StoreTest(void *context, GuestAddr pc);
bool find_skipped_store_with(Past *past, uint64_t since, uint64_t load, StoreTest *test,
                             void *context, SkippedStore *skipped);
/* The same for a register, up to the moment at which it is read. */
bool find_skipped_write(Past *past, uint64_t since, Location read, SkippedStore *skipped);

static inline unsigned frame_pointer_of(InstructionSet isa)
{
    static const unsigned numbers[] = {[ISA_ARM] = 11, [ISA_THUMB] = 7, [ISA_A64] = 29};
    return numbers[isa];
}

/* Three instructions of one function. */
typedef struct CountedLoop {
    GuestAddr start;  /* gives a counter its first value; 0 if that is not known */
    GuestAddr update; /* advances it */
    GuestAddr body;
} CountedLoop;

/* Whether the update and the body lie in one loop, and the branch at `moment` can end it. */
bool branch_ends_loop(Past *past, uint64_t moment, const CountedLoop *loop);
/* Whether the instruction at `moment` cannot lead to the update, unless the loop starts anew. */
bool has_left_loop(Past *past, uint64_t moment, const CountedLoop *loop);

/*
 * Whether the instruction at `pc` can run again before another writes the register with a number.
 */
bool can_repeat(Past *past, GuestAddr pc, unsigned number, bool is_callee_saved);

/* Whether no path leads out of the function that runs at `moment`, from its start. */
bool function_cannot_return(Past *past, uint64_t moment);

/* The difference or sum from which the instruction at `moment` sets the flags, or NULL. */
const DataNode *comparison_at(Past *past, uint64_t moment);

/*
 * Goes to the instruction that compared two values for the branch at `moment`, and gives their
 * difference or sum. For any other kind of test, it gives the value that was tested. May be NULL.
 */
const DataNode *go_to_comparison(Past *past, uint64_t moment);

/* Whether what the instruction at `moment` does depends on the flags, as with `moveq` or `ccmp`. */
bool is_conditional_at(Past *past, uint64_t moment);
/* Whether it is a jump within its function, or to another. */
bool is_jump_at(Past *past, uint64_t moment);
/* Whether it is conditional, or a branch such as `cbz`. */
bool is_test_at(Past *past, uint64_t moment);
