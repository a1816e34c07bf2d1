/* Finds the test that made a function pass over the code that would have set a value. */
#pragma once

#include "core/debug/origin/causes/explanation.h"
#include "core/debug/origin/history/branches.h"

/* For the local variable that took the constant that the slice ends in, or that was never set. */
bool find_skipped_assignment(Past *past, const Slice *slice, SkippedStore *skipped);
bool describe_skipped_assignment(Explanation *explanation, const Slice *slice);

/* For one of a slice's loads, whose value is used at the moment `use`. */
bool describe_skipped_store(Explanation *explanation, const Slice *slice, const SliceStep *load,
                            uint64_t use);

/* The same for the load of a pointer to a block that was too small, and might have been replaced.
 */
void describe_skipped_growth(Explanation *explanation, const SliceStep *load);

/* For the call that stored the slice's constant as a default, and returned before it was read. */
bool find_kept_default(Past *past, const Slice *slice, SkippedStore *skipped);
bool describe_kept_default(Explanation *explanation, const Slice *slice);
