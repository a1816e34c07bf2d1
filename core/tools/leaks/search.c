/* Marks the blocks that can be reached, and then sorts the rest by which of them holds which. */
#include "core/tools/leaks/search.h"

#include "core/base/containers.h"

#include <string.h>

typedef enum Reach {
    UNREACHED,
    REACHED,
    LOST,      /* and no other lost block points to it */
    HELD_LOST, /* only a lost block does */
} Reach;

typedef struct Candidate {
    GuestAddr start, end;
    const HeapBlock *block;
    Reach reach;
    uint64_t held_blocks, held_bytes;
} Candidate;

typedef struct Search {
    Machine *machine;
    Candidate *all;          /* the live blocks, by address; these are stb_ds arrays */
    Candidate **pending;     /* found, and not yet searched */
    AddressRange *enclosing; /* blocks that pools have been cut from */
    OpenHandle *handles;
    Candidate *holder; /* the lost block that the search started from, or NULL */
} Search;

static int by_start(const void *a, const void *b)
{
    return compare_u64(*(const GuestAddr *)a, *(const GuestAddr *)b);
}

/* A pointer into the middle counts, since a base class or a list's link often lies there. */
static Candidate *candidate_at(const Search *search, GuestAddr address)
{
    size_t low = 0;
    for (size_t high = arrlenu(search->all); high - low > 1;) {
        const size_t middle = (low + high) / 2;
        *(search->all[middle].start <= address ? &low : &high) = middle;
    }
    Candidate *found = &search->all[low];
    return address - found->start < max_u64(found->end - found->start, 1) ? found : NULL;
}

static void follow(Search *search, uint64_t value)
{
    for (size_t i = 0; !search->holder && i < arrlenu(search->handles); i++) {
        if (search->handles[i].value == value)
            search->handles[i].value = 0;
    }
    const GuestAddr address = value << 8 >> 8; /* the top byte may be a tag */
    if (!arrlenu(search->all) || address < search->all[0].start ||
        address > arrlast(search->all).end)
        return;
    Candidate *found = candidate_at(search, address);
    Candidate *holder = search->holder;
    if (!found || found == holder || found->reach == REACHED || found->reach == HELD_LOST)
        return;
    if (found->reach == UNREACHED)
        arrput(search->pending, found);
    found->reach = holder ? HELD_LOST : REACHED;
    if (holder) {
        holder->held_blocks += 1 + found->held_blocks;
        holder->held_bytes += found->end - found->start + found->held_bytes;
    }
}

static void search_range(Search *search, GuestAddr start, GuestAddr end)
{
    const unsigned word_size = arch_word_size(search->machine->target.arch);
    uint8_t page[GUEST_PAGE_SIZE];
    start = align_up(start, word_size);
    for (uint64_t size; start < end; start += size) {
        size = min_u64(end - start, sizeof page - start % sizeof page);
        if (!mem_peek(search->machine->memory, start, page, size))
            continue;
        bool is_empty = true;
        for (size_t at = 0; at + word_size <= size; at += word_size) {
            uint32_t narrow;
            uint64_t word;
            if (word_size == sizeof narrow)
                word = *(uint32_t *)memcpy(&narrow, page + at, sizeof narrow);
            else
                memcpy(&word, page + at, sizeof word);
            if (word)
                follow(search, word);
            is_empty &= !word;
        }
        if (is_empty)
            size += mem_untouched(search->machine->memory, start + size, end - start - size);
    }
}

static void search_pending(Search *search)
{
    while (arrlenu(search->pending)) {
        const Candidate *next = arrpop(search->pending);
        search_range(search, next->start, next->end);
    }
}

static bool may_hold_pointers(const Region *region)
{
    /* A program's data may have been made read-only after it was filled in. */
    return region->permissions & ACCESS_WRITE ||
           (region->permissions == PERM_R && region->kind != REGION_FILE);
}

/*
 * Free memory is full of old pointers. So a region that an allocator has blocks in is its own from
 * the first of them on, but for the spare ends of a program's data, which musl uses.
 */
static AddressRange *ranges_to_skip(Machine *machine, const Allocations *allocations,
                                    const Roots *roots)
{
    AddressRange *ranges = NULL;
    ARRAY_ASSIGN(ranges, roots->dead);
    for (const HeapBlock *block = NULL; (block = allocations_next_block(allocations, block));) {
        const GuestAddr end = block->address + block->size;
        const Region *region = mem_region_at(machine->memory, end - (block->size > 0));
        const bool is_heap =
            region && block->family != FAMILY_POOL &&
            (region->kind == REGION_HEAP || (region->kind == REGION_ANONYMOUS && !block->freed_at));
        if (is_heap || !block->freed_at)
            arrput(ranges, ((AddressRange){block->address, is_heap ? region->end : end}));
    }
    if (ranges)
        qsort(ranges, arrlenu(ranges), sizeof *ranges, by_start);
    return ranges;
}

static void search_roots(Search *search, const Allocations *allocations, const Roots *roots)
{
    GuestMemory *memory = search->machine->memory;
    for (size_t i = 0; i < arrlenu(roots->values); i++)
        follow(search, roots->values[i]);
    AddressRange *skipped = ranges_to_skip(search->machine, allocations, roots);
    size_t next = 0;
    GuestAddr at = 0;
    for (const Region *region; (region = mem_region_at_or_after(memory, at));) {
        at = max_u64(at, region->start);
        GuestAddr end = region->end;
        if (next < arrlenu(skipped) && skipped[next].start <= at) {
            at = max_u64(at, skipped[next++].end);
            continue;
        }
        if (next < arrlenu(skipped))
            end = min_u64(end, skipped[next].start);
        if (may_hold_pointers(region))
            search_range(search, at, end);
        at = end;
    }
    arrfree(skipped);
    search_pending(search);
}

static int largest_first(const void *left, const void *right)
{
    const Leak *a = left;
    const Leak *b = right;
    return compare_u64(b->bytes + b->held_bytes, a->bytes + a->held_bytes)
               ?: compare_u64(a->first_after, b->first_after);
}

static Leak *leaks_by_site(const Search *search)
{
    Leak *sites = NULL;
    for (const Candidate *lost = search->all; lost < search->all + arrlenu(search->all); lost++) {
        const HeapBlock *block = lost->block;
        if (lost->reach != LOST)
            continue;
        if (hmgeti(sites, block->allocated_at) < 0)
            hmputs(sites, ((Leak){block->allocated_at, .first_after = UINT64_MAX}));
        Leak *leak = hmgetp(sites, block->allocated_at);
        leak->blocks++;
        leak->bytes += block->size;
        leak->held_blocks += lost->held_blocks;
        leak->held_bytes += lost->held_bytes;
        if (block->allocated_after < leak->first_after) {
            leak->first = block->address;
            leak->first_after = block->allocated_after;
        }
    }
    Leak *leaks = NULL;
    for (size_t i = 0; i < hmlenu(sites); i++)
        arrput(leaks, sites[i]);
    hmfree(sites);
    if (leaks)
        qsort(leaks, arrlenu(leaks), sizeof *leaks, largest_first);
    return leaks;
}

/* A block that a pool has been cut from is judged by the pool's blocks, as in Valgrind. */
static void drop_enclosing_blocks(Search *search)
{
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(search->all); i++) {
        const Candidate next = search->all[i];
        Candidate *last = kept ? &search->all[kept - 1] : NULL;
        if (!last || next.start >= last->end) {
            search->all[kept++] = next;
            continue;
        }
        const bool is_inner = next.start > last->start || next.end < last->end;
        const Candidate outer = is_inner ? *last : next;
        *last = is_inner ? next : *last;
        arrput(search->enclosing, ((AddressRange){outer.start, outer.end}));
    }
    arrsetlen(search->all, kept);
}

static void search_between_blocks(Search *search, AddressRange range)
{
    for (GuestAddr at = range.start; at < range.end; at += sizeof(GuestAddr)) {
        if (!candidate_at(search, at))
            search_range(search, at, min_u64(at + sizeof(GuestAddr), range.end));
    }
}

Leak *search_for_leaks(Machine *machine, const Allocations *allocations, const Roots *roots,
                       OpenHandle *handles)
{
    Search search = {machine, .handles = handles};
    for (const HeapBlock *block = NULL; (block = allocations_next_block(allocations, block));) {
        if (!block->freed_at && mem_region_at(machine->memory, block->address))
            arrput(search.all,
                   ((Candidate){block->address, block->address + block->size, .block = block}));
    }
    if (search.all) {
        qsort(search.all, arrlenu(search.all), sizeof *search.all, by_start);
        drop_enclosing_blocks(&search);
    }
    /* It may hold the pool's own records, which point to other blocks. */
    for (size_t i = 0; i < arrlenu(search.enclosing); i++)
        search_between_blocks(&search, search.enclosing[i]);
    if (search.all || handles)
        search_roots(&search, allocations, roots);
    for (size_t i = 0; i < arrlenu(search.all); i++) {
        if (search.all[i].reach != UNREACHED)
            continue;
        search.holder = &search.all[i];
        search.holder->reach = LOST;
        arrput(search.pending, search.holder);
        search_pending(&search);
    }
    Leak *leaks = leaks_by_site(&search);
    arrfree(search.all);
    arrfree(search.pending);
    arrfree(search.enclosing);
    return leaks;
}
