/* Finds an allocation whose result the program ignored, as in `realloc(p, n);`. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* For the load of a pointer that was never set: describes such a call, if one came just before. */
bool describe_dropped_block(Explanation *explanation, const SliceStep *load);
