/* Double-precision arithmetic, square roots and divisions: bodies under gravity. */
// rom: armel armhf arm64 native 3ds
// rom armv6k: armel -march=armv6k -mfpu=vfp -mfloat-abi=softfp
// rom: -fno-math-errno
#include "bench.h"

#include <math.h>

enum {
    BODIES = 16,
    AXES = 3
};

static double position[BODIES][AXES], velocity[BODIES][AXES];

static void attract(int a, int b)
{
    double apart[AXES], square = 0.01;
    for (int axis = 0; axis < AXES; axis++) {
        apart[axis] = position[b][axis] - position[a][axis];
        square += apart[axis] * apart[axis];
    }
    double pull = 0.001 / (square * sqrt(square));
    for (int axis = 0; axis < AXES; axis++) {
        velocity[a][axis] += apart[axis] * pull;
        velocity[b][axis] -= apart[axis] * pull;
    }
}

int main(int argc, char **argv)
{
    for (int body = 0; body < BODIES; body++) {
        for (int axis = 0; axis < AXES; axis++)
            position[body][axis] = next_random() % 1000 / 100.0;
    }
    uint32_t checksum = 0;
    for (long steps = rounds_or(45000, argc, argv); steps > 0; steps--) {
        for (int a = 0; a < BODIES; a++) {
            for (int b = a + 1; b < BODIES; b++)
                attract(a, b);
            for (int axis = 0; axis < AXES; axis++)
                position[a][axis] += velocity[a][axis] * 0.001;
        }
        checksum = fold(checksum, (int32_t)(position[0][0] * 1e6));
    }
    return finish(checksum);
}
