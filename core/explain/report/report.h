/* All that a command has to tell. Every format is written from this. */
#pragma once

#include "core/explain/report/call_tree.h"
#include "core/explain/report/heap_peaks.h"
#include "core/explain/report/timeline.h"
#include "core/machine/findings/findings.h"
#include "core/machine/machine.h"

typedef struct StackReport {
    StackSpec spec;
    uint64_t peak, high_water;
    Backtrace deepest;
} StackReport;

typedef struct ReportPicture {
    char caption[200];
    char *png;
    size_t size;
} ReportPicture;

typedef struct Report {
    const char *program;
    const Target *target; /* or NULL */
    Outcome outcome;      /* a command that runs nothing leaves OUTCOME_RUNNING */
    int status;
    uint64_t instructions;
    Findings *findings;
    StackReport *stacks; /* an stb_ds array */
    uint64_t stack_budget;
    const ReportPicture *pictures;   /* an stb_ds array */
    const Timeline *timeline;        /* or NULL */
    const CallNode *profile;         /* or NULL */
    bool lists_functions;            /* the profile's, in every format */
    const HeapPeak *heaps;           /* an stb_ds array */
    const struct FrameCosts *frames; /* or NULL */
    const struct TestCase *tests;    /* an stb_ds array */
    struct StackNeeds *needs;        /* or NULL; the report owns it */
    struct StackBound *bounds;       /* an stb_ds array; the report owns it */
    struct json_t *extra; /* further keys for the JSON report, or NULL; the report owns it */
} Report;

/* Makes the last checks of a run that has ended. It borrows from the machine, and has no stacks. */
Report report_of_run(Machine *machine);

/* Naming the deepest calls reads the program's symbols, so only some formats ask for this. */
void report_add_stacks(Report *report, Machine *machine);
void report_free(Report *report);

/* The exit status for an outcome and its findings. */
int report_status(Outcome outcome, const Findings *findings);
