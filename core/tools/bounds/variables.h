/* Which variable lies at an address: a local of some open call, or a global. */
#pragma once

#include "core/machine/machine.h"

typedef struct Variable {
    const char *name; /* NULL if there is none */
    GuestAddr start;
    uint64_t size;
    bool is_local;
    bool is_aggregate; /* an array or a structure; of a global that is only a guess from its size */
} Variable;

/* What debug info says at one instruction. */
typedef struct CodePlace {
    GuestAddr key;
    bool is_described; /* it is in a function of C or C++ */
    bool is_optimised;
    struct Local *locals; /* an stb_ds array */
    /* The latest search among them. An optimised function of C++ has hundreds. */
    struct {
        GuestAddr address, sp, call_sp;
        Variable found;
    } latest;
} CodePlace;

typedef struct Variables {
    Machine *machine;
    CodePlace *places;       /* an stb_ds map */
    CodePlace *recent[2048]; /* some of them, or NULL */

    /* String functions ask of the same few places again and again. */
    AddressRange heap;
    struct {
        GuestAddr address;
        Variable variable;
    } globals[64];
} Variables;

/* Where a thread is, which decides what its stack holds. */
typedef struct StackPosition {
    const Stack *stack;
    GuestAddr pc, sp;
} StackPosition;

/* The thread's SP and PC must be current. */
static inline StackPosition stack_position_of(Machine *machine, const GuestThread *thread)
{
    return (StackPosition){machine_thread_stack(machine, thread), thread->regs.pc, thread->regs.sp};
}

static inline CodePlace **variables_recent_place(Variables *variables, GuestAddr pc)
{
    return &variables->recent[(pc >> 1 ^ pc >> 9) % COUNT_OF(variables->recent)];
}

CodePlace *variables_look_up_place(Variables *variables, GuestAddr pc);

/* The result is good until the next call of any of these. */
static inline CodePlace *variables_place(Variables *variables, GuestAddr pc)
{
    CodePlace *recent = *variables_recent_place(variables, pc);
    return recent && recent->key == pc ? recent : variables_look_up_place(variables, pc);
}

/* A quick way to know of many addresses that they are in no variable and on no stack. */
static inline bool variables_are_ruled_out(const Variables *variables, GuestAddr sp,
                                           GuestAddr address)
{
    const uint64_t size = variables->heap.end - variables->heap.start;
    return address - variables->heap.start < size && sp - variables->heap.start > size;
}

void variables_forget(Variables *variables, AddressRange range);

/* Of locals that share their memory it gives the largest. */
Variable variables_find(Variables *variables, const StackPosition *from, GuestAddr address);

/*
 * Whether an access that runs from the variable to `end` is meant for it alone. A program may walk
 * a section of its own as one array, and start-up code fills whole sections.
 */
bool variable_stands_alone(const Variables *variables, const Variable *variable, GuestAddr end);

static inline bool variable_holds(const Variable *variable, GuestAddr start, uint64_t size)
{
    return size <= variable->size && start - variable->start <= variable->size - size;
}
