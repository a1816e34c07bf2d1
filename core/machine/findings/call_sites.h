/* What the call instructions of a chain say about its frames. */
#pragma once

#include "core/machine/stack/stack.h"
#include "core/program/symbols/symbols.h"

/*
 * Thumb-1 has no long branch, so a large function jumps within itself by `bl`, which tracking takes
 * for a call. Gives the frames with each such pair made one, as an stb_ds array.
 */
CallFrame *calls_without_far_jumps(Symbols *symbols, const CallChain *chain);

/* The name of the function that the call at `pc` reaches through the PLT, to be freed; or NULL. */
char *import_called_at(Symbols *symbols, GuestAddr pc);
