/* Vectors of colours: their formats in memory, and arithmetic on channels of eight bits. */
#pragma once

#include "hle/horizon/gpu/common/pixels.h"
#include "hle/horizon/gpu/common/simd.h"

enum {
    RED,
    GREEN,
    BLUE,
    ALPHA,
    CHANNEL_COUNT
};

/* A field of 4 to 6 bits, with its top bits repeated to make eight. */
ALWAYS_INLINE Words widen_field(Words words, unsigned shift, unsigned bits)
{
    Words field = words >> shift & ((1U << bits) - 1);
    return field << (8 - bits) | field >> (2 * bits - 8);
}

ALWAYS_INLINE Words load_colours(const uint8_t *bytes, PixelFormat format)
{
    Words raw = load_packed(bytes, pixel_size(format));
    switch (format) {
    case PIXEL_RGBA8:
        return raw;
    case PIXEL_RGB8:
        return raw << 8 | 0xff;
    case PIXEL_RGB565:
        return widen_field(raw, 11, 5) << 24 | widen_field(raw, 5, 6) << 16 |
               widen_field(raw, 0, 5) << 8 | 0xff;
    case PIXEL_RGB5A1:
        return widen_field(raw, 11, 5) << 24 | widen_field(raw, 6, 5) << 16 |
               widen_field(raw, 1, 5) << 8 | (-(raw & 1) & 0xff);
    default:
        raw = (raw & 0xf000) << 12 | (raw & 0xf00) << 8 | (raw & 0xf0) << 4 | (raw & 0xf);
        return raw | raw << 4;
    }
}

ALWAYS_INLINE void store_colours(uint8_t *bytes, PixelFormat format, Words c)
{
    if (format == PIXEL_RGB8)
        c >>= 8;
    else if (format == PIXEL_RGB565)
        c = (c >> 16 & 0xf800) | (c >> 13 & 0x7e0) | (c >> 11 & 0x1f);
    else if (format == PIXEL_RGB5A1)
        c = (c >> 16 & 0xf800) | (c >> 13 & 0x7c0) | (c >> 10 & 0x3e) | (c >> 7 & 1);
    else if (format == PIXEL_RGBA4)
        c = (c >> 16 & 0xf000) | (c >> 12 & 0xf00) | (c >> 8 & 0xf0) | (c >> 4 & 0xf);
    store_packed(bytes, pixel_size(format), c);
}

/* Runs `statement` with `name` as a constant, so that each format gets code of its own. */
#define WITH_FORMAT(name, value, statement)                                                        \
    do {                                                                                           \
        switch (value) {                                                                           \
            FORMAT_CASE(case PIXEL_RGBA8, name, PIXEL_RGBA8, statement)                            \
            FORMAT_CASE(case PIXEL_RGB8, name, PIXEL_RGB8, statement)                              \
            FORMAT_CASE(case PIXEL_RGB565, name, PIXEL_RGB565, statement)                          \
            FORMAT_CASE(case PIXEL_RGB5A1, name, PIXEL_RGB5A1, statement)                          \
            FORMAT_CASE(default, name, PIXEL_RGBA4, statement)                                     \
        }                                                                                          \
    } while (0)
#define FORMAT_CASE(label, name, constant, statement)                                              \
    label : {                                                                                      \
        const PixelFormat name = constant;                                                         \
        statement;                                                                                 \
        break;                                                                                     \
    }

/* Two vectors in a tile's order hold pairs of pixels from two rows in turn. */
ALWAYS_INLINE void separate_rows(Words first, Words second, Words rows[2])
{
#if LANES == 8
    rows[0] = __builtin_shufflevector(first, second, 0, 1, 4, 5, 8, 9, 12, 13);
    rows[1] = __builtin_shufflevector(first, second, 2, 3, 6, 7, 10, 11, 14, 15);
#else
    rows[0] = __builtin_shufflevector(first, second, 0, 1, 4, 5);
    rows[1] = __builtin_shufflevector(first, second, 2, 3, 6, 7);
#endif
}

/* Interleaves two vectors of numbers below 65536. */
ALWAYS_INLINE Shorts interleave(Words first, Words second)
{
    return (Shorts)(first | second << 16);
}

/* Two vectors of colours become one vector for each channel, and back again. */
ALWAYS_INLINE void split_channels(Words first, Words second, Shorts channels[CHANNEL_COUNT])
{
    Shorts high = (Shorts)(first >> 16 | (second & 0xffff0000));
    Shorts low = interleave(first & 0xffff, second);
    channels[RED] = high >> 8;
    channels[GREEN] = high & 0xff;
    channels[BLUE] = low >> 8;
    channels[ALPHA] = low & 0xff;
}

ALWAYS_INLINE void join_channels(const Shorts channels[CHANNEL_COUNT], Words colours[2])
{
    Words high = (Words)(channels[RED] << 8 | channels[GREEN]);
    Words low = (Words)(channels[BLUE] << 8 | channels[ALPHA]);
    colours[0] = high << 16 | (low & 0xffff);
    colours[1] = (high & 0xffff0000) | low >> 16;
}

/* Rounds to the nearest. */
ALWAYS_INLINE Shorts divide_by_255(Shorts product)
{
    product += 128;
#ifdef GPU_AVX2
    return (Shorts)_mm256_mulhi_epu16((__m256i)product, _mm256_set1_epi16(257));
#else
    return (product + (product >> 8)) >> 8;
#endif
}

/* `a` where the weight is 255, and `b` where it is 0. */
ALWAYS_INLINE Shorts mix_channels(Shorts a, Shorts b, Shorts weight)
{
    return divide_by_255(a * weight + b * (weight ^ 0xff));
}

/* The value may have gone below zero. */
ALWAYS_INLINE Shorts saturate(Shorts value)
{
    const SignedShorts zero = {0};
    return (Shorts)min_shorts(max_shorts((SignedShorts)value, zero), zero + 255);
}

/* From the range 0 to 1. */
ALWAYS_INLINE Words to_channel(Floats value)
{
    return (Words)to_ints(clamp_floats(value, 0, 1) * 255 + 0.5F);
}

ALWAYS_INLINE Floats channel_of(Words colours, unsigned channel)
{
    return to_floats((Ints)(colours >> (24 - 8 * channel) & 0xff)) * (1 / 255.0F);
}

/* `a` where the weight is 0, and `b` where it is 256. */
ALWAYS_INLINE Words mix_colours(Words a, Words b, Ints weight)
{
    Shorts to_b = interleave((Words)weight, (Words)weight);
    Shorts to_a = 256 - to_b;
    Shorts low = ((Shorts)a & 0xff) * to_a + ((Shorts)b & 0xff) * to_b + 128;
    Shorts high = ((Shorts)a >> 8) * to_a + ((Shorts)b >> 8) * to_b + 128;
    return (Words)(low >> 8 | (high & 0xff00));
}
