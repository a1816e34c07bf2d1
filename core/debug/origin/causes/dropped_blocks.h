/* Finds an allocation whose result the program ignored, as in `realloc(p, n);`. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/*
 * For the use of a pointer that was never set: describes such a call, if one came just before. For
 * a local variable, it may have come at any time in the function.
 */
bool describe_dropped_block(Explanation *explanation, const Site *use, bool is_local);
