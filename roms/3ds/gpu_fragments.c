/* Checks how the GPU colours fragments, tests them and merges them into the target. */
#include "roms/3ds/gpu_stages.h"

/* Colours. */

DEFINE_PART(combiners)
{
    /* Of the vertex's 0x80ff4020, the constant 0x40c08010 and the buffer's 0xff800040. */
    static const u32 expected[] = {0x80ff4020, 0x20c02002, 0xc0ffc030, 0x40ff4000, 0x80e08014,
                                   0x403f0010, 0x7f7f7f00, 0x7f7f7f7f, 0xffff2042, 0xc080000c};
    start();
    put(combiner(1) + 3, 0x1080c040);
    put(0xfd, 0x400080ff);
    for (u32 operation = 0; operation < COUNT(expected); operation++) {
        u32 ignored = operation == DOT3_RGB ? 0xff : 0;
        combine(1, operation, FROM_VERTEX, FROM_CONSTANT, FROM_BUFFER);
        NEAR(over(0x80ff4020, 0) & ~ignored, expected[operation]);
    }
    combine(1, REPLACE, FROM_VERTEX, 0, 0);
    put(combiner(1) + 1, 5 << 12 | 0xd);
    EQUAL(over(0x10203040, 0), 0xcfcfcfdf); /* one minus blue, and one minus green */
    put(combiner(1) + 1, 2 << 12 | 2);
    put(combiner(1) + 4, 2 << 16 | 1);
    EQUAL(over(0x10203040, 0), 0x80808040);
    /* The first stage puts its colour in the buffer, but not its alpha. */
    put(0xe0, 1 << 8);
    combine(1, REPLACE, FROM_CONSTANT, 0, 0);
    combine(2, REPLACE, FROM_BUFFER, 0, 0);
    EQUAL(over(0x10203099, 0), 0x10203040);
}

static void set_light_table(u32 table, u32 value, u32 step)
{
    put(0x1c5, table << 8);
    for (u32 i = 0; i < 256; i++)
        put(0x1c8, (value + step * i) | step / 2 << 12);
}

DEFINE_PART(lighting)
{
    start();
    combine(0, REPLACE, FROM_DIFFUSE, 0, 0);
    /* L.N is 0.8. */
    set_light(3, 0, 4, 0x100000, 0xc8c800, 0xff8000);
    put(0x1c0, 5);
    NEAR(over(0, 0), 0xb0a005ff);
    /* A quarter turn about y makes the normal x, and L.N 0.6. */
    set_quad(0, 0.5F);
    for (int i = 0; i < 4; i++)
        vertices[i].quaternion[1] = vertices[i].quaternion[3] = i & 1 ? -0.7071F : 0.7071F;
    draw_strip();
    NEAR(pixel(7, 9), 0x887805ff);
    /* A spot table of one half, and then a distance table of one half too. */
    set_light_table(8, 0x800, 0);
    put(0x1c4, ~0x100U);
    NEAR(over(0, 0), 0x585005ff);
    set_light_table(16, 0x800, 0);
    put(0x1c4, ~0x1000100U);
    NEAR(over(0, 0), 0x2c2805ff);

    /* D0 is the identity of N.H, which is 0.949, and then halved. The Fresnel table gives alpha. */
    combine(0, REPLACE, FROM_SPECULAR, 0, 0);
    set_light_table(0, 0, 16);
    set_light_table(3, 0x400, 0);
    put(0x1c4, ~0x90000U);
    put(0x1c3, 0x80000488);
    NEAR(over(0, 0), 0xf2790040);
    put(0x1d2, 7);
    NEAR(over(0, 0), 0x793d0040);

    /* A normal map whose texels point along x. */
    combine(0, REPLACE, FROM_DIFFUSE, 0, 0);
    for (u32 i = 0; i < 64; i++)
        texels[i] = 0xff8080ff;
    bind_texture(texels, 8, 8, 0, 0);
    put(0x1c3, 0xd0000480);
    NEAR(over(0, 0), 0x887805ff);
}

DEFINE_PART(fog)
{
    start();
    put(0xe6, 0);
    for (u32 i = 0; i < 128; i++)
        put(0xe8, (2047 - 16 * i) << 13 | (-16 & 0x1fff));
    put(0xe1, 0xff0000);
    for (u32 flipped = 0; flipped < 2; flipped++) {
        put(0xe0, flipped << 16 | 5);
        set_quad(RED, 0.25F);
        draw_strip();
        NEAR(pixel(5, 9), flipped ? 0x4000bfff : 0xbf0040ff);
    }
}

DEFINE_PART(shadows)
{
    start();
    u8 *map = VRAM + 0x4000;
    fill(map, 256, ~0U);
    set_target(map, depths, 8, 8);
    put(0x100, 0xe40103);
    put(0x130, F16(1));
    set_quad(0, 0.5F);
    draw_arrays(TRIANGLES, 0, 3);
    finish();

    put(0x100, 0xe40100);
    set_target(colours, depths, SIZE, SIZE);
    bind_texture(map, 8, 8, 0, 2 << 28 | 1 << 20);
    put(0x8b, 1);
    set_light(0, 0, 1, 0x202020, 0x808080, 0);
    put(0x1c3, 0x80010481);
    put(0x1c4, ~1U);
    combine(0, REPLACE, FROM_DIFFUSE, 0, 0);
    EQUAL(texel_at(0.1F, 0.1F, 0.75F), 0x202020ff);
    EQUAL(texel_at(0.1F, 0.1F, 0.25F), 0xa0a0a0ff);
    EQUAL(texel_at(0.9F, 0.9F, 0.75F), 0xa0a0a0ff);
}

/* Tests and merging. */

DEFINE_PART(alpha_and_depth)
{
    /* Whether a value that is less, equal and greater passes. */
    static const char outcomes[8][4] = {"---", "+++", "-+-", "+-+", "+--", "++-", "--+", "-++"};
    start();
    for (u32 function = 0; function < 8; function++) {
        for (u32 i = 0; i < 3; i++) {
            bool passes = outcomes[function][i] == '+';
            put(0x104, 0x80 << 8 | function << 4 | 1);
            put(0x107, WRITE_COLOUR);
            EQUAL(over(0x7f + i, 0) != 0, passes);
            put(0x104, 0);
            put(0x107, WRITE_COLOUR | WRITE_DEPTH | function << 4 | 1);
            fill(depths, BYTES, 0x55800000 - i);
            EQUAL(over(RED, 0) != 0, passes);
            EQUAL(depths[9], passes ? 0x557fffff : 0x55800000 - i);
        }
    }
    /* Half of the range is 0x7fff in 16 bits, and the map's scale and offset make that 0.375. */
    put(0x107, WRITE_DEPTH);
    put(0x116, 0);
    EQUAL(over(RED, 0), 0);
    EQUAL(depths[0], 0x7fff7fff);
    put(0x116, 2);
    put(0x4d, F24(-0.25F));
    put(0x4e, F24(0.25F));
    over(RED, 0);
    EQUAL(depths[0], 0xff5fffff);
}

DEFINE_PART(stencil)
{
    static const u8 from_255[8] = {255, 0, 0x35, 255, 254, 0, 0, 254};
    start();
    for (u32 operation = 0; operation < 8; operation++) {
        /* Failing the stencil test, failing the depth test, and passing both. */
        for (u32 outcome = 0; outcome < 3; outcome++) {
            fill(depths, BYTES, 0xff000000);
            put(0x105, 0xff35ff01 | (outcome == 0 ? GREATER : LESS) << 4);
            put(0x106, operation << 4 * outcome);
            put(0x107, WRITE_COLOUR | (outcome == 1 ? NEVER : ALWAYS) << 4 | 1);
            EQUAL(over(RED, 0), outcome == 2 ? RED : 0);
            EQUAL(depths[3] >> 24, from_255[operation]);
        }
    }
    /* Only the low four bits are compared, and only the high four written. */
    fill(depths, BYTES, 0xa5000000);
    put(0x105, 0x0f35f001 | EQUAL_TO << 4);
    put(0x106, 1 << 8);
    EQUAL(over(RED, 0), RED);
    EQUAL(depths[3] >> 24, 0x05);
}

DEFINE_PART(blending)
{
    const u32 source = 0xff804080, target = 0x40c0ff40;
    /* The source times each factor, with a constant of 0x8000ffc0. */
    static const u32 by_factor[] = {0,          0xff804080, 0xff401040, 0x00403040, 0x40604020,
                                    0xbf200060, 0x80402040, 0x7f402040, 0x40201020, 0xbf603060,
                                    0x80004060, 0x7f800020, 0xc0603060, 0x3f201020, 0x80402080};
    static const u32 by_equation[] = {0xffffffc0, 0xbf000040, 0x0040bf00, 0x40804040, 0xffc0ff80};
    const u32 s = source, d = target;
    const u32 by_logic[] = {0,        s & d, s & ~d,   s,     ~0U,      ~s,     d,      ~d,
                            ~(s & d), s | d, ~(s | d), s ^ d, ~(s ^ d), ~s & d, s | ~d, ~s | d};
    start();
    put(0x103, 0xc0ff0080);
    for (u32 i = 0; i < COUNT(by_factor); i++) {
        put(0x101, i * 0x01010000);
        NEAR(over(source, target), by_factor[i]);
    }
    for (u32 i = 0; i < COUNT(by_equation); i++) {
        put(0x101, 0x11110000 | i * 0x101);
        EQUAL(over(source, target), by_equation[i]);
    }
    put(0x101, BLEND_ALPHA);
    NEAR(over(source, target), 0xa0a09f60);
    put(0x100, 0xe40000);
    for (u32 i = 0; i < COUNT(by_logic); i++) {
        put(0x102, i);
        EQUAL(over(source, target), by_logic[i]);
    }
    put(0x102, 3);
    put(0x107, 0x500);
    EQUAL(over(source, target), 0xffc04040);
}

DEFINE_PART(colour_formats)
{
    static const u32 expected[] = {0x40ff8040, 0xfc11fc11, 0xfc08fc08, 0xf848f848};
    start();
    for (u32 format = 1; format <= 4; format++) {
        put(0x117, format << 16 | (format == 1));
        over(0xff804080, 0);
        EQUAL(colours[0], expected[format - 1]);
    }
}

DEFINE_PART(large_tiles)
{
    start();
    u32 *rows = (u32 *)(VRAM + 0x4000);
    fill(colours, 32 * 32 * 4, BLUE);
    set_target(colours, depths, 32, 32);
    put(0x11b, 1);
    set_quad(RED, 0.5F);
    draw_arrays(TRIANGLES, 0, 3);
    finish();
    gx_run((u32[8]){3, (u32)colours, (u32)rows, 32 << 16 | 32, 32 << 16 | 32, 1 << 16},
           TRANSFER_DONE);
    EQUAL(rows[30 * 32 + 1], RED);
    EQUAL(rows[1 * 32 + 30], BLUE);
}

RUN_PARTS(PART(combiners), PART(lighting), PART(fog), PART(shadows), PART(alpha_and_depth),
          PART(stencil), PART(blending), PART(colour_formats), PART(large_tiles))
