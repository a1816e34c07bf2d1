/* The most that each of a program's heaps held, and whose blocks those were. */
#pragma once

#include "core/machine/findings/backtrace.h"

typedef struct PeakShare {
    uint64_t bytes, blocks;
    Backtrace backtrace; /* of the calls that allocated them */
    size_t caller;       /* the row that is the program's own */
} PeakShare;

typedef struct HeapPeak {
    const char *heap;       /* "malloc", "linear", "vram" */
    uint64_t bytes, blocks; /* as the program asked for them, without the allocator's overhead */
    uint64_t instructions;  /* that were done at the peak */
    uint64_t allocations;   /* in the whole run */
    PeakShare *holders;     /* the largest first; an stb_ds array */
} HeapPeak;
