/*
 * Grows well-formed inputs. For each recursive function it keeps the nesting that takes it deepest,
 * repeated up to the program's own limit. Then it looks for a level that takes more stack, and for
 * the leaf that goes deepest below the last level.
 */
#pragma once

#include "frontend/fuzz/corpus.h"
#include "frontend/fuzz/nesting.h"
#include "frontend/fuzz/target.h"

typedef struct NestingSearch {
    FuzzTarget *target;
    Corpus *corpus;
    uint64_t random;

    struct BestNesting *best; /* for each recursive function; an stb_ds array */
    size_t followed;          /* so many of the corpus's inputs have had their reads followed */
    Nesting *pending;         /* guesses still to try; an stb_ds array */
    struct {
        uint64_t key;
        unsigned value;
    } * tried; /* how often each kind of guess has asked for a long run; an stb_ds map */
    uint64_t greatest_depth; /* of any of the best nestings */
    uint64_t size_cost;      /* of the runs that looked for stack that grows with size */
    Nesting guess, other;
    uint8_t *input;
} NestingSearch;

/* Tries one guess, with as many runs as that deserves. It always has something to try. */
bool nesting_search_step(NestingSearch *search);
