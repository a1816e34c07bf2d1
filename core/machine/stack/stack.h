/*
 * Stacks as named ranges, each with its exact peak and a shadow stack of the calls made on it.
 *
 * SP growing past a limit is an overflow. SP moving elsewhere is a switch: to the declared stack
 * that holds it, or else to a new one of kind STACK_OTHER, which has no limit at first.
 */
#pragma once

#include "core/base/base.h"

enum {
    LARGEST_SIGNAL_FRAME = 8192 /* of what the kernel saves before a handler */
};

typedef enum StackKind {
    STACK_MAIN,
    STACK_THREAD,
    STACK_SIGNAL,
    STACK_OTHER,
} StackKind;

/* The calls that were open when a stack was made. Only a report looks up their names. */
typedef struct StackOrigin {
    GuestAddr calls[12]; /* innermost first; 0 after the last */
    unsigned wrappers;   /* how many of them are taken to be a library's, if names cannot tell */
} StackOrigin;

typedef struct StackSpec {
    StackKind kind;
    uint32_t thread;
    GuestAddr top;          /* the initial SP; bytes are counted from here */
    uint64_t size;          /* SP may reach top - size and no further; 0 if unknown */
    uint64_t overhead;      /* what the system takes besides, out of the size that one asks for */
    uint64_t start_up_data; /* the same for a main stack: arguments and environment */
    uint64_t least;         /* that one can ask for */
    uint64_t enlarged_size; /* if it is enlarged, SP may go this far in place of `size`; else 0 */
    GuestAddr moved_from;   /* the program's own top, if enlarging moved it; else 0 */
    StackOrigin origin;
    const char *setting; /* a literal naming what sets the size, such as "__stacksize__" */
} StackSpec;

typedef struct CallFrame {
    /* In the innermost frame, or one that a signal interrupted, the instruction; else the call. */
    GuestAddr pc;
    GuestAddr sp;
    uint64_t bytes; /* of its stack that this frame takes */
    bool interrupted;
    size_t depth; /* how many calls on its own stack led to it */
} CallFrame;

/* Innermost first. The caller frees `frames`. */
typedef struct CallChain {
    CallFrame *frames;
    size_t count;
    bool inexact; /* tracking was lost somewhere, so calls may be missing */
} CallChain;

typedef struct Stack Stack;
typedef struct Stacks Stacks;

/*
 * Replaces any live stack with the same top. There are two exceptions, which keep their open calls:
 * a main stack takes the new size, and one that has just overflowed at `moved_from` is moved.
 */
Stack *stacks_declare(Stacks *stacks, const StackSpec *spec);
/* Its memory is no longer a stack. It stays in the list, with its peak. */
void stacks_retire(Stacks *stacks, Stack *stack);

/* Every stack so far, oldest first. */
size_t stacks_count(const Stacks *stacks);
const Stack *stacks_at(const Stacks *stacks, size_t index);
/* NULL if the program has none yet. */
const Stack *stacks_main(const Stacks *stacks);
/* Those that are not retired; an stb_ds array. */
Stack *const *stacks_live(const Stacks *stacks);

const StackSpec *stack_spec(const Stack *stack);
/* Says that a library has chosen its size, so that the program has no setting for it. */
void stack_clear_setting(Stack *stack);
/* The most bytes that were ever in use. */
uint64_t stack_high_water(const Stack *stack);
/* Whether that is more than its real size, and whether it overflowed what room it had. */
bool stack_outgrown(const Stack *stack);
bool stack_overflowed_enlarged(const Stack *stack);

/* The high-water mark, but only below the entry of --function, and only since
 * stacks_measure_afresh. */
uint64_t stack_peak(const Stack *stack);
void stacks_measure_afresh(Stacks *stacks);
/* False if --function never ran on it. */
bool stack_is_measured(const Stack *stack);
bool stack_peak_is_deepest(const Stack *stack);
/* The calls that were open at the peak. */
CallChain stack_deepest(const Stack *stack);

/* How many calls are open with SP there, and where each returns to. The outermost is call 0. */
size_t stack_calls_open_at(const Stack *stack, GuestAddr sp);
GuestAddr stack_return_address(const Stack *stack, size_t call);

/* So many of the outermost calls have stayed open since the last time that this was asked. */
size_t stack_unchanged_depth(const Stack *stack);

/* Hears of each stack that is declared or retired. */
typedef void StacksObserver(void *context, const StackSpec *spec, bool declared);
void stacks_set_observer(Stacks *stacks, StacksObserver *observer, void *context);

typedef struct OpenCall {
    GuestAddr return_address; /* with the Thumb bit */
    GuestAddr sp;             /* at the call */
} OpenCall;

/* The call `depth` out from the innermost, seen from `sp`. False if there is none, or a signal. */
bool stack_open_call(const Stack *stack, GuestAddr sp, size_t depth, OpenCall *call);

/* Mixes into `seed` where the innermost `most` open calls return to. */
uint64_t stack_hash_calls(const Stack *stack, GuestAddr sp, size_t most, uint64_t seed);
