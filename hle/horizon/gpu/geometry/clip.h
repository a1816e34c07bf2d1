/* Clips triangles and places them on the render target. */
#pragma once

#include "hle/horizon/gpu/common/draw.h"
#include "hle/horizon/gpu/common/simd.h"
#include "hle/horizon/gpu/common/vertex.h"

enum {
    CLIP_PLANES = 8
};

typedef struct Clipper {
    float planes[4][CLIP_PLANES]; /* the coefficients of x, y, z and w */
    float scale[2], centre[2];    /* in subpixels */
    float depth_scale, depth_offset;
    Box viewport; /* the rasteriser keeps to this, so few triangles need cutting */
    TriangleSink *sink;
    void *context;
} Clipper;

/* Fills in all but the sink. */
void clipper_prepare(Clipper *clipper, const Draw *draw, const RenderTarget *target)
    PER_CPU(clipper_prepare);
/* Works out all but the varyings of `count` vertices, whose x, y, z and w are in those lanes. */
void clipper_place(const Clipper *clipper, const Floats position[4], unsigned count,
                   Vertex *vertices) PER_CPU(clipper_place);
/* False if the sink has had enough. */
bool clipper_triangle(const Clipper *clipper, const Vertex *a, const Vertex *b, const Vertex *c)
    PER_CPU(clipper_triangle);
