/*
 * One guest process: a core, its memory, its threads and what is known about them. It knows no
 * operating system; whoever runs it serves the stops.
 */
#pragma once

#include "core/arch/models.h"
#include "core/base/failure.h"
#include "core/engine/stop.h"
#include "core/machine/event.h"
#include "core/machine/stack/stack.h"
#include "core/memory/memory.h"
#include "core/program/symbols/symbols.h"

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
    uint64_t stack_room;    /* enlarges each stack to this, or 0: see enlarge.h */
    bool exact_main_stack;  /* all but that one */
    bool is_child;          /* of a guest, so it need not ever call --function */
    bool profile;           /* count instructions by call stack */
    bool timeline;          /* keep stack depth over time */
    const char *function;   /* --function, or NULL */
    const struct FindingPolicy *policy; /* --allow and --deny, or NULL */

    void *context;
    void (*on_event)(void *context, Machine *machine, const Event *event);
    /* Or NULL. Called before each system call, and every few milliseconds between them. */
    void (*on_stop)(void *context);
    void (*before_diagnosis)(void); /* which will open files; or NULL */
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
    uint32_t id;        /* 1 for the first, in order of creation */
    uint32_t system_id; /* what the guest knows it by, or 0 */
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
    struct Profile *profile; /* these two are NULL unless the options ask */
    struct Timeline *timeline;
    struct Recorder *recorder; /* or NULL */
};

/* One machine can run at a time in a process. */
Machine *machine_create(const Target *target, const MachineOptions *options);
void machine_destroy(Machine *machine);

/* All of its registers start at zero. */
GuestThread *machine_add_thread(Machine *machine);
/* NULL if no such thread is alive. */
GuestThread *machine_thread_with_id(const Machine *machine, uint64_t id);
void machine_remove_thread(Machine *machine, GuestThread *thread);
/* The last checks of a thread, which removing it includes. Call for those left at an exit. */
void machine_thread_ends(Machine *machine, const GuestThread *thread);

/*
 * Runs one thread for at most `budget` instructions. Under --on-fault continue, the faults that
 * can be passed become findings here and do not stop it. Running another thread than last time
 * clears the exclusive monitor.
 */
Stop machine_run(Machine *machine, GuestThread *thread, uint64_t budget);

/* Where a scheduler or a replay is to stop: as soon as a thread is about to run and either holds.
 */
typedef struct RunUntil {
    uint64_t instructions; /* are done */
    uint32_t thread;       /* is that thread; 0 for none */
} RunUntil;

/* True in a hook. */
bool machine_is_running(const Machine *machine);

/* Makes machine_run return within about a millisecond. Safe in a signal handler. */
void machine_interrupt(Machine *machine);

/* Counted, so that several owners can share an address. Guest memory does not change. */
void machine_add_breakpoint(Machine *machine, GuestAddr address);
void machine_remove_breakpoint(Machine *machine, GuestAddr address);

/* Sees chosen instructions, each once, before it executes. Other code runs at full speed. */
typedef struct Observer {
    void *context;
    /* Asked when an instruction is translated, so the answer is remembered. */
    bool (*wants)(void *context, GuestAddr pc, InstructionSet isa, uint32_t encoding);
    /*
     * The thread's registers and the machine's count are up to date, but not to be changed. True
     * stops the run with STOP_BREAKPOINT.
     */
    bool (*visit)(void *context, Machine *machine, GuestThread *thread);
} Observer;

/* `observer` must last as long as the machine. All code is translated again. */
void machine_observe(Machine *machine, const Observer *observer);
/* Has `wants` asked again about one address. */
void machine_reconsider(Machine *machine, GuestAddr address);

/* Sees the guest's accesses to chosen pages, and some others. */
typedef struct Watcher {
    void *context;
    bool (*watches)(void *context, GuestAddr page);
    /* After the access. True stops the run with STOP_WATCHPOINT once the instruction is done. */
    bool (*accessed)(void *context, Access access, GuestAddr address, unsigned size);
    /* All that it needs to see is of these kinds, and within this range. */
    unsigned accesses;
    GuestAddr start, end;
} Watcher;

/* NULL for none. Call again whenever its pages change. */
void machine_watch(Machine *machine, const Watcher *watcher);

/*
 * From now on counts, in `map`, each way that a conditional or indirect branch goes, and marks for
 * each comparison how many of its bytes differ. `size` is a power of two. NULL ends it.
 */
void machine_set_coverage(Machine *machine, uint8_t *map, size_t size);

/* A return that went somewhere other than its caller, and was no longjmp or change of stack. */
typedef struct StrayReturn {
    GuestAddr pc;     /* 0 if it is not known */
    GuestAddr target; /* these two have the Thumb bit */
    GuestAddr expected;
    uint64_t instructions; /* the thread's own count at the time */
    CallChain chain;       /* just before it; the first frame is the function that returned */
} StrayReturn;

/* The latest, or NULL. */
const StrayReturn *machine_stray_return(const GuestThread *thread);
/* How many instructions this thread has completed. */
uint64_t machine_thread_instructions(const Machine *machine, const GuestThread *thread);
/* The instruction that took an aligned SP off its alignment, most recently. */
GuestAddr machine_sp_misaligned_at(const GuestThread *thread);

/* The stack that the thread is on, and the calls open on it and on any that a signal left. */
Stack *machine_thread_stack(Machine *machine, const GuestThread *thread);
CallChain machine_call_chain(Machine *machine, const GuestThread *thread);
StackOrigin machine_stack_origin(Machine *machine, const GuestThread *creator, unsigned wrappers);

/*
 * Call before pointing the registers at a signal handler that will start with `handler_sp` and
 * return to `restorer`. False, with `overflow` filled in, if the kernel's frame does not fit.
 */
MUST_CHECK bool machine_enter_handler(Machine *machine, GuestThread *thread, GuestAddr handler_sp,
                                      GuestAddr restorer, Fault *overflow);

/* A pointer or a long in guest memory; 0 where nothing is mapped. */
static inline uint64_t machine_word_at(Machine *machine, GuestAddr address)
{
    uint64_t word = 0;
    return mem_peek(machine->memory, address, &word, arch_word_size(machine->target.arch)) ? word
                                                                                           : 0;
}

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

/* Whether `pc` is in such a helper. */
bool machine_is_tls_helper(Machine *machine, GuestAddr pc);

/* Under --trace tls, traces this thread's accesses to the range. A thread may have several. */
void machine_set_thread_block(Machine *machine, GuestThread *thread, GuestAddr start,
                              uint64_t size);
