/* Stand-ins for Unicorn's helpers for SHA-256 and CRC-32C, which use the host's own instructions.
 */
#include "core/engine/lift/lifter.h"

#include "core/base/host_features.h"

#include <immintrin.h>

#define WITH_SHA __attribute__((target("sha,ssse3")))

static __m128i load(const void *vector)
{
    return _mm_loadu_si128(vector);
}

static __m128i swap_neighbours(__m128i words)
{
    return _mm_shuffle_epi32(words, 0xb1);
}

/* The host keeps the state as ABEF and CDGH, each from its highest word down. */
WITH_SHA static inline __m128i four_rounds(__m128i abcd, __m128i efgh, __m128i words,
                                           bool gives_abcd)
{
    const __m128i abef = swap_neighbours(_mm_unpacklo_epi64(efgh, abcd));
    const __m128i cdgh = swap_neighbours(_mm_unpackhi_epi64(efgh, abcd));
    const __m128i middle = _mm_sha256rnds2_epu32(cdgh, abef, words);
    const __m128i end = _mm_sha256rnds2_epu32(abef, middle, _mm_unpackhi_epi64(words, words));
    return swap_neighbours(gives_abcd ? _mm_unpackhi_epi64(end, middle)
                                      : _mm_unpacklo_epi64(end, middle));
}

WITH_SHA static void sha256h(void *d, void *n, void *m)
{
    _mm_storeu_si128(d, four_rounds(load(d), load(n), load(m), true));
}

WITH_SHA static void sha256h2(void *d, void *n, void *m)
{
    _mm_storeu_si128(d, four_rounds(load(n), load(d), load(m), false));
}

WITH_SHA static void sha256su0(void *d, void *m)
{
    _mm_storeu_si128(d, _mm_sha256msg1_epu32(load(d), load(m)));
}

WITH_SHA static void sha256su1(void *d, void *n, void *m)
{
    const __m128i sum = _mm_add_epi32(load(d), _mm_alignr_epi8(load(m), load(n), 4));
    _mm_storeu_si128(d, _mm_sha256msg2_epu32(sum, load(m)));
}

/* Every host with AVX2 has this. */
__attribute__((target("sse4.2"))) static uint64_t crc32c_of(uint64_t sum, uint64_t value,
                                                            uint32_t bytes)
{
    if (bytes == 8)
        return _mm_crc32_u64((uint32_t)sum, value);
    if (bytes == 4)
        return _mm_crc32_u32((uint32_t)sum, (uint32_t)value);
    return bytes == 2 ? _mm_crc32_u16((uint32_t)sum, (uint16_t)value)
                      : _mm_crc32_u8((uint32_t)sum, (uint8_t)value);
}

const void *faster_helper(const void *helper)
{
    static const void *const with_sha[][2] = {
        {helper_crypto_sha256h, sha256h},
        {helper_crypto_sha256h2, sha256h2},
        {helper_crypto_sha256su0, sha256su0},
        {helper_crypto_sha256su1, sha256su1},
    };
    for (size_t i = 0; i < COUNT_OF(with_sha); i++) {
        if (with_sha[i][0] == helper && HOST_HAS(SHA))
            return with_sha[i][1];
    }
    return helper == helper_crc32c_64 ? (const void *)crc32c_of : helper;
}
