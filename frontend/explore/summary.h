/* The end of a search for schedules: what is printed, the report and the exit status. */
#pragma once

#include "frontend/explore/trial.h"

typedef struct SearchSummary {
    uint64_t runs, duration_ns;
} SearchSummary;

typedef struct FailedSchedule {
    SearchSummary search;
    Verdict verdict;
    bool needs_throwaway; /* in the command that repeats it */
    ScheduleInterval *schedule;
} FailedSchedule;

/* Each returns the exit status. */
int report_no_failure(const Settings *settings, const Trials *trials, const SearchSummary *search);
/* Runs the schedule once more from the start, as `run` would. This ends the trials. */
int report_failure(Settings *settings, Trials *trials, const FailedSchedule *failed);
