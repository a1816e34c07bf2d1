/* Moves pages between the program and the GPU, and keeps the GPU's copy. */
#include "hle/horizon/video/pages.h"

#include "hle/horizon/video/jobs.h"
#include "hle/horizon/video/queue.h"

#include <string.h>

enum {
    PAGE = GUEST_PAGE_SIZE,
    LINEAR_SIZE = 0x10000000,
    /* The table of pages is made in parts of so many bytes' worth, as they are needed. */
    PART_SIZE = 4 << 20,
};

typedef enum Owner {
    OWNER_PROGRAM,
    OWNER_BOTH, /* watched */
    OWNER_GPU,
} Owner;

typedef struct Page {
    uint64_t since : 48; /* on pages_clock */
    uint64_t owner : 8;
    uint64_t permissions : 8; /* the program's own, while we have changed them */
} Page;

typedef struct Extent {
    ByteRange range; /* whole pages */
    uint8_t *bytes;
} Extent;

typedef struct Pages {
    Page *parts[(LINEAR_START + LINEAR_SIZE) / PART_SIZE];
    uint64_t clock;
    Extent *extents; /* of the GPU's copy; none overlap */
    size_t extent_count;
    ByteRange *buffers; /* exactly what was taken; none overlap */
    size_t buffer_count;
} Pages;

uint32_t physical_address(uint32_t address)
{
    if (address - VRAM_START < VRAM_SIZE)
        return address - VRAM_START + VRAM_PHYSICAL;
    return address - LINEAR_START < LINEAR_SIZE ? address - LINEAR_START + LINEAR_PHYSICAL : 0;
}

bool gpu_reaches(Horizon *h, uint32_t address, uint64_t size)
{
    uint64_t end = address < LINEAR_START ? VRAM_START + VRAM_SIZE : LINEAR_START + LINEAR_SIZE;
    return physical_address(address) && size <= end - address &&
           mem_accessible(h->memory, address, size, 0) == size;
}

static Owner owner_of(const Horizon *h, uint32_t address)
{
    const Page *part = h->pages && address < LINEAR_START + LINEAR_SIZE
                           ? h->pages->parts[address / PART_SIZE]
                           : NULL;
    return part ? part[address % PART_SIZE / PAGE].owner : OWNER_PROGRAM;
}

static Page *page_at(Horizon *h, uint32_t address)
{
    Page **part = &STATE(h, pages)->parts[address / PART_SIZE];
    if (!*part)
        *part = arena_alloc(h->arena, PART_SIZE / PAGE * sizeof **part);
    return &(*part)[address % PART_SIZE / PAGE];
}

static ByteRange whole_pages(ByteRange range)
{
    return (ByteRange){align_down(range.start, PAGE), align_up(range.end, PAGE)};
}

/* Where the pages from `start` on first change owner, or `end`. */
static uint32_t run_end(const Horizon *h, uint32_t start, uint32_t end)
{
    Owner owner = owner_of(h, start);
    uint64_t next = align_up(start + 1ULL, PAGE);
    while (next < end && owner_of(h, next) == owner)
        next += PAGE;
    return min_u64(next, end);
}

static void protect(Horizon *h, uint32_t start, uint32_t end, Permissions permissions)
{
    if (mem_protect(h->memory, start, end - start, permissions) != 0)
        fatal("the host has no mappings left for the GPU's memory (see vm.max_map_count)");
}

/* For whole pages that the program has. */
static void restrict_pages(Horizon *h, uint32_t start, uint32_t end, Owner owner)
{
    uint64_t now = ++STATE(h, pages)->clock;
    while (start < end) {
        const Region *region = mem_region_at(h->memory, start);
        Permissions own = region->permissions;
        Permissions left = owner == OWNER_GPU ? PERM_NONE : own & ~ACCESS_WRITE;
        uint32_t stop = min_u64(region->end, end);
        if (left != own)
            protect(h, start, stop, left);
        for (; start < stop; start += PAGE)
            *page_at(h, start) = (Page){now, owner, own};
    }
}

static void restore_pages(Horizon *h, uint32_t start, uint32_t end)
{
    while (start < end) {
        Permissions own = page_at(h, start)->permissions;
        uint32_t stop = start;
        for (; stop < end && page_at(h, stop)->permissions == own; stop += PAGE)
            page_at(h, stop)->owner = OWNER_PROGRAM;
        protect(h, start, stop, own);
        start = stop;
    }
}

/* The GPU's copy. */

uint8_t *pages_gpu_copy(Horizon *h, uint32_t address)
{
    const Extent *extent = h->pages->extents;
    while (!ranges_overlap(extent->range, byte_range(address, 1)))
        extent++;
    return extent->bytes + (address - extent->range.start);
}

static ByteRange join_ranges(ByteRange a, ByteRange b)
{
    return (ByteRange){min_u64(a.start, b.start), max_u64(a.end, b.end)};
}

/* Makes one extent cover the whole range. */
static void make_space(Horizon *h, ByteRange range)
{
    Pages *pages = STATE(h, pages);
    for (size_t i = 0; i < pages->extent_count; i++) {
        ByteRange old = pages->extents[i].range;
        if (range_contains(old, range))
            return;
        range = ranges_overlap(old, range) ? join_ranges(old, range) : range;
    }
    uint8_t *bytes = arena_alloc(h->arena, range.end - range.start);
    for (size_t i = pages->extent_count; i-- > 0;) {
        Extent *old = &pages->extents[i];
        if (!ranges_overlap(old->range, range))
            continue;
        memcpy(bytes + (old->range.start - range.start), old->bytes,
               old->range.end - old->range.start);
        arena_free(h->arena, old->bytes);
        *old = pages->extents[--pages->extent_count];
    }
    *ARENA_APPEND(h->arena, pages->extents, pages->extent_count) = (Extent){range, bytes};
}

/* Takes a range out of the list of buffers, and returns it joined with those that it overlapped. */
static ByteRange cut_buffers(Horizon *h, ByteRange range, bool keeps_the_rest)
{
    Pages *pages = h->pages;
    ByteRange joined = range;
    for (size_t i = pages->buffer_count; i-- > 0;) {
        ByteRange old = pages->buffers[i];
        if (!ranges_overlap(old, range))
            continue;
        joined = join_ranges(joined, old);
        pages->buffers[i] = pages->buffers[--pages->buffer_count];
        const ByteRange rest[2] = {{old.start, range.start}, {range.end, old.end}};
        for (unsigned side = 0; side < 2 && keeps_the_rest; side++) {
            if (rest[side].start < rest[side].end)
                *ARENA_APPEND(h->arena, pages->buffers, pages->buffer_count) = rest[side];
        }
    }
    return joined;
}

bool pages_gpu_owns(Horizon *h, ByteRange range)
{
    for (size_t i = 0; h->pages && i < h->pages->buffer_count; i++) {
        if (ranges_overlap(h->pages->buffers[i], range))
            return true;
    }
    return false;
}

void pages_take(Horizon *h, ByteRange range, bool overwrites)
{
    const ByteRange all = whole_pages(range);
    make_space(h, all);
    uint8_t *copy = pages_gpu_copy(h, all.start);
    for (uint32_t start = all.start, end; start < all.end; start = end) {
        end = run_end(h, start, all.end);
        if (owner_of(h, start) == OWNER_GPU)
            continue;
        if (owner_of(h, start) == OWNER_BOTH)
            restore_pages(h, start, end);
        const bool is_in_use = queue_uses(h, (ByteRange){start, end});
        for (uint32_t page = start; page < end; page += PAGE) {
            if (overwrites && range_contains(range, byte_range(page, PAGE)))
                continue;
            if (is_in_use && queue_uses(h, byte_range(page, PAGE)))
                jobs_add_take(h, byte_range(page, PAGE));
            else
                device_read(h, page, copy + (page - all.start), PAGE);
        }
        restrict_pages(h, start, end, OWNER_GPU);
    }
    range = cut_buffers(h, range, false);
    *ARENA_APPEND(h->arena, h->pages->buffers, h->pages->buffer_count) = range;
}

void pages_read(Horizon *h, ByteRange range, void *out)
{
    const bool is_buffer = pages_gpu_owns(h, range);
    if (is_buffer)
        queue_complete(h, range, false);
    for (uint32_t start = range.start, end; start < range.end; start = end) {
        uint8_t *to = (uint8_t *)out + (start - range.start);
        end = run_end(h, start, range.end);
        /* A buffer's neighbour is the same in both copies, unless the GPU's still waits for it. */
        if (owner_of(h, start) == OWNER_GPU && (is_buffer || !queue_uses(h, range))) {
            /* Pages that lie side by side may be in different extents. */
            end = min_u64(end, align_up(start + 1, PAGE));
            memcpy(to, pages_gpu_copy(h, start), end - start);
        } else {
            device_read(h, start, to, end - start);
        }
    }
}

const uint8_t *pages_read_in_place(Horizon *h, ByteRange range)
{
    for (size_t i = 0; h->pages && i < h->pages->buffer_count; i++) {
        if (range_contains(h->pages->buffers[i], range)) {
            queue_complete(h, range, false);
            return pages_gpu_copy(h, range.start);
        }
    }
    return NULL;
}

bool pages_differ(Horizon *h, ByteRange range, const uint8_t *bytes)
{
    uint8_t spare[PAGE];
    for (uint32_t start = range.start, size; start < range.end; start += size) {
        size = min_u64(range.end - start, sizeof spare);
        const uint8_t *now =
            owner_of(h, start) == OWNER_GPU || owner_of(h, start + size - 1) == OWNER_GPU
                ? NULL
                : mem_view(h->memory, start, spare, size);
        if (!now)
            pages_read(h, byte_range(start, size), spare);
        if (memcmp(now ? now : spare, bytes + (start - range.start), size) != 0)
            return true;
    }
    return false;
}

/* Giving pages back. */

static ByteRange pages_in_reach(uint32_t address, uint64_t size)
{
    uint64_t end = min_u64(address + min_u64(size, UINT32_MAX), LINEAR_START + LINEAR_SIZE);
    return whole_pages((ByteRange){min_u64(max_u64(address, VRAM_START), end), end});
}

/* A lone page is most likely wanted for a buffer's neighbour, which is no reason to draw a frame.
 */
static void release_from_gpu(Horizon *h, ByteRange range, bool keeps_contents)
{
    const bool is_lone = keeps_contents && range.end - range.start == PAGE;
    uint8_t preview[PAGE];
    if (is_lone)
        queue_preview(h, range, preview);
    else
        queue_complete(h, range, true);
    cut_buffers(h, range, true);
    restore_pages(h, range.start, range.end);
    for (uint32_t page = range.start; page < range.end && keeps_contents; page += PAGE)
        device_update(h, page, is_lone ? preview : pages_gpu_copy(h, page), PAGE);
}

static bool release(Horizon *h, ByteRange all, Access access, bool keeps_contents)
{
    bool released = false;
    for (uint32_t start = all.start, end; start < all.end; start = end) {
        end = run_end(h, start, all.end);
        Owner owner = owner_of(h, start);
        if (owner == OWNER_PROGRAM || (owner == OWNER_BOTH && access != ACCESS_WRITE))
            continue;
        if (owner == OWNER_GPU)
            release_from_gpu(h, (ByteRange){start, end}, keeps_contents);
        else
            restore_pages(h, start, end);
        released = true;
    }
    return released;
}

bool pages_give_back(Horizon *h, uint32_t address, uint64_t size, Access access)
{
    return h->pages && size > 0 && release(h, pages_in_reach(address, size), access, true);
}

void pages_discard(Horizon *h, uint32_t address, uint64_t size)
{
    if (!h->pages || size == 0)
        return;
    queue_drop_writes(h, pages_in_reach(address, size));
    release(h, pages_in_reach(address, size), ACCESS_WRITE, false);
}

/*
 * A program that touches a buffer will most likely touch the rest of it, and gets it all. One that
 * touches only a neighbour in the same page, as citro3d's command buffer often is, gets that page.
 */
bool pages_claim_fault(Horizon *h, const Fault *fault)
{
    uint32_t address = (uint32_t)fault->address;
    if (fault->kind != FAULT_PROTECTION)
        return false;
    ByteRange range = byte_range(address, 1);
    /* An unaligned access can begin in the page before the one that refused it. */
    if (owner_of(h, address) == OWNER_PROGRAM ||
        (owner_of(h, address) == OWNER_BOTH && fault->access != ACCESS_WRITE))
        range = byte_range(address + sizeof(uint64_t) - 1, 1);
    if (owner_of(h, range.start) == OWNER_BOTH) {
        uint64_t since = page_at(h, range.start)->since;
        while (owner_of(h, range.start - PAGE) == OWNER_BOTH &&
               page_at(h, range.start - PAGE)->since == since)
            range.start -= PAGE;
        while (owner_of(h, range.end - 1 + PAGE) == OWNER_BOTH &&
               page_at(h, range.end - 1 + PAGE)->since == since)
            range.end += PAGE;
    }
    for (size_t i = 0; h->pages && i < h->pages->buffer_count; i++) {
        if (ranges_overlap(h->pages->buffers[i], byte_range(address, 1)))
            range = h->pages->buffers[i];
    }
    return pages_give_back(h, range.start, range.end - range.start, fault->access);
}

/* Watching. */

bool pages_are_aliased(Horizon *h, ByteRange range)
{
    for (uint64_t at = range.start; at < range.end;) {
        const Region *region = mem_region_at(h->memory, at);
        if (region->shared)
            return true;
        at = region->end;
    }
    return false;
}

void pages_watch(Horizon *h, ByteRange range)
{
    for (uint32_t start = range.start, end; start < range.end; start = end) {
        end = run_end(h, start, range.end);
        if (owner_of(h, start) == OWNER_PROGRAM && !pages_are_aliased(h, (ByteRange){start, end}))
            restrict_pages(h, start, end, OWNER_BOTH);
    }
}

uint64_t pages_clock(Horizon *h)
{
    return STATE(h, pages)->clock;
}

bool pages_kept_since(Horizon *h, ByteRange range, uint64_t clock, bool taken)
{
    const Page *page = NULL;
    for (uint32_t at = align_down(range.start, PAGE); at < range.end; at += PAGE) {
        page = page && at % PART_SIZE ? page + 1 : page_at(h, at);
        if (page->owner != (taken ? OWNER_GPU : OWNER_BOTH) || page->since > clock)
            return false;
    }
    return true;
}
