/* The state that the files of this folder share. */
#pragma once

#include "core/machine/stack/tracking.h"

/* In a frame's `sp`. */
#define FRAME_RECORDED ((GuestAddr)1)
#define FRAME_ENTERED ((GuestAddr)2) /* this call led into the measured function */
/* In a frame's `return_address`: it stands for a signal, and holds the interrupted PC. */
#define FRAME_INTERRUPTED ((GuestAddr)1 << 63)

/* The outermost open call of the measured function. It may have returned since. */
typedef struct FunctionEntry {
    GuestAddr sp; /* 0 if there is none */
    GuestAddr call_sp;
    bool is_outermost; /* no call led there, so no return ends it */
} FunctionEntry;

struct Stack {
    StackSpec spec;
    Stacks *owner;
    GuestAddr limit; /* 0 if there is none */

    /* `base` is a frame that no return matches. They are NULL until the stack is first used. */
    ShadowStack shadow_stack;
    ShadowFrame *storage, *base;

    GuestAddr lowest; /* that SP has been allowed to go */
    uint64_t high_water;
    uint64_t recent; /* the high-water mark in this period */
    FunctionEntry entry;

    uint64_t peak;
    GuestAddr peak_top, peak_pc;
    size_t peak_outer_calls;  /* those of `peak_frames` that lie above `peak_top` */
    ShadowFrame *peak_frames; /* outermost first; an stb_ds array */

    Stack *came_from; /* what a signal interrupted, or the stack that first switched here */
    /*
     * SP rose into the middle of a frame of `outer`. Either a coroutine's stack lies there, or
     * the frames below were abandoned, and this is still `outer`; its later moves tell which.
     */
    Stack *outer;
    GuestAddr floor; /* of that frame */

    struct SavedStack *saved; /* a copy that is still true of a retired one, or NULL */
    unsigned references;      /* the list, and each copy of it in a snapshot */
    bool retired, overflowed, inexact, overflowed_enlarged, ran_function;
};

struct Stacks {
    Arch arch;
    GuestMemory *memory;
    uintptr_t default_host_return;
    Stack **all;    /* oldest first */
    Stack **by_top; /* those not retired */
    Stack **spare;  /* left over, and free to use again */
    size_t others;  /* how many are STACK_OTHER */
    uint64_t generation;
    bool below_function, has_counters;
    StacksObserver *observer;
    void *observer_context;
};

static inline GuestAddr frame_sp(const ShadowFrame *frame)
{
    return frame->sp & ~(FRAME_RECORDED | FRAME_ENTERED);
}

/* The `host_return` of a frame that stack_unchanged_depth has seen. A push overwrites it. */
static inline uintptr_t stamped_host_return(const Stacks *stacks)
{
    return stacks->default_host_return + 1;
}

/* The live stack that holds `sp`, or NULL. */
Stack *stacks_find(const Stacks *stacks, GuestAddr sp);
bool stack_holds(const Stack *stack, GuestAddr sp);
/* The same for an SP that was loaded, which at the very limit means the stack below. */
bool stack_can_resume_at(const Stack *stack, GuestAddr sp);
Stack *stacks_add_other(Stacks *stacks, uint32_t thread, GuestAddr top);
/* Takes a STACK_OTHER out of the list, as if it had never been. */
void stacks_forget(Stacks *stacks, Stack *stack);
void stacks_raise_top(Stacks *stacks, Stack *stack, GuestAddr top);

void stack_release(Stack *stack);
void stacks_release_each(Stack *const *list);

/* Empties it, and gives it room for `capacity` calls. */
void shadow_reset(Stack *stack, size_t capacity);
bool follows_a_call(const Stacks *stacks, GuestAddr return_address);

void shadow_prepare(Stack *stack);
void shadow_release(Stack *stack);
/* The innermost frame whose SP is at least `sp`, or `base`. */
ShadowFrame *shadow_frame_from(const Stack *stack, GuestAddr sp);
bool shadow_has_frame_at(const Stack *stack, GuestAddr sp);
void shadow_record_peak(Stack *stack);

/* Whether it is a new peak. */
bool stack_note_depth(Stack *stack, int64_t sp, GuestAddr pc);
/* Has generated code call out for the next SP that would be news. */
void stack_set_mark(Stack *stack);
