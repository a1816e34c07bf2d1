/*
 * Drawing as data. The command processor turns a list into passes, each of which holds a copy of
 * all that its draws need but their textures. So a pass can be drawn much later, or never.
 */
#pragma once

#include "hle/horizon/gpu/common/registers.h"

#include <string.h>

enum {
    MAX_ATTRIBUTES = 16,
    UNIFORM_COUNT = 96,
    CODE_WORDS = 4096,
    CUBE_FACES = 6,
    LIGHT_TABLES = 24,
};

typedef enum ShaderUnit {
    GEOMETRY_UNIT,
    VERTEX_UNIT,
    SHADER_UNITS
} ShaderUnit;

/* A copy of one may end after `length` instructions. */
typedef struct ShaderCode {
    uint32_t length;
    uint32_t descriptors[128];
    uint32_t instructions[CODE_WORDS];
} ShaderCode;

typedef struct Uniforms {
    float vectors[UNIFORM_COUNT][4];
} Uniforms;

typedef enum AttributeType {
    ATTRIBUTE_S8,
    ATTRIBUTE_U8,
    ATTRIBUTE_S16,
    ATTRIBUTE_FLOAT,
    ATTRIBUTE_FLOAT24, /* a host float that came from a register, and is already narrow */
} AttributeType;

typedef struct Attribute {
    const uint8_t *data; /* of the draw's lowest vertex; 16 bytes can be read at each */
    uint16_t stride;     /* 0 for a fixed attribute */
    uint8_t type, components;
} Attribute;

typedef enum TextureFormat {
    TEXTURE_RGBA8,
    TEXTURE_RGB8,
    TEXTURE_RGB5A1,
    TEXTURE_RGB565,
    TEXTURE_RGBA4,
    TEXTURE_LA8,
    TEXTURE_HILO8,
    TEXTURE_L8,
    TEXTURE_A8,
    TEXTURE_LA4,
    TEXTURE_L4,
    TEXTURE_A4,
    TEXTURE_ETC1,
    TEXTURE_ETC1A4,
    TEXTURE_FORMAT_COUNT,
} TextureFormat;

typedef enum TextureType {
    TEXTURE_2D,
    TEXTURE_CUBE,
    TEXTURE_SHADOW_2D,
    TEXTURE_PROJECTED,
    TEXTURE_SHADOW_CUBE,
    TEXTURE_DISABLED,
} TextureType;

typedef struct TextureLayout {
    uint32_t address; /* physical */
    uint32_t format, width, height, levels;
} TextureLayout;

/* One image with its mipmaps. */
typedef struct Texture {
    struct Texture *next;
    TextureLayout layout;
    void *source;         /* the caller's record of where its bytes are */
    const Colour *texels; /* the caller sets this, from decode_texture, before the pass is drawn */
} Texture;

typedef struct ProceduralTables {
    uint32_t entries[6][256]; /* noise, unused, colour map, alpha map, colours, differences */
} ProceduralTables;

typedef struct LightTables {
    uint32_t entries[LIGHT_TABLES][256];
} LightTables;

typedef struct FogTable {
    uint32_t entries[128];
} FogTable;

/* What a combiner can read. */
typedef enum Source {
    SOURCE_VERTEX_COLOUR,
    SOURCE_DIFFUSE,
    SOURCE_SPECULAR,
    SOURCE_TEXTURE_0,
    SOURCE_PROCEDURAL = 6,
    SOURCE_BUFFER = 13,
    SOURCE_CONSTANT,
    SOURCE_PREVIOUS,
    SOURCE_COUNT,
} Source;

/* What programs change a little of between one draw and the next. */
typedef struct DrawState {
    uint32_t regs[REGISTER_COUNT];
    Uniforms uniforms[SHADER_UNITS];
} DrawState;

typedef struct Draw {
    const uint32_t *regs;     /* these two point into a DrawState */
    const Uniforms *uniforms; /* of each unit */
    uint32_t count;           /* of vertices */
    const uint8_t *indices;   /* NULL to take the vertices in order */
    uint32_t index_size, lowest, highest;
    unsigned attribute_count;
    Attribute attributes[MAX_ATTRIBUTES];
    const ShaderCode *code[SHADER_UNITS]; /* NULL for an unused geometry shader */

    unsigned sources; /* a bit for each Source that the picture depends on */
    bool uses_depth;
    const Texture *textures[TEXTURE_UNITS][CUBE_FACES]; /* NULL where there is none to read */
    const ProceduralTables *procedural;                 /* these three are NULL unless in use */
    const LightTables *lights;
    const FogTable *fog;
} Draw;

enum {
    STATE_PART_SIZE = 64,
    STATE_PARTS = sizeof(DrawState) / STATE_PART_SIZE,
};

_Static_assert(sizeof(DrawState) % STATE_PART_SIZE == 0, "the state is made of whole parts");

typedef struct StateChange {
    uint32_t offset;
    uint8_t bytes[STATE_PART_SIZE];
} StateChange;

/* It keeps only the parts of the state that have been written since the pass's previous draw. */
typedef struct StoredDraw {
    struct StoredDraw *next;
    Draw draw;
    unsigned change_count;
    StateChange changes[];
} StoredDraw;

typedef struct RenderTarget {
    uint32_t colour_address, depth_address; /* physical */
    uint32_t width, height;
    PixelFormat format;
    uint32_t depth_size; /* 2 or 3 bytes, or 4 with a stencil */
    uint32_t bottom_up;  /* y counts up from the last row in memory, as it usually does */
} RenderTarget;

/* Draws that follow each other into one target. */
typedef struct Pass {
    RenderTarget target;
    unsigned number; /* in its command list, from 1 */
    bool uses_depth;
    StoredDraw *first, *last;
    Texture *textures;
    uint64_t vertices;
    struct Pool *pool; /* which has the pass itself, and all that it points to but texels */
} Pass;

/* Call it on each of a pass's draws in turn, with the same `state`. */
static inline Draw restore_draw(const StoredDraw *stored, DrawState *state)
{
    for (unsigned i = 0; i < stored->change_count; i++)
        memcpy((uint8_t *)state + stored->changes[i].offset, stored->changes[i].bytes,
               STATE_PART_SIZE);
    Draw draw = stored->draw;
    draw.regs = state->regs;
    draw.uniforms = state->uniforms;
    return draw;
}

static inline unsigned texel_bits(TextureFormat format)
{
    static const uint8_t bits[TEXTURE_FORMAT_COUNT] = {32, 24, 16, 16, 16, 16, 16,
                                                       8,  8,  8,  4,  4,  4,  8};
    return bits[format];
}

static inline uint32_t texture_texels(const TextureLayout *layout)
{
    uint32_t texels = 0;
    for (unsigned level = 0; level < layout->levels; level++)
        texels += (layout->width >> level) * (layout->height >> level);
    return texels;
}

static inline uint32_t texture_bytes(const TextureLayout *layout)
{
    return texture_texels(layout) / 8 * texel_bits(layout->format);
}

static inline TextureType texture_type(const uint32_t *regs, unsigned unit)
{
    return unit == 0 ? field(regs[texture_registers(0) + TEXTURE_PARAMETERS], 28, 3) : TEXTURE_2D;
}

static inline bool procedural_has_mipmaps(const uint32_t *regs)
{
    return field(regs[REG_PROCEDURAL_FILTER], 0, 3) > 1;
}

static inline uint32_t draw_index(const Draw *draw, uint32_t position)
{
    if (!draw->indices)
        return draw->lowest + position;
    const uint8_t *bytes = draw->indices + (size_t)position * draw->index_size;
    return draw->index_size == 1 ? bytes[0] : bytes[0] | (uint32_t)bytes[1] << 8;
}

/* How a geometry shader is given its vertices. */
enum {
    GEOMETRY_POINT,
    GEOMETRY_VARIABLE,
    GEOMETRY_FIXED
};

/* Whether the indices of each primitive follow their count. */
static inline bool draw_has_sized_primitives(const Draw *draw)
{
    return draw->indices && draw->code[GEOMETRY_UNIT] &&
           field(draw->regs[REG_GEOMETRY_MODE], 0, 2) == GEOMETRY_VARIABLE;
}

static inline const uint32_t *shader_registers(const uint32_t *regs, ShaderUnit unit)
{
    return regs + REG_GEOMETRY_SHADER + unit * SHADER_REGISTERS;
}

typedef enum CombinerOperation {
    COMBINE_REPLACE,
    COMBINE_MODULATE,
    COMBINE_ADD,
    COMBINE_ADD_SIGNED,
    COMBINE_INTERPOLATE,
    COMBINE_SUBTRACT,
    COMBINE_DOT3_RGB,
    COMBINE_DOT3_RGBA,
    COMBINE_MULTIPLY_ADD,
    COMBINE_ADD_MULTIPLY,
} CombinerOperation;

static inline unsigned combiner_operand_count(CombinerOperation operation)
{
    if (operation == COMBINE_REPLACE || operation > COMBINE_ADD_MULTIPLY)
        return 1;
    return operation == COMBINE_INTERPOLATE || operation >= COMBINE_MULTIPLY_ADD ? 3 : 2;
}
