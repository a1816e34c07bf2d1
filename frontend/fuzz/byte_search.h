/*
 * AFL++ changes several bytes at once, so on a short input it seldom gets one byte right and spares
 * the rest, as a magic number or a token needs. This tries every value in each place, and hands
 * what takes a new way to AFL++ as another instance would, through a queue in the sync folder.
 */
#pragma once

#include "frontend/fuzz/corpus.h"
#include "frontend/fuzz/target.h"

enum {
    EDGE_MAP_SIZE = 1 << 16
};

typedef struct ByteSearch {
    FuzzTarget *target;
    Corpus *corpus;
    uint8_t *map;                 /* of edges, which the target's runs fill in */
    struct PendingInput *pending; /* an stb_ds array, the next one last */
    uint8_t seen[EDGE_MAP_SIZE];  /* the highest count of each */
} ByteSearch;

/* Takes the input of the latest run on, if that took a way not seen before. */
void byte_search_consider(ByteSearch *search, Bytes input, bool is_favourite);
/* Makes one run. False if there is nothing to try. */
bool byte_search_step(ByteSearch *search);
