/* What each function of a stripped program calls, and which telling things it uses. */
#pragma once

#include "core/program/allocators/stripped.h"
#include "core/program/code/listing.h"

typedef enum Clue {
    /* glibc's messages: */
    CLUE_MALLOC,
    CLUE_CALLOC,
    CLUE_REALLOC,
    CLUE_MEMALIGN,
    CLUE_FREES_CHUNK,
    CLUE_UNMAPS_CHUNK,
    /* musl's largest small size, and a read of the byte before a block that holds its index: */
    CLUE_MUSL_THRESHOLD,
    CLUE_READS_SLOT,
} Clue;

#define BIT(clue) (1U << (clue))

typedef struct Outline {
    GuestAddr start;
    uint64_t size;
    unsigned clues;
    size_t *callees; /* indexes, in the order of the calls; an stb_ds array, as is the next */
    size_t *jumped_to;
    bool calls_by_pointer;
} Outline;

/* A function that is a single jump. */
typedef struct Stub {
    GuestAddr key, target;
    unsigned uses,
        sized_uses; /* calls and jumps, and those that have just set argument 2 to a number */
} Stub;

typedef struct Outlines {
    Outline *all; /* by address; an stb_ds array */
    Stub *stubs;  /* an stb_ds map */
} Outlines;

Outlines outlines_of(Module *module);
void outlines_free(Outlines *outlines);

static inline bool is_among(const size_t *indexes, size_t count, size_t index)
{
    for (size_t i = 0; i < count; i++) {
        if (indexes[i] == index)
            return true;
    }
    return false;
}

/* stripped_cxx.c: adds C++'s operators, given what else has been found. */
void recognise_operators(Outlines *outlines, RecognisedFunction **found);
