/* Marks on single pages, and the host protection that makes a direct access notice them. */
#include "core/memory/internal.h"

#include "core/base/alloc.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#define LEAF_SPAN ((uint64_t)MARKS_PER_LEAF * GUEST_PAGE_SIZE)

static size_t leaves_per_slice(const GuestMemory *memory)
{
    return min_u64(memory->limit, SLICE_SIZE) / LEAF_SPAN + 1;
}

void marks_free(GuestMemory *memory)
{
    for (Slice *slice = memory->slices; slice < memory->slices + MAX_SLICES; slice++) {
        for (size_t i = 0; slice->marks && i < leaves_per_slice(memory); i++)
            free(slice->marks[i]);
        free(slice->marks);
    }
}

void page_set_marks(GuestMemory *memory, GuestAddr page, unsigned marks)
{
    Slice *slice = &memory->slices[page / SLICE_SIZE];
    if (!slice->marks)
        slice->marks = alloc_zeroed(leaves_per_slice(memory), sizeof *slice->marks);
    uint64_t number = page % SLICE_SIZE / GUEST_PAGE_SIZE;
    uint8_t **leaf = &slice->marks[number / MARKS_PER_LEAF];
    if (!*leaf)
        *leaf = alloc_zeroed(MARKS_PER_LEAF, 1);
    (*leaf)[number % MARKS_PER_LEAF] = (uint8_t)marks;
}

/* The first page in [start, end) with any of `marks`, or `end`. */
static GuestAddr page_next_marked(const GuestMemory *memory, GuestAddr start, GuestAddr end,
                                  unsigned marks)
{
    for (GuestAddr page = align_down(start, GUEST_PAGE_SIZE); page < end;) {
        if (page_marks(memory, page) & marks)
            return page;
        uint8_t *const *leaves = memory->slices[page / SLICE_SIZE].marks;
        const bool has_leaf = leaves && leaves[page % SLICE_SIZE / LEAF_SPAN];
        page = align_up(page + 1, has_leaf ? GUEST_PAGE_SIZE : leaves ? LEAF_SPAN : SLICE_SIZE);
    }
    return end;
}

static void tell_pages_changed(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    if (memory->listener.pages_changed)
        memory->listener.pages_changed(memory->listener.context, start, end);
}

int pages_protect(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end)
{
    tell_pages_changed(memory, start, end);
    while (start < end && slice_is_placed(memory, start)) {
        int protection = page_protection(memory, area, page_marks(memory, start));
        bool unmarked_alike = protection == page_protection(memory, area, 0);
        GuestAddr stop = start;
        do {
            stop += GUEST_PAGE_SIZE;
            if (unmarked_alike)
                stop = page_next_marked(memory, stop, end, ~0U);
        } while (stop < end &&
                 page_protection(memory, area, page_marks(memory, stop)) == protection);
        if (mprotect(area_host(memory, area, start), stop - start, protection))
            return -errno;
        start = stop;
    }
    return 0;
}

void page_change_marks(GuestMemory *memory, GuestAddr page, unsigned marks)
{
    const Area *area = area_at(memory, page);
    unsigned before = page_marks(memory, page);
    page_set_marks(memory, page, marks);
    if (area && page_protection(memory, area, marks) != page_protection(memory, area, before) &&
        pages_protect(memory, area, page, page + GUEST_PAGE_SIZE))
        out_of_host_mappings();
}

static void clear_code(GuestMemory *memory, GuestAddr start, GuestAddr end, bool written)
{
    for (GuestAddr page = start; (page = page_next_marked(memory, page, end, MARK_CODE)) < end;
         page += GUEST_PAGE_SIZE) {
        page_change_marks(memory, page, page_marks(memory, page) & ~MARK_CODE);
        if (memory->listener.code_changed)
            memory->listener.code_changed(memory->listener.context, page, written);
    }
}

void pages_before_write(GuestMemory *memory, Area *area, GuestAddr start, GuestAddr end)
{
    snapshot_save_pages(memory, area, start, end);
    clear_code(memory, start, end, true);
}

void pages_before_remap(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    clear_code(memory, start, end, false);
    tell_pages_changed(memory, start, end);
}

bool mem_save_for_write(GuestMemory *memory, uintptr_t host_address)
{
    GuestAddr address = host_address - memory->slices[0].offset;
    if (address >= SLICE_SIZE)
        address = host_address - memory->slices[memory->upper_window / SLICE_SIZE].offset;
    const Area *area = address < memory->limit ? area_at(memory, address) : NULL;
    if (!area || (uintptr_t)area_host(memory, area, address) != host_address ||
        !(area->region.permissions & ACCESS_WRITE) || !area_is_tracked(memory, area) ||
        page_marks(memory, address))
        return false;
    snapshot_save_pages(memory, area, address, address + 1);
    return true;
}

void mem_mark_code(GuestMemory *memory, GuestAddr page)
{
    if (area_at(memory, page))
        page_change_marks(memory, align_down(page, GUEST_PAGE_SIZE),
                          page_marks(memory, page) | MARK_CODE);
}

uint8_t *mem_plain_page(GuestMemory *memory, GuestAddr page, Access access)
{
    const Area *area = area_at(memory, page);
    if (!area || (area->region.permissions & access) != access)
        return NULL;
    int needed = access & ACCESS_WRITE ? PROT_WRITE : PROT_READ;
    if (!(page_protection(memory, area, page_marks(memory, page)) & needed))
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
