/* Finds the unused parts of a large reservation, so that callers can skip them. */
#include "core/memory/internal.h"

#include <fcntl.h>
#include <unistd.h>

/* Unlike mincore, the page map also knows the pages that are swapped out. */
static const uint64_t present_or_swapped = UINT64_C(3) << 62;
static const uint64_t smallest_reservation = UINT64_C(1) << 30;

uint64_t mem_untouched(GuestMemory *memory, GuestAddr address, uint64_t size)
{
    const Area *area = area_at(memory, address);
    if (!area || area->file_backed || area->region.shared || area_size(area) < smallest_reservation)
        return 0;
    size = min_u64(size, area->region.end - address);
    if (!area_has_memory(memory, area))
        return size;
    const int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const uintptr_t start = (uintptr_t)area_host(memory, area, address);
    const size_t page_size = (size_t)getpagesize();
    uintptr_t page = start / page_size;
    for (size_t count = 0, i = 0; i == count && page * page_size < start + size; page += i) {
        uint64_t entries[4096];
        const ssize_t got = pread(fd, entries, sizeof entries, (off_t)(page * sizeof *entries));
        if (got <= 0)
            break;
        count = (size_t)got / sizeof *entries;
        for (i = 0; i < count && !(entries[i] & present_or_swapped);)
            i++;
    }
    close(fd);
    return min_u64(size, max_u64(page * page_size, start) - start);
}
