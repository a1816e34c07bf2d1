/* Finds the unused parts of a large reservation, so that callers can skip them. */
#include "core/memory/internal.h"

#include "core/base/page_map.h"

#include <unistd.h>

static const uint64_t smallest_reservation = UINT64_C(1) << 30;

uint64_t area_untouched(GuestMemory *memory, const Area *area, GuestAddr address, uint64_t size)
{
    if (area->file_backed || area->region.shared)
        return 0;
    size = min_u64(size, area->region.end - address);
    size = max_u64(page_next_flagged(memory, address, address + size, PAGE_IS_STALE), address) -
           address;
    if (!area_has_memory(memory, area))
        return size;
    const uint8_t *start = area_host(memory, area, address);
    const size_t page_size = (size_t)getpagesize();
    const size_t lead = (uintptr_t)start % page_size;
    bool is_used[PAGE_MAP_LENGTH];
    for (size_t page = 0; page * page_size < lead + size; page++) {
        if (page % PAGE_MAP_LENGTH == 0)
            page_map_read(start + page * page_size,
                          min_u64((lead + size) / page_size + 1 - page, PAGE_MAP_LENGTH), is_used);
        if (is_used[page % PAGE_MAP_LENGTH])
            return max_u64(page * page_size, lead) - lead;
    }
    return size;
}

uint64_t mem_untouched(GuestMemory *memory, GuestAddr address, uint64_t size)
{
    const Area *area = area_at(memory, address);
    return area && area_size(area) >= smallest_reservation
               ? area_untouched(memory, area, address, size)
               : 0;
}
