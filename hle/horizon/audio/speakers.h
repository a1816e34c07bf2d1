/* Adds up what the DSP and CSND play, and passes it to the frontend. */
#pragma once

#include "hle/horizon/audio/samples.h"

enum {
    TICKS_PER_SAMPLE = 8192
};

/* The number of the sample that is playing now, counted from the start of the run. */
static inline uint64_t speakers_now(const Horizon *h)
{
    return now_ticks(h) / TICKS_PER_SAMPLE;
}

static inline bool speakers_are_heard(const Horizon *h)
{
    return h->options->frontend.play_sound != NULL;
}

/* `number` lies between the last flush and a little after now. */
void speakers_add(Horizon *h, uint64_t number, int32_t left, int32_t right);

/* Passes on every sample until now. Call at least once a frame. */
void speakers_flush(Horizon *h);
