/*
 * One guest process: a core, its memory, its threads and what is known about them. It knows no
 * operating system; whoever runs it serves the stops.
 */
#pragma once

#include "core/arch/models.h"
#include "core/base/failure.h"
#include "core/engine/stop.h"
#include "core/machine/event.h"
#include "core/machine/platform.h"
#include "core/machine/stack/stack.h"
#include "core/memory/memory.h"
#include "core/program/symbols/symbols.h"

typedef struct Machine Machine;
typedef struct Findings Findings;

typedef struct Tool Tool;
typedef struct ToolType ToolType;

enum {
    MAX_TOOLS = 30
};

typedef struct ToolUse {
    const ToolType *type;
    const void *argument;
} ToolUse;

typedef enum EngineChoice {
    ENGINE_FASTEST,  /* that can be used */
    ENGINE_NATIVE,   /* our own code generator, or else a fatal error */
    ENGINE_PORTABLE, /* Unicorn's code generator and TLB */
} EngineChoice;

/* What the user asks of any machine. */
typedef struct MachineOptions {
    ToolUse tools[MAX_TOOLS]; /* see tool.h */
    size_t tool_count;
    EventSet traces;
    bool continue_on_fault; /* --on-fault continue */
    EngineChoice engine;
    uint64_t stack_budget;              /* 0 for none */
    uint64_t enlarge_stacks_to;         /* enlarges each stack to this, or 0: see enlarge.h */
    bool exact_main_stack;              /* all but that one */
    bool is_child;                      /* of a guest, so it need not ever call --function */
    const char *function;               /* --function, or NULL */
    const struct FindingPolicy *policy; /* --allow and --deny, or NULL */

    void *context;                  /* for whoever runs the machine */
    void (*before_diagnosis)(void); /* which will open files; or NULL */
} MachineOptions;

/* Asking for a type twice gives one tool. */
void machine_options_add_tool(MachineOptions *options, const ToolType *type, const void *argument);
bool machine_options_have_tool(const MachineOptions *options, const ToolType *type);

/* What the program turned out to need. */
typedef struct Target {
    const Platform *platform;
    Arch arch;
    const CpuModel *cpu;
    const char *cpu_reason;
    const char *program;      /* its path, as the user gave it */
    GuestAddr lowest_address; /* that it must be able to map, or 0 */
    /* The system's. machine_create replaces 0 by the smallest that the architecture has. */
    unsigned page_size, address_bits;
    bool maps_first_page; /* as a bare-metal program with its vectors there does */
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

/* When the changes that a tool makes to the guest take effect. */
typedef enum ToolChanges {
    CHANGES_AT_ONCE,
    CHANGES_BETWEEN_RUNS, /* where a recording sees them as the system's work */
    CHANGES_NEVER,        /* a replay has to do what its recording says */
} ToolChanges;

/* Something of the system's that the program holds by a number. */
typedef struct OpenHandle {
    uint32_t value;
    const char *object; /* "an event" */
    StackOrigin origin;
} OpenHandle;

/*
 * Serves simple system calls without ending the run, which saves most of their cost. It returns
 * false if it has not touched the call. Otherwise it works between machine_begin_call and
 * machine_end_call, and may change no register but the first, read neither the flags nor a vector
 * register, and change no stack.
 */
typedef struct CallServer {
    void *context;
    bool (*serve)(void *context, const Stop *stop); /* or NULL */
} CallServer;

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
    bool has_forked;
    ToolChanges tool_changes;
    CallServer call_server;
    /* Gives an stb_ds array. It is NULL where the system has no handles, and on a replay. */
    OpenHandle *(*list_handles)(void *system);
    void *system;
    ExtraFeatures *extra_features; /* an stb_ds array; see extra_features.h */
    struct Execution *execution;
};

/* It has only the tools that `options` lists. One machine can run at a time in a process. */
Machine *machine_create(const Target *target, const MachineOptions *options);
void machine_destroy(Machine *machine);

/* All of its registers start at zero. */
GuestThread *machine_add_thread(Machine *machine);
/* NULL if no such thread is alive. */
GuestThread *machine_thread_with_id(const Machine *machine, uint64_t id);
void machine_remove_thread(Machine *machine, GuestThread *thread);

/*
 * Runs one thread for at most `budget` instructions. Under --on-fault continue, the faults that
 * can be passed are told to the tools and do not stop it. Running another thread than last time
 * clears the exclusive monitor.
 */
Stop machine_run(Machine *machine, GuestThread *thread, uint64_t budget);

/* A scheduler or a replay stops as soon as a thread is about to run and either of these holds. */
typedef struct RunUntil {
    uint64_t instructions; /* are done */
    uint32_t thread;       /* is that thread; 0 for none */
} RunUntil;

/* True in a hook. */
bool machine_is_running(const Machine *machine);

/* Makes machine_run return within a few milliseconds. Safe in a signal handler. */
void machine_interrupt(Machine *machine);
/* For a CallServer. The last has the run end once exactly so many more instructions are done. */
void machine_begin_call(Machine *machine);
void machine_end_call(Machine *machine);
void machine_interrupt_after(Machine *machine, uint64_t instructions);

/* Counted, so that several owners can share an address. Guest memory does not change. */
void machine_add_breakpoint(Machine *machine, GuestAddr address);
void machine_remove_breakpoint(Machine *machine, GuestAddr address);

/* A return that went somewhere other than its caller, and was no longjmp or change of stack. */
typedef struct MismatchedReturn {
    GuestAddr pc;     /* 0 if it is not known */
    GuestAddr target; /* these two have the Thumb bit */
    GuestAddr expected;
    uint64_t instructions; /* the thread's own count at the time */
    CallChain chain;       /* just before it; the first frame is the function that returned */
} MismatchedReturn;

/* The latest, or NULL. */
const MismatchedReturn *machine_mismatched_return(const GuestThread *thread);
/* How many instructions this thread has completed. */
uint64_t machine_thread_instructions(const Machine *machine, const GuestThread *thread);
/* The instruction that took an aligned SP off its alignment, most recently. */
GuestAddr machine_sp_misaligned_at(const GuestThread *thread);

/* The stack that the thread is on, and the calls open on it and on any that a signal left. */
Stack *machine_thread_stack(Machine *machine, const GuestThread *thread);
/* In a probe: the stack that the running thread is on. */
Stack *machine_running_stack(const Machine *machine);
/* In a probe: the running thread's id, and the instructions done. It stores no registers. */
uint32_t machine_running_thread_id(const Machine *machine);
uint64_t machine_running_instructions(const Machine *machine);
CallChain machine_call_chain(Machine *machine, const GuestThread *thread);
/* Only about so many of its frames, which is quick however deep a recursion is. */
CallChain machine_innermost_calls(Machine *machine, const GuestThread *thread, size_t most);
StackOrigin machine_stack_origin(Machine *machine, const GuestThread *creator, unsigned wrappers);

/*
 * Call before pointing the registers at a signal handler that will start with `handler_sp` and
 * return to `restorer`. False, with `overflow` filled in, if the kernel's frame does not fit.
 */
MUST_CHECK bool machine_enter_handler(Machine *machine, GuestThread *thread, GuestAddr handler_sp,
                                      GuestAddr restorer, Fault *overflow);

/* Whether code comes from no program or library, as a just-in-time compiler's does. */
static inline bool machine_code_is_generated(const Machine *machine, GuestAddr pc)
{
    const Region *region = mem_region_at(machine->memory, pc);
    return !region || region->shared ||
           (region->kind != REGION_IMAGE && region->kind != REGION_FILE);
}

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

/* Emits `event` for `thread` if its kind is traced. A `pc` of 0 stands for the thread's own. */
void machine_emit(Machine *machine, const GuestThread *thread, Event event);

typedef enum OutputStream {
    STREAM_STDOUT = 1, /* these two are their descriptors */
    STREAM_STDERR,
    STREAM_MESSAGE, /* lines that faultline shows for the guest, such as 3DS debug strings */
} OutputStream;

/* A system call, or a request to a service. */
typedef struct FailedRequest {
    const char *name;
    const char *reason;  /* as in "No such file or directory" */
    const char *subject; /* such as a path; may be empty */
} FailedRequest;

typedef enum InputKind {
    INPUT_REGISTER, /* `place` is its number, and `size` counts its low bytes */
    INPUT_MEMORY,
    INPUT_CONSUMED, /* memory that the system has taken over, whatever it holds */
} InputKind;

/* Something whose every bit decides what a system call or a request does. */
typedef struct SystemInput {
    const char *call; /* its name */
    InputKind kind;
    uint64_t place, size;
} SystemInput;

/* Test this before spending time on a call's inputs. */
bool machine_wants_inputs(const Machine *machine);
void machine_note_input(Machine *machine, GuestThread *thread, const SystemInput *input);

/* What whoever runs the machine tells its tools. tool.h says what each event means. */
void machine_set_thread_block(Machine *machine, GuestThread *thread, GuestAddr start,
                              uint64_t size);
void machine_note_wake(Machine *machine, GuestThread *waker, GuestThread *woken);
void machine_note_output(Machine *machine, OutputStream stream, const void *data, size_t size);
void machine_note_failure(Machine *machine, const GuestThread *thread,
                          const FailedRequest *request);
void machine_before_wait(Machine *machine);
void machine_before_fork(Machine *machine);
void machine_in_child(Machine *machine);
void machine_finish(Machine *machine);
struct Report;
void machine_add_to_report(Machine *machine, struct Report *report);
