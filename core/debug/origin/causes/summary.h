/* Shortens an explanation to the steps that tell the most. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* Leaves about so many of the steps from `first` on. A failure keeps its end. */
void explanation_shorten(Explanation *explanation, size_t first, size_t most);

/* Whether it ends in a colon, and so makes no sense as the last. */
bool announces_steps(const OriginStep *step);

/* The steps for a finding. */
OriginStep *explanation_finish(Explanation *explanation);

/*
 * How many steps lead to the program's own store over part of a pointer, or 0. What it stored was
 * meant for somewhere else, so its past is beside the point.
 */
size_t steps_to_partial_store(const Slice *slice);
