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

ALWAYS_INLINE Coordinates group_at(const Coordinates *all, unsigned first)
{
    return (Coordinates){all->s + first, all->t + first, all->w ? all->w + first : NULL,
                         (unsigned)min_u64(all->count - first, GROUP)};
}

/* In 256ths, from coordinates that count texels. A float's bits are nearly its logarithm. */
ALWAYS_INLINE Ints level_for_footprint(Floats s, Floats t)
{
    Floats s_x = EACH_QUAD(s, 1, 1, 1, 1) - EACH_QUAD(s, 0, 0, 0, 0);
    Floats t_x = EACH_QUAD(t, 1, 1, 1, 1) - EACH_QUAD(t, 0, 0, 0, 0);
    Floats s_y = EACH_QUAD(s, 2, 2, 2, 2) - EACH_QUAD(s, 0, 0, 0, 0);
    Floats t_y = EACH_QUAD(t, 2, 2, 2, 2) - EACH_QUAD(t, 0, 0, 0, 0);
    Floats square = max_floats(s_x * s_x + t_x * t_x, s_y * s_y + t_y * t_y);
    Ints bits = (Ints)clamp_floats(square, 0x1p-40F, 0x1p40F);
    return (bits - (Ints)floats_of(1) + (1 << 15)) >> 16;
}

void sample_texture(const Draw *draw, unsigned unit, const Coordinates *at, Words *colours)
    PER_CPU(sample_texture);
void sample_procedural(const Draw *draw, const Coordinates *at, Words *colours)
    PER_CPU(sample_procedural);
