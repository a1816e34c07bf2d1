/* The counts of one file's instructions, by the file's own addresses. */
#pragma once

#include "core/base/base.h"

typedef struct InstructionCounts {
    uint64_t executed;
    uint64_t taken; /* it jumped, or it is conditional and its condition held */
} InstructionCounts;

/* An stb_ds map, which starts as NULL. */
typedef struct CountChunk CountChunk;

/* The result stays where it is until counts_free. */
InstructionCounts *counts_at(CountChunk **counts, GuestAddr address);
/* Zero for an instruction that has never been translated. */
InstructionCounts counts_read(CountChunk *counts, GuestAddr address);

/* Gives every instruction the counts that it has in `from`, which may be NULL. */
void counts_assign(CountChunk **counts, CountChunk *from);
void counts_free(CountChunk *counts);
