/* Changes to the map. */
#include "core/memory/internal.h"

#include "core/base/containers.h"
#include "core/memory/snapshot.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/*
 * Without a reserved range, inaccessible mappings from this size on get host memory on first use.
 */
enum {
    LAZY_SIZE = 16 << 20
};

typedef struct InternedName {
    char *key;
} InternedName;

GuestMemory *mem_create(MemoryOptions options)
{
    GuestMemory *memory = NEW(GuestMemory);
    memory->floor = options.maps_first_page ? 0 : GUEST_PAGE_SIZE;
    memory->limit = 1ULL << options.address_bits;
    mem_ignore_tags(memory, false);
    sh_new_arena(memory->names);
    if (options.allows_direct)
        segments_reserve(memory, options.maps_first_page ? 0 : options.lowest ?: UINT64_MAX);
    host_fault_install();
    return memory;
}

void mem_destroy(GuestMemory *memory)
{
    if (!memory)
        return;
    while (memory->snapshot)
        mem_drop_snapshot(memory, memory->snapshot);
    while (RB_ROOT(&memory->areas)) {
        Area area = area_extract(memory, RB_ROOT(&memory->areas));
        backing_release(memory, &area);
    }
    segments_release(memory);
    arrfree(memory->parked);
    page_flags_free(memory);
    page_list_clear(&memory->copies);
    dormant_code_free(memory);
    page_pool_free(&memory->pool);
    shfree(memory->names);
    free(memory);
}

static const char *intern(GuestMemory *memory, const char *name)
{
    if (!name)
        return NULL;
    if (shgeti(memory->names, name) < 0)
        shputs(memory->names, (InternedName){(char *)name});
    return shgetp(memory->names, name)->key;
}

static Permissions with_implied(Permissions permissions)
{
    permissions &= permissions & ACCESS_FETCH ? PERM_RWX | PERM_GUARDED : PERM_RWX;
    return permissions ? permissions | PERM_R : PERM_NONE;
}

static int check_range(const GuestMemory *memory, GuestAddr start, uint64_t size)
{
    if ((start | size) % GUEST_PAGE_SIZE)
        return -EINVAL;
    return start > memory->limit || size > memory->limit - start ? -ENOMEM : 0;
}

static int check_destination(const GuestMemory *memory, GuestAddr start, uint64_t size)
{
    int error = size ? check_range(memory, start, size) : -EINVAL;
    return !error && start < memory->floor ? -EPERM : error;
}

/* Whether the range is valid, and has neither holes nor guards. */
static int check_mapped(const GuestMemory *memory, GuestAddr start, uint64_t size)
{
    int error = check_range(memory, start, size);
    return !error && mem_accessible(memory, start, size, 0) < size ? -ENOMEM : error;
}

static Area new_area(GuestMemory *memory, const Region *region)
{
    Area area = {.region = *region, .origin = ++memory->origins};
    area.region.name = intern(memory, region->name);
    area.region.permissions =
        region->kind == REGION_GUARD ? PERM_NONE : with_implied(region->permissions);
    return area;
}

/* Forgets the areas in the range. In direct mode, the caller sees to the host's pages. */
static void remove_areas(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    areas_isolate(memory, start, end);
    for (Area *area; (area = area_first(memory, start, end));) {
        Area removed = area_extract(memory, area);
        backing_release(memory, &removed);
    }
}

int layout_place(GuestMemory *memory, Area *area)
{
    GuestAddr start = area->region.start;
    GuestAddr end = area->region.end;
    pages_before_remap(memory, start, end);
    snapshot_take_areas(memory, start, end);
    snapshot_note_new(memory, area);
    int error = backing_install_lazily(memory, area);
    if (error && backing_clear(memory, start, end))
        return error;
    remove_areas(memory, start, end);
    if (error)
        return error;
    bool shared = area->region.shared;
    memory->has_shared |= shared && !area->read_only;
    area_insert(memory, area);
    for (GuestAddr at = start; (at = end_in_segment(at, end)) < end;)
        areas_isolate(memory, at, at);
    /* The engine looks for shared regions, whose atomics must be the host's. */
    if (shared && memory->listener.pages_changed)
        memory->listener.pages_changed(memory->listener.context, start, end);
    return 0;
}

static int map_area(GuestMemory *memory, Area *area, int fd)
{
    const Region *region = &area->region;
    bool lazy = region->permissions == PERM_NONE && area_size(area) >= LAZY_SIZE;
    int error = 0;
    if (fd != -1 || region->shared || !(memory->direct || lazy))
        error = backing_create(area, fd);
    return error ? error : layout_place(memory, area);
}

int mem_map(GuestMemory *memory, const Region *region, int fd)
{
    int error = check_destination(memory, region->start, region->end - region->start);
    if (error)
        return error;
    if (fd != -1 && region->file_offset % GUEST_PAGE_SIZE)
        return -EINVAL;
    if (!mem_can_add_mapping(memory))
        return -ENOMEM;
    Area area = new_area(memory, region);
    error = map_area(memory, &area, fd);
    if (!error)
        observe(memory, (MemoryChange){CHANGE_MAP, *region, .fd = fd});
    return error;
}

int layout_unmap(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    if (!area_first(memory, start, end))
        return 0;
    pages_before_remap(memory, start, end);
    snapshot_take_areas(memory, start, end);
    /* The areas that a snapshot has taken have left nothing behind. */
    int error = memory->direct && area_first(memory, start, end)
                    ? backing_clear(memory, max_u64(start, memory->floor), end)
                    : 0;
    if (!error)
        remove_areas(memory, start, end);
    return error;
}

int mem_unmap(GuestMemory *memory, GuestAddr start, uint64_t size)
{
    if (size == 0 || check_range(memory, start, size))
        return -EINVAL;
    mem_note_use(memory, 0, start, size);
    int error = layout_unmap(memory, start, start + size);
    if (!error)
        observe(memory, (MemoryChange){CHANGE_UNMAP, .region = {start, .end = start + size}});
    return error;
}

static int protect_area(GuestMemory *memory, Area *area, Permissions permissions)
{
    Region *region = &area->region;
    Permissions before = region->permissions;
    if (permissions == before)
        return 0;
    if (area->read_only && permissions & ACCESS_WRITE)
        return -EACCES;
    int error = backing_ensure(memory, area);
    if (error)
        return error;
    pages_before_remap(memory, region->start, region->end);
    snapshot_before_protect(memory, area);
    region->permissions = permissions;
    error = pages_protect(memory, area, region->start, region->end);
    if (error) {
        region->permissions = before;
        pages_protect(memory, area, region->start, region->end);
    } else {
        observe(memory, (MemoryChange){CHANGE_PROTECT, .region = *region});
    }
    return error;
}

int mem_protect(GuestMemory *memory, GuestAddr start, uint64_t size, Permissions permissions)
{
    int error = check_mapped(memory, start, size);
    if (error || size == 0)
        return error;
    GuestAddr end = start + size;
    for (Area *area = areas_isolate(memory, start, end); area && !error;
         area = area_next(area, end))
        error = protect_area(memory, area, with_implied(permissions));
    areas_join(memory, start, end);
    return error;
}

int mem_change_tag(GuestMemory *memory, GuestAddr start, uint64_t size, uint32_t cleared,
                   uint32_t set)
{
    int error = check_mapped(memory, start, size);
    if (error || size == 0)
        return error;
    GuestAddr end = start + size;
    for (Area *area = areas_isolate(memory, start, end); area; area = area_next(area, end)) {
        uint32_t tag = (area->region.tag & ~cleared) | set;
        if (tag == area->region.tag)
            continue;
        snapshot_before_protect(memory, area);
        area->region.tag = tag;
        observe(memory, (MemoryChange){CHANGE_PROTECT, .region = area->region});
    }
    areas_join(memory, start, end);
    return 0;
}

/* The two ranges do not overlap. */
static int move_areas(GuestMemory *memory, GuestAddr start, GuestAddr end, GuestAddr to)
{
    pages_before_remap(memory, start, end);
    areas_isolate(memory, start, end);
    int error = 0;
    for (Area *area; !error && (area = area_first(memory, start, end));) {
        snapshot_before_move(memory, area);
        if (memory->direct && (error = backing_evict(memory, area)))
            break;
        Area moved = area_extract(memory, area);
        moved.region.start += to - start;
        moved.region.end += to - start;
        error = layout_place(memory, &moved);
    }
    return error;
}

/* Maps `size` bytes at `at` as the continuation of what ends at `end`. */
static int map_tail(GuestMemory *memory, GuestAddr end, GuestAddr at, uint64_t size)
{
    areas_isolate(memory, end, end);
    const Area *last = area_at(memory, end - 1);
    Area tail = *last;
    tail.backing = NULL;
    tail.region.file_offset += area_size(last);
    tail.region.start = at;
    tail.region.end = at + size;
    if (!tail.file_backed && !tail.region.shared)
        return map_area(memory, &tail, -1);
    int error = backing_extend(memory, last, &tail);
    return error ? error : layout_place(memory, &tail);
}

int mem_remap(GuestMemory *memory, GuestAddr start, uint64_t size, GuestAddr new_start,
              uint64_t new_size)
{
    int error = size ? check_destination(memory, new_start, new_size) : -EINVAL;
    if (!error && (error = check_mapped(memory, start, size)) == -ENOMEM)
        error = -EFAULT;
    if (error)
        return error;
    bool moves = new_start != start;
    if (moves && new_start < start + size && start < new_start + new_size)
        return -EINVAL;
    if (!moves && area_first(memory, start + size, start + new_size))
        return -ENOMEM;

    if (new_size < size)
        error = layout_unmap(memory, start + new_size, start + size);
    else if (new_size > size)
        error = map_tail(memory, start + size, new_start + size, new_size - size);
    if (!error && moves)
        error = move_areas(memory, start, start + min_u64(size, new_size), new_start);
    areas_join(memory, new_start, new_start + new_size);
    if (!error)
        observe(memory, (MemoryChange){CHANGE_REMAP,
                                       {.start = new_start, .end = new_start + new_size},
                                       .source = start,
                                       .source_size = size,
                                       .from_file =
                                           area_at(memory, new_start + new_size - 1)->file_backed});
    return error;
}

/* Only a shared host mapping can have a second view, so this replaces a private one by a copy. */
static int make_shared(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    const Area *source = areas_isolate(memory, start, end);
    Area copy = new_area(memory, &source->region);
    copy.region.shared = true;
    int error = backing_create(&copy, -1);
    if (error)
        return error;
    for (GuestAddr page = start; page < end; page += GUEST_PAGE_SIZE) {
        static const uint8_t zeroes[GUEST_PAGE_SIZE];
        uint8_t bytes[GUEST_PAGE_SIZE];
        if (mem_peek(memory, page, bytes, sizeof bytes) && memcmp(bytes, zeroes, sizeof bytes) != 0)
            memcpy(area_host(memory, &copy, page), bytes, sizeof bytes);
    }
    return layout_place(memory, &copy);
}

int mem_alias(GuestMemory *memory, const Region *region, GuestAddr source)
{
    uint64_t size = region->end - region->start;
    int error = check_destination(memory, region->start, size);
    if (!error && (error = check_mapped(memory, source, size)) == -ENOMEM)
        error = -EFAULT;
    if (error)
        return error;
    if (source < region->end && region->start < source + size)
        return -EINVAL;

    const Area whole = new_area(memory, region);
    for (uint64_t done = 0; !error && done < size;) {
        GuestAddr from = source + done;
        const Area *area = area_at(memory, from);
        uint64_t step = min_u64(size - done, area->region.end - from);
        if (area->read_only && whole.region.permissions & ACCESS_WRITE)
            return -EACCES;
        if (!area->region.shared && (error = make_shared(memory, from, from + step)))
            break;
        snapshot_before_alias(memory, area_at(memory, from), from, from + step);
        Area view = whole;
        view.region.shared = true;
        view.region.start += done;
        view.region.end = view.region.start + step;
        view.region.file_offset += done;
        view.origin = ++memory->origins;
        error = backing_share(memory, area_at(memory, from), from, &view);
        if (!error)
            error = layout_place(memory, &view);
        done += step;
    }
    if (!error)
        observe(memory, (MemoryChange){CHANGE_ALIAS, *region, .source = source});
    return error;
}

int mem_discard(GuestMemory *memory, GuestAddr start, uint64_t size)
{
    int error = check_range(memory, start, size);
    if (error)
        return error;
    GuestAddr end = start + size;
    for (Area *area = area_first(memory, start, end); area; area = area_next(area, end)) {
        if (area->region.shared || area->region.kind == REGION_GUARD)
            continue;
        GuestAddr from = max_u64(start, area->region.start);
        GuestAddr to = min_u64(end, area->region.end);
        snapshot_before_discard(memory, area, from, to);
        pages_clear_code(memory, from, to, true);
        if ((error = backing_discard(memory, area, from, to)))
            return error;
        observe(memory, (MemoryChange){CHANGE_DISCARD, .region = {from, .end = to}});
    }
    return check_mapped(memory, start, size);
}

int mem_sync(GuestMemory *memory, GuestAddr start, uint64_t size, int flags)
{
    int error = check_range(memory, start, size);
    if (error)
        return error;
    GuestAddr end = start + size;
    for (Area *area = area_first(memory, start, end); area; area = area_next(area, end)) {
        if (area->region.shared && area->file_backed &&
            (error = backing_sync(memory, area, max_u64(start, area->region.start),
                                  min_u64(end, area->region.end), flags)))
            return error;
    }
    return check_mapped(memory, start, size);
}
