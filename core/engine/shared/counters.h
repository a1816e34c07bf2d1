/*
 * The counters that probes ask for. Generated code adds one to a single count as it enters a
 * block, and that count stands for the counters of all of the block's instructions. When a block is
 * left early, the counters of the instructions that did not complete are corrected.
 */
#pragma once

#include "core/engine/shared/state.h"

/* Starts a count. The next calls of counters_attach belong to it. */
CountId counters_new_count(void);
/* With a `sign` of -1, the count is taken off these counters. */
void counters_attach(GuestAddr pc, const CounterProbes *probes, int sign);
/*
 * Says that no code will add to `count`. Its block follows that of `previous` in a trace, so it is
 * entered as often as that one, less the times that the trace is left at `side_exit` or early.
 */
void counters_derive(CountId count, CountId previous, CountId side_exit);
/* A static variable, so that generated code can reach it cheaply. */
uint64_t *counters_place_of(CountId count);

/* The block was left before it completed the instruction at `at`. */
void counters_take_back(Position at);

/* Whether it is time to free all code, since its counts are nearly used up. */
bool counters_are_full(void);
/* Forgets every count, and whatever has not been added to its counters. */
void counters_clear(void);
