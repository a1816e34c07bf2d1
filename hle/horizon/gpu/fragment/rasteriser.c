/* Culling, scissoring, coverage and the set-up for interpolation. */
#include "hle/horizon/gpu/fragment/rasteriser.h"

enum {
    CULL_ANTICLOCKWISE = 1,
    CULL_CLOCKWISE,
    SCISSOR_EXCLUDES = 1,
    SCISSOR_INCLUDES = 3,
    /* What setting up a triangle costs, in pixels. */
    TRIANGLE_WORK = 64,
};

/* A function of the pixel that is not negative on the triangle's side of an edge. */
typedef struct Edge {
    int64_t at_zero, per_x, per_y;
    int64_t least, most; /* what a block's other pixels add to the value at its first */
    Ints steps[2];       /* what each of them adds */
} Edge;

static int32_t min_int(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

static int32_t max_int(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

static Box intersect(Box a, Box b)
{
    return (Box){max_int(a.left, b.left), max_int(a.top, b.top), min_int(a.right, b.right),
                 min_int(a.bottom, b.bottom)};
}

void rasteriser_prepare(Rasteriser *rasteriser, const Draw *draw, Box viewport)
{
    const RenderTarget *target = &rasteriser->fragments.target;
    const int32_t height = (int32_t)target->height;
    uint32_t first = draw->regs[REG_SCISSOR_FIRST];
    uint32_t last = draw->regs[REG_SCISSOR_LAST];
    Box scissor = {(int32_t)field(first, 0, 10), (int32_t)field(first, 16, 10),
                   (int32_t)field(last, 0, 10) + 1, (int32_t)field(last, 16, 10) + 1};
    if (target->bottom_up)
        scissor = (Box){scissor.left, height - scissor.bottom, scissor.right, height - scissor.top};
    unsigned mode = field(draw->regs[REG_SCISSOR_MODE], 0, 2);
    rasteriser->bounds = intersect(viewport, (Box){0, 0, (int32_t)target->width, height});
    if (mode == SCISSOR_INCLUDES)
        rasteriser->bounds = intersect(rasteriser->bounds, scissor);
    rasteriser->excluded = mode == SCISSOR_EXCLUDES ? scissor : (Box){0};
    rasteriser->fragments.draw = draw;
    rasteriser->fragments.count = 0;
}

/* Where the lanes of a block's two vectors lie in it. */

ALWAYS_INLINE Ints lane_x(int half)
{
    Ints pixel = LANE_NUMBERS + half * LANES;
    return (pixel & 1) | (pixel >> 1 & 2);
}

ALWAYS_INLINE Ints lane_y(int half)
{
    Ints pixel = LANE_NUMBERS + half * LANES;
    return (pixel >> 1 & 1) | (pixel >> 2 & 2);
}

/* A pixel whose centre is on the edge belongs to the triangle on its right, or else above it. */
ALWAYS_INLINE Edge edge_between(const Vertex *from, const Vertex *to)
{
    int64_t per_x = from->y - to->y;
    int64_t per_y = to->x - from->x;
    bool owns_ties = per_x > 0 || (per_x == 0 && per_y < 0);
    Edge edge;
    edge.at_zero =
        per_x * (SUBPIXELS / 2 - from->x) + per_y * (SUBPIXELS / 2 - from->y) - !owns_ties;
    edge.per_x = per_x * SUBPIXELS;
    edge.per_y = per_y * SUBPIXELS;
    int32_t across = (int32_t)edge.per_x * (BLOCK_WIDTH - 1);
    int32_t down = (int32_t)edge.per_y * (BLOCK_HEIGHT - 1);
    edge.least = min_int(across, 0) + min_int(down, 0);
    edge.most = max_int(across, 0) + max_int(down, 0);
    for (int half = 0; half < 2; half++)
        edge.steps[half] = lane_x(half) * (int32_t)edge.per_x + lane_y(half) * (int32_t)edge.per_y;
    return edge;
}

/* A quaternion and its negative are one rotation, and interpolation must take the short way. */
static void align_quaternion(float *varyings, const float *first)
{
    float product = 0;
    for (unsigned i = VARYING_QUATERNION; i < VARYING_QUATERNION + 4; i++)
        product += varyings[i] * first[i];
    for (unsigned i = VARYING_QUATERNION; i < VARYING_QUATERNION + 4 && product < 0; i++)
        varyings[i] = -varyings[i];
}

/* Slopes come from differences, so that what is constant stays exactly so. */
static void find_gradients(Fragments *fragments, const Vertex *const corners[3], int64_t area)
{
    Gradients *gradients = &fragments->gradients;
    const Vertex *a = corners[0], *b = corners[1], *c = corners[2];
    float values[3][VARYING_COUNT];
    gradients->first = a->varyings;
    gradients->has_perspective = a->inverse_w != b->inverse_w || a->inverse_w != c->inverse_w;
    Ints differing = {0};
    for (unsigned i = 0; i < VARYING_COUNT; i += LANES) {
        Words first = load_packed((const uint8_t *)&a->varyings[i], 4);
        differing |= ((first != load_packed((const uint8_t *)&b->varyings[i], 4)) |
                      (first != load_packed((const uint8_t *)&c->varyings[i], 4))) &
                     ints_of(1) << (LANE_NUMBERS + (int32_t)i);
    }
    gradients->varying = 0;
    for (unsigned lane = 0; lane < LANES; lane++)
        gradients->varying |= (uint32_t)differing[lane];
    gradients->varying &= ~(1U << VARYING_Z);
    if (a->depth != b->depth || a->depth != c->depth || gradients->has_perspective)
        gradients->varying |= 1U << VARYING_Z;

    for (unsigned corner = 0; corner < 3; corner++) {
        float factor = gradients->has_perspective ? corners[corner]->inverse_w : 1;
        for (unsigned i = 0; i < VARYING_COUNT; i++)
            values[corner][i] = corners[corner]->varyings[i] * factor;
        values[corner][VARYING_Z] = corners[corner]->depth;
        values[corner][VARYING_W] = corners[corner]->inverse_w;
        if (fragments->draw->lights)
            align_quaternion(values[corner], values[0]);
    }
    const float scale = SUBPIXELS / (float)area;
    const float b_x = (float)(b->x - a->x) * scale, b_y = (float)(b->y - a->y) * scale;
    const float c_x = (float)(c->x - a->x) * scale, c_y = (float)(c->y - a->y) * scale;
    for (unsigned i = 0; i < VARYING_COUNT; i++) {
        float to_b = values[1][i] - values[0][i];
        float to_c = values[2][i] - values[0][i];
        gradients->origin[i] = values[0][i];
        gradients->per_x[i] = to_b * c_y - to_c * b_y;
        gradients->per_y[i] = to_c * b_x - to_b * c_x;
    }
}

ALWAYS_INLINE Ints is_within(const Box *box, Ints x, Ints y)
{
    return (x >= box->left) & (x < box->right) & (y >= box->top) & (y < box->bottom);
}

/* One row of blocks. `first` is where the triangle's first vertex is. */
ALWAYS_INLINE void scan_row(Rasteriser *rasteriser, const Edge *edges, const Box *box, int32_t y,
                            const Vertex *first)
{
    Fragments *fragments = &rasteriser->fragments;
    const Box bounds = rasteriser->bounds;
    const bool row_is_cut = y < bounds.top || y + BLOCK_HEIGHT > bounds.bottom ||
                            rasteriser->excluded.right > rasteriser->excluded.left;
    const float from_x = 0.5F - (float)first->x / SUBPIXELS;
    const float from_y = 0.5F - (float)first->y / SUBPIXELS;
    const uint32_t row_offset = tiled_index(0, (uint32_t)y, fragments->target.width);
    int32_t x = box->left & -BLOCK_WIDTH;
    int64_t values[3];
    for (int e = 0; e < 3; e++)
        values[e] = edges[e].at_zero + edges[e].per_x * (x - BLOCK_WIDTH) + edges[e].per_y * y;
    for (bool entered = false; x < box->right; x += BLOCK_WIDTH) {
        int64_t some = 0, all = 0;
        for (int e = 0; e < 3; e++) {
            values[e] += edges[e].per_x * BLOCK_WIDTH;
            some |= values[e] + edges[e].most;
            all |= values[e] + edges[e].least;
        }
        if (some < 0 && entered)
            break;
        if (some < 0)
            continue;
        entered = true;
        Ints alive[2] = {ints_of(-1), ints_of(-1)};
        for (int e = 0; e < 3 && all < 0; e++) {
            int32_t value = values[e] < 1 << 30 ? (int32_t)values[e] : 1 << 30;
            for (int half = 0; half < 2; half++)
                alive[half] &= value + edges[e].steps[half] >= 0;
        }
        bool is_cut = row_is_cut || x < bounds.left || x + BLOCK_WIDTH > bounds.right;
        for (int half = 0; half < 2 && is_cut; half++)
            alive[half] &= is_within(&bounds, x + lane_x(half), y + lane_y(half)) &
                           ~is_within(&rasteriser->excluded, x + lane_x(half), y + lane_y(half));
        if (!any_lane(alive[0] | alive[1]))
            continue;
        unsigned block = fragments->count++;
        fragments->offsets[block] = row_offset + (uint32_t)((x & -TILE_SIZE) * 8 + (x & 4) * 4);
        for (int half = 0; half < 2; half++) {
            fragments->alive[2 * block + half] = alive[half];
            fragments->x[2 * block + half] = to_floats(x + lane_x(half)) + from_x;
            fragments->y[2 * block + half] = to_floats(y + lane_y(half)) + from_y;
        }
        if (block + 1 == BATCH_BLOCKS)
            shade_fragments(fragments);
    }
}

/* The pixels whose centres lie between the vertices. */
static Box box_around(const Vertex *a, const Vertex *b, const Vertex *c)
{
    return (Box){(min_int(a->x, min_int(b->x, c->x)) + SUBPIXELS / 2 - 1) >> 4,
                 (min_int(a->y, min_int(b->y, c->y)) + SUBPIXELS / 2 - 1) >> 4,
                 (max_int(a->x, max_int(b->x, c->x)) + SUBPIXELS / 2) >> 4,
                 (max_int(a->y, max_int(b->y, c->y)) + SUBPIXELS / 2) >> 4};
}

bool rasterise(void *context, const Vertex *a, const Vertex *b, const Vertex *c)
{
    Rasteriser *rasteriser = context;
    Fragments *fragments = &rasteriser->fragments;
    int64_t area = (int64_t)(b->x - a->x) * (c->y - a->y) - (int64_t)(c->x - a->x) * (b->y - a->y);
    bool is_anticlockwise = (area > 0) != (bool)fragments->target.bottom_up;
    unsigned culled = field(fragments->draw->regs[REG_CULLING], 0, 2);
    Box box = intersect(box_around(a, b, c), rasteriser->bounds);
    if (area == 0 || culled == (is_anticlockwise ? CULL_ANTICLOCKWISE : CULL_CLOCKWISE) ||
        box.left >= box.right || box.top >= box.bottom)
        return true;
    rasteriser->work_left -= (box.right - box.left) * (box.bottom - box.top) / 2 + TRIANGLE_WORK;
    box.top = max_int(box.top, rasteriser->top);
    box.bottom = min_int(box.bottom, rasteriser->bottom);
    if (rasteriser->work_left < 0 || box.top >= box.bottom)
        return rasteriser->work_left >= 0;

    const Vertex *corners[3] = {a, area > 0 ? b : c, area > 0 ? c : b};
    const Edge edges[3] = {edge_between(corners[0], corners[1]),
                           edge_between(corners[1], corners[2]),
                           edge_between(corners[2], corners[0])};
    find_gradients(fragments, corners, area > 0 ? area : -area);
    for (int32_t y = box.top & -BLOCK_HEIGHT; y < box.bottom; y += BLOCK_HEIGHT)
        scan_row(rasteriser, edges, &box, y, a);
    if (fragments->count > 0)
        shade_fragments(fragments);
    return true;
}
