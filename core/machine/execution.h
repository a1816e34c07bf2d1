/* The machine's own state, and what the files of core/machine share. Tools do not include this. */
#pragma once

#include "core/base/address_filter.h"
#include "core/engine/engine.h"
#include "core/machine/stack/tracking.h"
#include "core/machine/tool.h"

/* A bit for each tool's slot. A probe's callback bits are such a set, and two more. */
typedef uint32_t ToolSet;
#define PROBED_BY_FUNCTION_HOOK (1U << MAX_TOOLS)
#define PROBED_BY_BREAKPOINT (2U << MAX_TOOLS)

/* A call whose return some tools are waiting for. */
typedef struct AwaitedCall {
    FunctionCall call;
    ToolSet tools;
    const Stack *stack;
} AwaitedCall;

/*
 * The arguments with which a thread paused at a hook, where a recording may go on to change them.
 */
typedef struct PausedArguments {
    GuestAddr pc;
    uint64_t after; /* the thread's own count */
    uint64_t values[ARGUMENT_REGISTERS];
} PausedArguments;

/* What tools have asked to change at the current hook. */
typedef struct PendingChanges {
    unsigned arguments; /* a bit for each */
    uint64_t values[ARGUMENT_REGISTERS];
    bool has_stopped_run;
    GuestAddr copy_to, copy_from;
    uint64_t copy_size;
} PendingChanges;

typedef struct ThreadTracking {
    Stack *stack;        /* NULL until it first runs */
    uint64_t generation; /* of the stacks, when `stack` was last confirmed */
    GuestAddr sp, pc;    /* as it last left them, to see what the system has changed since */
    uint64_t instructions;

    /* Tools see an instruction once, however often it is started. */
    GuestAddr probed_pc;
    uint64_t probed_after;
    PausedArguments paused;

    uint64_t jumped_after; /* when SP last left frames behind, plus one */
    MismatchedReturn mismatch;
    bool has_mismatch;
    GuestAddr sp_misaligned_at;

    uint8_t *tool_states; /* each tool's part of it, one after another; an stb_ds array */
    AwaitedCall *awaited; /* outermost first; an stb_ds array */
    unsigned references;  /* by the machine, and by each snapshot that has the thread */
    bool has_run;
} ThreadTracking;

typedef struct ToolSlot {
    Tool *tool;            /* NULL if the slot is free */
    uint64_t serial;       /* tells a snapshot whether the slot still holds the same tool */
    WatchedRange *watched; /* an stb_ds array */
} ToolSlot;

#define EVENT_INDEX(event) (offsetof(ToolEvents, event) / sizeof(void (*)(void)))

typedef struct Tools {
    ToolSlot slots[MAX_TOOLS];
    ToolSet listeners[sizeof(ToolEvents) / sizeof(void (*)(void))]; /* by EVENT_INDEX */
    ToolSet need_all_registers; /* in the events of function hooks */
    uint64_t last_serial;
    size_t thread_states_size;
} Tools;

/* What function_hooks.c knows of one address. */
typedef struct HookSite {
    GuestAddr key;
    ToolSet entry_of; /* the tools that want the function that starts here */
    bool is_return_address;
} HookSite;

typedef struct Execution {
    GuestThread *thread; /* that runs, or ran last */
    bool running;
    bool serves_call; /* in the middle of a run, while `running` is false */
    EngineThread engine_thread;
    ExclusiveMonitor monitor;
    uint64_t instructions_before; /* this run */
    uint32_t next_thread_id;

    Tools tools;
    bool stop_requested; /* by a tool, before the current instruction */
    bool counts_by_stack;
    HookSite *hook_sites;        /* an stb_ds map */
    AddressFilter hooked;        /* its keys */
    HookSite recent_sites[2048]; /* a cache of it */
    PendingChanges pending;
    bool is_copying_for_tool;
    struct {
        GuestAddr key;
        unsigned value;
    } * breakpoints;

    struct {
        GuestAddr key;
        bool value;
    } * derives_sp;           /* by PC */
    uint64_t unaligned_after; /* the count at the latest unaligned access, plus one */
} Execution;

#define LISTENERS(machine, event) ((machine)->execution->tools.listeners[EVENT_INDEX(event)])

/* Takes the first tool out of `*set`. NULL once the set is empty. */
static inline Tool *next_tool(const Machine *machine, ToolSet *set)
{
    Tool *tool = NULL;
    /* A tool that was told of the event first may have detached a later one. */
    for (; *set && !tool; *set &= *set - 1)
        tool = machine->execution->tools.slots[__builtin_ctz(*set)].tool;
    return tool;
}

/* Raises an event for those of the tools in `set` that want it, or for all that do. */
#define NOTIFY_AMONG(set, machine, event, ...)                                                     \
    do {                                                                                           \
        ToolSet left_ = LISTENERS(machine, event) & (set);                                         \
        for (Tool * tool_; (tool_ = next_tool(machine, &left_));)                                  \
            tool_->type->events.event(tool_, ##__VA_ARGS__);                                       \
    } while (0)
#define NOTIFY(machine, event, ...) NOTIFY_AMONG(~0U, machine, event, ##__VA_ARGS__)

void thread_release(GuestThread *thread);

/* tools.c */
Tool *tools_add(Machine *machine, const ToolType *type, const void *argument);
void tools_start(Tool *tool);
typedef struct SavedTool SavedTool;
SavedTool *tools_save(Machine *machine);
void tools_restore(Machine *machine, const SavedTool *saved);
void tools_drop_saved(SavedTool *saved);

/* probes.c */
void on_translation(void *context, const Instruction *instruction, Probes *probes);
bool has_probes(void *context);
bool on_probe(void *context, GuestAddr pc, uint32_t callbacks);

/* function_hooks.c */
bool function_hooks_want(Machine *machine, GuestAddr pc);
void function_hooks_visit(Machine *machine, GuestThread *thread);

/* tool_changes.c */
/* At the end of a hook. True if the run must stop for them. */
bool tool_changes_make(Machine *machine);
void tool_changes_after_run(Machine *machine, GuestThread *thread, StopKind stop);

/* watch.c */
void on_access(void *context, Access access, GuestAddr address, unsigned size);

/* stack_hooks.c */
void follow_system_changes(Machine *machine, GuestThread *thread);
bool on_sp_falls(void *context, int64_t sp);
bool on_sp_moves(void *context, GuestAddr from, GuestAddr to);
void on_call(void *context, GuestAddr return_address, GuestAddr sp);
void on_return(void *context, GuestAddr target, GuestAddr sp, bool certain);

/* coroutines.c: the stack that SP has just jumped to, with its limit if that can be known. */
Stack *coroutine_stack(Machine *machine, Stack *stack, GuestAddr sp);

/* access_hooks.c */
bool on_bad_access(void *context, const Fault *fault);
UnalignedResult on_unaligned(void *context, const Fault *fault);

/* events.c */
void events_start(Machine *machine);
void events_follow_listeners(Machine *machine);
void on_any_call(void *context, GuestAddr target);
void trace_fault(Machine *machine, const GuestThread *thread, const Fault *fault);
