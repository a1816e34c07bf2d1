/* The fourteen texture formats. */
#include "hle/horizon/gpu/texture/decode.h"

#include "hle/horizon/gpu/common/colours.h"

enum {
    TILE_TEXELS = TILE_SIZE * TILE_SIZE
};

static Colour grey(uint32_t level, uint32_t alpha)
{
    return level * 0x01010100 | alpha;
}

static uint32_t clamp_channel(int value)
{
    return value < 0 ? 0 : value > 255 ? 255 : (uint32_t)value;
}

/* The colour that the texels of one half of an ETC1 block are lighter or darker than. */
static int etc1_base(uint32_t header, unsigned half, unsigned channel)
{
    unsigned shift = 24 - 8 * channel;
    if (!(header & 2))
        return (int)field(header, shift + (half ? 0 : 4), 4) * 17;
    int value =
        ((int)field(header, shift + 3, 5) + (half ? signed_field(header, shift, 3) : 0)) & 31;
    return value << 3 | value >> 2;
}

/* A block of 4 by 4, as OES_compressed_ETC1_RGB8_texture has it but for the order of its bytes. */
static void decode_etc1(const uint8_t *block, uint64_t alphas, Colour *texels)
{
    static const uint8_t modifiers[8][2] = {{2, 8},   {5, 17},  {9, 29},   {13, 42},
                                            {18, 60}, {24, 80}, {33, 106}, {47, 183}};
    uint32_t selectors, header;
    memcpy(&selectors, block, sizeof selectors);
    memcpy(&header, block + 4, sizeof header);
    Colour palette[2][4] = {{0}};
    for (unsigned half = 0; half < 2; half++) {
        const uint8_t *steps = modifiers[field(header, half ? 2 : 5, 3)];
        for (unsigned channel = RED; channel <= BLUE; channel++) {
            int base = etc1_base(header, half, channel);
            for (unsigned i = 0; i < 4; i++)
                palette[half][i] |= clamp_channel(base + (i & 2 ? -1 : 1) * steps[i & 1])
                                    << (24 - 8 * channel);
        }
    }
    for (unsigned i = 0; i < 16; i++) {
        unsigned x = i / 4;
        unsigned y = i % 4;
        unsigned choice = field(selectors, i, 1) | field(selectors, 16 + i, 1) << 1;
        texels[tiled_index(x, y, TILE_SIZE)] =
            palette[(header & 1 ? y : x) / 2][choice] | (alphas >> 4 * i & 15) * 17;
    }
}

ALWAYS_INLINE void decode_pixels(const uint8_t *bytes, PixelFormat format, Colour *tile)
{
    for (unsigned i = 0; i < TILE_TEXELS; i += LANES)
        store_packed((uint8_t *)&tile[i], 4, load_colours(bytes + i * pixel_size(format), format));
}

#define EACH_TEXEL(expression)                                                                     \
    for (unsigned i = 0; i < TILE_TEXELS; i++)                                                     \
    tile[i] = (expression)

/* The texels stay in the tile's own order. */
static void decode_tile(TextureFormat format, const uint8_t *bytes, Colour *tile)
{
    static const PixelFormat pixel_formats[] = {PIXEL_RGBA8, PIXEL_RGB8, PIXEL_RGB5A1, PIXEL_RGB565,
                                                PIXEL_RGBA4};
    switch (format) {
    case TEXTURE_LA8:
        EACH_TEXEL(grey(bytes[2 * i + 1], bytes[2 * i]));
        break;
    case TEXTURE_HILO8:
        EACH_TEXEL((Colour)bytes[2 * i + 1] << 24 | bytes[2 * i] << 16 | 0xff);
        break;
    case TEXTURE_L8:
        EACH_TEXEL(grey(bytes[i], 0xff));
        break;
    case TEXTURE_A8:
        EACH_TEXEL(bytes[i]);
        break;
    case TEXTURE_LA4:
        EACH_TEXEL(grey((bytes[i] >> 4) * 17, (bytes[i] & 15) * 17));
        break;
    case TEXTURE_L4:
        EACH_TEXEL(grey(field(bytes[i / 2], i % 2 * 4, 4) * 17, 0xff));
        break;
    case TEXTURE_A4:
        EACH_TEXEL(field(bytes[i / 2], i % 2 * 4, 4) * 17);
        break;
    case TEXTURE_ETC1:
    case TEXTURE_ETC1A4:
        for (unsigned block = 0; block < 4; block++, bytes += 8) {
            uint64_t alphas = UINT64_MAX;
            if (format == TEXTURE_ETC1A4) {
                memcpy(&alphas, bytes, sizeof alphas);
                bytes += sizeof alphas;
            }
            decode_etc1(bytes, alphas, tile + 16 * block);
        }
        break;
    default:
        WITH_FORMAT(constant, pixel_formats[format], decode_pixels(bytes, constant, tile));
    }
}

/* `corner` is where the tile's lowest left texel goes. */
ALWAYS_INLINE void store_columns(const Colour *tile, Colour *corner, uint32_t height)
{
    for (uint32_t x = 0; x < TILE_SIZE; x += LANES) {
        for (uint32_t y = 0; y < TILE_SIZE; y += LANES) {
            Words square[LANES], rows[2];
            for (uint32_t i = 0; i < LANES; i += 2) {
                const Colour *left = &tile[tiled_index(x, y + i, TILE_SIZE)];
                const Colour *right = &tile[tiled_index(x + LANES / 2, y + i, TILE_SIZE)];
                separate_rows(load_packed((const uint8_t *)left, 4),
                              load_packed((const uint8_t *)right, 4), rows);
                square[LANES - 1 - i] = rows[0];
                square[LANES - 2 - i] = rows[1];
            }
            transpose(square);
            for (uint32_t i = 0; i < LANES; i++)
                store_packed((uint8_t *)&corner[(x + i) * height + TILE_SIZE - LANES - y], 4,
                             square[i]);
        }
    }
}

void decode_texture(const TextureLayout *layout, const uint8_t *bytes, Colour *texels)
{
    const size_t bits = texel_bits(layout->format);
    for (unsigned level = 0; level < layout->levels; level++) {
        uint32_t width = layout->width >> level;
        uint32_t height = layout->height >> level;
        for (uint32_t left = 0; left < width; left += TILE_SIZE) {
            for (uint32_t top = 0; top < height; top += TILE_SIZE) {
                Colour tile[TILE_TEXELS];
                decode_tile(layout->format, bytes + tiled_index(left, top, width) * bits / 8, tile);
                store_columns(tile, texels + left * height + (height - TILE_SIZE - top), height);
            }
        }
        bytes += width * height * bits / 8;
        texels += width * height;
    }
}
