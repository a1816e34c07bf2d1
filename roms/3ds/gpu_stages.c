/*
 * Draws with each stage of the GPU, reads the pixels back, and checks them against values worked
 * out from 3dbrew and GBATEK. Colours are 0xRRGGBBAA, and y counts up.
 */
#include "roms/3ds/pica.h"

enum {
    SIZE = 16,
    BYTES = SIZE * SIZE * 4
};

#define RED 0xff0000ff
#define GREEN 0x00ff00ff
#define BLUE 0x0000ffff
#define WHITE 0xffffffff

static u32 *const colours = (u32 *)VRAM, *const depths = (u32 *)(VRAM + 0x2000);
static Vertex *vertices;
static u32 *texels;

static void start(void)
{
    gpu_init();
    vertices = linearAlloc(64 * sizeof *vertices);
    texels = linearAlloc(4096);
    set_target(colours, depths, SIZE, SIZE);
    use_vertices(vertices);
}

static void set_colour(Vertex *vertex, u32 colour)
{
    for (int c = 0; c < 4; c++)
        vertex->colour[c] = (float)(colour >> (24 - 8 * c) & 0xff) / 255;
}

/* The whole target as a strip, with the whole texture on it. */
static void set_quad(u32 colour, float depth)
{
    for (int i = 0; i < 4; i++) {
        float u = (float)(i & 1), v = (float)(i >> 1);
        vertices[i] =
            (Vertex){{2 * u - 1, 2 * v - 1, -depth, 1}, {0}, {u, v}, {0, 0, 0, 1}, {0, 0, 1}};
        set_colour(&vertices[i], colour);
    }
}

static void finish(void)
{
    flush(vertices, 64 * sizeof *vertices);
    flush(texels, 4096);
    run_list();
}

static void draw_strip(void)
{
    draw_arrays(STRIP, 0, 4);
    finish();
}

static u32 pixel(u32 x, u32 y)
{
    return colours[tiled(x, SIZE - 1 - y, SIZE)];
}

/* Draws a flat colour over another, and returns the result. */
static u32 over(u32 colour, u32 background)
{
    fill(colours, BYTES, background);
    set_quad(colour, 0.5F);
    draw_strip();
    return pixel(5, 9);
}

static u32 count_of(u32 colour)
{
    u32 count = 0;
    for (u32 i = 0; i < SIZE * SIZE; i++)
        count += colours[i] == colour;
    return count;
}

/* Where the documents do not say how a console rounds. */
static u32 snap(u32 actual, u32 expected)
{
    for (int shift = 0; shift < 32; shift += 8) {
        if (abs((int)(actual >> shift & 0xff) - (int)(expected >> shift & 0xff)) > 2)
            return actual;
    }
    return expected;
}

#define NEAR(actual, expected) EQUAL(snap(actual, expected), expected)

static u32 covered_by(u32 primitive, u32 count)
{
    fill(colours, BYTES, 0);
    draw_arrays(primitive, 0, count);
    finish();
    return SIZE * SIZE - count_of(0);
}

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

/* Runs instructions that leave a colour in r0. */
#define SHADE(...)                                                                                 \
    (SHADER(VERTEX, __VA_ARGS__, OP(MOV, O(0), V(0), 0), OP(MOV, O(1), R(0), 0), PASS_THE_REST,    \
            PLAIN(END)),                                                                           \
     over(0, 0))

DEFINE_PART(shader_arithmetic)
{
    start();
    set_uniform(VERTEX, 0, 0.5F, 0.25F, 0.125F, 1);
    set_uniform(VERTEX, 1, 0.25F, 0.5F, 1, 0.25F);
    set_uniform(VERTEX, 2, -2, 1.75F, 0.75F, 3);
    set_uniform(VERTEX, 3, 16, 0, 0, 0);
    set_uniform(VERTEX, 4, 1.5F, 0, 0, 0);
#define WITH_C1(instruction) SHADE(OP(MOV, R(1), C(1), 0), instruction)
    EQUAL(WITH_C1(OP(ADD, R(0), C(0), R(1))), 0xbfbfffff);
    EQUAL(WITH_C1(OP(MUL, R(0), C(0), R(1))), 0x20202040);
    EQUAL(WITH_C1(OP(DP3, R(0), C(0), R(1))), 0x60606060);
    EQUAL(WITH_C1(OP(DP4, R(0), C(0), R(1))), 0x9f9f9f9f);
    EQUAL(WITH_C1(OP(DPH, R(0), R(1), R(1))), WHITE);
    EQUAL(WITH_C1(OP(DST, R(0), C(0), R(1))), 0xff202040);
    EQUAL(WITH_C1(OP(SGE, R(0), C(0), R(1))), 0xff0000ff);
    EQUAL(WITH_C1(OP(SLT, R(0), C(0), R(1))), 0x00ffff00);
    EQUAL(WITH_C1(OP(MAX, R(0), C(0), R(1))), 0x8080ffff);
    EQUAL(WITH_C1(OP(MIN, R(0), C(0), R(1))), 0x40402040);
    EQUAL(WITH_C1(MAD(R(0), R(1), C(0), R(1))), 0x609fff80);
    EQUAL(WITH_C1(OP_WITH(NEGATED, ADD, R(0), C(0), R(1))), 0x4040dfbf);
    EQUAL(SHADE(OP_WITH(REVERSED, MOV, R(0), C(0), 0)), 0xff204080);
    EQUAL(SHADE(OP_WITH(TO_Y, MOV, R(0), C(0), 0)), 0x00400000);
    EQUAL(SHADE(OP(FLR, R(0), C(2), 0)), 0xffff00ff);
    EQUAL(SHADE(OP(EX2, R(0), C(2), 0)), 0x40404040);
    EQUAL(SHADE(OP(LG2, R(0), C(4), 0)), 0x95959595); /* 0.585 */
    EQUAL(SHADE(OP(RCP, R(0), C(3), 0)), 0x10101010);
    EQUAL(SHADE(OP(RSQ, R(0), C(3), 0)), 0x40404040);
    EQUAL(SHADE(OP(LITP, R(0), C(2), 0)), 0x00ff00ff);
    /* An index is cut towards zero, and past the last uniform it reads ones. */
    EQUAL(SHADE(OP(MOVA, 0, C(4), 0), OP(MOV, R(0), C(0), 0) | BY_A0_X), 0x4080ff40);
    EQUAL(SHADE(OP(MOVA, 0, C(2), 0), OP(MOV, R(0), C(2), 0) | BY_A0_X), 0x804020ff);
    EQUAL(SHADE(OP(MOVA, 0, C(3), 0), OP(MOV, R(0), C(90), 0) | BY_A0_X), WHITE);
}

DEFINE_PART(shader_flow)
{
    start();
    /* STEP(n) adds 2^n to each channel. */
    for (u32 i = 0; i < 8; i++) {
        float step = (float)(1 << i) / 255;
        set_uniform(VERTEX, i, step, step, step, step);
    }
#define STEP(n) OP(ADD, R(0), C(n), R(0))
#define STEPS(...) (SHADE(__VA_ARGS__) & 0xff)
    put(VERTEX, 1);
    put(VERTEX + 1, 2 << 16 | 1 << 8 | 2);
    EQUAL(STEPS(FLOW(IFU, 0, 2, 1), STEP(0), STEP(1), STEP(2)), 5);
    EQUAL(STEPS(FLOW(IFU, 1, 2, 1), STEP(0), STEP(1), STEP(2)), 6);
    EQUAL(STEPS(FLOW(JMPU, 1, 2, 1), STEP(0), STEP(1)), 2);
    EQUAL(STEPS(FLOW(CALL, 0, 2, 1), STEP(0), STEP(1)), 5);
    EQUAL(STEPS(FLOW(CALLU, 1, 2, 1), STEP(0), STEP(1)), 3);
    EQUAL(STEPS(FLOW(LOOP, 0, 1, 0), STEP(0) | BY_LOOP), 2 + 8 + 32);
    EQUAL(STEPS(FLOW(LOOP, 0, 3, 0), STEP(0), PLAIN(BREAK), STEP(1), STEP(2)), 5);
    /* A fifth loop pushes out the first, whose body then runs once. */
    EQUAL(STEPS(FLOW(LOOP, 0, 9, 0), FLOW(LOOP, 0, 8, 0), FLOW(LOOP, 0, 7, 0), FLOW(LOOP, 0, 6, 0),
                FLOW(LOOP, 0, 5, 0), STEP(0), PLAIN(NOP), PLAIN(NOP), PLAIN(NOP), PLAIN(NOP)),
          81);
    /* Only the vertices on the right take the branch, so the colour runs from 0 to 128. */
    SHADE(OP(CMP, 0, V(0), R(0)) | 4 << 24, FLOW(IFC, IF_X, 3, 0), STEP(7));
    EQUAL(pixel(3, 8) & 0xff, 28);
    EQUAL(pixel(12, 8) & 0xff, 100);
}

/* 3dbrew's table of results from a console. */
DEFINE_PART(shader_floats)
{
    enum {
        ZERO,
        HALF = 0x3e0000,
        TWO = 0x400000,
        MINUS_TWO = 0xc00000,
        MINUS_ZERO = 0x800000,
        INF = 0x7f0000,
        MINUS_INF = 0xff0000,
        NOT_A_NUMBER = 0x7f8000,
        SUBNORMAL = 0x00ffff,
        SMALLEST = 0x010000,
    };
    /* clang-format off */
    static const struct {
        u32 opcode, a, b, result;
    } rows[] = {
        {MUL, INF, ZERO, ZERO}, {DP4, INF, ZERO, ZERO}, {MUL, NOT_A_NUMBER, ZERO, NOT_A_NUMBER},
        {ADD, INF, MINUS_INF, NOT_A_NUMBER},
        {RCP, MINUS_ZERO, 0, INF}, {RCP, ZERO, 0, INF}, {RCP, INF, 0, ZERO},
        {RCP, NOT_A_NUMBER, 0, NOT_A_NUMBER},
        {RSQ, MINUS_ZERO, 0, INF}, {RSQ, MINUS_TWO, 0, NOT_A_NUMBER}, {RSQ, INF, 0, ZERO},
        {RSQ, MINUS_INF, 0, NOT_A_NUMBER}, {RSQ, NOT_A_NUMBER, 0, NOT_A_NUMBER},
        {MAX, ZERO, INF, INF}, {MAX, ZERO, MINUS_INF, MINUS_INF},
        {MAX, ZERO, NOT_A_NUMBER, NOT_A_NUMBER}, {MAX, NOT_A_NUMBER, ZERO, ZERO},
        {MAX, MINUS_INF, INF, INF},
        {MIN, ZERO, INF, ZERO}, {MIN, ZERO, MINUS_INF, MINUS_INF},
        {MIN, ZERO, NOT_A_NUMBER, NOT_A_NUMBER}, {MIN, NOT_A_NUMBER, ZERO, ZERO},
        {MIN, MINUS_INF, INF, MINUS_INF},
        {MAX, SUBNORMAL, ZERO, SUBNORMAL}, {MUL, SUBNORMAL, TWO, ZERO}, {MUL, SMALLEST, HALF, ZERO},
    };
    /* clang-format on */
    start();
    set_uniform(VERTEX, 3, 1, 1, 1, 1);
#define SET(index, value)                                                                          \
    (put(VERTEX + 0x10, index), put_float24s(VERTEX + 0x11, value, value, value, value))
    /* Red says that r2 equals c2, and green that it equals itself. These start at instruction 2. */
#define JUDGE                                                                                      \
    OP(CMP, 0, C(2), R(2)), FLOW(IFC, IF_X, 5, 0), OP_WITH(TO_X, MOV, R(0), C(3), 0),              \
        OP(CMP, 0, R(2), R(2)), FLOW(IFC, IF_X, 8, 0), OP_WITH(TO_Y, MOV, R(0), C(3), 0)
    const u32 same = 0xffff0000, different = 0x00ff0000;
    for (u32 i = 0; i < COUNT(rows); i++) {
        SET(0, rows[i].a);
        SET(1, rows[i].b);
        SET(2, rows[i].result);
        EQUAL(SHADE(OP(MOV, R(1), C(1), 0), OP(rows[i].opcode, R(2), C(0), R(1)), JUDGE) | i,
              (rows[i].result == NOT_A_NUMBER ? 0 : same) | i);
    }
    SET(0, MINUS_INF);
    SET(2, INF);
    EQUAL(SHADE(OP(RCP, R(1), C(0), 0), OP(RSQ, R(2), R(1), 0), JUDGE), same);
    SET(2, ZERO);
    EQUAL(SHADE(PLAIN(NOP), MAD(R(2), R(1), C(0), R(1)), JUDGE), same);
    SET(0, SUBNORMAL);
    EQUAL(SHADE(PLAIN(NOP), OP(MOV, R(2), C(0), 0), JUDGE), different);
    /* One becomes zero when it is halved for the 63rd time. */
    SET(0, HALF);
    for (u32 times = 62; times <= 63; times++) {
        put(VERTEX + 1, times - 1);
        EQUAL(SHADE(OP(MOV, R(2), C(3), 0), FLOW(LOOP, 0, 2, 0), OP(MUL, R(2), C(0), R(2)),
                    OP(SGE, R(0), C(2), R(2))),
              times == 63 ? WHITE : 0);
    }
}

/* Each mode's shader makes the same quad, from one corner or from two. */
DEFINE_PART(geometry_shader)
{
    start();
    set_quad(BLUE, 0.5F);
    vertices[3].position[0] = vertices[3].position[1] = 0;
    put(0x229, 2);
    put(0x244, 1);
    put(GEOMETRY + 0x9, 0x08000009);
    put(GEOMETRY + 0xb, 0x76543210);
    put(GEOMETRY + 0xc, 0x98);
    put(GEOMETRY + 0xd, 3);
    put(0x4f, 2);
    put(0x254, 0);
    u8 *indices = (u8 *)texels;
    memcpy(indices, (u8[]){2, 0, 3}, 3);
    const struct {
        u32 mode, first, second, skipped;
    } modes[] = {{0, V(0), V(5), 1}, {1, C(1), C(6), 0}, {0x010a4102, C(10), C(15), 1}};
#define CORNER(setting, x_from, y_from)                                                            \
    PLAIN(SETEMIT) | (setting) << 22, OP(MOV, R(0), y_from, 0),                                    \
        OP_WITH(TO_X, MOV, R(0), x_from, 0), OP(MOV, O(0), R(0), 0), OP(MOV, O(1), a + 1, 0),      \
        PLAIN(EMIT)
    put(0x40, 2);
    for (u32 i = 0; i < COUNT(modes); i++) {
        u32 a = modes[i].first, b = modes[i].second;
        put(0x252, modes[i].mode);
        /* The second triangle is clockwise, unless its winding is inverted. */
        SHADER(GEOMETRY, CORNER(0, a, a), CORNER(4, b, a), CORNER(8 | 2, a, b), CORNER(3, b, b),
               PLAIN(END));
        fill(colours, BYTES, 0);
        draw_elements(FROM_GEOMETRY_SHADER, indices + modes[i].skipped, 1, 3 - modes[i].skipped);
        finish();
        EQUAL(count_of(BLUE), 64);
        CHECK(pixel(0, 0) && pixel(7, 7));
    }
}

/* Textures. */

#define LINEAR 6
#define WRAP(mode) ((mode) << 8 | (mode) << 12)

static void sample_at(float s, float t, float w)
{
    set_quad(0, 0.5F);
    for (int i = 0; i < 4; i++)
        memcpy(vertices[i].texture, (float[]){s, t, w}, sizeof vertices[i].texture);
    draw_strip();
}

static u32 texel_at(float s, float t, float w)
{
    sample_at(s, t, w);
    return pixel(5, 9);
}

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

RUN_PARTS(PART(rasteriser), PART(interpolation), PART(clipping), PART(attributes), PART(immediate),
          PART(shader_arithmetic), PART(shader_flow), PART(shader_floats), PART(geometry_shader),
          PART(texture_formats), PART(texture_sampling), PART(mipmaps), PART(cube_map),
          PART(procedural), PART(render_to_texture), PART(combiners), PART(lighting), PART(fog),
          PART(shadows), PART(alpha_and_depth), PART(stencil), PART(blending), PART(colour_formats))
