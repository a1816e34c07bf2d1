/* Every copy of a function that the debug info knows: overloads, clones and inlined calls. */
#pragma once

#include "core/symbols/symbols.h"

typedef struct FunctionCopy {
    GuestAddr entry;
    bool is_inlined;
} FunctionCopy;

/* An stb_ds array for the caller to free. */
FunctionCopy *function_copies(Symbols *symbols, const char *name);
