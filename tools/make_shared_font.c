/*
 * Turns a TrueType font into the 3DS's shared font, as C source.
 *
 * usage: make_shared_font FONT.ttf OUTPUT.c
 *
 * The layout and the sizes are those of the console's own, which drawing libraries rely on. Its
 * pointers are addresses in the program.
 */
#include "hle/horizon/gpu/common/pixels.h"
#include "hle/horizon/horizon.h"
#include "hle/horizon/services/shared_font.h"

#include <math.h>
#include <stb/stb_truetype.h>
#include <stdio.h>
#include <string.h>

enum {
    CELL_WIDTH = 24,
    CELL_HEIGHT = 30,
    BASELINE = 24,
    EM_PIXELS = 23,
    SHEET_WIDTH = 128,
    SHEET_HEIGHT = 32,
    SHEET_SIZE = SHEET_WIDTH * SHEET_HEIGHT / 2,
    CELLS_PER_SHEET = 5,
    FORMAT_ALPHA_4 = 11,
    FONT_OFFSET = 0x80,
    SHEETS_OFFSET = 0x100,
    FONT_LOADED = 2,
};

/* Latin, Greek, Cyrillic, punctuation, currencies, arrows and shapes. */
static const struct {
    unsigned first, last;
} ranges[] = {{0x20, 0x7e},     {0xa0, 0x17f},    {0x384, 0x3ce},
              {0x400, 0x45f},   {0x2010, 0x203a}, {0x20ac, 0x20ac},
              {0x2190, 0x2193}, {0x25a0, 0x25cf}, {0x2605, 0x2606}};

static uint8_t block[SHARED_FONT_BLOCK_SIZE];
static uint32_t length;

static void put(uint32_t value, size_t size)
{
    memcpy(block + length, &value, size);
    length += size;
}

#define PUT(Type, ...)                                                                             \
    for (size_t i_ = 0; i_ < sizeof(Type[]){__VA_ARGS__} / sizeof(Type); i_++)                     \
    put((Type[]){__VA_ARGS__}[i_], sizeof(Type))

/* Returns the address of the section's contents. */
static uint32_t begin_section(const char *tag, uint32_t size)
{
    memcpy(block + length, tag, 4);
    length += 4;
    put(size, 4);
    return SHARED_FONT_ADDRESS + length;
}

/* Draws the glyph into its cell, and adds its left margin, its width and its advance. */
static void add_glyph(const stbtt_fontinfo *font, unsigned code, unsigned index)
{
    float scale = stbtt_ScaleForMappingEmToPixels(font, EM_PIXELS);
    int width, height, left, top, advance;
    uint8_t *coverage =
        stbtt_GetCodepointBitmap(font, scale, scale, (int)code, &width, &height, &left, &top);
    stbtt_GetCodepointHMetrics(font, (int)code, &advance, NULL);
    uint8_t *sheet = block + SHEETS_OFFSET + index / CELLS_PER_SHEET * SHEET_SIZE;
    for (int y = 0; y < height; y++) {
        int row = BASELINE + top + y;
        for (int x = 0; x < width && x < CELL_WIDTH && row >= 0 && row < CELL_HEIGHT; x++) {
            uint32_t pixel = tiled_index(index % CELLS_PER_SHEET * (CELL_WIDTH + 1) + 1 + x,
                                         row + 1, SHEET_WIDTH);
            sheet[pixel / 2] |= coverage[y * width + x] >> 4 << pixel % 2 * 4;
        }
    }
    stbtt_FreeBitmap(coverage, NULL);
    PUT(uint8_t, left, min_u64(width, CELL_WIDTH), lroundf((float)advance * scale));
}

static void build(const stbtt_fontinfo *font)
{
    const uint32_t map_size = 24;
    unsigned glyphs = 0;
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        glyphs += ranges[i].last - ranges[i].first + 1;
    unsigned sheets = (glyphs + CELLS_PER_SHEET - 1) / CELLS_PER_SHEET;

    length = SHEETS_OFFSET + sheets * SHEET_SIZE;
    uint32_t widths = begin_section("CWDH", align_up(16 + 3 * glyphs, 4));
    PUT(uint16_t, 0, glyphs - 1, 0, 0);
    for (unsigned i = 0, index = 0; i < COUNT_OF(ranges); i++) {
        for (unsigned code = ranges[i].first; code <= ranges[i].last; code++)
            add_glyph(font, code, index++);
    }
    length = align_up(length, 4);

    uint32_t maps = SHARED_FONT_ADDRESS + length + 8;
    for (unsigned i = 0, index = 0; i < COUNT_OF(ranges); i++) {
        uint32_t map = begin_section("CMAP", map_size);
        PUT(uint16_t, ranges[i].first, ranges[i].last, 0, 0);
        PUT(uint32_t, i + 1 < COUNT_OF(ranges) ? map + map_size : 0, index);
        index += ranges[i].last - ranges[i].first + 1;
    }

    uint32_t end = length;
    length = 0;
    PUT(uint32_t, FONT_LOADED, 1, end - FONT_OFFSET);
    length = FONT_OFFSET;
    begin_section("CFNU", 0x0014feff); /* the byte order and the header's size */
    PUT(uint32_t, 0x03000000, end - FONT_OFFSET, 3 + COUNT_OF(ranges));
    uint32_t information = begin_section("FINF", 32);
    PUT(uint8_t, 1, CELL_HEIGHT, '?' - ' ', 0, 0, CELL_WIDTH, CELL_WIDTH, 1);
    PUT(uint32_t, information + 32, widths, maps);
    PUT(uint8_t, CELL_HEIGHT, CELL_WIDTH, BASELINE, 0);
    begin_section("TGLP", widths - 8 - SHARED_FONT_ADDRESS - length);
    PUT(uint8_t, CELL_WIDTH, CELL_HEIGHT, BASELINE, CELL_WIDTH);
    PUT(uint32_t, SHEET_SIZE);
    PUT(uint16_t, sheets, FORMAT_ALPHA_4, CELLS_PER_SHEET, 1, SHEET_WIDTH, SHEET_HEIGHT);
    PUT(uint32_t, SHARED_FONT_ADDRESS + SHEETS_OFFSET);
    length = end;
}

int main(int argc, char **argv)
{
    static uint8_t file[16 << 20];
    stbtt_fontinfo font;
    if (argc != 3 || !freopen(argv[1], "rb", stdin) || !fread(file, 1, sizeof file, stdin) ||
        !stbtt_InitFont(&font, file, 0) || !freopen(argv[2], "w", stdout)) {
        (void)fputs("usage: make_shared_font FONT.ttf OUTPUT.c\n", stderr);
        return 1;
    }
    build(&font);
    printf("#include \"hle/horizon/services/shared_font.h\"\n"
           "const uint32_t shared_font_size = %u;\nconst uint8_t shared_font[] = {",
           length);
    for (uint32_t i = 0; i < length; i++)
        printf("%u,%s", block[i], i % 32 == 31 ? "\n" : "");
    printf("};\n");
    return fclose(stdout) != 0;
}
