/* Shortens an explanation to the steps that tell the most. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* Leaves at most so many of the steps from `first` on. A failure keeps its end. */
void explanation_shorten(Explanation *explanation, size_t first, size_t most);

/* The steps for a finding. */
OriginStep *explanation_finish(Explanation *explanation);
