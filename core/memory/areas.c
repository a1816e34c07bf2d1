/* The regions, in a red-black tree that also knows each subtree's widest gap. */
struct Area;
static void summarise(struct Area *area);
#define RB_AUGMENT(area) summarise(area)

#include "core/memory/internal.h"

#include "core/base/alloc.h"

#include <stdlib.h>
#include <string.h>

static int compare(const Area *a, const Area *b)
{
    return (a->region.start > b->region.start) - (a->region.start < b->region.start);
}

// NOLINTNEXTLINE
RB_GENERATE_INTERNAL(AreaTree, Area, link, compare, __attribute__((unused)) static)

/* Goes all the way to the root, which not every version of tree.h does by itself. */
static void summarise(Area *area)
{
    for (; area; area = RB_PARENT(area, link)) {
        const Area *left = RB_LEFT(area, link);
        const Area *right = RB_RIGHT(area, link);
        area->subtree_start = left ? left->subtree_start : area->region.start;
        area->subtree_end = right ? right->subtree_end : area->region.end;
        uint64_t below =
            left ? max_u64(left->subtree_gap, area->region.start - left->subtree_end) : 0;
        uint64_t above =
            right ? max_u64(right->subtree_gap, right->subtree_start - area->region.end) : 0;
        area->subtree_gap = max_u64(below, above);
    }
}

Area *area_at_or_after(const GuestMemory *memory, GuestAddr address)
{
    Area *found = NULL;
    for (Area *area = RB_ROOT(&memory->areas); area;) {
        if (address >= area->region.end) {
            area = RB_RIGHT(area, link);
        } else if (address >= area->region.start) {
            return area;
        } else {
            found = area;
            area = RB_LEFT(area, link);
        }
    }
    return found;
}

Area *area_search(GuestMemory *memory, GuestAddr address)
{
    Area *area = area_at_or_after(memory, address);
    if (!area || area->region.start > address)
        return NULL;
    memory->recent[address / GUEST_PAGE_SIZE % AREA_CACHE_SIZE] = area;
    return area;
}

Area *area_first(const GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    Area *area = area_at_or_after(memory, start);
    return area && start < end && area->region.start < end ? area : NULL;
}

Area *area_next(Area *area, GuestAddr end)
{
    Area *next = RB_NEXT(AreaTree, NULL, area);
    return next && next->region.start < end ? next : NULL;
}

Area *area_insert(GuestMemory *memory, const Area *area)
{
    Area *copy = NEW(Area);
    *copy = *area;
    copy->subtree_start = copy->region.start;
    copy->subtree_end = copy->region.end;
    copy->subtree_gap = 0;
    RB_INSERT(AreaTree, &memory->areas, copy);
    summarise(copy);
    return copy;
}

Area area_extract(GuestMemory *memory, Area *area)
{
    RB_REMOVE(AreaTree, &memory->areas, area);
    memset(memory->recent, 0, sizeof memory->recent);
    Area copy = *area;
    free(area);
    return copy;
}

static void split(GuestMemory *memory, GuestAddr address)
{
    Area *lower = area_at(memory, address);
    if (!lower || lower->region.start == address)
        return;
    backing_arrive(memory, lower);
    Area upper = *lower;
    uint64_t distance = address - lower->region.start;
    upper.region.start = address;
    upper.region.file_offset += distance;
    upper.backing_offset += distance;
    if (upper.backing)
        upper.backing->users++;
    lower->region.end = address;
    summarise(lower);
    area_insert(memory, &upper);
}

Area *areas_isolate(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    split(memory, start);
    split(memory, end);
    return area_first(memory, start, end);
}

static bool continues(const Area *lower, const Area *upper)
{
    const Region *a = &lower->region;
    const Region *b = &upper->region;
    return a->end == b->start && b->start % SEGMENT_SIZE != 0 && lower->origin == upper->origin &&
           lower->born == upper->born && a->permissions == b->permissions && a->kind == b->kind &&
           a->name == b->name && a->tag == b->tag && a->shared == b->shared &&
           a->file_offset + area_size(lower) == b->file_offset &&
           lower->file_backed == upper->file_backed && lower->backing == upper->backing &&
           (!lower->backing || lower->backing_offset + area_size(lower) == upper->backing_offset);
}

void areas_join(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    Area *area = area_at_or_after(memory, start ? start - 1 : 0);
    for (Area *next; area && (next = area_next(area, end + 1));) {
        if (!continues(area, next)) {
            area = next;
            continue;
        }
        Area upper = area_extract(memory, next);
        if (upper.backing)
            upper.backing->users--;
        area->region.end = upper.region.end;
        summarise(area);
    }
}

const Region *mem_region_at_or_after(const GuestMemory *memory, GuestAddr address)
{
    const Area *area = area_at_or_after(memory, address);
    return area ? &area->region : NULL;
}

const Region *mem_region_at(const GuestMemory *memory, GuestAddr address)
{
    const Region *region = mem_region_at_or_after(memory, address);
    return region && region->start <= address ? region : NULL;
}

/* Within [low, high), which holds no areas but those of this subtree. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the balanced tree
static GuestAddr highest_gap(const Area *area, uint64_t size, GuestAddr low, GuestAddr high)
{
    if (low >= high || high - low < size)
        return 0;
    if (!area)
        return high - size;
    if (area->subtree_gap < size && area->subtree_start < low + size &&
        area->subtree_end > high - size)
        return 0;
    GuestAddr found = highest_gap(RB_RIGHT(area, link), size, max_u64(low, area->region.end), high);
    if (found)
        return found;
    return highest_gap(RB_LEFT(area, link), size, low, min_u64(high, area->region.start));
}

GuestAddr mem_find_free(const GuestMemory *memory, uint64_t size, GuestAddr low, GuestAddr high)
{
    if (size == 0 || size > memory->limit || low > memory->limit)
        return 0;
    return highest_gap(RB_ROOT(&memory->areas), align_up(size, GUEST_PAGE_SIZE),
                       align_up(max_u64(low, memory->floor), GUEST_PAGE_SIZE),
                       align_down(min_u64(high, memory->limit), GUEST_PAGE_SIZE));
}
