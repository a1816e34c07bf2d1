/* The end of a campaign: each saved input is run once more, in full, for the report. */
#pragma once

#include "frontend/cli/settings.h"
#include "frontend/fuzz/result_store.h"

typedef struct Summary {
    const Settings *settings;
    const ResultStore *store;
    uint64_t runs, duration_ns;
    bool grows[MAX_RECORDS]; /* by record: a longer input than --max-length goes deeper */
} Summary;

/* Prints and writes the report, and the file of commands. Returns the exit status. */
int deliver_summary(const Summary *summary);
