/* The last step of a command: its report goes to the console and to each file asked for. */
#pragma once

#include "core/explain/report/report.h"
#include "frontend/cli/settings.h"

/* Before the run: has the machine gather what the files that were asked for will show. */
void prepare_for_report(Settings *settings);

/* Each returns the exit status: the report's, unless that is 0 and a file could not be written. */
int deliver_report(const Settings *settings, const Report *report);
int deliver_report_files(const Settings *settings, const Report *report);

void print_report(const Report *report);

/* Prints the failure of an output. A status that says what went wrong in the guest stands. */
int status_after_failure(int status, const Failure *failure);
