/* What became of the heap blocks that one statement allocated. */
#pragma once

#include "core/debug/origin/history/heap_log.h"
#include "core/debug/origin/history/statements.h"

typedef struct FreshBlocks {
    bool is_known;
    size_t count;
    HeapCall
        lost; /* the first that it neither freed nor left a pointer to; its result is 0 if none */
} FreshBlocks;

/* For a statement that begins at `moment`. A pointer in a register does not count. */
FreshBlocks fresh_blocks_of(Past *past, const Statement *statement, uint64_t moment);
