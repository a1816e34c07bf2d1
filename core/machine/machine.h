/*
 * One guest process: a core, its memory, its threads and what is known about them. It knows no
 * operating system; whoever runs it serves the stops.
 */
#pragma once

#include "core/base/failure.h"
#include "core/cpu/models.h"
#include "core/memory/memory.h"
#include "core/stack/stack.h"
#include "core/symbols/symbols.h"
#include "core/trace/event.h"

typedef struct Machine Machine;
typedef struct Findings Findings;

typedef enum Check {
    CHECK_CFI = 1,
    CHECK_FRAME_POINTER = 2,
} Check;

/* What the user asks of any machine. */
typedef struct MachineOptions {
    EventSet traces;
    unsigned checks;        /* a set of Check */
    bool continue_on_fault; /* --on-fault continue */
    bool portable;          /* use Unicorn's code generator and TLB even where ours would work */
    uint64_t stack_budget;  /* 0 for none */
    const char *function;   /* --function, or NULL */
    const struct FindingPolicy *policy; /* --allow and --deny, or NULL */

    void *context;
    void (*on_event)(void *context, Machine *machine, const Event *event);
} MachineOptions;

typedef enum SystemKind {
    SYSTEM_LINUX,
    SYSTEM_3DS,
} SystemKind;

/* What the program turned out to need. */
typedef struct Target {
    SystemKind system;
    Arch arch;
    const CpuModel *cpu;
    const char *cpu_reason;
    const char *program;      /* its path, as the user gave it */
    GuestAddr lowest_address; /* that it must be able to map, or 0 */
} Target;

typedef enum OutcomeKind {
    OUTCOME_RUNNING,
    OUTCOME_EXIT,  /* `code` is the guest's status */
    OUTCOME_CRASH, /* `code` is the signal */
    OUTCOME_LIMIT,
    OUTCOME_DEADLOCK,
} OutcomeKind;

typedef struct Outcome {
    OutcomeKind kind;
    int code;
} Outcome;

typedef struct GuestThread {
    uint32_t id; /* 1 for the first, in order of creation */
    char name[32];
    /* Free to read and change whenever machine_run is not running. A changed SP is a switch. */
    Registers regs;
    struct ThreadTracking *tracking;
} GuestThread;

struct Machine {
    Target target;
    MachineOptions options;
    GuestMemory *memory;
    Symbols *symbols;
    Stacks *stacks;
    Findings *findings;
    GuestThread **threads; /* the living ones; an stb_ds array */
    uint64_t instructions; /* completed by all threads; exact */
    Outcome outcome;
    struct Execution *execution;
};

/* One machine can run at a time in a process. */
Machine *machine_create(const Target *target, const MachineOptions *options);
void machine_destroy(Machine *machine);

/* All of its registers start at zero. */
GuestThread *machine_add_thread(Machine *machine);
void machine_remove_thread(Machine *machine, GuestThread *thread);

typedef enum StopKind {
    STOP_BUDGET,     /* it ran exactly the instructions asked for */
    STOP_INTERRUPT,  /* machine_interrupt */
    STOP_YIELD,      /* a hint that it is spinning: `yield`, `wfe`, `wfi` */
    STOP_SVC,        /* PC is past the instruction */
    STOP_BREAKPOINT, /* before the instruction; running on executes it */
    STOP_FAULT,      /* running on tries the instruction again */
} StopKind;

typedef struct Stop {
    StopKind kind;
    GuestAddr pc; /* of the instruction that stopped it */
    uint32_t svc; /* the immediate */
    Fault fault;
} Stop;

/*
 * Runs one thread for at most `budget` instructions. Under --on-fault continue, the faults that
 * can be passed become findings here and do not stop it. Running another thread than last time
 * clears the exclusive monitor.
 */
Stop machine_run(Machine *machine, GuestThread *thread, uint64_t budget);

/* Makes machine_run return within about a millisecond. Safe in a signal handler. */
void machine_interrupt(Machine *machine);

/* Counted, so that several owners can share an address. Guest memory does not change. */
void machine_add_breakpoint(Machine *machine, GuestAddr address);
void machine_remove_breakpoint(Machine *machine, GuestAddr address);

/* The stack that the thread is on, and the calls open on it and on any that a signal left. */
Stack *machine_thread_stack(Machine *machine, const GuestThread *thread);
CallChain machine_call_chain(Machine *machine, const GuestThread *thread);

/*
 * Call before pointing the registers at a signal handler that will start with `handler_sp` and
 * return to `restorer`. False, with `overflow` filled in, if the kernel's frame does not fit.
 */
MUST_CHECK bool machine_enter_handler(Machine *machine, GuestThread *thread, GuestAddr handler_sp,
                                      GuestAddr restorer, Fault *overflow);

/* Test this before spending time on an event's text. */
static inline bool machine_traces(const Machine *machine, EventKind kind)
{
    return (machine->options.traces & EVENT_BIT(kind)) != 0;
}

/*
 * Emits `event` for `thread` if its kind is traced. A `pc` of 0 stands for the thread's own.
 * TLS events are moved from a helper such as __aeabi_read_tp to the code that called it.
 */
void machine_emit(Machine *machine, const GuestThread *thread, Event event);

/* Traces accesses to the thread's own block, where a system keeps one outside the registers. */
void machine_set_thread_block(Machine *machine, GuestThread *thread, GuestAddr start,
                              uint64_t size);
