/* Recognises a result that a function never gave, or that the compiler has replaced. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/*
 * Where optimised code has run on past the last instruction of a function with a result, or has a
 * trap there. False, and it describes nothing, if that did not happen shortly before the crash.
 */
bool describe_running_off_end(Explanation *explanation, const Finding *finding);

/* The same where such a function has returned all the same, and the slice's value is its result. */
bool describe_missing_result(Explanation *explanation, const Slice *slice);

/* GCC returns null in place of the address of a local variable. The slice ends in that null. */
bool describe_returned_local(Explanation *explanation, const Slice *slice);
