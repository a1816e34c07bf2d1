/* Guesses that differ a little from a nesting that works. */
#pragma once

#include "frontend/fuzz/nesting.h"

/*
 * Adds the guesses that are one step from `nesting`: each of the seed's brackets put into the
 * level, and the brackets within the opening repeated or removed. It first rotates `nesting` to
 * pair them up.
 */
void guess_neighbours(Nesting **guesses, Nesting *nesting, Bytes seed);

/* Changes the opening or the closing, perhaps with a piece of `other`. */
void mutate_level(Nesting *nesting, const Nesting *other, uint64_t *random);
/* Puts the levels and the leaf somewhere in another input, in place of a few tokens or the rest. */
void mutate_context(Nesting *nesting, Bytes other, uint64_t *random);
/* Changes the leaf, perhaps with a piece of `other`. */
void mutate_leaf(Nesting *nesting, Bytes other, uint64_t *random);
/* Makes all of another input the leaf, less any header and trailer that the two have in common. */
void nest_input(Nesting *nesting, Bytes other, bool drops_common_ends);
