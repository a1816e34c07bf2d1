/* Every copy of a function that the debug info knows: overloads, clones and inlined calls. */
#pragma once

#include "core/program/symbols/symbols.h"

typedef struct FunctionCopy {
    GuestAddr entry;
    bool is_inlined;
} FunctionCopy;

/*
 * `name` may follow FILE: and may leave out its first scopes, its template arguments and its
 * parameters. The result is an stb_ds array for the caller to free.
 */
FunctionCopy *function_copies(Symbols *symbols, const char *name);
