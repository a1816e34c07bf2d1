/*
 * Where an uninitialised value came from. That is noted cheaply when the value is first read, since
 * few are ever reported, and is put into words only for a report.
 */
#pragma once

#include "core/engine/definedness.h"
#include "core/explain/diagnose/phrase.h"
#include "core/tools/allocations/allocations.h"

/* The thread's SP must be current. It is at `pc`, and `address` has never been written. */
UndefinedOrigin origin_at(Machine *machine, const GuestThread *thread, GuestAddr pc,
                          GuestAddr address);

typedef struct Source {
    Phrase name; /* "`count` in parse", "byte 4 of a block of 16 bytes" */
    /* Equal for values that the same mistake has left unset. */
    uint64_t identity;
    CallSiteId allocated_at; /* or 0 */
    uint64_t allocated_after;
    Phrase allocator; /* the innermost of those calls that is the program's own */
} Source;

Source origin_describe(Machine *machine, const Allocations *allocations, UndefinedOrigin origin);
