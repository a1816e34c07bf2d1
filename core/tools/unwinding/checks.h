/* --check: compares what a debugger or profiler would conclude with the real call stack. */
#pragma once

#include "core/machine/machine.h"

typedef struct Checks Checks;

/* NULL if the machine's options ask for none. */
Checks *checks_start(Machine *machine);
void checks_destroy(Checks *checks);
