/*
 * The interface between the machine and its analyses. An analysis is a tool: a ToolType that names
 * the events it wants. The machine knows no tool by name, and an event that no tool wants costs
 * nothing. Several tools can run together, on a live run or on a replay.
 *
 * While a guest is running, a tool may read the machine. It changes the guest only through
 * tool_change_argument and tool_copy_memory.
 * docs/architecture.md shows a whole tool.
 */
#pragma once

#include "core/arch/instruction.h"
#include "core/engine/probes.h"
#include "core/engine/profile_counters.h"
#include "core/machine/machine.h"
#include "core/machine/ordering.h"
#include "core/memory/observer.h"

#include <stdio.h>

struct Report;

/* One tool on one machine. The machine allocates and frees it, and both of its blocks. */
struct Tool {
    const ToolType *type;
    Machine *machine;
    const void *argument; /* from whoever asked for the tool */
    void *data;           /* `data_size` bytes, at first zero. Snapshots leave them alone. */
    void *state;          /* `state_size` bytes, at first zero. They go back with a snapshot. */
    unsigned slot;        /* the machine's own number for it */
    size_t thread_state_offset; /* also the machine's own */
};

/* One call of a function that a tool has asked for. */
typedef struct FunctionCall {
    GuestAddr function;
    GuestAddr return_address; /* with the Thumb bit */
    GuestAddr sp;             /* at the entry */
    uint64_t arguments[4];    /* the first argument registers, as they were at the entry */
} FunctionCall;

/* How the run goes on after a fault. */
typedef enum Survival {
    SURVIVES_BY_OPTION,       /* --on-fault continue */
    SURVIVES_BY_KERNEL_FIXUP, /* the kernel repeats an unaligned access piece by piece */
    SURVIVES_BY_TRUNCATION,   /* a core before ARMv6 ignores the low bits of the address */
} Survival;

typedef enum FlushCause {
    FLUSH_AT_STOP,     /* before each system call, and every few milliseconds between them */
    FLUSH_BEFORE_WAIT, /* the host is about to wait, perhaps for ever */
} FlushCause;

/* Any of these may be NULL. A tool must not depend on the order in which tools hear of an event. */
typedef struct ToolEvents {
    /* The tool has been attached, or is about to be freed. */
    void (*start)(Tool *tool);
    void (*stop)(Tool *tool);

    /*
     * An instruction is being translated, which happens before its first execution and may happen
     * again. The tool chooses its probes here, so that all other code runs at full speed. Inline
     * counters are up to date in `finished`, `stop`, a snapshot and each function of ToolOutput.
     */
    void (*translating)(Tool *tool, const Instruction *instruction, Probes *probes);
    /* The thread is about to execute an instruction that was given tool_probe_instruction. */
    void (*before_instruction)(Tool *tool, GuestThread *thread);

    /*
     * The guest has accessed a range that was given to tool_watch. Return true to stop the run with
     * STOP_WATCHPOINT once the instruction is complete.
     */
    bool (*accessed)(Tool *tool, Access access, GuestAddr address, unsigned size);

    /* Asked at translation: whether a function that the tool wants to hear of starts here. */
    bool (*wants_function)(Tool *tool, GuestAddr pc);
    /* The thread is about to execute the first instruction of such a function. */
    void (*function_entered)(Tool *tool, GuestThread *thread, const FunctionCall *call);
    /* It is back in the caller. A call that longjmp or an exception ends never gets here. */
    void (*function_returned)(Tool *tool, GuestThread *thread, const FunctionCall *call);
    /* Any call is about to be made. Only tools that the machine was created with hear of this. */
    void (*calling)(Tool *tool, GuestThread *thread, GuestAddr pc, GuestAddr target);

    /* A thread has been added. Its registers are not set yet. */
    void (*thread_created)(Tool *tool, GuestThread *thread);
    /* It is about to run for the first time. */
    void (*thread_starting)(Tool *tool, GuestThread *thread);
    /* It has ended, or the program has exited with the thread still alive. */
    void (*thread_ended)(Tool *tool, GuestThread *thread);
    /* It is about to leave the machine's list. */
    void (*thread_removed)(Tool *tool, GuestThread *thread);
    /* The system has set a block of memory aside for the thread. */
    void (*thread_block_set)(Tool *tool, GuestThread *thread, AddressRange block);
    /* One thread has ended another's wait, so what it did before comes first. Not on a replay. */
    void (*thread_woken)(Tool *tool, GuestThread *waker, GuestThread *woken);
    /* The thread has used something of the kernel's that orders threads. Not on a replay. */
    void (*synchronised_in_kernel)(Tool *tool, GuestThread *thread, Ordering ordering,
                                   uint64_t object);
    /* Its system call uses a buffer or descriptors. Only listeners to `synchronised_in_kernel` hear
     * of this. */
    void (*syscall_used_resource)(Tool *tool, GuestThread *thread, SystemUse use, uint64_t first,
                                  uint64_t count);
    /* The thread is about to enter a signal handler. Its registers are still the old ones. */
    void (*entering_handler)(Tool *tool, GuestThread *thread, GuestAddr handler_sp,
                             GuestAddr restorer);

    /* The thread is about to run. The tool may lower the budget, which the caller will not see. */
    void (*before_run)(Tool *tool, GuestThread *thread, uint64_t *budget);
    /* It has stopped: for a system call, at a fault, or because the budget is spent. */
    void (*after_run)(Tool *tool, GuestThread *thread, const Stop *stop);
    /*
     * A system call is served in the middle of a run. It will change no register but the first,
     * and the flags and vector registers are stale. While a tool has `before_run` or `after_run`
     * but lacks these two, every system call ends its run.
     */
    void (*before_call_in_run)(Tool *tool, GuestThread *thread);
    void (*after_call_in_run)(Tool *tool, GuestThread *thread);
    /* The thread has faulted and goes on. Its registers are stale until machine_current_thread. */
    void (*fault_survived)(Tool *tool, GuestThread *thread, const Fault *fault, Survival survival);

    /*
     * The system is about to read or write memory because `thread`, which ran last, has asked it
     * to. The size is the one asked for, though less may be written. Not on a replay.
     */
    void (*syscall_accessing_memory)(Tool *tool, GuestThread *thread, Access access,
                                     GuestAddr address, uint64_t size);
    /* The same, for only what decides the call, so with no padding; and for registers too. */
    void (*syscall_taking_input)(Tool *tool, GuestThread *thread, const SystemInput *input);
    /* The system is about to unmap a range, which can still be read. */
    void (*before_unmap)(Tool *tool, AddressRange range);
    /* The system has written to memory or changed the map. The guest's own stores do not count. */
    void (*memory_changed)(Tool *tool, const MemoryChange *change);
    /* A file has been mapped or unmapped, so addresses have other names. */
    void (*symbols_changed)(Tool *tool, const SymbolsChange *change);
    /* Some code may now use the instructions of another core. */
    void (*features_added)(Tool *tool, const ExtraFeatures *extra);
    /* SP has jumped to a stack that has no limit. Return true if its extent is known. */
    bool (*find_stack)(Tool *tool, GuestAddr sp, AddressRange *extent);
    /* A stack has been declared, or else retired. */
    void (*stack_changed)(Tool *tool, const StackSpec *spec, bool declared);

    /* The system has refused what the thread asked of it. Not on a replay. */
    void (*request_failed)(Tool *tool, const GuestThread *thread, const FailedRequest *request);
    /* Something that --trace asks for has happened. */
    void (*traced)(Tool *tool, const Event *event);
    /* The guest has printed something. On Linux, this comes only under --record or --junit. */
    void (*printed)(Tool *tool, OutputStream stream, const void *data, size_t size);
    /* This is a good moment to bring a file that grows during the run up to date. */
    void (*flush)(Tool *tool, FlushCause cause);
    /* The process is about to fork, and then this one is the child. */
    void (*forking)(Tool *tool);
    void (*forked)(Tool *tool);

    /*
     * For state that is more than plain bytes. What `save` returns is given to `restore` each time
     * that the snapshot is restored, and at last to `drop_saved`. With no `save`, `restore` gets
     * NULL, and only says that time has jumped.
     */
    void *(*save)(Tool *tool);
    void (*restore)(Tool *tool, const void *saved);
    void (*drop_saved)(void *saved);
    /* If `save` can be dear: how many pages it would have to copy now. */
    size_t (*pages_to_save)(Tool *tool);

    /* The run has ended, so make the last checks. Under the debugger it can end more than once. */
    void (*finished)(Tool *tool);
    /* After every tool's last checks: fill in the tool's part of the report. */
    void (*add_to_report)(Tool *tool, struct Report *report);
} ToolEvents;

/*
 * For a tool whose option names a file. Each of a guest's processes runs the tool on its own, and
 * the first one writes the file when the run ends.
 */
typedef struct ToolOutput {
    /* Writes the results so far, as text. */
    void (*write)(Tool *tool, FILE *stream);
    /* Adds what `write` gave in another process. With none, the file has only this one's part. */
    void (*merge)(Tool *tool, char *text);
    /* Forgets the results so far, because another process has them. Needed with `merge`. */
    void (*clear)(Tool *tool);
} ToolOutput;

struct ToolType {
    const char *name;
    size_t data_size, state_size;
    size_t thread_state_size; /* see tool_thread_state */
    ToolEvents events;
    ToolOutput output;
    /*
     * Has instructions counted by call stack, with the Tool as the context. One tool at most may
     * ask for this, and the machine must be created with it.
     */
    const ProfileHooks *counts_by_stack;
    /*
     * In `function_entered` and `function_returned` it reads only the first four registers, LR, SP
     * and PC, unless it calls machine_current_thread. That makes those events several times
     * cheaper.
     */
    bool needs_only_arguments;
    /* It starts with no probes, and has the code that is to get one retranslated itself. */
    bool retranslates;
};

/* Starts a tool on a machine that exists already. MachineOptions.tools does so at its creation. */
Tool *machine_attach(Machine *machine, const ToolType *type, const void *argument);
void machine_detach(Tool *tool);
/* The first tool of this type, or NULL. */
Tool *machine_tool(const Machine *machine, const ToolType *type);

/* A `before_call_in_run` for a tool that has nothing to do then. */
void tool_allow_call_in_run(Tool *tool, GuestThread *thread);

/* A muted tool hears of no event but `stop` and those of snapshots. */
void tool_mute(Tool *tool, bool muted);

/* These call the tool's ToolOutput. */
void tool_write(Tool *tool, FILE *stream);
void tool_clear(Tool *tool);

/* Mutes those that write as the run goes, which a copy of the process must not do again. */
void machine_mute_writing_tools(Machine *machine);

/* The thread's own `thread_state_size` bytes, at first zero. They go back with a snapshot. */
void *tool_thread_state(const Tool *tool, const GuestThread *thread);

/* In `translating`: asks for `before_instruction` each time that the instruction is reached. */
void tool_probe_instruction(const Tool *tool, Probes *probes);
/* In `translating`: has the run stop before the instruction, as at a breakpoint. */
void tool_break_at_instruction(Probes *probes);
/* In `before_instruction`: stops the run with STOP_BREAKPOINT. Running on executes it. */
void tool_stop_before_instruction(const Tool *tool);
/* Has the code at an address translated again, so that the tools can choose other probes. */
void machine_retranslate(Machine *machine, GuestAddr address);

/*
 * In `function_entered` or `function_returned`: changes one of the first four registers, or copies
 * guest memory, once every tool has heard of the event. A recording stores the effect, so on its
 * replay these do nothing, and the events show the registers as they were before the change.
 */
void tool_change_argument(Tool *tool, unsigned number, uint64_t value);
void tool_copy_memory(Tool *tool, GuestAddr to, GuestAddr from, uint64_t size);
/* In `memory_changed`: whether the write is such a copy, and not the work of the system. */
bool machine_is_copying_for_tool(const Machine *machine);

/* Asks for `accessed` within these ranges, in place of any that the tool gave before. */
void tool_watch(Tool *tool, const WatchedRange *ranges, size_t count);

/* The thread that is running, or ran last, with its registers and the machine's count current. */
GuestThread *machine_current_thread(Machine *machine);
