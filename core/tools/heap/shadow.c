/* Sets and searches ranges of the shadow's bits. */
#include "core/tools/heap/shadow.h"

enum {
    SPARE_BYTES = 64, /* that generated code may read past the end */
    BYTES_PER_WORD = 64,
    BYTES_PER_PAGE = 8 * SPARSE_PAGE_SIZE,
    SHORT_RANGE = 1024,
};

typedef unsigned __int128 Bits;

void shadow_create(Shadow *shadow, unsigned address_bits)
{
    shadow->end = (GuestAddr)1 << address_bits;
    sparse_create(&shadow->bits, shadow->end / 8 + SPARE_BYTES, "--check heap");
}

static uint64_t within(const Shadow *shadow, GuestAddr *start, uint64_t size)
{
    *start &= shadow->end - 1;
    return min_u64(size, shadow->end - *start);
}

static inline void set_short_range(Shadow *shadow, GuestAddr start, GuestAddr end, bool poisoned)
{
    const uint64_t first = start / BYTES_PER_WORD;
    const uint64_t count = (end - 1) / BYTES_PER_WORD - first + 1;
    uint64_t *words =
        sparse_for_writing(&shadow->bits, first * sizeof *words, count * sizeof *words);
    const uint64_t value = poisoned ? UINT64_MAX : 0;
    uint64_t mask = UINT64_MAX << start % BYTES_PER_WORD;
    for (; words < (uint64_t *)shadow->bits.bytes + first + count - 1; words++, mask = UINT64_MAX)
        *words = (*words & ~mask) | (value & mask);
    mask &= UINT64_MAX >> -end % BYTES_PER_WORD;
    *words = (*words & ~mask) | (value & mask);
}

void shadow_set(Shadow *shadow, GuestAddr start, uint64_t size, bool poisoned)
{
    size = within(shadow, &start, size);
    const GuestAddr end = start + size;
    if (size <= SHORT_RANGE) {
        if (size)
            set_short_range(shadow, start, end, poisoned);
        return;
    }
    const GuestAddr first = align_up(start, 8);
    const GuestAddr last = align_down(end, 8);
    if (start < first)
        set_short_range(shadow, start, first, poisoned);
    sparse_fill(&shadow->bits, first / 8, poisoned ? UINT8_MAX : 0, (last - first) / 8);
    if (last < end)
        set_short_range(shadow, last, end, poisoned);
}

static inline Bits bits_between(uint64_t first, uint64_t end)
{
    return ((Bits)1 << end) - ((Bits)1 << first);
}

/* Most blocks and their surroundings fit in one wide load, and so need no loop. */
void shadow_set_block(Shadow *shadow, GuestAddr start, uint64_t size, uint64_t before,
                      uint64_t after)
{
    const GuestAddr first = (start - before) & (shadow->end - 1);
    const uint64_t block = first % 8 + before;
    Bits bits;
    if (size >= 8 * sizeof bits || block + size + after >= 8 * sizeof bits) {
        shadow_set(shadow, start - before, before, true);
        shadow_set(shadow, start + size, after, true);
        shadow_set(shadow, start, size, false);
        return;
    }
    void *place = sparse_for_writing(&shadow->bits, first / 8, sizeof bits);
    memcpy(&bits, place, sizeof bits);
    bits =
        (bits | bits_between(first % 8, block + size + after)) & ~bits_between(block, block + size);
    memcpy(place, &bits, sizeof bits);
}

uint64_t shadow_scan(const Shadow *shadow, GuestAddr start, uint64_t size)
{
    const uint64_t *words = (const uint64_t *)shadow->bits.bytes;
    const uint64_t covered = within(shadow, &start, size);
    const GuestAddr end = start + covered;
    for (GuestAddr at = start; at < end;) {
        const GuestAddr stop = min_u64(end, align_down(at, BYTES_PER_PAGE) + BYTES_PER_PAGE);
        for (; at < stop && sparse_was_written(&shadow->bits, at / 8); at = (at | 63) + 1) {
            const uint64_t bits = words[at / BYTES_PER_WORD] >> at % BYTES_PER_WORD;
            if (bits)
                return min_u64(at + (uint64_t)__builtin_ctzll(bits) - start, size);
        }
        at = stop;
    }
    return size;
}

GuestAddr shadow_clear_from(const Shadow *shadow, GuestAddr lowest, GuestAddr end)
{
    for (uint64_t step = BYTES_PER_PAGE; step >= BYTES_PER_WORD; step /= 8) {
        while (end - lowest > step && shadow_scan(shadow, end - step, step) == step)
            end -= step;
    }
    while (end > lowest && !shadow_is_poisoned(shadow, end - 1))
        end--;
    return end;
}
