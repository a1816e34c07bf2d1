/*
 * Runs a program again with other sizes of main stack, cut off from the host. The repeats are
 * processes forked from before the first run, so nothing that it does to ours reaches them.
 */
#pragma once

#include "core/explain/diagnose/phrase.h"
#include "hle/systems.h"

typedef struct Repeater {
    pid_t pid; /* 0 if there is none */
    int socket;
} Repeater;

typedef struct TrialRequest {
    Optional stack_size;
    bool is_exact; /* the main stack is not enlarged */
    uint64_t max_instructions, timeout_ns;
} TrialRequest;

typedef struct Trial {
    Phrase problem; /* why there is no result; empty if there is one */
    Phrase refusal; /* what the program asked of the host and did not get, or empty */
    Outcome outcome;
    uint64_t high_water; /* of the main stack */
} Trial;

/* Call before the first run starts. It has that run keep what the repeats need to see. */
Repeater repeater_start(RunOptions *options);
Trial repeater_try(const Repeater *repeater, const TrialRequest *request);
void repeater_stop(Repeater *repeater);
