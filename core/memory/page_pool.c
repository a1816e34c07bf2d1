/* Cuts chunks of host memory into pages. */
#include "core/memory/page_pool.h"

#include "core/base/clock.h"
#include "core/base/containers.h"
#include "core/base/populate.h"
#include "core/memory/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    CHUNK_SIZE = 2 << 20, /* a huge page of the host's */
    ORDINARY_CHUNKS = 1,  /* whose pages come as they are used, since most runs need no more */
    SLOW_CHUNK_NS = 1500 * 1000, /* twice what small pages take */
    CHUNKS_AFTER_SLOW_ONE = 32,
};

/*
 * A huge page is usually ten times as quick to get as small ones. But a virtual machine may have
 * given its free huge pages back to its own host, and then one is far slower.
 */
static void fill_chunk(PagePool *pool, uint8_t *chunk)
{
    const size_t count = arrlenu(pool->chunks);
    const bool is_huge = count >= pool->next_huge_chunk;
    const uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    (void)madvise(chunk, CHUNK_SIZE, is_huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    populate(chunk, CHUNK_SIZE);
    if (is_huge && clock_ns(CLOCK_THREAD_CPUTIME_ID) - start > SLOW_CHUNK_NS)
        pool->next_huge_chunk = count + CHUNKS_AFTER_SLOW_ONE;
}

static void add_chunk(PagePool *pool)
{
    uint8_t *chunk = alloc_checked(aligned_alloc(CHUNK_SIZE, CHUNK_SIZE));
    if (arrlenu(pool->chunks) >= ORDINARY_CHUNKS)
        fill_chunk(pool, chunk);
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
