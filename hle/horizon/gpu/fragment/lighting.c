/*
 * Fragment lighting. With N the normal, L the light vector, V the view vector, and tables
 * that each take one of the products of those:
 *
 *   diffuse  = ambient + sum of spot * distance * (its ambient + shadow * its diffuse * L.N)
 *   specular = sum of spot * distance * shadow * (specular0 * D0 * G + specular1 * D1 * R * G)
 */
#include "hle/horizon/gpu/fragment/fragments.h"

/* In the order of their fields in the registers, which is also their place among the tables. */
typedef enum Table {
    TABLE_D0,
    TABLE_D1,
    TABLE_SPOT,
    TABLE_FRESNEL,
    TABLE_REFLECT_BLUE,
    TABLE_REFLECT_GREEN,
    TABLE_REFLECT_RED,
    FIRST_SPOT_TABLE = 8,
    FIRST_DISTANCE_TABLE = 16,
} Table;

/* From the first register of a light. */
enum {
    LIGHT_SPECULAR_0,
    LIGHT_SPECULAR_1,
    LIGHT_DIFFUSE,
    LIGHT_AMBIENT,
    LIGHT_POSITION,
    LIGHT_SPOT = 6,
    LIGHT_FLAGS = 9,
    LIGHT_DISTANCE_BIAS,
    LIGHT_DISTANCE_SCALE,
    LIGHT_REGISTERS = 16,
};

enum {
    BUMP_NORMAL = 1,
    BUMP_TANGENT
};

typedef struct Vector {
    Floats x, y, z;
} Vector;

typedef struct Light {
    unsigned number;
    float colours[4][3];
    float position[3], spot[3], distance_bias, distance_scale;
    uint32_t flags;
    bool has_shadow, has_spot, has_distance;
} Light;

typedef struct Lighting {
    const uint32_t *regs;
    const LightTables *tables;
    unsigned enabled; /* a bit for each Table */
    unsigned count;
    Light lights[8];
} Lighting;

/* What a group of vectors shows. */
typedef struct Surface {
    unsigned count;
    Vector normal[GROUP], tangent[GROUP], view[GROUP], to_viewer[GROUP];
    Floats shadow[GROUP][CHANNEL_COUNT];
    Floats diffuse[GROUP][CHANNEL_COUNT], specular[GROUP][CHANNEL_COUNT];
    /* Of the current light: */
    Vector to_light[GROUP], halfway[GROUP];
} Surface;

#define EACH_VECTOR(i) for (unsigned i = 0, count = at->count; i < count; i++)

ALWAYS_INLINE Floats dot(Vector a, Vector b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

ALWAYS_INLINE Vector add(Vector a, Vector b)
{
    return (Vector){a.x + b.x, a.y + b.y, a.z + b.z};
}

ALWAYS_INLINE Vector times(Vector a, Floats factor)
{
    return (Vector){a.x * factor, a.y * factor, a.z * factor};
}

ALWAYS_INLINE Vector cross(Vector a, Vector b)
{
    return (Vector){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

ALWAYS_INLINE Vector normalise(Vector a)
{
    return times(a, 1 / sqrt_floats(max_floats(dot(a, a), floats_of(0x1p-100F))));
}

ALWAYS_INLINE Vector vector_of(const float *values)
{
    return (Vector){floats_of(values[0]), floats_of(values[1]), floats_of(values[2])};
}

static float colour_field(uint32_t word, unsigned channel)
{
    return (float)field(word, 20 - 10 * channel, 8) * (1 / 255.0F);
}

static void read_light(const Lighting *lighting, unsigned number, Light *light)
{
    const uint32_t *regs = lighting->regs + REG_LIGHTS + number * LIGHT_REGISTERS;
    uint32_t enabled = ~lighting->regs[REG_LIGHTING_DISABLED] >> number;
    light->number = number;
    for (unsigned i = 0; i < 3; i++) {
        for (unsigned colour = 0; colour < 4; colour++)
            light->colours[colour][i] = colour_field(regs[colour], i);
        light->position[i] = float16(regs[LIGHT_POSITION + i / 2] >> i % 2 * 16);
        light->spot[i] = (float)signed_field(regs[LIGHT_SPOT + i / 2], i % 2 * 16, 13) / 2048;
    }
    light->distance_bias = small_float(regs[LIGHT_DISTANCE_BIAS], 7, 12);
    light->distance_scale = small_float(regs[LIGHT_DISTANCE_SCALE], 7, 12);
    light->flags = regs[LIGHT_FLAGS];
    light->has_shadow = enabled & 1;
    light->has_spot = field(enabled, 8, 1) && field(lighting->enabled, TABLE_SPOT, 1);
    light->has_distance = field(enabled, 24, 1);
}

static void read_lighting(const Draw *draw, Lighting *lighting)
{
    /* The tables that each configuration can use. */
    static const uint8_t available[8] = {0x45, 0x4c, 0x43, 0x0b, 0x77, 0x7d, 0x4f, 0x7f};
    const uint32_t *regs = draw->regs;
    lighting->regs = regs;
    lighting->tables = draw->lights;
    lighting->enabled = available[min_u64(field(regs[REG_LIGHTING], 4, 4), 7)] &
                        (~regs[REG_LIGHTING_DISABLED] >> 16 | 1 << TABLE_SPOT);
    lighting->count = field(regs[REG_LIGHT_COUNT], 0, 3) + 1;
    for (unsigned i = 0; i < lighting->count; i++)
        read_light(lighting, field(regs[REG_LIGHT_ORDER], 4 * i, 3), &lighting->lights[i]);
}

/* An entry has a value, and the step to the next as a sign and a size. */
ALWAYS_INLINE Floats look_up(const uint32_t *table, Floats position, int32_t last)
{
    Ints index = clamp_ints(floor_to_ints(position), ints_of(-128), ints_of(last));
    Words entry = gather(table, index & 0xff);
    Floats step = (Floats)((Words)to_floats((Ints)(entry >> 12 & 0x7ff)) | (entry >> 23) << 31);
    return to_floats((Ints)entry & 0xfff) * (1 / 4095.0F) +
           step * (1 / 2047.0F) * (position - to_floats(index));
}

ALWAYS_INLINE Floats table_input(unsigned input, const Light *light, const Surface *at, unsigned i)
{
    const Vector normal = at->normal[i], halfway = at->halfway[i];
    switch (input) {
    case 0:
        return dot(normal, halfway);
    case 1:
        return dot(at->to_viewer[i], halfway);
    case 2:
        return dot(normal, at->to_viewer[i]);
    case 3:
        return dot(at->to_light[i], normal);
    case 4:
        return dot(at->to_light[i], vector_of(light->spot));
    default:
        return dot(at->tangent[i], add(halfway, times(normal, -dot(normal, halfway))));
    }
}

static void read_table(const Lighting *lighting, Table table, const Light *light, const Surface *at,
                       Floats *restrict values)
{
    static const float scales[8] = {1, 2, 4, 8, 1, 1, 0.25F, 0.5F};
    const uint32_t *regs = lighting->regs;
    const uint32_t *entries =
        lighting->tables->entries[table == TABLE_SPOT ? FIRST_SPOT_TABLE + light->number : table];
    const unsigned input = field(regs[REG_LIGHT_TABLE_INPUT], 4 * table, 3);
    const float scale = scales[field(regs[REG_LIGHT_TABLE_SCALE], 4 * table, 3)];
    const bool is_signed = field(regs[REG_LIGHT_TABLE_SIGNED], 4 * table + 1, 1);
    const bool is_two_sided = light->flags & 2;
    EACH_VECTOR (i) {
        Floats value = table_input(input, light, at, i);
        values[i] = is_signed ? clamp_floats(value, -1, 1) * 128
                              : clamp_floats(is_two_sided ? abs_floats(value) : value, 0, 1) * 256;
    }
    EACH_VECTOR (i)
        values[i] = look_up(entries, values[i], is_signed ? 127 : 255) * scale;
}

/* Returns `values`, or else `otherwise` if the table is not in use. */
ALWAYS_INLINE const Floats *table_or(const Lighting *lighting, Table table, const Light *light,
                                     const Surface *at, Floats *values, const Floats *otherwise)
{
    if (!field(lighting->enabled, table, 1))
        return otherwise;
    read_table(lighting, table, light, at, values);
    return values;
}

/* What the spotlight and the distance leave of a light. */
static void find_strength(const Lighting *lighting, const Light *light, const Surface *at,
                          Floats *restrict strength)
{
    EACH_VECTOR (i)
        strength[i] = floats_of(1);
    if (light->has_spot)
        read_table(lighting, TABLE_SPOT, light, at, strength);
    for (unsigned i = 0; i < at->count && light->has_distance; i++) {
        Vector offset = add(vector_of(light->position), at->view[i]);
        Floats far =
            light->distance_bias + light->distance_scale * sqrt_floats(dot(offset, offset));
        strength[i] *= look_up(lighting->tables->entries[FIRST_DISTANCE_TABLE + light->number],
                               clamp_floats(far, 0, 1) * 256, 255);
    }
}

static void add_light(const Lighting *lighting, const Light *restrict light, Surface *restrict at,
                      const Floats *ones)
{
    const uint32_t setting = lighting->regs[REG_LIGHTING];
    const Vector position = vector_of(light->position);
    EACH_VECTOR (i)
        at->to_light[i] = normalise(light->flags & 1 ? position : add(position, at->view[i]));
    EACH_VECTOR (i)
        at->halfway[i] = normalise(add(at->to_light[i], at->to_viewer[i]));

    Floats strength[GROUP], values[5][GROUP];
    find_strength(lighting, light, at, strength);
    const Floats *distributions[2] = {table_or(lighting, TABLE_D0, light, at, values[0], ones),
                                      table_or(lighting, TABLE_D1, light, at, values[1], ones)};
    const Floats *red = table_or(lighting, TABLE_REFLECT_RED, light, at, values[2], ones);
    const Floats *reflected[3] = {
        red, table_or(lighting, TABLE_REFLECT_GREEN, light, at, values[3], red),
        table_or(lighting, TABLE_REFLECT_BLUE, light, at, values[4], red)};
    EACH_VECTOR (i) {
        const Vector sum = add(at->to_light[i], at->to_viewer[i]);
        Floats facing = dot(at->to_light[i], at->normal[i]);
        facing = light->flags & 2 ? abs_floats(facing) : max_floats(facing, floats_of(0));
        Floats terms[2] = {distributions[0][i], distributions[1][i]};
        for (unsigned k = 0; k < 2; k++) {
            if (field(light->flags, 2 + k, 1))
                terms[k] *= clamp_floats(facing / dot(sum, sum), 0, 1);
            if (field(setting, 27, 1))
                terms[k] = select_floats(facing > 0, terms[k], floats_of(0));
        }
        for (unsigned c = RED; c <= BLUE; c++) {
            Floats lit = light->colours[LIGHT_DIFFUSE][c] * facing;
            Floats shine = light->colours[LIGHT_SPECULAR_0][c] * terms[0] +
                           light->colours[LIGHT_SPECULAR_1][c] * terms[1] * reflected[c][i];
            if (light->has_shadow && field(setting, 16, 1))
                lit *= at->shadow[i][c];
            if (light->has_shadow && field(setting, 17, 1))
                shine *= at->shadow[i][c];
            at->diffuse[i][c] += (lit + light->colours[LIGHT_AMBIENT][c]) * strength[i];
            at->specular[i][c] += shine * strength[i];
        }
    }
}

/* By a quaternion of any length. */
ALWAYS_INLINE Vector rotate(Vector v, Vector axis, Floats w)
{
    Floats scale = 2 / max_floats(dot(axis, axis) + w * w, floats_of(0x1p-100F));
    return add(v, times(cross(axis, add(cross(axis, v), times(v, w))), scale));
}

ALWAYS_INLINE Vector interpolate_vector(const Fragments *fragments, unsigned first, unsigned i)
{
    return (Vector){interpolate(fragments, first, i), interpolate(fragments, first + 1, i),
                    interpolate(fragments, first + 2, i)};
}

ALWAYS_INLINE void find_normal(const Fragments *fragments, const Words *const *textures,
                               unsigned vector, Vector *rotated_normal, Vector *rotated_tangent)
{
    const uint32_t setting = fragments->draw->regs[REG_LIGHTING];
    Vector normal = vector_of((const float[]){0, 0, 1});
    Vector tangent = vector_of((const float[]){1, 0, 0});
    unsigned bump_mode = field(setting, 28, 2);
    if (bump_mode == BUMP_NORMAL || bump_mode == BUMP_TANGENT) {
        Words texel = textures[field(setting, 22, 2)][vector];
        Vector bump = {2 * channel_of(texel, RED) - 1, 2 * channel_of(texel, GREEN) - 1,
                       2 * channel_of(texel, BLUE) - 1};
        if (bump_mode == BUMP_NORMAL && !field(setting, 30, 1))
            bump.z = sqrt_floats(max_floats(1 - bump.x * bump.x - bump.y * bump.y, floats_of(0)));
        if (bump_mode == BUMP_NORMAL)
            normal = bump;
        else
            tangent = bump;
    }
    Vector axis = interpolate_vector(fragments, VARYING_QUATERNION, vector);
    Floats w = interpolate(fragments, VARYING_QUATERNION + 3, vector);
    *rotated_normal = rotate(normal, axis, w);
    /* Only the last configuration has the input that needs the tangent. */
    *rotated_tangent =
        field(setting, 7, 1) ? rotate(tangent, axis, w) : vector_of((const float[3]){0});
}

/* For the batch's vectors from `first` on, with only the ambient light so far. */
static void find_surface(const Fragments *fragments, const Words *const *textures, unsigned first,
                         Surface *restrict at)
{
    const uint32_t *regs = fragments->draw->regs;
    const uint32_t setting = regs[REG_LIGHTING];
    at->count = (unsigned)min_u64(2 * fragments->count - first, GROUP);
    EACH_VECTOR (i)
        find_normal(fragments, textures, first + i, &at->normal[i], &at->tangent[i]);
    EACH_VECTOR (i) {
        at->view[i] = interpolate_vector(fragments, VARYING_VIEW, first + i);
        at->to_viewer[i] = normalise(at->view[i]);
        for (unsigned c = 0; c < CHANNEL_COUNT; c++)
            at->shadow[i][c] = setting & 1 ? channel_of(textures[field(setting, 24, 2)][first + i] ^
                                                            -field(setting, 18, 1),
                                                        c)
                                           : floats_of(1);
        for (unsigned c = RED; c <= BLUE; c++) {
            at->diffuse[i][c] = floats_of(colour_field(regs[REG_AMBIENT], c));
            at->specular[i][c] = floats_of(0);
        }
    }
}

ALWAYS_INLINE Words pack(const Floats *channels)
{
    return to_channel(channels[RED]) << 24 | to_channel(channels[GREEN]) << 16 |
           to_channel(channels[BLUE]) << 8 | to_channel(channels[ALPHA]);
}

void light_fragments(const Fragments *fragments, const Words *const *textures, Words *diffuse,
                     Words *specular)
{
    Lighting lighting;
    read_lighting(fragments->draw, &lighting);
    const uint32_t setting = lighting.regs[REG_LIGHTING];
    Floats ones[GROUP], values[GROUP];
    for (unsigned i = 0; i < GROUP; i++)
        ones[i] = floats_of(1);
    Surface surface, *at = &surface;
    for (unsigned first = 0; first < 2 * fragments->count; first += GROUP) {
        find_surface(fragments, textures, first, at);
        const Light *light = lighting.lights;
        do
            add_light(&lighting, light, at, ones);
        while (++light < lighting.lights + lighting.count);
        /* The last light alone decides the alpha. */
        const Floats *fresnel = table_or(&lighting, TABLE_FRESNEL, light - 1, at, values, ones);
        EACH_VECTOR (i) {
            Floats alpha = field(setting, 19, 1) ? fresnel[i] * at->shadow[i][ALPHA] : fresnel[i];
            at->diffuse[i][ALPHA] = field(setting, 2, 1) ? alpha : floats_of(1);
            at->specular[i][ALPHA] = field(setting, 3, 1) ? alpha : floats_of(1);
            diffuse[first + i] = pack(at->diffuse[i]);
            specular[first + i] = pack(at->specular[i]);
        }
    }
}
