/*
 * Watched ranges. The portable path checks each access to a watched page exactly. Native code only
 * filters: it looks its address up in a table, and leaves to the portable path if its entry is set.
 * The table repeats every 16 MiB, so its cost does not depend on how many ranges there are or on
 * how far apart they lie, and code need not be translated again when they change.
 */
#pragma once

#include "core/engine/shared/state.h"

enum {
    WATCH_FILTER_SIZE = 1 << 24,
    /* The table goes on this far, as no instruction accesses more. */
    WATCH_FILTER_OVERRUN = 256,
};

void watches_set(const WatchedRange *ranges, size_t count);
void watches_end(void);

/* The kinds of access that any range is watched for. */
unsigned watched_accesses(void);
bool is_watched(unsigned accesses, GuestAddr start, uint64_t size);
/* For each address modulo WATCH_FILTER_SIZE, the accesses that may be watched there. */
const uint8_t *watch_filter(void);
