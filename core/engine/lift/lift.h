/* Guest code into our IR, by way of Unicorn's decoder. */
#pragma once

#include "core/engine/shared/blocks.h"

/*
 * Fills in `ir` and `block`. The IR ends before any instruction that only the portable path can
 * do, so it may hold none. False, with `fault` filled in, if the code cannot be fetched.
 * `registers` are those that the block is about to run with.
 */
bool lift_block(CodeKey key, const uint64_t *registers, Block *block, Fault *fault);

/*
 * Fills in `ir` with the blocks of a trace, as many as can be joined. Returns how many those are,
 * which is 0 if the first is no longer fit to be one.
 */
unsigned lift_trace(Block *const *parts, unsigned count);

/* Leaves the instruction at `pc` to the portable path from now on, or no longer leaves any. */
void lift_avoid(GuestAddr pc);
void lift_avoid_nothing(void);
