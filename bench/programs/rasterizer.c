/* What homebrew does without the GPU: shaded, depth-tested triangles on a 400x240 screen. */
// rom: armel armhf arm64 native 3ds
// rom armv6k: armel -march=armv6k -mfpu=vfp -mfloat-abi=softfp
#include "bench.h"

enum {
    WIDTH = 400,
    HEIGHT = 240,
    SPAN = 64,
    TRIANGLES = 200,
    FRAMES = 160
};

typedef struct {
    int x, y, depth;
} Vertex;

static uint8_t screen[HEIGHT][WIDTH][3];
static uint16_t nearness[HEIGHT][WIDTH];

static int edge(Vertex from, Vertex to, int x, int y)
{
    return (to.x - from.x) * (y - from.y) - (to.y - from.y) * (x - from.x);
}

static void draw_triangle(int left, int top)
{
    Vertex corner[3];
    for (int i = 0; i < 3; i++) {
        uint32_t bits = next_random();
        corner[i] = (Vertex){left + bits % SPAN, top + (bits >> 8) % SPAN, bits >> 24};
    }
    int area = edge(corner[0], corner[1], corner[2].x, corner[2].y);
    int scale = area ? 65535 / area : 0;
    for (int y = top; y < top + SPAN; y++) {
        for (int x = left; x < left + SPAN; x++) {
            int a = edge(corner[1], corner[2], x, y) * scale;
            int b = edge(corner[2], corner[0], x, y) * scale;
            int c = edge(corner[0], corner[1], x, y) * scale;
            if ((a | b | c) < 0)
                continue;
            int depth = (a * corner[0].depth + b * corner[1].depth + c * corner[2].depth) >> 8;
            if (depth > nearness[y][x]) {
                nearness[y][x] = depth;
                screen[y][x][0] = a >> 8;
                screen[y][x][1] = b >> 8;
                screen[y][x][2] = c >> 8;
            }
        }
    }
}

int main(void)
{
    uint32_t checksum = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        for (int i = 0; i < TRIANGLES; i++) {
            int left = next_random() % (WIDTH - SPAN);
            draw_triangle(left, next_random() % (HEIGHT - SPAN));
        }
        for (int y = 0; y < HEIGHT; y++) {
            for (int x = 0; x < WIDTH; x++) {
                checksum = fold(checksum, screen[y][x][0] + screen[y][x][1] + screen[y][x][2]);
                nearness[y][x] = 0;
            }
        }
    }
    return finish(checksum);
}
