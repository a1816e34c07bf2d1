/*
 * Instruction counts by call stack, for a profile.
 *
 * Each open call has a slot beside its shadow frame, which names the counter of the code that runs
 * there. At a call, a return or a jump into another function, what the budget has fallen by goes
 * to the present counter. The counter that comes next is looked up in a cache, which a hook fills.
 */
#pragma once

#include "core/engine/shadow_stack.h"

enum {
    MAX_PROFILE_COUNTERS = 1 << 20
};

typedef enum Transfer {
    TRANSFER_JUMP,
    TRANSFER_CALL,
} Transfer;

typedef struct CodeRange {
    GuestAddr start;
    uint64_t size;
} CodeRange;

typedef struct ProfileHooks {
    void *context; /* NULL if nothing is counted */
    /* All zero where no function is known. */
    CodeRange (*function_at)(void *context, GuestAddr pc);
    /* The answer is remembered. */
    CounterId (*next)(void *context, CounterId from, GuestAddr target, Transfer transfer);
} ProfileHooks;

/* In a hook, before the frames change: counts up to the current instruction, or with it. */
void profile_counters_charge(bool with_this_instruction);
/* After they have changed: the innermost frame's code goes on at `target`. */
void profile_counters_transfer(const ShadowStack *shadow_stack, GuestAddr target,
                               Transfer transfer);

/* By CounterId; good until the next engine starts. */
const uint64_t *profile_counters(void);
