/* Turns a texture's bytes into plain colours, which are quicker to sample. */
#pragma once

#include "hle/horizon/gpu/common/draw.h"
#include "hle/horizon/gpu/common/simd.h"

/* Level follows level. Each goes row by row from t = 0, which is the last row of its bytes. */
void decode_texture(const TextureLayout *layout, const uint8_t *bytes, Colour *texels)
    PER_CPU(decode_texture);
