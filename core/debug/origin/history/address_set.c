/* Two bitmaps: a fine one, and a coarse one that makes large ranges cheap. */
#include "core/debug/origin/history/address_set.h"

#include <string.h>

typedef struct BitRange {
    uint64_t first, count;
} BitRange;

static inline BitRange bits_of(AddressRange range, uint64_t bytes_per_bit)
{
    const uint64_t first = range.start / bytes_per_bit;
    return (BitRange){
        first, min_u64((range.end - 1) / bytes_per_bit - first + 1, (1ULL << 32) / bytes_per_bit)};
}

/* Takes the bits that lie in one word off the front of the range, and gives their mask. */
static inline uint64_t take_word(BitRange *bits)
{
    const uint64_t shift = bits->first % 64;
    const uint64_t count = min_u64(bits->count, 64 - shift);
    bits->first += count;
    bits->count -= count;
    return UINT64_MAX >> (64 - count) % 64 << shift;
}

static inline void set_bits(uint64_t *bitmap, size_t words, BitRange bits)
{
    while (bits.count) {
        uint64_t *word = &bitmap[bits.first / 64 % words];
        *word |= take_word(&bits);
    }
}

static bool has_any_bit(const uint64_t *bitmap, size_t words, BitRange bits)
{
    while (bits.count) {
        const uint64_t word = bitmap[bits.first / 64 % words];
        if (word & take_word(&bits))
            return true;
    }
    return false;
}

static inline void add_words(AddressSet *set, AddressRange range)
{
    if (range.start != range.end)
        set_bits(set->words, COUNT_OF(set->words), bits_of(range, BYTES_PER_WRITE_MARK));
}

void address_set_add(AddressSet *set, AddressRange range)
{
    if (range.end - range.start < 2 * (uint64_t)GUEST_PAGE_SIZE) {
        add_words(set, range);
        return;
    }
    const AddressRange whole = {align_up(range.start, GUEST_PAGE_SIZE),
                                align_down(range.end, GUEST_PAGE_SIZE)};
    add_words(set, (AddressRange){range.start, whole.start});
    set_bits(set->pages, COUNT_OF(set->pages), bits_of(whole, GUEST_PAGE_SIZE));
    add_words(set, (AddressRange){whole.end, range.end});
}

bool address_set_overlaps(const AddressSet *set, AddressRange range)
{
    return has_any_bit(set->pages, COUNT_OF(set->pages), bits_of(range, GUEST_PAGE_SIZE)) ||
           has_any_bit(set->words, COUNT_OF(set->words), bits_of(range, BYTES_PER_WRITE_MARK));
}

/* Moves 64 marks to a word of the bitmap. It writes to neither if it can, as both may be holes. */
static inline void take_marks(uint64_t *word, uint8_t *marks)
{
    const uint64_t top_bits = 0x8080808080808080, gather = 0x0002040810204081;
    uint64_t parts[8];
    memcpy(parts, marks, sizeof parts);
    if (!(parts[0] | parts[1] | parts[2] | parts[3] | parts[4] | parts[5] | parts[6] | parts[7]))
        return;
    memset(marks, 0, sizeof parts);
    uint64_t bits = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        bits |= (parts[i] & top_bits) * gather >> 56 << 8 * i;
    *word |= bits;
}

void address_set_take_marks(AddressSet *set, uint8_t *marks, const GuestMemory *memory)
{
    const uint64_t words = COUNT_OF(set->words);
    for (const Region *region = mem_region_at_or_after(memory, 0); region;
         region = mem_region_at_or_after(memory, region->end)) {
        if (!(region->permissions & ACCESS_WRITE))
            continue;
        const BitRange part = bits_of((AddressRange){region->start, region->end},
                                      64 * (uint64_t)BYTES_PER_WRITE_MARK);
        for (uint64_t i = part.first; i < part.first + part.count; i++)
            take_marks(&set->words[i % words], &marks[i % words * 64]);
        if (part.count == words)
            break;
    }
    take_marks(&set->words[0], &marks[WRITE_MARKS]);
}
