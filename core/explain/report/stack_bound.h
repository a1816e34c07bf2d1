/* How deep the code allows a stack to go, beside how deep runs have taken it. */
#pragma once

#include "core/explain/diagnose/phrase.h"

typedef struct BoundStep {
    Phrase function;
    uint64_t bytes;
} BoundStep;

/* A recursion that no run went round, or a large frame that no run entered. */
typedef struct UnreachedCode {
    Phrase function;
    uint64_t frame;
    bool is_recursive, is_variable;
} UnreachedCode;

/* Stands for all stacks of one kind and size. The arrays are stb_ds arrays. */
typedef struct StackBound {
    StackSpec spec;
    uint64_t found;
    uint64_t bytes;            /* unless there is an obstacle */
    const char *obstacle_kind; /* NULL, or a literal such as "recursion" */
    Phrase obstacle;           /* and a sentence */
    /* The deepest path that goes round no recursion, outermost first, and what it comes to. */
    BoundStep *path;
    uint64_t path_bytes;
    size_t indirect_calls; /* that are taken to go only where runs have seen them go */
    UnreachedCode *unreached;
} StackBound;
