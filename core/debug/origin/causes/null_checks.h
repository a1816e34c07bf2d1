/* Describes the tests that failed to keep a null from being used. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/* The test, if one is telling, by which the program came to use the null that `slice` follows. */
void describe_test_before_null_use(Explanation *explanation, const Slice *slice, const Site *use);

/* The branch just before the use at `moment`, if it tested a zero and no step has named its line.
 */
void describe_preceding_test(Explanation *explanation, uint64_t moment);
