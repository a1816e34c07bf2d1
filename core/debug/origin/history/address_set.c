/* Two bitmaps: a fine one, and a coarse one that makes large ranges cheap. */
#include "core/debug/origin/history/address_set.h"

#include "core/base/page_map.h"

#include <string.h>
#include <unistd.h>

enum {
    MARKS_PER_WORD = 64,            /* of a bitmap */
    FEWEST_MARKS_TO_SKIP = 1 << 17, /* reading fewer is quicker than asking which are in use */
};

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

/* Clears a word's marks, and gives them as bits. It writes nothing if there are none. */
static inline uint64_t take_bits(uint8_t *marks)
{
    const uint64_t top_bits = 0x8080808080808080, gather = 0x0002040810204081;
    uint64_t parts[8];
    memcpy(parts, marks, sizeof parts);
    if (!(parts[0] | parts[1] | parts[2] | parts[3] | parts[4] | parts[5] | parts[6] | parts[7]))
        return 0;
    memset(marks, 0, sizeof parts);
    uint64_t bits = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        bits |= (parts[i] & top_bits) * gather >> 56 << 8 * i;
    return bits;
}

/* The offsets count from the first table. A mark of a later one lies across two of the set's. */
static void take_marks(AddressSet *set, uint8_t *marks, size_t start, size_t end)
{
    const size_t words = COUNT_OF(set->words);
    for (size_t at = start; at < end; at += MARKS_PER_WORD) {
        const uint64_t bits = take_bits(marks + at);
        const uint64_t shifted = at < WRITE_MARKS ? 0 : bits;
        if (bits)
            set->words[at / MARKS_PER_WORD % words] |= bits | shifted << 1;
        if (shifted >> 63)
            set->words[(at / MARKS_PER_WORD + 1) % words] |= 1;
    }
}

static void take_used_marks(AddressSet *set, uint8_t *marks, size_t start, size_t end)
{
    if (end - start < FEWEST_MARKS_TO_SKIP) {
        take_marks(set, marks, start, end);
        return;
    }
    const size_t size = (size_t)getpagesize();
    bool is_used[PAGE_MAP_LENGTH];
    for (size_t at = align_down(start, size), i = 0; at < end; at += size, i++) {
        if (i % PAGE_MAP_LENGTH == 0)
            page_map_read(marks + at, min_u64((end - at) / size + 1, PAGE_MAP_LENGTH), is_used);
        if (is_used[i % PAGE_MAP_LENGTH])
            take_marks(set, marks, max_u64(at, start), min_u64(at + size, end));
    }
}

void address_set_take_marks(AddressSet *set, uint8_t *marks, const GuestMemory *memory)
{
    for (const Region *region = mem_region_at_or_after(memory, 0); region;
         region = mem_region_at_or_after(memory, region->end)) {
        if (!(region->permissions & ACCESS_WRITE))
            continue;
        const BitRange part =
            bits_of((AddressRange){region->start, region->end}, BYTES_PER_WRITE_MARK);
        const size_t start = part.first % WRITE_MARKS, end = start + part.count;
        for (size_t table = 0; table < WRITE_MARK_TABLES; table++) {
            const size_t base = table * WRITE_MARKS;
            take_used_marks(set, marks, base + start, base + min_u64(end, WRITE_MARKS));
            if (end > WRITE_MARKS)
                take_used_marks(set, marks, base, base + end - WRITE_MARKS);
        }
        if (part.count == WRITE_MARKS)
            break;
    }
    take_marks(set, marks, (size_t)WRITE_MARK_TABLES * WRITE_MARKS, WRITE_MARKS_SIZE);
}
