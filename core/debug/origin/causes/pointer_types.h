/* Recognises a pointer that was used as one to another type than that of its object. */
#pragma once

#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/explanation.h"

/* For one of a slice's loads, and its check. Describes nothing and gives false if it is not that.
 */
bool describe_if_wrong_type(Explanation *explanation, const Slice *slice, const SliceStep *load,
                            const AccessCheck *check);

/*
 * Bytes that never were a pointer may have been read from the wrong place, as when `p` is passed
 * for
 * `&p`. This names the call that passed the pointer to that place, if one did.
 */
void describe_place_of_bytes(Explanation *explanation, const Slice *slice);
