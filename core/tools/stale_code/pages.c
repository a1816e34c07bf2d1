/* Decides which pages to follow, and keeps their copies through writes, flushes and mappings. */
#include "core/tools/stale_code/pages.h"

#include "core/base/containers.h"
#include "core/engine/inline_tests.h"

#include <string.h>
#include <sys/stat.h>

enum {
    /* A page that is written this often and never run is data, as in an executable stack. */
    MOST_FOLLOWED_WRITES = GUEST_PAGE_SIZE,
    FILE_OFFSET_BITS = 42,
};

void code_pages_create(CodePages *pages, Machine *machine)
{
    *pages =
        (CodePages){machine, {.machine = machine}, .filter = alloc_zeroed(PAGE_FILTER_SIZE, 1)};
}

void code_pages_destroy(CodePages *pages)
{
    for (size_t i = 0; i < hmlenu(pages->pages); i++)
        free(pages->pages[i].cached);
    hmfree(pages->pages);
    arrfree(pages->views);
    free(pages->filter);
    call_sites_free(&pages->sites);
}

GuestAddr code_pages_key(const CodePages *pages, GuestAddr address)
{
    for (size_t i = arrlenu(pages->views); i-- > 0;) {
        const SharedView *view = &pages->views[i];
        if (address >= view->start && address < view->end)
            return view->key + (address - view->start);
    }
    return address;
}

static CodePage *find_page(CodePages *pages, GuestAddr address)
{
    const GuestAddr key = code_pages_key(pages, align_down(address, GUEST_PAGE_SIZE));
    return hmgetp_null(pages->pages, key);
}

static CodePage *page_at(CodePages *pages, GuestAddr address)
{
    CodePage *page = find_page(pages, address);
    if (page)
        return page;
    address = align_down(address, GUEST_PAGE_SIZE);
    hmputs(pages->pages, ((CodePage){code_pages_key(pages, address), .address = address}));
    return find_page(pages, address);
}

static void hear_of_writes(CodePages *pages, GuestAddr start, GuestAddr end, bool hears)
{
    const uint64_t first = start / GUEST_PAGE_SIZE;
    const uint64_t count = min_u64((end - start) / GUEST_PAGE_SIZE, PAGE_FILTER_SIZE);
    const uint64_t before_wrap = min_u64(count, PAGE_FILTER_SIZE - first % PAGE_FILTER_SIZE);
    memset(pages->filter + first % PAGE_FILTER_SIZE, hears, before_wrap);
    memset(pages->filter, hears, count - before_wrap);
}

static bool is_executable(const CodePages *pages, GuestAddr address)
{
    const Region *region = mem_region_at(pages->machine->memory, address);
    return region && region->permissions & ACCESS_FETCH;
}

static bool has_executable_view(const CodePages *pages, GuestAddr key)
{
    for (size_t i = 0; i < arrlenu(pages->views); i++) {
        const SharedView *view = &pages->views[i];
        if (key - view->key < view->end - view->start &&
            is_executable(pages, view->start + (key - view->key)))
            return true;
    }
    return false;
}

static bool holds_code(const CodePages *pages, const CodePage *page, const Region *region)
{
    /* Writing to a private file mapping gives it a new page, which has never been executable. */
    const bool is_new = region->kind != REGION_ANONYMOUS && !region->shared && !page->was_written &&
                        pages->machine->target.platform->flushes_new_code_pages;
    return region->permissions & ACCESS_FETCH || (page->lines_run && !is_new) ||
           (region->shared && has_executable_view(pages, page->key));
}

static bool start_caching(CodePages *pages, CodePage *page, GuestAddr start)
{
    CachedCode *cached = NEW(CachedCode);
    if (!mem_peek(pages->machine->memory, start, cached->in_memory, GUEST_PAGE_SIZE)) {
        free(cached);
        return false;
    }
    memcpy(cached->in_cache, cached->in_memory, GUEST_PAGE_SIZE);
    page->cached = cached;
    return true;
}

static void before_write_in_page(CodePages *pages, GuestAddr address, unsigned size)
{
    Machine *machine = pages->machine;
    const GuestAddr start = align_down(address, GUEST_PAGE_SIZE), end = start + GUEST_PAGE_SIZE;
    const Region *region = mem_region_at(machine->memory, address);
    if (!region || !(region->permissions & ACCESS_WRITE))
        return;
    CodePage *page = page_at(pages, address);
    const CallSiteId writer = call_site_here(&pages->sites, machine_current_thread(machine));
    if (!page->cached && !(holds_code(pages, page, region) && start_caching(pages, page, start))) {
        if (!page->was_written && machine->target.platform->flushes_new_code_pages)
            page->first_writer = writer;
        page->was_written = true;
        page->lines_run = 0;
        hear_of_writes(pages, start, end, false);
        return;
    }
    CachedCode *cached = page->cached;
    page->address = start;
    page->was_written = cached->needs_clean = cached->needs_invalidation = true;
    cached->written_after = machine->instructions;
    for (GuestAddr word = align_down(address, 4); word < address + size; word += 4)
        cached->writers[word / 4 % PAGE_WORDS] = writer;
    if (!page->lines_run && ++cached->writes > MOST_FOLLOWED_WRITES) {
        cached->has_unseen_writes = true;
        hear_of_writes(pages, start, end, false);
    }
}

void code_pages_before_write(void *context, GuestAddr address, unsigned size, Access access)
{
    (void)access;
    const unsigned first = (unsigned)min_u64(size, GUEST_PAGE_SIZE - address % GUEST_PAGE_SIZE);
    before_write_in_page(context, address, first);
    if (first < size)
        before_write_in_page(context, address + first, size - first);
}

static void drop_copies(CodePage *page)
{
    free(page->cached);
    page->cached = NULL;
    page->first_writer = 0;
}

typedef void PageVisitor(CodePages *pages, CodePage *page, GuestAddr start,
                         const CacheFlush *flush);

static void visit_pages(CodePages *pages, const CacheFlush *flush, PageVisitor *visit)
{
    const GuestAddr start = align_down(flush->range.start, GUEST_PAGE_SIZE), end = flush->range.end;
    if (end <= flush->range.start)
        return;
    const uint64_t count = (end - start - 1) / GUEST_PAGE_SIZE + 1;
    const bool is_sparse = count > hmlenu(pages->pages);
    for (size_t i = 0; i < (is_sparse ? hmlenu(pages->pages) : count); i++) {
        const GuestAddr address = is_sparse ? pages->pages[i].address : start + i * GUEST_PAGE_SIZE;
        CodePage *page = is_sparse ? &pages->pages[i] : find_page(pages, address);
        if (page && address >= start && address < end)
            visit(pages, page, address, flush);
    }
}

static void flush_page(CodePages *pages, CodePage *page, GuestAddr start, const CacheFlush *flush)
{
    CachedCode *cached = page->cached;
    page->first_writer = 0;
    if (!cached || !(cached->needs_clean || cached->needs_invalidation))
        return;
    const size_t first = max_u64(flush->range.start, start) - start;
    const size_t end = min_u64(flush->range.end - start, GUEST_PAGE_SIZE);
    const bool is_whole = end - first == GUEST_PAGE_SIZE;
    uint8_t now[GUEST_PAGE_SIZE];
    if ((is_whole && cached->has_unseen_writes) ||
        !mem_peek(pages->machine->memory, start + first, now + first, end - first)) {
        drop_copies(page);
        return;
    }
    cached->writes = 0;
    cached->needs_clean &= !(is_whole && flush->cleans_data);
    cached->needs_invalidation &= !(is_whole && flush->invalidates_code);
    for (size_t at = first, size; at < end; at += size) {
        size = min_u64(end, align_up(at + 1, SMALLEST_LINE)) - at;
        /* The instruction cache holds nothing of a line that has never run. */
        const bool has_run = page->lines_run >> at / SMALLEST_LINE & 1;
        if (flush->cleans_data)
            memcpy(cached->in_memory + at, now + at, size);
        if (flush->invalidates_code || (flush->cleans_data && !has_run))
            memcpy(cached->in_cache + at, now + at, size);
    }
}

void code_pages_flush(CodePages *pages, const CacheFlush *flush)
{
    visit_pages(pages, flush, flush_page);
}

static void forget_page(CodePages *pages, CodePage *page, GuestAddr start, const CacheFlush *flush)
{
    (void)pages, (void)flush;
    /* Shared memory outlasts one of its views. */
    if (page->key != start)
        return;
    drop_copies(page);
    page->lines_run = 0;
    page->was_written = false;
}

static void forget_range(CodePages *pages, GuestAddr start, GuestAddr end, bool is_unmapped)
{
    visit_pages(pages, &(CacheFlush){.range = {start, end}}, forget_page);
    for (size_t i = arrlenu(pages->views); is_unmapped && i-- > 0;) {
        const SharedView view = pages->views[i];
        if (view.start >= end || view.end <= start)
            continue;
        arrdel(pages->views, i);
        if (view.start < start)
            arrput(pages->views, ((SharedView){view.start, start, view.key}));
        if (view.end > end)
            arrput(pages->views, ((SharedView){end, view.end, view.key + (end - view.start)}));
    }
}

static void add_views(CodePages *pages, const MemoryChange *change)
{
    const Region *region = &change->region;
    struct stat file;
    if (change->kind == CHANGE_ALIAS) {
        const GuestAddr key = code_pages_key(pages, change->source);
        const GuestAddr source_end = change->source + (region->end - region->start);
        if (key == change->source && !has_executable_view(pages, key))
            arrput(pages->views, ((SharedView){change->source, source_end, key}));
        arrput(pages->views, ((SharedView){region->start, region->end, key}));
    } else if (region->shared && change->fd >= 0 && fstat(change->fd, &file) == 0) {
        /* No address has the top bit. */
        const GuestAddr key = UINT64_C(1) << 63 | (file.st_ino ^ file.st_dev << 12)
                                                      << FILE_OFFSET_BITS;
        arrput(pages->views, ((SharedView){region->start, region->end, key + region->file_offset}));
    }
}

/* The first write to each page then decides whether more are of interest. */
static void follow_range(CodePages *pages, GuestAddr start, GuestAddr end)
{
    GuestMemory *memory = pages->machine->memory;
    bool has_shared_code = false;
    for (const Region *region = mem_region_at_or_after(memory, start);
         region && region->start < end; region = mem_region_at_or_after(memory, region->end)) {
        const bool may_be_code = region->permissions & ACCESS_FETCH || region->shared ||
                                 (region->kind != REGION_HEAP && region->kind != REGION_STACK);
        has_shared_code |= region->shared && region->permissions & ACCESS_FETCH;
        if (may_be_code && region->permissions & ACCESS_WRITE)
            hear_of_writes(pages, max_u64(start, region->start), min_u64(end, region->end), true);
    }
    for (size_t i = 0; has_shared_code && i < arrlenu(pages->views); i++)
        hear_of_writes(pages, pages->views[i].start, pages->views[i].end, true);
}

void code_pages_memory_changed(CodePages *pages, const MemoryChange *change)
{
    const GuestAddr start = change->region.start, end = change->region.end;
    /* Loaders and debuggers flush what they write. */
    if (change->kind == CHANGE_WRITE) {
        code_pages_flush(pages, &(CacheFlush){{start, end}, true, true});
        return;
    }
    if (change->kind == CHANGE_REMAP)
        forget_range(pages, change->source, change->source + change->source_size, true);
    if (change->kind != CHANGE_PROTECT)
        forget_range(pages, start, end, change->kind != CHANGE_DISCARD);
    if (change->kind == CHANGE_MAP || change->kind == CHANGE_ALIAS)
        add_views(pages, change);
    follow_range(pages, start, end);
}

void code_pages_start_afresh(CodePages *pages)
{
    for (size_t i = 0; i < hmlenu(pages->pages); i++) {
        CodePage *page = &pages->pages[i];
        if (page->was_written)
            hear_of_writes(pages, page->address, page->address + GUEST_PAGE_SIZE, true);
        drop_copies(page);
    }
}

StaleCode code_pages_fetch(CodePages *pages, const Instruction *instruction)
{
    const GuestAddr address = instruction->address;
    const size_t offset = address % GUEST_PAGE_SIZE;
    CodePage *page = page_at(pages, address);
    if (!page->lines_run)
        hear_of_writes(pages, address - offset, address - offset + GUEST_PAGE_SIZE, true);
    page->lines_run |= (__uint128_t)1 << offset / SMALLEST_LINE;
    const CachedCode *cached = page->cached;
    if (!cached)
        return (StaleCode){page->first_writer ? CODE_IS_FLUSHED_BY_KERNEL : CODE_IS_FLUSHED,
                           .writer = page->first_writer};

    uint8_t now[4];
    const size_t size = min_u64(instruction->size, GUEST_PAGE_SIZE - offset);
    if (!mem_peek(pages->machine->memory, address, now, size))
        return (StaleCode){0};
    const bool is_cleaned = memcmp(now, cached->in_memory + offset, size) == 0;
    const bool is_invalidated = memcmp(now, cached->in_cache + offset, size) == 0;
    if (is_cleaned && is_invalidated)
        return (StaleCode){0};
    StaleCode stale = {is_cleaned       ? CODE_IS_NOT_INVALIDATED
                       : is_invalidated ? CODE_IS_UNCLEANED
                                        : CODE_IS_UNFLUSHED,
                       .written_after = cached->written_after};
    if (!cached->has_unseen_writes)
        stale.writer = cached->writers[offset / 4] ?: cached->writers[(offset + size - 1) / 4];
    (void)instruction_from_bytes(instruction->isa, address,
                                 (is_invalidated ? cached->in_memory : cached->in_cache) + offset,
                                 GUEST_PAGE_SIZE - offset, &stale.former);
    return stale;
}
