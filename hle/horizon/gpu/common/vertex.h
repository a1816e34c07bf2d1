/* What the geometry stages hand to the rasteriser. */
#pragma once

#include "core/base/base.h"

/* The meanings that the output map can give to a shader's outputs. */
enum {
    VARYING_X,
    VARYING_Y,
    VARYING_Z,
    VARYING_W,
    VARYING_QUATERNION = 4,
    VARYING_COLOUR = 8,
    VARYING_TEXTURE_0 = 12,
    VARYING_TEXTURE_1 = 14,
    VARYING_TEXTURE_0_W = 16,
    VARYING_VIEW = 18,
    VARYING_TEXTURE_2 = 22,
    VARYING_COUNT = 24,
};

enum {
    SUBPIXELS = 16
};

typedef struct Vertex {
    float varyings[VARYING_COUNT];
    unsigned outside; /* a bit for each clipping plane that cuts it off */
    /* If none does, its place in subpixels, with y counting rows in memory. */
    int32_t x, y;
    float depth, inverse_w;
} Vertex;

/* False to stop drawing. */
typedef bool TriangleSink(void *context, const Vertex *a, const Vertex *b, const Vertex *c);

/* A rectangle of pixels. `right` and `bottom` are just outside it. */
typedef struct Box {
    int32_t left, top, right, bottom;
} Box;
