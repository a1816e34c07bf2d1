/*
 * Keeps the copies from which pages were last put back. Until such a page changes, a snapshot that
 * needs it takes the copy over, and so needs neither time nor memory for one.
 */
#include "core/memory/snapshot_state.h"

#include "core/base/containers.h"

PageCopy *page_copy_at(GuestMemory *memory, GuestAddr page)
{
    PageCopy *copy = memory->copies ? hmgetp_null(memory->copies, page) : NULL;
    return copy && copy->state != COPY_GONE ? copy : NULL;
}

/* Its entry stays, since most pages soon get another. */
SavedPage page_copy_take(PageCopy *copy)
{
    copy->state = COPY_GONE;
    return copy->page;
}

void page_copy_drop(GuestMemory *memory, PageCopy *copy)
{
    if (copy && copy->state != COPY_GONE)
        page_pool_give(&memory->pool, page_copy_take(copy).bytes);
}

void page_copies_drop(GuestMemory *memory, GuestAddr start, GuestAddr end)
{
    const size_t count = memory->is_unsettled ? 0 : hmlenu(memory->copies);
    if ((end - start) / GUEST_PAGE_SIZE < count) {
        for (GuestAddr page = start; page < end; page += GUEST_PAGE_SIZE)
            page_copy_drop(memory, page_copy_at(memory, page));
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (memory->copies[i].key - start < end - start)
            page_copy_drop(memory, &memory->copies[i]);
    }
}

void page_copies_free(GuestMemory *memory)
{
    hmfree(memory->copies);
}
