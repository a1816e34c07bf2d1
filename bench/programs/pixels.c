/* Integer loops that the compiler turns into NEON: blending, blurring and comparing images. */
// rom: -O3 armhf:-mfpu=neon
#include "bench.h"

#include <stdlib.h>

enum {
    WIDTH = 640,
    SIZE = WIDTH * 120,
    ROUNDS = 1200
};

static uint8_t front[SIZE], back[SIZE], blended[SIZE];

static void blend(uint8_t alpha)
{
    for (int i = 0; i < SIZE; i++)
        blended[i] = (front[i] * alpha + back[i] * (uint8_t)~alpha) >> 8;
}

static void blur(void)
{
    for (int i = WIDTH; i < SIZE - WIDTH; i++)
        back[i] = (blended[i - WIDTH] + blended[i - 1] + blended[i + 1] + blended[i + WIDTH]) >> 2;
}

static uint32_t difference(void)
{
    int total = 0;
    for (int i = 0; i < SIZE; i++)
        total += abs(front[i] - back[i]);
    return total;
}

int main(void)
{
    for (int i = 0; i < SIZE; i++)
        front[i] = next_random();
    uint32_t checksum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        blend(next_random());
        blur();
        checksum = fold(checksum, difference());
    }
    return finish(checksum);
}
