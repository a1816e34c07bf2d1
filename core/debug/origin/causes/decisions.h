/* Describes the tests that sent a program to an abort, or made a function choose its result. */
#pragma once

#include "core/debug/origin/causes/explanation.h"
#include "core/debug/origin/history/branches.h"

/* What following a test has come to, from the least telling to the most. */
typedef enum Evidence {
    EVIDENCE_NONE,
    EVIDENCE_VALUE,   /* where the tested value came from */
    EVIDENCE_FAILURE, /* a call that failed */
    EVIDENCE_MISUSE,  /* an access that broke the rules */
} Evidence;

/* Why the instruction at `moment` ran. Adds nothing if it gives EVIDENCE_NONE. */
Evidence describe_decision(Explanation *explanation, uint64_t moment, BranchTarget target);
/* If the function that read a member had just passed over code that sets it, says where. */
bool describe_skipped_store(Explanation *explanation, const SliceStep *load, uint64_t use);
/* The test, if one is telling, by which a function came to use the null that `slice` follows. */
void describe_test_before_null_use(Explanation *explanation, const Slice *slice, const Site *use);
/*
 * The branch just before the use at `moment`, if it tested a zero and no step has named its line.
 */
void describe_preceding_test(Explanation *explanation, uint64_t moment);
/* Why the slice ends in this constant, and not in another, if it finds what is `needed`. */
Evidence describe_choice_of_constant(Explanation *explanation, const Slice *slice, Evidence needed);
