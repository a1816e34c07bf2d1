/* Cuts chunks of host memory into pages. */
#include "core/memory/page_pool.h"

#include "core/base/containers.h"
#include "core/memory/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    CHUNK_SIZE = 2 << 20, /* a huge page of the host's */
    ORDINARY_CHUNKS = 4,  /* of small pages, since most runs need no more */
};

static void add_chunk(PagePool *pool)
{
    uint8_t *chunk = alloc_checked(aligned_alloc(CHUNK_SIZE, CHUNK_SIZE));
    if (arrlenu(pool->chunks) >= ORDINARY_CHUNKS)
        (void)madvise(chunk, CHUNK_SIZE, MADV_HUGEPAGE);
    arrput(pool->chunks, chunk);
    for (size_t offset = CHUNK_SIZE; offset; offset -= GUEST_PAGE_SIZE)
        arrput(pool->spare, chunk + offset - GUEST_PAGE_SIZE);
}

uint8_t *page_pool_take(PagePool *pool)
{
    if (!arrlenu(pool->spare))
        add_chunk(pool);
    return arrpop(pool->spare);
}

void page_pool_give(PagePool *pool, uint8_t *page)
{
    if (page)
        arrput(pool->spare, page);
}

void page_pool_free(PagePool *pool)
{
    for (size_t i = 0; i < arrlenu(pool->chunks); i++)
        free(pool->chunks[i]);
    arrfree(pool->chunks);
    arrfree(pool->spare);
}
