/* What a program's debug info and source say about whether a plain access is a relaxed atomic. */
#pragma once

#include "core/explain/inspect/scope.h"
#include "core/machine/findings/backtrace.h"

typedef enum Declared {
    DECLARED_UNKNOWN,
    DECLARED_PLAIN,
    DECLARED_VOLATILE,
    DECLARED_ATOMIC,
} Declared;

/* Of the global variable, or the part of one, that holds the address. */
Declared variable_declared(Machine *machine, NameIndex *names, GuestAddr address);
/*
 * Of the access at the start of the chain. It is plain only if its source line could be read, and
 * then `may_use_macro` says whether that line has a call, which could hide an atomic.
 */
Declared access_declared(const Backtrace *backtrace, bool *may_use_macro);
