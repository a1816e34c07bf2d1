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

static bool is_ordered(const Races *races, Record record)
{
    return record_epoch(record) <= races->slot->clock[record_slot(record)];
}

static GuestAddr first_byte(GuestAddr granule, Record bytes)
{
    return granule + (unsigned)__builtin_ctzll(bytes);
}

static uint32_t value_at(const Races *races, GuestAddr address, unsigned size)
{
    uint32_t value = 0;
    return mem_peek(races->machine->memory, address, &value, min_u64(size, sizeof value)) ? value
                                                                                          : 0;
}

static bool covers(const Handover *flag, const Handover *data)
{
    return flag->address && flag->address != data->address && flag->slot == data->slot &&
           flag->stored_at >= data->stored_at;
}

/* The new one may be a flag, or only data that an earlier flag has handed over. */
static void note_handover(Slot *slot, Handover handover)
{
    const bool stays = covers(&slot->covering, &handover) && !slot->handover.is_atomic;
    if (!stays)
        slot->covering = covers(&slot->handover, &handover) ? slot->handover : (Handover){0};
    slot->handover = handover;
}

/* Atomic variables. */

static void read_sync(Races *races, const Sync *sync, GuestAddr address, Place *place)
{
    Slot *slot = races->slot;
    const bool acquires = place->ordering & IS_ACQUIRE || sync->is_released_by_kernel;
    sync_acquire(races, sync, acquires ? slot->clock : slot->pending);
    slot->has_pending |= !acquires;
    const Handover *handover = &slot->handover;
    if (sync->written_at <= slot->clock[sync->writer] || !sync->written_by || sync->is_lock ||
        (handover->address == address && handover->stored_at == sync->written_at &&
         handover->is_acquired >= acquires))
        return;
    const Epoch released =
        sync->writer < sync->width ? races->tables->clock_pool[sync->clock + sync->writer] : 0;
    note_handover(slot, (Handover){address, sync->written_by, sites_here(races, place),
                                   sync->written_at, released, sync->writer, true, acquires});
}

/* Another thread's store ends a release sequence, and a read-modify-write carries it on. */
static void write_sync(Races *races, Sync *sync, GuestAddr address, unsigned size, bool is_whole,
                       Place *place)
{
    const unsigned index = record_slot(races->now), width = races->state->width;
    const bool releases = place->ordering & IS_RELEASE;
    if (sync->width || releases || races->slot->first_fence) {
        Epoch *clock = sync_clock_for_writing(races, sync);
        if (!(place->ordering & IS_RMW) && is_whole && sync->writer != index)
            memset(clock, 0, width * sizeof *clock);
        if (releases || races->slot->first_fence)
            clock_join(clock, releases ? races->slot->clock : races->slot->fenced, width);
    }
    sync->writer = index;
    sync->written_at = record_epoch(races->now);
    sync->written_by = sites_here(races, place);
    locks_note_write(races, sync, address, value_at(races, address, size), sync->written_by);
}

/* An empty record, or else the one whose loss matters least. -1 if each matters more than `own`. */
static int record_to_replace(const Races *races, const Record *records, Record own)
{
    int best = -1;
    unsigned least = own & (RECORD_WRITE | RECORD_SYNC) ? 5 : 3;
    for (int i = 0; i < RECORDS_PER_GRANULE; i++) {
        const Record record = records[i];
        if (!record)
            return i;
        const unsigned worth =
            record & RECORD_SYNC ? 5 : (record & RECORD_WRITE ? 3 : 1) + !is_ordered(races, record);
        if (worth < least) {
            least = worth;
            best = i;
        }
    }
    return best;
}

static void remove_bytes(Record *record, Record bytes)
{
    *record = *record & ~bytes & RECORD_BYTES ? *record & ~bytes : 0;
}

/* A plain store that came before the first atomic instruction may have been a release. */
static SyncId make_sync(Races *races, Record *records, Record bytes)
{
    const SyncId id = sync_create(races);
    Sync *sync = WRITABLE(races, syncs[id]);
    for (unsigned i = 0; i < RECORDS_PER_GRANULE; i++) {
        if (!(records[i] & bytes))
            continue;
        if (records[i] & RECORD_WRITE) {
            if (races->tables->slots[record_slot(records[i])].first_fence)
                clocks_join_fenced(races, sync_clock_for_writing(races, sync), records[i]);
            sync->writer = record_slot(records[i]);
            sync->written_at = record_epoch(records[i]);
            sync->written_by = record_id(records[i]);
        }
        remove_bytes(&records[i], bytes);
    }
    const Record mark = (Record)id << SITE_SHIFT | RECORD_SYNC | bytes;
    const int index = record_to_replace(races, records, mark);
    if (index >= 0) {
        records[index] = mark;
        return id;
    }
    /* The granule has as many atomic variables as it has room for, so two become one. */
    sync_destroy(races, id);
    records[0] |= bytes;
    return record_id(records[0]);
}

static Record bytes_in_granule(GuestAddr address, unsigned size)
{
    return ((UINT64_C(1) << min_u64(size, GRANULE)) - 1) << address % GRANULE & RECORD_BYTES;
}

static SyncId find_sync(const Record *granule, Record bytes)
{
    for (unsigned i = 0; i < RECORDS_PER_GRANULE; i++) {
        if (granule[i] & RECORD_SYNC && granule[i] & bytes)
            return record_id(granule[i]);
    }
    return 0;
}

Sync *access_sync(Races *races, GuestAddr address, unsigned size)
{
    const Record *granule = shadow_granule(races, address);
    const Record bytes = bytes_in_granule(address, size);
    const SyncId id =
        find_sync(granule, bytes) ?: make_sync(races, shadow_for_writing(races, granule), bytes);
    return WRITABLE(races, syncs[id]);
}

/* Returns the bytes that belong to atomic variables. */
static Record touch_syncs(Races *races, const Record *granule, GuestAddr base, Record bytes,
                          bool writes, Place *place)
{
    Record touched = 0;
    for (unsigned i = 0; i < RECORDS_PER_GRANULE; i++) {
        if (!(granule[i] & RECORD_SYNC && granule[i] & bytes))
            continue;
        const Record own = granule[i] & RECORD_BYTES;
        const GuestAddr address = first_byte(base, own);
        const unsigned size = (unsigned)__builtin_ctzll(~(own >> address % GRANULE));
        Sync *sync = WRITABLE(races, syncs[record_id(granule[i])]);
        if (writes)
            write_sync(races, sync, address, size, (own & bytes) == own, place);
        else
            read_sync(races, sync, address, place);
        if (!writes && place->ordering & IS_EXCLUSIVE)
            sync->value = value_at(races, address, size);
        touched |= own;
    }
    if (writes)
        clocks_next_epoch(races);
    return touched;
}

/* Only a write that no atomic could be, such as a `free`, races with an atomic instruction. */
static void check_for_free(Races *races, const Record *granule, GuestAddr base, Record own,
                           Place *place)
{
    for (unsigned i = 0; i < RECORDS_PER_GRANULE; i++) {
        const Record record = granule[i];
        if (record & own & RECORD_BYTES && record & RECORD_WRITE && !is_ordered(races, record) &&
            site_at(races, record_id(record))->place->size == 0)
            suspects_add(races, record, own | (Record)sites_here(races, place) << SITE_SHIFT, base);
    }
}

void on_atomic_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Place *place = context;
    Races *races = place->races;
    const bool writes = access == ACCESS_WRITE;
    if (races->routine && (races->routine != ROUTINE_CREATION || !writes))
        return;
    if (races->state->history.is_nearly_full)
        clocks_forget_all(races);
    address %= KERNEL_OBJECTS;
    place->size = size;
    const Record *granule = shadow_granule(races, address);
    const GuestAddr base = align_down(address, GRANULE);
    const Record bytes = bytes_in_granule(address, size);
    if (!find_sync(granule, bytes)) {
        check_for_free(races, granule, base, races->now | bytes | (writes ? RECORD_WRITE : 0),
                       place);
        make_sync(races, shadow_for_writing(races, granule), bytes);
    }
    if (writes && place->ordering & IS_FENCED)
        clocks_barrier(races, IS_RELEASE);
    touch_syncs(races, granule, base, bytes, writes, place);
    if (!writes && place->ordering & IS_FENCED)
        clocks_barrier(races, IS_ACQUIRE);
    races->slot->latest = place;
}

/* Plain accesses. */

static void show(Races *races, const Place *place, uint8_t fact)
{
    if (!(races->tables->shown[place->index] & fact))
        *WRITABLE(races, shown[place->index]) |= fact;
}

/*
 * The load before a barrier may be an acquire, and the store after it a release. But if the barrier
 * has evidently served as an acquire, then the store after it is more likely to be plain data.
 */
void access_barrier(Races *races, unsigned ordering)
{
    Slot *slot = races->slot;
    if (races->state->history.is_nearly_full)
        clocks_forget_all(races);
    const Place *latest = slot->latest;
    const bool follows_atomic = latest && latest->ordering & IS_ATOMIC;
    const bool follows_load = latest && !follows_atomic && latest->is_load;
    const bool has_acquired =
        follows_atomic || (follows_load && !slot->handover.is_acquired && slot->handover.load &&
                           site_at(races, slot->handover.load)->place == latest);
    if (ordering & IS_ACQUIRE && follows_load)
        show(races, latest, PRECEDES_BARRIER);
    slot->latest = ordering & IS_RELEASE && !has_acquired ? &races->barrier : NULL;
    clocks_barrier(races, ordering);
}

/*
 * libctru's threadExit sets a plain flag and the exit code just before the thread ends, and its
 * threadJoin makes no system call if it finds the flag set. musl's last thread to end tells the
 * others that they need no more locks, under a lock that the kernel then releases.
 */
static bool announces_end(const Slot *writer, Record store)
{
    const SiteId site = record_id(store);
    return !writer->threads &&
           (site == writer->last_stores[0] || site == writer->last_stores[1] ||
            (writer->ending_since && record_epoch(store) > writer->ending_since));
}

static void read_unordered_store(Races *races, Record store, Record own, GuestAddr base)
{
    Slot *slot = races->slot;
    const Slot *writer = &races->tables->slots[record_slot(store)];
    if (announces_end(writer, store)) {
        clock_join(slot->clock, writer->clock, races->state->width);
        return;
    }
    suspects_add(races, store, own, base);
    const Epoch released = clocks_join_fenced(races, slot->pending, store);
    slot->has_pending |= released != 0;
    note_handover(slot, (Handover){first_byte(base, store & own), record_id(store), record_id(own),
                                   record_epoch(store), released, .slot = record_slot(store)});
}

/* `own` has all but its time and its site. */
static __attribute__((noinline)) void
record_access(Races *races, Place *place, const Record *granule, GuestAddr base, Record own)
{
    const bool writes = own & RECORD_WRITE;
    if ((granule[0] | granule[1] | granule[2] | granule[3]) & RECORD_SYNC &&
        find_sync(granule, own & RECORD_BYTES)) {
        if (races->routine || !place->size)
            own &= ~RECORD_BYTES;
        else
            own &= ~touch_syncs(races, granule, base, own & RECORD_BYTES, writes, place);
        if (!(own & RECORD_BYTES))
            return;
    }
    const Record bytes = own & RECORD_BYTES;
    own |= races->now | (Record)sites_here(races, place) << SITE_SHIFT;
    Record *records = shadow_for_writing(races, granule);
    Record *same = NULL;
    for (Record *record = records; record < records + RECORDS_PER_GRANULE; record++) {
        if (!((*record ^ own) & ~(RECORD_BYTES | RECORD_FIRST))) {
            same = record;
        } else if (!(*record & bytes)) {
            continue;
        } else if (writes) {
            if (!is_ordered(races, *record) &&
                !announces_end(&races->tables->slots[record_slot(*record)], *record))
                suspects_add(races, *record, own, base);
            remove_bytes(record, bytes);
        } else if (!is_ordered(races, *record)) {
            if (*record & RECORD_WRITE)
                read_unordered_store(races, *record, own, base);
        } else if (!(*record & RECORD_WRITE)) {
            remove_bytes(record, bytes);
        }
    }
    const int index = same ? -1 : record_to_replace(races, records, own);
    if (same)
        *same |= own;
    else if (index >= 0)
        records[index] = own;
    if (writes) {
        Slot *slot = races->slot;
        slot->last_stores[1] = slot->last_stores[0];
        slot->last_stores[0] = record_id(own);
        if (slot->latest == &races->barrier)
            show(races, place, FOLLOWS_BARRIER);
    }
}

/* Most accesses repeat one that the thread has made since its latest release. */
static inline __attribute__((always_inline)) void access_granule(Races *races, Place *place,
                                                                 GuestAddr address, Record own)
{
    const Record *granule = shadow_granule(races, address);
    const Record wanted = races->now | (own & ~RECORD_FIRST);
    const Record compared = RECORD_TIME | wanted;
    if (!(((granule[0] & compared) == wanted) | ((granule[1] & compared) == wanted) |
          ((granule[2] & compared) == wanted) | ((granule[3] & compared) == wanted)))
        record_access(races, place, granule, align_down(address, GRANULE), own);
}

static __attribute__((noinline)) void access_range(Races *races, Place *place, GuestAddr address,
                                                   uint64_t size, Record kind)
{
    const GuestAddr end = address + size;
    for (Record first = RECORD_FIRST; address < end; first = 0) {
        access_granule(races, place, address,
                       kind | first | bytes_in_granule(address, min_u64(GRANULE, end - address)));
        address = align_up(address + 1, GRANULE);
    }
}

void on_plain_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Place *place = context;
    Races *races = place->races;
    const bool writes = access == ACCESS_WRITE;
    if (__builtin_expect(races->routine != ROUTINE_NONE, 0) &&
        (races->routine != ROUTINE_OUTPUT || writes))
        return;
    if (__builtin_expect(races->state->history.is_nearly_full, 0))
        clocks_forget_all(races);
    address %= KERNEL_OBJECTS;
    place->size = size;
    place->is_load = !writes;
    const Record kind = writes ? RECORD_WRITE : 0;
    if (address % GRANULE + size <= GRANULE)
        access_granule(races, place, address,
                       kind | RECORD_FIRST | ((1U << size) - 1) << address % GRANULE);
    else
        access_range(races, place, address, size, kind);
    if (!(place->ordering & IS_ON_STACK))
        races->slot->latest = place;
}

static void check_freed_granule(Races *races, const Record *granule, GuestAddr base, unsigned bytes,
                                void *site)
{
    const Record own = races->now | RECORD_WRITE | bytes | (Record) * (SiteId *)site << SITE_SHIFT;
    for (unsigned i = 0; i < RECORDS_PER_GRANULE; i++) {
        if (granule[i] & bytes && !(granule[i] & RECORD_SYNC) && !is_ordered(races, granule[i]))
            suspects_add(races, granule[i], own, base);
    }
}

void access_free(Races *races, GuestAddr start, uint64_t size)
{
    SiteId site = sites_here(races, sites_place_here(races));
    shadow_visit(races, start, size, check_freed_granule, &site);
    shadow_clear(races, start, size);
    const GuestAddr end = start + min_u64(size, MARKED_AS_FREED);
    for (GuestAddr at = align_up(start, GRANULE); at < end; at += GRANULE)
        shadow_for_writing(races, shadow_granule(races, at))[0] =
            races->now | RECORD_WRITE | bytes_in_granule(at, min_u64(GRANULE, end - at)) |
            (Record)site << SITE_SHIFT;
}
