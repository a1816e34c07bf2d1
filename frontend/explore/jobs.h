/* The processes of one search, and what they share. */
#pragma once

#include "frontend/cli/fuzz_options.h"
#include "frontend/explore/trial.h"

#include <stdatomic.h>

typedef struct SharedSearch {
    atomic_uint_least64_t started, finished; /* schedules */
    atomic_bool is_over;
    /* The first job to see a failure claims these, and then fills them in. */
    atomic_bool has_failure;
    Verdict verdict;
    uint64_t failed_run; /* counted from 1 */
    size_t interval_count;
    ScheduleInterval intervals[2 * MAX_CHOSEN_INTERVALS + 4];
} SharedSearch;

typedef struct Jobs {
    SharedSearch *shared;
    bool is_first; /* this process is the one that the user started */
    pid_t others[MAX_JOBS];
    size_t other_count;
} Jobs;

/* Returns in each of `count` processes. */
MUST_CHECK bool jobs_start(Jobs *jobs, uint64_t count, Failure *failure);
void jobs_offer_failure(Jobs *jobs, Verdict verdict, uint64_t run,
                        const ScheduleInterval *schedule);
/* Only the first process returns, once the others have ended. False if one of them crashed. */
MUST_CHECK bool jobs_end(Jobs *jobs, Failure *failure);
