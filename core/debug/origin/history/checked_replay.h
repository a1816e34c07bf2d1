/* Replays a short run under the memory checks, to learn of errors that did not stop it. */
#pragma once

#include "core/debug/origin/history/past.h"
#include "core/machine/findings/finding.h"

typedef struct MemoryError {
    FindingKind kind;
    uint64_t moment;
    uint64_t count;    /* of its repeats, itself included */
    GuestAddr address; /* that was misused, or that held the value that was never set */
} MemoryError;

/* Starts it on another core, if there is one, so that it is done by the time that it is needed. */
void checked_replay_prepare(Past *past);

/*
 * An stb_ds array, earliest first; NULL for a run that is too long. They are leads, to be confirmed
 * from the past: a replay has no red zones, and may have missed the start of the run.
 */
MemoryError *checked_replay_errors(Past *past, bool is_last_resort);
