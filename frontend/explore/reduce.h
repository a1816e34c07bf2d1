/* Finds a simpler schedule that fails in the same way. */
#pragma once

#include "frontend/explore/trial.h"

/* Returns when no single change helps, or at the trials' deadline. */
void reduce_schedule(Trials *trials, Verdict failure, ScheduleInterval **schedule);

/* How often it stops a thread that could have gone on. */
size_t count_preemptions(const ScheduleInterval *schedule);
