/* The work of `faultline stack`: a run with enlarged stacks, whose result repeat runs then test. */
#pragma once

#include "core/explain/report/report.h"
#include "frontend/cli/settings.h"

/* Call before the run starts, with no other machine in the process. */
void minimum_prepare(Settings *settings);

/* Call when it is over. Gives the report its needs, and the status that `stack` ends with. */
void minimum_add_to_report(Machine *machine, Report *report);
