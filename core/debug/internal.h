/* What the files of core/debug share. */
#pragma once

#include "core/debug/debugger.h"
#include "core/explain/inspect/scope.h"
#include "core/machine/snapshot.h"
#include "core/machine/tool.h"
#include "core/memory/redo.h"

#include <signal.h>

/* How deep in calls a thread is. */
typedef struct CallDepth {
    GuestAddr stack; /* its top */
    size_t calls;
} CallDepth;

/* An stb_ds map from a stack's top to the fewest calls that were open on it during an interval. */
typedef struct MinDepth {
    GuestAddr key;
    size_t value;
} MinDepth;

/* A moment to which the machine can be put back. */
typedef struct Checkpoint {
    uint64_t instructions;
    MachineSnapshot *machine;
    union {
        MemorySnapshot *memory;
        MemoryRedo *redo; /* while it lies in the future */
    };
    ReplayPosition position;
    MinDepth *min_depths; /* since the checkpoint before */
    uint64_t replayed;    /* instructions, in all passes from it to the next */
    size_t pages;         /* that it held when it last went to the future */
} Checkpoint;

typedef struct BreakpointState {
    Breakpoint breakpoint;
    Tool *breaks_at_svc; /* of a BREAKPOINT_SYSTEM_CALL that is enabled */
    /* Of a watchpoint: */
    uint8_t value[8]; /* as last seen */
    bool accessed, by_system;
    Access access;
    GuestAddr address;
} BreakpointState;

typedef enum HistoryUse {
    HISTORY_FOR_USER,
    HISTORY_IN_BACKGROUND, /* of an ordinary run; see auto_checkpoints.c */
    HISTORY_FOR_ORIGINS,   /* in the copy of the process that searches for one */
} HistoryUse;

/* What a history in the background has cost, and may cost. */
typedef struct HistoryBudget {
    uint64_t spent_pages;      /* on checkpoints before the latest */
    size_t usual_pages;        /* that the next one is expected to need */
    size_t journal_limit;      /* in bytes */
    uint64_t last_trimmed_at;  /* the moment at which that limit was last reached */
    uint64_t next_measurement; /* the moment at which to find out the next */
    bool is_scattered;         /* the run writes all over more memory than the host caches */
} HistoryBudget;

struct Debugger {
    Machine *machine;
    Replay *replay;
    NameIndex *names;
    volatile sig_atomic_t interrupted;
    char message[512];

    /* A live run keeps its journal in memory, and replays that while it is in the past. */
    LiveSystem live;
    Journal *journal; /* NULL for a recording */
    struct Recorder *recorder;
    MachineSnapshot *present; /* while in the past */
    Findings *present_findings;

    HistoryUse use;
    HistoryBudget budget;
    volatile sig_atomic_t is_out_of_time; /* for the search for an origin */
    Checkpoint *checkpoints;              /* oldest first; none is later than the machine */
    Checkpoint *future;                   /* latest first; see future.c */
    uint64_t pass_length;                 /* of the replay that a search for an origin has begun */
    uint64_t next_checkpoint;             /* 0 asks for one at once */
    uint64_t changed_bytes;               /* by the system, since the latest */
    MinDepth *min_depths;                 /* since the latest, of the stacks that were sampled */
    CallDepth target_call;  /* approach_call is looking for the call made at this depth */
    bool target_was_closed; /* at some sample in the current stride */
    bool is_worker;         /* a copy of the process that only searches, and keeps nothing */

    Breakpoint **breakpoints; /* each is a BreakpointState */
    unsigned last_id;
    Breakpoint *only;         /* if set, all other breakpoints are ignored */
    bool ignores_breakpoints; /* all of them */
    bool searches_everywhere; /* not only where a watched page was written */
    bool accessed;
    Tool *tool; /* through which the breakpoints hear of accesses and of new files */

    /* Where the move in progress began. */
    uint64_t move_start;
    GuestAddr move_start_pc;
};

/* history.c: running, checkpoints and seeking. It does not judge breakpoints or watchpoints. */

enum {
    INSTRUCTIONS_PER_SAVED_PAGE = 1 << 13, /* that take as long as saving one in a search */
};

typedef enum RunResult {
    RUN_REACHED_LIMIT,
    RUN_HIT_BREAKPOINT,
    RUN_HIT_WATCHPOINT,
    RUN_HISTORY_ENDED, /* history_stop_reason says why */
} RunResult;

void history_open(Debugger *debugger);
void history_close(Debugger *debugger);
/* Makes it HISTORY_FOR_ORIGINS, and silences whatever would write to a file. */
void history_serve_searches(Debugger *debugger);
void history_take_checkpoint(Debugger *debugger);
void history_drop_checkpoint(Debugger *debugger, size_t index);
/* Both count pages: those that it has had to save, and the memory that they take. */
size_t checkpoint_pages(const Checkpoint *checkpoint);
size_t checkpoint_memory(const Checkpoint *checkpoint);
/*
 * Drops checkpoints between the first and the last, leaving gaps that grow with their distance from
 * the present. False if that is not enough to meet the limits.
 */
bool history_thin_out(Debugger *debugger, size_t most_checkpoints, size_t most_pages);
/* Does that to the past and the future together, if they hold too much. It may move the machine. */
void history_thin_out_future(Debugger *debugger);
RunResult history_run(Debugger *debugger, RunUntil until);
DebugStop history_stop_reason(Debugger *debugger);
void history_pause(Debugger *debugger);
void history_note_change(Debugger *debugger, const MemoryChange *change);
/* False, with a message, if going back would disturb the host. */
bool history_can_go_back(Debugger *debugger);
/* The latest checkpoint at or before a moment, which must not be before the first. */
Checkpoint *history_checkpoint_at(const Debugger *debugger, uint64_t instructions);
void history_restore(Debugger *debugger, const Checkpoint *checkpoint);
/* Passes all breakpoints. False if it ran out. */
bool history_seek(Debugger *debugger, uint64_t instructions);
/* The same without the checkpoints shortly before the moment that make going back from it quick. */
bool history_seek_directly(Debugger *debugger, uint64_t instructions);
/* Asks for such a checkpoint here, so far from the moment, unless it would cost more than it saves.
 */
void history_approach(Debugger *debugger, uint64_t distance);
/* The moment just after the thread's last instruction up to `limit`, or 0. */
uint64_t history_last_ran(Debugger *debugger, uint32_t thread, uint64_t limit);

static inline uint64_t history_first(const Debugger *debugger)
{
    return debugger->checkpoints[0].instructions;
}

/* future.c */

/* The moment of the nearest checkpoint ahead, or UINT64_MAX. */
uint64_t future_nearest(const Debugger *debugger);
/* That of the latest one at or before a moment, or 0. */
uint64_t future_latest_up_to(const Debugger *debugger, uint64_t instructions);
/* Restores that one, which must exist. */
void future_go_up_to(Debugger *debugger, uint64_t instructions);
/* Before a checkpoint is restored: moves those after it to the future, if memory allows that. */
void future_keep_after(Debugger *debugger, size_t index);
size_t future_pages(const Debugger *debugger);
void future_drop_up_to(Debugger *debugger, uint64_t instructions);

/* auto_checkpoints.c */

void auto_checkpoints_start(Debugger *debugger);
void auto_checkpoints_note_change(Debugger *debugger);
/* Takes and drops checkpoints, and sets `next_checkpoint` to when it wants to be called again. */
void auto_checkpoints_review(Debugger *debugger);

/* breakpoints.c */

/* `addresses` is an stb_ds array. */
void set_breakpoints(Debugger *debugger, const GuestAddr *addresses, bool on);
bool is_among(const GuestAddr *addresses, GuestAddr address);

void breakpoints_start(Debugger *debugger);
void breakpoints_end(Debugger *debugger);
/* Forgets accesses, and reads watched values anew. Call whenever time has jumped. */
void breakpoints_refresh(Debugger *debugger);
/* Whether a breakpoint that counts was hit where history_run has stopped. */
bool breakpoints_hit(Debugger *debugger, RunResult ran, DebugStop *stop);
/* False if it is certain that none is hit between this checkpoint and the next. */
bool breakpoints_may_hit(const Debugger *debugger, const Checkpoint *checkpoint);

/* places.c */

/* Where a breakpoint is to stop: an stb_ds array. */
GuestAddr *places_of_breakpoint(Symbols *symbols, Breakpoint *breakpoint);
GuestAddr place_after_prologue(Symbols *symbols, const Symbol *function);

typedef struct Line {
    const char *file;
    unsigned number; /* 0 if the code has none */
    size_t inlined;  /* how many inlined calls deep it is */
} Line;

/* The line at `pc`, as seen from no more than `inlined` inlined calls deep. */
Line line_at(Symbols *symbols, GuestAddr pc, size_t inlined);
/* How many inlined calls deeper than `inlined` the code at `pc` is. */
size_t inlined_below(Symbols *symbols, GuestAddr pc, size_t inlined);
/* The line that a step from `pc` is to leave. */
Line line_of_move(Symbols *symbols, GuestAddr pc, const Move *move);
bool lines_equal(Line a, Line b);
/* Whether a step by lines may stop there. */
bool begins_statement(Symbols *symbols, GuestAddr pc);

/* debugger.c: running to breakpoints. */

CallDepth call_depth_of(Debugger *debugger, const GuestThread *thread);
/* The depth that a frame of the call chain was called at. False for the outermost on its stack. */
bool depth_of_caller(Debugger *debugger, uint32_t id, size_t frame, CallDepth *depth);

/* Reached when the thread is at one of the addresses, at the level or further out. */
typedef struct Goal {
    uint32_t thread;
    GuestAddr *addresses; /* an stb_ds array */
    CallDepth level;
    GuestAddr *any_level; /* these are reached at any level */
} Goal;

DebugStop stop_of_kind(Debugger *debugger, DebugStopKind kind);
void set_goal(Debugger *debugger, const Goal *goal, bool on);
/* False, with DEBUG_STEPPED or the reason in `stop`, if it reached `until` or ran out instead. */
bool run_to_hit(Debugger *debugger, RunUntil until, const Goal *goal, DebugStop *stop);
DebugStop travel_to(Debugger *debugger, uint64_t moment, DebugStop stop);
DebugStop stop_failed(Debugger *debugger, const char *message);
/* Gives DEBUG_STEPPED at the limit or the goal, which may be NULL. */
DebugStop run_forward(Debugger *debugger, RunUntil until, const Goal *goal);

/* search.c: finding the last hit. */

typedef struct Search {
    const Goal *goal;
    uint64_t floor;
    bool found;
    uint64_t moment;
    DebugStop stop; /* the hit, or else why the search was given up */
} Search;

/* Searches [floor, limit), and leaves the machine anywhere. False if it was given up. */
bool search_back(Debugger *debugger, uint64_t limit, Search *search);
/* Goes to the last hit, or else to `floor` with DEBUG_HISTORY_START. */
DebugStop run_backward(Debugger *debugger, uint64_t floor, uint64_t limit, const Goal *goal);

/* call_search.c: finds when an open call was made, and skips the intervals that it spans. */

/* Ends the interval since the latest checkpoint and returns its depths, which the caller owns. */
MinDepth *min_depths_take(Debugger *debugger);
/* A plain machine_restore would make every open call look new. */
void min_depths_restore_same_moment(Debugger *debugger, const MachineSnapshot *snapshot);
/* Makes `later` cover the interval of `earlier` too, which it frees. */
void min_depths_join(MinDepth *earlier, MinDepth *later);
/*
 * Goes back to shortly after the call that left `level`, which is open at present. False if it
 * ran out on the way.
 */
bool approach_call(Debugger *debugger, CallDepth level);

/* step_forward.c and step_backward.c: every move but MOVE_CONTINUE. */

DebugStop step_forward(Debugger *debugger, const Move *move);
DebugStop step_backward(Debugger *debugger, const Move *move);
