/*
 * A small game: fly between the blocks, with left and right. It steers itself until a key is
 * pressed. It has a mipmapped floor in fog, lit boxes and blended sprites. The argument says how
 * many sparks trail the ship.
 */
#include "roms/3ds/pica.h"

#include <math.h>

enum {
    BLOCKS = 14,
    KEY_RIGHT = 16,
    KEY_LEFT = 32,
    TRACK_LENGTH = 56,
    PIXELS = 240 * 400,
};

typedef struct Point {
    float x, y, z;
} Point;

static Vertex *vertices;
static u32 used, drawn, *floor_texture;
static u16 *quad_indices;
static u8 *spark_texture;
static Point blocks[BLOCKS];
static float ship_x, lean, travelled;
static u32 score;

static float noise(u32 seed)
{
    seed = (seed ^ seed >> 7) * 0x9e3779b1;
    return (float)((seed ^ seed >> 15) * 0x85ebca77 >> 16) / 32768 - 1;
}

static void make_textures(void)
{
    u32 *level = floor_texture = linearAlloc(64 * 64 * 4 * 2);
    for (u32 size = 64; size >= 8; level += size * size, size /= 2) {
        for (u32 i = 0; i < size * size; i++) {
            u32 x = i % size, y = i / size, line = size > 16 ? size / 32 : 1;
            level[tiled(x, y, size)] = x >= line && y >= line ? 0x1a1040ff
                                       : size > 16            ? 0x30e0ffff
                                                              : 0x2458a0ff;
        }
    }
    spark_texture = linearAlloc(32 * 32);
    for (u32 i = 0; i < 32 * 32; i++) {
        u32 x = i % 32, y = i / 32;
        float glow = fmaxf(0, 1 - hypotf((float)x - 15.5F, (float)y - 15.5F) / 16);
        spark_texture[tiled(x, y, 32)] = (u8)(255 * glow * glow);
    }
}

/* The corners go as a strip's do. `turn` is a quaternion that takes z to the normal. */
static void add_quad(const Point *corners, u32 colour, float repeats, const float *turn)
{
    for (int i = 0; i < 4; i++) {
        Point p = corners[i];
        Vertex *vertex = &vertices[used++];
        *vertex = (Vertex){{p.x, p.y, p.z, 1},
                           {(float)(colour >> 24) / 255, (float)(colour >> 16 & 255) / 255,
                            (float)(colour >> 8 & 255) / 255, (float)(colour & 255) / 255},
                           {(float)(i & 1) * repeats, (float)(i >> 1) * repeats},
                           {0, 0, 0, 1},
                           {-p.x, -p.y, -p.z}};
        if (turn)
            memcpy(vertex->quaternion, turn, sizeof vertex->quaternion);
    }
}

static void add_panel(Point centre, float width, float height, u32 colour)
{
    Point corners[4];
    for (int i = 0; i < 4; i++)
        corners[i] = (Point){centre.x + (i & 1 ? width : -width) / 2,
                             centre.y + (i & 2 ? height : -height) / 2, centre.z};
    add_quad(corners, colour, 1, NULL);
}

static void add_box(Point foot, float width, float height, u32 colour)
{
    static const u8 faces[4][4] = {{4, 5, 6, 7}, {5, 1, 7, 3}, {0, 4, 2, 6}, {6, 7, 2, 3}};
    static const float turns[4][4] = {{0, 0, 0, 1}, {0, 1, 0, 1}, {0, -1, 0, 1}, {-1, 0, 0, 1}};
    for (int face = 0; face < 4; face++) {
        Point corners[4];
        for (int i = 0; i < 4; i++) {
            int c = faces[face][i];
            corners[i] =
                (Point){foot.x + (c & 1 ? width : -width) / 2, foot.y + (c & 2 ? height : 0),
                        foot.z + (c & 4 ? width : -width) / 2};
        }
        add_quad(corners, colour, 1, turns[face]);
    }
}

static void draw_quads(void)
{
    draw_elements(TRIANGLES, quad_indices + drawn / 4 * 6, 2, (used - drawn) / 4 * 6);
    drawn = used;
}

/* The screens lie on their sides. Depth goes from 1 at z = -1 to 0 far away. */
static void look(bool in_perspective)
{
    set_uniform(VERTEX, 0, 0, in_perspective ? 1.7F : 1 / 120.0F, in_perspective ? -0.25F : 0, 0);
    set_uniform(VERTEX, 1, in_perspective ? -1.02F : -1 / 200.0F, 0, 0, 0);
    set_uniform(VERTEX, 2, 0, 0, 0, in_perspective ? -1 : 0);
    set_uniform(VERTEX, 3, 0, 0, in_perspective ? -1 : 0, !in_perspective);
}

static void draw_sky(void)
{
    look(false);
    put(0x107, WRITE_COLOUR);
    combine(0, REPLACE, FROM_VERTEX, 0, 0);
    add_panel((Point){0, 70, 0}, 400, 100, 0xe04890ff);
    for (u32 i = used - 2; i < used; i++)
        memcpy(vertices[i].colour, (float[]){0.05F, 0.02F, 0.25F}, 3 * sizeof(float));
    /* The score, in digits of three by five. */
    static const u16 digits[10] = {075557, 026222, 071747, 071717, 055711,
                                   074717, 074757, 071111, 075757, 075717};
    for (u32 place = 0, rest = score; place < 5; place++, rest /= 10) {
        for (u32 dot = 0; dot < 15; dot++) {
            u32 row = dot / 3;
            if (digits[rest % 10] >> dot & 1)
                add_panel(
                    (Point){186.5F - (float)(12 * place + dot % 3 * 3), 97.5F + (float)row * 3, 0},
                    3, 3, ~0U);
        }
    }
    draw_quads();
}

static void draw_track(void)
{
    static const u32 paints[] = {0xffb030ff, 0x40e0a0ff, 0x60a0ffff};
    const float shift = -ship_x * 0.7F, near = fmodf(travelled, 2);
    look(true);
    put(0x107, WRITE_COLOUR | WRITE_DEPTH | AT_LEAST << 4 | 1);
    put(0xe0, 5);
    combine(0, MODULATE, FROM_VERTEX, FROM_DIFFUSE, 0);
    for (int i = 0; i < BLOCKS; i++)
        add_box((Point){blocks[i].x + shift, -2, blocks[i].z}, 1.3F, blocks[i].y, paints[i % 3]);
    draw_quads();

    bind_texture(floor_texture, 64, 64, 0, 1 << 24 | 0x2206);
    put(0x84, 3 << 16);
    combine(0, REPLACE, FROM_TEXTURE, 0, 0);
    add_quad((Point[]){{shift - 301, -2, near},
                       {shift + 299, -2, near},
                       {shift - 301, -2, near - 600},
                       {shift + 299, -2, near - 600}},
             ~0U, 300, NULL);
    draw_quads();
    put(0xe0, 0);
}

static void draw_ship(u32 sparks, u32 frame)
{
    const float x = ship_x * 0.3F;
    combine(0, REPLACE, FROM_VERTEX, 0, 0);
    for (int side = -1; side <= 1; side += 2) {
        Point nose = {x + lean, -1.4F, -4.6F}, keel = {x, -1.3F, -3.3F};
        Point tip = {x + 0.65F * (float)side, -1.5F - lean * (float)side, -3.1F};
        add_quad((Point[]){nose, nose, keel, tip}, side < 0 ? 0xf0f4ffff : 0x98a8d8ff, 1, NULL);
    }
    draw_quads();

    put(0x107, WRITE_COLOUR);
    put(0x101, 0x11160000);
    bind_texture(spark_texture, 32, 32, 8, 6);
    put(0x84, 0);
    put(combiner(0), (FROM_VERTEX | FROM_TEXTURE << 4) << 16 | FROM_VERTEX);
    put(combiner(0) + 2, MODULATE << 16 | REPLACE);
    for (u32 i = 0; i < sparks; i++) {
        float age = (float)((frame + 7 * i) % 32) / 32;
        add_panel((Point){x + noise(i) * age * 0.3F, -1.38F + noise(~i) * age * 0.15F, age - 3.3F},
                  0.4F, 0.4F, 0xff702000 | (u32)(255 * (1 - age)));
    }
    draw_quads();
    put(0x101, BLEND_OFF);
}

static void play(u32 keys, bool steers_itself)
{
    float push = (float)(!!(keys & KEY_RIGHT) - !!(keys & KEY_LEFT));
    lean += ((steers_itself ? 0.5F * cosf(travelled / 6) : push) * 0.25F - lean) * 0.15F;
    ship_x = fminf(5, fmaxf(-5, ship_x + lean * 0.5F));
    travelled += 0.25F;
    score++;
    for (int i = 0; i < BLOCKS; i++) {
        Point *block = &blocks[i];
        block->z += 0.25F;
        if (fabsf(block->z + 4) < 0.6F && fabsf(block->x - ship_x) < 1 && !steers_itself)
            score = 0;
        if (block->z > -1)
            *block = (Point){noise(score + i) * 9, block->y, block->z - TRACK_LENGTH};
    }
}

int main(int argc, char **argv)
{
    const u32 sparks = argc > 1 ? strtoul(argv[1], NULL, 0) : 24, most = 4 * (sparks + 160);
    u8 *screens[2] = {linearAlloc(3 * PIXELS), linearAlloc(3 * PIXELS)};
    gpu_init();
    make_textures();
    vertices = linearAlloc(most * sizeof *vertices);
    quad_indices = linearAlloc(most * 3);
    for (u32 i = 0; i < most / 4 * 6; i++)
        quad_indices[i] = (u16)(i / 6 * 4 + "\0\1\2\2\1\3"[i % 6]);
    flush(floor_texture, (u32)quad_indices + most * 3 - (u32)floor_texture);
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = (Point){(float)(i & 1 ? 1 : -1) * (4.5F + 3 * noise(i)),
                            2.2F + 1.4F * noise(~i), -6 - (float)i * TRACK_LENGTH / BLOCKS};

    SHADER(VERTEX, OP_WITH(TO_X, DP4, O(0), C(0), V(0)), OP_WITH(TO_Y, DP4, O(0), C(1), V(0)),
           OP_WITH(TO_Z, DP4, O(0), C(2), V(0)), OP_WITH(TO_W, DP4, O(0), C(3), V(0)),
           OP(MOV, O(1), V(1), 0), PASS_THE_REST, PLAIN(END));
    use_vertices(vertices);
    set_target(VRAM, VRAM + 4 * PIXELS, 240, 400);
    set_light(0.3F, 0.8F, 0.55F, 0x605070, 0xd0d0b0, 0);
    put(0xe1, 0x9048e0);
    put(0xe6, 0);
    for (u32 i = 0; i < 128; i++)
        put(0xe8, i < 1 ? 0 : i < 9 ? (i - 1) << 21 | 255 : 2047 << 13);

    bool steers_itself = true;
    for (u32 frame = 0, keys = 0; !(keys & KEY_START); frame++) {
        keys = pad_scan().held;
        steers_itself &= !keys;
        play(keys, steers_itself);
        used = drawn = 0;
        draw_sky();
        draw_track();
        draw_ship(sparks, frame);
        flush(vertices, used * sizeof *vertices);
        fill(VRAM, 4 * PIXELS, 0xe04890ff);
        fill(VRAM + 4 * PIXELS, 4 * PIXELS, 0);
        run_list();
        const u32 size = 400 << 16 | 240;
        gx_run((u32[8]){3, (u32)VRAM, (u32)screens[frame % 2], size, size, BGR8 << 12},
               TRANSFER_DONE);
        gfx_present(TOP_SCREEN, screens[frame % 2], BGR8, 3);
        gspWaitForVBlank();
    }
    gfxExit();
}
