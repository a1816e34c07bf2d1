/* Wrapping, filtering, mipmaps, cube maps and shadow maps. */
#include "hle/horizon/gpu/texture/sample.h"

#include "hle/horizon/gpu/common/colours.h"

typedef enum Wrap {
    WRAP_CLAMP,
    WRAP_BORDER,
    WRAP_REPEAT,
    WRAP_MIRROR,
} Wrap;

typedef struct Sampler {
    const Colour *texels;
    int32_t width, height, texel_count;
    Wrap wrap_s, wrap_t;
    Colour border;
    bool magnifies_linearly, minifies_linearly, mixes_levels, is_shadow;
    int32_t bias, lowest, highest; /* levels, in 256ths */
    bool is_scattered;             /* gather_nearby has failed, and is not worth trying again */
} Sampler;

/* Where a group of vectors meets one image, and how far each is from a shadow map's light. */
typedef struct Points {
    Floats s[GROUP], t[GROUP];
    Ints depth[GROUP];
    Ints detail[GROUP], linear[GROUP]; /* sample_levels fills these in */
    unsigned count;
} Points;

/* One mipmap level for each lane. */
typedef struct Level {
    Ints start, width, height;
} Level;

ALWAYS_INLINE Ints wrap(Wrap mode, Ints position, Ints size)
{
    if (mode == WRAP_REPEAT)
        return position & (size - 1);
    if (mode == WRAP_MIRROR)
        return (position ^ ((position & size) != 0)) & (size - 1);
    return clamp_ints(position, ints_of(0), size - 1);
}

/* A column or a row. */
typedef struct Line {
    Ints wrapped;
    Ints is_border;
} Line;

ALWAYS_INLINE Line line_at(Wrap mode, Ints position, Ints size)
{
    Ints wrapped = wrap(mode, position, size);
    return (Line){wrapped, (wrapped != position) & -(mode == WRAP_BORDER)};
}

/* A shadow map's texel is a depth of 24 bits, above how much light passes what is there. */
ALWAYS_INLINE Words apply_border_and_shadow(const Sampler *sampler, Words stored, Ints is_border,
                                            Ints depth)
{
    Ints texel = select_ints(is_border, ints_of((int32_t)sampler->border), (Ints)stored);
    if (sampler->is_shadow)
        return (Words)(texel & 0xff & (depth <= (Ints)((Words)texel >> 8))) * 0x01010101;
    return (Words)texel;
}

/* In 256ths of a texel. */
ALWAYS_INLINE Ints to_position(Floats coordinate, Ints size)
{
    return floor_to_ints(clamp_floats(coordinate * to_floats(size << 8) + 0.5F, -0x1p30F, 0x1p30F));
}

ALWAYS_INLINE Words filter(Sampler *sampler, const Level *level, Floats s, Floats t, Ints linear,
                           Ints depth)
{
    Ints x = to_position(s, level->width) - (linear & 128);
    Ints y = to_position(t, level->height) - (linear & 128);
    Ints right = x & 255 & linear;
    Ints above = y & 255 & linear;
    Line columns[2] = {line_at(sampler->wrap_s, x >> 8, level->width)};
    Line rows[2] = {line_at(sampler->wrap_t, y >> 8, level->height)};
    /* Sprites at their own size need only one texel. */
    if (!any_lane(right | above)) {
        Ints index = level->start + columns[0].wrapped * level->height + rows[0].wrapped;
        Words texel;
        if (sampler->is_scattered ||
            !gather_nearby(sampler->texels, sampler->texel_count, index, &texel)) {
            sampler->is_scattered = true;
            texel = gather(sampler->texels, index);
        }
        return apply_border_and_shadow(sampler, texel, columns[0].is_border | rows[0].is_border,
                                       depth);
    }
    columns[1] = line_at(sampler->wrap_s, (x >> 8) + 1, level->width);
    rows[1] = line_at(sampler->wrap_t, (y >> 8) + 1, level->height);
    const bool rows_are_adjacent = !any_lane(rows[1].wrapped - rows[0].wrapped - 1);
    Words texels[2][2];
    for (unsigned i = 0; i < 2; i++) {
        Ints column = level->start + columns[i].wrapped * level->height;
        if (rows_are_adjacent)
            gather_pairs(sampler->texels, column + rows[0].wrapped, texels[i]);
        for (unsigned k = 0; k < 2 && !rows_are_adjacent; k++)
            texels[i][k] = gather(sampler->texels, column + rows[k].wrapped);
        for (unsigned k = 0; k < 2; k++)
            texels[i][k] = apply_border_and_shadow(sampler, texels[i][k],
                                                   columns[i].is_border | rows[k].is_border, depth);
    }
    return mix_colours(mix_colours(texels[0][0], texels[1][0], right),
                       mix_colours(texels[0][1], texels[1][1], right), above);
}

/* In 256ths. */
ALWAYS_INLINE Ints level_of_detail(const Sampler *sampler, Floats s, Floats t)
{
    return level_for_footprint(s * (float)sampler->width, t * (float)sampler->height) +
           sampler->bias;
}

ALWAYS_INLINE Ints is_linear(const Sampler *sampler, Ints detail)
{
    return select_ints(detail > 0, ints_of(-sampler->minifies_linearly),
                       ints_of(-sampler->magnifies_linearly));
}

/* Each lane's level is its detail plus `rounding`, rounded down. */
static void filter_level(const Sampler *shared, const Points *at, int32_t rounding,
                         Words *restrict colours)
{
    /* Each level is a quarter of the one before, so those before it sum as a series does. */
    const uint32_t inverse_of_3 = 0xaaaaaaab;
    Sampler sampler = *shared;
    const Ints size = ints_of(sampler.width * sampler.height);
    for (unsigned i = 0, count = at->count; i < count; i++) {
        const Ints number = (at->detail[i] + rounding) >> 8;
        const Level level = {(Ints)((Words)(size - (size >> 2 * number)) * (4 * inverse_of_3)),
                             ints_of(sampler.width) >> number, ints_of(sampler.height) >> number};
        colours[i] = filter(&sampler, &level, at->s[i], at->t[i], at->linear[i], at->depth[i]);
    }
}

static void sample_levels(const Sampler *sampler, Points *at, Words *restrict colours)
{
    Ints all = {0};
    for (unsigned i = 0; i < at->count; i++) {
        const Ints wanted = level_of_detail(sampler, at->s[i], at->t[i]);
        at->linear[i] = is_linear(sampler, wanted);
        all |= at->detail[i] =
            clamp_ints(wanted, ints_of(sampler->lowest), ints_of(sampler->highest));
    }
    filter_level(sampler, at, sampler->mixes_levels ? 0 : 127, colours);
    if (!sampler->mixes_levels || !any_lane(all & 255))
        return;
    Words coarser[GROUP];
    filter_level(sampler, at, 255, coarser);
    for (unsigned i = 0; i < at->count; i++)
        colours[i] = mix_colours(colours[i], coarser[i], at->detail[i] & 255);
}

/* The faces are +x, -x, +y, -y, +z and -z, each laid out as in OpenGL. `at` has the depths. */
static void sample_cube(Sampler *sampler, const Texture *const *faces,
                        const Floats *const direction[3], Points *at, Words *restrict colours)
{
    static const struct {
        int8_t s_axis, s_sign, t_axis, t_sign;
    } layouts[CUBE_FACES] = {{2, -1, 1, -1}, {2, 1, 1, -1}, {0, 1, 2, 1},
                             {0, 1, 2, -1},  {0, 1, 1, -1}, {0, -1, 1, -1}};
    Ints chosen[GROUP], used = {0};
    for (unsigned i = 0; i < at->count; i++) {
        const Floats x = direction[0][i], y = direction[1][i], z = direction[2][i];
        chosen[i] = select_ints(
            (abs_floats(x) >= abs_floats(y)) & (abs_floats(x) >= abs_floats(z)), -(x < 0),
            select_ints(abs_floats(y) >= abs_floats(z), 2 - (y < 0), 4 - (z < 0)));
        used |= ints_of(1) << chosen[i];
        colours[i] = (Words){0};
    }
    for (int face = 0; face < CUBE_FACES; face++) {
        if (!faces[face] || !any_lane(used & 1 << face))
            continue;
        for (unsigned i = 0; i < at->count; i++) {
            Floats scale = 0.5F / abs_floats(direction[face / 2][i]);
            at->s[i] =
                direction[layouts[face].s_axis][i] * (float)layouts[face].s_sign * scale + 0.5F;
            at->t[i] =
                direction[layouts[face].t_axis][i] * (float)layouts[face].t_sign * scale + 0.5F;
        }
        Words texels[GROUP];
        sampler->texels = faces[face]->texels;
        sample_levels(sampler, at, texels);
        for (unsigned i = 0; i < at->count; i++)
            colours[i] |= (Words)(chosen[i] == face) & texels[i];
    }
}

static Ints shadow_depth(const uint32_t *regs, Floats distance)
{
    return to_ints(clamp_floats(distance, 0, 1) * 0xffffff) -
           (int32_t)(regs[REG_TEXTURE_SHADOW] & 0xfffffe);
}

static void sample_group(Sampler *sampler, const Draw *draw, unsigned unit, const Coordinates given,
                         Words *colours)
{
    const TextureType type = texture_type(draw->regs, unit);
    const bool is_cube = type == TEXTURE_CUBE || type == TEXTURE_SHADOW_CUBE;
    const bool is_projected = type == TEXTURE_PROJECTED ||
                              (type == TEXTURE_SHADOW_2D && !(draw->regs[REG_TEXTURE_SHADOW] & 1));
    Points at;
    at.count = given.count;
    for (unsigned i = 0; i < at.count; i++) {
        const Floats s = given.s[i], t = given.t[i], w = given.w ? given.w[i] : floats_of(0);
        Floats distance = abs_floats(w);
        if (is_cube)
            distance = max_floats(distance, max_floats(abs_floats(s), abs_floats(t)));
        at.depth[i] = sampler->is_shadow ? shadow_depth(draw->regs, distance) : ints_of(0);
        at.s[i] = is_projected ? s / w : s;
        at.t[i] = is_projected ? t / w : t;
    }
    if (is_cube)
        sample_cube(sampler, draw->textures[unit], (const Floats *[]){given.s, given.t, given.w},
                    &at, colours);
    else
        sample_levels(sampler, &at, colours);
}

ALWAYS_INLINE Sampler sampler_of(const Draw *draw, unsigned unit)
{
    const uint32_t *regs = draw->regs + texture_registers(unit);
    const Texture *texture = draw->textures[unit][0];
    const TextureLayout *layout = &texture->layout;
    uint32_t parameters = regs[TEXTURE_PARAMETERS];
    TextureType type = texture_type(draw->regs, unit);
    return (Sampler){
        .texels = texture->texels,
        .width = (int32_t)layout->width,
        .height = (int32_t)layout->height,
        .texel_count = (int32_t)texture_texels(layout),
        .wrap_s = field(parameters, 12, 2),
        .wrap_t = field(parameters, 8, 2),
        .border = register_colour(regs[TEXTURE_BORDER]),
        .magnifies_linearly = field(parameters, 1, 1),
        .minifies_linearly = field(parameters, 2, 1),
        .mixes_levels = field(parameters, 24, 1),
        .is_shadow = type == TEXTURE_SHADOW_2D || type == TEXTURE_SHADOW_CUBE,
        .bias = signed_field(regs[TEXTURE_LEVELS], 0, 13),
        .lowest = (int32_t)min_u64(field(regs[TEXTURE_LEVELS], 24, 4), layout->levels - 1) << 8,
        .highest = (int32_t)((layout->levels - 1) << 8),
    };
}

/* One level of a flat texture, which is what nearly every 2D program uses. */
ALWAYS_INLINE void sample_flat(Sampler sampler, Wrap wrap_s, Wrap wrap_t, const Coordinates at,
                               Words *colours)
{
    const Level level = {{0}, ints_of(sampler.width), ints_of(sampler.height)};
    Ints linear = ints_of(-sampler.magnifies_linearly);
    sampler.wrap_s = wrap_s;
    sampler.wrap_t = wrap_t;
    sampler.is_shadow = false;
    for (unsigned i = 0; i < at.count; i++) {
        if (sampler.magnifies_linearly != sampler.minifies_linearly)
            linear = is_linear(&sampler, level_of_detail(&sampler, at.s[i], at.t[i]));
        colours[i] = filter(&sampler, &level, at.s[i], at.t[i], linear, ints_of(0));
    }
}

void sample_texture(const Draw *draw, unsigned unit, const Coordinates *at, Words *colours)
{
    Sampler sampler = sampler_of(draw, unit);
    if (at->w || sampler.highest > 0) {
        for (unsigned i = 0; i < at->count; i += GROUP)
            sample_group(&sampler, draw, unit, group_at(at, i), colours + i);
    } else if (sampler.wrap_s == WRAP_CLAMP && sampler.wrap_t == WRAP_CLAMP) {
        sample_flat(sampler, WRAP_CLAMP, WRAP_CLAMP, *at, colours);
    } else if (sampler.wrap_s == WRAP_BORDER && sampler.wrap_t == WRAP_BORDER) {
        sample_flat(sampler, WRAP_BORDER, WRAP_BORDER, *at, colours);
    } else {
        sample_flat(sampler, sampler.wrap_s, sampler.wrap_t, *at, colours);
    }
}
