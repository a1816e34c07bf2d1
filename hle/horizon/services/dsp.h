/* The sound processor. */
#pragma once

#include "hle/horizon/horizon.h"

/* Whether a buffer is playing that will come to its end. */
bool dsp_is_playing(const Horizon *h);
