/*
 * Room for copies of guest pages. It comes in huge pages where the host has them, because a host
 * fault for each copy would cost several times as much as the copying.
 */
#pragma once

#include "core/base/base.h"

typedef struct PagePool {
    uint8_t **chunks, **spare; /* stb_ds arrays */
    size_t next_huge_chunk;    /* those before it get small pages */
} PagePool;

uint8_t *page_pool_take(PagePool *pool);
/* `page` may be NULL. It is not written to, so a forked process gives pages back at no cost. */
void page_pool_give(PagePool *pool, uint8_t *page);
void page_pool_free(PagePool *pool);
