/*
 * What atomic instructions and barriers do to the clocks, and plain accesses to the same variables.
 *
 * A 32-bit release is a barrier and then a plain store, and an acquire is a plain load and then a
 * barrier. So every store passes on the clock of its thread's latest barrier, and every load keeps
 * what it was passed for its thread's next barrier.
 *
 * The C library's barriers are full ones too, but a program cannot count on them. So they take in
 * nothing that the program's own loads were passed.
 */
#include "core/tools/races/internal.h"

#include <string.h>

enum {
    /* A barrier ends one epoch, and each atomic write that it serves ends another. */
    EPOCHS_AFTER_FENCE = 2
};

static uint32_t value_at(const Races *races, GuestAddr address, unsigned size)
{
    return size >= sizeof(uint32_t) ? (uint32_t)accessed_value(races, address, sizeof(uint32_t))
                                    : (uint32_t)accessed_value(races, address, size);
}

static bool covers(const Publication *flag, const Publication *data)
{
    return flag->address && flag->address != data->address && flag->slot == data->slot &&
           flag->stored_at >= data->stored_at;
}

/* The new one may be a flag, or only data that an earlier flag has handed over. */
void atomics_note_publication(ThreadSlot *slot, Publication publication)
{
    const bool stays = covers(&slot->earlier_flag, &publication) && !slot->publication.is_atomic;
    if (!stays)
        slot->earlier_flag =
            covers(&slot->publication, &publication) ? slot->publication : (Publication){0};
    slot->publication = publication;
}

static void note_barrier_fact(Races *races, const MemoryOp *op, uint8_t fact)
{
    if (!(races->tables->barrier_facts[op->index] & fact))
        *WRITABLE(races, barrier_facts[op->index]) |= fact;
}

/*
 * The load before a barrier may be an acquire, and the store after it a release. But if the barrier
 * has evidently served as an acquire, then the store after it is more likely to be plain data.
 */
void atomics_barrier(Races *races, unsigned ordering)
{
    ThreadSlot *slot = races->slot;
    if (races->state->history.is_nearly_full)
        clocks_forget_all(races);
    const MemoryOp *latest = slot->latest;
    const bool follows_atomic = latest && latest->ordering & IS_ATOMIC;
    const bool follows_load = latest && !follows_atomic && latest != &races->barrier;
    const bool has_acquired =
        follows_atomic ||
        (follows_load && !slot->publication.is_acquired && slot->publication.load &&
         site_at(races, slot->publication.load)->op == latest);
    if (ordering & IS_ACQUIRE && follows_load)
        note_barrier_fact(races, latest, PRECEDES_BARRIER);
    slot->latest = ordering & IS_RELEASE && !has_acquired ? &races->barrier : NULL;
    clocks_barrier(races, ordering);
}

void atomics_note_store(Races *races, const MemoryOp *op)
{
    if (races->slot->latest == &races->barrier)
        note_barrier_fact(races, op, FOLLOWS_BARRIER);
}

/* Reading a store that follows a barrier passes on the barrier's epoch, and not the store's own. */
static Epoch epoch_that_orders(const Races *races, unsigned slot, Epoch stored_at)
{
    const ThreadSlot *writer = &races->tables->slots[slot];
    if (!writer->first_fence || writer->first_fence >= stored_at)
        return stored_at;
    const Epoch fence = min_u64(writer->fenced[slot], stored_at - 1);
    return stored_at - fence <= EPOCHS_AFTER_FENCE ? fence : stored_at;
}

Epoch *atomics_pending_clock(Races *races, MemoryOp *load)
{
    ThreadSlot *slot = races->slot;
    const bool is_programs =
        races->word_size == sizeof(uint32_t) && memory_op_is_in_program(races, load);
    *(is_programs ? &slot->has_program_pending : &slot->has_pending) = true;
    return is_programs ? slot->program_pending : slot->pending;
}

static void read_variable(Races *races, const SyncVar *sync, GuestAddr address, MemoryOp *op)
{
    ThreadSlot *slot = races->slot;
    const bool acquires = op->ordering & IS_ACQUIRE || sync->is_released_by_kernel;
    Epoch *clock = acquires ? slot->clock : atomics_pending_clock(races, op);
    sync_acquire(races, sync, clock);
    if (sync->is_shared_outside)
        sync_acquire(races, atomics_variable(races, OUTSIDE_WORLD, 1), clock);
    const Publication *publication = &slot->publication;
    if (sync->written_at <= slot->clock[sync->writer] || !sync->written_by || sync->is_lock ||
        (publication->address == address && publication->stored_at == sync->written_at &&
         publication->is_acquired >= acquires))
        return;
    const Epoch released =
        sync->writer < sync->width ? races->tables->clock_pool[sync->clock + sync->writer] : 0;
    atomics_note_publication(slot, (Publication){address, sync->written_by, sites_here(races, op),
                                                 sync->written_at, released, sync->writer, true,
                                                 acquires});
}

/* Another thread's store ends a release sequence, and a read-modify-write carries it on. */
static void write_variable(Races *races, SyncVar *sync, GuestAddr address, unsigned size,
                           bool is_whole, MemoryOp *op)
{
    const unsigned index = cell_slot(races->now), width = races->state->width;
    const bool releases = op->ordering & IS_RELEASE;
    const Epoch *passed = releases                   ? races->slot->clock
                          : races->slot->first_fence ? races->slot->fenced
                                                     : NULL;
    if (sync->width || passed) {
        Epoch *clock = sync_clock_for_writing(races, sync);
        if (!(op->ordering & IS_RMW) && is_whole && sync->writer != index)
            memset(clock, 0, width * sizeof *clock);
        if (passed)
            clock_join(clock, passed, width);
    }
    if (passed && sync->is_shared_outside)
        clock_join(sync_clock_for_writing(races, atomics_variable(races, OUTSIDE_WORLD, 1)), passed,
                   width);
    sync->writer = index;
    sync->written_at = cell_epoch(races->now);
    sync->ordered_at =
        releases ? sync->written_at : epoch_that_orders(races, index, sync->written_at);
    sync->written_by = sites_here(races, op);
    locks_note_write(races, sync, address, value_at(races, address, size), sync->written_by);
}

/*
 * Nearly all plain accesses to an atomic variable are relaxed atomics. This leaves out those that
 * classify.c could never show to be anything else, so that they cost no room among the conflicts.
 */
static bool may_be_plain(const Races *races, const SyncVar *sync, MemoryOp *op, bool writes)
{
    if (op->ordering & IS_ATOMIC || races->tables->barrier_facts[op->index])
        return false;
    return writes || op->kind != MEMORY_OP_INSTRUCTION ||
           (sync->is_global && memory_op_has_line(races, op));
}

static ShadowCell own_cell(Races *races, ShadowCell bytes, bool writes, MemoryOp *op)
{
    return races->now | bytes | CELL_SYNC | (writes ? CELL_WRITE : 0) |
           (ShadowCell)sites_here(races, op) << SITE_SHIFT;
}

void atomics_check(Races *races, ShadowCell cell, GuestAddr base, bool writes, MemoryOp *op)
{
    const SyncVar *sync = &races->tables->syncs[cell_id(cell)];
    if (sync->ordered_at <= races->slot->clock[sync->writer] || !sync->written_by)
        return;
    if (!may_be_plain(races, sync, op, writes) &&
        !may_be_plain(races, sync, site_at(races, sync->written_by)->op, true))
        return;
    const ShadowCell write =
        (cell & CELL_BYTES) | CELL_WRITE | (ShadowCell)sync->writer << SLOT_SHIFT |
        (ShadowCell)sync->written_at << EPOCH_SHIFT | (ShadowCell)sync->written_by << SITE_SHIFT;
    conflicts_add(races, write, own_cell(races, cell & CELL_BYTES, writes, op), base);
}

/* A plain store that came before the first atomic instruction may have been a release. */
static void take_over_store(Races *races, SyncVar *sync, ShadowCell store)
{
    if (races->tables->slots[cell_slot(store)].first_fence)
        clocks_join_fenced(races, sync_clock_for_writing(races, sync), store);
    sync->first_store = store;
    sync->writer = cell_slot(store);
    sync->written_at = cell_epoch(store);
    sync->written_by = cell_id(store);
    sync->ordered_at = op_at(races, sync->written_by)->kind == MEMORY_OP_INSTRUCTION
                           ? epoch_that_orders(races, sync->writer, sync->written_at)
                           : sync->written_at;
}

/* `writer` is the instruction that is about to write the variable, or NULL. */
static SyncId make_variable(Races *races, const ShadowCell *granule, GuestAddr base,
                            ShadowCell bytes, MemoryOp *writer)
{
    ShadowCell *cells = shadow_for_writing(races, granule);
    const SyncId id = sync_create(races);
    SyncVar *sync = WRITABLE(races, syncs[id]);
    const Region *region =
        base < KERNEL_OBJECTS ? mem_region_at(races->machine->memory, base) : NULL;
    sync->is_global = region && region->kind == REGION_IMAGE;
    sync->is_shared_outside = region && (region->shared || region->kind == REGION_SYSTEM);
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        if (!(cells[i] & bytes))
            continue;
        if (cells[i] & CELL_WRITE)
            take_over_store(races, sync, cells[i] & (bytes | ~CELL_BYTES));
        else if (writer && !is_ordered(races, cells[i]) &&
                 may_be_plain(races, sync, site_at(races, cell_id(cells[i]))->op, false))
            conflicts_add(races, cells[i], own_cell(races, bytes, true, writer), base);
        remove_bytes(&cells[i], bytes);
    }
    const ShadowCell mark = (ShadowCell)id << SITE_SHIFT | CELL_SYNC | bytes;
    const int index = shadow_cell_to_replace(races, cells, mark);
    if (index >= 0) {
        cells[index] = mark;
        return id;
    }
    /* The granule has as many atomic variables as it has room for, so two become one. */
    sync_destroy(races, id);
    cells[0] |= bytes;
    return cell_id(cells[0]);
}

static SyncId find_variable(const ShadowCell *granule, ShadowCell bytes)
{
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        if (granule[i] & CELL_SYNC && granule[i] & bytes)
            return cell_id(granule[i]);
    }
    return 0;
}

SyncVar *atomics_variable(Races *races, GuestAddr address, unsigned size)
{
    const ShadowCell *granule = shadow_granule(races, address);
    const ShadowCell bytes = bytes_in_granule(address, size);
    const SyncId id =
        find_variable(granule, bytes)
            ?: make_variable(races, granule, align_down(address, GRANULE), bytes, NULL);
    return WRITABLE(races, syncs[id]);
}

static bool is_on_own_stack(const Races *races, GuestAddr address)
{
    const Stack *stack = machine_thread_stack(races->machine, races->thread);
    return stack_spec(stack)->top - address - 1 < stack_high_water(stack);
}

/*
 * Nothing says when a local variable's life ends. So its memory is taken to have a new use when a
 * plain store covers more than the variable, or when the stack's own thread makes one.
 */
static bool is_reused(const Races *races, const SyncVar *sync, GuestAddr address, bool covers_more,
                      const MemoryOp *store)
{
    return !(store->ordering & IS_ATOMIC) && !races->tables->barrier_facts[store->index] &&
           (covers_more || (!sync->holder && is_on_own_stack(races, address)));
}

/* A lock cannot order its own initialisation, so this comes before a load acquires anything. */
static void check_initialised(Races *races, const SyncVar *sync, GuestAddr base, MemoryOp *op)
{
    const ShadowCell store = sync->first_store;
    if (is_ordered(races, store) || sync->written_by == cell_id(store))
        return;
    Conflict *conflict =
        conflicts_add(races, store, own_cell(races, store & CELL_BYTES, false, op), base);
    if (conflict)
        conflict->is_before_acquire = true;
}

ShadowCell atomics_access(Races *races, const ShadowCell *granule, GuestAddr base, ShadowCell bytes,
                          bool writes, MemoryOp *op)
{
    ShadowCell touched = 0;
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        const ShadowCell cell = granule[i];
        if (!(cell & CELL_SYNC && cell & bytes))
            continue;
        const ShadowCell own = cell & CELL_BYTES;
        touched |= own;
        if (races->library_call && !(op->ordering & IS_ATOMIC))
            continue;
        const GuestAddr address = first_byte(base, own);
        const unsigned size = (unsigned)__builtin_ctzll(~(own >> address % GRANULE));
        SyncVar *sync = WRITABLE(races, syncs[cell_id(cell)]);
        if (!writes) {
            check_initialised(races, sync, base, op);
            read_variable(races, sync, address, op);
        } else if (!(op->ordering & IS_ATOMIC)) {
            atomics_note_store(races, op);
        }
        atomics_check(races, cell, base, writes, op);
        const bool is_whole = (own & bytes) == own;
        if (writes && is_whole && is_reused(races, sync, address, op->size != size, op)) {
            sync_destroy(races, cell_id(cell));
            shadow_for_writing(races, granule)[i] = 0;
            touched &= ~own;
        } else if (writes) {
            write_variable(races, sync, address, size, is_whole, op);
        } else if (op->ordering & IS_EXCLUSIVE) {
            sync->value = value_at(races, address, size);
        }
    }
    if (writes && touched & bytes)
        clocks_next_epoch(races);
    return touched;
}

void on_atomic_access(void *context, GuestAddr address, unsigned size, Access access)
{
    MemoryOp *op = context;
    Races *races = op->races;
    const bool writes = access == ACCESS_WRITE;
    address %= KERNEL_OBJECTS;
    if (writes)
        private_stack_note_store(races, address, size);
    if (races->library_call && (races->library_call != CALL_CREATION || !writes))
        return;
    if (races->state->history.is_nearly_full)
        clocks_forget_all(races);
    op->size = size;
    const ShadowCell *granule = shadow_granule(races, address);
    const GuestAddr base = align_down(address, GRANULE);
    const ShadowCell bytes = bytes_in_granule(address, size);
    /* A 32-bit core's only atomic load of 64 bits is an exclusive one. */
    const bool will_write = writes || (op->ordering & IS_RMW && size <= races->word_size);
    if (!find_variable(granule, bytes))
        make_variable(races, granule, base, bytes, will_write ? op : NULL);
    if (writes && op->ordering & IS_FENCED)
        clocks_barrier(races, IS_RELEASE);
    atomics_access(races, granule, base, bytes, writes, op);
    if (!writes && op->ordering & IS_FENCED)
        clocks_barrier(races, IS_ACQUIRE);
    races->slot->latest = op;
}
