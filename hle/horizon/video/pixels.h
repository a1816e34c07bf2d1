/* The five pixel formats of framebuffers and transfers. */
#pragma once

#include "core/base/base.h"

#include <string.h>

typedef enum PixelFormat {
    PIXEL_RGBA8,
    PIXEL_RGB8,
    PIXEL_RGB565,
    PIXEL_RGB5A1,
    PIXEL_RGBA4,
    PIXEL_FORMAT_COUNT,
} PixelFormat;

/* 0xRRGGBBAA */
typedef uint32_t Colour;

static inline unsigned pixel_size(PixelFormat format)
{
    return format == PIXEL_RGBA8 ? 4 : format == PIXEL_RGB8 ? 3 : 2;
}

/* The bits of red, green, blue and alpha in a 16-bit format, from the top down. */
static inline const uint8_t *pixel_bits(PixelFormat format)
{
    static const uint8_t bits[][4] = {{5, 6, 5, 0}, {5, 5, 5, 1}, {4, 4, 4, 4}};
    return bits[format - PIXEL_RGB565];
}

static inline Colour pixel_read(PixelFormat format, const uint8_t *pixel)
{
    uint32_t value = pixel[0] | (uint32_t)pixel[1] << 8;
    if (format == PIXEL_RGBA8)
        return value | (uint32_t)pixel[2] << 16 | (uint32_t)pixel[3] << 24;
    if (format == PIXEL_RGB8)
        return (value | (uint32_t)pixel[2] << 16) << 8 | 0xff;
    Colour colour = 0;
    for (unsigned i = 0, shift = 16; i < 4; i++) {
        unsigned bits = pixel_bits(format)[i];
        shift -= bits;
        uint32_t part = value >> shift & ((1U << bits) - 1);
        uint32_t widened = bits > 1 ? part << (8 - bits) | part >> (2 * bits - 8) : 0xff;
        colour = colour << 8 | (bits == 1 && !part ? 0 : widened);
    }
    return colour;
}

static inline void pixel_write(PixelFormat format, Colour colour, uint8_t *pixel)
{
    if (format == PIXEL_RGBA8) {
        memcpy(pixel, &colour, 4);
    } else if (format == PIXEL_RGB8) {
        memcpy(pixel, &(Colour){colour >> 8}, 3);
    } else {
        uint32_t value = 0;
        for (unsigned i = 0; i < 4; i++) {
            unsigned bits = pixel_bits(format)[i];
            value = value << bits | (colour >> (24 - 8 * i) & 0xff) >> (8 - bits);
        }
        memcpy(pixel, &value, 2);
    }
}

static inline Colour colour_average(Colour a, Colour b)
{
    return (a & b) + ((a ^ b) >> 1 & 0x7f7f7f7f);
}

/* Tiled images are rows of 8 by 8 tiles, in each of which the bits of x and y alternate. */
static inline uint32_t tiled_index(uint32_t x, uint32_t y, uint32_t width)
{
    static const uint8_t spread[8] = {0x00, 0x01, 0x04, 0x05, 0x10, 0x11, 0x14, 0x15};
    return (y & ~7U) * width + (x & ~7U) * 8 + spread[x & 7] + 2U * spread[y & 7];
}
