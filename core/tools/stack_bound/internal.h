/* What observe.c has learnt from runs, for bound.c to compute a stack's bound from. */
#pragma once

#include "core/explain/report/stack_bound.h"
#include "core/program/code/call_graph.h"

/* A function from which a stack's depth is measured. */
typedef struct Root {
    GuestAddr function;
    uint64_t base; /* the most bytes that were in use when it was called */
} Root;

/* What runs have shown of all stacks of one kind and size. */
typedef struct StackHistory {
    StackSpec spec;
    Root *roots; /* an stb_ds array */
    uint64_t found;
    uint64_t found_below_root; /* which leaves out the code that starts and ends a program */
    bool ran_handler;
} StackHistory;

StackBound stack_bound_of(const StackHistory *history, CallGraph *graph, Symbols *symbols);
