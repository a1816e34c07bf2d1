/* Translates hot code again, as a region: traces that share a register map. */
#pragma once

#include "core/engine/shared/blocks.h"

enum {
    RECORDED_STEPS = 256
};

#define NO_NEXT_BLOCK UINT64_MAX

typedef struct RecordedStep {
    Block *block; /* a plain one */
    CodeKey next; /* where it went */
} RecordedStep;

/* A block that checks its own bytes, or calls a hook, must be entered at its start. */
static inline bool can_be_in_trace(const Block *block)
{
    return block->entry && !block->invalid && !block->original && !block->has_callbacks;
}

/* Makes traces of the recorded code that is joined to `hot` by direct jumps. No code may be
 * running. */
void region_translate(CodeKey hot, const RecordedStep *steps, size_t count);
