/*
 * Turns what a snapshot holds around, so that it leads forward. Areas that were mapped since the
 * snapshot are moved aside whole. Pages of older areas change places with their saved copies.
 *
 * A busy page has a copy in every snapshot. So on the way past several, only pointers change
 * places, and the page is left stale with the last of them (page_copies.c).
 */
#include "core/memory/redo.h"

#include "core/base/containers.h"
#include "core/memory/snapshot_state.h"

enum {
    MOST_AREAS = 1 << 13,      /* each that is moved aside takes a host mapping more */
    MOST_STALE_RUNS = 1 << 11, /* and so does each run of stale pages */
    MOVES_PER_AREA = 64,       /* of a page, that take as long as its leaving and arriving */
    EXCHANGES_PER_MOVE = 16,   /* that take as long as putting one page back */
};

struct MemoryRedo {
    uint64_t from, to;   /* the identities of the two snapshots */
    bool changes_layout; /* if not, the next three are empty */
    Region *kept;        /* of the areas that both snapshots have, in order and as at the later */
    Area *mapped;        /* the others that the later has, with their memory */
    SavedPage *mapped_pages; /* the copies that pages of those had */
    SavedPage *pages;
    GuestAddr new_start, new_end; /* as in the earlier snapshot */
};

bool mem_can_undo_to(const GuestMemory *memory, const MemorySnapshot *snapshot)
{
    size_t areas = 0;
    for (Area *area = area_at_or_after(memory, 0); area; area = area_next(area, UINT64_MAX))
        areas++;
    while (snapshot->later && !snapshot->changes_sharing)
        snapshot = snapshot->later;
    return !snapshot->later && areas <= MOST_AREAS;
}

static void give_back(GuestMemory *memory, const SavedPage *pages, size_t count)
{
    for (size_t i = 0; i < count; i++)
        page_pool_give(&memory->pool, pages[i].bytes);
}

/* The last goes first. */
static void write_shared_pages(GuestMemory *memory, SavedPage *pages)
{
    for (size_t left = arrlenu(pages); left;) {
        Area *area = area_at(memory, pages[left - 1].address);
        backing_arrive(memory, area);
        pages_open(memory, area, area->region.start, area->region.end);
        while (left && area_at(memory, pages[left - 1].address) == area)
            page_overwrite(memory, area, &pages[--left]);
        must(pages_protect(memory, area, area->region.start, area->region.end));
    }
    give_back(memory, pages, arrlenu(pages));
    arrfree(pages);
}

static size_t count_stale_runs(const GuestMemory *memory, GuestAddr page, GuestAddr end)
{
    size_t runs = 0;
    for (; (page = page_next_flagged(memory, page, end, PAGE_IS_STALE)) < end; runs++) {
        while (page < end && page_flags(memory, page) & PAGE_IS_STALE)
            page += GUEST_PAGE_SIZE;
    }
    return runs;
}

static void settle_area(GuestMemory *memory, Area *area, size_t *stale_runs)
{
    const GuestAddr start = area->region.start, end = area->region.end;
    const size_t runs = count_stale_runs(memory, start, end);
    const bool is_protected =
        !area_has_arrived(memory, area) || (!runs && !(area->region.permissions & ACCESS_WRITE));
    memory->pages_ever_moved += area_has_arrived(memory, area) ? 0 : MOVES_PER_AREA;
    backing_arrive(memory, area);
    *stale_runs += runs;
    if (*stale_runs > MOST_STALE_RUNS)
        pages_fill(memory, area, start, end);
    if (!is_protected)
        must(pages_protect(memory, area, start, end));
    /* Translated code runs with no access to its page. */
    for (GuestAddr page = start;
         runs && (page = page_next_flagged(memory, page, end, PAGE_HAS_CODE)) < end;
         page += GUEST_PAGE_SIZE)
        pages_fill(memory, area, page, page + GUEST_PAGE_SIZE);
}

void mem_settle(GuestMemory *memory)
{
    if (!memory->is_unsettled)
        return;
    memory->is_unsettled = false;
    size_t stale_runs = 0;
    for (Area *area = area_at_or_after(memory, 0); area; area = area_next(area, UINT64_MAX))
        settle_area(memory, area, &stale_runs);
    areas_join(memory, 0, memory->limit);
}

static void leave_stale(GuestMemory *memory, SavedPage page)
{
    page.is_same = false;
    if (page_copy_exchange(memory, &page))
        page_pool_give(&memory->pool, page.bytes);
}

/* Shared pages cannot be left stale, since two addresses may name one. They go in `shared`. */
static void set_page(GuestMemory *memory, SavedPage page, SavedPage **shared)
{
    if (page.shared) {
        page_copy_drop(memory, page_copy_at(memory, page.address));
        arrput(*shared, page);
    } else {
        leave_stale(memory, page);
    }
}

/* The same, and gives what the page held before. */
static SavedPage exchange_page(GuestMemory *memory, SavedPage page, SavedPage **shared)
{
    if (page.is_same)
        return page;
    if (page_copy_at(memory, page.address)) {
        page_copy_exchange(memory, &page);
        return page;
    }
    memory->pages_ever_moved++;
    Area *area = area_at(memory, page.address);
    backing_arrive(memory, area);
    page.is_same = !page.shared && !saved_page_differs(memory, area, &page);
    if (page.is_same)
        return page;
    const SavedPage before = saved_page_from(memory, area, page.address);
    set_page(memory, page, shared);
    return before;
}

/* Takes out the copies of pages whose areas have left. */
static SavedPage *take_copies(GuestMemory *memory)
{
    SavedPage *taken = NULL;
    for (size_t i = 0; i < page_list_count(&memory->copies); i++) {
        SavedPage *copy = &memory->copies.all[i];
        if (!copy->is_gone && !area_at(memory, copy->address))
            arrput(taken, page_copy_take(memory, copy));
    }
    return taken;
}

static void move_new_areas_aside(GuestMemory *memory, MemoryRedo *redo)
{
    for (Area *area = area_at_or_after(memory, 0), *next; area; area = next) {
        next = area_next(area, UINT64_MAX);
        if (area_is_tracked(memory, area)) {
            arrput(redo->kept, area->region);
            continue;
        }
        pages_before_remap(memory, area->region.start, area->region.end);
        if (memory->direct)
            must(backing_evict(memory, area));
        arrput(redo->mapped, area_extract(memory, area));
    }
    if (redo->mapped)
        redo->mapped_pages = take_copies(memory);
}

/* Goes back to the latest snapshot, and leaves it empty. `redo` may be NULL. */
static void undo_latest(GuestMemory *memory, MemoryRedo *redo)
{
    MemorySnapshot *snapshot = memory->snapshot;
    SavedPage *shared = NULL;
    if (redo && redo->changes_layout)
        move_new_areas_aside(memory, redo);
    for (size_t i = 0; i < page_list_count(&snapshot->pages); i++) {
        const SavedPage page = snapshot->pages.all[i];
        if (redo && area_at(memory, page.address))
            arrput(redo->pages, exchange_page(memory, page, &shared));
        else
            set_page(memory, page, &shared);
    }
    snapshot_restore_layout(memory, snapshot);
    snapshot_protect_pages(memory, snapshot);
    page_list_clear(&snapshot->pages);
    snapshot->faults = 0;
    write_shared_pages(memory, shared);
}

void mem_rewind(GuestMemory *memory)
{
    const MemoryObserver observer = mem_set_observer(memory, (MemoryObserver){0});
    memory->is_unsettled = true;
    undo_latest(memory, NULL);
    mem_set_observer(memory, observer);
}

MemoryRedo *mem_undo(GuestMemory *memory)
{
    mem_rewind(memory);
    const MemoryObserver observer = mem_set_observer(memory, (MemoryObserver){0});
    MemoryRedo *redo = NEW(MemoryRedo);
    redo->to = memory->snapshot->identity;
    mem_drop_snapshot(memory, memory->snapshot);
    redo->from = memory->snapshot->identity;
    redo->new_start = memory->snapshot->new_start;
    redo->new_end = memory->snapshot->new_end;
    redo->changes_layout = redo->new_end || memory->snapshot->former;
    undo_latest(memory, redo);
    memory->pages_ever_moved += arrlenu(redo->pages) / EXCHANGES_PER_MOVE;
    mem_set_observer(memory, observer);
    return redo;
}

/* Each goes by itself, as the gaps between them may hold areas that are parked. */
static void unmap_each(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    for (const Area *area; start < end && (area = area_first(memory, start, end));)
        must(layout_unmap(memory, max_u64(start, area->region.start),
                          min_u64(end, area->region.end)));
}

static bool is_as_kept(const Area *area, const Region *kept)
{
    return area && area->region.start == kept->start && area->region.end == kept->end &&
           area->region.permissions == kept->permissions && area->region.tag == kept->tag;
}

static void keep_only(GuestMemory *memory, const Region *kept)
{
    GuestAddr from = 0;
    Area *next = area_at_or_after(memory, 0);
    for (const Region *region = kept; region < kept + arrlenu(kept); from = region++->end) {
        if (is_as_kept(next, region)) {
            next = area_next(next, UINT64_MAX);
            continue;
        }
        const uint64_t size = region->end - region->start;
        unmap_each(memory, from, region->start);
        if (region->kind != REGION_GUARD) {
            must(mem_protect(memory, region->start, size, region->permissions));
            must(mem_change_tag(memory, region->start, size, ~0U, region->tag));
        }
        next = area_at_or_after(memory, region->end);
    }
    unmap_each(memory, from, memory->limit);
}

static void redo_layout(GuestMemory *memory, MemoryRedo *redo)
{
    MemorySnapshot *snapshot = memory->snapshot;
    /* What goes here either comes back as another area, or took no view of older memory along. */
    const bool changes_sharing = snapshot->changes_sharing;
    keep_only(memory, redo->kept);
    snapshot->changes_sharing = changes_sharing;

    SavedPage *removed = snapshot->former ? take_copies(memory) : NULL;
    for (size_t i = 0; i < arrlenu(removed); i++)
        page_list_add(&snapshot->pages, removed[i]);
    arrfree(removed);

    /* This comes first, so that the host need not open what is about to be stale. */
    for (size_t i = 0; i < arrlenu(redo->mapped_pages); i++) {
        redo->mapped_pages[i].born = memory->serial;
        leave_stale(memory, redo->mapped_pages[i]);
    }
    arrfree(redo->mapped_pages);
    for (size_t i = 0; i < arrlenu(redo->mapped); i++)
        must(layout_place(memory, &redo->mapped[i]));
    arrfree(redo->mapped);
    snapshot_include_new(snapshot, redo->new_start, redo->new_end);
}

MemorySnapshot *mem_redo(GuestMemory *memory, MemoryRedo *redo)
{
    const MemoryObserver observer = mem_set_observer(memory, (MemoryObserver){0});
    MemorySnapshot *snapshot = memory->snapshot;
    memory->is_unsettled = true;
    snapshot_protect_pages(memory, snapshot);
    if (redo->changes_layout)
        redo_layout(memory, redo);
    SavedPage *shared = NULL;
    const bool was_empty = !page_list_count(&snapshot->pages);
    for (size_t i = 0; i < arrlenu(redo->pages); i++) {
        SavedPage page = redo->pages[i];
        const Area *area = area_at(memory, page.address);
        page.born = area->born;
        page.is_same &= snapshot->identity == redo->from;
        if (area_is_tracked(memory, area) &&
            (was_empty || !page_list_find(&snapshot->pages, page.address))) {
            SavedPage before = exchange_page(memory, page, &shared);
            page_list_add(&snapshot->pages, before);
        } else {
            set_page(memory, page, &shared);
        }
    }
    write_shared_pages(memory, shared);
    memory->pages_ever_moved += arrlenu(redo->pages) / EXCHANGES_PER_MOVE;
    arrfree(redo->pages);
    MemorySnapshot *later = mem_snapshot_for_short_run(memory);
    later->identity = redo->to;
    mem_drop_redo(memory, redo);
    mem_set_observer(memory, observer);
    return later;
}

void mem_drop_redo(GuestMemory *memory, MemoryRedo *redo)
{
    for (size_t i = 0; i < arrlenu(redo->mapped); i++)
        backing_release(memory, &redo->mapped[i]);
    give_back(memory, redo->pages, arrlenu(redo->pages));
    give_back(memory, redo->mapped_pages, arrlenu(redo->mapped_pages));
    arrfree(redo->mapped_pages);
    arrfree(redo->kept);
    arrfree(redo->mapped);
    arrfree(redo->pages);
    free(redo);
}
