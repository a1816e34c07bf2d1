/*
 * AFL++ finds the ways down, but lengthens them only by chance. This search takes what goes deep
 * and repeats, cuts and joins its pieces, keeping whatever sets a record.
 */
#pragma once

#include "frontend/fuzz/target.h"

enum {
    SPLICE_INPUT_COUNT = 512,
    LONGEST_SPLICE_INPUT = 64 << 10,
    /* In instructions. A turn comes seldom, as AFL++ would take its time for a slow input's. */
    TURN_COST = 4 * 1000 * 1000,
};

/* How much of one stack each copy of a pattern takes. */
typedef struct PatternCost {
    uint64_t goal, bytes, pattern_size;
    uint64_t remainder; /* of the peak, which tells what else the input does */
} PatternCost;

typedef struct DepthSearch {
    FuzzTarget *target;
    size_t max_length;
    uint64_t random;
    int64_t credit;    /* instructions that it may spend */
    unsigned failures; /* tries since the last that went deeper */
    /* The latest inputs that AFL++ has kept, each for a new way that it takes. stb_ds arrays. */
    uint8_t *splice_inputs[SPLICE_INPUT_COUNT];
    size_t splice_inputs_seen;
    /* The present round: which record it aims at, and how far it has come. */
    const FuzzRecord *goal;
    uint8_t *best, *trial;
    uint64_t peak;
    unsigned tries_left, rounds;

    uint64_t probing_cost, other_cost;
    struct {
        PatternCost key;
        bool value;
    } * filled;
} DepthSearch;

void depth_search_learn(DepthSearch *search, const uint8_t *input, size_t length);
/* Gives it its share of the time that the target's latest run took. */
void depth_search_add_time(DepthSearch *search);
bool depth_search_is_due(const DepthSearch *search);
/* Spends that share, unless the campaign must stop first. */
void depth_search_run(DepthSearch *search, uint64_t run_limit);

/* Cuts from a record's input what it does not need, within a bounded effort. */
void shrink_input(FuzzTarget *target, const FuzzRecord *record);
/* Whether an input longer than `max_length` would go deeper than the record. */
bool grows_past(FuzzTarget *target, const FuzzRecord *record, size_t max_length);
