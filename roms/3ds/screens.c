/* Draws on the screens, directly and through GX. */
#include "roms/3ds/check.h"

#define VRAM 0x1f000000

static const u32 pixel_sizes[] = {4, 3, 2, 2, 2};
static const u32 colours[][3] = {
    [RGBA8] = {0xff0000ff, 0x00ff00ff, 0x0000ffff},
    [BGR8] = {0xff0000, 0x00ff00, 0x0000ff},
    [RGB565] = {0xf800, 0x07e0, 0x001f},
    [RGB5A1] = {0xf801, 0x07c1, 0x003f},
    [RGBA4] = {0xf00f, 0x0f0f, 0x00ff},
};

/* Red at the top left, green at the top right and blue at the bottom left of each screen. */
DEFINE_PART(corners)
{
    u32 format = strtoul(arguments[0], NULL, 0);
    u32 size = pixel_sizes[format];
    gfxInitDefault();
    for (int screen = TOP_SCREEN; screen <= BOTTOM_SCREEN; screen++) {
        u32 width = screen == TOP_SCREEN ? 400 : 320;
        const u32 places[] = {239, width * 240 - 1, 0};
        u8 *pixels = linearAlloc(width * 240 * size);
        for (int i = 0; i < 3; i++)
            memcpy(pixels + places[i] * size, &colours[format][i], size);
        gfx_present(screen, pixels, format, size);
    }
    gfxExit();
}

DEFINE_PART(engines)
{
    const u32 size = 16 << 16 | 16;
    u32 *from = linearAlloc(1024);
    u32 *to = linearAlloc(1024);
    const u32 *vram = (const u32 *)VRAM;
    for (u32 i = 0; i < 256; i++)
        from[i] = i << 24 | 0xff;
    gfxInitDefault();

    gx_run((u32[8]){2, VRAM, 0x112233, VRAM + 24, 0, 0, 0, 0x101}, FILL_DONE);
    CHECK(vram[0] == 0x33112233 && vram[5] == 0x11223311 && vram[6] == 0);
    gx_run((u32[8]){2, 0, 0, 0, VRAM, 0xabcd, VRAM + 8, 1 << 16}, FILL_DONE + 1);
    EQUAL(vram[1], 0xabcdabcd);

    gx_run((u32[8]){0, (u32)from, VRAM, 1024}, DMA_DONE);
    OK(memcmp(from, vram, 1024));

    /* Into tiles, and out again upside down. */
    gx_run((u32[8]){3, (u32)from, VRAM, size, size, 2}, TRANSFER_DONE);
    CHECK(vram[2] == from[16] && vram[4] == from[2] && vram[64] == from[8] &&
          vram[128] == from[128]);
    gx_run((u32[8]){3, VRAM, (u32)to, size, size, 1}, TRANSFER_DONE);
    CHECK(to[0] == from[240] && to[255] == from[15]);
    /* To half the size, and to 16 bits. */
    gx_run((u32[8]){3, VRAM, (u32)to, size, size, 2 << 24}, TRANSFER_DONE);
    EQUAL(to[1], (2 + 3 + 18 + 19) / 4 << 24 | 0xff);
    gx_run((u32[8]){3, VRAM, (u32)to, size, size, RGB565 << 12}, TRANSFER_DONE);
    EQUAL(((u16 *)to)[255], 0xf800);

    /* Lines of 16 bytes, with 32 between. */
    gx_run((u32[8]){4, (u32)from, (u32)to, 48, 2 << 16 | 1, 0, 8}, TRANSFER_DONE);
    CHECK(to[3] == from[3] && to[4] == from[12] && to[8] == from[24]);
    gfxExit();
}

/* Finds a letter as libctru does, and prints its cell. */
DEFINE_PART(font)
{
    OK(request(apt_session, 0x44, WORDS(), WORDS()));
    const u32 *header = (const u32 *)(reply_word(2) + 0x80);
    OK(SVC_RESULT(SVC_MAP_MEMORY_BLOCK, reply_word(4), 0, 1, 0x10000000));
    const u16 *map = (const u16 *)header[11];
    u32 code = strtoul(arguments[0], NULL, 0);
    while (code > map[1])
        map = ((const u16 *const *)map)[2];
    u32 glyph = map[6] + code - map[0];
    const u32 *sheets = (const u32 *)header[9];
    const u8 *sheet = (const u8 *)sheets[5] + glyph / 5 * sheets[1];
    u32 width = ((const u8 *)header[10])[8 + 3 * glyph + 1];
    for (u32 y = 1; y <= 30; y++) {
        for (u32 x = glyph % 5 * 25 + 1, end = x + width; x < end; x++) {
            u32 index = y / 8 * 1024 + x / 8 * 64;
            for (int bit = 0; bit < 3; bit++)
                index |= (x >> bit & 1) << 2 * bit | (y >> bit & 1) << (2 * bit + 1);
            putchar(sheet[index / 2] >> index % 2 * 4 & 8 ? '#' : '.');
        }
        puts("");
    }
}

/* These stand in for citro2d's, with its structures. */

typedef struct TextBuffer {
    u32 reserved[2], glyphs;
} TextBuffer;

typedef struct Text {
    TextBuffer *buffer;
    u32 begin, end, width, lines;
} Text;

__attribute__((noipa)) void C2D_TextParse(Text *text, TextBuffer *buffer, const char *string)
{
    *text = (Text){buffer, buffer->glyphs, buffer->glyphs + strlen(string), 0, 1};
    buffer->glyphs = text->end;
}

__attribute__((noipa)) void C2D_DrawText(const Text *text)
{
    (void)text;
}

/* It prepares both texts at once, but draws the second only after A is pressed. */
DEFINE_PART(drawn_text)
{
    TextBuffer buffer = {0};
    Text texts[2];
    C2D_TextParse(&texts[0], &buffer, "Press A");
    C2D_TextParse(&texts[1], &buffer, "Game over");
    gfxInitDefault();
    for (bool pressed = false;; gspWaitForVBlank()) {
        pressed |= pad_scan().held & KEY_A;
        C2D_DrawText(&texts[pressed]);
    }
}

RUN_PARTS(PART(drawn_text), PART(corners), PART(engines), PART(font))
