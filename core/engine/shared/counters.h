/*
 * The counters that probes ask for. Generated code adds one to a single count as it enters a
 * block, and that count stands for the counters of all of the block's instructions. When a block is
 * left early, the counters of the instructions that did not complete are corrected.
 */
#pragma once

#include "core/engine/shared/state.h"

/* Starts a count. The next calls of counters_attach belong to it. */
CountId counters_new_count(void);
void counters_attach(GuestAddr pc, const CounterProbes *probes);
/* A static variable, so that generated code can reach it cheaply. */
uint64_t *counters_place_of(CountId count);

/* The block was left before it completed the instruction at `at`. */
void counters_take_back(Position at);

/* Whether it is time to free all code, since its counts are nearly used up. */
bool counters_are_full(void);
/* Forgets every count, and whatever has not been added to its counters. */
void counters_clear(void);
