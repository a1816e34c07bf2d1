/* The CPU time that a search may take. It belongs to the process. */
#pragma once

#include "core/debug/internal.h"

/* When the time is up, the debugger is told so. Soon after that the process ends. */
void time_limit_start(Debugger *debugger, unsigned seconds);
/* Counts time that another process has taken while this one waited for it. */
void time_limit_spend(uint64_t nanoseconds);
