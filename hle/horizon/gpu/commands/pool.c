/* Cuts pieces from a list of the arena's blocks. */
#include "hle/horizon/gpu/commands/pool.h"

/* AddressSanitizer sees a piece's end only if it has a block to itself. */
#ifdef FAULTLINE_SANITIZED
#define SHARED_BLOCK_SIZE 1
#else
#define SHARED_BLOCK_SIZE ((32 << 10) - sizeof(PoolBlock))
#endif

typedef struct PoolBlock {
    struct PoolBlock *next;
    _Alignas(max_align_t) uint8_t bytes[];
} PoolBlock;

struct Pool {
    Arena *arena;
    unsigned references;
    PoolBlock *blocks;
    size_t bytes;
    uint8_t *spare; /* the rest of the latest shared block */
    size_t spare_size;
};

Pool *pool_create(Arena *arena)
{
    Pool *pool = ARENA_NEW(arena, Pool);
    pool->arena = arena;
    return pool_retain(pool);
}

Pool *pool_retain(Pool *pool)
{
    pool->references++;
    return pool;
}

void pool_release(Pool *pool)
{
    if (!pool || --pool->references > 0)
        return;
    for (PoolBlock *block = pool->blocks, *next; block; block = next) {
        next = block->next;
        arena_free(pool->arena, block);
    }
    arena_free(pool->arena, pool);
}

static uint8_t *add_block(Pool *pool, size_t size)
{
    PoolBlock *block = arena_reserve(pool->arena, sizeof *block + size);
    block->next = pool->blocks;
    pool->blocks = block;
    pool->bytes += size;
    return block->bytes;
}

void *pool_allocate(Pool *pool, size_t size)
{
    if (size >= SHARED_BLOCK_SIZE / 4)
        return add_block(pool, size);
    size = align_up(size, _Alignof(max_align_t));
    if (size >= pool->spare_size)
        pool->spare = add_block(pool, pool->spare_size = SHARED_BLOCK_SIZE);
    pool->spare_size -= size;
    return pool->spare + pool->spare_size;
}

size_t pool_bytes(const Pool *pool)
{
    return pool->bytes;
}
