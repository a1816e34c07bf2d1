/* Finds an allocation whose result the program ignored, as in `realloc(p, n);`. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/*
 * For the use of a pointer that was never set: describes such a call, if one came just before. With
 * `looks_back`, any call that is still open may have made it, well before.
 */
bool describe_dropped_block(Explanation *explanation, const Site *use, bool looks_back);
