/* A piece that code cut from a pool in line, as an obstack's macros or an inlined allocator do. */
#pragma once

#include "core/debug/origin/slice/objects.h"

typedef struct Cut {
    GuestAddr cursor;
    Object object; /* as large as the cursor's advance, so with its padding */
} Cut;

/* False unless the pointer came from a variable that was advanced as soon as it had been read. */
bool find_cut(Past *past, const Slice *pointer, Cut *cut);
