/* A worker's own searches, which take turns with AFL++ and share one corpus. */
#pragma once

#include "frontend/fuzz/byte_search.h"
#include "frontend/fuzz/depth_search.h"
#include "frontend/fuzz/nesting_search.h"

enum {
    SEARCH_COUNT = 3
};

typedef struct Searches {
    FuzzTarget *target;
    Corpus corpus;
    NestingSearch nesting;
    ByteSearch bytes;
    DepthSearch depth;
    int64_t credits[SEARCH_COUNT]; /* the instructions that each may spend */
    size_t known_functions;
} Searches;

/* `map` is the edge map that runs fill in, and `queue` the folder for finds that AFL++ lacks. */
void searches_start(Searches *searches, FuzzTarget *target, uint8_t *map, const char *queue,
                    size_t max_length);

/*
 * Most depth is found within a few runs of a well-formed seed, so this comes before AFL++. It takes
 * half of --runs at most. With one job, it depends on nothing but the seeds and --seed.
 */
void searches_take_first_turn(Searches *searches, uint8_t *const *seeds);

/* Both are about the target's latest run, which was one of AFL++'s. */
void searches_add_time(Searches *searches);
void searches_learn(Searches *searches, Bytes input);

/* False if none was due. */
bool searches_take_turns(Searches *searches);
