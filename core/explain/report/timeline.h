/*
 * Stack depth over time: the exact deepest point of each period. Periods double in length as the
 * run goes on, so a run of any length takes the same room.
 */
#pragma once

#include "core/machine/stack/stack.h"

enum {
    MAX_PERIODS = 600,
    MAX_DEPTH_SERIES = 64,
};

typedef struct DepthSeries {
    Stack *stack;
    uint64_t depths[MAX_PERIODS];
} DepthSeries;

typedef struct Timeline {
    uint64_t period;     /* in instructions */
    size_t count;        /* of periods that are over */
    DepthSeries *series; /* of the first stacks that were declared; an stb_ds array */
} Timeline;
