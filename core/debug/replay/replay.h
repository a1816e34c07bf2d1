/* Repeats a run: the machine executes, and the run's journal stands in for the system. */
#pragma once

#include "core/machine/machine.h"
#include "core/tools/recorder/journal.h"

typedef struct Replay Replay;

/* Takes what the guest printed. Each byte is given once, however often it is replayed. */
typedef void GuestOutput(void *context, OutputStream stream, const void *data, size_t size);

/*
 * Opens a recording and creates its machine. `platforms` lists the systems that it may be of, and
 * ends with NULL. Of `options`, what changes how a guest runs comes from the recording instead.
 * `output` may be NULL, and gets the options' context.
 */
Replay *replay_open(const char *path, const Platform *const *platforms,
                    const MachineOptions *options, GuestOutput *output, Failure *failure);
void replay_close(Replay *replay);

Machine *replay_machine(const Replay *replay);

typedef enum ReplayState {
    REPLAY_GOING,
    REPLAY_ENDED,     /* the machine has the run's outcome and findings */
    REPLAY_REPLACED,  /* the program has called execve; the machine has its findings */
    REPLAY_EXHAUSTED, /* the journal stops before the run did */
    REPLAY_FAILED,    /* it is damaged, or the machine did something else than it says */
} ReplayState;

/* As scheduler_run. Once the state is no longer REPLAY_GOING, it gives STOP_INTERRUPT. */
Stop replay_run(Replay *replay, RunUntil until);
ReplayState replay_state(const Replay *replay);
/* Why it is exhausted or has failed, and where. */
const char *replay_problem(const Replay *replay);

/* After REPLAY_REPLACED: destroys the machine, and goes on with a new one. */
void replay_next_program(Replay *replay);
/* Before the first run: the same for the last execve. False if there was none. */
bool replay_skip_to_last_program(Replay *replay);

/* Makes replay_run return soon. Safe in a signal handler. */
void replay_pause(Replay *replay);
/* The thread about to run, or that ran last; or NULL. */
GuestThread *replay_current(const Replay *replay);

/* For going back in time: the rest serves the debugger. */

/* Repeats what a recorder has written for this same machine. The caller keeps both. */
Replay *replay_of_machine(Machine *machine, Journal *journal);

Journal *replay_journal(const Replay *replay);
/* From now on the guest's output is given to nobody. */
void replay_stop_output(Replay *replay);

typedef struct ReplayPosition {
    JournalCursor cursor;
    /* The current run: */
    uint32_t thread, hash;
    uint64_t left;
    RunEnding ending;
    HashKind hash_kind;
    bool in_run;
} ReplayPosition;

ReplayPosition replay_position(const Replay *replay);
/* The caller has put the machine back to the same moment. */
void replay_set_position(Replay *replay, const ReplayPosition *position);

/*
 * Without running anything: the count after the last instruction of `thread` between `position`,
 * where the count is `instructions`, and `limit`. 0 if it has none there.
 */
uint64_t replay_last_ran(Replay *replay, ReplayPosition position, uint64_t instructions,
                         uint32_t thread, uint64_t limit);
