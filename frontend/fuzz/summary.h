/* The end of a campaign: each saved input is run once more, in full, for the report. */
#pragma once

#include "core/explain/report/stack_bound.h"
#include "frontend/cli/settings.h"
#include "frontend/fuzz/result_store.h"

/* What running the whole corpus once more has shown. */
typedef struct CorpusReplay {
    StackBound *bounds; /* an stb_ds array, which the report takes over */
    Phrase warning;
    Failure failure; /* its status is 0 if there was none */
} CorpusReplay;

typedef struct Summary {
    const Settings *settings;
    const ResultStore *store;
    uint64_t runs, cost, duration_ns;
    bool grows[MAX_RECORDS]; /* by record: a longer input than --max-length goes deeper */
    CorpusReplay replay;
} Summary;

/* Prints and writes the report, and the file of commands. Returns the exit status. */
int deliver_summary(const Summary *summary);
