/* Indexes a list of pages in groups of neighbours. */
#include "core/memory/page_list.h"

uint32_t *page_list_index(PageList *list, uint64_t number)
{
    const struct PageIndex *index = list->indexes ? hmgetp_null(list->indexes, number) : NULL;
    if (index)
        list->latest = *index;
    return index ? index->value : NULL;
}

void page_list_catch_up(PageList *list)
{
    while (list->indexed < page_list_count(list)) {
        const uint64_t page = list->all[list->indexed++].address / GUEST_PAGE_SIZE;
        const uint64_t number = page / PAGES_PER_INDEX;
        if ((!list->latest.value || list->latest.key != number) && !page_list_index(list, number)) {
            list->latest =
                (struct PageIndex){number, alloc_zeroed(PAGES_PER_INDEX, sizeof(uint32_t))};
            hmputs(list->indexes, list->latest);
        }
        list->latest.value[page % PAGES_PER_INDEX] = (uint32_t)list->indexed;
    }
}

void page_list_clear(PageList *list)
{
    for (size_t i = 0; i < hmlenu(list->indexes); i++)
        free(list->indexes[i].value);
    hmfree(list->indexes);
    arrfree(list->all);
    *list = (PageList){0};
}
