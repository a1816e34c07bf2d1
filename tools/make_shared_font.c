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
    LABEL_EM_PIXELS = 17,
    BUTTON_MIDDLE = 15,
    SHEET_WIDTH = 128,
    SHEET_HEIGHT = 32,
    SHEET_SIZE = SHEET_WIDTH * SHEET_HEIGHT / 2,
    CELLS_PER_SHEET = 5,
    FORMAT_ALPHA_4 = 11,
    FONT_OFFSET = 0x80,
    SHEETS_OFFSET = 0x100,
    FONT_LOADED = 2,
};

/* Latin, Greek, Cyrillic, punctuation, currencies, arrows, shapes and the buttons. */
static const struct {
    unsigned first, last;
} ranges[] = {{0x20, 0x7e},     {0xa0, 0x17f},    {0x384, 0x3ce},   {0x400, 0x45f},
              {0x2010, 0x203a}, {0x20ac, 0x20ac}, {0x2190, 0x2193}, {0x25a0, 0x25cf},
              {0x2605, 0x2606}, {0xe000, 0xe006}, {0xe073, 0xe073}, {0xe077, 0xe07e}};

enum {
    UP = 1,
    DOWN = 2,
    LEFT = 4,
    RIGHT = 8
};

typedef struct Icon {
    unsigned code;
    enum {
        ROUND,
        SHOULDER,
        PAD
    } shape;
    int label;
    unsigned arms;
} Icon;

/* After A, B, X, Y, L, R and the D-pad come HOME, the circle pad, power and the directions. */
static const Icon buttons[] = {
    {0xe000, ROUND, .label = 'A'},    {0xe001, ROUND, .label = 'B'},
    {0xe002, ROUND, .label = 'X'},    {0xe003, ROUND, .label = 'Y'},
    {0xe004, SHOULDER, .label = 'L'}, {0xe005, SHOULDER, .label = 'R'},
    {0xe006, PAD, .arms = 0},         {0xe073, SHOULDER, .label = 0x2302},
    {0xe077, ROUND, .label = 0x25cb}, {0xe078, ROUND, .label = '|'},
    {0xe079, PAD, .arms = UP},        {0xe07a, PAD, .arms = DOWN},
    {0xe07b, PAD, .arms = LEFT},      {0xe07c, PAD, .arms = RIGHT},
    {0xe07d, PAD, .arms = UP | DOWN}, {0xe07e, PAD, .arms = LEFT | RIGHT},
};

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

static void put_pixel(unsigned index, int x, int y, unsigned coverage)
{
    uint8_t *sheet = block + SHEETS_OFFSET + index / CELLS_PER_SHEET * SHEET_SIZE;
    uint32_t pixel =
        tiled_index(index % CELLS_PER_SHEET * (CELL_WIDTH + 1) + 1 + x, y + 1, SHEET_WIDTH);
    sheet[pixel / 2] |= coverage >> 4 << pixel % 2 * 4;
}

/* Draws the glyph into its cell, and adds its left margin, its width and its advance. */
static void add_glyph(const stbtt_fontinfo *font, unsigned code, unsigned index)
{
    float scale = stbtt_ScaleForMappingEmToPixels(font, EM_PIXELS);
    int width, height, left, top, advance;
    uint8_t *coverage =
        stbtt_GetCodepointBitmap(font, scale, scale, (int)code, &width, &height, &left, &top);
    stbtt_GetCodepointHMetrics(font, (int)code, &advance, NULL);
    for (int y = 0; y < height; y++) {
        int row = BASELINE + top + y;
        for (int x = 0; x < width && x < CELL_WIDTH && row >= 0 && row < CELL_HEIGHT; x++)
            put_pixel(index, x, row, coverage[y * width + x]);
    }
    stbtt_FreeBitmap(coverage, NULL);
    PUT(uint8_t, left, min_u64(width, CELL_WIDTH), lroundf((float)advance * scale));
}

/* How far a point is outside a rectangle with round corners, whose centre is at 0, 0. */
static float outside_box(float x, float y, float half_width, float half_height, float radius)
{
    x = fabsf(x) - half_width + radius;
    y = fabsf(y) - half_height + radius;
    return hypotf(fmaxf(x, 0), fmaxf(y, 0)) + fminf(fmaxf(x, y), 0) - radius;
}

/* The D-pad is an outline, with the arms in question filled in. */
static float outside_pad(unsigned arms, float x, float y)
{
    float cross = fminf(outside_box(x, y, 11, 4, 1), outside_box(x, y, 4, 11, 1));
    unsigned arm = fabsf(y) > fabsf(x) ? (y < 0 ? UP : DOWN) : (x < 0 ? LEFT : RIGHT);
    return arms & arm && fmaxf(fabsf(x), fabsf(y)) > 4 ? cross : fabsf(cross + 0.75F) - 0.75F;
}

/* A button is a solid shape with its label cut out. */
static void add_button(const stbtt_fontinfo *font, const Icon *button, unsigned index)
{
    float scale = stbtt_ScaleForMappingEmToPixels(font, LABEL_EM_PIXELS);
    int width = 0, height = 0;
    uint8_t *label = button->label ? stbtt_GetCodepointBitmap(font, scale, scale, button->label,
                                                              &width, &height, NULL, NULL)
                                   : NULL;
    for (int y = 0; y < CELL_HEIGHT; y++) {
        for (int x = 0; x < CELL_WIDTH; x++) {
            int from_x = x - CELL_WIDTH / 2, from_y = y - BUTTON_MIDDLE;
            float at_x = (float)from_x + 0.5F, at_y = (float)from_y + 0.5F;
            float outside = button->shape == PAD     ? outside_pad(button->arms, at_x, at_y)
                            : button->shape == ROUND ? outside_box(at_x, at_y, 11, 11, 11)
                                                     : outside_box(at_x, at_y, 11, 9, 4);
            int column = from_x + width / 2, row = from_y + height / 2;
            bool in_label = column >= 0 && column < width && row >= 0 && row < height;
            float ink = fminf(fmaxf(0.5F - outside, 0), 1);
            put_pixel(
                index, x, y,
                (unsigned)(ink * (float)(255 - (in_label ? label[row * width + column] : 0))));
        }
    }
    stbtt_FreeBitmap(label, NULL);
    PUT(uint8_t, 0, CELL_WIDTH, CELL_WIDTH);
}

static void add_character(const stbtt_fontinfo *font, unsigned code, unsigned index)
{
    for (size_t i = 0; i < COUNT_OF(buttons); i++) {
        if (buttons[i].code == code) {
            add_button(font, &buttons[i], index);
            return;
        }
    }
    add_glyph(font, code, index);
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
            add_character(font, code, index++);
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
