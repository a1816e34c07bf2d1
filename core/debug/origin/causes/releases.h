/* Says why a block that was still in use had been freed. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* The last changes to a count in the block, if the call that freed it had first lowered one. */
bool describe_reference_count(Explanation *explanation, const Object *block);

/* That, or the size of 0 that `realloc` was given, or else the test just before the call. */
void describe_reason_for_release(Explanation *explanation, const Object *block);

/* Only that test. */
void describe_guard_of_release(Explanation *explanation, const HeapCall *freed);

/* The store that handed on a pointer into a block just after it was freed or moved, if any. */
void describe_store_after_release(Explanation *explanation, const Slice *pointer,
                                  const HeapCall *freed);
