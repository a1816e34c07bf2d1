/*
 * Keeps the copies from which pages are put back. A search visits many moments only to read a few
 * words, so a page is left stale, and inaccessible to the host, until something uses it.
 *
 * The copy stays after that. Until the page changes, a snapshot that needs it takes the copy over,
 * and so needs neither time nor memory for one.
 */
#include "core/memory/redo.h"
#include "core/memory/snapshot_state.h"

#include <string.h>

enum {
    /* In a long run, the more often that stale pages are met, the more neighbours are filled. */
    FAULTS_PER_DOUBLING = 16,
    FIRST_CLUSTER_SIZE = 4 * GUEST_PAGE_SIZE,
    MOST_DOUBLINGS = 7,
};

SavedPage *page_copy_at(GuestMemory *memory, GuestAddr page)
{
    SavedPage *copy = page_list_find(&memory->copies, page);
    return copy && !copy->is_gone ? copy : NULL;
}

static void set_stale(GuestMemory *memory, GuestAddr page, bool is_stale)
{
    const unsigned flags = page_flags(memory, page);
    if (!(flags & PAGE_IS_STALE) == is_stale)
        page_set_flags(memory, page, flags ^ PAGE_IS_STALE);
}

bool page_copy_exchange(GuestMemory *memory, SavedPage *page)
{
    SavedPage *copy = page_list_find(&memory->copies, page->address);
    set_stale(memory, page->address, true);
    if (!copy) {
        page_list_add(&memory->copies, *page);
        return false;
    }
    const SavedPage before = *copy;
    *copy = *page;
    *page = before;
    return !before.is_gone;
}

/* Its entry stays, since most pages soon get another. */
SavedPage page_copy_take(GuestMemory *memory, SavedPage *copy)
{
    const SavedPage taken = *copy;
    copy->is_gone = true;
    set_stale(memory, copy->address, false);
    return taken;
}

void page_copy_drop(GuestMemory *memory, SavedPage *copy)
{
    if (copy && !copy->is_gone)
        page_pool_give(&memory->pool, page_copy_take(memory, copy).bytes);
}

void page_copies_drop(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    const size_t count = memory->is_unsettled ? 0 : page_list_count(&memory->copies);
    for (Area *area = count ? area_first(memory, start, end) : NULL; area;
         area = area_next(area, end))
        pages_fill(memory, area, max_u64(start, area->region.start),
                   min_u64(end, area->region.end));
    if ((end - start) / GUEST_PAGE_SIZE < count) {
        for (GuestAddr page = start; page < end; page += GUEST_PAGE_SIZE)
            page_copy_drop(memory, page_copy_at(memory, page));
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (memory->copies.all[i].address - start < end - start)
            page_copy_drop(memory, &memory->copies.all[i]);
    }
}

void pages_open(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end)
{
    if (memory->direct &&
        mprotect(area_host(memory, area, start), end - start, PROT_READ | PROT_WRITE) != 0)
        out_of_host_mappings();
}

void page_overwrite(GuestMemory *memory, const Area *area, const SavedPage *saved)
{
    static const uint8_t zeroes[GUEST_PAGE_SIZE];
    const uint8_t *bytes = saved->bytes ? saved->bytes : zeroes;
    uint8_t buffer[GUEST_PAGE_SIZE], *host = area_host(memory, area, saved->address);
    memory->pages_ever_moved++;
    /* A file may have shrunk, which is not ours to undo. */
    if (area->file_backed && !host_fault_checked_copy(buffer, host, 0, sizeof buffer))
        return;
    if (memcmp(host, bytes, GUEST_PAGE_SIZE) == 0)
        return;
    memcpy(host, bytes, GUEST_PAGE_SIZE);
    pages_clear_code(memory, saved->address, saved->address + GUEST_PAGE_SIZE, true);
}

bool pages_fill_openly(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end)
{
    GuestAddr page = page_next_flagged(memory, start, end, PAGE_IS_STALE);
    if (page >= end)
        return false;
    must(backing_ensure(memory, (Area *)area));
    pages_open(memory, area, start, end);
    for (; page < end; page = page_next_flagged(memory, page, end, PAGE_IS_STALE)) {
        set_stale(memory, page, false);
        page_overwrite(memory, area, page_copy_at(memory, page));
    }
    return true;
}

void pages_fill(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end)
{
    if (pages_fill_openly(memory, area, start, end))
        must(pages_protect(memory, area, start, end));
}

void mem_expect_run(GuestMemory *memory, uint64_t instructions)
{
    memory->expected_run = instructions;
    memory->stale_faults = 0;
}

uint64_t pages_next_fill_unit(GuestMemory *memory)
{
    memory->stale_faults += memory->expected_run >= SHORTEST_RUN_FOR_CLUSTERS;
    return (uint64_t)FIRST_CLUSTER_SIZE
           << min_u64(memory->stale_faults / FAULTS_PER_DOUBLING, MOST_DOUBLINGS);
}

void pages_fill_around(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end)
{
    if (page_next_flagged(memory, start, end, PAGE_IS_STALE) >= end)
        return;
    const uint64_t unit = pages_next_fill_unit(memory);
    pages_fill(memory, area, max_u64(align_down(start, unit), area->region.start),
               min_u64(align_up(end, unit), area->region.end));
}
