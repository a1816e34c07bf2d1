/* Saves each page as it is first written after a snapshot, and puts pages and layout back. */
#include "core/memory/snapshot_state.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    /* Saving a page's neighbours too means fewer faults, and fewer host mappings. */
    FEWEST_PAGES_FOR_CLUSTERS = 64,
    MOST_SINGLE_PAGES = 4096,
    DENSE_NEIGHBOURS = 6,
    MOST_USED_OF_AREA = 512 << 20, /* as a guess, since a larger one is usually a reservation */
    CLUSTER_SIZE = 16 * GUEST_PAGE_SIZE,
    /* In a history, a snapshot that has had so many faults gets clusters, and then large ones. */
    FAULTS_BEFORE_CLUSTERS = 448,
    FAULTS_BEFORE_LARGE_CLUSTERS = 576,
    LARGE_CLUSTER_SIZE = 128 * GUEST_PAGE_SIZE,
    /* A saved page stays writable, as comparing it is far cheaper than a fault, until it idles. */
    RESTORES_PER_SWEEP = 256,
    /* The many pages of one unusual run must not slow hundreds of later ones. */
    PAGES_PER_RESTORE = 32,
    FEW_PAGES = 256, /* which are quicker to save again than to protect */
    MOST_SINGLE_RUNS = 128,
    SAMPLED_PAGES = 64,
    ENTRIES_PER_PAGE = 32, /* of a snapshot's map, with its index and spare room */
};

static const uint8_t zeroes[GUEST_PAGE_SIZE];

/* A page past the end of its file has no contents, and counts as zeroes. */
static const uint8_t *contents(GuestMemory *memory, const Area *area, GuestAddr page,
                               uint8_t buffer[GUEST_PAGE_SIZE])
{
    if (area->region.permissions && !area->file_backed)
        return area_bytes(memory, area, page, GUEST_PAGE_SIZE);
    return mem_peek(memory, page, buffer, GUEST_PAGE_SIZE) ? buffer : zeroes;
}

bool saved_page_differs(GuestMemory *memory, const Area *area, const SavedPage *saved)
{
    uint8_t buffer[GUEST_PAGE_SIZE];
    return memcmp(contents(memory, area, saved->address, buffer),
                  saved->bytes ? saved->bytes : zeroes, GUEST_PAGE_SIZE) != 0;
}

SavedPage saved_page_from(GuestMemory *memory, const Area *area, GuestAddr page)
{
    uint8_t buffer[GUEST_PAGE_SIZE];
    const uint8_t *bytes = contents(memory, area, page, buffer);
    SavedPage saved = {.address = page, .born = area->born, .shared = area->region.shared};
    memory->pages_ever_saved++;
    if (memcmp(bytes, zeroes, GUEST_PAGE_SIZE) != 0)
        saved.bytes = memcpy(page_pool_take(&memory->pool), bytes, GUEST_PAGE_SIZE);
    return saved;
}

/* False if the page had those contents already. */
static bool saved_page_put_back(GuestMemory *memory, const SavedPage *saved)
{
    memory->pages_ever_moved++;
    if (!saved_page_differs(memory, area_at(memory, saved->address), saved))
        return false;
    /* It fails only if a file has shrunk, which is not ours to undo. */
    const bool written =
        mem_poke(memory, saved->address, saved->bytes ? saved->bytes : zeroes, GUEST_PAGE_SIZE);
    (void)written;
    return true;
}

static void save_page(GuestMemory *memory, const Area *area, GuestAddr page)
{
    MemorySnapshot *snapshot = memory->snapshot;
    SavedPage *held = page_list_find(&snapshot->pages, page);
    if (held) {
        held->is_same = false;
        return;
    }
    SavedPage *copy = page_copy_at(memory, page);
    SavedPage saved = copy ? page_copy_take(memory, copy) : saved_page_from(memory, area, page);
    page_list_add(&snapshot->pages, saved);
    if (snapshot->alarm && page_list_count(&snapshot->pages) == snapshot->alarm_pages + 1)
        snapshot->alarm(snapshot->alarm_context);
}

void mem_snapshot_set_alarm(MemorySnapshot *snapshot, size_t pages, void (*alarm)(void *context),
                            void *context)
{
    snapshot->alarm_pages = pages;
    snapshot->alarm = alarm;
    snapshot->alarm_context = context;
}

/* It pays where the program writes densely, which the pages around this one show. */
static bool should_save_cluster(const GuestMemory *memory, GuestAddr page)
{
    const size_t count = page_list_count(&memory->snapshot->pages);
    if (count < FEWEST_PAGES_FOR_CLUSTERS || count >= MOST_SINGLE_PAGES)
        return count >= MOST_SINGLE_PAGES;
    unsigned neighbours = 0;
    for (uint64_t distance = GUEST_PAGE_SIZE; distance <= CLUSTER_SIZE / 2;
         distance += GUEST_PAGE_SIZE)
        neighbours += !!(page_flags(memory, page - distance) & PAGE_IS_SAVED) +
                      !!(page_flags(memory, page + distance) & PAGE_IS_SAVED);
    return neighbours >= DENSE_NEIGHBOURS;
}

/* A lone snapshot is restored again and again, so each page that it need not hold costs it more. */
static uint64_t unit_to_save(GuestMemory *memory, GuestAddr page)
{
    /* Its neighbours probably have copies too, which makes them nearly free. */
    if (memory->expected_run >= SHORTEST_RUN_FOR_CLUSTERS && page_copy_at(memory, page))
        return pages_next_fill_unit(memory);
    const bool may_be_long =
        memory->snapshot->earlier &&
        (!memory->expected_run || memory->expected_run >= SHORTEST_RUN_FOR_NEW_CLUSTERS);
    const size_t faults = may_be_long ? memory->snapshot->faults++ : 0;
    if (faults >= FAULTS_BEFORE_LARGE_CLUSTERS)
        return LARGE_CLUSTER_SIZE;
    return faults >= FAULTS_BEFORE_CLUSTERS || should_save_cluster(memory, page) ? CLUSTER_SIZE
                                                                                 : GUEST_PAGE_SIZE;
}

void snapshot_save_pages(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end)
{
    if (!area_is_tracked(memory, area))
        return;
    start = page_next_unsaved(memory, align_down(start, GUEST_PAGE_SIZE), end);
    if (start >= end)
        return;
    const uint64_t unit = unit_to_save(memory, start);
    start = max_u64(align_down(start, unit), area->region.start);
    end = min_u64(align_up(end, unit), area->region.end);
    pages_fill_openly(memory, area, start, end);
    for (GuestAddr page = start; page < end; page += GUEST_PAGE_SIZE)
        save_page(memory, area, page);
    for (GuestAddr page = start; page < end; page += GUEST_PAGE_SIZE)
        page_set_flags(memory, page, page_flags(memory, page) | PAGE_IS_SAVED);
    must(pages_protect(memory, area, start, end));
}

void snapshot_include_new(MemorySnapshot *snapshot, GuestAddr start, GuestAddr end)
{
    snapshot->new_start = min_u64(snapshot->new_start, start);
    snapshot->new_end = max_u64(snapshot->new_end, end);
}

static void forget_discards(MemorySnapshot *snapshot)
{
    memset(snapshot->discards, 0, sizeof snapshot->discards);
}

/* Pages of zeroes stay as they are. Each thread that ends discards thousands, and a reservation has
 * millions. */
void snapshot_before_discard(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end)
{
    MemorySnapshot *snapshot = memory->snapshot;
    if (!area_is_tracked(memory, area) || area->file_backed || end - start <= LARGE_CLUSTER_SIZE)
        return snapshot_save_pages(memory, area, start, end);
    for (size_t i = 0; i < KNOWN_DISCARDS; i++) {
        if (snapshot->discards[i].start <= start && end <= snapshot->discards[i].end)
            return;
    }
    for (GuestAddr page = start; (page = page_next_unsaved(memory, page, end)) < end;) {
        page += area_untouched(memory, area, page, end - page);
        for (const GuestAddr stop = min_u64(page + LARGE_CLUSTER_SIZE, end); page < stop;
             page += GUEST_PAGE_SIZE) {
            if (saved_page_differs(memory, area, &(SavedPage){.address = page}))
                snapshot_save_pages(memory, area, page, page + 1);
        }
    }
    snapshot_include_new(snapshot, start, end);
    snapshot->discards[snapshot->next_discard++ % KNOWN_DISCARDS] =
        (struct KnownDiscard){start, end};
}

static bool is_shared_for_writing(const Area *area)
{
    return area->region.shared && !area->read_only;
}

void snapshot_note_new(GuestMemory *memory, Area *area)
{
    area->born = memory->serial;
    if (!memory->snapshot)
        return;
    snapshot_include_new(memory->snapshot, area->region.start, area->region.end);
    memory->snapshot->changes_sharing |= is_shared_for_writing(area) && area->file_backed;
}

void snapshot_before_alias(GuestMemory *memory, const Area *area, GuestAddr start, GuestAddr end)
{
    /* It does not hear of writes through the new view. */
    snapshot_save_pages(memory, area, start, end);
    if (area_is_tracked(memory, area))
        memory->snapshot->changes_sharing = true;
}

static void keep_removed(GuestMemory *memory, Area area)
{
    arrput(memory->snapshot->former, ((FormerArea){area, .removed = true}));
    memory->snapshot->changes_sharing |= is_shared_for_writing(&area);
}

/* Only a range's first permissions matter, and a program may change them without end. */
static void keep_former(MemorySnapshot *snapshot, const FormerArea *former)
{
    ProtectedRange range = {{former->area.region.start, former->area.region.end}};
    if (!former->removed) {
        if (hmgeti(snapshot->protected_ranges, range.key) >= 0)
            return;
        hmputs(snapshot->protected_ranges, range);
    }
    arrput(snapshot->former, *former);
}

void snapshot_before_protect(GuestMemory *memory, const Area *area)
{
    if (area_is_tracked(memory, area))
        keep_former(memory->snapshot, &(FormerArea){*area, .removed = false});
}

void snapshot_take_areas(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    if (!memory->snapshot)
        return;
    for (Area *area = areas_isolate(memory, start, end), *next; area; area = next) {
        next = area_next(area, end);
        if (!area_is_tracked(memory, area))
            continue;
        if (memory->direct)
            must(backing_evict(memory, area));
        keep_removed(memory, area_extract(memory, area));
    }
}

void snapshot_before_move(GuestMemory *memory, const Area *area)
{
    if (!area_is_tracked(memory, area))
        return;
    snapshot_save_pages(memory, area, area->region.start, area->region.end);
    Area stand_in = *area;
    stand_in.backing = NULL;
    stand_in.file_backed = false;
    if (area->region.shared)
        must(backing_share(memory, area, area->region.start, &stand_in));
    else if (!memory->direct)
        must(backing_create(&stand_in, -1));
    keep_removed(memory, stand_in);
}

/* Brings the host's protection up to date, for writable areas from this serial on. */
static void protect_areas(GuestMemory *memory, uint64_t born_from)
{
    for (Area *area = area_at_or_after(memory, 0); area; area = area_next(area, UINT64_MAX))
        if (area->born >= born_from && area->region.permissions & ACCESS_WRITE)
            must(pages_protect(memory, area, area->region.start, area->region.end));
}

/* Pages that are no longer saved. Neighbours get their protection back in one host call. */
typedef struct UnsavedRun {
    GuestAddr start, end;
    size_t count; /* of runs so far */
} UnsavedRun;

static void protect_run(GuestMemory *memory, UnsavedRun run)
{
    for (Area *area = run.end && !memory->is_unsettled ? area_first(memory, run.start, run.end)
                                                       : NULL;
         area; area = area_next(area, run.end)) {
        if (pages_protect(memory, area, max_u64(run.start, area->region.start),
                          min_u64(run.end, area->region.end)))
            out_of_host_mappings();
    }
}

/* Many runs in no order mostly lie side by side, so it is quicker to go through the areas. */
static void protect_rest(GuestMemory *memory, UnsavedRun run)
{
    if (run.count <= MOST_SINGLE_RUNS)
        protect_run(memory, run);
    else if (!memory->is_unsettled)
        protect_areas(memory, 0);
}

static void clear_saved_flag(GuestMemory *memory, GuestAddr page, UnsavedRun *run)
{
    const unsigned flags = page_flags(memory, page);
    if (!(flags & PAGE_IS_SAVED))
        return;
    if (page != run->end) {
        if (run->count++ < MOST_SINGLE_RUNS)
            protect_run(memory, *run);
        run->start = page;
    }
    page_set_flags(memory, page, flags & ~PAGE_IS_SAVED);
    run->end = page + GUEST_PAGE_SIZE;
}

void snapshot_protect_pages(GuestMemory *memory, const MemorySnapshot *snapshot)
{
    UnsavedRun run = {0};
    for (size_t i = 0; i < page_list_count(&snapshot->pages); i++)
        clear_saved_flag(memory, snapshot->pages.all[i].address, &run);
    protect_rest(memory, run);
}

/* Chooses the snapshot that hears of changes, which may be NULL, and protects pages to suit. */
static void set_latest(GuestMemory *memory, MemorySnapshot *snapshot)
{
    uint64_t serial = snapshot ? snapshot->serial : 0;
    uint64_t affected_from = min_u64(memory->serial, serial);
    memory->snapshot = snapshot;
    memory->serial = serial;
    if (!memory->is_unsettled)
        protect_areas(memory, affected_from);
}

static MemorySnapshot *add_snapshot(GuestMemory *memory, bool saves_busy_pages)
{
    MemorySnapshot *earlier = memory->snapshot;
    MemorySnapshot *snapshot = NEW(MemorySnapshot);
    memory->serials++;
    *snapshot =
        (MemorySnapshot){memory->serials, memory->serials, earlier, .new_start = UINT64_MAX};
    set_latest(memory, snapshot);
    if (!earlier)
        return snapshot;
    earlier->later = snapshot;
    forget_discards(earlier);
    UnsavedRun run = {0};
    for (size_t i = 0; i < page_list_count(&earlier->pages); i++) {
        const SavedPage *saved = &earlier->pages.all[i];
        const Area *area = saves_busy_pages ? area_at(memory, saved->address) : NULL;
        if (area && saved_page_differs(memory, area, saved))
            save_page(memory, area, saved->address);
        else
            clear_saved_flag(memory, saved->address, &run);
    }
    protect_rest(memory, run);
    return snapshot;
}

MemorySnapshot *mem_snapshot(GuestMemory *memory)
{
    return add_snapshot(memory, true);
}

MemorySnapshot *mem_snapshot_for_short_run(GuestMemory *memory)
{
    const MemorySnapshot *latest = memory->snapshot;
    return add_snapshot(memory, !memory->is_unsettled && latest &&
                                    page_list_count(&latest->pages) <= FEW_PAGES);
}

void mem_drop_snapshot(GuestMemory *memory, MemorySnapshot *snapshot)
{
    /* The earlier snapshot inherits what concerns the areas that it knew. */
    MemorySnapshot *heir = snapshot->earlier;
    uint64_t serial = heir ? heir->serial : 0;
    if (snapshot->later) {
        snapshot->later->earlier = heir;
    } else {
        page_copies_drop(memory, 0, memory->limit);
        set_latest(memory, heir);
    }
    if (heir) {
        heir->later = snapshot->later;
        snapshot_include_new(heir, snapshot->new_start, snapshot->new_end);
        heir->changes_sharing |= snapshot->changes_sharing;
    }

    UnsavedRun run = {0};
    for (size_t i = 0; i < page_list_count(&snapshot->pages); i++) {
        SavedPage saved = snapshot->pages.all[i];
        bool known = heir && saved.born < serial;
        SavedPage *held = heir ? page_list_find(&heir->pages, saved.address) : NULL;
        if (held)
            held->is_same = false;
        if (known && !held)
            page_list_add(&heir->pages, saved);
        else
            page_pool_give(&memory->pool, saved.bytes);
        if (!known && !snapshot->later)
            clear_saved_flag(memory, saved.address, &run);
    }
    protect_rest(memory, run);
    for (size_t i = 0; i < arrlenu(snapshot->former); i++) {
        FormerArea *former = &snapshot->former[i];
        if (heir && former->area.born < serial)
            keep_former(heir, former);
        else if (former->removed)
            backing_release(memory, &former->area);
    }
    page_list_clear(&snapshot->pages);
    arrfree(snapshot->former);
    hmfree(snapshot->protected_ranges);
    free(snapshot);
}

void snapshot_restore_layout(GuestMemory *memory, MemorySnapshot *snapshot)
{
    GuestAddr end = snapshot->new_end;
    for (Area *area = area_first(memory, snapshot->new_start, end), *next; area; area = next) {
        next = area_next(area, end);
        if (!area_is_tracked(memory, area))
            must(layout_unmap(memory, area->region.start, area->region.end));
    }
    snapshot->new_start = UINT64_MAX;
    snapshot->new_end = 0;
    forget_discards(snapshot);

    for (size_t i = arrlenu(snapshot->former); i-- > 0;) {
        FormerArea former = snapshot->former[i];
        const Region *region = &former.area.region;
        if (former.removed) {
            memory->layout_has_changed = true;
            must(backing_install_lazily(memory, &former.area));
            must(pages_protect(memory, area_insert(memory, &former.area), region->start,
                               region->end));
            areas_join(memory, region->start, region->end);
        } else {
            must(mem_protect(memory, region->start, area_size(&former.area), region->permissions));
            must(mem_change_tag(memory, region->start, area_size(&former.area), ~0U, region->tag));
        }
    }
    arrfree(snapshot->former);
    hmfree(snapshot->protected_ranges);
    snapshot->changes_sharing = false;
}

static void sweep_idle_pages(GuestMemory *memory, MemorySnapshot *snapshot)
{
    PageList kept = {0};
    UnsavedRun run = {0};
    for (size_t i = 0; i < page_list_count(&snapshot->pages); i++) {
        SavedPage saved = snapshot->pages.all[i];
        if (saved.busy || area_at(memory, saved.address)->region.shared) {
            saved.busy = false;
            page_list_add(&kept, saved);
        } else {
            clear_saved_flag(memory, saved.address, &run);
            page_pool_give(&memory->pool, saved.bytes);
        }
    }
    protect_rest(memory, run);
    page_list_clear(&snapshot->pages);
    snapshot->pages = kept;
}

void mem_restore(GuestMemory *memory, MemorySnapshot *snapshot)
{
    MemoryObserver observer = mem_set_observer(memory, (MemoryObserver){0});
    for (MemorySnapshot *later = snapshot->later, *next; later; later = next) {
        next = later->later;
        mem_drop_snapshot(memory, later);
    }
    snapshot_restore_layout(memory, snapshot);
    size_t idle = page_list_count(&snapshot->pages);
    for (size_t i = page_list_count(&snapshot->pages); i-- > 0;) {
        if (saved_page_put_back(memory, &snapshot->pages.all[i])) {
            snapshot->pages.all[i].busy = true;
            idle--;
        }
    }
    snapshot->restores += 1 + min_u64(idle / PAGES_PER_RESTORE, RESTORES_PER_SWEEP / 4);
    if (snapshot->restores >= RESTORES_PER_SWEEP) {
        snapshot->restores = 0;
        sweep_idle_pages(memory, snapshot);
    }
    mem_set_observer(memory, observer);
}

size_t mem_snapshot_pages(const MemorySnapshot *snapshot)
{
    return page_list_count(&snapshot->pages);
}

size_t mem_snapshot_spared_pages(const MemorySnapshot *snapshot)
{
    size_t zero_pages = 0;
    for (size_t i = 0; i < page_list_count(&snapshot->pages); i++)
        zero_pages += !snapshot->pages.all[i].bytes;
    return zero_pages - zero_pages / ENTRIES_PER_PAGE;
}

size_t mem_snapshot_unmapped_pages(MemorySnapshot *snapshot)
{
    size_t pages = 0;
    for (size_t i = 0; i < arrlenu(snapshot->former); i++) {
        FormerArea *former = &snapshot->former[i];
        if (former->removed && !former->counted)
            former->resident_pages = backing_resident_pages(&former->area);
        former->counted = true;
        pages += former->resident_pages;
    }
    return pages;
}

size_t mem_pages_since_snapshot(const GuestMemory *memory)
{
    uint64_t bytes = 0;
    for (Area *area = area_at_or_after(memory, 0); area; area = area_next(area, UINT64_MAX)) {
        if (!area_is_tracked(memory, area) && area->region.permissions & ACCESS_WRITE)
            bytes += min_u64(area_size(area), MOST_USED_OF_AREA);
    }
    return bytes / GUEST_PAGE_SIZE;
}

size_t mem_estimate_changed_pages(GuestMemory *memory)
{
    const size_t count = memory->snapshot ? page_list_count(&memory->snapshot->pages) : 0;
    const size_t stride = count / SAMPLED_PAGES | 1;
    size_t changed = 0;
    for (size_t i = 0; i < count; i += stride) {
        const SavedPage *saved = &memory->snapshot->pages.all[i];
        const Area *area = area_at(memory, saved->address);
        changed += area && area_is_tracked(memory, area) && saved_page_differs(memory, area, saved);
    }
    return changed * stride;
}

uint64_t mem_pages_ever_saved(const GuestMemory *memory)
{
    return memory->pages_ever_saved;
}

uint64_t mem_pages_ever_moved(const GuestMemory *memory)
{
    return memory->pages_ever_moved;
}

bool mem_snapshot_may_have_written(MemorySnapshot *snapshot, GuestAddr start, GuestAddr end)
{
    if (start < snapshot->new_end && snapshot->new_start < end)
        return true;
    for (size_t i = 0; i < arrlenu(snapshot->former); i++) {
        const FormerArea *former = &snapshot->former[i];
        if (former->removed && start < former->area.region.end && former->area.region.start < end)
            return true;
    }
    for (size_t i = 0; i < page_list_count(&snapshot->pages); i++)
        if (snapshot->pages.all[i].address < end &&
            start < snapshot->pages.all[i].address + GUEST_PAGE_SIZE)
            return true;
    return false;
}

const Region *mem_shared_with_host(const GuestMemory *memory, bool forked)
{
    for (Area *area = area_at_or_after(memory, 0); area; area = area_next(area, UINT64_MAX))
        if (area->region.shared && !area->read_only && (forked || area->file_backed))
            return &area->region;
    return NULL;
}

bool mem_has_ever_shared(const GuestMemory *memory)
{
    return memory->has_shared;
}
