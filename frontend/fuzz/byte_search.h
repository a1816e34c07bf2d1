/*
 * AFL++ changes several bytes at once, so on a short input it seldom gets one byte right and spares
 * the rest, as a magic number or a token needs. This tries every value in each place, and hands
 * what takes a new way to AFL++ as another instance would, through a queue in the sync folder.
 */
#pragma once

#include "frontend/fuzz/depth_search.h"

enum {
    EDGE_MAP_SIZE = 1 << 16
};

typedef struct ByteSearch {
    DepthSearch *depth_search; /* which learns of each find too */
    uint8_t *map;              /* of edges, which the target's runs fill in */
    const char *queue;
    unsigned queued;
    int64_t credit;               /* instructions that it may spend */
    struct PendingInput *pending; /* an stb_ds array, the next one last */
    uint8_t seen[EDGE_MAP_SIZE];  /* the highest count of each */
} ByteSearch;

/* Takes the input of the latest run on, if that took a way not seen before. */
void byte_search_consider(ByteSearch *search, const uint8_t *input, size_t length);
/* Gives it as much time as the latest run took. */
void byte_search_add_time(ByteSearch *search);
bool byte_search_is_due(const ByteSearch *search);
void byte_search_run(ByteSearch *search, uint64_t run_limit);
