/* Single-precision arithmetic and libm: fast Fourier transforms of noise. */
#include "bench.h"

#include <complex.h>
#include <math.h>

enum {
    POINTS = 1024
};

static void transform(float complex *out, const float *in, size_t count, size_t stride)
{
    if (count == 1) {
        *out = *in;
        return;
    }
    size_t half = count / 2;
    transform(out, in, half, 2 * stride);
    transform(out + half, in + stride, half, 2 * stride);
    float angle = -2 * (float)M_PI / count;
    float complex turn = cosf(angle) + sinf(angle) * I, twiddle = 1;
    for (size_t i = 0; i < half; i++, twiddle *= turn) {
        float complex odd = twiddle * out[half + i];
        out[half + i] = out[i] - odd;
        out[i] += odd;
    }
}

int main(int argc, char **argv)
{
    static float samples[POINTS];
    static float complex spectrum[POINTS];
    uint32_t checksum = 0;
    for (long rounds = rounds_or(800, argc, argv); rounds > 0; rounds--) {
        for (size_t i = 0; i < POINTS; i++)
            samples[i] = (int16_t)next_random() / 32768.0F;
        transform(spectrum, samples, POINTS, 1);
        for (size_t i = 0; i < POINTS; i++)
            checksum = fold(checksum, (int32_t)(1000 * logf(1 + cabsf(spectrum[i]))));
    }
    return finish(checksum);
}
