/* Works out the combiners' sources for a batch, and takes it from stage to stage. */
#include "hle/horizon/gpu/fragment/fragments.h"

#include "hle/horizon/gpu/texture/sample.h"

enum {
    OPERATION_SHADOW = 3
};

static Colours split_colours(Fragments *fragments, const Words *packed)
{
    Shorts *planes[CHANNEL_COUNT];
    Colours colours;
    for (unsigned c = 0; c < CHANNEL_COUNT; c++)
        colours.channels[c] = (Channel){planes[c] = new_channel(fragments), 0};
    for (unsigned block = 0, count = fragments->count; block < count; block++) {
        Shorts channels[CHANNEL_COUNT];
        split_channels(packed[2 * block], packed[2 * block + 1], channels);
        for (unsigned c = 0; c < CHANNEL_COUNT; c++)
            planes[c][block] = channels[c];
    }
    return colours;
}

static bool varies(const Fragments *fragments, unsigned varying)
{
    return fragments->gradients.varying >> varying & 1;
}

static Channel vertex_channel(Fragments *fragments, unsigned varying)
{
    if (!varies(fragments, varying))
        return constant_channel(to_channel(floats_of(fragments->gradients.first[varying]))[0]);
    Shorts *plane = new_channel(fragments);
    for (unsigned block = 0, count = fragments->count; block < count; block++)
        plane[block] = interleave(to_channel(interpolate(fragments, varying, 2 * block)),
                                  to_channel(interpolate(fragments, varying, 2 * block + 1)));
    return (Channel){plane, 0};
}

static const Floats *interpolate_all(const Fragments *fragments, unsigned varying,
                                     Floats *restrict values)
{
    for (unsigned i = 0, count = 2 * fragments->count; i < count; i++)
        values[i] = interpolate(fragments, varying, i);
    return values;
}

static unsigned coordinates_of(const uint32_t *regs, unsigned unit)
{
    static const uint8_t sets[4] = {VARYING_TEXTURE_0, VARYING_TEXTURE_1, VARYING_TEXTURE_2,
                                    VARYING_TEXTURE_2};
    if (unit == TEXTURE_UNITS)
        return sets[field(regs[REG_TEXTURE_UNITS], 8, 2)];
    return sets[unit == 2 && field(regs[REG_TEXTURE_UNITS], 13, 1) ? 1 : unit];
}

/* Unit 3 is the procedural one. Fills in `packed` too, if the lighting could want it. */
static Colours texture_colours(Fragments *fragments, unsigned unit, Words *packed)
{
    const Draw *draw = fragments->draw;
    bool is_procedural = unit == TEXTURE_UNITS;
    unsigned first = coordinates_of(draw->regs, unit);
    Floats s[BATCH_VECTORS], t[BATCH_VECTORS], w[BATCH_VECTORS];
    if (is_procedural ? !draw->procedural : !draw->textures[unit][0]) {
        memset(packed, 0, 2 * fragments->count * sizeof *packed);
        return constant_colours(0);
    }
    /* This is how citro2d says how strong a sprite's tint is. */
    if (is_procedural && !draw->lights && !varies(fragments, first) &&
        !varies(fragments, first + 1)) {
        s[0] = floats_of(fragments->gradients.first[first]);
        t[0] = floats_of(fragments->gradients.first[first + 1]);
        sample_procedural(draw, &(Coordinates){s, t, NULL, 1}, packed);
        return constant_colours(packed[0][0]);
    }
    Coordinates at = {interpolate_all(fragments, first, s),
                      interpolate_all(fragments, first + 1, t), NULL, 2 * fragments->count};
    if (texture_type(draw->regs, unit) != TEXTURE_2D)
        at.w = interpolate_all(fragments, VARYING_TEXTURE_0_W, w);
    if (is_procedural)
        sample_procedural(draw, &at, packed);
    else
        sample_texture(draw, unit, &at, packed);
    return split_colours(fragments, packed);
}

static void find_sources(Fragments *fragments, Colours *sources)
{
    const Draw *draw = fragments->draw;
    Words textures[4][BATCH_VECTORS];
    if (fragments->gradients.has_perspective) {
        for (unsigned i = 0, count = 2 * fragments->count; i < count; i++)
            fragments->w[i] = 1 / on_plane(fragments, VARYING_W, i);
    }
    for (unsigned c = 0; c < CHANNEL_COUNT && draw->sources & 1 << SOURCE_VERTEX_COLOUR; c++)
        sources[SOURCE_VERTEX_COLOUR].channels[c] = vertex_channel(fragments, VARYING_COLOUR + c);
    for (unsigned unit = 0; unit < 4; unit++) {
        if (draw->sources >> (SOURCE_TEXTURE_0 + unit) & 1)
            sources[SOURCE_TEXTURE_0 + unit] = texture_colours(fragments, unit, textures[unit]);
    }
    if (draw->lights) {
        Words diffuse[BATCH_VECTORS], specular[BATCH_VECTORS];
        const Words *units[4] = {textures[0], textures[1], textures[2], textures[3]};
        light_fragments(fragments, units, diffuse, specular);
        sources[SOURCE_DIFFUSE] = split_colours(fragments, diffuse);
        sources[SOURCE_SPECULAR] = split_colours(fragments, specular);
    }
}

/* How much of a pixel's own colour shows through the fog, from its place in the table. */
ALWAYS_INLINE Words fog_factor(const FogTable *table, Floats position)
{
    Ints index = clamp_ints(to_ints(position), ints_of(0), ints_of(127));
    Words entry;
    if (!gather_nearby(table->entries, COUNT_OF(table->entries), index, &entry))
        entry = gather(table->entries, index);
    Floats step = to_floats((Ints)(entry << 19) >> 19);
    Floats value = to_floats((Ints)(entry >> 13 & 0x7ff)) + step * (position - to_floats(index));
    return to_channel(value * (1 / 2047.0F));
}

static void add_fog(Fragments *fragments, Colours *colours)
{
    const FogTable *table = fragments->draw->fog;
    const bool flipped = field(fragments->draw->regs[REG_COMBINER_BUFFER], 16, 1);
    const unsigned count = fragments->count;
    Floats positions[BATCH_VECTORS];
    for (unsigned i = 0; i < 2 * count; i++) {
        Floats depth = depth_at(fragments, i);
        positions[i] = (flipped ? 1 - depth : depth) * 128;
    }
    Shorts *weights = new_channel(fragments);
    for (unsigned block = 0; block < count; block++)
        weights[block] = interleave(fog_factor(table, positions[2 * block]),
                                    fog_factor(table, positions[2 * block + 1]));
    for (unsigned c = RED; c <= BLUE; c++) {
        const ChannelReader own = reader_of(colours->channels[c]);
        const Shorts fog = (Shorts){0} + (uint8_t)(fragments->draw->regs[REG_FOG_COLOUR] >> 8 * c);
        Shorts *plane = new_channel(fragments);
        for (unsigned block = 0; block < count; block++)
            plane[block] = mix_channels(read_block(&own, block), fog, weights[block]);
        colours->channels[c] = (Channel){plane, 0};
    }
}

static void drop_hidden_blocks(Fragments *fragments)
{
    unsigned kept = 0;
    for (unsigned block = 0, count = fragments->count; block < count; block++) {
        if (!any_lane(fragments->alive[2 * block] | fragments->alive[2 * block + 1]))
            continue;
        for (unsigned half = 0; half < 2 && kept != block; half++) {
            fragments->alive[2 * kept + half] = fragments->alive[2 * block + half];
            fragments->x[2 * kept + half] = fragments->x[2 * block + half];
            fragments->y[2 * kept + half] = fragments->y[2 * block + half];
        }
        fragments->offsets[kept++] = fragments->offsets[block];
    }
    fragments->count = kept;
}

void shade_fragments(Fragments *fragments)
{
    const Draw *draw = fragments->draw;
    bool is_shadow = field(draw->regs[REG_COLOUR_OPERATION], 0, 2) == OPERATION_SHADOW;
    bool tests_alpha = draw->regs[REG_ALPHA_TEST] & 1;
    /* Unless its alpha can still reject a pixel, one that is hidden needs no colour. */
    if (draw->uses_depth && !tests_alpha && !is_shadow) {
        test_depth(fragments);
        drop_hidden_blocks(fragments);
    }
    if (fragments->count == 0)
        return;

    Colours sources[SOURCE_COUNT] = {0};
    fragments->scratch_used = 0;
    find_sources(fragments, sources);
    Colours colours = combine_fragments(fragments, sources);
    if (is_shadow) {
        write_shadow(fragments, colours.channels[GREEN]);
    } else {
        if (tests_alpha)
            test_alpha(fragments, colours.channels[ALPHA]);
        if (tests_alpha && draw->uses_depth)
            test_depth(fragments);
        if (draw->fog)
            add_fog(fragments, &colours);
        write_colours(fragments, &colours);
    }
    fragments->count = 0;
}
