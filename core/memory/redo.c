/*
 * Turns what a snapshot holds around, so that it leads forward. Areas that were mapped since the
 * snapshot are moved aside whole. Pages of older areas change places with their saved copies.
 *
 * A busy page has a copy in every snapshot. So on the way past several, only pointers change
 * places, with an unsettled copy that stands for the page, and it is written once at the end.
 */
#include "core/memory/redo.h"

#include "core/base/containers.h"
#include "core/memory/snapshot_state.h"

enum {
    MOST_AREAS = 1 << 13, /* each that is moved aside takes a host mapping more */
};

struct MemoryRedo {
    Region *kept; /* of the areas that both snapshots have, in order and as at the later */
    Area *mapped; /* the others that the later has, with their memory */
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

/* The last goes first. No snapshot and no observer hears of it. */
static void write_pages(GuestMemory *memory, const SavedPage *pages, size_t count)
{
    if (!count)
        return;
    MemorySnapshot *latest = memory->snapshot;
    const MemoryObserver observer = mem_set_observer(memory, (MemoryObserver){0});
    snapshot_set_latest(memory, NULL);
    snapshot_protect_areas(memory, 0);
    for (size_t i = count; i-- > 0;)
        saved_page_put_back(memory, &pages[i]);
    snapshot_set_latest(memory, latest);
    mem_set_observer(memory, observer);
}

static void write_shared_pages(GuestMemory *memory, SavedPage *pages)
{
    write_pages(memory, pages, arrlenu(pages));
    give_back(memory, pages, arrlenu(pages));
    arrfree(pages);
}

void mem_settle(GuestMemory *memory)
{
    SavedPage *pages = NULL;
    for (PageCopy *copy = memory->copies; copy < memory->copies + hmlenu(memory->copies); copy++) {
        if (copy->state == COPY_UNSETTLED) {
            copy->state = COPY_CURRENT;
            arrput(pages, copy->page);
        }
    }
    write_pages(memory, pages, arrlenu(pages));
    arrfree(pages);
    if (memory->is_unsettled)
        snapshot_protect_areas(memory, 0);
    memory->is_unsettled = false;
}

/* Shared pages cannot stay unsettled, since two addresses may name one. They go in `shared`. */
static void set_page(GuestMemory *memory, SavedPage page, SavedPage **shared)
{
    page_copy_drop(memory, page_copy_at(memory, page.key));
    if (page.shared)
        arrput(*shared, page);
    else
        hmputs(memory->copies, ((PageCopy){.page = page, .state = COPY_UNSETTLED}));
}

/* The same, and gives what the page held before. */
static SavedPage exchange_page(GuestMemory *memory, SavedPage page, SavedPage **shared)
{
    memory->pages_ever_moved++;
    PageCopy *copy = page_copy_at(memory, page.key);
    if (copy) {
        const SavedPage before = copy->page;
        *copy = (PageCopy){.page = page, .state = COPY_UNSETTLED};
        return before;
    }
    const Area *area = area_at(memory, page.key);
    if (!page.shared && !saved_page_differs(memory, area, &page))
        return page;
    set_page(memory, page, shared);
    return saved_page_from(memory, area, page.key);
}

/* Takes out the unsettled pages whose areas are leaving. */
static SavedPage *take_unsettled(GuestMemory *memory)
{
    SavedPage *taken = NULL;
    for (PageCopy *copy = memory->copies; copy < memory->copies + hmlenu(memory->copies); copy++) {
        if (copy->state == COPY_GONE || area_at(memory, copy->key))
            continue;
        if (copy->state == COPY_UNSETTLED)
            arrput(taken, page_copy_take(copy));
        else
            page_copy_drop(memory, copy);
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
        redo->pages = take_unsettled(memory);
}

/* Goes back to the latest snapshot, and leaves it empty. `redo` may be NULL. */
static void undo_latest(GuestMemory *memory, MemoryRedo *redo)
{
    MemorySnapshot *snapshot = memory->snapshot;
    SavedPage *shared = NULL;
    if (redo)
        move_new_areas_aside(memory, redo);
    for (size_t i = 0; i < hmlenu(snapshot->pages); i++) {
        const SavedPage page = snapshot->pages[i];
        if (redo && area_at(memory, page.key))
            arrput(redo->pages, exchange_page(memory, page, &shared));
        else
            set_page(memory, page, &shared);
    }
    snapshot_restore_layout(memory, snapshot);
    snapshot_protect_pages(memory, snapshot);
    hmfree(snapshot->pages);
    snapshot->faults = 0;
    write_shared_pages(memory, shared);
}

MemoryRedo *mem_undo(GuestMemory *memory)
{
    const MemoryObserver observer = mem_set_observer(memory, (MemoryObserver){0});
    memory->is_unsettled = true;
    undo_latest(memory, NULL);
    mem_drop_snapshot(memory, memory->snapshot);
    MemoryRedo *redo = NEW(MemoryRedo);
    redo->new_start = memory->snapshot->new_start;
    redo->new_end = memory->snapshot->new_end;
    undo_latest(memory, redo);
    mem_set_observer(memory, observer);
    return redo;
}

static void keep_only(GuestMemory *memory, const Region *kept)
{
    GuestAddr from = 0;
    for (const Region *region = kept; region < kept + arrlenu(kept); from = region++->end) {
        const uint64_t size = region->end - region->start;
        if (from < region->start)
            must(layout_unmap(memory, from, region->start));
        if (region->kind == REGION_GUARD)
            continue;
        must(mem_protect(memory, region->start, size, region->permissions));
        must(mem_change_tag(memory, region->start, size, ~0U, region->tag));
    }
    must(layout_unmap(memory, from, memory->limit));
}

static void redo_layout(GuestMemory *memory, MemoryRedo *redo)
{
    MemorySnapshot *snapshot = memory->snapshot;
    /* What goes here either comes back as another area, or took no view of older memory along. */
    const bool changes_sharing = snapshot->changes_sharing;
    keep_only(memory, redo->kept);
    snapshot->changes_sharing = changes_sharing;

    SavedPage *removed = snapshot->former ? take_unsettled(memory) : NULL;
    for (size_t i = 0; i < arrlenu(removed); i++)
        hmputs(snapshot->pages, removed[i]);
    arrfree(removed);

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
    redo_layout(memory, redo);
    SavedPage *shared = NULL;
    const bool was_empty = !hmlenu(snapshot->pages);
    for (size_t i = 0; i < arrlenu(redo->pages); i++) {
        SavedPage page = redo->pages[i];
        const Area *area = area_at(memory, page.key);
        page.born = area->born;
        if (area_is_tracked(memory, area) && (was_empty || hmgeti(snapshot->pages, page.key) < 0)) {
            SavedPage before = exchange_page(memory, page, &shared);
            hmputs(snapshot->pages, before);
        } else {
            set_page(memory, page, &shared);
        }
    }
    write_shared_pages(memory, shared);
    arrfree(redo->pages);
    mem_drop_redo(memory, redo);
    mem_set_observer(memory, observer);
    return mem_snapshot_for_short_run(memory);
}

void mem_drop_redo(GuestMemory *memory, MemoryRedo *redo)
{
    for (size_t i = 0; i < arrlenu(redo->mapped); i++)
        backing_release(&redo->mapped[i]);
    give_back(memory, redo->pages, arrlenu(redo->pages));
    arrfree(redo->kept);
    arrfree(redo->mapped);
    arrfree(redo->pages);
    free(redo);
}
