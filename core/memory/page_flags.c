/* Flags on single pages, and the host protection that makes a direct access notice them. */
#include "core/memory/internal.h"

#include "core/base/alloc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LEAF_SPAN ((uint64_t)PAGES_PER_LEAF * GUEST_PAGE_SIZE)

static size_t leaves_per_segment(const GuestMemory *memory)
{
    return min_u64(memory->limit, SEGMENT_SIZE) / LEAF_SPAN + 1;
}

void page_flags_free(GuestMemory *memory)
{
    for (AddressSegment *segment = memory->segments;
         segment < memory->segments + MAX_ADDRESS_SEGMENTS; segment++) {
        for (size_t i = 0; segment->flags && i < leaves_per_segment(memory); i++)
            free(segment->flags[i]);
        free(segment->flags);
    }
}

void page_set_flags(GuestMemory *memory, GuestAddr page, unsigned flags)
{
    AddressSegment *segment = &memory->segments[page / SEGMENT_SIZE];
    if (!segment->flags)
        segment->flags = alloc_zeroed(leaves_per_segment(memory), sizeof *segment->flags);
    uint64_t number = page % SEGMENT_SIZE / GUEST_PAGE_SIZE;
    uint8_t **leaf = &segment->flags[number / PAGES_PER_LEAF];
    if (!*leaf)
        *leaf = alloc_zeroed(PAGES_PER_LEAF, 1);
    (*leaf)[number % PAGES_PER_LEAF] = (uint8_t)flags;
}

/* The index of the first page in part of a leaf with any of `flags`, or `end`. */
static size_t next_in_leaf(const uint8_t *leaf, size_t index, size_t end, uint8_t flags)
{
    for (uint64_t eight; index + sizeof eight <= end; index += sizeof eight) {
        memcpy(&eight, leaf + index, sizeof eight);
        if (eight & flags * 0x0101010101010101U)
            break;
    }
    while (index < end && !(leaf[index] & flags))
        index++;
    return index;
}

GuestAddr page_next_flagged(const GuestMemory *memory, GuestAddr start, GuestAddr end,
                            unsigned flags)
{
    for (GuestAddr page = align_down(start, GUEST_PAGE_SIZE), stop; page < end; page = stop) {
        uint8_t *const *leaves = memory->segments[page / SEGMENT_SIZE].flags;
        const uint8_t *leaf = leaves ? leaves[page % SEGMENT_SIZE / LEAF_SPAN] : NULL;
        stop = min_u64(align_up(page + 1, leaves ? LEAF_SPAN : SEGMENT_SIZE),
                       align_up(end, GUEST_PAGE_SIZE));
        if (!leaf)
            continue;
        const GuestAddr base = align_down(page, LEAF_SPAN);
        page =
            base + GUEST_PAGE_SIZE * next_in_leaf(leaf, (page - base) / GUEST_PAGE_SIZE,
                                                  (stop - base) / GUEST_PAGE_SIZE, (uint8_t)flags);
        if (page < stop)
            return page;
    }
    return end;
}

GuestAddr page_next_unsaved(const GuestMemory *memory, GuestAddr page, GuestAddr end)
{
    const uint64_t all_saved = PAGE_IS_SAVED * 0x0101010101010101U;
    while (page < end && page_flags(memory, page) & PAGE_IS_SAVED) {
        const uint8_t *leaf =
            memory->segments[page / SEGMENT_SIZE].flags[page % SEGMENT_SIZE / LEAF_SPAN];
        size_t index = page / GUEST_PAGE_SIZE % PAGES_PER_LEAF + 1;
        page += GUEST_PAGE_SIZE;
        for (; page < end && index + 8 <= PAGES_PER_LEAF && !memcmp(leaf + index, &all_saved, 8);
             index += 8)
            page += 8 * (uint64_t)GUEST_PAGE_SIZE;
    }
    return page;
}

static void tell_pages_changed(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    if (memory->listener.pages_changed)
        memory->listener.pages_changed(memory->listener.context, start, end);
}

int pages_protect(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end)
{
    tell_pages_changed(memory, start, end);
    while (start < end && segment_is_placed(memory, start) && area_has_arrived(memory, area)) {
        int protection = page_protection(memory, area, page_flags(memory, start));
        bool unflagged_alike = protection == page_protection(memory, area, 0);
        GuestAddr stop = start;
        do {
            stop += GUEST_PAGE_SIZE;
            if (unflagged_alike)
                stop = page_next_flagged(memory, stop, end, ~0U);
        } while (stop < end &&
                 page_protection(memory, area, page_flags(memory, stop)) == protection);
        if (mprotect(area_host(memory, area, start), stop - start, protection))
            return -errno;
        start = stop;
    }
    return 0;
}

void page_change_flags(GuestMemory *memory, GuestAddr page, unsigned flags)
{
    const Area *area = area_at(memory, page);
    unsigned before = page_flags(memory, page);
    page_set_flags(memory, page, flags);
    if (area && page_protection(memory, area, flags) != page_protection(memory, area, before) &&
        pages_protect(memory, area, page, page + GUEST_PAGE_SIZE))
        out_of_host_mappings();
}

void pages_clear_code(GuestMemory *memory, GuestAddr start, GuestAddr end, bool written)
{
    for (GuestAddr page = start; (page = page_next_flagged(memory, page, end, PAGE_HAS_CODE)) < end;
         page += GUEST_PAGE_SIZE) {
        page_change_flags(memory, page, page_flags(memory, page) & ~PAGE_HAS_CODE);
        if ((written || !dormant_code_keep(memory, page)) && memory->listener.code_changed)
            memory->listener.code_changed(memory->listener.context, page, written);
    }
}

void pages_before_write(GuestMemory *memory, Area *area, GuestAddr start, GuestAddr end)
{
    snapshot_save_pages(memory, area, start, end);
    pages_clear_code(memory, start, end, true);
}

void pages_before_remap(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    memory->layout_has_changed = true;
    page_copies_drop(memory, start, end);
    pages_clear_code(memory, start, end, false);
    tell_pages_changed(memory, start, end);
}

bool mem_resolve_fault(GuestMemory *memory, uintptr_t host_address, bool is_write)
{
    GuestAddr address = host_address - memory->segments[0].offset;
    if (address >= SEGMENT_SIZE)
        address = host_address - memory->segments[memory->upper_window / SEGMENT_SIZE].offset;
    const Area *area = address < memory->limit ? area_at(memory, address) : NULL;
    if (!area || (uintptr_t)area_host(memory, area, address) != host_address)
        return false;
    const unsigned flags = page_flags(memory, address);
    if (is_write && area->region.permissions & ACCESS_WRITE && area_is_tracked(memory, area) &&
        !(flags & ~PAGE_IS_STALE))
        snapshot_save_pages(memory, area, address, address + 1);
    else if (flags & PAGE_IS_STALE)
        pages_fill_around(memory, area, address, address + 1);
    else
        return false;
    return true;
}

void mem_mark_code(GuestMemory *memory, GuestAddr page)
{
    if (area_at(memory, page))
        page_change_flags(memory, align_down(page, GUEST_PAGE_SIZE),
                          page_flags(memory, page) | PAGE_HAS_CODE);
}

uint8_t *mem_plain_page(GuestMemory *memory, GuestAddr page, Access access)
{
    const Area *area = area_at(memory, page);
    if (!area || (area->region.permissions & access) != access)
        return NULL;
    int needed = access & ACCESS_WRITE ? PROT_WRITE : PROT_READ;
    if (!(page_protection(memory, area, page_flags(memory, page)) & needed))
        return NULL;
    return area_host(memory, area, align_down(page, GUEST_PAGE_SIZE));
}

void mem_set_listener(GuestMemory *memory, PageListener listener)
{
    memory->listener = listener;
}

MemoryObserver mem_set_observer(GuestMemory *memory, MemoryObserver observer)
{
    MemoryObserver before = memory->observer;
    memory->observer = observer;
    return before;
}
