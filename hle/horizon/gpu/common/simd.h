/*
 * The vectors in which vertices and pixels are computed.
 *
 * The stages that use them are compiled twice on x86-64: with four lanes for any processor, and
 * with eight for those that have AVX2. Both must give the same bytes, as must every other host. So
 * no result may depend on its neighbours in a vector, only exactly rounded operations are used,
 * and a float is clamped before it becomes an integer.
 */
#pragma once

#include "core/base/base.h"

#include <string.h>

#ifdef GPU_AVX2
#include <immintrin.h>
#define LANES 8
#define LANE_NUMBERS ((Ints){0, 1, 2, 3, 4, 5, 6, 7})
/* Follows the declaration of anything that is compiled twice, to keep the two copies apart. */
#define PER_CPU(name) __asm__(#name "_avx2")
#define EACH_QUAD(v, a, b, c, d)                                                                   \
    __builtin_shufflevector(v, v, a, b, c, d, 4 + a, 4 + b, 4 + c, 4 + d)
#define ZIP_QUADS(a, b, i)                                                                         \
    __builtin_shufflevector(a, b, i, 8 + i, 1 + i, 9 + i, 4 + i, 12 + i, 5 + i, 13 + i)
#else
#define LANES 4
#define LANE_NUMBERS ((Ints){0, 1, 2, 3})
#define PER_CPU(name) __asm__(#name "_portable")
#define EACH_QUAD(v, a, b, c, d) __builtin_shufflevector(v, v, a, b, c, d)
#define ZIP_QUADS(a, b, i) __builtin_shufflevector(a, b, i, 4 + i, 1 + i, 5 + i)
#endif

enum {
    /*
     * A long chain of divisions and look-ups is cut into steps, each a loop over up to so many
     * vectors. The host can then overlap the vectors' work.
     */
    GROUP = 16
};

#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef float Floats __attribute__((vector_size(4 * LANES)));
/* Also a mask, as comparisons give: all ones where they hold. */
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
/* Twice as many lanes. */
typedef uint16_t Shorts __attribute__((vector_size(4 * LANES)));
typedef int16_t SignedShorts __attribute__((vector_size(4 * LANES)));

ALWAYS_INLINE Floats floats_of(float value)
{
    return value - (Floats){0};
}

ALWAYS_INLINE Ints ints_of(int32_t value)
{
    return value + (Ints){0};
}

ALWAYS_INLINE Floats to_floats(Ints value)
{
    return __builtin_convertvector(value, Floats);
}

/* Rounds towards zero. */
ALWAYS_INLINE Ints to_ints(Floats value)
{
    return __builtin_convertvector(value, Ints);
}

ALWAYS_INLINE Ints select_ints(Ints mask, Ints yes, Ints no)
{
#ifdef GPU_AVX2
    return (Ints)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)mask);
#else
    return (mask & yes) | (~mask & no);
#endif
}

ALWAYS_INLINE Floats select_floats(Ints mask, Floats yes, Floats no)
{
    return (Floats)select_ints(mask, (Ints)yes, (Ints)no);
}

ALWAYS_INLINE bool any_lane(Ints bits)
{
#ifdef GPU_AVX2
    return !_mm256_testz_si256((__m256i)bits, (__m256i)bits);
#else
    uint64_t halves[2];
    memcpy(halves, &bits, sizeof halves);
    return (halves[0] | halves[1]) != 0;
#endif
}

/* These two give `b` if either is NaN. */
ALWAYS_INLINE Floats max_floats(Floats a, Floats b)
{
#ifdef GPU_AVX2
    return _mm256_max_ps(a, b);
#else
    return select_floats(a > b, a, b);
#endif
}

ALWAYS_INLINE Floats min_floats(Floats a, Floats b)
{
#ifdef GPU_AVX2
    return _mm256_min_ps(a, b);
#else
    return select_floats(a < b, a, b);
#endif
}

/* NaN becomes `low`. */
ALWAYS_INLINE Floats clamp_floats(Floats value, float low, float high)
{
    return min_floats(max_floats(value, floats_of(low)), floats_of(high));
}

ALWAYS_INLINE Ints clamp_ints(Ints value, Ints low, Ints high)
{
#ifdef GPU_AVX2
    return (Ints)_mm256_min_epi32(_mm256_max_epi32((__m256i)value, (__m256i)low), (__m256i)high);
#else
    value = select_ints(value < low, low, value);
    return select_ints(value > high, high, value);
#endif
}

ALWAYS_INLINE SignedShorts min_shorts(SignedShorts a, SignedShorts b)
{
#ifdef GPU_AVX2
    return (SignedShorts)_mm256_min_epi16((__m256i)a, (__m256i)b);
#else
    return ((a < b) & a) | ((a >= b) & b);
#endif
}

ALWAYS_INLINE SignedShorts max_shorts(SignedShorts a, SignedShorts b)
{
#ifdef GPU_AVX2
    return (SignedShorts)_mm256_max_epi16((__m256i)a, (__m256i)b);
#else
    return ((a > b) & a) | ((a <= b) & b);
#endif
}

ALWAYS_INLINE Floats abs_floats(Floats value)
{
    return (Floats)((Ints)value & INT32_MAX);
}

ALWAYS_INLINE Floats sqrt_floats(Floats value)
{
#ifdef GPU_AVX2
    return _mm256_sqrt_ps(value);
#else
    for (int i = 0; i < LANES; i++)
        value[i] = __builtin_sqrtf(value[i]);
    return value;
#endif
}

/* For values that an integer can hold. */
ALWAYS_INLINE Ints floor_to_ints(Floats value)
{
#ifdef GPU_AVX2
    return to_ints(_mm256_floor_ps(value));
#else
    Ints truncated = to_ints(value);
    return truncated + (to_floats(truncated) > value);
#endif
}

ALWAYS_INLINE Words gather(const uint32_t *table, Ints index)
{
#ifdef GPU_AVX2
    return (Words)_mm256_i32gather_epi32((const int *)table, (__m256i)index, 4);
#else
    return (Words){table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
#endif
}

/*
 * A quicker gather, for when each row of the vector's pixels reads entries that lie close together.
 * False if they do not. The table has `size` entries, which is at least LANES.
 */
ALWAYS_INLINE bool gather_nearby(const uint32_t *table, int32_t size, Ints index, Words *entries)
{
#ifdef GPU_AVX2
    Ints left = __builtin_shufflevector(index, index, 0, 0, 2, 2, 0, 0, 2, 2);
    Ints right = __builtin_shufflevector(index, index, 5, 5, 7, 7, 5, 5, 7, 7);
    Ints start = (Ints)_mm256_min_epi32(_mm256_min_epi32((__m256i)left, (__m256i)right),
                                        _mm256_set1_epi32(size - LANES));
    __m256i offset = (__m256i)(index - start);
    if (!_mm256_testz_si256(offset, _mm256_set1_epi32(-LANES)))
        return false;
    __m256i upper = _mm256_loadu_si256((const __m256i *)(table + (uint32_t)start[0]));
    __m256i lower = _mm256_loadu_si256((const __m256i *)(table + (uint32_t)start[2]));
    *entries = (Words)_mm256_blend_epi32(_mm256_permutevar8x32_epi32(upper, offset),
                                         _mm256_permutevar8x32_epi32(lower, offset), 0xcc);
#else
    (void)size;
    *entries = gather(table, index);
#endif
    return true;
}

/* Each lane's entry, and the one after it. This takes no longer than one gather. */
ALWAYS_INLINE void gather_pairs(const uint32_t *table, Ints index, Words pairs[2])
{
#ifdef GPU_AVX2
    __m256i halves[2];
    for (int half = 0; half < 2; half++) {
        __m256i loaded[4];
        for (int i = 0; i < 4; i++)
            loaded[i] = _mm256_broadcastq_epi64(
                _mm_loadu_si64(table + (uint32_t)index[2 * half + i / 2 * 4 + i % 2]));
        halves[half] = _mm256_blend_epi32(_mm256_blend_epi32(loaded[0], loaded[1], 0x0c),
                                          _mm256_blend_epi32(loaded[2], loaded[3], 0xc0), 0xf0);
    }
    pairs[0] = (Words)_mm256_shuffle_ps((__m256)halves[0], (__m256)halves[1], 0x88);
    pairs[1] = (Words)_mm256_shuffle_ps((__m256)halves[0], (__m256)halves[1], 0xdd);
#else
    pairs[0] = gather(table, index);
    pairs[1] = gather(table + 1, index);
#endif
}

/* Reads one number of 2, 3 or 4 bytes for each lane. */
ALWAYS_INLINE Words load_packed(const uint8_t *bytes, unsigned size)
{
    Words words = {0};
    if (size == 4) {
        memcpy(&words, bytes, sizeof words);
        return words;
    }
#ifdef GPU_AVX2
    __m128i low = _mm_loadu_si128((const __m128i *)bytes);
    if (size == 2)
        return (Words)_mm256_cvtepu16_epi32(low);
    __m256i both = _mm256_set_m128i(_mm_loadu_si128((const __m128i *)(bytes + 8)), low);
    return (Words)_mm256_shuffle_epi8(both, _mm256_setr_epi8(0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1,
                                                             9, 10, 11, -1, 4, 5, 6, -1, 7, 8, 9,
                                                             -1, 10, 11, 12, -1, 13, 14, 15, -1));
#else
    for (int i = 0; i < LANES; i++, bytes += size)
        words[i] = bytes[0] | bytes[1] << 8 | (size == 3 ? bytes[2] << 16 : 0);
    return words;
#endif
}

/* Writes the low 2, 3 or 4 bytes of each lane. */
ALWAYS_INLINE void store_packed(uint8_t *bytes, unsigned size, Words words)
{
    if (size == 4) {
        memcpy(bytes, &words, sizeof words);
        return;
    }
#ifdef GPU_AVX2
    if (size == 2) {
        __m256i low = (__m256i)(words & 0xffff);
        _mm_storeu_si128((__m128i *)bytes, _mm_packus_epi32(_mm256_castsi256_si128(low),
                                                            _mm256_extracti128_si256(low, 1)));
        return;
    }
    __m256i packed = _mm256_shuffle_epi8(
        (__m256i)words, _mm256_broadcastsi128_si256(
                            _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1)));
    packed = _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7));
    _mm_storeu_si128((__m128i *)bytes, _mm256_castsi256_si128(packed));
    _mm_storel_epi64((__m128i *)(bytes + 16), _mm256_extracti128_si256(packed, 1));
#else
    for (int i = 0; i < LANES; i++, bytes += size)
        memcpy(bytes, &(uint32_t){words[i]}, size);
#endif
}

ALWAYS_INLINE Words swap_bytes(Words words)
{
#ifdef GPU_AVX2
    return (Words)_mm256_shuffle_epi8(
        (__m256i)words, _mm256_broadcastsi128_si256(
                            _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12)));
#else
    return words >> 24 | (words >> 8 & 0xff00) | (words << 8 & 0xff0000) | words << 24;
#endif
}

/* Exchanges the lanes with the vectors. */
ALWAYS_INLINE void transpose(Words square[LANES])
{
    for (unsigned i = 0; i < LANES; i += 4) {
        Words *rows = square + i;
        const Words pairs[4] = {ZIP_QUADS(rows[0], rows[2], 0), ZIP_QUADS(rows[1], rows[3], 0),
                                ZIP_QUADS(rows[0], rows[2], 2), ZIP_QUADS(rows[1], rows[3], 2)};
        for (unsigned k = 0; k < 4; k += 2) {
            rows[k] = ZIP_QUADS(pairs[k], pairs[k + 1], 0);
            rows[k + 1] = ZIP_QUADS(pairs[k], pairs[k + 1], 2);
        }
    }
#if LANES == 8
    for (unsigned i = 0; i < 4; i++) {
        const Words low = square[i], high = square[i + 4];
        square[i] = __builtin_shufflevector(low, high, 0, 1, 2, 3, 8, 9, 10, 11);
        square[i + 4] = __builtin_shufflevector(low, high, 4, 5, 6, 7, 12, 13, 14, 15);
    }
#endif
}

/* Reads four words from a place of each lane's own, into a vector for each of the four. */
ALWAYS_INLINE void load_columns(const uint8_t *const places[LANES], Words columns[4])
{
    Words square[LANES] = {0};
    for (unsigned lane = 0; lane < LANES; lane++) {
#ifdef GPU_AVX2
        square[lane] =
            (Words)_mm256_zextsi128_si256(_mm_loadu_si128((const __m128i *)places[lane]));
#else
        memcpy(&square[lane], places[lane], sizeof square[lane]);
#endif
    }
    transpose(square);
    for (unsigned i = 0; i < 4; i++)
        columns[i] = square[i];
}
