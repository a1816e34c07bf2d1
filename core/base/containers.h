/* Growable arrays (arrput, arrlenu, ...) and hash maps (hmput, shget, ...) from stb_ds. */
#pragma once

#include "core/base/alloc.h"

#include <stdlib.h>

#define STBDS_REALLOC(context, block, size) alloc_resize(block, size)
#define STBDS_FREE(context, block) free(block)
#include <stb/stb_ds.h>

/* Gives the array `to` the elements of the array `from`. */
#define ARRAY_ASSIGN(to, from)                                                                     \
    do {                                                                                           \
        arrsetlen(to, arrlenu(from));                                                              \
        if (arrlenu(from))                                                                         \
            memcpy(to, from, arrlenu(from) * sizeof *(to));                                        \
    } while (0)
