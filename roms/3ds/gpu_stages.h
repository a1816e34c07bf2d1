/*
 * For the ROMs that draw with each stage of the GPU, read the pixels back, and check them against
 * values worked out from 3dbrew and GBATEK. Colours are 0xRRGGBBAA, and y counts up.
 */
#pragma once

#include "roms/3ds/pica.h"

enum {
    SIZE = 16,
    BYTES = SIZE * SIZE * 4
};

#define RED 0xff0000ff
#define GREEN 0x00ff00ff
#define BLUE 0x0000ffff
#define WHITE 0xffffffff

static u32 *const colours = (u32 *)VRAM, *const depths = (u32 *)(VRAM + 0x2000);
static Vertex *vertices;
static u32 *texels;

static inline void start(void)
{
    gpu_init();
    vertices = linearAlloc(64 * sizeof *vertices);
    texels = linearAlloc(4096);
    set_target(colours, depths, SIZE, SIZE);
    use_vertices(vertices);
}

static inline void set_colour(Vertex *vertex, u32 colour)
{
    for (int c = 0; c < 4; c++)
        vertex->colour[c] = (float)(colour >> (24 - 8 * c) & 0xff) / 255;
}

/* The whole target as a strip, with the whole texture on it. */
static inline void set_quad(u32 colour, float depth)
{
    for (int i = 0; i < 4; i++) {
        float u = (float)(i & 1), v = (float)(i >> 1);
        vertices[i] =
            (Vertex){{2 * u - 1, 2 * v - 1, -depth, 1}, {0}, {u, v}, {0, 0, 0, 1}, {0, 0, 1}};
        set_colour(&vertices[i], colour);
    }
}

static inline void finish(void)
{
    flush(vertices, 64 * sizeof *vertices);
    flush(texels, 4096);
    run_list();
}

static inline void draw_strip(void)
{
    draw_arrays(STRIP, 0, 4);
    finish();
}

static inline u32 pixel(u32 x, u32 y)
{
    return colours[tiled(x, SIZE - 1 - y, SIZE)];
}

/* Draws a flat colour over another, and returns the result. */
static inline u32 over(u32 colour, u32 background)
{
    fill(colours, BYTES, background);
    set_quad(colour, 0.5F);
    draw_strip();
    return pixel(5, 9);
}

static inline u32 count_of(u32 colour)
{
    u32 count = 0;
    for (u32 i = 0; i < SIZE * SIZE; i++)
        count += colours[i] == colour;
    return count;
}

/* Where the documents do not say how a console rounds. */
static inline u32 snap(u32 actual, u32 expected)
{
    for (int shift = 0; shift < 32; shift += 8) {
        if (abs((int)(actual >> shift & 0xff) - (int)(expected >> shift & 0xff)) > 2)
            return actual;
    }
    return expected;
}

#define NEAR(actual, expected) EQUAL(snap(actual, expected), expected)

static inline u32 covered_by(u32 primitive, u32 count)
{
    fill(colours, BYTES, 0);
    draw_arrays(primitive, 0, count);
    finish();
    return SIZE * SIZE - count_of(0);
}

static inline void sample_at(float s, float t, float w)
{
    set_quad(0, 0.5F);
    for (int i = 0; i < 4; i++)
        memcpy(vertices[i].texture, (float[]){s, t, w}, sizeof vertices[i].texture);
    draw_strip();
}

static inline u32 texel_at(float s, float t, float w)
{
    sample_at(s, t, w);
    return pixel(5, 9);
}
