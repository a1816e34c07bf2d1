/* What the user can set for `faultline fuzz`. */
#pragma once

#include "hle/run/run.h"

enum {
    MAX_INPUT_LENGTH = 1 << 20, /* AFL++'s own limit */
    MAX_JOBS = 256,
};

/* A number is 0, and a path NULL, if it was not given. */
typedef struct FuzzOptions {
    const char *input, *output, *sync, *dictionary;
    Optional duration_ns;
    Optional seed; /* --seed, if the user gave it */
    uint64_t runs, max_length, jobs;
    Optional worker; /* the shared results' descriptor, in a process that AFL++ started */
} FuzzOptions;
