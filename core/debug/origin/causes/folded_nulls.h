/* Names the variable behind a null that the compiler has folded into a constant. */
#pragma once

#include "core/debug/origin/causes/explanation.h"

/*
 * If the line that runs at `moment` dereferences such a variable, says where it became null. False
 * if it finds no assignment, though it may have named the calls that passed the null.
 */
bool describe_null_variable(Explanation *explanation, uint64_t moment);

/* The same for the line that passed or stored the constant that the slice ends in. */
bool describe_folded_null(Explanation *explanation, const Slice *slice);

/*
 * The compiler does not read back a null that it has just stored. This describes such a store, if
 * the line of the use names its place.
 */
bool describe_null_store_before(Explanation *explanation, const Site *use);

/* A condition such as `if (p = NULL)` shortly before `moment`, which may have no instruction. */
bool describe_assignment_in_condition(Explanation *explanation, uint64_t moment);

/* What such a condition "had" done. */
const char *phrase_zero_in_condition(const Statement *condition);

/* The same for the `return NULL;` of a function that was inlined. */
bool describe_inlined_return(Explanation *explanation, uint64_t moment);

/* The same for a test of the pointer that a line dereferences. */
bool describe_folded_test(Explanation *explanation, const Site *use);
