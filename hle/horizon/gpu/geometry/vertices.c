/* Loads attributes, runs the shaders on them, and assembles primitives. */
#include "hle/horizon/gpu/geometry/vertices.h"

#include "hle/horizon/gpu/geometry/float24.h"
#include "hle/horizon/gpu/geometry/shader.h"

enum {
    /* So many indices are looked at together, and each vertex among them is shaded once. */
    CHUNK = 3 * 32,
    CACHE_SIZE = 256,
    MAPPED_OUTPUTS = 7,
};

enum {
    PRIMITIVE_STRIP = 1,
    PRIMITIVE_FAN
};

static const Mistake output_count = {CONSOLE_FREEZES,
                                     "write each component of each output exactly once"};

/* The enabled outputs of a shader, with no gaps between. */
typedef struct Outputs {
    float vectors[16][4];
} Outputs;

typedef struct Assembler {
    const Draw *draw;
    const Clipper *clipper;
    Shader vertex_shader, geometry_shader;
    /* For each varying, four times the output register plus the component; or -1. */
    int16_t mapping[VARYING_COUNT];
    uint64_t needed_outputs;

    Vertex corners[4]; /* of the primitive so far */
    uint32_t corner_count;

    Uniforms geometry_uniforms; /* in two of its modes, the vertices arrive here */
    uint32_t inputs_received, vertices_received, primitive_size;
} Assembler;

static void map_outputs(Assembler *assembler, ShaderUnit last_unit)
{
    const uint32_t *regs = assembler->draw->regs;
    uint32_t mask = field(shader_registers(regs, last_unit)[SHADER_OUTPUT_MASK], 0, 16);
    memset(assembler->mapping, -1, sizeof assembler->mapping);
    assembler->needed_outputs = 0;
    for (unsigned slot = 0; mask && slot < (regs[REG_OUTPUT_COUNT] & MAPPED_OUTPUTS);
         slot++, mask &= mask - 1) {
        unsigned output = (unsigned)__builtin_ctz(mask);
        for (unsigned c = 0; c < 4; c++) {
            unsigned varying = field(regs[REG_OUTPUT_MAP + slot], 8 * c, 5);
            if (varying < VARYING_COUNT) {
                assembler->mapping[varying] = (int16_t)(4 * output + c);
                assembler->needed_outputs |= UINT64_C(8) >> c << 4 * output;
            }
        }
    }
}

/* Makes a vertex of each of the first `count` lanes. */
static void take_vertices(const Assembler *assembler, const Shader *shader, unsigned count,
                          Vertex *vertices)
{
    Floats varyings[VARYING_COUNT];
    for (unsigned i = 0; i < VARYING_COUNT; i++) {
        int from = assembler->mapping[i];
        varyings[i] = from < 0 ? floats_of(0) : shader->outputs[from >> 2][from & 3];
    }
    for (unsigned i = VARYING_COLOUR; i < VARYING_COLOUR + 4; i++)
        varyings[i] = min_floats(abs_floats(varyings[i]), floats_of(1));
    for (unsigned i = 0; i < VARYING_COUNT; i += LANES) {
        Words square[LANES];
        for (unsigned k = 0; k < LANES; k++)
            square[k] = (Words)varyings[i + k];
        transpose(square);
        for (unsigned lane = 0; lane < count; lane++)
            store_packed((uint8_t *)&vertices[lane].varyings[i], 4, square[lane]);
    }
    clipper_place(assembler->clipper, varyings, count, vertices);
}

static void take_outputs(const Shader *shader, unsigned lane, Outputs *outputs)
{
    uint32_t mask = field(shader->regs[SHADER_OUTPUT_MASK], 0, 16);
    *outputs = (Outputs){0};
    for (unsigned slot = 0; mask; slot++, mask &= mask - 1) {
        for (unsigned c = 0; c < 4; c++)
            outputs->vectors[slot][c] = shader->outputs[__builtin_ctz(mask)][c][lane];
    }
}

/* The vertex shader. */

ALWAYS_INLINE Floats component_of(const Words *words, AttributeType type, unsigned c)
{
    switch (type) {
    case ATTRIBUTE_S8:
        return to_floats((Ints)(words[0] << (24 - 8 * c)) >> 24);
    case ATTRIBUTE_U8:
        return to_floats((Ints)(words[0] >> 8 * c & 0xff));
    case ATTRIBUTE_S16:
        return to_floats((Ints)(words[c / 2] << (c % 2 ? 0 : 16)) >> 16);
    case ATTRIBUTE_FLOAT:
        return truncate24((Floats)words[c]);
    default:
        return (Floats)words[c];
    }
}

/* Every run starts from zeroed registers, so that no vertex depends on which came before it. */
static void load_inputs(Shader *shader, const Draw *draw, const uint32_t indices[LANES])
{
    for (uint32_t rest = shader->used_registers; rest; rest &= rest - 1) {
        unsigned target = (unsigned)__builtin_ctz(rest);
        for (unsigned c = 0; c < 4; c++)
            shader_target(shader, target)[c] = floats_of(0);
    }
    shader->address[0] = shader->address[1] = ints_of(0);
    shader->conditions[0] = shader->conditions[1] = ints_of(0);
    shader->loop_counter = 0;
    for (unsigned i = 0; i < draw->attribute_count; i++) {
        const Attribute attribute = draw->attributes[i];
        Floats *input = shader->registers[nibble(&shader->regs[SHADER_INPUT_MAP], i)];
        const uint8_t *places[LANES];
        Words words[4];
        for (unsigned lane = 0; lane < LANES; lane++)
            places[lane] =
                attribute.data + (size_t)(indices[lane] - draw->lowest) * attribute.stride;
        load_columns(places, words);
        for (unsigned c = 0; c < 4; c++)
            input[c] = c < attribute.components ? component_of(words, attribute.type, c)
                                                : floats_of(c == 3 ? 1 : 0);
        shader->has_subnormals |= attribute.type == ATTRIBUTE_FLOAT24 && any_subnormal(input);
    }
}

static void check_outputs(const Assembler *assembler)
{
    const Shader *shader = &assembler->vertex_shader;
    uint64_t wrong = (~shader->written | shader->rewritten) & assembler->needed_outputs;
    if (!wrong)
        return;
    unsigned output = (unsigned)__builtin_ctzll(wrong) / 4;
    unsigned bit = 31 - (unsigned)__builtin_clz((unsigned)(wrong >> 4 * output) & 15);
    note_mistake(shader->diagnostic, &output_count, "the vertex shader %s o%u.%c",
                 shader->written >> (4 * output + bit) & 1 ? "writes twice to" : "never writes",
                 output, "wzyx"[bit]);
}

typedef union Shaded {
    Vertex vertices[CHUNK];
    Outputs outputs[CHUNK]; /* for a geometry shader */
} Shaded;

/* Takes up to LANES vertices, and puts them in the results from `first` on. */
static bool shade(Assembler *assembler, const uint32_t *indices, unsigned count, Shaded *results,
                  unsigned first)
{
    Shader *shader = &assembler->vertex_shader;
    uint32_t padded[LANES];
    for (unsigned lane = 0; lane < LANES; lane++)
        padded[lane] = indices[lane < count ? lane : 0];
    load_inputs(shader, assembler->draw, padded);
    int64_t steps_before = shader->steps_left;
    ShaderEnd end = shader_run(shader);
    /* Each vertex is charged its own instructions, however many shared the run. */
    shader->steps_left =
        steps_before - (end == SHADER_DIVERGED ? 0 : count) * (steps_before - shader->steps_left);
    if (end == SHADER_STOPPED || shader->steps_left < 0)
        return false;
    if (end == SHADER_ENDED && !assembler->draw->code[GEOMETRY_UNIT]) {
        check_outputs(assembler);
        take_vertices(assembler, shader, count, &results->vertices[first]);
        return true;
    }
    for (unsigned lane = 0; lane < count; lane++) {
        if (end == SHADER_ENDED)
            take_outputs(shader, lane, &results->outputs[first + lane]);
        else if (!shade(assembler, &indices[lane], 1, results, first + lane))
            return false;
    }
    return true;
}

/* Primitives. */

/* Of a strip or a fan. */
static bool add_corner(Assembler *assembler, const Vertex *vertex, unsigned primitive)
{
    Vertex *corners = assembler->corners;
    uint32_t number = assembler->corner_count++;
    if (number >= 2 && !clipper_triangle(assembler->clipper, &corners[0], &corners[1], vertex))
        return false;
    /* A strip replaces its two corners in turn, which keeps the winding. */
    corners[number < 2 || primitive == PRIMITIVE_STRIP ? number % 2 : 1] = *vertex;
    return true;
}

static bool emit(void *context, uint32_t setting)
{
    Assembler *assembler = context;
    Vertex *corners = assembler->corners;
    bool inverted = field(setting, 22, 1);
    take_vertices(assembler, &assembler->geometry_shader, 1, &corners[field(setting, 24, 2)]);
    return !field(setting, 23, 1) || clipper_triangle(assembler->clipper, &corners[inverted],
                                                      &corners[!inverted], &corners[2]);
}

/* Unlike a vertex shader's, its registers last from one run to the next. */
static bool run_geometry_shader(Assembler *assembler)
{
    Shader *shader = &assembler->geometry_shader;
    assembler->inputs_received = assembler->vertices_received = assembler->primitive_size = 0;
    shader->steps_left = assembler->vertex_shader.steps_left;
    ShaderEnd end = shader_run(shader);
    assembler->vertex_shader.steps_left = shader->steps_left;
    /* The hardware sets the last boolean once the shader has run. */
    shader->booleans |= 1U << 15;
    return end == SHADER_ENDED && shader->steps_left >= 0;
}

static void fill_uniforms(Assembler *assembler, uint32_t first, const Outputs *outputs,
                          unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        uint32_t uniform = first + assembler->inputs_received++;
        if (uniform < UNIFORM_COUNT)
            memcpy(assembler->geometry_uniforms.vectors[uniform], outputs->vectors[i],
                   sizeof outputs->vectors[i]);
    }
}

static bool feed_geometry_shader(Assembler *assembler, const Outputs *outputs)
{
    const uint32_t *regs = assembler->draw->regs;
    Shader *shader = &assembler->geometry_shader;
    uint32_t mode = regs[REG_GEOMETRY_MODE];
    unsigned count = (unsigned)__builtin_popcount(
        field(assembler->vertex_shader.regs[SHADER_OUTPUT_MASK], 0, 16));
    uint32_t number = assembler->vertices_received++;
    bool full;
    if (field(mode, 0, 2) == GEOMETRY_VARIABLE) {
        /* After the first few vertices, only positions are passed on. */
        fill_uniforms(assembler, 1, outputs,
                      number <= field(regs[REG_GEOMETRY_FULL_VERTICES], 0, 5) ? count : 1);
        full = number + 1 == assembler->primitive_size;
    } else if (field(mode, 0, 2) == GEOMETRY_FIXED) {
        fill_uniforms(assembler, field(mode, 16, 8), outputs, count);
        full = number == field(mode, 8, 4);
    } else {
        for (unsigned i = 0; i < count && assembler->inputs_received < MAX_ATTRIBUTES; i++) {
            unsigned input = nibble(&shader->regs[SHADER_INPUT_MAP], assembler->inputs_received++);
            for (unsigned c = 0; c < 4; c++)
                shader->registers[input][c] = floats_of(outputs->vectors[i][c]);
        }
        full = assembler->inputs_received > field(shader->regs[SHADER_INPUT_COUNT], 0, 4);
    }
    return !full || run_geometry_shader(assembler);
}

/* Each primitive's indices follow their count. */
static bool take_sized_index(Assembler *assembler, uint32_t index)
{
    if (assembler->primitive_size == 0) {
        assembler->primitive_size = index;
        for (unsigned c = 0; c < 4; c++)
            assembler->geometry_uniforms.vectors[0][c] = (float)index;
        return true;
    }
    Shaded shaded;
    return shade(assembler, &index, 1, &shaded, 0) &&
           feed_geometry_shader(assembler, shaded.outputs);
}

static bool take_chunk(Assembler *assembler, uint32_t first, unsigned count)
{
    const Draw *draw = assembler->draw;
    uint32_t distinct[CHUNK];
    uint8_t slots[CHUNK];
    uint8_t cache[CACHE_SIZE] = {0};
    unsigned distinct_count = 0;
    for (unsigned i = 0; i < count; i++) {
        uint32_t index = draw_index(draw, first + i);
        uint8_t *slot = &cache[index % CACHE_SIZE];
        if (*slot >= distinct_count || distinct[*slot] != index) {
            *slot = (uint8_t)distinct_count++;
            distinct[*slot] = index;
        }
        slots[i] = *slot;
    }
    Shaded shaded;
    for (unsigned i = 0; i < distinct_count; i += LANES) {
        if (!shade(assembler, distinct + i, min_u64(LANES, distinct_count - i), &shaded, i))
            return false;
    }
    unsigned primitive = field(draw->regs[REG_PRIMITIVE], 8, 2);
    bool is_list = primitive != PRIMITIVE_STRIP && primitive != PRIMITIVE_FAN;
    bool going = true;
    for (unsigned i = 0; i < count && going; i++) {
        const Vertex *vertices = shaded.vertices;
        if (draw->code[GEOMETRY_UNIT])
            going = feed_geometry_shader(assembler, &shaded.outputs[slots[i]]);
        else if (!is_list)
            going = add_corner(assembler, &vertices[slots[i]], primitive);
        else if (i % 3 == 2)
            going = clipper_triangle(assembler->clipper, &vertices[slots[i - 2]],
                                     &vertices[slots[i - 1]], &vertices[slots[i]]);
    }
    return going;
}

static void prepare_shader(Shader *shader, const Draw *draw, ShaderUnit unit,
                           Diagnostic *diagnostic)
{
    memset(shader, 0, offsetof(Shader, discarded));
    shader->has_subnormals = unit == GEOMETRY_UNIT;
    shader->code = draw->code[unit];
    shader->uniforms = &draw->uniforms[unit];
    shader->regs = shader_registers(draw->regs, unit);
    shader->booleans = shader->regs[SHADER_BOOLEANS];
    shader->diagnostic = diagnostic;
}

bool vertices_process(const Draw *draw, uint32_t count, const Clipper *clipper, int64_t *steps,
                      Diagnostic *diagnostic)
{
    Assembler assembler;
    assembler.draw = draw;
    assembler.clipper = clipper;
    assembler.corner_count = 0;
    assembler.inputs_received = assembler.vertices_received = assembler.primitive_size = 0;
    prepare_shader(&assembler.vertex_shader, draw, VERTEX_UNIT, diagnostic);
    assembler.vertex_shader.steps_left = *steps;
    bool has_geometry_shader = draw->code[GEOMETRY_UNIT];
    if (has_geometry_shader) {
        prepare_shader(&assembler.geometry_shader, draw, GEOMETRY_UNIT, diagnostic);
        memset(assembler.corners, 0, sizeof assembler.corners);
        assembler.geometry_uniforms = draw->uniforms[GEOMETRY_UNIT];
        assembler.geometry_shader.uniforms = &assembler.geometry_uniforms;
        assembler.geometry_shader.emit = emit;
        assembler.geometry_shader.context = &assembler;
    }
    map_outputs(&assembler, has_geometry_shader ? GEOMETRY_UNIT : VERTEX_UNIT);

    bool going = true;
    if (draw_has_sized_primitives(draw)) {
        for (uint32_t i = 0; i < count && going; i++)
            going = take_sized_index(&assembler, draw_index(draw, i));
    } else {
        for (uint32_t i = 0; i < count && going; i += CHUNK)
            going = take_chunk(&assembler, i, min_u64(CHUNK, count - i));
    }
    *steps = assembler.vertex_shader.steps_left;
    return going;
}
