/* Floating-point loops that the compiler turns into NEON: products of matrices. */
// rom: -O3 -ffast-math armhf:-mfpu=neon
#include "bench.h"

enum {
    ORDER = 128
};

static float left[ORDER][ORDER], right[ORDER][ORDER], product[ORDER][ORDER];

static void multiply_and_add(void)
{
    for (int row = 0; row < ORDER; row++) {
        for (int k = 0; k < ORDER; k++) {
            for (int column = 0; column < ORDER; column++)
                product[row][column] += left[row][k] * right[k][column];
        }
    }
}

int main(int argc, char **argv)
{
    uint32_t checksum = 0;
    for (long rounds = rounds_or(40, argc, argv); rounds > 0; rounds--) {
        for (int row = 0; row < ORDER; row++) {
            for (int column = 0; column < ORDER; column++) {
                left[row][column] = (int16_t)next_random() * 1e-4F;
                right[row][column] = (int16_t)next_random() * 1e-4F;
            }
        }
        multiply_and_add();
        for (int row = 0; row < ORDER; row++)
            checksum = fold(checksum, (int32_t)(product[row][row] * 1000));
    }
    return finish(checksum);
}
