/* Variables of every kind, for a debugger to show. It stops in `inspect` with a null write. */
// rom: armel armhf arm64 3ds
// rom plain: -O0
// rom clang: armhf arm64 clang
// rom dwarf3: armel -O1 -gdwarf-3
#include <stdbool.h>
#include <stdint.h>

#define OPAQUE __attribute__((noinline))

typedef enum Colour {
    RED,
    GREEN = 5,
    BLUE = -2
} Colour;

typedef struct Point {
    int x, y;
} Point;

struct Shape {
    char name[12];
    Point corners[2];
    Colour colour;
    unsigned visible : 1;
    int layer : 5;
    union {
        float scale;
        uint32_t scale_bits;
    };
    struct Shape *next;
};

struct Shape triangle = {"triangle", {{1, 2}, {3, -4}}, BLUE, 1, -3, {1.5F}, 0};
struct Shape square = {"square", {{0, 0}, {8, 8}}, GREEN, 0, 9, {0.1F}, &triangle};
const char *greeting = "hi\n\033[31m";
short grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
int zeros[100];
uint64_t large = UINT64_MAX;
double ratio = 0.25;
bool ready = true;
__thread int per_thread = 7;
volatile int seed = 6;
int *volatile nowhere;

OPAQUE int twice(int number)
{
    seed += per_thread++ & 0;
    return 2 * number;
}

static inline __attribute__((always_inline)) void store(int *target, int amount)
{
    *target = amount; /* the crash */
}

OPAQUE int inspect(const struct Shape *shape, int count)
{
    static volatile int calls = 40;
    int lengths[count];
    Point middle = {twice(count), twice(shape->corners[1].y)};
    for (int i = 0; i < count; i++)
        lengths[i] = twice(i); /* in the loop */
    calls++;
    store(nowhere, middle.x);
    return twice(lengths[seed - 1]) + middle.x + twice(middle.y) + shape->layer;
}

OPAQUE int forward(int forgotten)
{
    return inspect(&square, twice(forgotten) / 2) + 1;
}

int main(void)
{
    int kept = seed;
    return forward(kept) + kept;
}
