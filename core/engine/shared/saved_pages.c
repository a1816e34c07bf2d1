/* Chooses the pages whose blocks can be saved, and checks loaded ones before their first use. */
#include "core/engine/shared/saved_pages.h"

#include "core/base/containers.h"
#include "core/engine/shared/profile.h"
#include "core/engine/shared/watches.h"
#include "core/engine/shared/windows.h"
#include "core/memory/fetch.h"

#include <string.h>
#include <sys/mman.h>

typedef struct Group {
    GuestAddr start, end;
    const SavedPage *pages;
    uint8_t *copies;
    size_t count;
} Group;

static Group *unchecked; /* by address */

bool translation_is_plain(void)
{
    return !engine.config.every_call && !is_profiling() && !watched_accesses() &&
           !engine.extra_feature_count && !engine.real_atomics && !engine.write_marks &&
           !(engine.debugging & (DEBUG_VERIFY | DEBUG_PRINT));
}

bool client_has_probes(void)
{
    const EngineHooks *hooks = &engine.config.hooks;
    return !hooks->has_probes || hooks->has_probes(hooks->context);
}

bool ask_for_probes(const Instruction *instruction, Probes *probes)
{
    static const uint8_t none[sizeof *probes];
    memset(probes, 0, sizeof *probes);
    engine.config.hooks.translating(engine.config.hooks.context, instruction, probes);
    return memcmp((const uint8_t *)probes, none, sizeof none) != 0;
}

static bool part_needs_probes(const Block *part)
{
    const GuestAddr start = key_pc(part->key);
    Instruction instruction;
    Probes probes;
    for (GuestAddr pc = start; pc < start + part->size; pc += instruction.size) {
        if (!instruction_fetch(engine.config.memory, key_isa(part->key), pc, &instruction) ||
            ask_for_probes(&instruction, &probes))
            return true;
    }
    return false;
}

static void invalidate_if_probed(Block *block)
{
    for (size_t i = 0; !block->invalid && i < (block->trace ? block->trace->count : 1U); i++) {
        if (part_needs_probes(block->trace ? block->trace->parts[i] : block))
            blocks_invalidate(block);
    }
}

/* NULL unless the page is code that only a change of mapping, or a debugger, can alter. */
static const Region *fixed_code_at(GuestAddr page)
{
    const Region *region = mem_region_at(engine.config.memory, page);
    return region && !region->shared && (region->permissions & PERM_RWX) == PERM_RX ? region : NULL;
}

static void invalidate_each(const PageEntry *entry)
{
    for (; entry; entry = entry->next)
        blocks_invalidate(entry->block);
}

static bool is_unchanged(const SavedPage *page, const uint8_t *copy)
{
    uint8_t now[GUEST_PAGE_SIZE];
    const Region *region = fixed_code_at(page->start);
    return region && region->permissions == page->permissions &&
           page->checks_landing_pads == engine.has_guarded_pages &&
           page->window_of_sp == windows.of_sp &&
           mem_peek(engine.config.memory, page->start, now, sizeof now) &&
           memcmp(now, copy, sizeof now) == 0;
}

static Group take_group(size_t index)
{
    const Group group = unchecked[index];
    arrdel(unchecked, index);
    return group;
}

static void check_group(Group group, bool can_use)
{
    for (size_t i = 0; i < group.count; i++) {
        if (can_use && is_unchanged(&group.pages[i], group.copies + i * GUEST_PAGE_SIZE))
            blocks_adopt_page(group.pages[i].start, group.pages[i].entries);
        else
            invalidate_each(group.pages[i].entries);
    }
    for (size_t i = 0; i < group.count && client_has_probes(); i++) {
        for (const PageEntry *entry = group.pages[i].entries; entry; entry = entry->next)
            invalidate_if_probed(entry->block);
    }
    munmap(group.copies, group.count * GUEST_PAGE_SIZE);
}

static int against_group(const void *key, const void *element)
{
    const GuestAddr address = *(const GuestAddr *)key;
    const Group *group = element;
    return (address >= group->end) - (address < group->start);
}

void saved_pages_check(GuestAddr address)
{
    const Group *group = unchecked ? bsearch(&address, unchecked, arrlenu(unchecked),
                                             sizeof *unchecked, against_group)
                                   : NULL;
    if (group)
        check_group(take_group((size_t)(group - unchecked)), translation_is_plain());
}

void saved_pages_load(const SavedPage *pages, size_t count, uint8_t *copies)
{
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || pages[i].group != pages[i - 1].group)
            arrput(unchecked, ((Group){pages[i].start, .pages = &pages[i],
                                       .copies = copies + i * GUEST_PAGE_SIZE}));
        arrlast(unchecked).end = pages[i].start + GUEST_PAGE_SIZE;
        arrlast(unchecked).count++;
    }
}

void saved_pages_forget(void)
{
    for (size_t i = 0; i < arrlenu(unchecked); i++)
        munmap(unchecked[i].copies, unchecked[i].count * GUEST_PAGE_SIZE);
    arrfree(unchecked);
}

static bool is_within(const Region *region, GuestAddr start, uint64_t size)
{
    return region->start <= start && start + size <= region->end;
}

static bool stays_within(const Region *region, const Block *block)
{
    bool stays = is_within(region, key_pc(block->key), block->size);
    for (size_t i = 0; block->trace && i < block->trace->count; i++)
        stays &=
            is_within(region, key_pc(block->trace->parts[i]->key), block->trace->parts[i]->size);
    for (const Link *link = block->incoming; link; link = link->next)
        stays &= is_within(region, link->from, 1);
    return stays;
}

static int by_address(const void *a, const void *b)
{
    return compare_u64(((const SavedPage *)a)->start, ((const SavedPage *)b)->start);
}

SavedPage *saved_pages_select(size_t *block_count)
{
    while (arrlenu(unchecked))
        check_group(take_group(0), false);
    SavedPage *saved = NULL;
    const CodePage *pages = blocks_pages();
    *block_count = 0;
    for (const CodePage *page = pages; page < pages + hmlenu(pages); page++) {
        const Region *region = page->compared ? NULL : fixed_code_at(page->key);
        const size_t before = *block_count;
        for (const PageEntry *entry = page->entries; entry; entry = entry->next) {
            Block *block = entry->block;
            if (!region || !block->can_be_saved || !stays_within(region, block))
                blocks_invalidate(block);
            *block_count += !block->invalid;
        }
        if (region && *block_count > before)
            arrput(saved, ((SavedPage){page->key, region->start, page->entries, region->permissions,
                                       engine.has_guarded_pages, (uint8_t)windows.of_sp}));
    }
    if (saved)
        qsort(saved, arrlenu(saved), sizeof *saved, by_address);
    return saved;
}
