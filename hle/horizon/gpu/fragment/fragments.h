/*
 * A batch of one triangle's pixels, on its way through the fragment stages.
 *
 * Pixels come in blocks of two vectors, which lie together in a tile. Each stage makes its
 * decisions once for the batch and then runs a plain loop over the blocks.
 */
#pragma once

#include "hle/horizon/gpu/common/colours.h"
#include "hle/horizon/gpu/common/draw.h"
#include "hle/horizon/gpu/common/vertex.h"

enum {
    BLOCK_WIDTH = 4,
    BLOCK_HEIGHT = 2 * LANES / BLOCK_WIDTH,
    BATCH_BLOCKS = 32,
    BATCH_VECTORS = 2 * BATCH_BLOCKS,
    /* Enough for every source, every combiner stage with its scaling, the fog and the blending. */
    SCRATCH_CHANNELS = CHANNEL_COUNT * (7 + 2 * COMBINER_STAGES + 8),
};

/* One channel of a colour, for each pixel of a batch. */
typedef struct Channel {
    const Shorts *blocks; /* NULL if all pixels have the same value, which is then `flip` */
    uint16_t flip;        /* to combine with each by exclusive or, so that 1 - x costs nothing */
} Channel;

typedef struct Colours {
    Channel channels[CHANNEL_COUNT];
} Colours;

/* How the varyings change across a triangle. Where it has perspective, they are divided by w. */
typedef struct Gradients {
    float origin[VARYING_COUNT], per_x[VARYING_COUNT], per_y[VARYING_COUNT];
    const float *first; /* the first vertex's own */
    uint32_t varying;   /* a bit for each that is not the same at all three vertices */
    bool has_perspective;
} Gradients;

typedef struct Fragments {
    const Draw *draw;
    RenderTarget target;
    uint8_t *colour_buffer, *depth_buffer;
    Gradients gradients; /* with the depth in the place of z, and 1 / w in that of w */

    unsigned count;                 /* of blocks */
    uint32_t offsets[BATCH_BLOCKS]; /* of each block's first pixel in the buffers */
    Ints alive[BATCH_VECTORS];
    Floats x[BATCH_VECTORS], y[BATCH_VECTORS]; /* from the first vertex */
    Floats w[BATCH_VECTORS];                   /* only where there is perspective */

    unsigned scratch_used;
    Shorts scratch[SCRATCH_CHANNELS][BATCH_BLOCKS];
} Fragments;

ALWAYS_INLINE Shorts *new_channel(Fragments *fragments)
{
    return fragments->scratch[fragments->scratch_used++];
}

ALWAYS_INLINE Channel constant_channel(uint32_t value)
{
    return (Channel){NULL, value & 0xff};
}

ALWAYS_INLINE Colours constant_colours(Colour colour)
{
    return (Colours){{constant_channel(colour >> 24), constant_channel(colour >> 16),
                      constant_channel(colour >> 8), constant_channel(colour)}};
}

ALWAYS_INLINE bool channel_is(Channel channel, unsigned value)
{
    return !channel.blocks && channel.flip == value;
}

ALWAYS_INLINE Channel inverse_of(Channel channel)
{
    return (Channel){channel.blocks, channel.flip ^ 0xff};
}

/* Reads a channel in a loop without asking each time whether it is constant. */
typedef struct ChannelReader {
    const Shorts *blocks;
    size_t index_mask;
    Shorts flip;
} ChannelReader;

ALWAYS_INLINE ChannelReader reader_of(Channel channel)
{
    static const Shorts zero;
    return (ChannelReader){channel.blocks ? channel.blocks : &zero, channel.blocks ? SIZE_MAX : 0,
                           zero + channel.flip};
}

ALWAYS_INLINE Shorts read_block(const ChannelReader *reader, size_t block)
{
    return reader->blocks[block & reader->index_mask] ^ reader->flip;
}

/* Before the correction for perspective. */
ALWAYS_INLINE Floats on_plane(const Fragments *fragments, unsigned varying, unsigned vector)
{
    const Gradients *gradients = &fragments->gradients;
    return gradients->origin[varying] + (gradients->per_x[varying] * fragments->x[vector] +
                                         gradients->per_y[varying] * fragments->y[vector]);
}

ALWAYS_INLINE Floats interpolate(const Fragments *fragments, unsigned varying, unsigned vector)
{
    Floats value = on_plane(fragments, varying, vector);
    return fragments->gradients.has_perspective ? value * fragments->w[vector] : value;
}

/* From 0 to 1. */
ALWAYS_INLINE Floats depth_at(const Fragments *fragments, unsigned vector)
{
    Floats depth = on_plane(fragments, VARYING_Z, vector);
    if (!(fragments->draw->regs[REG_DEPTH_IS_Z] & 1))
        depth /= on_plane(fragments, VARYING_W, vector);
    return clamp_floats(depth, 0, 1);
}

/* The stages, in their order. */

/* Takes the whole batch through the rest, and empties it. */
void shade_fragments(Fragments *fragments) PER_CPU(shade_fragments);
/* `textures` has the four units' colours. */
void light_fragments(const Fragments *fragments, const Words *const *textures, Words *diffuse,
                     Words *specular) PER_CPU(light_fragments);
/* Changes the last three sources as it goes. */
Colours combine_fragments(Fragments *fragments, Colours sources[SOURCE_COUNT])
    PER_CPU(combine_fragments);
void test_alpha(Fragments *fragments, Channel alpha) PER_CPU(test_alpha);
/* The stencil too. */
void test_depth(Fragments *fragments) PER_CPU(test_depth);
void write_colours(Fragments *fragments, const Colours *colours) PER_CPU(write_colours);
void write_shadow(Fragments *fragments, Channel light) PER_CPU(write_shadow);
