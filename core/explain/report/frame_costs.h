/* What each frame of a 3DS program is estimated to cost. */
#pragma once

#include "core/explain/report/call_tree.h"

enum {
    WORST_FRAMES = 3,
    /* Over four hours. Later ones are only judged against the budget and the worst. */
    MAX_LISTED_FRAMES = 1 << 20,
};

typedef struct FrameCost {
    uint64_t number; /* of the vertical blank at which it began, as --frames counts them */
    uint64_t cycles, ns;
} FrameCost;

typedef struct WorstFrame {
    FrameCost cost;
    CallNode *calls; /* in cycles; NULL if there is no such frame */
} WorstFrame;

typedef struct FrameCosts {
    FrameCost *list; /* an stb_ds array */
    WorstFrame worst[WORST_FRAMES];
    uint64_t budget_ns; /* or 0 */
} FrameCosts;
