/* What is judged of the stacks once a run is over. */
#pragma once

#include "core/machine/findings/backtrace.h"
#include "core/machine/machine.h"

/* Findings for --stack-budget, for --function, and for enlarged stacks that passed their size. */
void check_stacks(Machine *machine);

/* The calls that were open at its peak. */
Backtrace deepest_calls(Machine *machine, const Stack *stack);
