/*
 * Conversions and divisions that x86 and ARM answer differently. The first argument names one, and
 * the second is its operand. Those from `clamped` on are correct with any operand.
 */
// rom: armel armhf arm64 3ds -lm armhf:-mcpu=cortex-a7 armhf:-mfpu=neon-vfpv4
// rom clang: armhf arm64 clang
#include "cases.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline, used))
#define CONVERSION(name, type, expression)                                                         \
    KEPT long long name(double x)                                                                  \
    {                                                                                              \
        return (type)(expression);                                                                 \
    }

CONVERSION(to_u32, uint32_t, x)
CONVERSION(to_s32, int32_t, x)
CONVERSION(to_u64, uint64_t, x)
CONVERSION(to_s64, int64_t, x)
CONVERSION(single_to_u32, uint32_t, (float)x)
CONVERSION(scaled_to_u32, uint32_t, x * 256)
CONVERSION(floor_to_u32, uint32_t, floor(x))

static volatile int32_t lowest = INT32_MIN;
static volatile uint64_t wide = 1ULL << 40;

KEPT long long divide(double x)
{
    return lowest / (int32_t)x;
}

KEPT long long remainder_of_wide(double x)
{
    return wide % (uint32_t)x;
}

float inputs[64];
uint32_t outputs[64];

KEPT long long vectorised(double x)
{
    inputs[6] = x;
    __asm__ volatile("" : : : "memory");
    for (int i = 0; i < 64; i++)
        outputs[i] = (uint32_t)inputs[i];
    return outputs[6];
}

CONVERSION(clamped, uint32_t, x<0 ? 0 : x> 255 ? 255 : (uint32_t)x)
CONVERSION(through_signed, uint32_t, fabs(x) < 1e9 ? (uint32_t)(int32_t)x : 7)

KEPT long long clamped_vector(double x)
{
    inputs[6] = x;
    __asm__ volatile("" : : : "memory");
    for (int i = 0; i < 64; i++)
        outputs[i] = inputs[i] > 0 && inputs[i] < 1e9f ? (uint32_t)inputs[i] : 1;
    return outputs[6];
}

static const CASE_OF_TYPE(long long(double)) rows[] = {
    ROW(to_u32),        ROW(to_s32),        ROW(to_u64),
    ROW(to_s64),        ROW(single_to_u32), ROW(scaled_to_u32),
    ROW(floor_to_u32),  ROW(divide),        ROW(remainder_of_wide),
    ROW(vectorised),    ROW(clamped),       ROW(through_signed),
    ROW(clamped_vector)};

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        size_t row = 0;
        while (strcmp(rows[row].name, argv[i]) != 0)
            row++;
        printf("%lld\n", rows[row].run(strtod(argv[i + 1], NULL)));
    }
}
