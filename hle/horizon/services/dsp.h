/* The sound processor. */
#pragma once

#include "hle/horizon/horizon.h"

/* Whether a buffer is playing that will come to its end. */
bool dsp_is_playing(const Horizon *h);

/* Whether an access was refused only because we hid the final samples, which it can now read. */
bool dsp_claims_access(Horizon *h, GuestAddr address, uint64_t size);
