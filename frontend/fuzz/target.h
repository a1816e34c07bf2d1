/* The program under test, kept ready at the moment before it first looks at its input. */
#pragma once

#include "frontend/cli/settings.h"
#include "frontend/fuzz/result_store.h"

typedef struct FuzzTarget {
    RunOptions options;
    Run *run;
    ResultStore *store;
    EntryOptions entry_options;
    Tool *entry;          /* with --entry, or NULL */
    Tool *calls;          /* call_depths_tool, if the settings have it */
    bool finishes;        /* the tools hear that each run has ended */
    bool is_too_long;     /* the next inputs pass --max-length, so they set no records */
    bool has_short_limit; /* they are cut short sooner, and are then no result */
    bool ignores_calls;
    bool replays;
    Debugger *history;   /* keeps the past while it does, for the origin of a crash */
    uint64_t timeout_ns; /* --timeout, or 0 */
    uint64_t start_up;   /* the instructions before the saved moment */
    uint64_t usual;      /* and those that the first input took after it */

    /* Of the latest run. */
    FuzzResult *results; /* an stb_ds array */
    uint64_t cost;       /* in instructions, with the reset */
    bool cut_short;

    uint64_t total_cost; /* of all runs */
} FuzzTarget;

/*
 * Fails, saying why, if the program does not read `input` and then end. From then on SIGALRM ticks,
 * and termination_signal tells of Ctrl-C.
 */
bool target_start(FuzzTarget *target, const Settings *settings, const uint8_t *input, size_t length,
                  Failure *failure);
void target_stop(FuzzTarget *target);
/* Whether the program has the function that the settings name with --entry, and calls it. */
bool target_calls_entry(const Settings *settings, const uint8_t *input, size_t length);

/* Runs it, and offers the results to the store unless that is NULL. */
void target_run(FuzzTarget *target, const uint8_t *input, size_t length);
/* The same for a run whose calls nothing will ask about, which is faster. */
void target_run_quickly(FuzzTarget *target, const uint8_t *input, size_t length);
/* False once the campaign has made its runs, or has been told to stop. */
bool target_may_run(const FuzzTarget *target);
/* The latest run's result of that name, or NULL. */
const FuzzResult *target_result(const FuzzTarget *target, const char *name);

/* A whole run, with more room on its stacks, for a report. The caller stops it. */
void target_replay(FuzzTarget *target, const Settings *settings, const uint8_t *input,
                   size_t length);

FuzzResult result_of_stack(const StackSpec *spec);
/* False if the finding is no crash of its own. */
bool result_of_finding(const Finding *finding, FuzzResult *result);
