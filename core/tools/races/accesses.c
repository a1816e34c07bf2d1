/*
 * What each load and store does to the shadow memory and to the clocks.
 *
 * A 32-bit release is a barrier and then a plain store, and an acquire is a plain load and then a
 * barrier. So every store passes on the clock of its thread's latest barrier, and every load keeps
 * what it was passed for its thread's next barrier.
 */
#include "core/tools/races/internal.h"

#include <string.h>

enum {
    /* Freeing a block counts as writing this much of it, though all of it is checked. */
    MARKED_AS_FREED = 1024
};

static bool is_ordered(const Races *races, ShadowCell cell)
{
    return cell_epoch(cell) <= races->slot->clock[cell_slot(cell)];
}

static GuestAddr first_byte(GuestAddr granule, ShadowCell bytes)
{
    return granule + (unsigned)__builtin_ctzll(bytes);
}

static uint32_t value_at(const Races *races, GuestAddr address, unsigned size)
{
    uint32_t value = 0;
    return mem_peek(races->machine->memory, address, &value, min_u64(size, sizeof value)) ? value
                                                                                          : 0;
}

static bool covers(const Publication *flag, const Publication *data)
{
    return flag->address && flag->address != data->address && flag->slot == data->slot &&
           flag->stored_at >= data->stored_at;
}

/* The new one may be a flag, or only data that an earlier flag has handed over. */
static void note_publication(ThreadSlot *slot, Publication publication)
{
    const bool stays = covers(&slot->covering, &publication) && !slot->publication.is_atomic;
    if (!stays)
        slot->covering =
            covers(&slot->publication, &publication) ? slot->publication : (Publication){0};
    slot->publication = publication;
}

/* Atomic variables. */

static void read_sync(Races *races, const SyncVar *sync, GuestAddr address, MemoryOp *op)
{
    ThreadSlot *slot = races->slot;
    const bool acquires = op->ordering & IS_ACQUIRE || sync->is_released_by_kernel;
    sync_acquire(races, sync, acquires ? slot->clock : slot->pending);
    slot->has_pending |= !acquires;
    const Publication *publication = &slot->publication;
    if (sync->written_at <= slot->clock[sync->writer] || !sync->written_by || sync->is_lock ||
        (publication->address == address && publication->stored_at == sync->written_at &&
         publication->is_acquired >= acquires))
        return;
    const Epoch released =
        sync->writer < sync->width ? races->tables->clock_pool[sync->clock + sync->writer] : 0;
    note_publication(slot, (Publication){address, sync->written_by, sites_here(races, op),
                                         sync->written_at, released, sync->writer, true, acquires});
}

/* Another thread's store ends a release sequence, and a read-modify-write carries it on. */
static void write_sync(Races *races, SyncVar *sync, GuestAddr address, unsigned size, bool is_whole,
                       MemoryOp *op)
{
    const unsigned index = cell_slot(races->now), width = races->state->width;
    const bool releases = op->ordering & IS_RELEASE;
    if (sync->width || releases || races->slot->first_fence) {
        Epoch *clock = sync_clock_for_writing(races, sync);
        if (!(op->ordering & IS_RMW) && is_whole && sync->writer != index)
            memset(clock, 0, width * sizeof *clock);
        if (releases || races->slot->first_fence)
            clock_join(clock, releases ? races->slot->clock : races->slot->fenced, width);
    }
    sync->writer = index;
    sync->written_at = cell_epoch(races->now);
    sync->written_by = sites_here(races, op);
    locks_note_write(races, sync, address, value_at(races, address, size), sync->written_by);
}

/* An empty shadow cell, or else the one whose loss matters least. -1 if each matters more than
 * `own`. */
static int cell_to_replace(const Races *races, const ShadowCell *cells, ShadowCell own)
{
    int best = -1;
    unsigned least = own & (CELL_WRITE | CELL_SYNC) ? 5 : 3;
    for (int i = 0; i < CELLS_PER_GRANULE; i++) {
        const ShadowCell cell = cells[i];
        if (!cell)
            return i;
        const unsigned worth =
            cell & CELL_SYNC ? 5 : (cell & CELL_WRITE ? 3 : 1) + !is_ordered(races, cell);
        if (worth < least) {
            least = worth;
            best = i;
        }
    }
    return best;
}

static void remove_bytes(ShadowCell *cell, ShadowCell bytes)
{
    *cell = *cell & ~bytes & CELL_BYTES ? *cell & ~bytes : 0;
}

/* A plain store that came before the first atomic instruction may have been a release. */
static SyncId make_sync(Races *races, ShadowCell *cells, ShadowCell bytes)
{
    const SyncId id = sync_create(races);
    SyncVar *sync = WRITABLE(races, syncs[id]);
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        if (!(cells[i] & bytes))
            continue;
        if (cells[i] & CELL_WRITE) {
            if (races->tables->slots[cell_slot(cells[i])].first_fence)
                clocks_join_fenced(races, sync_clock_for_writing(races, sync), cells[i]);
            sync->writer = cell_slot(cells[i]);
            sync->written_at = cell_epoch(cells[i]);
            sync->written_by = cell_id(cells[i]);
        }
        remove_bytes(&cells[i], bytes);
    }
    const ShadowCell mark = (ShadowCell)id << SITE_SHIFT | CELL_SYNC | bytes;
    const int index = cell_to_replace(races, cells, mark);
    if (index >= 0) {
        cells[index] = mark;
        return id;
    }
    /* The granule has as many atomic variables as it has room for, so two become one. */
    sync_destroy(races, id);
    cells[0] |= bytes;
    return cell_id(cells[0]);
}

static ShadowCell bytes_in_granule(GuestAddr address, unsigned size)
{
    return ((UINT64_C(1) << min_u64(size, GRANULE)) - 1) << address % GRANULE & CELL_BYTES;
}

static SyncId find_sync(const ShadowCell *granule, ShadowCell bytes)
{
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        if (granule[i] & CELL_SYNC && granule[i] & bytes)
            return cell_id(granule[i]);
    }
    return 0;
}

SyncVar *access_sync(Races *races, GuestAddr address, unsigned size)
{
    const ShadowCell *granule = shadow_granule(races, address);
    const ShadowCell bytes = bytes_in_granule(address, size);
    const SyncId id =
        find_sync(granule, bytes) ?: make_sync(races, shadow_for_writing(races, granule), bytes);
    return WRITABLE(races, syncs[id]);
}

/* Returns the bytes that belong to atomic variables. */
static ShadowCell touch_syncs(Races *races, const ShadowCell *granule, GuestAddr base,
                              ShadowCell bytes, bool writes, MemoryOp *op)
{
    ShadowCell touched = 0;
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        if (!(granule[i] & CELL_SYNC && granule[i] & bytes))
            continue;
        const ShadowCell own = granule[i] & CELL_BYTES;
        const GuestAddr address = first_byte(base, own);
        const unsigned size = (unsigned)__builtin_ctzll(~(own >> address % GRANULE));
        SyncVar *sync = WRITABLE(races, syncs[cell_id(granule[i])]);
        if (writes)
            write_sync(races, sync, address, size, (own & bytes) == own, op);
        else
            read_sync(races, sync, address, op);
        if (!writes && op->ordering & IS_EXCLUSIVE)
            sync->value = value_at(races, address, size);
        touched |= own;
    }
    if (writes)
        clocks_next_epoch(races);
    return touched;
}

/* Only a write that no atomic could be, such as a `free`, races with an atomic instruction. */
static void check_for_free(Races *races, const ShadowCell *granule, GuestAddr base, ShadowCell own,
                           MemoryOp *op)
{
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        const ShadowCell cell = granule[i];
        if (cell & own & CELL_BYTES && cell & CELL_WRITE && !is_ordered(races, cell) &&
            site_at(races, cell_id(cell))->op->size == 0)
            conflicts_add(races, cell, own | (ShadowCell)sites_here(races, op) << SITE_SHIFT, base);
    }
}

void on_atomic_access(void *context, GuestAddr address, unsigned size, Access access)
{
    MemoryOp *op = context;
    Races *races = op->races;
    const bool writes = access == ACCESS_WRITE;
    if (races->library_call && (races->library_call != CALL_CREATION || !writes))
        return;
    if (races->state->history.is_nearly_full)
        clocks_forget_all(races);
    address %= KERNEL_OBJECTS;
    op->size = size;
    const ShadowCell *granule = shadow_granule(races, address);
    const GuestAddr base = align_down(address, GRANULE);
    const ShadowCell bytes = bytes_in_granule(address, size);
    if (!find_sync(granule, bytes)) {
        check_for_free(races, granule, base, races->now | bytes | (writes ? CELL_WRITE : 0), op);
        make_sync(races, shadow_for_writing(races, granule), bytes);
    }
    if (writes && op->ordering & IS_FENCED)
        clocks_barrier(races, IS_RELEASE);
    touch_syncs(races, granule, base, bytes, writes, op);
    if (!writes && op->ordering & IS_FENCED)
        clocks_barrier(races, IS_ACQUIRE);
    races->slot->latest = op;
}

/* Plain accesses. */

static void note_barrier_fact(Races *races, const MemoryOp *op, uint8_t fact)
{
    if (!(races->tables->barrier_facts[op->index] & fact))
        *WRITABLE(races, barrier_facts[op->index]) |= fact;
}

/*
 * The load before a barrier may be an acquire, and the store after it a release. But if the barrier
 * has evidently served as an acquire, then the store after it is more likely to be plain data.
 */
void access_barrier(Races *races, unsigned ordering)
{
    ThreadSlot *slot = races->slot;
    if (races->state->history.is_nearly_full)
        clocks_forget_all(races);
    const MemoryOp *latest = slot->latest;
    const bool follows_atomic = latest && latest->ordering & IS_ATOMIC;
    const bool follows_load = latest && !follows_atomic && latest->is_load;
    const bool has_acquired =
        follows_atomic ||
        (follows_load && !slot->publication.is_acquired && slot->publication.load &&
         site_at(races, slot->publication.load)->op == latest);
    if (ordering & IS_ACQUIRE && follows_load)
        note_barrier_fact(races, latest, PRECEDES_BARRIER);
    slot->latest = ordering & IS_RELEASE && !has_acquired ? &races->barrier : NULL;
    clocks_barrier(races, ordering);
}

/*
 * libctru's threadExit sets a plain flag and the exit code just before the thread ends, and its
 * threadJoin makes no system call if it finds the flag set. musl's last thread to end tells the
 * others that they need no more locks, under a lock that the kernel then releases.
 */
static bool announces_end(const ThreadSlot *writer, ShadowCell store)
{
    const SiteId site = cell_id(store);
    return !writer->threads && (site == writer->last_stores[0] || site == writer->last_stores[1] ||
                                (writer->ending_since && cell_epoch(store) > writer->ending_since));
}

static void read_unordered_store(Races *races, ShadowCell store, ShadowCell own, GuestAddr base)
{
    ThreadSlot *slot = races->slot;
    const ThreadSlot *writer = &races->tables->slots[cell_slot(store)];
    if (announces_end(writer, store)) {
        clock_join(slot->clock, writer->clock, races->state->width);
        return;
    }
    conflicts_add(races, store, own, base);
    const Epoch released = clocks_join_fenced(races, slot->pending, store);
    slot->has_pending |= released != 0;
    note_publication(slot,
                     (Publication){first_byte(base, store & own), cell_id(store), cell_id(own),
                                   cell_epoch(store), released, .slot = cell_slot(store)});
}

/* `own` has all but its time and its site. */
static __attribute__((noinline)) void
access_unseen(Races *races, MemoryOp *op, const ShadowCell *granule, GuestAddr base, ShadowCell own)
{
    const bool writes = own & CELL_WRITE;
    if ((granule[0] | granule[1] | granule[2] | granule[3]) & CELL_SYNC &&
        find_sync(granule, own & CELL_BYTES)) {
        if (races->library_call || !op->size)
            own &= ~CELL_BYTES;
        else
            own &= ~touch_syncs(races, granule, base, own & CELL_BYTES, writes, op);
        if (!(own & CELL_BYTES))
            return;
    }
    const ShadowCell bytes = own & CELL_BYTES;
    own |= races->now | (ShadowCell)sites_here(races, op) << SITE_SHIFT;
    ShadowCell *cells = shadow_for_writing(races, granule);
    ShadowCell *same = NULL;
    for (ShadowCell *cell = cells; cell < cells + CELLS_PER_GRANULE; cell++) {
        if (!((*cell ^ own) & ~(CELL_BYTES | CELL_FIRST))) {
            same = cell;
        } else if (!(*cell & bytes)) {
            continue;
        } else if (writes) {
            if (!is_ordered(races, *cell) &&
                !announces_end(&races->tables->slots[cell_slot(*cell)], *cell))
                conflicts_add(races, *cell, own, base);
            remove_bytes(cell, bytes);
        } else if (!is_ordered(races, *cell)) {
            if (*cell & CELL_WRITE)
                read_unordered_store(races, *cell, own, base);
        } else if (!(*cell & CELL_WRITE)) {
            remove_bytes(cell, bytes);
        }
    }
    const int index = same ? -1 : cell_to_replace(races, cells, own);
    if (same)
        *same |= own;
    else if (index >= 0)
        cells[index] = own;
    if (writes) {
        ThreadSlot *slot = races->slot;
        slot->last_stores[1] = slot->last_stores[0];
        slot->last_stores[0] = cell_id(own);
        if (slot->latest == &races->barrier)
            note_barrier_fact(races, op, FOLLOWS_BARRIER);
    }
}

/* Most accesses repeat one that the thread has made since its latest release. */
static inline __attribute__((always_inline)) void access_granule(Races *races, MemoryOp *op,
                                                                 GuestAddr address, ShadowCell own)
{
    const ShadowCell *granule = shadow_granule(races, address);
    const ShadowCell wanted = races->now | (own & ~CELL_FIRST);
    const ShadowCell compared = CELL_TIME | wanted;
    if (!(((granule[0] & compared) == wanted) | ((granule[1] & compared) == wanted) |
          ((granule[2] & compared) == wanted) | ((granule[3] & compared) == wanted)))
        access_unseen(races, op, granule, align_down(address, GRANULE), own);
}

static __attribute__((noinline)) void access_range(Races *races, MemoryOp *op, GuestAddr address,
                                                   uint64_t size, ShadowCell kind)
{
    const GuestAddr end = address + size;
    for (ShadowCell first = CELL_FIRST; address < end; first = 0) {
        access_granule(races, op, address,
                       kind | first | bytes_in_granule(address, min_u64(GRANULE, end - address)));
        address = align_up(address + 1, GRANULE);
    }
}

void on_plain_access(void *context, GuestAddr address, unsigned size, Access access)
{
    MemoryOp *op = context;
    Races *races = op->races;
    const bool writes = access == ACCESS_WRITE;
    if (__builtin_expect(races->library_call != CALL_NONE, 0) &&
        (races->library_call != CALL_OUTPUT || writes))
        return;
    if (__builtin_expect(races->state->history.is_nearly_full, 0))
        clocks_forget_all(races);
    address %= KERNEL_OBJECTS;
    op->size = size;
    op->is_load = !writes;
    const ShadowCell kind = writes ? CELL_WRITE : 0;
    if (address % GRANULE + size <= GRANULE)
        access_granule(races, op, address,
                       kind | CELL_FIRST | ((1U << size) - 1) << address % GRANULE);
    else
        access_range(races, op, address, size, kind);
    if (!(op->ordering & IS_ON_STACK))
        races->slot->latest = op;
}

static void check_freed_granule(Races *races, const ShadowCell *granule, GuestAddr base,
                                unsigned bytes, void *site)
{
    const ShadowCell own =
        races->now | CELL_WRITE | bytes | (ShadowCell) * (SiteId *)site << SITE_SHIFT;
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        if (granule[i] & bytes && !(granule[i] & CELL_SYNC) && !is_ordered(races, granule[i]))
            conflicts_add(races, granule[i], own, base);
    }
}

void access_free(Races *races, GuestAddr start, uint64_t size)
{
    SiteId site = sites_here(races, sites_memory_op_here(races));
    shadow_visit(races, start, size, check_freed_granule, &site);
    shadow_clear(races, start, size);
    const GuestAddr end = start + min_u64(size, MARKED_AS_FREED);
    for (GuestAddr at = align_up(start, GRANULE); at < end; at += GRANULE)
        shadow_for_writing(races, shadow_granule(races, at))[0] =
            races->now | CELL_WRITE | bytes_in_granule(at, min_u64(GRANULE, end - at)) |
            (ShadowCell)site << SITE_SHIFT;
}
