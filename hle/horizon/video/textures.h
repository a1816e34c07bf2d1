/*
 * Textures as they were when a draw was queued. One in the program's memory is copied, and the copy
 * serves until the program changes it. One that the GPU made is read from there when it is needed.
 */
#pragma once

#include "hle/horizon/gpu/common/draw.h"
#include "hle/horizon/video/pages.h"

typedef struct TextureVersion TextureVersion;

/* The same one as last time, if its contents are. The GPU reaches it. */
TextureVersion *texture_acquire(Horizon *h, const TextureLayout *layout);
TextureVersion *texture_retain(TextureVersion *version);
void texture_release(Horizon *h, TextureVersion *version);

ByteRange texture_range(const TextureVersion *version);
bool texture_is_gpu_owned(const TextureVersion *version);
/* The size of its copy, the first time that this is asked; and then 0. */
size_t texture_take_new_bytes(TextureVersion *version);
/* Whether the program has written other bytes there since. */
bool texture_has_changed(Horizon *h, TextureVersion *version);

/* Decodes it, unless that is done. */
const Colour *texture_texels_now(Horizon *h, TextureVersion *version);
/* A job has written to the GPU's copy of this range. */
void textures_overwritten(Horizon *h, ByteRange range);
