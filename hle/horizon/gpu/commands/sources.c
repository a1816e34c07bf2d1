/* Finds which textures and lights a draw's pixels depend on. Nothing else is read or checked. */
#include "hle/horizon/gpu/commands/internal.h"

enum {
    MAX_TEXTURE_SIZE = 1024,
    LIGHTING_SOURCES = 1 << SOURCE_DIFFUSE | 1 << SOURCE_SPECULAR,
    /* So many of the pass's latest textures are looked through for the same one. */
    RECENT_TEXTURES = 64,
};

static const Mistake bad_texture = {CONSOLE_DRAWS_WRONGLY, NULL};

static unsigned combiner_sources(const uint32_t *regs)
{
    unsigned sources = 0;
    for (unsigned i = 0; i < COMBINER_STAGES; i++) {
        const uint32_t *stage = regs + combiner_registers(i);
        for (unsigned side = 0; side <= 16; side += 16) {
            unsigned count = combiner_operand_count(field(stage[COMBINER_OPERATIONS], side, 4));
            while (count-- > 0)
                sources |= 1U << field(stage[COMBINER_SOURCES], side + 4 * count, 4);
        }
        /* The first stage's previous colour is the vertex's. */
        if (i == 0 && sources & 1 << SOURCE_PREVIOUS)
            sources |= 1 << SOURCE_VERTEX_COLOUR;
    }
    return sources;
}

static bool is_texture_size(uint32_t size)
{
    return size >= TILE_SIZE && size <= MAX_TEXTURE_SIZE && size % TILE_SIZE == 0;
}

static bool read_layout(Processor *processor, unsigned unit, TextureLayout *layout)
{
    const uint32_t *regs = processor->state.regs + texture_registers(unit);
    *layout =
        (TextureLayout){.format = field(processor->state.regs[texture_format_register(unit)], 0, 4),
                        .width = field(regs[TEXTURE_SIZE], 16, 11),
                        .height = field(regs[TEXTURE_SIZE], 0, 11),
                        .levels = 1};
    if (!is_texture_size(layout->width) || !is_texture_size(layout->height) ||
        layout->format >= TEXTURE_FORMAT_COUNT) {
        report(processor, &bad_texture,
               "no texture can be %u by %u in format %u, as that of unit %u is", layout->width,
               layout->height, layout->format, unit);
        return false;
    }
    while (layout->levels <= field(regs[TEXTURE_LEVELS], 16, 4) &&
           (layout->width | layout->height) % (TILE_SIZE << layout->levels) == 0)
        layout->levels++;
    return true;
}

static Texture *find_texture(Processor *processor, unsigned unit, const TextureLayout *layout)
{
    const Bus *bus = &processor->bus;
    Texture *texture = processor->pass->textures;
    for (unsigned i = 0; texture && i < RECENT_TEXTURES; i++, texture = texture->next) {
        if (memcmp(&texture->layout, layout, sizeof *layout) == 0)
            return texture;
    }
    if (!bus->reaches(bus->context, layout->address, texture_bytes(layout))) {
        report(processor, &out_of_reach,
               "the GPU cannot reach the texture of unit %u, at physical address 0x%08x", unit,
               layout->address);
        return NULL;
    }
    texture = pass_allocate(processor, sizeof *texture);
    *texture = (Texture){.next = processor->pass->textures, .layout = *layout};
    /* The caller will copy and decode it, but seldom anew. */
    processor->list_bytes += texture_texels(layout);
    return processor->pass->textures = texture;
}

static void bind_textures(Processor *processor, unsigned unit, Draw *draw)
{
    const uint32_t *addresses = draw->regs + texture_registers(unit) + TEXTURE_ADDRESS;
    TextureType type = texture_type(draw->regs, unit);
    bool is_cube = type == TEXTURE_CUBE || type == TEXTURE_SHADOW_CUBE;
    TextureLayout layout;
    if (type >= TEXTURE_DISABLED || !read_layout(processor, unit, &layout))
        return;
    for (unsigned face = 0; face < (is_cube ? CUBE_FACES : 1); face++) {
        /* The faces share the top of the first one's address. */
        layout.address = (field(addresses[0], 22, 6) << 22 | field(addresses[face], 0, 22)) << 3;
        Texture *texture = find_texture(processor, unit, &layout);
        if (texture)
            processor->bus.use_texture(processor->bus.context, texture);
        draw->textures[unit][face] = texture;
    }
}

static void check_procedural(Processor *processor)
{
    if (field(processor->state.regs[REG_PROCEDURAL], 15, 1))
        report(processor, &not_emulated,
               "the exact noise of procedural textures is not implemented, so its pattern differs");
    const uint32_t filter = processor->state.regs[REG_PROCEDURAL_FILTER];
    if (procedural_has_mipmaps(processor->state.regs) && field(filter, 3, 4) < field(filter, 7, 4))
        report(processor, &not_emulated,
               "the exact choice of a procedural texture's mipmap is not implemented, so a console "
               "may show another");
}

void find_sources(Processor *processor, Draw *draw)
{
    const uint32_t *regs = draw->regs;
    if (registers_changed(processor, combiner_registers(0),
                          combiner_registers(COMBINER_STAGES - 1) + COMBINER_SCALES))
        processor->combiner_sources = combiner_sources(regs);
    draw->sources = processor->combiner_sources;
    if (!(regs[REG_LIGHTING_ENABLE] & 1))
        draw->sources &= ~LIGHTING_SOURCES;
    if (!field(regs[REG_TEXTURE_UNITS], 10, 1))
        draw->sources &= ~(1 << SOURCE_PROCEDURAL);
    if (draw->sources & LIGHTING_SOURCES && field(regs[REG_LIGHTING], 28, 2))
        draw->sources |= 1U << (SOURCE_TEXTURE_0 + field(regs[REG_LIGHTING], 22, 2));
    if (draw->sources & LIGHTING_SOURCES && regs[REG_LIGHTING] & 1)
        draw->sources |= 1U << (SOURCE_TEXTURE_0 + field(regs[REG_LIGHTING], 24, 2));
    for (unsigned unit = 0; unit < TEXTURE_UNITS; unit++) {
        if (draw->sources >> (SOURCE_TEXTURE_0 + unit) & regs[REG_TEXTURE_UNITS] >> unit & 1)
            bind_textures(processor, unit, draw);
    }
    if (draw->sources & 1 << SOURCE_PROCEDURAL)
        check_procedural(processor);
}
