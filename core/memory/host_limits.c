/*
 * Keeps some of the host's addresses and mappings in reserve. A guest that took the last of the
 * host's addresses or mappings would leave none for a report.
 */
#include "core/memory/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
    OWN_ADDRESSES = 128 << 20,
    OWN_MAPPINGS = 1000,
    UNCOUNTED_CHANGES = 4096, /* no host has a limit on mappings that so few could reach */
};

bool can_reserve_addresses(uint64_t size)
{
    static struct rlimit limit;
    if (!limit.rlim_cur)
        getrlimit(RLIMIT_AS, &limit);
    if (limit.rlim_cur == RLIM_INFINITY)
        return true;
    size += min_u64(limit.rlim_cur / 16, OWN_ADDRESSES);
    void *range = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return range != MAP_FAILED && munmap(range, size) == 0;
}

/* How many lines a file has, and the number that starts the last. False if it cannot be read. */
static bool read_lines(const char *path, long *count, long *last)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    for (*count = 0; getline(&line, &capacity, file) > 0; ++*count)
        *last = strtol(line, NULL, 10);
    free(line);
    return fclose(file) == 0;
}

/*
 * The portable engine's regions need not each have a host mapping, but a kernel would count them.
 */
static long count_guest_mappings(const GuestMemory *memory)
{
    long count = 0;
    Region last = {0};
    for (const Region *next; (next = mem_region_at_or_after(memory, last.end)); last = *next)
        count += next->start != last.end || next->permissions != last.permissions;
    return count;
}

bool mem_can_add_mapping(const GuestMemory *memory)
{
    /* The count is slow, and need be taken again only once all the room may have gone. */
    static long changes_left = UNCOUNTED_CHANGES;
    long limit = 0;
    long used = 0;
    long ignored;
    if (changes_left-- > 0)
        return true;
    bool counted = read_lines("/proc/sys/vm/max_map_count", &ignored, &limit) &&
                   read_lines("/proc/self/maps", &used, &ignored);
    used = (long)max_u64((uint64_t)used, (uint64_t)count_guest_mappings(memory));
    /* A change may split one mapping into three. */
    changes_left = counted ? (limit - used - OWN_MAPPINGS / 2) / 2 : UNCOUNTED_CHANGES;
    if (counted && used > limit - OWN_MAPPINGS)
        changes_left = 0;
    return changes_left > 0;
}
