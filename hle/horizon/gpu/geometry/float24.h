/* The shader units' arithmetic, after 3dbrew's table of results from a console. */
#pragma once

#include "hle/horizon/gpu/common/simd.h"

/* Subnormals become zero, and so does negative zero. */
ALWAYS_INLINE Floats flush_subnormals(Floats value)
{
    return (Floats)((Ints)value & ~(abs_floats(value) < 0x1p-62F));
}

ALWAYS_INLINE bool any_subnormal(const Floats vector[4])
{
    Ints changed = {0};
    for (int c = 0; c < 4; c++)
        changed |= (Ints)flush_subnormals(vector[c]) ^ (Ints)vector[c];
    return any_lane(changed);
}

/* Rounds a result to 16 bits of mantissa and 7 of exponent. */
ALWAYS_INLINE Floats narrow(Floats value)
{
    value = (Floats)(((Words)value + 0x40) & ~0x7fU);
    return flush_subnormals(select_floats(abs_floats(value) >= 0x1p64F, value * 0x1p100F, value));
}

/* Of a 32-bit float from memory, as narrow_float32 does it. */
ALWAYS_INLINE Floats truncate24(Floats value)
{
    Ints is_nan = value != value; // NOLINT(misc-redundant-expression)
    return narrow(
        select_floats(is_nan, floats_of(__builtin_nanf("")), (Floats)((Words)value & ~0x7fU)));
}

/* Infinity times zero is zero, but a NaN stays one. */
ALWAYS_INLINE Floats multiply24(Floats a, Floats b)
{
    Floats product = a * b;
    // NOLINTNEXTLINE(misc-redundant-expression): these test for NaN
    return narrow((Floats)((Ints)product & ~((product != product) & (a == a) & (b == b))));
}

ALWAYS_INLINE Floats floor24(Floats value)
{
    Ints has_fraction = abs_floats(value) < 0x1p23F;
    Floats whole = to_floats(floor_to_ints((Floats)((Ints)value & has_fraction)));
    return select_floats(has_fraction, whole, value);
}

/* The C library's exp2f and log2f differ between hosts, so these two are series. */

static inline Floats exp2_24(Floats value)
{
    Floats limited = clamp_floats(value, -100, 100);
    Ints whole = floor_to_ints(limited + 0.5F);
    Floats x = (limited - to_floats(whole)) * 0.693147181F;
    Floats series = floats_of(1);
    for (int term = 7; term > 0; term--)
        series = 1 + series * x / (float)term;
    Floats result = series * (Floats)((whole + 127) << 23);
    return narrow(
        select_floats(value == value, result, value)); // NOLINT(misc-redundant-expression)
}

static inline Floats log2_24(Floats value)
{
    const int32_t root_of_half = 0x3f3504f3;
    Ints exponent = ((Ints)abs_floats(value) - root_of_half) >> 23;
    Floats mantissa = (Floats)((Words)abs_floats(value) - ((Words)exponent << 23));
    Floats x = (mantissa - 1) / (mantissa + 1);
    Floats series = floats_of(0);
    for (int term = 9; term > 0; term -= 2)
        series = series * x * x + 1 / (float)term;
    Floats result = to_floats(exponent) + series * x * 2.885390082F;
    result = select_floats(value == __builtin_inff(), value, result);
    result = select_floats(value == 0, floats_of(-__builtin_inff()), result);
    return narrow(select_floats(value >= 0, result, floats_of(__builtin_nanf(""))));
}
