/* The three texture units, and the procedural one. */
#pragma once

#include "hle/horizon/gpu/common/draw.h"
#include "hle/horizon/gpu/common/simd.h"

/* Every four lanes are a square of pixels, whose differences choose the level of detail. */
typedef struct Coordinates {
    const Floats *s, *t;
    const Floats *w; /* only for unit 0, and only if its type is not TEXTURE_2D */
    unsigned count;  /* of vectors */
} Coordinates;

void sample_texture(const Draw *draw, unsigned unit, const Coordinates *at, Words *colours)
    PER_CPU(sample_texture);
void sample_procedural(const Draw *draw, const Coordinates *at, Words *colours)
    PER_CPU(sample_procedural);
