/*
 * Finds a place in the host's address space for each segment of the guest's.
 *
 * An AArch64 guest can have twice as many addresses as the host, so they cannot all lie in one
 * range. The first segment is reserved at the start, and so is the upper window. Any other segment
 * is placed when something in it first needs memory.
 */
#include "core/memory/internal.h"

#include "core/base/containers.h"

#include <errno.h>
#include <unistd.h>

enum {
    HIGHEST_USUAL_FLOOR = 1 << 16, /* of vm.mmap_min_addr */
    /*
     * The upper window is tried from this segment of the host's downward. At this one, a 48-bit
     * guest's window has the host's program in its widest hole, and ends below its libraries.
     */
    HIGHEST_WINDOW_START = 0x28,
    LOWEST_WINDOW_START = 2,
};

static bool is_64_bit(const GuestMemory *memory)
{
    return memory->limit > 1ULL << ADDRESS_BITS_ARM;
}

static size_t margin(const GuestMemory *memory)
{
    return is_64_bit(memory) ? DIRECT_MARGIN_AARCH64 : DIRECT_MARGIN;
}

static size_t segment_size(const GuestMemory *memory)
{
    return is_64_bit(memory) ? SEGMENT_SIZE : memory->limit;
}

/* At `start`, or anywhere if that is 0. Returns where the range is, or 0. */
static uintptr_t reserve(GuestMemory *memory, uintptr_t start, size_t size)
{
    void *wanted = (void *)start; // NOLINT(performance-no-int-to-ptr)
    const int flags = EMPTY_MAPPING | (start ? MAP_FIXED_NOREPLACE : 0);
    void *range = mmap(wanted, size, PROT_NONE, flags, -1, 0);
    if (range == MAP_FAILED)
        return 0;
    if (start && range != wanted) {
        munmap(range, size);
        return 0;
    }
    arrput(memory->reservations, ((struct iovec){range, size}));
    return (uintptr_t)range;
}

static void release_all_but(GuestMemory *memory, size_t kept)
{
    while (arrlenu(memory->reservations) > kept) {
        const struct iovec range = arrpop(memory->reservations);
        munmap(range.iov_base, range.iov_len);
    }
}

int segment_place(GuestMemory *memory, GuestAddr address)
{
    AddressSegment *segment = &memory->segments[address / SEGMENT_SIZE];
    if (segment->is_placed)
        return 0;
    const uintptr_t range = reserve(memory, 0, segment_size(memory) + 2 * margin(memory));
    if (!range)
        return -ENOMEM;
    segment->offset = range + margin(memory) - align_down(address, SEGMENT_SIZE);
    segment->is_placed = true;
    return 0;
}

static bool place_first_segment_at_zero(GuestMemory *memory, GuestAddr lowest)
{
    for (GuestAddr floor = GUEST_PAGE_SIZE; floor <= min_u64(lowest, HIGHEST_USUAL_FLOOR);
         floor *= 2) {
        if (reserve(memory, floor, segment_size(memory) + margin(memory) - floor)) {
            memory->floor = floor;
            return memory->segments[0].is_placed = true;
        }
    }
    return false;
}

static bool reserve_window(GuestMemory *memory, GuestAddr bits, uintptr_t offset)
{
    const size_t before = arrlenu(memory->reservations);
    /* The bits below the lowest of `bits` are free, so its segments come in runs of that size. */
    const uint64_t run = bits & -bits;
    for (GuestAddr start = bits; start < memory->limit; start = (start + run) | bits) {
        if (!reserve(memory, start + offset - margin(memory), run + 2 * margin(memory))) {
            release_all_but(memory, before);
            return false;
        }
    }
    return true;
}

static bool place_window(GuestMemory *memory, GuestAddr bits, uintptr_t offset)
{
    if (!reserve_window(memory, bits, offset))
        return false;
    for (GuestAddr at = bits; at < memory->limit; at = (at + SEGMENT_SIZE) | bits) {
        memory->segments[at / SEGMENT_SIZE].offset = offset;
        memory->segments[at / SEGMENT_SIZE].is_placed = true;
    }
    memory->upper_window = bits;
    return true;
}

/*
 * Linux puts a movable program and its heap two thirds of the way up, and all else at the top. The
 * window has every segment whose number includes the bits that those two have in common. Where
 * there is room, only the highest two of those count, since fewer bits are cheaper to test.
 */
static void place_upper_window(GuestMemory *memory)
{
    const GuestAddr bits = align_down(memory->limit / 3 * 2, SEGMENT_SIZE);
    const GuestAddr highest_two = align_down(bits, memory->limit / 8);
    if (!bits || place_window(memory, highest_two, HIGHEST_WINDOW_START * SEGMENT_SIZE - bits))
        return;
    for (uint64_t start = HIGHEST_WINDOW_START; start >= LOWEST_WINDOW_START; start--) {
        if (place_window(memory, bits, start * SEGMENT_SIZE - bits))
            return;
    }
}

void segments_reserve(GuestMemory *memory, GuestAddr lowest)
{
    memory->direct = getpagesize() == GUEST_PAGE_SIZE &&
                     (place_first_segment_at_zero(memory, lowest) || segment_place(memory, 0) == 0);
    if (memory->direct)
        place_upper_window(memory);
}

void segments_release(GuestMemory *memory)
{
    release_all_but(memory, 0);
    arrfree(memory->reservations);
}

bool mem_direct_offset(const GuestMemory *memory, GuestAddr address, uintptr_t *offset)
{
    if (address >= max_u64(memory->limit, SEGMENT_SIZE))
        return false;
    *offset = memory->segments[address / SEGMENT_SIZE].offset;
    return segment_is_placed(memory, address);
}

GuestAddr mem_upper_window(const GuestMemory *memory)
{
    return memory->upper_window;
}
