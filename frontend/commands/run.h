/* For the commands that are a plain run with more to tell at its end. */
#pragma once

#include "core/explain/report/report.h"
#include "frontend/cli/settings.h"

/* Either may be NULL. Neither is called in a guest's child process. */
typedef struct RunExtras {
    void (*before_start)(Settings *settings);
    void (*add_to_report)(Machine *machine, Report *report);
} RunExtras;

int run_program(Settings *settings, const RunExtras *extras);
