/* Signs of what the program is doing. The services note them, and the watchdog judges them. */
#pragma once

#include "hle/horizon/horizon.h"

/* What a program can keep polling for. If it polls for several, the last in this list counts. */
typedef enum Awaited {
    AWAITED_NOTHING,
    AWAITED_NETWORK,
    AWAITED_KEY,
    AWAITED_TEXT,
} Awaited;

typedef struct Progress {
    Awaited polled;        /* since the watchdog last looked */
    uint64_t output_frame; /* of the last new output */
    uint64_t recent_output[1024];
} Progress;

void progress_note_polling(Horizon *h, Awaited awaited);
/* The hash of some output. It counts as progress unless it has been seen lately. */
void progress_note_output(Horizon *h, uint64_t hash);
