/*
 * For a command that makes many runs in one process: a tick that keeps any of them from holding it
 * up. This costs less than setting an alarm for each.
 */
#pragma once

#include "hle/sched/scheduler.h"

#define TICK_NS (SECOND_NS / 20)

/*
 * A Linux guest takes over all signals as it starts, so stop the ticks before run_start and start
 * them after it. Starting also has termination_signal tell of Ctrl-C.
 */
void ticks_stop(void);
void ticks_start(void);

uint64_t ticks_count(void);

/* From now on each tick pauses this scheduler; with NULL, none. */
void ticks_pause(Scheduler *scheduler);
