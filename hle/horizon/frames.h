/* The console's heartbeat, and the watch that ends a run which is going nowhere. */
#pragma once

#include "hle/horizon/horizon.h"

/* What a program can keep asking for, from the least telling to the most. */
typedef enum Awaited {
    AWAITED_NOTHING,
    AWAITED_NETWORK,
    AWAITED_KEY,
    AWAITED_TEXT,
} Awaited;

void frames_start(Horizon *h);
void frames_finish(Horizon *h);
/* Gives the program a few seconds to exit, and then ends the run for it. */
void frames_end_soon(Horizon *h);

void frames_note_polling(Horizon *h, Awaited awaited);
/* The hash of some output. It counts as progress unless it has been seen lately. */
void frames_note_output(Horizon *h, uint64_t hash);
