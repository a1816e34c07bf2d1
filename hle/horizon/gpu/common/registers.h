/* The PICA200's registers, as 3dbrew numbers them, and the number formats that they hold. */
#pragma once

#include "hle/horizon/gpu/common/pixels.h"

#include <string.h>

enum {
    REG_FINALIZE = 0x10,

    REG_CULLING = 0x40,
    REG_VIEWPORT_HALF_WIDTH = 0x41,
    REG_VIEWPORT_HALF_HEIGHT = 0x43,
    REG_CLIP_ENABLE = 0x47,
    REG_CLIP_PLANE = 0x48,
    REG_DEPTH_SCALE = 0x4d,
    REG_DEPTH_OFFSET = 0x4e,
    REG_OUTPUT_COUNT = 0x4f,
    REG_OUTPUT_MAP = 0x50,
    REG_SCISSOR_MODE = 0x65,
    REG_SCISSOR_FIRST = 0x66,
    REG_SCISSOR_LAST = 0x67,
    REG_VIEWPORT_CORNER = 0x68,
    REG_DEPTH_IS_Z = 0x6d,

    REG_TEXTURE_UNITS = 0x80,
    REG_TEXTURE_SHADOW = 0x8b,
    REG_LIGHTING_ENABLE = 0x8f,
    REG_PROCEDURAL = 0xa8,
    REG_PROCEDURAL_NOISE = 0xa9,
    REG_PROCEDURAL_FREQUENCY = 0xab,
    REG_PROCEDURAL_FILTER = 0xac,
    REG_PROCEDURAL_OFFSETS = 0xad,
    REG_PROCEDURAL_INDEX = 0xaf,
    REG_PROCEDURAL_DATA = 0xb0,
    REG_COMBINER_BUFFER = 0xe0, /* the fog's mode too */
    REG_FOG_COLOUR = 0xe1,
    REG_FOG_INDEX = 0xe6,
    REG_FOG_DATA = 0xe8,
    REG_BUFFER_COLOUR = 0xfd,

    REG_COLOUR_OPERATION = 0x100,
    REG_BLEND = 0x101,
    REG_LOGIC_OPERATION = 0x102,
    REG_BLEND_COLOUR = 0x103,
    REG_ALPHA_TEST = 0x104,
    REG_STENCIL_TEST = 0x105,
    REG_STENCIL_OPERATION = 0x106,
    REG_DEPTH_AND_MASKS = 0x107,
    REG_COLOUR_WRITE = 0x113,
    REG_DEPTH_READ = 0x114,
    REG_DEPTH_WRITE = 0x115,
    REG_DEPTH_FORMAT = 0x116,
    REG_COLOUR_FORMAT = 0x117,
    REG_LARGE_TILES = 0x11b,
    REG_DEPTH_ADDRESS = 0x11c,
    REG_COLOUR_ADDRESS = 0x11d,
    REG_TARGET_SIZE = 0x11e,
    REG_SHADOW_PENUMBRA = 0x130,

    REG_LIGHTS = 0x140,
    REG_AMBIENT = 0x1c0,
    REG_LIGHT_COUNT = 0x1c2,
    REG_LIGHTING = 0x1c3,
    REG_LIGHTING_DISABLED = 0x1c4,
    REG_LIGHT_TABLE_INDEX = 0x1c5,
    REG_LIGHT_TABLE_DATA = 0x1c8,
    REG_LIGHT_TABLE_SIGNED = 0x1d0,
    REG_LIGHT_TABLE_INPUT = 0x1d1,
    REG_LIGHT_TABLE_SCALE = 0x1d2,
    REG_LIGHT_ORDER = 0x1d9,

    REG_ATTRIBUTE_BASE = 0x200,
    REG_ATTRIBUTE_FORMATS = 0x201,
    REG_ATTRIBUTE_BUFFERS = 0x203,
    REG_INDICES = 0x227,
    REG_VERTEX_COUNT = 0x228,
    REG_GEOMETRY_STAGE = 0x229,
    REG_FIRST_VERTEX = 0x22a,
    REG_DRAW_ARRAYS = 0x22e,
    REG_DRAW_ELEMENTS = 0x22f,
    REG_FIXED_INDEX = 0x232,
    REG_FIXED_DATA = 0x233,
    REG_JUMP_SIZE = 0x238,
    REG_JUMP_ADDRESS = 0x23a,
    REG_JUMP = 0x23c,
    REG_IMMEDIATE_ATTRIBUTES = 0x242,
    REG_SEPARATE_GEOMETRY_UNIT = 0x244,
    REG_GEOMETRY_MODE = 0x252,
    REG_GEOMETRY_FULL_VERTICES = 0x254,
    REG_PRIMITIVE = 0x25e,

    REG_GEOMETRY_SHADER = 0x280,
    REG_VERTEX_SHADER = 0x2b0,
    REGISTER_COUNT = 0x2e0,
};

/* From the first register of a shader unit. */
enum {
    SHADER_BOOLEANS = 0,
    SHADER_INTEGERS = 1,
    SHADER_INPUT_COUNT = 9,
    SHADER_ENTRY = 0xa,
    SHADER_INPUT_MAP = 0xb,
    SHADER_OUTPUT_MASK = 0xd,
    SHADER_UNIFORM_INDEX = 0x10,
    SHADER_UNIFORM_DATA = 0x11,
    SHADER_CODE_INDEX = 0x1b,
    SHADER_CODE_DATA = 0x1c,
    SHADER_DESCRIPTOR_INDEX = 0x25,
    SHADER_DESCRIPTOR_DATA = 0x26,
    SHADER_REGISTERS = 0x30,
};

/* From the first register of a texture unit. */
enum {
    TEXTURE_BORDER,
    TEXTURE_SIZE,
    TEXTURE_PARAMETERS,
    TEXTURE_LEVELS,
    TEXTURE_ADDRESS,
};

/* From the first register of a combiner stage. */
enum {
    COMBINER_SOURCES,
    COMBINER_OPERANDS,
    COMBINER_OPERATIONS,
    COMBINER_CONSTANT,
    COMBINER_SCALES,
};

enum {
    TEXTURE_UNITS = 3,
    COMBINER_STAGES = 6,
};

static inline unsigned texture_registers(unsigned unit)
{
    return unit == 0 ? 0x81 : 0x89 + 8 * unit;
}

static inline unsigned texture_format_register(unsigned unit)
{
    return 0x8e + 8 * unit;
}

static inline unsigned combiner_registers(unsigned stage)
{
    return stage < 4 ? 0xc0 + 8 * stage : 0xd0 + 8 * stage;
}

static inline uint32_t field(uint32_t word, unsigned first, unsigned count)
{
    return word >> first & ((1U << count) - 1);
}

static inline int32_t signed_field(uint32_t word, unsigned first, unsigned count)
{
    return (int32_t)(word << (32 - first - count)) >> (32 - count);
}

/* Of a list of four-bit fields that fills two registers. */
static inline uint32_t nibble(const uint32_t *pair, unsigned index)
{
    return field(pair[index / 8], index % 8 * 4, 4);
}

/* Registers hold red in their lowest byte. */
static inline Colour register_colour(uint32_t word)
{
    return __builtin_bswap32(word);
}

/* A sign, an exponent and a mantissa. There is one NaN, and no negative zero. */
static inline float small_float(uint32_t word, unsigned exponent_bits, unsigned mantissa_bits)
{
    uint32_t top = (1U << exponent_bits) - 1;
    uint32_t exponent = field(word, mantissa_bits, exponent_bits);
    uint32_t mantissa = field(word, 0, mantissa_bits) << (23 - mantissa_bits);
    uint32_t bits = field(word, exponent_bits + mantissa_bits, 1) << 31;
    if (exponent == top)
        bits = mantissa ? 0x7fc00000 : bits | 0x7f800000;
    else if (exponent || mantissa)
        bits |= (exponent + 127 - top / 2) << 23 | mantissa;
    else
        bits = 0;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float float24(uint32_t word)
{
    return small_float(word, 7, 16);
}

static inline float float16(uint32_t word)
{
    return small_float(word, 5, 10);
}

/* What is left of a 32-bit float in the 24 bits that shaders compute with. */
static inline float narrow_float32(uint32_t word)
{
    uint32_t exponent = field(word, 23, 8);
    uint32_t bits = word & ~0x7fU;
    if (exponent < 127 - 62)
        bits = 0;
    else if (exponent > 127 + 63)
        bits = word << 1 > 0xff000000 ? 0x7fc00000 : (word & 0x80000000) | 0x7f800000;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
