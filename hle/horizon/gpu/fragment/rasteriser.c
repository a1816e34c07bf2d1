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

/*
 * A function of the pixel that is not negative on the triangle's side of an edge. Pixels count from
 * the corner of the triangle's box.
 */
typedef struct Edge {
    int32_t at_corner, per_x, per_y;
} Edge;

/* Bounds a triangle on one side, in blocks, as a function of the row of blocks. */
typedef struct Side {
    double at_top, per_row;
} Side;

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
ALWAYS_INLINE Edge edge_between(const Vertex *from, const Vertex *to, const Box *box)
{
    /* It changes by less than this across a target, so nothing beyond can change its sign. */
    const int64_t far = 1 << 30;
    int64_t per_x = from->y - to->y;
    int64_t per_y = to->x - from->x;
    bool owns_ties = per_x > 0 || (per_x == 0 && per_y < 0);
    int64_t exact = per_x * (box->left * SUBPIXELS + SUBPIXELS / 2 - from->x) +
                    per_y * (box->top * SUBPIXELS + SUBPIXELS / 2 - from->y) - !owns_ties;
    int64_t value = exact >> 4;
    value = value < -far ? -far : value;
    return (Edge){(int32_t)(value > far ? far : value), (int32_t)per_x, (int32_t)per_y};
}

/* Where blocks begin to have a pixel on the triangle's side of an edge that is not level. */
ALWAYS_INLINE Side side_of(Edge edge)
{
    int32_t best_in_block = edge.at_corner + max_int(edge.per_x, 0) * (BLOCK_WIDTH - 1) +
                            max_int(edge.per_y, 0) * (BLOCK_HEIGHT - 1);
    double scale = -1.0 / (edge.per_x * BLOCK_WIDTH);
    return (Side){best_in_block * scale, edge.per_y * BLOCK_HEIGHT * scale};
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

/*
 * The blocks of one row, from `left` to `right`. Small triangles leave no branch predictable, so
 * each block is written down, and then counted only if it has a pixel.
 */
ALWAYS_INLINE void scan_row(Rasteriser *rasteriser, const Edge *edges, const Box *box, Box row,
                            const Vertex *first, bool is_cut)
{
    Fragments *fragments = &rasteriser->fragments;
    const uint32_t row_offset = tiled_index(0, (uint32_t)row.top, fragments->target.width);
    Ints values[3];
    for (int e = 0; e < 3; e++)
        values[e] = edges[e].at_corner + edges[e].per_x * (row.left - box->left) +
                    edges[e].per_y * (row.top - box->top) +
                    (lane_x(0) * edges[e].per_x + lane_y(0) * edges[e].per_y);
    /* The block's second vector has the shape of the first, and lies this far from it. */
    const int32_t across = lane_x(1)[0], down = lane_y(1)[0];
    Floats from_x = to_floats(row.left + lane_x(0)) + (0.5F - (float)first->x / SUBPIXELS);
    const Floats from_y = to_floats(row.top + lane_y(0)) + (0.5F - (float)first->y / SUBPIXELS);
    unsigned count = fragments->count;
    for (int32_t x = row.left; x < row.right; x += BLOCK_WIDTH, from_x += BLOCK_WIDTH) {
        Ints any = {0};
        for (int half = 0; half < 2; half++) {
            Ints signs = {0};
            for (int e = 0; e < 3; e++)
                signs |= values[e] + half * (across * edges[e].per_x + down * edges[e].per_y);
            Ints alive = signs >= 0;
            if (is_cut)
                alive &=
                    is_within(&rasteriser->bounds, x + lane_x(half), row.top + lane_y(half)) &
                    ~is_within(&rasteriser->excluded, x + lane_x(half), row.top + lane_y(half));
            any |= fragments->alive[2 * count + half] = alive;
            fragments->x[2 * count + half] = from_x + (float)(half * across);
            fragments->y[2 * count + half] = from_y + (float)(half * down);
        }
        for (int e = 0; e < 3; e++)
            values[e] += edges[e].per_x * BLOCK_WIDTH;
        fragments->offsets[count] = row_offset + (uint32_t)((x & -TILE_SIZE) * 8 + (x & 4) * 4);
        count += any_lane(any);
        if (count == BATCH_BLOCKS) {
            fragments->count = count;
            shade_fragments(fragments);
            count = 0;
        }
    }
    fragments->count = count;
}

/* `box` is of whole blocks. Its rows are narrowed only roughly, as scan_row tests every pixel. */
ALWAYS_INLINE void scan_triangle(Rasteriser *rasteriser, const Vertex *const corners[3], Box box,
                                 bool is_cut)
{
    const double blocks = (double)(box.right - box.left) / BLOCK_WIDTH, margin = 0x1p-10;
    Edge edges[3];
    Side lefts[3], rights[3];
    for (int e = 0; e < 3; e++) {
        edges[e] = edge_between(corners[e], corners[(e + 1) % 3], &box);
        lefts[e] = edges[e].per_x > 0 ? side_of(edges[e]) : (Side){0};
        rights[e] = edges[e].per_x < 0 ? side_of(edges[e]) : (Side){blocks, 0};
    }
    for (int32_t y = box.top, number = 0; y < box.bottom; y += BLOCK_HEIGHT, number++) {
        double first = 0, last = blocks - 1;
        for (int e = 0; e < 3; e++) {
            double left = lefts[e].at_top + lefts[e].per_row * number;
            double right = rights[e].at_top + rights[e].per_row * number;
            first = left > first ? left : first;
            last = right < last ? right : last;
        }
        if (first > last + margin)
            continue;
        const Box row = {box.left + (int32_t)(first + (1 - margin)) * BLOCK_WIDTH, y,
                         box.left + (int32_t)(last + (1 + margin)) * BLOCK_WIDTH, y + BLOCK_HEIGHT};
        scan_row(rasteriser, edges, &box, row, corners[0], is_cut);
    }
}

static Box whole_blocks(Box box)
{
    return (Box){box.left & -BLOCK_WIDTH, box.top & -BLOCK_HEIGHT,
                 (box.right + BLOCK_WIDTH - 1) & -BLOCK_WIDTH,
                 (box.bottom + BLOCK_HEIGHT - 1) & -BLOCK_HEIGHT};
}

static bool has_pixels(Box box)
{
    return box.left < box.right && box.top < box.bottom;
}

static bool box_contains(Box outer, Box inner)
{
    return outer.left <= inner.left && outer.top <= inner.top && inner.right <= outer.right &&
           inner.bottom <= outer.bottom;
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
        !has_pixels(box))
        return true;
    rasteriser->work_left -= (box.right - box.left) * (box.bottom - box.top) / 2 + TRIANGLE_WORK;
    box.top = max_int(box.top, rasteriser->top);
    box.bottom = min_int(box.bottom, rasteriser->bottom);
    if (rasteriser->work_left < 0 || box.top >= box.bottom)
        return rasteriser->work_left >= 0;

    const Vertex *corners[3] = {a, area > 0 ? b : c, area > 0 ? c : b};
    find_gradients(fragments, corners, area > 0 ? area : -area);
    box = whole_blocks(box);
    if (box_contains(rasteriser->bounds, box) && !has_pixels(rasteriser->excluded))
        scan_triangle(rasteriser, corners, box, false);
    else
        scan_triangle(rasteriser, corners, box, true);
    if (fragments->count > 0)
        shade_fragments(fragments);
    return true;
}
