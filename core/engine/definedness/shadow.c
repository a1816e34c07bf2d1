/* Keeps the shadow bytes, the origins of values that have been copied, and their snapshots. */
#include "core/engine/definedness/shadow.h"

#include "core/base/alloc.h"
#include "core/base/sparse.h"
#include "core/engine/shared/shadow_places.h"
#include "core/engine/shared/state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    PAGE = SPARSE_PAGE_SIZE,
    /* So many bytes share one origin. */
    GRANULE = 4,
    BYTES_PER_PAGE_OF_ORIGINS = PAGE / sizeof(UndefinedOrigin) * GRANULE,
    /* Whole chunks are mapped rather than filled, so that unused memory has no shadow either. */
    CHUNK = SPARSE_CHUNK_SIZE,
    /* This bounds the number of those mappings. */
    MOST_UNDEFINED_AT_ONCE = 1 << 30,
    /* The process must grow by this much, and by this part of what the latest trim cost. */
    LEAST_GROWTH_BETWEEN_TRIMS = 1 << 20,
    BYTES_TRIMMED_PER_GROWTH = 8,
};

struct SavedDefinedness {
    SparseSnapshot *masks, *origins;
};

Shadow shadow;

/* Generated code defines bytes anywhere, and undefines stacks, without telling `masks`. */
static SparseArray masks, origins;

/* The peak of the process's memory at which the two are next trimmed. */
static uint64_t next_trim;

void shadow_memory_create(unsigned address_bits)
{
    const uint64_t size = ((uint64_t)1 << address_bits) + CHUNK;
    sparse_create(&masks, size, "--check uninit");
    sparse_create(&origins, size / GRANULE * sizeof(UndefinedOrigin), "--check uninit");
    masks.changes_unseen = true;
    next_trim = 0;
    shadow.bytes = shadow_places.definedness = masks.bytes;
    shadow.address_mask = shadow_places.address_mask = ((GuestAddr)1 << address_bits) - 1;
}

void shadow_memory_destroy(void)
{
    sparse_destroy(&masks);
    sparse_destroy(&origins);
}

typedef uint8_t Vector __attribute__((vector_size(16)));

static inline Vector vector_at(const uint8_t *bytes)
{
    Vector vector;
    memcpy(&vector, bytes, sizeof vector);
    return vector;
}

static inline bool is_zero(Vector vector)
{
    uint64_t halves[2];
    memcpy(halves, &vector, sizeof halves);
    return !(halves[0] | halves[1]);
}

static uint64_t clip(GuestAddr *start, uint64_t size)
{
    *start &= shadow.address_mask;
    return min_u64(size, shadow.address_mask + 1 - *start);
}

static const UndefinedOrigin *origin_at(GuestAddr address)
{
    return (const UndefinedOrigin *)origins.bytes + address / GRANULE;
}

static UndefinedOrigin *origins_for_writing(GuestAddr address, uint64_t count)
{
    return sparse_for_writing(&origins, address / GRANULE * sizeof(UndefinedOrigin),
                              count * sizeof(UndefinedOrigin));
}

/* The top bit of each byte that is UNTOUCHED. */
static uint64_t untouched_bytes(uint64_t bytes)
{
    const uint64_t each_byte = 0x0101010101010101;
    const uint64_t low_bits = each_byte * 0x7f;
    const uint64_t others = bytes ^ each_byte * UNTOUCHED;
    return ~(((others & low_bits) + low_bits) | others | low_bits);
}

uint64_t shadow_load(GuestAddr address, unsigned size, UndefinedOrigin *origin)
{
    const GuestAddr unindexed = address & ~shadow.address_mask;
    address &= shadow.address_mask;
    uint64_t bytes;
    memcpy(&bytes, shadow.bytes + address, sizeof bytes);
    bytes &= UINT64_MAX >> (64 - 8 * size);
    if (!bytes)
        return 0;
    address += (unsigned)__builtin_ctzll(bytes) / 8;
    *origin = shadow.bytes[address] == UNTOUCHED
                  ? shadow.hooks.origin_of(shadow.hooks.context, without_tag(unindexed + address))
                  : *origin_at(address);
    return bytes | (untouched_bytes(bytes) >> 7) * UINT8_MAX;
}

/* Another process can write to shared memory unseen, so nothing there may stay undefined. */
static bool others_can_write(GuestAddr address)
{
    const Region *region = mem_region_at(engine.config.memory, address);
    return region && region->shared && engine.config.may_be_shared;
}

void shadow_store(GuestAddr address, unsigned size, uint64_t undefined, UndefinedOrigin origin)
{
    const uint64_t stored = UINT64_MAX >> (64 - 8 * size);
    undefined &= engine.real_atomics && others_can_write(without_tag(address)) ? 0 : stored;
    address &= shadow.address_mask;
    undefined &= ~(untouched_bytes(undefined) >> 7);
    uint64_t bytes = 0;
    if (size < sizeof bytes)
        memcpy(&bytes, shadow.bytes + address, sizeof bytes);
    bytes = (bytes & ~stored) | undefined;
    memcpy(shadow.bytes + address, &bytes, sizeof bytes);
    if (!undefined)
        return;
    sparse_for_writing(&masks, address, size);
    const GuestAddr first = address + (unsigned)__builtin_ctzll(undefined) / 8;
    const GuestAddr last = address + 7 - (unsigned)__builtin_clzll(undefined) / 8;
    const uint64_t count = last / GRANULE - first / GRANULE + 1;
    UndefinedOrigin *places = origins_for_writing(first, count);
    places[0] = places[count / 2] = places[count - 1] = origin;
}

/* Reading a page that was never written costs no memory, so this writes only where it must. */
static void clear(GuestAddr start, uint64_t size)
{
    const uint64_t defined = memory_defined_length(start, size);
    if (defined < size)
        memset(shadow.bytes + start + defined, 0, size - defined);
}

void memory_define(GuestAddr start, uint64_t size)
{
    size = clip(&start, size);
    GuestAddr first = align_up(start, CHUNK);
    GuestAddr last = align_down(start + size, CHUNK);
    if (first >= last || !sparse_map_chunks(&masks, first, 0, last - first)) {
        clear(start, size);
        return;
    }
    clear(start, first - start);
    clear(last, start + size - last);
}

void memory_undefine(GuestAddr start, uint64_t size)
{
    const uint64_t least_worth_mapping = (uint64_t)4 * CHUNK;
    size = clip(&start, min_u64(size, MOST_UNDEFINED_AT_ONCE));
    if (size)
        sparse_for_writing(&masks, start, size);
    GuestAddr first = align_up(start, CHUNK);
    GuestAddr last = align_down(start + size, CHUNK);
    if (size < least_worth_mapping || !sparse_map_chunks(&masks, first, UNTOUCHED, last - first)) {
        memset(shadow.bytes + start, UNTOUCHED, size);
        return;
    }
    memset(shadow.bytes + start, UNTOUCHED, first - start);
    memset(shadow.bytes + last, UNTOUCHED, start + size - last);
}

uint64_t memory_defined_length(GuestAddr start, uint64_t size)
{
    const uint8_t *bytes = shadow.bytes + (start & shadow.address_mask);
    uint64_t inside = clip(&start, size);
    uint64_t length = 0;
    for (const size_t step = sizeof(Vector); length + 4 * step <= inside; length += 4 * step) {
        const uint8_t *at = bytes + length;
        if (!is_zero(vector_at(at) | vector_at(at + step) | vector_at(at + 2 * step) |
                     vector_at(at + 3 * step)))
            break;
    }
    /* There is room past the end for a whole word. */
    for (uint64_t word; length < inside; length += sizeof word) {
        memcpy(&word, bytes + length, sizeof word);
        if (word) {
            length += (unsigned)__builtin_ctzll(word) / 8;
            break;
        }
    }
    return length < inside ? length : size;
}

uint8_t memory_undefined_bits(GuestAddr address, UndefinedOrigin *origin)
{
    return (uint8_t)shadow_load(address, 1, origin);
}

/*
 * For a range within one page of origins, which are read only for bytes that an undefined value was
 * stored in. It may look a little further.
 */
static bool has_origins(GuestAddr start, uint64_t size)
{
    if (!sparse_was_written(&origins, start / GRANULE * sizeof(UndefinedOrigin)))
        return false;
    Vector found = {0};
    for (uint64_t done = 0; done < size; done += sizeof found) {
        const Vector bytes = vector_at(shadow.bytes + start + done);
        found |= bytes & (Vector)(bytes != UNTOUCHED);
    }
    return !is_zero(found);
}

void memory_copy_definedness(GuestAddr to, GuestAddr from, uint64_t size)
{
    size = min_u64(clip(&to, size), clip(&from, size));
    memory_define(to, size);
    for (uint64_t at = 0; (at += memory_defined_length(from + at, size - at)) < size;) {
        const uint64_t part = BYTES_PER_PAGE_OF_ORIGINS;
        const uint64_t step = min_u64(size - at, part - (from + at) % part);
        const uint64_t count = ((from + at) % GRANULE + step + GRANULE - 1) / GRANULE;
        memcpy(sparse_for_writing(&masks, to + at, step), shadow.bytes + from + at, step);
        if (has_origins(from + at, step)) {
            memcpy(origins_for_writing(to + at, count), origin_at(from + at),
                   count * sizeof(UndefinedOrigin));
        }
        at += step;
    }
}

static bool are_origins_stale(uint64_t offset, uint64_t size)
{
    for (uint64_t at = offset; at < offset + size; at += PAGE) {
        if (has_origins(at / sizeof(UndefinedOrigin) * GRANULE, BYTES_PER_PAGE_OF_ORIGINS))
            return false;
    }
    return true;
}

/*
 * A page that is given back costs a fault when the program next writes there. So this waits until
 * the process has grown, and a program that has reached its size pays nothing.
 */
void definedness_trim(void)
{
    struct rusage usage;
    const uint64_t peak = getrusage(RUSAGE_SELF, &usage) ? 0 : (uint64_t)usage.ru_maxrss << 10;
    if (peak < next_trim)
        return;
    uint64_t cost = 0;
    for (const Region *region = mem_region_at_or_after(engine.config.memory, 0); region;
         region = mem_region_at_or_after(engine.config.memory, region->end)) {
        /* Looking through a reservation, such as a sanitizer's shadow, would take minutes. */
        const uint64_t largest = UINT64_C(16) << 30;
        if (!(region->permissions & ACCESS_WRITE) || region->end - region->start > largest)
            continue;
        GuestAddr start = region->start;
        const uint64_t size = clip(&start, region->end - start);
        cost += sparse_trim(&origins, start / GRANULE * sizeof(UndefinedOrigin),
                            size / GRANULE * sizeof(UndefinedOrigin), are_origins_stale);
        cost += sparse_trim(&masks, start, size, NULL);
    }
    next_trim = peak + max_u64(cost / BYTES_TRIMMED_PER_GROWTH, LEAST_GROWTH_BETWEEN_TRIMS);
}

void definedness_cover_stack(GuestAddr start, uint64_t size)
{
    size = clip(&start, size);
    for (GuestAddr page = align_down(start, PAGE); page < start + size; page += PAGE) {
        if (!sparse_was_written(&masks, page))
            sparse_for_writing(&masks, page, PAGE);
    }
}

SavedDefinedness *definedness_save(void)
{
    SavedDefinedness *saved = NEW(SavedDefinedness);
    *saved = (SavedDefinedness){sparse_save(&masks), sparse_save(&origins)};
    return saved;
}

size_t definedness_pages_to_save(void)
{
    return sparse_pages_to_save(&masks) + sparse_pages_to_save(&origins);
}

void definedness_restore(const SavedDefinedness *saved)
{
    sparse_restore(&masks, saved->masks);
    sparse_restore(&origins, saved->origins);
}

void definedness_drop_saved(SavedDefinedness *saved)
{
    sparse_drop_snapshot(saved->masks);
    sparse_drop_snapshot(saved->origins);
    free(saved);
}
