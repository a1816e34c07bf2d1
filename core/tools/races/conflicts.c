/*
 * Keeps the first conflict between each two sites, with what was known of its memory at the time.
 */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"

enum {
    /* Finding the block around an address looks at every block, so it is done only so often. */
    MOST_BLOCK_SEARCHES = 1024,
    /* How far a lock's owner or count may lie from the word that is taken. */
    LOCK_FIELDS = 32,
};

static size_t table_position(const Races *races, SiteId earlier, SiteId later)
{
    const Tables *tables = races->tables;
    size_t index = spread_bits((uint64_t)earlier << 32 | later) >> 32;
    for (;; index++) {
        index %= COUNT_OF(tables->conflict_table);
        const unsigned number = tables->conflict_table[index];
        if (!number || (tables->conflicts[number - 1].earlier.site == earlier &&
                        tables->conflicts[number - 1].later.site == later))
            return index;
    }
}

const Conflict *conflicts_find(const Races *races, SiteId earlier, SiteId later)
{
    const unsigned number = races->tables->conflict_table[table_position(races, earlier, later)];
    return number ? &races->tables->conflicts[number - 1] : NULL;
}

static void describe_memory(Races *races, Conflict *conflict)
{
    Stack *const *stacks = stacks_live(races->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++) {
        const StackSpec *spec = stack_spec(stacks[i]);
        if (spec->top - conflict->address - 1 < stack_high_water(stacks[i])) {
            conflict->stack_owner = spec->thread;
            return;
        }
    }
    const Region *region = mem_region_at(races->machine->memory, conflict->address);
    if (races->state->conflicts > MOST_BLOCK_SEARCHES || !region || region->kind == REGION_IMAGE)
        return;
    const HeapBlock *block = allocations_block_near(races->allocations, conflict->address);
    if (block && conflict->address - block->address < block->size)
        conflict->block = *block;
}

static void note_rmw(Races *races, const ShadowCell *granule, GuestAddr address, unsigned bytes,
                     void *found)
{
    (void)address;
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        if (granule[i] & CELL_SYNC && granule[i] & bytes)
            *(bool *)found |= races->tables->syncs[cell_id(granule[i])].has_rmw;
    }
}

/*
 * Neighbouring accesses from one site share a shadow cell, so each of them may have started here.
 */
static bool starts_at(const Races *races, ShadowCell cell, unsigned byte)
{
    const unsigned size = site_at(races, cell_id(cell))->op->size;
    const unsigned first = (unsigned)__builtin_ctzll(cell);
    return cell & CELL_FIRST && size && (byte - first) % size == 0;
}

Conflict *conflicts_add(Races *races, ShadowCell earlier, ShadowCell later, GuestAddr address)
{
    State *state = races->state;
    const size_t position = table_position(races, cell_id(earlier), cell_id(later));
    const unsigned number = races->tables->conflict_table[position];
    if (number) {
        WRITABLE(races, conflicts[number - 1])->count++;
        return NULL;
    }
    if (state->conflicts == MAX_CONFLICTS) {
        state->has_lost_conflicts = true;
        return NULL;
    }
    const unsigned byte = (unsigned)__builtin_ctzll(earlier & later);
    Conflict *conflict = WRITABLE(races, conflicts[state->conflicts]);
    *WRITABLE(races, conflict_table[position]) = ++state->conflicts;
    machine_current_thread(races->machine);
    const Epoch first_fence = races->tables->slots[cell_slot(earlier)].first_fence;
    *conflict = (Conflict){
        {cell_id(earlier), clocks_thread_of(races, earlier), (earlier & CELL_WRITE) != 0},
        {cell_id(later), races->thread->id, (later & CELL_WRITE) != 0},
        .address = address + byte,
        .is_on_sync_var = (later & CELL_SYNC) != 0,
        .follows_fence = first_fence && first_fence < cell_epoch(earlier),
        .start_together = starts_at(races, earlier, byte) && starts_at(races, later, byte),
        .earlier_epoch = cell_epoch(earlier),
        .is_in_allocator = allocations_in_own_code(races->allocations, races->thread),
        .count = 1,
        .instructions = races->machine->instructions,
    };
    const Publication *publications[] = {&races->slot->publication, &races->slot->earlier_flag};
    for (size_t i = 0; i < COUNT_OF(publications); i++) {
        if (publications[i]->slot == cell_slot(earlier) &&
            publications[i]->address != conflict->address &&
            publications[i]->stored_at >= cell_epoch(earlier))
            conflict->publications[i] = *publications[i];
    }
    shadow_visit(races, conflict->address - min_u64(conflict->address, LOCK_FIELDS), LOCK_FIELDS,
                 note_rmw, &conflict->is_beside_rmw);
    describe_memory(races, conflict);
    return conflict;
}

void conflicts_note_ending(Races *races, Epoch since)
{
    races->slot->ending_since = since;
    for (uint32_t i = 0; since && i < races->state->conflicts; i++) {
        const Conflict *conflict = &races->tables->conflicts[i];
        if (conflict->earlier.thread == races->thread->id && conflict->earlier_epoch > since)
            WRITABLE(races, conflicts[i])->announced_end = true;
    }
}
