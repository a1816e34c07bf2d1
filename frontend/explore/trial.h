/* The program being explored, kept ready at the moment before it starts its second thread. */
#pragma once

#include "core/tools/sharing/sharing.h"
#include "frontend/cli/settings.h"
#include "frontend/explore/strategy.h"

enum {
    /* A run in which every thread waits for the host for this long is taken to hang. */
    IDLE_SECONDS = 10,
    MAX_EXPANDED = 1000,
};

/* How a run ended, in just enough detail to tell one failure from another. */
typedef struct Verdict {
    enum {
        VERDICT_PASSED,
        VERDICT_FAILED,
        VERDICT_RUNS_ON, /* past the limit on instructions */
        VERDICT_IDLE,
        VERDICT_UNFINISHED, /* the search's time ran out, or the user stopped it */
    } kind;
    Outcome outcome;
    FindingKind finding; /* the last error, or FINDING_KIND_COUNT */
} Verdict;

typedef struct Trials {
    RunOptions options;
    Run *run;
    Strategy *strategy;
    Sharing sharing;
    size_t points_added;
    bool has_threads;
    uint64_t first_run_length; /* in instructions, of the first run */
    uint64_t timeout_ns;       /* --timeout, or 0 */

    /* The caller may set these between runs. */
    uint64_t deadline_ns; /* on CLOCK_MONOTONIC */
    uint64_t instruction_limit;
    void (*on_tick)(void *context); /* called some 20 times a second */
    void *context;

    ScheduleInterval *executed; /* the schedule that repeats the latest run */
    ScheduleInterval
        *expanded; /* the same with each interval's thread named, as far as MAX_EXPANDED */
    uint64_t searches;
    bool is_searching, is_saved;
} Trials;

/* Loads the program. From then on SIGALRM ticks, and termination_signal tells of Ctrl-C. */
MUST_CHECK bool trials_start(Trials *trials, const RunOptions *options, Failure *failure);

/* This comes first: a run from the very start, with only default intervals. */
Verdict trials_run_first(Trials *trials);
/* A run with the schedule that the strategy makes up for this number. */
Verdict trials_search(Trials *trials, uint64_t number);
/* No search can follow this. */
Verdict trials_follow(Trials *trials, const ScheduleInterval *schedule);

static inline bool verdict_is_failure(Verdict verdict)
{
    return verdict.kind != VERDICT_PASSED && verdict.kind != VERDICT_UNFINISHED;
}

static inline bool verdicts_agree(Verdict a, Verdict b)
{
    return a.kind == b.kind && a.outcome.kind == b.outcome.kind &&
           a.outcome.code == b.outcome.code && a.finding == b.finding;
}

/* For a run that has its outcome, and whose last checks are made. */
Verdict verdict_of(const Machine *machine);
