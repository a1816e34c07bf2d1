/* The procedural texture: noise, repetition, a shape, and then tables that give it colour. */
#include "hle/horizon/gpu/common/colours.h"
#include "hle/horizon/gpu/texture/sample.h"

enum {
    TABLE_NOISE,
    TABLE_COLOUR_MAP = 2,
    TABLE_ALPHA_MAP,
    TABLE_COLOURS,
    TABLE_DIFFERENCES,
};

enum {
    CLAMP_TO_ZERO,
    CLAMP_TO_EDGE,
    CLAMP_REPEAT,
    CLAMP_MIRROR,
    CLAMP_PULSE,
};

enum {
    FILTER_MIXES_LEVELS = 4, /* as do the filters after it */
    LAST_LEVEL = 7,
};

ALWAYS_INLINE Floats magnitude(Floats value)
{
    return clamp_floats(abs_floats(value), 0, 0x1p23F);
}

/* Each of a table's 128 entries has a value and the step to the next. */
ALWAYS_INLINE Floats look_up(const uint32_t *table, Floats input)
{
    Floats position = clamp_floats(input, 0, 1) * 128;
    Ints index = clamp_ints(to_ints(position), ints_of(0), ints_of(127));
    Words entry = gather(table, index);
    Floats step = to_floats((Ints)(entry << 8) >> 20);
    return (to_floats((Ints)entry & 0xfff) + step * (position - to_floats(index))) * (1 / 4095.0F);
}

/* From -1 to 1. The hardware's own sequence is not documented. */
static Floats gradient(Ints x, Ints y)
{
    Words hash = (Words)x * 0x9e3779b1 ^ (Words)y * 0x85ebca77;
    hash = (hash ^ hash >> 15) * 0xc2b2ae3d;
    return to_floats((Ints)(hash >> 28)) * (2 / 15.0F) - 1;
}

/* Moves each point by the noise that is there. */
static void add_noise(const Draw *draw, Floats points[2][GROUP], unsigned count)
{
    Ints cells[2][GROUP];
    Floats within[2][GROUP], weights[2][GROUP];
    float amplitudes[2];
    for (unsigned axis = 0; axis < 2; axis++) {
        const uint32_t setting = draw->regs[REG_PROCEDURAL_NOISE + axis];
        const float phase = float16(setting >> 16);
        const float frequency = float16(draw->regs[REG_PROCEDURAL_FREQUENCY] >> 16 * axis);
        amplitudes[axis] = (float)signed_field(setting, 0, 16) / 4096;
        for (unsigned i = 0; i < count; i++) {
            Floats position = magnitude((points[axis][i] + phase) * (9 * frequency));
            cells[axis][i] = to_ints(position);
            within[axis][i] = position - to_floats(cells[axis][i]);
        }
        for (unsigned i = 0; i < count; i++)
            weights[axis][i] = look_up(draw->procedural->entries[TABLE_NOISE], within[axis][i]);
    }
    for (unsigned i = 0; i < count; i++) {
        Floats rows[2];
        for (int y = 0; y < 2; y++) {
            Floats distance = within[0][i] + within[1][i] - (float)y;
            Floats left = gradient(cells[0][i], cells[1][i] + y) * distance;
            Floats right = gradient(cells[0][i] + 1, cells[1][i] + y) * (distance - 1);
            rows[y] = left + (right - left) * weights[0][i];
        }
        const Floats noise = rows[0] + (rows[1] - rows[0]) * weights[1][i];
        for (unsigned axis = 0; axis < 2; axis++)
            points[axis][i] = magnitude(points[axis][i] + noise * amplitudes[axis]);
    }
}

/* Every other pair of rows is shifted by half a period, as bricks are. */
ALWAYS_INLINE Floats shift_of(unsigned mode, unsigned clamp, Floats across)
{
    if (mode != 1 && mode != 2)
        return floats_of(0);
    Ints shifted = ((to_ints(across) + (mode == 2)) & 2) != 0;
    return (Floats)(shifted & (Ints)floats_of(clamp == CLAMP_MIRROR ? 1 : 0.5F));
}

ALWAYS_INLINE Floats repeat(unsigned clamp, Floats value)
{
    Ints whole = to_ints(value);
    Floats fraction = value - to_floats(whole);
    switch (clamp) {
    case CLAMP_TO_ZERO:
        return select_floats(value > 1, floats_of(0), value);
    case CLAMP_REPEAT:
        return fraction;
    case CLAMP_MIRROR:
        return select_floats((whole & 1) != 0, 1 - fraction, fraction);
    case CLAMP_PULSE:
        return select_floats(value > 0.5F, floats_of(1), floats_of(0));
    default:
        return min_floats(value, floats_of(1));
    }
}

ALWAYS_INLINE Floats shape(unsigned function, Floats u, Floats v)
{
    switch (function) {
    case 0:
        return u;
    case 1:
        return u * u;
    case 2:
        return v;
    case 3:
        return v * v;
    case 4:
        return (u + v) * 0.5F;
    case 5:
        return (u * u + v * v) * 0.5F;
    case 6:
        return sqrt_floats(u * u + v * v);
    case 7:
        return min_floats(u, v);
    case 8:
        return max_floats(u, v);
    default:
        return ((u + v) * 0.5F + sqrt_floats(u * u + v * v)) * 0.5F;
    }
}

/* Each mipmap level is a part of the table of colours, half as wide as the level before it. */
ALWAYS_INLINE Words colour_at(const Draw *draw, Floats input, Ints level)
{
    const uint32_t last_offsets = 0xfefcf8f0; /* of levels 4 to 7, which no program can set */
    const ProceduralTables *tables = draw->procedural;
    uint32_t filter = draw->regs[REG_PROCEDURAL_FILTER];
    Ints offsets = select_ints(level < 4, ints_of((int32_t)draw->regs[REG_PROCEDURAL_OFFSETS]),
                               ints_of((int32_t)last_offsets));
    Ints last = ints_of((uint8_t)(field(filter, 11, 8) - 1)) >> level;
    Floats position =
        clamp_floats(input, 0, 1) * to_floats(last) + to_floats(offsets >> (level & 3) * 8 & 0xff);
    bool linear = filter & 1;
    Ints index = to_ints(linear ? position : position + 0.5F);
    Words colours = gather(tables->entries[TABLE_COLOURS], index & 0xff);
    Words halved_steps = gather(tables->entries[TABLE_DIFFERENCES], index & 0xff);
    Floats weight = linear ? 2 * (position - to_floats(index)) : floats_of(0);
    Words result = {0};
    for (unsigned channel = 0; channel < CHANNEL_COUNT; channel++) {
        Floats step = to_floats((Ints)(halved_steps << (24 - 8 * channel)) >> 24);
        Floats value = to_floats((Ints)(colours >> 8 * channel) & 0xff) + step * weight;
        result = result << 8 | (Words)to_ints(clamp_floats(value, 0, 255) + 0.5F);
    }
    return result;
}

/* The documents do not say how the level is chosen, so this is the texture units' rule. */
static Words colour_from_mipmaps(const Draw *draw, Floats input, Floats s, Floats t)
{
    const uint32_t filter = draw->regs[REG_PROCEDURAL_FILTER];
    const float width = (float)field(filter, 11, 8);
    const float bias =
        float16(field(filter, 19, 8) << 8 | field(draw->regs[REG_PROCEDURAL], 20, 8));
    const int32_t highest = (int32_t)min_u64(field(filter, 7, 4), LAST_LEVEL);
    const int32_t lowest = (int32_t)min_u64(field(filter, 3, 4), (uint64_t)highest);
    Ints detail = level_for_footprint(s * width, t * width) +
                  to_ints(clamp_floats(floats_of(bias), -64, 64) * 256);
    detail = clamp_ints(detail, ints_of(lowest << 8), ints_of(highest << 8));
    if (field(filter, 0, 3) < FILTER_MIXES_LEVELS)
        return colour_at(draw, input, (detail + 127) >> 8);
    return mix_colours(colour_at(draw, input, detail >> 8),
                       colour_at(draw, input, (detail + 255) >> 8), detail & 255);
}

/* Where in the shape each pixel lies, after the noise and the repetition. */
static void find_points(const Draw *draw, const Coordinates *at, Floats points[2][GROUP])
{
    const uint32_t setting = draw->regs[REG_PROCEDURAL];
    const Floats *const given[2] = {at->s, at->t};
    const unsigned count = at->count;
    for (unsigned axis = 0; axis < 2; axis++) {
        for (unsigned i = 0; i < count; i++)
            points[axis][i] = magnitude(given[axis][i]);
    }
    if (field(setting, 15, 1))
        add_noise(draw, points, count);
    for (unsigned axis = 0; axis < 2; axis++) {
        const unsigned clamp = field(setting, 3 * axis, 3),
                       shift = field(setting, 16 + 2 * axis, 2);
        for (unsigned i = 0; i < count; i++)
            points[axis][i] =
                repeat(clamp, points[axis][i] + shift_of(shift, clamp, magnitude(given[!axis][i])));
    }
}

static void map_shape(const uint32_t *table, unsigned function, Floats points[2][GROUP],
                      unsigned count, Floats *restrict values)
{
    for (unsigned i = 0; i < count; i++)
        values[i] = shape(function, points[0][i], points[1][i]);
    for (unsigned i = 0; i < count; i++)
        values[i] = look_up(table, values[i]);
}

static void sample_group(const Draw *draw, const Coordinates *at, Words *restrict colours)
{
    const uint32_t setting = draw->regs[REG_PROCEDURAL];
    const ProceduralTables *tables = draw->procedural;
    const bool has_mipmaps = procedural_has_mipmaps(draw->regs);
    const unsigned count = at->count;
    Floats points[2][GROUP], values[GROUP];
    find_points(draw, at, points);
    /* citro2d's circles and tints have one colour, and only their alpha varies. */
    if (field(draw->regs[REG_PROCEDURAL_FILTER], 11, 8) == 1 && !has_mipmaps) {
        const Colour only = register_colour(
            tables->entries[TABLE_COLOURS][field(draw->regs[REG_PROCEDURAL_OFFSETS], 0, 8)]);
        for (unsigned i = 0; i < count; i++)
            colours[i] = (Words){0} + only;
    } else {
        map_shape(tables->entries[TABLE_COLOUR_MAP], field(setting, 6, 4), points, count, values);
        for (unsigned i = 0; i < count; i++)
            colours[i] = has_mipmaps ? colour_from_mipmaps(draw, values[i], at->s[i], at->t[i])
                                     : colour_at(draw, values[i], ints_of(0));
    }
    if (!field(setting, 14, 1))
        return;
    map_shape(tables->entries[TABLE_ALPHA_MAP], field(setting, 10, 4), points, count, values);
    for (unsigned i = 0; i < count; i++)
        colours[i] = (colours[i] & ~0xffU) | to_channel(values[i]);
}

void sample_procedural(const Draw *draw, const Coordinates *at, Words *colours)
{
    for (unsigned i = 0; i < at->count; i += GROUP) {
        const Coordinates group = group_at(at, i);
        sample_group(draw, &group, colours + i);
    }
}
