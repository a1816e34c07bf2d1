/* Checks how the GPU loads vertices, and clips and rasterises triangles. */
#include "roms/3ds/gpu_stages.h"

DEFINE_PART(rasteriser)
{
    start();
    /* Adding shows a pixel that both triangles cover. */
    put(0x101, 0x11110000);
    over(0x10101010, 0);
    EQUAL(count_of(0x10101010), 256);
    put(0x101, BLEND_OFF);

    /* A strip's first triangle is anticlockwise, and so its second counts as that too. */
    put(0x40, 2);
    EQUAL(covered_by(STRIP, 4), 256);
    put(0x40, 1);
    EQUAL(covered_by(STRIP, 4), 0);
    put(0x40, 0);
    /* As a fan, the same corners leave out the quarter on the right. */
    covered_by(FAN, 4);
    CHECK(pixel(8, 1) && pixel(1, 8) && pixel(8, 14) && !pixel(14, 8));

    put(0x66, 2 << 16 | 1);
    put(0x67, 5 << 16 | 3);
    put(0x65, 3);
    EQUAL(covered_by(STRIP, 4), 3 * 4);
    CHECK(pixel(1, 2) && pixel(3, 5));
    put(0x65, 1);
    EQUAL(covered_by(STRIP, 4), 256 - 3 * 4);
    put(0x65, 0);

    put(0x41, F24(2));
    put(0x43, F24(3));
    put(0x68, 1 << 16 | 8);
    EQUAL(covered_by(STRIP, 4), 4 * 6);
    CHECK(pixel(8, 1) && pixel(11, 6));
}

DEFINE_PART(interpolation)
{
    start();
    set_quad(0, 0.5F);
    /* Colours are made absolute and saturated first, so red goes from 0 to 1. */
    vertices[1].colour[0] = vertices[3].colour[0] = -7;
    draw_strip();
    EQUAL(pixel(3, 0) >> 24, 56); /* 255 * 3.5 / 16 */
    EQUAL(pixel(12, 9) >> 24, 199);
    /* With w = 3 on the right, a share t of the way across has (t / 3) / (1 - 2t / 3). */
    for (int i = 1; i < 4; i += 2) {
        for (int c = 0; c < 4; c++)
            vertices[i].position[c] *= 3;
    }
    draw_strip();
    EQUAL(pixel(7, 4) >> 24, 58);
}

DEFINE_PART(clipping)
{
    start();
    set_quad(RED, 0);
    /* z goes from 0.5 to -1.5, and only 0 to -1 is kept. */
    for (int i = 0; i < 4; i++)
        vertices[i].position[2] = i & 1 ? -1.5F : 0.5F;
    EQUAL(covered_by(STRIP, 4), 128);
    CHECK(pixel(4, 0) && pixel(11, 15));

    set_quad(RED, 0.5F);
    for (int i = 0; i < 4; i++) {
        vertices[i].position[0] *= 1e5F;
        vertices[i].position[1] *= 1e4F;
    }
    EQUAL(covered_by(STRIP, 4), 256);
    /* Keeps y >= 0.5. */
    set_quad(RED, 0.5F);
    put(0x47, 1);
    put(0x49, F24(1));
    put(0x4b, F24(-0.5F));
    EQUAL(covered_by(STRIP, 4), 64);
    CHECK(pixel(0, 12));
}

DEFINE_PART(attributes)
{
    /* The position is aligned to two bytes, and the padding to four. */
    typedef struct Packed {
        u8 colour[3];
        int16_t position[2];
        u32 padding;
    } Packed;
    start();
    Packed *packed = (Packed *)texels;
    u16 *indices = (u16 *)(texels + 256);
    for (int i = 0; i < 4; i++) {
        packed[7 + i] = (Packed){{0, 1, 1}, {i & 1 ? 0 : -1, i & 2 ? 1 : -1}, ~0U};
        indices[i] = (u16)(7 + i);
        ((u8 *)indices)[16 + i] = (u8)(10 - i);
    }
    put(0x201, 0x96);
    put(0x202, 4U << 28 | 0x1c << 16);
    put(0x203, physical(packed) - physical(VRAM));
    put(0x204, 0xc01);
    put(0x205, 3U << 28 | sizeof(Packed) << 16);
    /* The missing alpha is 1. */
    for (u32 way = 0; way < 3; way++) {
        fill(colours, BYTES, 0);
        if (way == 0)
            draw_arrays(STRIP, 7, 4);
        else
            draw_elements(STRIP, way == 1 ? indices + 8 : indices, way, 4);
        finish();
        EQUAL(count_of(0x00ffffff), 128);
    }

    put(0x202, 4U << 28 | 0x1e << 16);
    put(0x204, 0xc0c);
    put(0x232, 1);
    put_float24s(0x233, F24(1), F24(0.25F), 0, F24(0.75F));
    draw_arrays(STRIP, 7, 4);
    finish();
    EQUAL(count_of(0xff4000bf), 128);
}

DEFINE_PART(immediate)
{
    start();
    put(0x25e, STRIP << 8);
    put(0x232, 15);
    for (int i = 0; i < 4; i++) {
        put_float24s(0x233, F24(i & 1 ? 1 : -1), F24(i & 2 ? 0 : -1), 0, F24(1));
        for (int attribute = 1; attribute < 5; attribute++)
            put_float24s(0x233, 0, F24(1), 0, F24(1));
    }
    /* The rest of the list is in another buffer. */
    u32 *first = list, *second = linearAlloc(16);
    put(0x238, 16 >> 3);
    put(0x23a, physical(second) >> 3);
    put(0x23c, 1);
    put(0x23c, 1);
    u32 size = 4 * list_length;
    list = second;
    list_length = 0;
    flush(second, end_list());
    gx_run((u32[8]){1, (u32)first, size, [7] = 1}, LIST_DONE);
    EQUAL(count_of(GREEN), 128);
}

RUN_PARTS(PART(rasteriser), PART(interpolation), PART(clipping), PART(attributes), PART(immediate))
