/* Keeps a copy of each such page, and compares it with what comes back in its place. */
#include "core/memory/dormant_code.h"

#include "core/memory/internal.h"

#include <string.h>

typedef struct DormantPage {
    GuestAddr key;
    uint8_t *bytes; /* from the pool */
    Permissions permissions;
} DormantPage;

void mem_keep_dormant_code(GuestMemory *memory)
{
    memory->keeps_dormant_code = true;
}

bool dormant_code_keep(GuestMemory *memory, GuestAddr page)
{
    const Area *area = memory->keeps_dormant_code ? area_at(memory, page) : NULL;
    if (!area || area->region.shared || (area->region.permissions & PERM_RWX) != PERM_RX ||
        page_flags(memory, page) & PAGE_IS_STALE || hmgeti(memory->dormant_code, page) >= 0)
        return false;
    DormantPage dormant = {page, page_pool_take(&memory->pool), area->region.permissions};
    if (!host_fault_checked_copy(dormant.bytes, area_host(memory, area, page), 0,
                                 GUEST_PAGE_SIZE)) {
        page_pool_give(&memory->pool, dormant.bytes);
        return false;
    }
    hmputs(memory->dormant_code, dormant);
    return true;
}

static bool is_back(GuestMemory *memory, const Area *area, const DormantPage *dormant)
{
    uint8_t bytes[GUEST_PAGE_SIZE];
    return area && !area->region.shared && area->region.permissions == dormant->permissions &&
           mem_peek(memory, dormant->key, bytes, sizeof bytes) &&
           memcmp(bytes, dormant->bytes, sizeof bytes) == 0;
}

void mem_review_dormant_code(GuestMemory *memory, bool will_fault)
{
    if (!memory->layout_has_changed && !will_fault)
        return;
    memory->layout_has_changed = false;
    for (size_t i = hmlenu(memory->dormant_code); i-- > 0;) {
        DormantPage dormant = memory->dormant_code[i];
        const Area *area = area_at(memory, dormant.key);
        if (!will_fault && !(area && area->region.permissions & ACCESS_FETCH))
            continue;
        if (is_back(memory, area, &dormant))
            mem_mark_code(memory, dormant.key);
        else if (memory->listener.code_changed)
            memory->listener.code_changed(memory->listener.context, dormant.key, false);
        page_pool_give(&memory->pool, dormant.bytes);
        (void)hmdel(memory->dormant_code, dormant.key);
    }
}

void dormant_code_free(GuestMemory *memory)
{
    hmfree(memory->dormant_code);
}
