/* The five pixel formats of colour buffers, framebuffers and transfers, and the order of tiles. */
#pragma once

#include "core/base/base.h"

typedef enum PixelFormat {
    PIXEL_RGBA8,
    PIXEL_RGB8,
    PIXEL_RGB565,
    PIXEL_RGB5A1,
    PIXEL_RGBA4,
    PIXEL_FORMAT_COUNT,
} PixelFormat;

enum {
    TILE_SIZE = 8,
    LARGE_TILE_SIZE = 32,
};

/* It is not documented. A picture that is drawn and then transferred in large tiles is right. */
#define LARGE_TILES_WARNING                                                                        \
    "the order of pixels in tiles of 32 by 32 is not implemented, so they lie as in tiles of 8 "   \
    "by 8"

/* 0xRRGGBBAA, which is also how RGBA8 lies in memory. */
typedef uint32_t Colour;

static inline unsigned pixel_size(PixelFormat format)
{
    return format == PIXEL_RGBA8 ? 4 : format == PIXEL_RGB8 ? 3 : 2;
}

/* Tiled images are rows of 8 by 8 tiles, in each of which the bits of x and y alternate. */
static inline uint32_t tiled_index(uint32_t x, uint32_t y, uint32_t width)
{
    static const uint8_t spread[8] = {0x00, 0x01, 0x04, 0x05, 0x10, 0x11, 0x14, 0x15};
    return (y & ~7U) * width + (x & ~7U) * 8 + spread[x & 7] + 2U * spread[y & 7];
}
