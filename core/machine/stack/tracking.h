/* How a thread's SP, calls and returns change the stacks. For the machine's use. */
#pragma once

#include "core/arch/registers.h"
#include "core/engine/shadow_stack.h"
#include "core/machine/stack/stack.h"
#include "core/memory/memory.h"

Stacks *stacks_create(Arch arch, GuestMemory *memory, uintptr_t default_host_return);
void stacks_destroy(Stacks *stacks);

/* Changes whenever a stack is declared or retired, and a thread may then be on another. */
uint64_t stacks_generation(const Stacks *stacks);

/* Points every frame away from host code that no longer exists. */
void stacks_reset_host_returns(Stacks *stacks);

/* Gives every frame a slot for its profile counter. Call before any stack is used. */
void stacks_keep_counters(Stacks *stacks);

ShadowStack *stack_shadow(Stack *stack);

/*
 * The stack that a thread is on once the system has changed the stacks, or has set its SP, as at
 * its start or after a signal handler. `stack` is where it was, or NULL.
 */
Stack *stacks_find_current(Stacks *stacks, Stack *stack, uint32_t thread, GuestAddr sp,
                           bool sp_was_set);

typedef struct SpMove {
    GuestAddr from, to;
    uint32_t thread;
    bool (*is_derived)(void *context); /* whether `to` was computed from `from`; costly */
    void *context;
    bool jumped; /* set if it left frames behind */
} SpMove;

/* The stack that an instruction takes SP to. SP may then lie below that stack's mark. */
Stack *stacks_move(Stacks *stacks, Stack *stack, SpMove *move);

/* For a STACK_OTHER with no call open. It gives way to a new one if its top is not that one. */
Stack *stack_set_extent(Stack *stack, const StackSpec *spec);

typedef struct Growth {
    Stack *stack;
    bool new_peak;
    bool overflows;
} Growth;

/* Takes SP below the mark, unless that overflows. It is signed, as a 32-bit one may pass zero. */
Growth stack_grow(Stack *stack, int64_t sp, GuestAddr pc);
/* Lets SP go there after all, and further, without another overflow. */
void stack_tolerate(Stack *stack, int64_t sp);

/* Peaks then count only what lies below the entries that stack_enter_function is told of. */
void stacks_measure_below_function(Stacks *stacks);
void stack_enter_function(Stack *stack, GuestAddr sp);

/* The high-water mark since the last call. `sp` is 0 if no thread is on it now. */
uint64_t stack_end_period(Stack *stack, GuestAddr sp);

void stack_call(Stack *stack, GuestAddr return_address, GuestAddr sp);
size_t stack_depth(const Stack *stack);

/* Ends the call that a jump to `target` returns from, if there is one. */
bool stack_return(Stack **stack, GuestAddr target, GuestAddr sp, bool certain);
/* The call that a return at this SP should have ended, or NULL. */
const ShadowFrame *stack_expected_return(const Stack *stack, GuestAddr sp);
/* Ends that call although the return went elsewhere. */
void stack_return_mismatched(Stack *stack, GuestAddr sp, bool explained);

/* The stack that a signal handler with this SP runs on, with the interruption recorded. */
Stack *stacks_handler_stack(Stacks *stacks, Stack *stack, uint32_t thread, GuestAddr handler_sp,
                            GuestAddr sp);
void stack_interrupt(Stack *stack, Stack *handler_stack, GuestAddr pc, GuestAddr sp);

/* At most `most` frames; a longer chain is cut and marked inexact. */
CallChain stack_chain(const Stack *stack, GuestAddr pc, GuestAddr sp, size_t most);
