/*
 * Instruction counts by call stack, for a profile.
 *
 * Each open call has a slot beside its shadow frame, which names the tally of the code that runs
 * there. At a call, a return or a jump into another function, what the budget has fallen by goes
 * to the present tally. The tally that comes next is looked up in a cache, which a hook fills.
 */
#pragma once

#include "core/engine/stack_cursor.h"

enum {
    MAX_TALLIES = 1 << 20
};

typedef enum Transfer {
    TRANSFER_JUMP,
    TRANSFER_CALL,
} Transfer;

typedef struct CodeRange {
    GuestAddr start;
    uint64_t size;
} CodeRange;

typedef struct TallyHooks {
    void *context; /* NULL if nothing is tallied */
    /* All zero where no function is known. */
    CodeRange (*function_at)(void *context, GuestAddr pc);
    /* The answer is remembered. */
    TallyId (*next)(void *context, TallyId from, GuestAddr target, Transfer transfer);
} TallyHooks;

/* In a hook, before the frames change: counts up to the instruction in hand, or with it. */
void tally_settle(bool with_this_instruction);
/* After they have changed: the innermost frame's code goes on at `target`. */
void tally_transfer(const StackCursor *cursor, GuestAddr target, Transfer transfer);

/* By TallyId; good until the next engine starts. */
const uint64_t *tally_counts(void);
