/*
 * Repeats, cuts and joins pieces of the deepest input and of the corpus, and keeps whatever goes
 * deeper. It assumes no structure, and so finds depth that is no regular nesting.
 */
#pragma once

#include "frontend/fuzz/corpus.h"

typedef struct DepthSearch {
    FuzzTarget *target;
    const Corpus *corpus;
    size_t max_length;
    uint64_t random;
    /* The present round: which record it aims at, and how far it has come. */
    const FuzzRecord *goal;
    uint8_t *best, *trial;
    uint64_t peak;
    unsigned tries_left, rounds;
} DepthSearch;

/* Makes one run. False if there is no stack to aim at. */
bool depth_search_step(DepthSearch *search);

/* Cuts from a record's input what it does not need, within a bounded effort. */
void shrink_input(FuzzTarget *target, const FuzzRecord *record);
/* Whether an input longer than `max_length` would go deeper than the record. */
bool grows_past(FuzzTarget *target, const FuzzRecord *record, size_t max_length);
