/* All of the GPU's work on vertices and pixels, as compiled for one kind of host processor. */
#pragma once

#include "hle/horizon/gpu/common/draw.h"
#include "hle/horizon/gpu/common/mistakes.h"
#include "hle/horizon/gpu/transfer/transfer.h"

/* Some rows of a pass. Bands that do not overlap can be drawn in any order, or at once. */
typedef struct Band {
    const Pass *pass;
    uint8_t *colour_buffer, *depth_buffer; /* the whole of each */
    uint32_t top, bottom;                  /* multiples of eight */
    /* Results, which are the same for every band: */
    uint64_t pixels; /* roughly how many the whole pass covers */
    Diagnostic diagnostic;
} Band;

typedef struct Renderer {
    void (*draw)(Band *band);
    /* Runs the shaders on the start of a draw, only to see whether they would freeze a console. */
    void (*try_shaders)(const Draw *draw, const RenderTarget *target, Diagnostic *diagnostic);
    void (*decode_texture)(const TextureLayout *layout, const uint8_t *bytes, Colour *texels);
    __typeof__(fill_bytes) *fill;
    __typeof__(transfer_rows) *transfer;
    __typeof__(scan_out) *scan_out;
} Renderer;

/* The fastest that this host can run, or else the one that every host can. All draw alike. */
const Renderer *renderer_choose(bool portable);

/* Draws a band on as many of the host's cores as are worth starting for about so many pixels. */
void renderer_draw_in_parallel(const Renderer *renderer, Band *band, uint64_t expected_pixels);
