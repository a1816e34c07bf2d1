/* The table of blocks: those that are live, and those that were freed most recently. */
#include "core/tools/allocations/internal.h"

#include "core/base/alloc.h"

#include <stdlib.h>

enum {
    MAX_BLOCKS = 1 << 27,
    FIRST_BUCKETS = 1 << 10,
    /* Once so many more are freed than are live, the older ones are forgotten. */
    REMEMBERED_FREES = 1 << 19,
};

struct SavedBlocks {
    SparseSnapshot *records, *buckets;
    BlockCounts counts;
};

void block_table_create(BlockTable *table)
{
    sparse_create(&table->records, (uint64_t)MAX_BLOCKS * sizeof(HeapBlock), "the heap's blocks");
    sparse_create(&table->buckets, (uint64_t)MAX_BLOCKS * sizeof(uint32_t), "the heap's blocks");
    table->counts.bucket_mask = FIRST_BUCKETS - 1;
}

void block_table_destroy(BlockTable *table)
{
    sparse_destroy(&table->records);
    sparse_destroy(&table->buckets);
}

static inline const HeapBlock *record(const BlockTable *table, uint32_t index)
{
    return (const HeapBlock *)table->records.bytes + index;
}

static inline HeapBlock *for_writing(BlockTable *table, const HeapBlock *block)
{
    return sparse_for_writing(&table->records, (uint64_t)((uint8_t *)block - table->records.bytes),
                              sizeof *block);
}

/* Neighbouring blocks get neighbouring buckets, which keeps the table in the host's cache. */
static inline uint64_t bucket_offset(const BlockTable *table, GuestAddr address)
{
    const uint64_t hash = (address >> 5) + ((address >> 12) * 0x9e3779b97f4a7c15 >> 36);
    return (hash & table->counts.bucket_mask) * sizeof(uint32_t);
}

/* A pool's first block may start where the block does that the pool was cut from. */
static inline const HeapBlock *find(const BlockTable *table, GuestAddr address, bool is_pooled)
{
    uint32_t index = *(const uint32_t *)(table->buckets.bytes + bucket_offset(table, address));
    while (index && (record(table, index)->address != address ||
                     (record(table, index)->family == FAMILY_POOL) != is_pooled))
        index = record(table, index)->next;
    return index ? record(table, index) : NULL;
}

const HeapBlock *allocations_block_at(const Allocations *allocations, GuestAddr address)
{
    return find(&allocations->blocks, address, false);
}

void allocations_prefetch(const Allocations *allocations, GuestAddr address, bool is_second_hint)
{
    const BlockTable *table = &allocations->blocks;
    const uint32_t *bucket =
        (const uint32_t *)(table->buckets.bytes + bucket_offset(table, address));
    if (!is_second_hint) {
        __builtin_prefetch(bucket);
        return;
    }
    __builtin_prefetch(record(table, *bucket));
    __builtin_prefetch(&record(table, *bucket)->exists);
}

const HeapBlock *block_table_find_pooled(const BlockTable *table, GuestAddr address)
{
    return find(table, address, true);
}

static void link_record(BlockTable *table, HeapBlock *block)
{
    uint32_t *bucket =
        sparse_for_writing(&table->buckets, bucket_offset(table, block->address), sizeof *bucket);
    block->next = *bucket;
    *bucket = (uint32_t)(block - record(table, 0));
}

/* Also forgets the blocks that were freed before `oldest`. */
static void rebuild(BlockTable *table, uint32_t buckets, uint64_t oldest)
{
    BlockCounts *counts = &table->counts;
    sparse_fill(&table->buckets, 0, 0, (uint64_t)buckets * sizeof(uint32_t));
    counts->bucket_mask = buckets - 1;
    counts->spare = 0;
    for (uint32_t i = counts->used; i > 0; i--) {
        HeapBlock *block = for_writing(table, record(table, i));
        if (block->exists && block->freed_at && block->freed_after < oldest) {
            block->exists = false;
            counts->freed--;
        }
        if (block->exists) {
            link_record(table, block);
        } else {
            block->next = counts->spare;
            counts->spare = i;
        }
    }
}

static void forget_older_frees(BlockTable *table)
{
    double sum = 0;
    for (uint32_t i = 1; i <= table->counts.used; i++) {
        const HeapBlock *block = record(table, i);
        sum += block->exists && block->freed_at ? (double)block->freed_after : 0;
    }
    rebuild(table, table->counts.bucket_mask + 1, (uint64_t)(sum / table->counts.freed) + 1);
}

static __attribute__((noinline)) HeapBlock *new_record(BlockTable *table, GuestAddr address)
{
    BlockCounts *counts = &table->counts;
    if (!counts->spare && counts->freed > counts->live + REMEMBERED_FREES)
        forget_older_frees(table);
    if (!counts->spare && counts->used == MAX_BLOCKS - 1)
        fatal("the program has more than %d heap blocks, which is too many to check", MAX_BLOCKS);
    if (counts->live + counts->freed > counts->bucket_mask / 2 &&
        counts->bucket_mask < MAX_BLOCKS - 1)
        rebuild(table, (uint32_t)min_u64(4 * ((uint64_t)counts->bucket_mask + 1), MAX_BLOCKS), 0);
    HeapBlock *block = for_writing(table, record(table, counts->spare ?: ++counts->used));
    counts->spare = counts->spare ? block->next : 0;
    block->address = address;
    link_record(table, block);
    return block;
}

HeapBlock *block_table_add_live(BlockTable *table, GuestAddr address, AllocatorFamily family)
{
    const HeapBlock *old = find(table, address, family == FAMILY_POOL);
    if (old)
        --*(old->freed_at ? &table->counts.freed : &table->counts.live);
    HeapBlock *added = old ? for_writing(table, old) : new_record(table, address);
    *added = (HeapBlock){address, .next = added->next, .family = (uint8_t)family, .exists = true};
    table->counts.live++;
    return added;
}

const HeapBlock *block_table_add_copy(BlockTable *table, const HeapBlock *block)
{
    HeapBlock *added = block_table_add_live(table, block->address, block->family);
    const uint32_t next = added->next;
    *added = *block;
    added->next = next;
    added->exists = true;
    return added;
}

void block_table_mark_freed(BlockTable *table, const HeapBlock *block, CallSiteId site,
                            uint64_t now)
{
    HeapBlock *freed = for_writing(table, block);
    freed->freed_at = site;
    freed->freed_after = now;
    table->counts.live--;
    table->counts.freed++;
}

const HeapBlock *allocations_next_block(const Allocations *allocations, const HeapBlock *block)
{
    const BlockTable *table = &allocations->blocks;
    for (block = block ?: record(table, 0); block < record(table, table->counts.used);) {
        if ((++block)->exists)
            return block;
    }
    return NULL;
}

/* 0 inside. A tie between two neighbours goes to the lower one, as overflows are the commoner. */
static uint64_t distance(const HeapBlock *block, GuestAddr address)
{
    if (address < block->address)
        return 2 * (block->address - address);
    return address - block->address < block->size
               ? 0
               : 2 * (address - block->address - block->size) + 1;
}

static uint64_t recency(const HeapBlock *block)
{
    return block->freed_at ? block->freed_after : UINT64_MAX;
}

static bool overlap(const HeapBlock *a, const HeapBlock *b)
{
    return a->address < b->address + b->size + b->red_zone &&
           b->address < a->address + a->size + a->red_zone;
}

const HeapBlock *allocations_block_near(const Allocations *allocations, GuestAddr address)
{
    const HeapBlock *best = NULL;
    const HeapBlock *pooled = NULL;
    for (const HeapBlock *block = NULL; (block = allocations_next_block(allocations, block));) {
        /* A pool's block says more than the one that holds the whole pool. */
        if (block->family == FAMILY_POOL &&
            distance(block, address) <= 2 * (uint64_t)block->red_zone + 1 &&
            (!pooled || distance(block, address) < distance(pooled, address) ||
             (distance(block, address) == distance(pooled, address) &&
              recency(block) > recency(pooled))))
            pooled = block;
        if (!best || distance(block, address) < distance(best, address) ||
            (distance(block, address) == distance(best, address) && recency(block) > recency(best)))
            best = block;
    }
    if (pooled && best->family != FAMILY_POOL && best->allocated_after < pooled->allocated_after)
        return pooled;
    /* A freed block says nothing about an address beside a later block that took its place. */
    const HeapBlock *successor = NULL;
    for (const HeapBlock *block = NULL;
         best && best->freed_at && (block = allocations_next_block(allocations, block));) {
        const uint64_t reach = 2 * ((uint64_t)block->red_zone + 2 * sizeof(GuestAddr));
        if (recency(block) > recency(best) && overlap(block, best) &&
            distance(block, address) <= reach &&
            (!successor || distance(block, address) < distance(successor, address)))
            successor = block;
    }
    return successor ?: best;
}

SavedBlocks *block_table_save(BlockTable *table)
{
    SavedBlocks *saved = NEW(SavedBlocks);
    *saved =
        (SavedBlocks){sparse_save(&table->records), sparse_save(&table->buckets), table->counts};
    return saved;
}

void block_table_restore(BlockTable *table, const SavedBlocks *saved)
{
    sparse_restore(&table->records, saved->records);
    sparse_restore(&table->buckets, saved->buckets);
    table->counts = saved->counts;
}

void block_table_drop_saved(void *saved)
{
    SavedBlocks *blocks = saved;
    sparse_drop_snapshot(blocks->records);
    sparse_drop_snapshot(blocks->buckets);
    free(blocks);
}
