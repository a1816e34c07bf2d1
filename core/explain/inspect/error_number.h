/*
 * Finds a thread's errno. `errno` is a macro that calls a function, and each C library keeps the
 * number somewhere else.
 */
#pragma once

#include "core/machine/machine.h"

/* Where that function would find it for this thread. Nothing in the guest runs or changes. */
bool errno_address(Machine *machine, const GuestThread *thread, GuestAddr *address);
