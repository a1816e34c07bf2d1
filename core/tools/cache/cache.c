/* Keeps a bit for each byte that is dirty in the data cache. */
#include "core/tools/cache/cache.h"

#include "core/base/containers.h"
#include "core/engine/engine.h"
#include "core/tools/stale_code/stale_code.h"

enum {
    LINE_SIZE = 32,
    PAGE_LINES = GUEST_PAGE_SIZE / LINE_SIZE,
};

typedef struct DirtyPage {
    GuestAddr address;
    uint32_t bytes[PAGE_LINES]; /* a bit for each */
    GuestAddr writers[PAGE_LINES];
} DirtyPage;

typedef struct Cache {
    GuestAddr start;
    uint64_t size;
    DirtyPage **by_number; /* from `start` */
    DirtyPage **dirty;     /* the same pages, since programs flush far more than they write */
    /* After a jump in time the past may be repeating, with no system there to tell of flushes. */
    bool is_paused;
} Cache;

/* The bytes of the line at `line` that lie between `start` and `end`. */
static uint32_t bytes_within(GuestAddr line, GuestAddr start, GuestAddr end)
{
    uint64_t first = max_u64(start, line) - line;
    uint64_t count = min_u64(end, line + LINE_SIZE) - line - first;
    return (uint32_t)(((UINT64_C(1) << count) - 1) << first);
}

static DirtyPage **slot_of(const Cache *cache, GuestAddr address)
{
    return &cache->by_number[(address - cache->start) / GUEST_PAGE_SIZE];
}

static void on_write(void *context, GuestAddr address, unsigned size, Access access)
{
    Cache *cache = context;
    (void)access;
    for (GuestAddr line = align_down(address, LINE_SIZE);
         line < address + size && line - cache->start < cache->size && !cache->is_paused;
         line += LINE_SIZE) {
        DirtyPage **slot = slot_of(cache, line);
        if (!*slot) {
            *slot = NEW(DirtyPage);
            (*slot)->address = align_down(line, GUEST_PAGE_SIZE);
            arrput(cache->dirty, *slot);
        }
        size_t index = line % GUEST_PAGE_SIZE / LINE_SIZE;
        if (!(*slot)->bytes[index])
            (*slot)->writers[index] = engine_pc();
        (*slot)->bytes[index] |= bytes_within(line, address, address + size);
    }
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    (void)instruction;
    if (((Cache *)tool->data)->size)
        probes_on_access(probes, ACCESS_WRITE, on_write, tool->data);
}

void cache_follow(Tool *tool, GuestAddr start, GuestAddr end)
{
    Cache *cache = tool->data;
    cache->start = start;
    cache->size = end - start;
    cache->by_number = alloc_zeroed(cache->size / GUEST_PAGE_SIZE, sizeof(DirtyPage *));
}

/* The hardware flushes whole lines. */
void cache_flush(Tool *tool, GuestAddr address, uint64_t size)
{
    Cache *cache = tool->data;
    cache->is_paused = false;
    for (size_t i = arrlenu(cache->dirty); i-- > 0 && size > 0;) {
        DirtyPage *page = cache->dirty[i];
        GuestAddr first = max_u64(align_down(address, LINE_SIZE), page->address);
        GuestAddr end = min_u64(address + size, page->address + GUEST_PAGE_SIZE);
        uint32_t left = first >= end;
        for (size_t line = 0; line < PAGE_LINES && first < end; line++) {
            GuestAddr at = page->address + line * LINE_SIZE;
            left |= page->bytes[line] = at >= first && at < end ? 0 : page->bytes[line];
        }
        if (!left) {
            *slot_of(cache, page->address) = NULL;
            arrdelswap(cache->dirty, i);
            free(page);
        }
    }
}

Unflushed cache_find_unflushed(Tool *tool, GuestAddr address, uint64_t size)
{
    Cache *cache = tool->data;
    Unflushed found = {0};
    cache->is_paused = false;
    for (GuestAddr line = align_down(address, LINE_SIZE);
         line < address + size && line - cache->start < cache->size; line += LINE_SIZE) {
        const DirtyPage *page = *slot_of(cache, line);
        size_t index = line % GUEST_PAGE_SIZE / LINE_SIZE;
        if (!page) {
            line += (PAGE_LINES - 1 - index) * LINE_SIZE;
            continue;
        }
        uint32_t bytes = page->bytes[index] & bytes_within(line, address, address + size);
        if (bytes && !found.bytes)
            found = (Unflushed){0, line + (unsigned)__builtin_ctz(bytes), page->writers[index]};
        found.bytes += (unsigned)__builtin_popcount(bytes);
    }
    return found;
}

/* The system keeps the cache in step with what it writes itself, such as a file's contents. */
static void memory_changed(Tool *tool, const MemoryChange *change)
{
    const Cache *cache = tool->data;
    const Region *range = &change->region;
    if (change->kind == CHANGE_WRITE && range->start - cache->start < cache->size &&
        !cache->is_paused)
        cache_flush(tool, range->start, range->end - range->start);
}

static void restore(Tool *tool, const void *saved)
{
    (void)saved;
    cache_flush(tool, 0, UINT64_MAX);
    ((Cache *)tool->data)->is_paused = true;
}

static void start(Tool *tool)
{
    if (tool->machine->target.platform->cache_flush_of_call)
        machine_attach(tool->machine, &stale_code_tool, NULL);
}

static void stop(Tool *tool)
{
    Cache *cache = tool->data;
    cache_flush(tool, 0, UINT64_MAX);
    arrfree(cache->dirty);
    free(cache->by_number);
}

const ToolType cache_tool = {
    .name = "cache",
    .data_size = sizeof(Cache),
    .events = {.start = start,
               .translating = translating,
               .memory_changed = memory_changed,
               .restore = restore,
               .stop = stop},
};
