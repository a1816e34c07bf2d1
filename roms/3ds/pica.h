/* A small driver for the PICA200, for ROMs that draw. Register numbers are 3dbrew's. */
#pragma once

#include "roms/3ds/check.h"

#define VRAM ((u8 *)0x1f000000)
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Command lists. */

static u32 *list, list_length;

static inline u32 physical(const void *pointer)
{
    u32 address = (u32)pointer;
    return address >= 0x30000000  ? address - 0x10000000
           : address >= (u32)VRAM ? address - 0x07000000
                                  : 0;
}

static inline void flush(const void *data, u32 size)
{
    SVC(0x54, THIS_PROCESS, (u32)data, size);
}

static inline void put(u32 id, u32 value)
{
    list[list_length++] = value;
    list[list_length++] = 0xf0000 | id;
}

static inline u32 bits_of(float value)
{
    u32 bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* For normal numbers and zero. */
static inline u32 small_float(float value, int exponent_bits, int mantissa_bits)
{
    u32 bits = bits_of(value);
    u32 exponent = (bits >> 23 & 0xff) - 128 + (1 << (exponent_bits - 1));
    return value == 0 ? 0
                      : (bits >> 31 << exponent_bits | exponent) << mantissa_bits |
                            (bits & 0x7fffff) >> (23 - mantissa_bits);
}

#define F24(value) small_float(value, 7, 16)
#define F16(value) small_float(value, 5, 10)

static inline void put_float24s(u32 id, u32 x, u32 y, u32 z, u32 w)
{
    put(id, w << 8 | z >> 16);
    put(id, z << 16 | y >> 8);
    put(id, y << 24 | x);
}

/* Returns the list's size in bytes. */
static inline u32 end_list(void)
{
    do
        put(0x10, 0x12345678);
    while (list_length % 4);
    u32 size = 4 * list_length;
    list_length = 0;
    return size;
}

static inline void run_list(void)
{
    gx_run((u32[8]){1, (u32)list, end_list(), [7] = 1}, LIST_DONE);
}

static inline void fill(void *start, u32 size, u32 value)
{
    gx_run((u32[8]){2, (u32)start, value, (u32)start + size, 0, 0, 0, 0x201}, FILL_DONE);
}

/* Shaders. */

enum {
    GEOMETRY = 0x280,
    VERTEX = 0x2b0
};

/* clang-format off */
enum { ADD, DP3, DP4, DPH, DST, EX2, LG2, LITP, MUL, SGE, SLT, FLR, MAX, MIN, RCP, RSQ, MOVA = 0x12,
       MOV, BREAK = 0x20, NOP, END, BREAKC, CALL, CALLC, CALLU, IFU, IFC, LOOP, EMIT, SETEMIT, JMPC,
       JMPU, CMP };
/* The operand descriptors that upload_shader provides. The first four write one component. */
enum { TO_X, TO_Y, TO_Z, TO_W, TO_ALL, NEGATED, REVERSED };
/* clang-format on */

#define V(n) (n)
#define O(n) (n)
#define R(n) (16 + (n))
#define C(n) (32 + (n))
#define OP_WITH(descriptor, opcode, to, a, b)                                                      \
    ((u32)(opcode) << 26 | (to) << 21 | (a) << 12 | (b) << 7 | (descriptor))
#define OP(opcode, to, a, b) OP_WITH(TO_ALL, opcode, to, a, b)
#define MAD(to, a, b, c) (7U << 29 | (to) << 24 | (a) << 17 | (b) << 10 | (c) << 5 | TO_ALL)
#define FLOW(opcode, condition, target, count)                                                     \
    ((u32)(opcode) << 26 | (condition) << 22 | (target) << 10 | (count))
#define PLAIN(opcode) ((u32)(opcode) << 26)
#define BY_A0_X (1 << 19)
#define BY_LOOP (3 << 19)
#define IF_X 0xa /* the condition that cmp.x is true */

#define SHADER(unit, ...) upload_shader(unit, WORDS(__VA_ARGS__))

static inline void upload_shader(u32 unit, const u32 *code, size_t length)
{
    const u32 in_order = 0x1b << 5 | 0x1b << 14 | 0x1b << 23;
    const u32 descriptors[] = {in_order | 8,
                               in_order | 4,
                               in_order | 2,
                               in_order | 1,
                               in_order | 15,
                               in_order | 31,
                               (in_order ^ 0xff << 5) | 15};
    put(unit + 0x1b, 0);
    for (size_t i = 0; i < length; i++)
        put(unit + 0x1c, code[i]);
    put(unit + 0xf, 1);
    put(unit + 0x25, 0);
    for (size_t i = 0; i < COUNT(descriptors); i++)
        put(unit + 0x26, descriptors[i]);
    put(unit + 0xa, 0x7fff0000);
}

static inline void set_uniform(u32 unit, u32 index, float x, float y, float z, float w)
{
    const float reversed[] = {w, z, y, x};
    put(unit + 0x10, 1U << 31 | index);
    for (int i = 0; i < 4; i++)
        put(unit + 0x11, bits_of(reversed[i]));
}

/* Passes on all but the position and the colour. */
#define PASS_THE_REST OP(MOV, O(2), V(2), 0), OP(MOV, O(3), V(3), 0), OP(MOV, O(4), V(4), 0)
#define PASS_ALL OP(MOV, O(0), V(0), 0), OP(MOV, O(1), V(1), 0), PASS_THE_REST

/* Drawing. */

typedef struct Vertex {
    float position[4], colour[4], texture[3], quaternion[4], view[3];
} Vertex;

enum {
    TRIANGLES,
    STRIP,
    FAN,
    FROM_GEOMETRY_SHADER
};

static inline void use_vertices(const Vertex *vertices)
{
    put(0x200, physical(VRAM) >> 3);
    put(0x201, 0xbfbff);
    put(0x202, 4U << 28);
    put(0x203, physical(vertices) - physical(VRAM));
    put(0x204, 0x43210);
    put(0x205, 5U << 28 | sizeof(Vertex) << 16);
}

static inline void draw_arrays(u32 primitive, u32 first, u32 count)
{
    put(0x25e, primitive << 8 | 4);
    put(0x25f, 1);
    put(0x228, count);
    put(0x22a, first);
    put(0x22e, 1);
}

static inline void draw_elements(u32 primitive, const void *indices, u32 index_size, u32 count)
{
    put(0x25e, primitive << 8 | 4);
    put(0x25f, 1);
    put(0x227, (index_size - 1) << 31 | (physical(indices) - physical(VRAM)));
    put(0x228, count);
    put(0x22f, 1);
}

/* RGBA8, with 24 bits of depth and a stencil. */
static inline void set_target(const void *colours, const void *depths, u32 width, u32 height)
{
    put(0x11c, physical(depths) >> 3);
    put(0x11d, physical(colours) >> 3);
    put(0x11e, 1 << 24 | (height - 1) << 12 | width);
    put(0x116, 3);
    put(0x117, 2);
    put(0x41, F24(width / 2.0F));
    put(0x43, F24(height / 2.0F));
}

/* clang-format off */
enum { FROM_VERTEX, FROM_DIFFUSE, FROM_SPECULAR, FROM_TEXTURE, FROM_PROCEDURAL = 6, FROM_BUFFER = 13,
       FROM_CONSTANT, FROM_PREVIOUS };
enum { REPLACE, MODULATE, ADD_COLOURS, ADD_SIGNED, INTERPOLATE, SUBTRACT, DOT3_RGB, DOT3_RGBA,
       MULTIPLY_ADD, ADD_MULTIPLY };
enum { NEVER, ALWAYS, EQUAL_TO, NOT_EQUAL, LESS, AT_MOST, GREATER, AT_LEAST };
/* clang-format on */

#define BLEND_OFF 0x01010000
#define BLEND_ALPHA 0x76760000
#define WRITE_COLOUR 0xf00
#define WRITE_DEPTH 0x1000

static inline u32 combiner(u32 stage)
{
    return stage < 4 ? 0xc0 + 8 * stage : 0xd0 + 8 * stage;
}

/* The same for colour and alpha. */
static inline void combine(u32 stage, u32 operation, u32 a, u32 b, u32 c)
{
    put(combiner(stage), (a | b << 4 | c << 8) * 0x10001);
    put(combiner(stage) + 1, 0);
    put(combiner(stage) + 2, operation * 0x10001);
    put(combiner(stage) + 4, 0);
}

static inline void bind_texture(const void *data, u32 width, u32 height, u32 format, u32 parameters)
{
    put(0x82, width << 16 | height);
    put(0x83, parameters);
    put(0x85, physical(data) >> 3);
    put(0x8e, format);
    put(0x80, 0x11001);
}

static inline u32 tiled(u32 x, u32 y, u32 width)
{
    u32 index = y / 8 * 8 * width + x / 8 * 64;
    for (int bit = 0; bit < 3; bit++)
        index |= (x >> bit & 1) << 2 * bit | (y >> bit & 1) << (2 * bit + 1);
    return index;
}

/* Starts a list that sets up to draw the vertices' own colours. */
static inline void gpu_init(void)
{
    static const u32 outputs[] = {0x03020100, 0x0b0a0908, 0x1f100d0c, 0x07060504, 0x1f141312};
    gfxInitDefault();
    list = linearAlloc(1 << 16);
    SHADER(VERTEX, PASS_ALL, PLAIN(END));
    put(VERTEX + 0x9, 0xa0000004);
    put(VERTEX + 0xb, 0x43210);
    put(VERTEX + 0xd, 0x1f);
    put(0x242, 4);
    put(0x4f, COUNT(outputs));
    for (u32 i = 0; i < COUNT(outputs); i++)
        put(0x50 + i, outputs[i]);
    put(0x4d, F24(-1));
    put(0x6d, 1);
    put(0x100, 0xe40100);
    put(0x101, BLEND_OFF);
    put(0x107, WRITE_COLOUR);
    for (u32 i = 0; i < 4; i++)
        put(0x112 + i, i < 2 ? 15 : 3);
    for (u32 stage = 0; stage < 6; stage++)
        combine(stage, REPLACE, FROM_PREVIOUS, 0, 0);
}

/* One light, in the direction given, that shines with no tables. Colours are 0xRRGGBB. */
static inline void set_light(float x, float y, float z, u32 ambient, u32 diffuse, u32 specular)
{
    const u32 colours[] = {specular, 0, diffuse, ambient};
    for (u32 i = 0; i < 4; i++)
        put(0x140 + i,
            (colours[i] >> 16) << 20 | (colours[i] >> 8 & 0xff) << 10 | (colours[i] & 0xff));
    put(0x144, F16(y) << 16 | F16(x));
    put(0x145, F16(z));
    put(0x149, 1);
    put(0x1c3, 0x80000480);
    put(0x1c4, ~0U);
    put(0x8f, 1);
}
