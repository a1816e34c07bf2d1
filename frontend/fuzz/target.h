/* The program under test, kept ready at the moment before it first looks at its input. */
#pragma once

#include "frontend/cli/settings.h"
#include "frontend/fuzz/result_store.h"

typedef struct FuzzTarget {
    RunOptions options;
    Run *run;
    ResultStore *store;
    bool replays;
    Debugger *history;   /* keeps the past while it does, for the origin of a crash */
    uint64_t timeout_ns; /* --timeout, or 0 */
    uint64_t start_up;   /* the instructions before the saved moment */
    uint64_t usual;      /* and those that the first input took after it */

    /* Of the latest run. */
    FuzzResult *results; /* an stb_ds array */
    uint64_t cost;       /* in instructions, with the reset */
    bool cut_short;
} FuzzTarget;

/*
 * Fails, saying why, if the program does not read `input` and then end. From then on SIGALRM ticks,
 * and termination_signal tells of Ctrl-C.
 */
bool target_start(FuzzTarget *target, const Settings *settings, const uint8_t *input, size_t length,
                  Failure *failure);
void target_stop(FuzzTarget *target);

/* Runs it, and offers the results to the store unless that is NULL. */
void target_run(FuzzTarget *target, const uint8_t *input, size_t length);
/* The latest run's result of that name, or NULL. */
const FuzzResult *target_result(const FuzzTarget *target, const char *name);

/* A whole run, with more room on its stacks, for a report. The caller stops it. */
void target_replay(FuzzTarget *target, const Settings *settings, const uint8_t *input,
                   size_t length);

FuzzResult result_of_stack(const StackSpec *spec);
/* False if the finding is no crash of its own. */
bool result_of_finding(const Finding *finding, FuzzResult *result);
