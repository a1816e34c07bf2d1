/* Compares each plain access with the earlier ones in the shadow memory, and adds it to them. */
#include "core/tools/races/internal.h"

enum {
    /* Freeing a block counts as writing this much of it, though all of it is checked. */
    MARKED_AS_FREED = 1024
};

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
    if (!conflicts_find(races, cell_id(store), cell_id(own)) &&
        store_keeps_virtual_table(races, cell_id(store), first_byte(base, store & own)))
        return;
    conflicts_add(races, store, own, base);
    Epoch *pending = atomics_pending_clock(races, site_at(races, cell_id(own))->op);
    const Epoch released = clocks_join_fenced(races, pending, store);
    atomics_note_publication(slot, (Publication){first_byte(base, store & own), cell_id(store),
                                                 cell_id(own), cell_epoch(store), released,
                                                 .slot = cell_slot(store)});
}

/* `own` has all but its time and its site. */
static __attribute__((noinline)) void
add_access(Races *races, MemoryOp *op, const ShadowCell *granule, GuestAddr base, ShadowCell own)
{
    const bool writes = own & CELL_WRITE;
    if ((granule[0] | granule[1] | granule[2] | granule[3]) & CELL_SYNC) {
        own &= ~atomics_access(races, granule, base, own & CELL_BYTES, writes, op);
        if (!(own & CELL_BYTES))
            return;
    }
    const ShadowCell bytes = own & CELL_BYTES;
    own |= races->now | (ShadowCell)sites_here(races, op) << SITE_SHIFT;
    ShadowCell *cells = shadow_for_writing(races, granule);
    ShadowCell *same = NULL, *empty = NULL;
    for (ShadowCell *cell = cells + CELLS_PER_GRANULE; cell-- > cells;) {
        if (!((*cell ^ own) & ~(CELL_BYTES | CELL_FIRST))) {
            same = cell;
        } else if (!(*cell & bytes)) {
            /* It is about other bytes. */
        } else if (is_ordered(races, *cell)) {
            if (writes || !(*cell & CELL_WRITE))
                remove_bytes(cell, bytes);
        } else if (writes) {
            if (!(*cell & CELL_WRITE) && !conflicts_find(races, cell_id(*cell), cell_id(own)) &&
                store_keeps_virtual_table(races, cell_id(own), first_byte(base, *cell & own)))
                return;
            if (!announces_end(&races->tables->slots[cell_slot(*cell)], *cell))
                conflicts_add(races, *cell, own, base);
            remove_bytes(cell, bytes);
        } else if (*cell & CELL_WRITE) {
            read_unordered_store(races, *cell, own, base);
        }
        empty = *cell ? empty : cell;
    }
    if (same || empty) {
        *(same ?: empty) |= own;
    } else {
        const int index = shadow_cell_to_replace(races, cells, own);
        if (index >= 0)
            cells[index] = own;
    }
    if (writes) {
        ThreadSlot *slot = races->slot;
        slot->last_stores[1] = slot->last_stores[0];
        slot->last_stores[0] = cell_id(own);
        if (slot->latest == &races->barrier)
            atomics_note_store(races, op);
    }
}

/* Most accesses repeat one that the thread has made since its latest release. */
static inline bool is_repeated(const Races *races, const ShadowCell *granule, ShadowCell own)
{
    const ShadowCell wanted = races->now | own, compared = CELL_TIME | own;
    return __builtin_expect((granule[0] & compared) == wanted, 1) ||
           (granule[1] & compared) == wanted || (granule[2] & compared) == wanted ||
           (granule[3] & compared) == wanted;
}

static void access_range(Races *races, MemoryOp *op, GuestAddr address, uint64_t size,
                         ShadowCell kind)
{
    const GuestAddr end = address + size;
    for (ShadowCell first = CELL_FIRST; address < end; first = 0) {
        if (races->state->history.is_nearly_full)
            clocks_forget_all(races);
        const ShadowCell *granule = shadow_granule(races, address);
        const ShadowCell own = kind | bytes_in_granule(address, end - address);
        const GuestAddr base = align_down(address, GRANULE);
        if (!is_repeated(races, granule, own))
            add_access(races, op, granule, base, own | first);
        address = base + GRANULE;
    }
}

static inline void note_latest(Races *races, const MemoryOp *op, ShadowCell kind)
{
    if (!(op->ordering & IS_ON_STACK))
        races->slot->latest = kind ? NULL : op;
}

static __attribute__((noinline)) void access_slowly(MemoryOp *op, GuestAddr address, unsigned size,
                                                    ShadowCell kind)
{
    Races *races = op->races;
    PrivateStack *own = &races->thread_state->private_stack;
    address %= KERNEL_OBJECTS;
    if (is_in_window(&races->unchecked, address))
        return;
    if (kind && size >= races->word_size)
        private_stack_note_store(races, address, size);
    if (races->library_call && (races->library_call != CALL_OUTPUT || kind))
        return;
    own->accesses += is_in_window(&own->extent, address) && own->accesses < UINT32_MAX;
    op->size = size;
    access_range(races, op, address, size, kind);
    note_latest(races, op, kind);
}

/* False only for a store that surely shares nothing of the private stack. */
static inline bool may_share_stack(const Races *races, GuestAddr address, unsigned size)
{
    if (size < races->word_size)
        return false;
    if (size > races->word_size || !races->segments[address / SEGMENT_SIZE].is_known)
        return true;
    const uint64_t value = size == sizeof(uint64_t)
                               ? accessed_value(races, address, sizeof(uint64_t))
                               : accessed_value(races, address, sizeof(uint32_t));
    const AccessWindow *extent = &races->thread_state->private_stack.extent;
    return is_in_window(extent, value % KERNEL_OBJECTS) && !is_in_window(extent, address);
}

/* The check spends most of its time here, so this needs no frame and makes no call but its last. */
static inline __attribute__((always_inline)) void on_plain_access(MemoryOp *op, GuestAddr address,
                                                                  unsigned size, ShadowCell kind)
{
    Races *races = op->races;

    const unsigned offset = address % GRANULE;
    const ShadowCell *granule = shadow_recent_granule(races, address);
    if (__builtin_expect(granule && !races->library_call && offset + size <= GRANULE &&
                             is_repeated(races, granule, kind | ((1U << size) - 1) << offset) &&
                             !(kind && may_share_stack(races, address, size)),
                         1))
        note_latest(races, op, kind);
    else
        access_slowly(op, address, size, kind);
}

void on_plain_load(void *context, GuestAddr address, unsigned size, Access access)
{
    (void)access;
    on_plain_access(context, address, size, 0);
}

void on_plain_store(void *context, GuestAddr address, unsigned size, Access access)
{
    (void)access;
    on_plain_access(context, address, size, CELL_WRITE);
}

void access_buffer(Races *races, GuestAddr start, uint64_t size, Access access)
{
    if (size)
        access_range(races, sites_memory_op_here(races, MEMORY_OP_BUFFER), start % KERNEL_OBJECTS,
                     size, access == ACCESS_WRITE ? CELL_WRITE : 0);
}

static void check_last_use(Races *races, const ShadowCell *granule, GuestAddr base, unsigned bytes,
                           void *op)
{
    for (unsigned i = 0; i < CELLS_PER_GRANULE; i++) {
        if (!(granule[i] & bytes))
            continue;
        if (granule[i] & CELL_SYNC)
            atomics_check(races, granule[i], base, true, op);
        else if (!is_ordered(races, granule[i]))
            conflicts_add(races, granule[i],
                          races->now | CELL_WRITE | bytes |
                              (ShadowCell)sites_here(races, op) << SITE_SHIFT,
                          base);
    }
}

/* This counts as a write, after which the range has no history. */
static void end_life(Races *races, MemoryOp *op, GuestAddr start, uint64_t size)
{
    shadow_visit(races, start, size, check_last_use, op);
    shadow_clear(races, start, size);
}

void access_free(Races *races, GuestAddr start, uint64_t size)
{
    MemoryOp *op = sites_memory_op_here(races, MEMORY_OP_FREE);
    end_life(races, op, start, size);
    const ShadowCell own =
        races->now | CELL_WRITE | (ShadowCell)sites_here(races, op) << SITE_SHIFT;
    const GuestAddr end = start + min_u64(size, MARKED_AS_FREED);
    for (GuestAddr at = align_up(start, GRANULE); at < end; at += GRANULE)
        shadow_for_writing(races, shadow_granule(races, at))[0] =
            own | bytes_in_granule(at, end - at);
}

void access_descriptors(Races *races, uint64_t first, uint64_t count, bool closes)
{
    MemoryOp *op = sites_memory_op_here(races, MEMORY_OP_DESCRIPTOR);
    if (closes)
        end_life(races, op, DESCRIPTORS + first * GRANULE, count * GRANULE);
    else
        access_range(races, op, DESCRIPTORS + first * GRANULE, count * GRANULE, 0);
}
