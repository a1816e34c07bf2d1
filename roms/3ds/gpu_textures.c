/* Checks the GPU's texture units. */
#include "roms/3ds/gpu_stages.h"

#define LINEAR 6
#define WRAP(mode) ((mode) << 8 | (mode) << 12)

DEFINE_PART(texture_formats)
{
    /* The texel at x = 1 of the first row in memory, which is the top, from these bytes. */
    static const u8 bytes[] = {0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe};
    static const u32 expected[] = {0xfedcba98, 0xba9876ff, 0x73ce5200, 0x73cba5ff,
                                   0x77665544, 0x76767654, 0x765400ff, 0x323232ff,
                                   0x00000032, 0x33333322, 0x111111ff, 0x00000011};
    start();
    combine(0, REPLACE, FROM_TEXTURE, 0, 0);
    memcpy(texels, bytes, sizeof bytes);
    for (u32 format = 0; format < COUNT(expected); format++) {
        bind_texture(texels, 8, 8, format, 0);
        EQUAL(texel_at(1.5F / 8, 7.5F / 8, 0), expected[format]);
    }

    /* ETC1 with two colours side by side: 0x88, 0x44, 0x22 with table 0, and 0x11s with table 7. */
    texels[0] = 1 << 4 | 1 << 24;
    texels[1] = 0x81412100 | 7 << 2;
    bind_texture(texels, 8, 8, 12, 0x20);
    EQUAL(texel_at(0.5F / 8, 7.5F / 8, 0), 0x8a4624ff); /* + 2 */
    EQUAL(texel_at(1.5F / 8, 7.5F / 8, 0), 0x904c2aff); /* + 8 */
    EQUAL(texel_at(2.5F / 8, 7.5F / 8, 0), 0x000000ff); /* - 47 */
    /* With alpha, and one colour above another that differs from it by -1, 1 and 0. */
    memcpy(texels, (u32[]){0x0c05, 0, 0, 0x87818003}, 16);
    bind_texture(texels, 8, 8, 13, 0);
    EQUAL(texel_at(0.5F / 8, 7.5F / 8, 0), 0x86868655);
    EQUAL(texel_at(0.5F / 8, 5.5F / 8, 0), 0x7d8e86cc);
}

DEFINE_PART(texture_sampling)
{
    start();
    combine(0, REPLACE, FROM_TEXTURE, 0, 0);
    for (u32 i = 0; i < 64; i++)
        texels[tiled(i % 8, 7 - i / 8, 8)] = (i % 8 * 32) << 24 | (i / 8 * 32) << 16 | 0xff;
    bind_texture(texels, 8, 8, 0, 0);
    over(0, 0);
    EQUAL(pixel(5, 15), 0x40e000ff);
    bind_texture(texels, 8, 8, 0, LINEAR);
    over(0, 0);
    EQUAL(pixel(5, 8), 0x487800ff); /* 2.25 and 3.75 texels past the first one's centre */
    const u32 wrapped[] = {0xe00000ff, 0x11223344, 0x40e000ff, 0xa00000ff};
    put(0x81, 0x44332211);
    for (u32 mode = 0; mode < 4; mode++) {
        bind_texture(texels, 8, 8, 0, WRAP(mode));
        EQUAL(texel_at(10.5F / 8, -0.5F / 8, 0), wrapped[mode]);
    }
    bind_texture(texels, 8, 8, 0, 3 << 28);
    EQUAL(texel_at(5.0F / 8, 7.0F / 8, 2), 0x406000ff);

    /* Units 1 and 2, with the first set of coordinates mapped to their own. */
    put(0x52, 0x1f1f0f0e);
    for (u32 unit = 1; unit <= 2; unit++) {
        put(0x8a + 8 * unit, 8 << 16 | 8);
        put(0x8d + 8 * unit, physical(texels) >> 3);
        put(0x80, 0x13000 | 1 << unit);
        combine(0, REPLACE, FROM_TEXTURE + unit, 0, 0);
        EQUAL(texel_at(1.5F / 8, 2.5F / 8, 0), 0x204000ff);
    }
}

DEFINE_PART(mipmaps)
{
    start();
    combine(0, REPLACE, FROM_TEXTURE, 0, 0);
    /* Levels of 32, 16 and 8, in L8. On 16 pixels the second fits. */
    memset(texels, 0x10, 1024);
    memset(texels + 256, 0x50, 256);
    memset(texels + 320, 0xd0, 64);
    const struct {
        u32 levels, mixes, expected;
    } rows[] = {{0, 0, 0x10},
                {2 << 16, 0, 0x50},
                {2 << 16 | 0x100, 0, 0xd0},
                {2 << 16 | 0x1f00, 0, 0x10},
                {2 << 24 | 2 << 16, 0, 0xd0},
                {2 << 16 | 0x40, 1, 0x70}};
    for (u32 i = 0; i < COUNT(rows); i++) {
        bind_texture(texels, 32, 32, 7, rows[i].mixes << 24);
        put(0x84, rows[i].levels);
        EQUAL(over(0, 0) >> 24, rows[i].expected);
    }
}

DEFINE_PART(cube_map)
{
    start();
    combine(0, REPLACE, FROM_TEXTURE, 0, 0);
    bind_texture(texels, 8, 8, 0, 1 << 28);
    for (u32 face = 0; face < 6; face++) {
        for (u32 i = 0; i < 64; i++)
            texels[64 * face + tiled(i % 8, 7 - i / 8, 8)] = face << 24 | i % 8 << 16 | i / 8 << 8;
        put(0x85 + face, physical(texels + 64 * face) >> 3 & (face ? 0x3fffff : ~0U));
    }
    /* The face, the column and the row, by OpenGL's table. */
    EQUAL(texel_at(1, 0.3F, 0.6F), 0x00010200);
    EQUAL(texel_at(-1, 0.3F, 0.6F), 0x01060200);
    EQUAL(texel_at(0.3F, 1, 0.6F), 0x02050600);
    EQUAL(texel_at(0.3F, -1, 0.6F), 0x03050100);
    EQUAL(texel_at(0.3F, 0.6F, 1), 0x04050100);
    EQUAL(texel_at(0.3F, 0.6F, -1), 0x05020100);
}

DEFINE_PART(procedural)
{
    start();
    combine(0, REPLACE, FROM_PROCEDURAL, 0, 0);
    put(0x80, 0x1400);
    /* Both maps are the identity, and the colours run from black to red in two steps. */
    for (u32 table = 2; table <= 3; table++) {
        put(0xaf, table << 8);
        for (u32 i = 0; i < 128; i++)
            put(0xb0, 32 * i | (i == 127 ? 31 : 32) << 12);
    }
    put(0xaf, 4 << 8 | 10);
    put(0xb0, 0x00);
    put(0xb0, 0x80);
    put(0xb0, 0xc0);
    put(0xaf, 5 << 8 | 10);
    put(0xb0, 0x40);
    put(0xb0, 0x20);
    put(0xac, 3 << 11 | 1);
    put(0xad, 10);
    /* Of u = 0.3 and v = 0.4, times 255. */
    const u32 shapes[] = {77, 23, 102, 41, 89, 32, 128, 77, 102};
    for (u32 shape = 0; shape < COUNT(shapes); shape++) {
        put(0xa8, 1 << 14 | shape << 10 | 1 << 3 | 1);
        NEAR(texel_at(0.3F, -0.4F, 0), 77 << 24 | shapes[shape]);
    }
    const u32 repeated[] = {0, 0xc00000ff, 0x40000040, 0xa00000bf, 0xc00000ff};
    for (u32 clamp = 0; clamp < COUNT(repeated); clamp++) {
        put(0xa8, 1 << 14 | clamp);
        NEAR(texel_at(1.25F, 0, 0), repeated[clamp]);
    }
}

DEFINE_PART(procedural_mipmaps)
{
    start();
    combine(0, REPLACE, FROM_PROCEDURAL, 0, 0);
    put(0x80, 0x1400);
    /* Each level has a red of its own. The colour map is all zeros, so a level's first counts. */
    const u8 offsets[] = {0, 0x80, 0xc0, 0xe0, 0xf0, 0xf8, 0xfc};
    for (u32 level = 0; level < COUNT(offsets); level++) {
        put(0xaf, 4 << 8 | offsets[level]);
        put(0xb0, 0x20 * level);
    }
    put(0xad, 0xe0c08000);
    /* 64 colours on 16 pixels make level 2, to which the bias is added. */
    const struct {
        u32 filter, lowest, highest;
        float bias;
        u32 expected;
    } rows[] = {{0, 0, 6, 0, 0},    {2, 0, 6, 0, 0x40},  {2, 0, 1, 0, 0x20},
                {2, 5, 6, 0, 0xa0}, {3, 0, 6, -1, 0x20}, {4, 0, 6, 0.5F, 0x50}};
    for (u32 i = 0; i < COUNT(rows); i++) {
        const u32 bias = F16(rows[i].bias);
        put(0xa8, (bias & 0xff) << 20);
        put(0xac, bias >> 8 << 19 | 64 << 11 | rows[i].highest << 7 | rows[i].lowest << 3 |
                      rows[i].filter);
        EQUAL(over(0, 0) >> 24, rows[i].expected);
    }
}

DEFINE_PART(render_to_texture)
{
    start();
    u8 *texture = VRAM + 0x4000;
    for (u32 round = 0; round < 2; round++) {
        set_quad(round ? BLUE : GREEN, 0.5F);
        fill(texture, 256, RED);
        set_target(texture, depths, 8, 8);
        combine(0, REPLACE, FROM_VERTEX, 0, 0);
        draw_arrays(TRIANGLES, 0, 3);
        set_target(colours, depths, SIZE, SIZE);
        bind_texture(texture, 8, 8, 0, 0);
        combine(0, REPLACE, FROM_TEXTURE, 0, 0);
        draw_strip();
        EQUAL(pixel(1, 1), round ? BLUE : GREEN);
        EQUAL(pixel(14, 14), RED);
    }
}

RUN_PARTS(PART(texture_formats), PART(texture_sampling), PART(mipmaps), PART(cube_map),
          PART(procedural), PART(procedural_mipmaps), PART(render_to_texture))
