/* Makes up a different schedule for each run, as the run goes. */
#pragma once

#include "hle/sched/policy.h"

enum {
    /* Threads that could run are held back for no longer than this in all, while time passes. */
    MAX_DELAY_MS = 40,
    /* So that a schedule fits on a command line. After this many, all intervals are default
     * intervals. */
    MAX_CHOSEN_INTERVALS = 1500,
};

typedef struct Strategy Strategy;

Strategy *strategy_create(Machine *machine, Scheduler *scheduler, uint64_t seed);
void strategy_destroy(Strategy *strategy);

/*
 * Takes over the run, which must have just been reset. Run 0 gets only default intervals. So does
 * any run, once threads that seem to spin have used up `spinning_allowed` instructions.
 */
void strategy_begin(Strategy *strategy, uint64_t run, uint64_t spinning_allowed);
/* Call for each interval that is executed. */
void strategy_note_interval(Strategy *strategy, const ExecutedInterval *executed);
