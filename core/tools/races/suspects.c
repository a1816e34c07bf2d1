/* Keeps the first conflict between each two sites, with what was known of its memory at the time.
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
        index %= COUNT_OF(tables->suspect_table);
        const unsigned number = tables->suspect_table[index];
        if (!number || (tables->suspects[number - 1].earlier.site == earlier &&
                        tables->suspects[number - 1].later.site == later))
            return index;
    }
}

const Suspect *suspects_find(const Races *races, SiteId earlier, SiteId later)
{
    const unsigned number = races->tables->suspect_table[table_position(races, earlier, later)];
    return number ? &races->tables->suspects[number - 1] : NULL;
}

static void describe_memory(Races *races, Suspect *suspect)
{
    Stack *const *stacks = stacks_live(races->machine->stacks);
    for (size_t i = 0; i < arrlenu(stacks); i++) {
        const StackSpec *spec = stack_spec(stacks[i]);
        if (spec->top - suspect->address - 1 < stack_high_water(stacks[i])) {
            suspect->stack_owner = spec->thread;
            return;
        }
    }
    const Region *region = mem_region_at(races->machine->memory, suspect->address);
    if (races->state->suspects > MOST_BLOCK_SEARCHES || !region || region->kind == REGION_IMAGE)
        return;
    const HeapBlock *block = allocations_block_near(races->allocations, suspect->address);
    if (block && suspect->address - block->address < block->size)
        suspect->block = *block;
}

static void note_rmw(Races *races, const Record *granule, GuestAddr address, unsigned bytes,
                     void *found)
{
    (void)address;
    for (unsigned i = 0; i < RECORDS_PER_GRANULE; i++) {
        if (granule[i] & RECORD_SYNC && granule[i] & bytes)
            *(bool *)found |= races->tables->syncs[record_id(granule[i])].has_rmw;
    }
}

/* Neighbouring accesses from one site share a record, so each of them may have started here. */
static bool starts_at(const Races *races, Record record, unsigned byte)
{
    const unsigned size = site_at(races, record_id(record))->place->size;
    const unsigned first = (unsigned)__builtin_ctzll(record);
    return record & RECORD_FIRST && size && (byte - first) % size == 0;
}

void suspects_add(Races *races, Record earlier, Record later, GuestAddr address)
{
    State *state = races->state;
    const size_t position = table_position(races, record_id(earlier), record_id(later));
    const unsigned number = races->tables->suspect_table[position];
    if (number) {
        WRITABLE(races, suspects[number - 1])->count++;
        return;
    }
    if (state->suspects == MAX_SUSPECTS) {
        state->has_lost_suspects = true;
        return;
    }
    const unsigned byte = (unsigned)__builtin_ctzll(earlier & later);
    Suspect *suspect = WRITABLE(races, suspects[state->suspects]);
    *WRITABLE(races, suspect_table[position]) = ++state->suspects;
    machine_current_thread(races->machine);
    *suspect = (Suspect){
        {record_id(earlier), clocks_thread_of(races, earlier), (earlier & RECORD_WRITE) != 0},
        {record_id(later), races->thread->id, (later & RECORD_WRITE) != 0},
        .address = address + byte,
        .start_together = starts_at(races, earlier, byte) && starts_at(races, later, byte),
        .earlier_epoch = record_epoch(earlier),
        .count = 1,
        .instructions = races->machine->instructions,
    };
    const Handover *handovers[] = {&races->slot->handover, &races->slot->covering};
    for (size_t i = 0; i < COUNT_OF(handovers); i++) {
        if (handovers[i]->slot == record_slot(earlier) &&
            handovers[i]->address != suspect->address &&
            handovers[i]->stored_at >= record_epoch(earlier))
            suspect->handovers[i] = *handovers[i];
    }
    shadow_visit(races, suspect->address - min_u64(suspect->address, LOCK_FIELDS), LOCK_FIELDS,
                 note_rmw, &suspect->is_beside_rmw);
    describe_memory(races, suspect);
}

void suspects_note_ending(Races *races, Epoch since)
{
    races->slot->ending_since = since;
    for (uint32_t i = 0; since && i < races->state->suspects; i++) {
        const Suspect *suspect = &races->tables->suspects[i];
        if (suspect->earlier.thread == races->thread->id && suspect->earlier_epoch > since)
            WRITABLE(races, suspects[i])->announced_end = true;
    }
}
