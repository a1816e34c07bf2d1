/* What the call instructions of a chain say about its frames. */
#pragma once

#include "core/machine/stack/stack.h"
#include "core/program/symbols/symbols.h"

/*
 * Thumb-1 has no long branch, so a large function jumps within itself by `bl`, which tracking takes
 * for a call. This makes each such pair of frames one.
 */
void chain_merge_far_jumps(Symbols *symbols, CallChain *chain);

/* The `depth` of that chain's innermost frame, without the cost of making the chain. */
size_t calls_leading_to(Symbols *symbols, const Stack *stack, GuestAddr pc, GuestAddr sp);

/* Where the call at `pc` goes, unless it is one through a pointer; or 0. */
GuestAddr direct_callee(Symbols *symbols, GuestAddr pc);

/* The name of the function that the call at `pc` reaches through the PLT, to be freed; or NULL. */
char *import_called_at(Symbols *symbols, GuestAddr pc);
