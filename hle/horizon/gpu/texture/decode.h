/* Turns a texture's bytes into plain colours, which are quicker to sample. */
#pragma once

#include "hle/horizon/gpu/common/draw.h"
#include "hle/horizon/gpu/common/simd.h"

/*
 * Level follows level. Each goes column by column, as the screens do, so that an upright sprite is
 * read in order. A column starts at t = 0, which is the last row of the texture's bytes.
 */
void decode_texture(const TextureLayout *layout, const uint8_t *bytes, Colour *texels)
    PER_CPU(decode_texture);
