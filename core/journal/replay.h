/* Repeats a run from its journal: the machine executes, and the journal stands in for the system. */
#pragma once

#include "core/machine/machine.h"

typedef struct Replay Replay;

/* Where the bytes go that the guest wrote to descriptor 1 or 2. Each is given once. */
typedef void GuestOutput(void *context, int descriptor, const void *data, size_t size);

/*
 * Opens a recording and creates its machine. Of `options`, what changes how a guest runs comes
 * from the recording instead. `output` may be NULL, and gets the options' context.
 */
Replay *replay_open(const char *path, const MachineOptions *options, GuestOutput *output,
                    Failure *failure);
void replay_close(Replay *replay);

Machine *replay_machine(const Replay *replay);

typedef enum ReplayState {
    REPLAY_GOING,
    REPLAY_ENDED,     /* the machine has the run's outcome and findings */
    REPLAY_EXHAUSTED, /* the journal stops before the run did */
    REPLAY_FAILED,    /* it is damaged, or the machine did something else than it says */
} ReplayState;

/* As scheduler_run. Once the state is no longer REPLAY_GOING, it gives STOP_INTERRUPT. */
Stop replay_run(Replay *replay, RunUntil until);
ReplayState replay_state(const Replay *replay);
/* Why it is exhausted or has failed, and where. */
const char *replay_problem(const Replay *replay);
