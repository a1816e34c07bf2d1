/* Adds the assignments and the inlined calls that lie between two steps of a slice. */
#pragma once

#include "core/debug/origin/causes/explanation.h"
#include "core/debug/origin/slice/assignments.h"

/*
 * Those that came after the step with this index, or after the slice's end if it has no such step;
 * an stb_ds array.
 */
Assignment *unseen_assignments(Past *past, const Slice *slice, size_t index);

/* The variable that the source has for what a load read from a slot with no name. */
UnassignedUse variable_in_slot(Past *past, const Slice *slice, const SliceStep *load);

/*
 * If the first of them assigned a constant, this gives its site, and otherwise one with no thread.
 * The value then began there, whatever register the compiler took it from.
 */
Site describe_unseen_steps(Explanation *explanation, const Slice *slice, size_t index);
