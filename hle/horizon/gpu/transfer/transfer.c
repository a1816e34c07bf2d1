/* Fills, and conversions between formats and between tiles and rows. */
#include "hle/horizon/gpu/transfer/transfer.h"

#include "hle/horizon/gpu/common/colours.h"

void fill_bytes(uint8_t *bytes, size_t size, uint32_t value, unsigned width)
{
    /* A multiple of each width, and of a cache line. */
    uint8_t pattern[192];
    for (unsigned i = 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t)(value >> 8 * (i % width));
    for (; size >= sizeof pattern; size -= sizeof pattern, bytes += sizeof pattern) {
        for (unsigned i = 0; i < sizeof pattern; i += sizeof(Words))
            store_packed(bytes + i, 4, load_packed(pattern + i, 4));
    }
    memcpy(bytes, pattern, size);
}

ALWAYS_INLINE void merge_rows(const Words rows[2], Words tiled[2])
{
#if LANES == 8
    tiled[0] = __builtin_shufflevector(rows[0], rows[1], 0, 1, 8, 9, 2, 3, 10, 11);
    tiled[1] = __builtin_shufflevector(rows[0], rows[1], 4, 5, 12, 13, 6, 7, 14, 15);
#else
    separate_rows(rows[0], rows[1], tiled);
#endif
}

/* An even row and the one after it. */
typedef struct RowPair {
    Words vectors[MAX_TRANSFER_WIDTH / LANES][2];
} RowPair;

/* Where the two vectors for the pixels from `x` on start, and how far apart they are. */
ALWAYS_INLINE size_t pair_start(const Image2D *image, uint32_t x)
{
    return image->tiled ? (x & ~7U) * 8 + (x & 4) * 4 : x;
}

ALWAYS_INLINE size_t pair_gap(const Image2D *image)
{
    return image->tiled ? tiled_index(LANES / 2, 0, TILE_SIZE) : image->width;
}

ALWAYS_INLINE size_t row_start(const Image2D *image, uint32_t y)
{
    return image->tiled ? tiled_index(0, y, image->width) : (size_t)y * image->width;
}

ALWAYS_INLINE void read_rows(const Image2D image, PixelFormat format, const uint8_t *bytes,
                             uint32_t y, uint32_t width, RowPair *pair)
{
    const size_t size = pixel_size(format);
    bytes += row_start(&image, y) * size;
    for (uint32_t x = 0; x < width; x += LANES) {
        const uint8_t *at = bytes + pair_start(&image, x) * size;
        Words *rows = pair->vectors[x / LANES];
        rows[0] = load_colours(at, format);
        rows[1] = load_colours(at + pair_gap(&image) * size, format);
        if (image.tiled)
            separate_rows(rows[0], rows[1], rows);
    }
}

ALWAYS_INLINE void write_rows(const Image2D image, PixelFormat format, uint8_t *bytes, uint32_t y,
                              const RowPair *pair, bool swapped)
{
    const size_t size = pixel_size(format);
    bytes += row_start(&image, y) * size;
    for (uint32_t x = 0; x < image.width; x += LANES) {
        uint8_t *at = bytes + pair_start(&image, x) * size;
        const Words rows[2] = {pair->vectors[x / LANES][swapped],
                               pair->vectors[x / LANES][!swapped]};
        Words stored[2] = {rows[0], rows[1]};
        if (image.tiled)
            merge_rows(rows, stored);
        store_colours(at, format, stored[0]);
        store_colours(at + pair_gap(&image) * size, format, stored[1]);
    }
}

ALWAYS_INLINE Words average(Words a, Words b)
{
    return (a & b) + ((a ^ b) >> 1 & 0x7f7f7f7f);
}

ALWAYS_INLINE Words halve(Words left, Words right)
{
#if LANES == 8
    return average(__builtin_shufflevector(left, right, 0, 2, 4, 6, 8, 10, 12, 14),
                   __builtin_shufflevector(left, right, 1, 3, 5, 7, 9, 11, 13, 15));
#else
    return average(__builtin_shufflevector(left, right, 0, 2, 4, 6),
                   __builtin_shufflevector(left, right, 1, 3, 5, 7));
#endif
}

static void read_narrowed(const Transfer *transfer, const uint8_t *from, uint32_t y, RowPair *pair)
{
    uint32_t width = transfer->to.width << transfer->halves_x;
    WITH_FORMAT(format, transfer->from.format,
                read_rows(transfer->from, format, from, y, width, pair));
    for (uint32_t i = 0; i < transfer->to.width / LANES && transfer->halves_x; i++) {
        for (unsigned row = 0; row < 2; row++)
            pair->vectors[i][row] = halve(pair->vectors[2 * i][row], pair->vectors[2 * i + 1][row]);
    }
}

void transfer_rows(const Transfer *transfer, const uint8_t *from, uint8_t *to, uint32_t top,
                   uint32_t bottom)
{
    for (uint32_t y = top; y < bottom; y += 2) {
        uint32_t source_y = (transfer->flips ? transfer->to.height - 2 - y : y)
                            << transfer->halves_y;
        RowPair pair, next;
        read_narrowed(transfer, from, source_y, &pair);
        if (transfer->halves_y) {
            read_narrowed(transfer, from, source_y + 2, &next);
            for (uint32_t i = 0; i < transfer->to.width / LANES; i++) {
                pair.vectors[i][0] = average(pair.vectors[i][0], pair.vectors[i][1]);
                pair.vectors[i][1] = average(next.vectors[i][0], next.vectors[i][1]);
            }
        }
        WITH_FORMAT(format, transfer->to.format,
                    write_rows(transfer->to, format, to, y, &pair, transfer->flips));
    }
}

ALWAYS_INLINE void scan_format(const Scanout scanout, PixelFormat format, uint8_t *rgb,
                               size_t row_size)
{
    for (uint32_t y = 0; y < scanout.height; y += LANES) {
        for (uint32_t x = 0; x < scanout.width; x += LANES) {
            Words square[LANES];
            for (unsigned i = 0; i < LANES; i++) {
                const uint8_t *at = scanout.pixels + y * pixel_size(format) +
                                    (size_t)((x + i) << scanout.halves) * scanout.stride;
                square[i] = load_colours(at, format);
                if (scanout.halves)
                    square[i] = average(square[i], load_colours(at + scanout.stride, format));
            }
            transpose(square);
            for (unsigned i = 0; i < LANES; i++)
                store_packed(rgb + (scanout.height - 1 - y - i) * row_size + 3 * x, 3,
                             swap_bytes(square[i]));
        }
    }
}

void scan_out(const Scanout *scanout, uint8_t *rgb, size_t row_size)
{
    WITH_FORMAT(format, scanout->format, scan_format(*scanout, format, rgb, row_size));
}
