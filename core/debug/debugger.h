/*
 * The debugger engine behind the console and the GDB stub. It moves a machine forwards and
 * backwards, in a live run or in a recording.
 *
 * A moment is an instruction count: machine->instructions are done, the guest system has had its
 * say, and a thread is about to run the next. Between calls, read the Machine as usual (threads,
 * mem_peek, machine_call_chain), but change it only through this file. Keep thread ids, not
 * pointers, across a move.
 */
#pragma once

#include "core/debug/replay/replay.h"

typedef struct Debugger Debugger;
typedef struct NameIndex NameIndex; /* both of core/explain/inspect/scope.h */
typedef struct Scope Scope;

/* How the debugger drives a guest system. run_live_system (hle/run/run.h) makes one. */
typedef struct LiveSystem {
    void *context;
    Stop (*run)(void *context, RunUntil until);
    GuestThread *(*current)(void *context); /* or NULL */
    void (*pause)(void *context);           /* safe in a signal handler */
} LiveSystem;

/* Each starts before the first instruction. The caller destroys the run or replay afterwards. */
Debugger *debugger_for_live(Machine *machine, LiveSystem system);
Debugger *debugger_for_replay(Replay *replay);
/*
 * The same for a run that nobody is debugging, which keeps only as much of its past as is nearly
 * free. All that can be done with it is to run on, and then to ask for a finding's origin.
 */
Debugger *debugger_in_background(Machine *machine, LiveSystem system);
/* Returns when the run has ended, or when someone else has paused its system. */
void debugger_run_on(Debugger *debugger);
void debugger_destroy(Debugger *debugger);

Machine *debugger_machine(const Debugger *debugger);
/* For scope_open. */
NameIndex *debugger_names(const Debugger *debugger);
/* The thread about to run, or that ran last; NULL if none is left. */
GuestThread *debugger_current_thread(const Debugger *debugger);
/* NULL if no such thread is alive at this moment. */
GuestThread *debugger_thread(const Debugger *debugger, uint32_t id);

/* Breakpoints and watchpoints. */

typedef enum BreakpointKind {
    BREAKPOINT_ADDRESS,  /* `address`, with or without the Thumb bit */
    BREAKPOINT_FUNCTION, /* `name`: after its prologue */
    BREAKPOINT_LINE,     /* `name` is the file; `line` */
    BREAKPOINT_WATCH,    /* `size` bytes at `address`; `accesses`. Writes by the system count too */
    BREAKPOINT_SYSTEM_CALL, /* before every `svc` */
} BreakpointKind;

typedef struct BreakpointSpec {
    BreakpointKind kind;
    const char *name; /* copied */
    unsigned line;
    GuestAddr address;
    uint64_t size;
    unsigned accesses; /* ACCESS_READ, ACCESS_WRITE or both */
    uint32_t thread;   /* 0 for any */
    void *context;     /* for the caller */
} BreakpointSpec;

typedef struct Breakpoint {
    unsigned id; /* from 1, never reused */
    BreakpointSpec spec;
    bool enabled;
    uint64_t hits; /* stops that it caused */
    /* An stb_ds array. While it is empty, each library that loads is searched. */
    GuestAddr *addresses;
    unsigned found_line; /* the first from spec.line on that has code */
    char *condition;     /* an expression, or NULL */
    char *problem;       /* why the condition could not be evaluated last time, or NULL */
} Breakpoint;

/* A breakpoint lasts until it is deleted. Its `thread` and `context` may be changed. */
Breakpoint *debugger_add_breakpoint(Debugger *debugger, const BreakpointSpec *spec);
void debugger_enable_breakpoint(Debugger *debugger, Breakpoint *breakpoint, bool enabled);
/*
 * The breakpoint then stops only where the expression is true or cannot be evaluated. A
 * watchpoint's is evaluated after the access. An empty text removes the condition. If the
 * expression makes no sense at the breakpoint, which for a watchpoint means in `scope`, that scope
 * fails and nothing changes.
 */
void debugger_set_condition(Breakpoint *breakpoint, const char *text, Scope *scope);
void debugger_delete_breakpoint(Debugger *debugger, Breakpoint *breakpoint);
/* The size of the `svc` that the thread is about to execute, or 0 if it is at none. */
unsigned debugger_system_call_ahead(const Debugger *debugger, const GuestThread *thread);
/* Oldest first; an stb_ds array. */
Breakpoint *const *debugger_breakpoints(const Debugger *debugger);

/* Moving. */

typedef enum Direction {
    FORWARD,
    BACKWARD,
} Direction;

typedef enum MoveKind {
    MOVE_CONTINUE,
    MOVE_INSTRUCTION,      /* stepi */
    MOVE_OVER_INSTRUCTION, /* nexti: a call is one step */
    MOVE_LINE,             /* step: enters functions that have lines, and passes over the others */
    MOVE_OVER_LINE,        /* next */
    MOVE_OUT,              /* finish; backward, to the call */
} MoveKind;

typedef struct Move {
    MoveKind kind;
    Direction direction;
    uint32_t thread; /* that steps; 0 for the current one. The others run as they are scheduled */
    /*
     * For MOVE_OUT, the index in machine_call_chain of the frame to leave. For a line, how many of
     * the innermost inlined calls count as not entered.
     */
    size_t frame;
    /* A step of one instruction does not wait for the thread's next turn, if it ends this one. */
    bool stops_at_switch;
} Move;

typedef enum DebugStopKind {
    DEBUG_STEPPED,
    DEBUG_BREAKPOINT,
    DEBUG_WATCHPOINT, /* forward, after the access; backward, at the instruction that makes it */
    DEBUG_INTERRUPTED,
    /*
     * The machine has its outcome and findings. After a crash the thread is at the faulting
     * instruction. Moving backward takes the outcome away again.
     */
    DEBUG_ENDED,
    DEBUG_HISTORY_START,
    DEBUG_HISTORY_END, /* of a recording that stops before the program did; see `message` */
    DEBUG_FAILED,      /* see `message`: a move that makes no sense, or a replay that diverged */
    /* This process is the child of a guest's fork, and has run to its end: finish as `run` does. */
    DEBUG_CHILD_ENDED,
} DebugStopKind;

typedef struct DebugStop {
    DebugStopKind kind;
    uint32_t thread;        /* that it is about; 0 if none is left */
    Breakpoint *breakpoint; /* that was hit; NULL for debugger_last_write */
    size_t
        skipped_inlined; /* inlined calls that MOVE_OVER_LINE has stopped in, but is to pass over */
    /* Of a watchpoint: */
    Access access;
    GuestAddr address;           /* the first watched byte that was accessed */
    bool by_system;              /* such as read(), rather than an instruction */
    uint8_t before[8], after[8]; /* the watched range's first bytes, in the order of time */
    const char *message;         /* good until the next move */
} DebugStop;

/* A breakpoint at the starting moment is passed. Faults that the guest handles do not stop it. */
DebugStop debugger_move(Debugger *debugger, Move move);

/*
 * Goes back to the instruction that last wrote any of the bytes, past all other breakpoints. If
 * none did, it stays where it is and gives DEBUG_HISTORY_START.
 */
DebugStop debugger_last_write(Debugger *debugger, GuestAddr address, uint64_t size);

/* The earliest moment that can be reached: 0, unless a live run has lost its distant past. */
uint64_t debugger_history_start(const Debugger *debugger);

/* Goes to a moment in either direction, past all breakpoints. */
DebugStop debugger_go_to(Debugger *debugger, uint64_t instructions);

/* Ends the move in progress with DEBUG_INTERRUPTED. Safe in a signal handler. */
void debugger_interrupt(Debugger *debugger);

/* Changing the guest. */

/* Only the present of a live run can be changed: not its past, nor a recording. */
bool debugger_can_change(const Debugger *debugger);
/* False if it cannot be changed, has ended, or the memory is not mapped; whatever its rights. */
MUST_CHECK bool debugger_write_memory(Debugger *debugger, GuestAddr address, const void *data,
                                      size_t size);
MUST_CHECK bool debugger_set_registers(Debugger *debugger, uint32_t thread, const Registers *regs);
