/*
 * Copies of guest pages, in the order of their adding and by their address. A search goes through
 * millions of them, mostly from one page to the next, which is too slow with a general map.
 */
#pragma once

#include "core/base/containers.h"
#include "core/memory/memory.h"

typedef struct SavedPage {
    GuestAddr address;
    uint8_t *bytes; /* from the pool, or NULL for zeroes */
    uint64_t born;  /* of its area */
    bool shared;    /* likewise */
    bool busy;      /* changed since the last sweep */
    bool is_same;   /* it is known to hold the same at the next snapshot */
    bool is_gone;   /* only among a memory's `copies` */
} SavedPage;

enum {
    PAGES_PER_INDEX = 64,
};

typedef struct PageList {
    SavedPage *all; /* an stb_ds array */
    size_t indexed; /* many lists are never searched, so the rest wait for a search */
    struct PageIndex {
        uint64_t key;
        uint32_t *value; /* for each page, one more than its place in `all`, or 0 */
    } * indexes, latest;
} PageList;

uint32_t *page_list_index(PageList *list, uint64_t number);
void page_list_catch_up(PageList *list);
void page_list_clear(PageList *list);

static inline size_t page_list_count(const PageList *list)
{
    return arrlenu(list->all);
}

/* NULL if it has none. */
static inline SavedPage *page_list_find(PageList *list, GuestAddr address)
{
    if (list->indexed < page_list_count(list))
        page_list_catch_up(list);
    const uint64_t page = address / GUEST_PAGE_SIZE, number = page / PAGES_PER_INDEX;
    const uint32_t *index = list->latest.value && list->latest.key == number
                                ? list->latest.value
                                : page_list_index(list, number);
    const uint32_t place = index ? index[page % PAGES_PER_INDEX] : 0;
    return place ? &list->all[place - 1] : NULL;
}

/* It must have none for that address. */
static inline void page_list_add(PageList *list, SavedPage page)
{
    arrput(list->all, page);
}
