/*
 * The part of --check heap that finds accesses which run off a global or a local variable. Such
 * variables have no red zones, so it needs debug info, and judges an access by where it started.
 */
#pragma once

#include "core/machine/tool.h"
#include "core/tools/bounds/variables.h"

typedef struct Bounds Bounds;

Bounds *bounds_create(Machine *machine);
void bounds_destroy(Bounds *bounds);
Variables *bounds_variables(Bounds *bounds);

/* Adds probes to indexed accesses. */
void bounds_translating(Bounds *bounds, const Instruction *instruction, Probes *probes);
/* Call when addresses in this range have come to mean something else. */
void bounds_forget(Bounds *bounds, AddressRange range);

/* Call before memory in a variable is marked, as it is by a pool that lies in an array. */
void bounds_expect_poison(Bounds *bounds);

/* A whole range that a function such as `memcpy`, or the system, is about to access. */
typedef struct RangeAccess {
    const char *by;
    Access access;
    GuestAddr start;
    uint64_t size;
    GuestAddr call; /* that asked for it, or 0 for the system */
} RangeAccess;

/* A call needs these only if variables_place says that it is described. */
bool bounds_allow_range(Bounds *bounds, const StackPosition *from, const RangeAccess *range);
/* Reports a range that is not allowed. */
void bounds_check_range(Bounds *bounds, const StackPosition *from, const RangeAccess *range);
