/* The engines that fill and convert images, and the display's reading of a framebuffer. */
#pragma once

#include "hle/horizon/gpu/common/pixels.h"
#include "hle/horizon/gpu/common/simd.h"

typedef struct Image2D {
    PixelFormat format;
    uint32_t width, height;
    bool tiled;
} Image2D;

/* Both images are whole tiles, and the target, before it is halved, fits in the source. */
typedef struct Transfer {
    Image2D from, to;
    bool flips, halves_x, halves_y;
} Transfer;

enum {
    MAX_TRANSFER_WIDTH = 2048
};

/* Repeats the low `width` bytes of `value`. */
void fill_bytes(uint8_t *bytes, size_t size, uint32_t value, unsigned width) PER_CPU(fill_bytes);

/* Makes the rows from `top` to before `bottom` of the target, which are multiples of eight. */
void transfer_rows(const Transfer *transfer, const uint8_t *from, uint8_t *to, uint32_t top,
                   uint32_t bottom) PER_CPU(transfer_rows);

/* A framebuffer goes column by column, each from the bottom up. */
typedef struct Scanout {
    const uint8_t *pixels;
    PixelFormat format;
    uint32_t stride;
    bool halves;            /* two of its columns make one of the picture's */
    uint32_t width, height; /* of the picture; multiples of eight, and at most 256 high */
} Scanout;

/* Writes rows of red, green and blue. */
void scan_out(const Scanout *scanout, uint8_t *rgb, size_t row_size) PER_CPU(scan_out);
