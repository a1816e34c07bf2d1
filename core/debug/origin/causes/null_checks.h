/* Describes the tests that failed to keep a null from being used. */
#pragma once

#include "core/debug/origin/causes/explanation.h"
#include "core/debug/origin/slice/guards.h"

/* Says that `what` was decided by that test, unless a step has named its line. */
void describe_guard(Explanation *explanation, const Guard *guard, const char *what);

/* The test, if one is telling, by which the program came to use the null that `slice` follows. */
void describe_test_before_null_use(Explanation *explanation, const Slice *slice, const Site *use);

/* The branch just before the use at `moment`, if it tested a zero and no step has named its line.
 */
void describe_preceding_test(Explanation *explanation, uint64_t moment);

/* The test in the source that chose the line of a use, if it has no branch of its own. */
bool describe_folded_guard(Explanation *explanation, const Site *use);

/*
 * Where a test has found a pointer null, the compiler puts a constant in its place. This names that
 * test, if the slice ends in a constant that the source does not have there.
 */
void describe_test_behind_constant(Explanation *explanation, const Slice *slice);
