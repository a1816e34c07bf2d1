/* Hands out blocks from chunks, which a save copies and a restore puts back in place. */
#include "core/base/arena.h"

#include "core/base/containers.h"
#include "core/base/failure.h"

#include <string.h>
#include <sys/queue.h>

/* AddressSanitizer sees a block's end, and that it was freed, only if it has a chunk to itself. */
#ifdef FAULTLINE_SANITIZED
#define LARGEST_SHARED_CLASS 0
#else
#define LARGEST_SHARED_CLASS 16
#endif

enum {
    SMALLEST_CLASS = 4, /* a block of class N has room for 2^N bytes */
    CHUNK_SIZE = 256 << 10,
};

/* Either many small blocks, or one large one. */
typedef struct Chunk {
    LIST_ENTRY(Chunk) link;
    size_t used;
    bool saved; /* a snapshot needs it, so it is not given back */
    _Alignas(max_align_t) uint8_t bytes[];
} Chunk;

typedef struct Block {
    union {
        size_t size;
        struct Block *next_free;
    };
    unsigned size_class;
    _Alignas(max_align_t) uint8_t bytes[];
} Block;

typedef struct FreeLists {
    Chunk *open;
    Block *free[LARGEST_SHARED_CLASS + 1];
} FreeLists;

typedef struct SavedChunk {
    Chunk *chunk;
    size_t used;
    uint8_t *bytes;
} SavedChunk;

struct Arena {
    LIST_HEAD(, Chunk) chunks; /* newest first */
    FreeLists free_lists;
    FreeLists saved_free_lists;
    SavedChunk *saved;
};

Arena *arena_create(void)
{
    return NEW(Arena);
}

static void drop_saved(Arena *arena)
{
    for (size_t i = 0; i < arrlenu(arena->saved); i++)
        free(arena->saved[i].bytes);
    arrfree(arena->saved);
}

static void free_newest_chunks(Arena *arena, bool saved_too)
{
    for (Chunk *chunk = LIST_FIRST(&arena->chunks), *next; chunk && (saved_too || !chunk->saved);
         chunk = next) {
        next = LIST_NEXT(chunk, link);
        LIST_REMOVE(chunk, link); // NOLINT(clang-analyzer-unix.Malloc): it loses track of le_prev
        free(chunk);
    }
}

void arena_destroy(Arena *arena)
{
    if (!arena)
        return;
    free_newest_chunks(arena, true);
    drop_saved(arena);
    free(arena);
}

static Chunk *add_chunk(Arena *arena, size_t capacity)
{
    Chunk *chunk = alloc_resize(NULL, sizeof(Chunk) + capacity);
    *chunk = (Chunk){0};
    LIST_INSERT_HEAD(&arena->chunks, chunk, link);
    return chunk;
}

static Block *block_of(void *bytes)
{
    return (Block *)((uint8_t *)bytes - offsetof(Block, bytes));
}

static Chunk *chunk_of_large(Block *block)
{
    return (Chunk *)((uint8_t *)block - offsetof(Chunk, bytes));
}

static Block *take_block(Arena *arena, unsigned size_class)
{
    size_t capacity = sizeof(Block) + ((size_t)1 << size_class);
    if (size_class > LARGEST_SHARED_CLASS)
        return (Block *)add_chunk(arena, capacity)->bytes;

    FreeLists *free_lists = &arena->free_lists;
    Block *block = free_lists->free[size_class];
    if (block) {
        free_lists->free[size_class] = block->next_free;
        return block;
    }
    if (!free_lists->open || free_lists->open->used + capacity > CHUNK_SIZE)
        free_lists->open = add_chunk(arena, CHUNK_SIZE);
    block = (Block *)(free_lists->open->bytes + free_lists->open->used);
    free_lists->open->used += capacity;
    return block;
}

static void *set_size(Block *block, size_t size)
{
    if (size > block->size)
        memset(block->bytes + block->size, 0, size - block->size);
    block->size = size;
    if (block->size_class > LARGEST_SHARED_CLASS)
        chunk_of_large(block)->used = sizeof(Block) + size;
    return block->bytes;
}

void *arena_reserve(Arena *arena, size_t size)
{
    if (size > SIZE_MAX / 4)
        fatal("out of memory");
    unsigned size_class = SMALLEST_CLASS;
    while ((size_t)1 << size_class < size)
        size_class++;
    Block *block = take_block(arena, size_class);
    *block = (Block){.size = size, .size_class = size_class};
    return set_size(block, size);
}

void *arena_alloc(Arena *arena, size_t size)
{
    return memset(arena_reserve(arena, size), 0, size);
}

void *arena_resize(Arena *arena, void *block, size_t size)
{
    if (!block)
        return arena_alloc(arena, size);
    Block *old = block_of(block);
    if (size <= (size_t)1 << old->size_class)
        return set_size(old, size);
    void *grown = memcpy(arena_alloc(arena, size), block, old->size);
    arena_free(arena, block);
    return grown;
}

void arena_free(Arena *arena, void *block)
{
    if (!block)
        return;
    Block *freed = block_of(block);
    if (freed->size_class <= LARGEST_SHARED_CLASS) {
        freed->next_free = arena->free_lists.free[freed->size_class];
        arena->free_lists.free[freed->size_class] = freed;
        return;
    }
    Chunk *chunk = chunk_of_large(freed);
    if (!chunk->saved) {
        LIST_REMOVE(chunk, link);
        free(chunk);
    }
}

char *arena_string(Arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(arena_alloc(arena, size), text, size);
}

void arena_save(Arena *arena)
{
    drop_saved(arena);
    arena->saved_free_lists = arena->free_lists;
    for (Chunk *chunk = LIST_FIRST(&arena->chunks); chunk; chunk = LIST_NEXT(chunk, link)) {
        chunk->saved = true;
        SavedChunk saved = {chunk, chunk->used, alloc_resize(NULL, chunk->used)};
        memcpy(saved.bytes, chunk->bytes, saved.used);
        arrput(arena->saved, saved);
    }
}

void arena_restore(Arena *arena)
{
    free_newest_chunks(arena, false);
    arena->free_lists = arena->saved_free_lists;
    for (size_t i = 0; i < arrlenu(arena->saved); i++) {
        const SavedChunk *saved = &arena->saved[i];
        saved->chunk->used = saved->used;
        memcpy(saved->chunk->bytes, saved->bytes, saved->used);
    }
}
