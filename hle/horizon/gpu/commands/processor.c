/* Reads command lists, and carries out their writes to the registers. */
#include "hle/horizon/gpu/commands/internal.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    FINALIZE_VALUE = 0x12345678,
    IMMEDIATE_MODE = 15,
    MAX_JUMPS = 1 << 16,
};

const Mistake out_of_reach = {
    CONSOLE_DRAWS_WRONGLY,
    "the GPU reaches only linear memory and VRAM: use linearAlloc or vramAlloc"};
const Mistake beyond_limits = {NOT_EMULATED, NULL};
const Mistake not_emulated = {NOT_EMULATED, NULL};
const Mistake not_a_number = {CONSOLE_DRAWS_WRONGLY, "a NaN may freeze the GPU"};
static const Mistake no_finalize = {
    CONSOLE_FREEZES, "end the list with GPUCMD_Split, or a write of 0x12345678 to GPUREG_FINALIZE"};
static const Mistake bad_jump = {CONSOLE_FREEZES, NULL};

void report(Processor *processor, const Mistake *mistake, const char *format, ...)
{
    Diagnostic diagnostic = {.mistake = mistake};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(diagnostic.message, sizeof diagnostic.message, format, arguments);
    va_end(arguments);
    processor->bus.report(processor->bus.context, &diagnostic);
}

Processor *processor_create(Arena *arena, const Bus *bus)
{
    Processor *processor = ARENA_NEW(arena, Processor);
    processor->arena = arena;
    processor->bus = *bus;
    return processor;
}

/* True once the vector is whole. Its components come last first. */
static bool receive_vector(PartialVector *partial, uint32_t word, bool is_float32, float *vector)
{
    const uint32_t *words = partial->words;
    partial->words[partial->count++] = word;
    if (partial->count < (is_float32 ? 4 : 3))
        return false;
    partial->count = 0;
    if (is_float32) {
        for (unsigned c = 0; c < 4; c++)
            vector[c] = narrow_float32(words[3 - c]);
    } else {
        vector[0] = float24(words[2]);
        vector[1] = float24(words[2] >> 24 | words[1] << 8);
        vector[2] = float24(words[1] >> 16 | words[0] << 16);
        vector[3] = float24(words[0] >> 8);
    }
    return true;
}

/* Returns the index in the low bits of a register, and steps it on. */
static uint32_t take_index(uint32_t *reg, unsigned bits)
{
    uint32_t index = field(*reg, 0, bits);
    *reg = (*reg - index) | field(index + 1, 0, bits);
    return index;
}

static bool is_port(unsigned id, unsigned first)
{
    return id - first < 8;
}

static void write_uniform(Processor *processor, ShaderUnit unit, uint32_t *index_register,
                          uint32_t value)
{
    ShaderState *shader = &processor->shaders[unit];
    float vector[4];
    if (!receive_vector(&shader->uniform, value, *index_register >> 31, vector))
        return;
    uint32_t index = take_index(index_register, 8);
    if (index >= UNIFORM_COUNT)
        return;
    float *uniform = processor->state.uniforms[unit].vectors[index];
    note_change(processor, memcpy(uniform, vector, sizeof vector));
    if (unit == VERTEX_UNIT || processor->state.regs[REG_SEPARATE_GEOMETRY_UNIT] & 1) {
        if (isunordered(vector[0], vector[1]) || isunordered(vector[2], vector[3]))
            report(processor, &not_a_number, "the %s shader's uniform c%u is set to a NaN",
                   unit == VERTEX_UNIT ? "vertex" : "geometry", index);
    }
}

static void write_shader_register(Processor *processor, ShaderUnit unit, unsigned id,
                                  uint32_t value)
{
    uint32_t *regs = processor->state.regs + REG_GEOMETRY_SHADER + unit * SHADER_REGISTERS;
    ShaderCode *code = &processor->shaders[unit].code;
    set_register(processor, REG_GEOMETRY_SHADER + unit * SHADER_REGISTERS + id, value);
    if (is_port(id, SHADER_UNIFORM_DATA)) {
        write_uniform(processor, unit, &regs[SHADER_UNIFORM_INDEX], value);
    } else if (id == SHADER_UNIFORM_INDEX) {
        processor->shaders[unit].uniform.count = 0;
    } else if (is_port(id, SHADER_CODE_DATA)) {
        uint32_t index = take_index(&regs[SHADER_CODE_INDEX], 12);
        code->instructions[index] = value;
        code->length = (uint32_t)max_u64(code->length, index + 1);
        processor->copies.code[unit] = NULL;
    } else if (is_port(id, SHADER_DESCRIPTOR_DATA)) {
        code->descriptors[take_index(&regs[SHADER_DESCRIPTOR_INDEX], 7)] = value;
        processor->copies.code[unit] = NULL;
    }
}

static void write_attribute(Processor *processor, uint32_t value)
{
    float vector[4];
    if (!receive_vector(&processor->attribute, value, false, vector))
        return;
    if (field(processor->state.regs[REG_FIXED_INDEX], 0, 4) != IMMEDIATE_MODE) {
        uint32_t index = take_index(&processor->state.regs[REG_FIXED_INDEX], 4);
        memcpy(processor->fixed_attributes[index], vector, sizeof vector);
        return;
    }
    if (processor->immediate_count == processor->immediate_capacity) {
        processor->immediate_capacity = 2 * processor->immediate_capacity + MAX_ATTRIBUTES;
        processor->immediate = arena_resize(processor->arena, processor->immediate,
                                            processor->immediate_capacity * sizeof vector);
    }
    memcpy(processor->immediate[processor->immediate_count++], vector, sizeof vector);
}

static void write_table(Processor *processor, unsigned id, uint32_t value)
{
    uint32_t *regs = processor->state.regs;
    if (is_port(id, REG_LIGHT_TABLE_DATA)) {
        uint32_t table = field(regs[REG_LIGHT_TABLE_INDEX], 8, 5);
        if (table < LIGHT_TABLES)
            processor->lights.entries[table][take_index(&regs[REG_LIGHT_TABLE_INDEX], 8)] = value;
        processor->copies.lights = NULL;
    } else if (is_port(id, REG_PROCEDURAL_DATA)) {
        uint32_t table = field(regs[REG_PROCEDURAL_INDEX], 8, 4);
        if (table < COUNT_OF(processor->procedural.entries))
            processor->procedural.entries[table][take_index(&regs[REG_PROCEDURAL_INDEX], 8)] =
                value;
        processor->copies.procedural = NULL;
    } else if (is_port(id, REG_FOG_DATA)) {
        processor->fog.entries[take_index(&regs[REG_FOG_INDEX], 7)] = value;
        processor->copies.fog = NULL;
    }
}

static void draw_immediate_vertices(Processor *processor)
{
    if (processor->immediate_count > 0)
        add_draw(processor, DRAW_IMMEDIATE);
    processor->immediate_count = 0;
}

static void write_register(Processor *processor, unsigned id, uint32_t value, uint32_t mask)
{
    uint32_t *regs = processor->state.regs;
    if (id - REG_FIXED_DATA < 3) {
        write_attribute(processor, value);
        return;
    }
    if (id != REG_FIXED_INDEX)
        draw_immediate_vertices(processor);
    if (id == REG_TEXTURE_UNITS && value & mask & 1 << 16)
        processor->bus.clear_texture_cache(processor->bus.context);
    value = (regs[id] & ~mask) | (value & mask);
    set_register(processor, id, value);
    if (id >= REG_VERTEX_SHADER) {
        write_shader_register(processor, VERTEX_UNIT, id - REG_VERTEX_SHADER, value);
        /* With no geometry shader, that unit is a fourth vertex shader. */
        if (!(regs[REG_SEPARATE_GEOMETRY_UNIT] & 1))
            write_shader_register(processor, GEOMETRY_UNIT, id - REG_VERTEX_SHADER, value);
    } else if (id >= REG_GEOMETRY_SHADER) {
        write_shader_register(processor, GEOMETRY_UNIT, id - REG_GEOMETRY_SHADER, value);
    } else if (id == REG_DRAW_ARRAYS || id == REG_DRAW_ELEMENTS) {
        add_draw(processor, id == REG_DRAW_ARRAYS ? DRAW_ARRAYS : DRAW_ELEMENTS);
    } else if (id == REG_FIXED_INDEX) {
        processor->attribute.count = 0;
    } else {
        write_table(processor, id, value);
    }
}

/* Returns the register that ended the buffer, by finishing or jumping; or 0 if none did. */
static unsigned run_buffer(Processor *processor, const uint8_t *bytes, uint32_t size)
{
    for (uint32_t at = 0; at + 8 <= size && processor->list_bytes <= MAX_LIST_BYTES;) {
        uint32_t header;
        memcpy(&header, bytes + at + 4, sizeof header);
        uint32_t mask = (field(header, 16, 4) * 0x00204081 & 0x01010101) * 0xff;
        uint32_t extra = field(header, 20, 8);
        /* The first value comes before the header, and the others after it. */
        for (uint32_t i = 0, from = at; i <= extra && from < size; from = at + 4 + 4 * ++i) {
            unsigned id = field(header, 0, 10) + (header >> 31 ? i : 0);
            uint32_t value;
            memcpy(&value, bytes + from, sizeof value);
            if (id < REGISTER_COUNT)
                write_register(processor, id, value, mask);
            /* Any one byte that matches raises the interrupt. */
            uint32_t differing = (value ^ FINALIZE_VALUE) | ~mask;
            if (id == REG_JUMP || id == REG_JUMP + 1 ||
                (id == REG_FINALIZE && (differing - 0x01010101) & ~differing & 0x80808080))
                return id;
        }
        at += 8 + (uint32_t)align_up(4 * extra, 8);
    }
    return 0;
}

void processor_run(Processor *processor, uint32_t address, uint32_t size)
{
    const Bus *bus = &processor->bus;
    Pool *pool = pool_create(processor->arena);
    processor->list_bytes = processor->list_passes = processor->list_dry_runs = 0;
    for (unsigned jumps = 0;; jumps++) {
        /* The hardware counts in units of 16 bytes. */
        uint32_t whole = (uint32_t)align_down(size, 16);
        processor->list_bytes += whole;
        uint8_t *commands = pool_allocate(pool, whole);
        bus->read(bus->context, INPUT_COMMANDS, address, 0, whole, commands, pool);
        unsigned end = run_buffer(processor, commands, whole);
        if (end == REG_FINALIZE)
            break;
        if (jumps == MAX_JUMPS || (processor->list_bytes > MAX_LIST_BYTES && jumps > 0)) {
            report(processor, &bad_jump, "the command list has not ended after %u jumps", jumps);
            break;
        }
        if (processor->list_bytes > MAX_LIST_BYTES) {
            report(processor, &beyond_limits, "the command list was cut short after %u MiB of data",
                   MAX_LIST_BYTES >> 20);
            break;
        }
        if (end == 0) {
            report(processor, &no_finalize,
                   size == whole ? "the command list of %u bytes ends without a FINALIZE"
                                 : "the command list has %u bytes, which is no multiple of 16, so "
                                   "the GPU stops short of any FINALIZE",
                   size);
            break;
        }
        address = field(processor->state.regs[REG_JUMP_ADDRESS + end - REG_JUMP], 0, 29) << 3;
        size = field(processor->state.regs[REG_JUMP_SIZE + end - REG_JUMP], 0, 21) << 3;
        if (!bus->reaches(bus->context, address, size)) {
            report(processor, &bad_jump,
                   "the command list jumps to physical address 0x%08x, which the GPU cannot reach",
                   address);
            break;
        }
    }
    draw_immediate_vertices(processor);
    finish_pass(processor);
    pool_release(pool);
}
