/* Checks the GPU's vertex and geometry shaders. */
#include "roms/3ds/gpu_stages.h"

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

RUN_PARTS(PART(shader_arithmetic), PART(shader_flow), PART(shader_floats), PART(geometry_shader))
