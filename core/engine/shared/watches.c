/* Keeps the watched ranges sorted, and the filter in step with them. */
#include "core/engine/shared/watches.h"

#include "core/base/alloc.h"
#include "core/base/containers.h"

#include <string.h>

static const Access kinds[] = {ACCESS_READ, ACCESS_WRITE};

static struct {
    WatchedRange *ranges[COUNT_OF(kinds)]; /* sorted, and joined where they touch */
    unsigned accesses;
    uint8_t *filter; /* made when it is first needed */
} watches;

/* Sets or clears the filter's entries for every range. */
static void update_filter(bool set)
{
    for (size_t kind = 0; watches.filter && kind < COUNT_OF(kinds); kind++) {
        for (size_t i = 0; i < arrlenu(watches.ranges[kind]); i++) {
            const WatchedRange *range = &watches.ranges[kind][i];
            for (uint64_t n = min_u64(range->end - range->start, WATCH_FILTER_SIZE); n-- > 0;) {
                uint8_t *entry = &watches.filter[(range->start + n) % WATCH_FILTER_SIZE];
                *entry = set ? *entry | kinds[kind] : 0;
            }
        }
    }
    if (watches.filter)
        memcpy(watches.filter + WATCH_FILTER_SIZE, watches.filter, WATCH_FILTER_OVERRUN);
}

static int compare_starts(const void *a, const void *b)
{
    return compare_u64(((const WatchedRange *)a)->start, ((const WatchedRange *)b)->start);
}

static WatchedRange *joined(const WatchedRange *ranges, size_t count, Access kind)
{
    WatchedRange *result = NULL;
    for (size_t i = 0; i < count; i++) {
        if ((ranges[i].accesses & kind) && ranges[i].start < ranges[i].end)
            arrput(result, ranges[i]);
    }
    if (!result)
        return NULL;
    qsort(result, arrlenu(result), sizeof *result, compare_starts);
    size_t last = 0;
    for (size_t i = 1; i < arrlenu(result); i++) {
        if (result[i].start <= result[last].end)
            result[last].end = max_u64(result[last].end, result[i].end);
        else
            result[++last] = result[i];
    }
    arrsetlen(result, last + 1);
    return result;
}

void watches_set(const WatchedRange *ranges, size_t count)
{
    update_filter(false);
    watches.accesses = 0;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        arrfree(watches.ranges[kind]);
        watches.ranges[kind] = joined(ranges, count, kinds[kind]);
        watches.accesses |= watches.ranges[kind] ? kinds[kind] : 0;
    }
    update_filter(true);
}

void watches_end(void)
{
    free(watches.filter);
    watches.filter = NULL;
    watches_set(NULL, 0);
}

unsigned watched_accesses(void)
{
    return watches.accesses;
}

static bool touches(const WatchedRange *ranges, GuestAddr start, uint64_t size)
{
    size_t low = 0;
    for (size_t high = arrlenu(ranges); low < high;) {
        size_t middle = (low + high) / 2;
        if (ranges[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    return low < arrlenu(ranges) && ranges[low].start < start + size;
}

bool is_watched(unsigned accesses, GuestAddr start, uint64_t size)
{
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        if ((accesses & kinds[kind]) && touches(watches.ranges[kind], start, size))
            return true;
    }
    return false;
}

const uint8_t *watch_filter(void)
{
    if (!watches.filter) {
        watches.filter = alloc_zeroed(WATCH_FILTER_SIZE + WATCH_FILTER_OVERRUN, 1);
        update_filter(true);
    }
    return watches.filter;
}
