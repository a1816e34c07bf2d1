/* Clipping in homogeneous coordinates, and the viewport and depth transforms. */
#include "hle/horizon/gpu/geometry/clip.h"

enum {
    /* Triangles are cut this many pixels from the viewport's centre, to bound their numbers. */
    GUARD_BAND = 4096,
    MAX_HALF_VIEWPORT = 2048,
    NOT_A_POINT = 1 << CLIP_PLANES,
    MAX_CORNERS = 3 + CLIP_PLANES,
};

/* NaN becomes `low`. */
static float clamp(float value, float low, float high)
{
    return value > low ? (value < high ? value : high) : low;
}

/* For the coordinates within the guard band. Halves go up. */
static int32_t round_coordinate(float value)
{
    const double bias = 1 << 20;
    return (int32_t)(value + (bias + 0.5)) - (int32_t)bias;
}

static void set_plane(Clipper *clipper, unsigned plane, float x, float y, float z, float w)
{
    clipper->planes[0][plane] = x;
    clipper->planes[1][plane] = y;
    clipper->planes[2][plane] = z;
    clipper->planes[3][plane] = w;
}

void clipper_prepare(Clipper *clipper, const Draw *draw, const RenderTarget *target)
{
    const uint32_t *regs = draw->regs;
    float guard[2];
    int32_t low[2], high[2];
    for (unsigned axis = 0; axis < 2; axis++) {
        float half = clamp(float24(regs[REG_VIEWPORT_HALF_WIDTH + 2 * axis]), 0, MAX_HALF_VIEWPORT);
        float centre = half + (float)signed_field(regs[REG_VIEWPORT_CORNER], 16 * axis, 10);
        bool flipped = axis == 1 && target->bottom_up;
        centre = flipped ? (float)target->height - centre : centre;
        clipper->scale[axis] = (flipped ? -half : half) * SUBPIXELS;
        clipper->centre[axis] = centre * SUBPIXELS;
        guard[axis] = GUARD_BAND / (half > 1 ? half : 1);
        low[axis] = round_coordinate(centre - half);
        high[axis] = round_coordinate(centre + half);
    }
    clipper->viewport = (Box){low[0], low[1], high[0], high[1]};
    clipper->depth_scale = float24(regs[REG_DEPTH_SCALE]);
    clipper->depth_offset = float24(regs[REG_DEPTH_OFFSET]);

    set_plane(clipper, 0, 0, 0, -1, 0);
    set_plane(clipper, 1, 0, 0, 1, 1);
    set_plane(clipper, 2, 1, 0, 0, guard[0]);
    set_plane(clipper, 3, -1, 0, 0, guard[0]);
    set_plane(clipper, 4, 0, 1, 0, guard[1]);
    set_plane(clipper, 5, 0, -1, 0, guard[1]);
    set_plane(clipper, 6, 0, 0, 0, 1);
    for (unsigned i = 0; i < 4; i++)
        clipper->planes[i][7] = regs[REG_CLIP_ENABLE] & 1 ? float24(regs[REG_CLIP_PLANE + i]) : 0;
}

ALWAYS_INLINE Floats distances(const Clipper *clipper, unsigned plane, const Floats *p)
{
    return clipper->planes[0][plane] * p[0] + clipper->planes[1][plane] * p[1] +
           clipper->planes[2][plane] * p[2] + clipper->planes[3][plane] * p[3];
}

void clipper_place(const Clipper *clipper, const Floats position[4], unsigned count,
                   Vertex *vertices)
{
    const float limit = 2 * GUARD_BAND * SUBPIXELS;
    Ints outside = {0};
    for (unsigned plane = 0; plane < CLIP_PLANES; plane++) {
        Floats distance = distances(clipper, plane, position);
        outside |= ((distance < 0) & 1 << plane) |
                   (~(abs_floats(distance) < __builtin_inff()) & NOT_A_POINT);
    }
    Floats inverse = 1 / position[VARYING_W];
    Floats depth =
        position[VARYING_Z] / position[VARYING_W] * clipper->depth_scale + clipper->depth_offset;
    Ints place[2];
    for (unsigned axis = 0; axis < 2; axis++)
        place[axis] =
            floor_to_ints(0.5F + clamp_floats(position[axis] * inverse * clipper->scale[axis] +
                                                  clipper->centre[axis],
                                              -limit, limit));
    for (unsigned lane = 0; lane < count; lane++) {
        Vertex *vertex = &vertices[lane];
        vertex->outside = (unsigned)outside[lane];
        vertex->x = place[0][lane];
        vertex->y = place[1][lane];
        vertex->depth = depth[lane];
        vertex->inverse_w = inverse[lane];
    }
}

static const Floats *position_of(const Vertex *vertex, Floats position[4])
{
    for (unsigned i = 0; i < 4; i++)
        position[i] = floats_of(vertex->varyings[i]);
    return position;
}

/* Always from the inside outwards, so that two triangles cut their common edge alike. */
static Vertex cut_edge(const Vertex *inside, float near, const Vertex *outside, float far)
{
    Vertex cut = {0};
    float share = near / (near - far);
    for (unsigned i = 0; i < VARYING_COUNT; i++)
        cut.varyings[i] =
            inside->varyings[i] + (outside->varyings[i] - inside->varyings[i]) * share;
    return cut;
}

static unsigned cut_polygon(const Clipper *clipper, unsigned plane, const Vertex *from,
                            unsigned count, Vertex *to)
{
    float distance[MAX_CORNERS];
    Floats position[4];
    for (unsigned i = 0; i < count; i++)
        distance[i] = distances(clipper, plane, position_of(&from[i], position))[0];
    unsigned kept = 0;
    for (unsigned i = 0; i < count; i++) {
        unsigned next = (i + 1) % count;
        float here = distance[i];
        float there = distance[next];
        /* Rounding can make a polygon concave, so that it gains more than one corner. */
        if (here >= 0 && kept < MAX_CORNERS)
            to[kept++] = from[i];
        if ((here >= 0) != (there >= 0) && kept < MAX_CORNERS)
            to[kept++] = here >= 0 ? cut_edge(&from[i], here, &from[next], there)
                                   : cut_edge(&from[next], there, &from[i], here);
    }
    return kept;
}

static __attribute__((noinline)) bool cut_triangle(const Clipper *clipper, const Vertex *a,
                                                   const Vertex *b, const Vertex *c)
{
    Vertex polygons[2][MAX_CORNERS] = {{*a, *b, *c}};
    unsigned count = 3;
    unsigned current = 0;
    for (unsigned plane = 0; plane < CLIP_PLANES; plane++) {
        if ((a->outside | b->outside | c->outside) >> plane & 1) {
            count = cut_polygon(clipper, plane, polygons[current], count, polygons[!current]);
            current = !current;
        }
    }
    Vertex *corners = polygons[current];
    Floats position[4];
    for (unsigned i = 0; i < count; i++)
        clipper_place(clipper, position_of(&corners[i], position), 1, &corners[i]);
    for (unsigned i = 2; i < count; i++) {
        if (!clipper->sink(clipper->context, &corners[0], &corners[i - 1], &corners[i]))
            return false;
    }
    return true;
}

bool clipper_triangle(const Clipper *clipper, const Vertex *a, const Vertex *b, const Vertex *c)
{
    unsigned outside = a->outside | b->outside | c->outside;
    if (!outside)
        return clipper->sink(clipper->context, a, b, c);
    if (outside & NOT_A_POINT || a->outside & b->outside & c->outside)
        return true;
    return cut_triangle(clipper, a, b, c);
}
