/* The block cache: a table by key, and a list of blocks for each page of guest code. */
#include "core/engine/shared/blocks.h"

#include "core/base/containers.h"
#include "core/base/populate.h"
#include "core/engine/shared/counters.h"
#include "core/memory/direct.h"

#include <string.h>

enum {
    /* A page written this often holds data too, and protecting it costs more than it saves. */
    WRITES_BEFORE_COMPARING = 8,
    FIRST_TABLE_SIZE = 1 << 11,
    LARGE_TABLE_SIZE = 1 << 13,
    CHUNK_SIZE = 1 << 16,
};

typedef struct CodePage {
    GuestAddr key;
    Block **blocks;
    unsigned writes;
    bool compared;
} CodePage;

typedef struct Slot {
    CodeKey key;
    Block *block;
} Slot;

static struct {
    /* Open addressing. This is looked up too often for a general map; slots are never freed. */
    Slot *slots;
    size_t size, used;
    CodePage *pages, *latest_page;
    GuestAddr *compared_pages;
    uint8_t **chunks;
    size_t chunk_left;
    const BlockOwner **owners;
} cache;

/* Blocks that lie close together are looked up together, so they share a cache line. */
static size_t first_index(CodeKey key)
{
    return (size_t)((key >> 6) * 0x9e3779b97f4a7c15U >> 32) * 4 + (key >> 4 & 3);
}

void blocks_prefetch(CodeKey key)
{
    __builtin_prefetch(&cache.slots[first_index(key) & (cache.size - 1)]);
}

static Slot *slot_of(CodeKey key)
{
    for (size_t index = first_index(key);; index++) {
        Slot *slot = &cache.slots[index & (cache.size - 1)];
        if (!slot->block || slot->key == key)
            return slot;
    }
}

static void resize_table(size_t size)
{
    Slot *old = cache.slots;
    size_t old_size = cache.size;
    cache.slots = alloc_zeroed(size, sizeof(Slot));
    cache.size = size;
    populate(cache.slots, size * sizeof(Slot));
    for (size_t i = 0; i < old_size; i++) {
        if (old[i].block)
            *slot_of(old[i].key) = old[i];
    }
    free(old);
}

void blocks_start(void)
{
    resize_table(FIRST_TABLE_SIZE);
}

static void free_blocks(void)
{
    for (size_t i = 0; i < arrlenu(cache.chunks); i++)
        free(cache.chunks[i]);
    arrfree(cache.chunks);
    cache.chunk_left = 0;
    for (size_t i = 0; i < hmlenu(cache.pages); i++)
        arrfree(cache.pages[i].blocks);
    memset(cache.slots, 0, cache.size * sizeof(Slot));
    cache.used = 0;
    counters_clear();
}

void blocks_end(void)
{
    free_blocks();
    hmfree(cache.pages);
    arrfree(cache.compared_pages);
    arrfree(cache.owners);
    free(cache.slots);
    memset(&cache, 0, sizeof cache);
}

void blocks_free_all(void)
{
    engine_update_counters();
    free_blocks();
    for (size_t i = 0; i < arrlenu(cache.owners); i++)
        cache.owners[i]->freed();
    engine.config.hooks.code_freed(engine.config.hooks.context);
}

void blocks_add_owner(const BlockOwner *owner)
{
    arrput(cache.owners, owner);
}

void *blocks_alloc(size_t size)
{
    size = align_up(size, sizeof(void *));
    if (size > cache.chunk_left) {
        arrput(cache.chunks, alloc_resize(NULL, CHUNK_SIZE));
        populate(arrlast(cache.chunks), CHUNK_SIZE);
        cache.chunk_left = CHUNK_SIZE;
    }
    cache.chunk_left -= size;
    return memset(arrlast(cache.chunks) + cache.chunk_left, 0, size);
}

Block *blocks_find(CodeKey key)
{
    Block *block = slot_of(key)->block;
    return block && !block->invalid ? block : NULL;
}

static CodePage *page_at(GuestAddr address)
{
    GuestAddr start = align_down(address, GUEST_PAGE_SIZE);
    /* One translation asks for the same page several times, and the next often does too. */
    if (cache.latest_page && cache.latest_page->key == start)
        return cache.latest_page;
    if (hmgeti(cache.pages, start) < 0)
        hmputs(cache.pages, (CodePage){.key = start});
    return cache.latest_page = hmgetp(cache.pages, start);
}

bool blocks_prepare_page(GuestAddr start)
{
    CodePage *page = page_at(start);
    if (page->compared || arrlenu(page->blocks))
        return page->compared;
    const Region *region = mem_region_at(engine.config.memory, start);
    page->compared = region->shared || page->writes >= WRITES_BEFORE_COMPARING;
    if (page->compared)
        arrput(cache.compared_pages, start);
    else
        mem_mark_code(engine.config.memory, start);
    return page->compared;
}

static void tie_to_page(Block *block, GuestAddr address)
{
    CodePage *page = page_at(address);
    if (!arrlenu(page->blocks) || arrlast(page->blocks) != block)
        arrput(page->blocks, block);
}

static void tie_to_pages_of(Block *block, const Block *part)
{
    GuestAddr first = key_pc(part->key);
    GuestAddr last = first + part->size - 1;
    tie_to_page(block, first);
    if (last / GUEST_PAGE_SIZE != first / GUEST_PAGE_SIZE)
        tie_to_page(block, last);
}

void blocks_add(Block *block, bool findable)
{
    tie_to_pages_of(block, block);
    for (size_t i = 0; block->trace && i < block->trace->count; i++)
        tie_to_pages_of(block, block->trace->parts[i]);
    if (!findable)
        return;
    Slot *slot = slot_of(block->key);
    cache.used += !slot->block;
    *slot = (Slot){block->key, block};
    if (cache.used * 2 > cache.size)
        resize_table(cache.size * (cache.size < LARGE_TABLE_SIZE ? 4 : 2));
}

void blocks_link(Block *target, Link *link)
{
    link->next = target->incoming;
    target->incoming = link;
}

void blocks_invalidate(Block *block)
{
    if (block->invalid)
        return;
    block->invalid = true;
    for (Link *link = block->incoming; link; link = link->next)
        link->undo(link);
    for (size_t i = 0; i < arrlenu(cache.owners); i++)
        cache.owners[i]->invalidated(block);
}

static void invalidate_page(CodePage *page)
{
    for (size_t i = 0; i < arrlenu(page->blocks); i++)
        blocks_invalidate(page->blocks[i]);
    arrfree(page->blocks);
}

static bool covers(const Block *block, GuestAddr start, GuestAddr end)
{
    for (size_t i = 0; block->trace && i < block->trace->count; i++) {
        if (covers(block->trace->parts[i], start, end))
            return true;
    }
    return key_pc(block->key) < end && start < key_pc(block->key) + block->size;
}

/* Invalidates the blocks of a page that cover any of [start, end). */
static void invalidate_range(CodePage *page, GuestAddr start, GuestAddr end)
{
    for (size_t i = arrlenu(page->blocks); i-- > 0;) {
        Block *block = page->blocks[i];
        if (covers(block, start, end)) {
            blocks_invalidate(block);
            arrdelswap(page->blocks, i);
        }
    }
}

bool blocks_verify(Block *block)
{
    uint8_t now[MAX_BLOCK_INSTRUCTIONS * 4];
    GuestAddr pc = key_pc(block->key);
    if (mem_peek(engine.config.memory, pc, now, block->size) &&
        memcmp(now, block->original, block->size) == 0)
        return true;
    invalidate_range(page_at(pc), pc, pc + 1);
    return false;
}

void blocks_invalidate_at(GuestAddr address)
{
    invalidate_range(page_at(address), address, address + 1);
}

void blocks_invalidate_all(void)
{
    for (size_t i = 0; i < hmlenu(cache.pages); i++)
        invalidate_page(&cache.pages[i]);
}

void blocks_page_changed(GuestAddr start, bool written)
{
    CodePage *page = page_at(start);
    page->writes = written ? page->writes + 1 : 0;
    invalidate_page(page);
}

void blocks_pages_changed(GuestAddr start, GuestAddr end)
{
    /* Compared pages have no mark, so nothing else tells us when they stop being code. */
    for (size_t i = arrlenu(cache.compared_pages); i-- > 0;) {
        GuestAddr address = cache.compared_pages[i];
        if (address < start || address >= end)
            continue;
        CodePage *page = page_at(address);
        invalidate_page(page);
        page->compared = false;
        arrdelswap(cache.compared_pages, i);
    }
}
