/* Copies the processor's state into draws, and gathers the draws into passes. */
#include "hle/horizon/gpu/commands/internal.h"

#include <math.h>

enum {
    MAX_TARGET_SIZE = 1024,
    MAX_LIST_PASSES = 1024,
    /* Any further new shaders in a list are tried when they next come. */
    MAX_LIST_DRY_RUNS = 32,
    FOG_MODE_FOG = 5,
    FOG_MODE_GAS = 7,
    OPERATION_GAS = 1,
};

static const Mistake bad_target = {CONSOLE_DRAWS_WRONGLY, NULL};

void *pass_allocate(Processor *processor, size_t size)
{
    processor->list_bytes += size;
    return pool_allocate(processor->pass->pool, size);
}

void *pass_allocate_padded(Processor *processor, size_t size)
{
    const size_t padding = 4 * sizeof(float);
    uint8_t *bytes = pass_allocate(processor, size + padding);
    memset(bytes + size, 0, padding);
    return bytes;
}

const void *pass_copy(Processor *processor, const void *data, size_t size)
{
    return memcpy(pass_allocate_padded(processor, size), data, size);
}

void finish_pass(Processor *processor)
{
    if (processor->pass)
        processor->bus.finish_pass(processor->bus.context, processor->pass);
    processor->pass = NULL;
    processor->copies = (Copies){0};
}

static RenderTarget target_of(const uint32_t *regs)
{
    static const PixelFormat formats[8] = {
        PIXEL_RGBA8, PIXEL_RGB8,         PIXEL_RGB5A1,       PIXEL_RGB565,
        PIXEL_RGBA4, PIXEL_FORMAT_COUNT, PIXEL_FORMAT_COUNT, PIXEL_FORMAT_COUNT};
    static const uint8_t depth_sizes[4] = {2, 2, 3, 4};
    return (RenderTarget){.colour_address = (regs[REG_COLOUR_ADDRESS] & 0xffffff8) << 3,
                          .depth_address = (regs[REG_DEPTH_ADDRESS] & 0xffffff8) << 3,
                          .width = field(regs[REG_TARGET_SIZE], 0, 11),
                          .height = field(regs[REG_TARGET_SIZE], 12, 10) + 1,
                          .format = formats[field(regs[REG_COLOUR_FORMAT], 16, 3)],
                          .depth_size = depth_sizes[field(regs[REG_DEPTH_FORMAT], 0, 2)],
                          .bottom_up = field(regs[REG_TARGET_SIZE], 24, 1)};
}

static uint32_t colour_bytes(const RenderTarget *target)
{
    return target->width * target->height * pixel_size(target->format);
}

static bool can_draw_on(Processor *processor, const RenderTarget *target)
{
    const Bus *bus = &processor->bus;
    if (processor->list_passes == MAX_LIST_PASSES)
        report(processor, &beyond_limits, "drawing stopped after %u render targets in one list",
               MAX_LIST_PASSES);
    else if (target->width == 0 || target->width > MAX_TARGET_SIZE ||
             (target->width | target->height) % TILE_SIZE)
        report(processor, &bad_target,
               "the render target is %u by %u pixels, but each must be a multiple of 8 up to 1024",
               target->width, target->height);
    else if (target->format == PIXEL_FORMAT_COUNT)
        report(processor, &bad_target, "there is no colour buffer format %u",
               field(processor->state.regs[REG_COLOUR_FORMAT], 16, 3));
    else if (!bus->reaches(bus->context, target->colour_address, colour_bytes(target)))
        report(processor, &out_of_reach,
               "the GPU cannot reach the colour buffer, at physical address 0x%08x",
               target->colour_address);
    else
        return true;
    return false;
}

static bool uses_depth(Processor *processor, const RenderTarget *target)
{
    const uint32_t *regs = processor->state.regs;
    const Bus *bus = &processor->bus;
    uint32_t size = target->width * target->height * target->depth_size;
    if (!((regs[REG_DEPTH_READ] | regs[REG_DEPTH_WRITE]) & 3) ||
        !(regs[REG_DEPTH_AND_MASKS] & 0x1001 || regs[REG_STENCIL_TEST] & 1))
        return false;
    if (!bus->reaches(bus->context, target->depth_address, size))
        report(processor, &out_of_reach,
               "the GPU cannot reach the depth buffer, at physical address 0x%08x",
               target->depth_address);
    else if (target->depth_address < target->colour_address + colour_bytes(target) &&
             target->colour_address < target->depth_address + size)
        report(processor, &bad_target, "the depth buffer overlaps the colour buffer");
    else
        return true;
    return false;
}

static void check_settings(Processor *processor)
{
    static const struct {
        unsigned id;
        const char *name;
    } floats[] = {{REG_VIEWPORT_HALF_WIDTH, "viewport's width"},
                  {REG_VIEWPORT_HALF_HEIGHT, "viewport's height"},
                  {REG_DEPTH_SCALE, "depth map's scale"},
                  {REG_DEPTH_OFFSET, "depth map's offset"}};
    const uint32_t *regs = processor->state.regs;
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        if (isnan(float24(regs[floats[i].id])))
            report(processor, &not_a_number, "the %s is a NaN", floats[i].name);
    }
    if (field(regs[REG_COMBINER_BUFFER], 0, 3) == FOG_MODE_GAS ||
        field(regs[REG_COLOUR_OPERATION], 0, 2) == OPERATION_GAS)
        report(processor, &not_emulated, "the GPU's gas rendering is not implemented");
    if (regs[REG_LARGE_TILES] & 1)
        report(processor, &not_emulated, LARGE_TILES_WARNING);
}

static uint64_t add_to_hash(uint64_t hash, const uint32_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ hash >> 29 ^ words[i]) * 0x9e3779b97f4a7c15;
    return hash;
}

static void copy_shader(Processor *processor, ShaderUnit unit, Draw *draw)
{
    ShaderState *shader = &processor->shaders[unit];
    Copies *copies = &processor->copies;
    if (!copies->code[unit]) {
        const ShaderCode *code = &shader->code;
        copies->code[unit] = pass_copy(
            processor, code, offsetof(ShaderCode, instructions) + sizeof(uint32_t) * code->length);
        shader->hash = add_to_hash(add_to_hash(0, code->descriptors, COUNT_OF(code->descriptors)),
                                   code->instructions, code->length);
    }
    draw->code[unit] = copies->code[unit];
}

static bool has_new_shaders(Processor *processor, const Draw *draw)
{
    const StoredDraw *last = processor->pass->last;
    if (last && memcmp(last->draw.code, draw->code, sizeof draw->code) == 0 &&
        !registers_changed(processor, REG_OUTPUT_COUNT, REG_OUTPUT_COUNT + 7) &&
        !registers_changed(processor, REG_GEOMETRY_SHADER,
                           REG_GEOMETRY_SHADER + SHADER_OUTPUT_MASK) &&
        !registers_changed(processor, REG_VERTEX_SHADER, REG_VERTEX_SHADER + SHADER_OUTPUT_MASK))
        return false;
    uint64_t hash = add_to_hash(1, &draw->regs[REG_OUTPUT_COUNT], 8);
    for (ShaderUnit unit = 0; unit < SHADER_UNITS; unit++) {
        if (draw->code[unit])
            hash = add_to_hash(hash + processor->shaders[unit].hash,
                               shader_registers(draw->regs, unit), SHADER_OUTPUT_MASK + 1);
    }
    uint64_t *slot = &processor->recent_shaders[(hash >> 32) % COUNT_OF(processor->recent_shaders)];
    if (*slot == hash || processor->list_dry_runs == MAX_LIST_DRY_RUNS)
        return false;
    *slot = hash;
    processor->list_dry_runs++;
    return true;
}

static void copy_tables(Processor *processor, Draw *draw)
{
    Copies *copies = &processor->copies;
    if (draw->sources & 1 << SOURCE_PROCEDURAL) {
        if (!copies->procedural)
            copies->procedural =
                pass_copy(processor, &processor->procedural, sizeof(ProceduralTables));
        draw->procedural = copies->procedural;
    }
    if (draw->sources & (1 << SOURCE_DIFFUSE | 1 << SOURCE_SPECULAR)) {
        if (!copies->lights)
            copies->lights = pass_copy(processor, &processor->lights, sizeof(LightTables));
        draw->lights = copies->lights;
    }
    if (field(draw->regs[REG_COMBINER_BUFFER], 0, 3) == FOG_MODE_FOG) {
        if (!copies->fog)
            copies->fog = pass_copy(processor, &processor->fog, sizeof(FogTable));
        draw->fog = copies->fog;
    }
}

static void open_pass(Processor *processor, const RenderTarget *target)
{
    Pool *pool = pool_create(processor->arena);
    processor->pass = pool_allocate(pool, sizeof(Pass));
    *processor->pass = (Pass){*target, ++processor->list_passes, .pool = pool};
    for (size_t part = 0; part < STATE_PARTS; part++)
        note_change(processor, (uint8_t *)&processor->state + part * STATE_PART_SIZE);
}

static void store_draw(Processor *processor, const Draw *draw)
{
    uint64_t *changed = processor->changed_parts;
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(processor->changed_parts); i++)
        count += (size_t)__builtin_popcountll(changed[i]);
    StoredDraw *stored = pass_allocate(processor, sizeof *stored + count * sizeof(StateChange));
    stored->next = NULL;
    stored->draw = *draw;
    stored->change_count = 0;
    for (size_t i = 0; i < COUNT_OF(processor->changed_parts); i++) {
        for (; changed[i]; changed[i] &= changed[i] - 1) {
            StateChange *change = &stored->changes[stored->change_count++];
            change->offset = (uint32_t)(64 * i + __builtin_ctzll(changed[i])) * STATE_PART_SIZE;
            memcpy(change->bytes, (uint8_t *)&processor->state + change->offset, STATE_PART_SIZE);
        }
    }
    Pass *pass = processor->pass;
    pass->uses_depth |= draw->uses_depth;
    pass->vertices += draw->count;
    *(pass->last ? &pass->last->next : &pass->first) = stored;
    pass->last = stored;
}

void add_draw(Processor *processor, DrawKind kind)
{
    RenderTarget target = target_of(processor->state.regs);
    if (kind != DRAW_IMMEDIATE && processor->state.regs[REG_VERTEX_COUNT] == 0)
        return;
    if (!processor->pass || memcmp(&target, &processor->pass->target, sizeof target) != 0) {
        finish_pass(processor);
        if (!can_draw_on(processor, &target))
            return;
        open_pass(processor, &target);
    }
    Draw draw = {.regs = processor->state.regs, .uniforms = processor->state.uniforms};
    /* A draw costs time however little of it is stored, and even if it is left out. */
    processor->list_bytes += sizeof processor->state.regs;
    copy_shader(processor, VERTEX_UNIT, &draw);
    if (field(draw.regs[REG_GEOMETRY_STAGE], 0, 2) != 0)
        copy_shader(processor, GEOMETRY_UNIT, &draw);
    if (!load_vertices(processor, kind, &draw))
        return;
    check_settings(processor);
    find_sources(processor, &draw);
    copy_tables(processor, &draw);
    draw.uses_depth = uses_depth(processor, &target);
    const bool is_new = has_new_shaders(processor, &draw);
    store_draw(processor, &draw);
    processor->bus.note_draw(processor->bus.context, &draw, &target, is_new);
}
