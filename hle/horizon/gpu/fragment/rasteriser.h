/* Finds the pixels that a triangle covers, and sends them through the fragment stages. */
#pragma once

#include "hle/horizon/gpu/fragment/fragments.h"

typedef struct Rasteriser {
    Box bounds;          /* the target, the viewport and the scissor together */
    Box excluded;        /* by a scissor that keeps what is outside it; or empty */
    int32_t top, bottom; /* the rows to draw, in whole tiles */
    int64_t work_left;   /* in pixels, of all rows whether they are drawn or not */
    Fragments fragments;
} Rasteriser;

/* The caller has set the rows, the work, and the fragments' target and buffers. */
void rasteriser_prepare(Rasteriser *rasteriser, const Draw *draw, Box viewport)
    PER_CPU(rasteriser_prepare);
/* Its context is a Rasteriser. False once the work has run out. */
TriangleSink rasterise PER_CPU(rasterise);
