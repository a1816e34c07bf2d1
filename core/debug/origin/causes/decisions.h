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
/* Why the slice ends in this constant, and not in another, if it finds what is `needed`. */
Evidence describe_choice_of_constant(Explanation *explanation, const Slice *slice, Evidence needed);
/* The same for a function's result, or else the request that failed within that function. */
Evidence describe_refusal(Explanation *explanation, const Slice *slice);
