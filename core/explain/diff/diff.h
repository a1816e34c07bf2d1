/* Two builds, compared by function. */
#pragma once

#include "core/explain/diff/build.h"

typedef enum Change {
    CHANGE_ADDED,
    CHANGE_REMOVED,
    CHANGE_CODE,
    CHANGE_ADDRESSES, /* the same instructions, but what they refer to has moved */
    CHANGE_FRAME,
    CHANGE_VARIABLES, /* some are in one build only */
    CHANGE_VARIABLE_ORDER,
    CHANGE_LOCATIONS,
    CHANGE_LINES,
    CHANGE_DEBUG_INFO, /* anything else in it */
    CHANGE_COUNT,
} Change;

/* As reports spell them. */
extern const char *const change_names[CHANGE_COUNT];

typedef struct VariableChange {
    const char *name;
    Change change; /* added, removed, variable order or locations */
} VariableChange;

/* The arrays here are stb_ds arrays. */
typedef struct FunctionChange {
    const FunctionDigest *before, *after; /* one may be NULL */
    unsigned changes;                     /* a bit for each Change */
    VariableChange *variables;
} FunctionChange;

typedef struct Diff {
    Build before, after;
    bool code_identical, data_identical, debug_identical;
    const char **debug_sections; /* that differ */
    FunctionChange *functions;   /* that differ; those whose frames grew most come first */
} Diff;

/* It lasts until the process ends: taking a large one apart would only cost time. */
MUST_CHECK bool diff_open(Diff *diff, const char *old_path, const char *new_path, Failure *failure);
