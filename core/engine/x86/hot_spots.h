/*
 * Finds hot code, at no cost to the code itself. Native code is stopped now and then by its budget.
 * Where many stops fall close together, the next few hundred blocks are run one at a time and
 * recorded, and a region is made from that path. The guest cannot tell any of this.
 */
#pragma once

#include "core/engine/shared/blocks.h"

typedef struct HotSpots {
    int64_t until_sample; /* instructions */
    bool recording;
} HotSpots;

extern HotSpots hot_spots;

void hot_spots_start(void);
/* These two take the place that the run has come to from the thread's registers. */
void hot_spots_sample(void);
void hot_spots_after_step(bool completed);
/* False if nothing is being recorded. */
bool hot_spots_before_step(Block *block);
