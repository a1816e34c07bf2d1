/* The block cache: a table by key, and a list of blocks for each page of guest code. */
#include "core/engine/shared/blocks.h"

#include "core/base/containers.h"
#include "core/base/populate.h"
#include "core/engine/shared/counters.h"
#include "core/engine/shared/saved_pages.h"
#include "core/memory/direct.h"

#include <string.h>

enum {
    /* A page written this often holds data too, and protecting it costs more than it saves. */
    WRITES_BEFORE_COMPARING = 8,
    FIRST_TABLE_SIZE = 1 << 11,
    LARGE_TABLE_SIZE = 1 << 13,
};

typedef struct BlockSlot Slot;

BlockTable block_table;
BlockArena block_arena;

static struct {
    CodePage *pages, *latest_page;
    GuestAddr *compared_pages;
    Block **on_detour;
    void **outside_arena;
    const BlockOwner **owners;
} cache;

/* Blocks that lie close together are looked up together, so they share a cache line. */
static size_t first_index(CodeKey key)
{
    return (size_t)((key >> 6) * 0x9e3779b97f4a7c15U >> 32) * 4 + (key >> 4 & 3);
}

static unsigned variant_of(CodeKey key)
{
    return key & KEY_PORTABLE ? 0 : engine.variant;
}

static CodeKey in_variant(CodeKey key)
{
    return key | (CodeKey)variant_of(key) << KEY_VARIANT_SHIFT;
}

void blocks_prefetch(CodeKey key)
{
    key = in_variant(key);
    __builtin_prefetch(&block_table.slots[first_index(key) & (block_table.size - 1)]);
}

static Slot *slot_of(CodeKey key)
{
    for (size_t index = first_index(key);; index++) {
        Slot *slot = &block_table.slots[index & (block_table.size - 1)];
        if (!slot->block || slot->key == key)
            return slot;
    }
}

static void resize_table(size_t size)
{
    const BlockTable old = block_table;
    block_table.size = size;
    block_table.slots =
        mmap(NULL, size * sizeof(Slot), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    alloc_checked(block_table.slots == MAP_FAILED ? NULL : block_table.slots);
    if (!old.slots)
        return;
    populate(block_table.slots, size * sizeof(Slot));
    for (size_t i = 0; i < old.size; i++) {
        if (old.slots[i].block)
            *slot_of(old.slots[i].key) = old.slots[i];
    }
    munmap(old.slots, old.size * sizeof(Slot));
}

void blocks_start(void)
{
    resize_table(FIRST_TABLE_SIZE);
}

static void free_blocks(void)
{
    for (size_t i = 0; i < arrlenu(cache.outside_arena); i++)
        free(cache.outside_arena[i]);
    arrfree(cache.outside_arena);
    arrfree(cache.on_detour);
    block_arena.next = block_arena.start;
    for (size_t i = 0; i < hmlenu(cache.pages); i++)
        cache.pages[i].entries = NULL;
    saved_pages_forget();
    counters_clear();
}

void blocks_end(void)
{
    free_blocks();
    hmfree(cache.pages);
    arrfree(cache.compared_pages);
    arrfree(cache.owners);
    munmap(block_table.slots, block_table.size * sizeof(Slot));
    memset(&cache, 0, sizeof cache);
    block_table = (BlockTable){0};
    block_arena = (BlockArena){0};
}

void blocks_free_all(void)
{
    engine_update_counters();
    free_blocks();
    memset(block_table.slots, 0, block_table.size * sizeof(Slot));
    block_table.used = 0;
    for (size_t i = 0; i < arrlenu(cache.owners); i++)
        cache.owners[i]->freed();
    engine.config.hooks.code_left(engine.config.hooks.context);
}

void blocks_add_owner(const BlockOwner *owner)
{
    arrput(cache.owners, owner);
}

void *blocks_alloc(size_t size)
{
    size = align_up(size, sizeof(void *));
    if (size > (size_t)(block_arena.end - block_arena.next)) {
        arrput(cache.outside_arena, alloc_zeroed(1, size));
        block_arena.next = block_arena.end;
        return arrlast(cache.outside_arena);
    }
    block_arena.next += size;
    return memset(block_arena.next - size, 0, size);
}

void blocks_use_variant(unsigned variant)
{
    if (variant == engine.variant)
        return;
    engine.variant = variant;
    /* Running code would go on through its links, and return through its open calls. */
    if (vcpu.running)
        blocks_invalidate_all();
    else
        engine.config.hooks.code_left(engine.config.hooks.context);
    for (size_t i = 0; i < arrlenu(cache.owners); i++) {
        if (cache.owners[i]->variant_changed)
            cache.owners[i]->variant_changed();
    }
}

Block *blocks_find(CodeKey key)
{
    Block *block = slot_of(in_variant(key))->block;
    if (!block)
        return NULL;
    saved_pages_check(key_pc(key));
    return block->invalid ? NULL : block;
}

static CodePage *page_at(GuestAddr address)
{
    GuestAddr start = align_down(address, GUEST_PAGE_SIZE);
    /* One translation asks for the same page several times, and the next often does too. */
    if (cache.latest_page && cache.latest_page->key == start)
        return cache.latest_page;
    saved_pages_check(start);
    if (hmgeti(cache.pages, start) < 0)
        hmputs(cache.pages, (CodePage){.key = start});
    return cache.latest_page = hmgetp(cache.pages, start);
}

CodePage *blocks_pages(void)
{
    return cache.pages;
}

void blocks_adopt_page(GuestAddr start, PageEntry *entries)
{
    hmputs(cache.pages, ((CodePage){start, .entries = entries}));
    cache.latest_page = NULL;
    mem_mark_code(engine.config.memory, start);
}

bool blocks_prepare_page(GuestAddr start)
{
    CodePage *page = page_at(start);
    if (page->compared || page->entries)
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
    if (page->entries && page->entries->block == block)
        return;
    PageEntry *entry = blocks_alloc(sizeof *entry);
    *entry = (PageEntry){page->entries, block};
    page->entries = entry;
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
    if (variant_of(block->key) & VARIANT_DETOUR)
        arrput(cache.on_detour, block);
    tie_to_pages_of(block, block);
    for (size_t i = 0; block->trace && i < block->trace->count; i++)
        tie_to_pages_of(block, block->trace->parts[i]);
    if (!findable)
        return;
    Slot *slot = slot_of(in_variant(block->key));
    block_table.used += !slot->block;
    *slot = (Slot){in_variant(block->key), block};
    if (block_table.used * 2 > block_table.size)
        resize_table(block_table.size * (block_table.size < LARGE_TABLE_SIZE ? 4 : 2));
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
    for (size_t i = 0; i < arrlenu(cache.owners); i++)
        cache.owners[i]->invalidated(block);
}

static void invalidate_page(CodePage *page)
{
    for (; page->entries; page->entries = page->entries->next)
        blocks_invalidate(page->entries->block);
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
    for (PageEntry **entry = &page->entries; *entry;) {
        if (covers((*entry)->block, start, end)) {
            blocks_invalidate((*entry)->block);
            *entry = (*entry)->next;
        } else {
            entry = &(*entry)->next;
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
    blocks_invalidate_between(address, address + 1);
}

void blocks_invalidate_between(GuestAddr start, GuestAddr end)
{
    for (GuestAddr page = align_down(start, GUEST_PAGE_SIZE); page < end; page += GUEST_PAGE_SIZE)
        invalidate_range(page_at(page), start, end);
}

void blocks_invalidate_all(void)
{
    for (size_t i = 0; i < hmlenu(cache.pages); i++)
        invalidate_page(&cache.pages[i]);
}

void blocks_invalidate_detour(void)
{
    while (arrlenu(cache.on_detour))
        blocks_invalidate(arrpop(cache.on_detour));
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
