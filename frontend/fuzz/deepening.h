/* The part of the nesting search that takes one promising guess as deep as it goes. */
#pragma once

#include "frontend/fuzz/nesting_search.h"

enum {
    FEW_COPIES = 6,
    STACK_ALIGNMENT = 16,
    SIGNATURE_WORDS = 7,
};

/* In place of a call site: the peak of the stacks, whatever makes it grow. */
#define WHOLE_STACK 0

/* How the depth of one call site grows with the copies of a nesting. */
typedef struct Trend {
    uint64_t site;
    size_t copies;
    uint64_t depth;
    double rate;   /* bytes for each further copy */
    double levels; /* and calls of the recursion's commonest function, which a limit may count */
    size_t cycle_length; /* the calls in one round of it */
} Trend;

/* The best way down that is known for one call site. */
typedef struct BestNesting {
    Nesting nesting;
    Trend top; /* as far as it goes */
    DepthLimit limit;
    uint64_t peak;
    uint64_t cut_short_depth; /* the deepest that it went, if time ran out before its limit; or 0 */
    bool has_looked_beyond;   /* --max-length */
    size_t inputs_nested;     /* so many of the corpus's have been tried as the leaf */
    uint64_t leaf_depth;      /* how far the leaf goes below the last level; 0 if not measured */
} BestNesting;

bool search_may_run(const NestingSearch *search);
uint64_t sum_of_peaks(const FuzzTarget *target);
uint64_t depth_at_site(const NestingSearch *search, uint64_t site);
/* An input longer than the user allows is run all the same, but is no result. */
void run_copies(NestingSearch *search, const Nesting *nesting, size_t copies);
BestNesting *best_nesting_of(const NestingSearch *search, uint64_t site);
/* Guesses that are alike may still meet different limits, so a few more get their chance. */
bool long_run_is_due(NestingSearch *search, const uint64_t signature[SIGNATURE_WORDS]);
/* False if it sets no record. */
bool pursue_nesting(NestingSearch *search, const Nesting *nesting, Trend trend);
