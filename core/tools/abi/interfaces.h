/*
 * The procedure call standard binds only at public interfaces. Within hand-written code, generated
 * code and some languages' runtimes, caller and callee agree on rules of their own.
 */
#pragma once

#include "core/machine/machine.h"

/* For a call at `caller` that goes to `target`. */
bool call_is_public(Machine *machine, GuestAddr caller, GuestAddr target);

/* Whether it is also meant to have SP aligned. The toolchain's own helpers need not. */
bool call_needs_alignment(Machine *machine, GuestAddr caller, GuestAddr target);
