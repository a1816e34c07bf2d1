/* Guest code into our IR, by way of Unicorn's decoder. */
#pragma once

#include "core/engine/shared/blocks.h"

/*
 * Fills in `ir` and `block`. The IR ends before any instruction that only the portable path can
 * do, so it may hold none. False, with `fault` filled in, if the code cannot be fetched.
 */
bool lift_block(CodeKey key, Block *block, Fault *fault);

/* Leaves the instruction at `pc` to the portable path from now on, or no longer leaves any. */
void lift_avoid(GuestAddr pc);
void lift_avoid_nothing(void);
