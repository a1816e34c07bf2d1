/* The inputs that one worker builds on: the seeds, and each that has reached something new. */
#pragma once

#include "frontend/fuzz/steering.h"

enum {
    LONGEST_CORPUS_INPUT = 64 << 10,
    MOST_FAVOURITES = 16,
};

typedef struct Corpus {
    uint8_t **inputs; /* an stb_ds array of them, oldest first; none is empty or ever moves */
    size_t seed_count, bytes;
    size_t max_length; /* of any input that a search makes */
    const FuzzTarget *target;
    Steering steering;
    size_t favourites[MOST_FAVOURITES]; /* the latest that came close to deep code not yet run */
    size_t favourites_seen;
    const char *queue; /* a folder that AFL++ takes for another instance's queue */
    unsigned queued;
} Corpus;

/*
 * Takes the input of the target's latest run, and returns whether it is a favourite. It keeps
 * nothing that is empty or very long, or once it is full.
 */
bool corpus_add(Corpus *corpus, Bytes input);
/* Gives AFL++ an input that it has not made itself. */
void corpus_share(Corpus *corpus, Bytes input);
/* Seeds, favourites and recent finds are the most likely. It is empty only if the corpus is. */
Bytes corpus_pick(const Corpus *corpus, uint64_t *random);
