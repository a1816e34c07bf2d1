/* The vector clocks of threads and of atomic variables, and what barriers do to them. */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    /* What one instruction or one event can use up, with a wide margin. */
    SPARE_EPOCHS = 1024,
    SPARE_SYNCS = 1024,
};

void clock_join(Epoch *restrict into, const Epoch *restrict from, unsigned width)
{
    for (; width; width -= CLOCK_STEP, into += CLOCK_STEP, from += CLOCK_STEP) {
        for (unsigned i = 0; i < CLOCK_STEP; i++)
            into[i] = into[i] > from[i] ? into[i] : from[i];
    }
}

static void set_now(Races *races, unsigned slot)
{
    races->now = (ShadowCell)slot << SLOT_SHIFT | (ShadowCell)races->slot->clock[slot]
                                                      << EPOCH_SHIFT;
}

void clocks_set_running(Races *races, GuestThread *thread)
{
    ThreadState *state = state_of(races, thread);
    races->thread = thread;
    races->thread_state = state;
    races->unchecked = state->private_stack.unchecked;
    races->slot = WRITABLE(races, slots[state->slot]);
    races->library_call =
        state->is_in_allocator || state->string_call_sp || !races->state->has_threads
            ? CALL_UNWATCHED
            : state->library_call;
    set_now(races, state->slot);
    if (races->state->history.is_nearly_full)
        clocks_forget_all(races);
}

void clocks_next_epoch(Races *races)
{
    const unsigned slot = cell_slot(races->now);
    if (++races->slot->clock[slot] > LAST_EPOCH - SPARE_EPOCHS)
        races->state->history.is_nearly_full = true;
    set_now(races, slot);
}

/*
 * A thread seems to come after all that ran in its slot before. So the best slot is that of a
 * thread whose end the creator has waited for, then a new one, and then any that has the fewest
 * threads.
 */
static unsigned choose_slot(const Races *races, const ThreadSlot *creator, uint32_t thread)
{
    const ThreadSlot *slots = races->tables->slots;
    const unsigned used = races->state->slots_used;
    for (unsigned i = 0; i < used; i++) {
        if (!slots[i].threads && creator->clock[i] >= slots[i].clock[i])
            return i;
    }
    if (used < MAX_SLOTS)
        return used;
    unsigned best = thread % MAX_SLOTS;
    for (unsigned i = 1; i < MAX_SLOTS; i++) {
        if (slots[(thread + i) % MAX_SLOTS].threads < slots[best].threads)
            best = (thread + i) % MAX_SLOTS;
    }
    return best;
}

static void note_start(Races *races, uint32_t thread, unsigned slot)
{
    const uint32_t index = races->state->history.starts++ % REMEMBERED_THREADS;
    *WRITABLE(races, starts[index]) =
        (ThreadStart){thread, slot, races->tables->slots[slot].clock[slot]};
}

unsigned clocks_add_thread(Races *races, const GuestThread *creator, const GuestThread *thread)
{
    State *state = races->state;
    const unsigned index = creator ? choose_slot(races, races->slot, thread->id) : 0;
    state->slots_used = max_u64(state->slots_used, index + 1);
    state->width = align_up(state->slots_used, CLOCK_STEP);
    ThreadSlot *slot = WRITABLE(races, slots[index]);
    const Epoch epoch = slot->clock[index] + 1;
    if (!slot->threads) {
        memset(slot, 0, offsetof(ThreadSlot, clock));
        memset(slot->clock, 0, state->width * sizeof(Epoch));
        memset(slot->pending, 0, state->width * sizeof(Epoch));
        memset(slot->program_pending, 0, state->width * sizeof(Epoch));
    }
    if (creator && slot != races->slot)
        clock_join(slot->clock, races->slot->clock, state->width);
    slot->clock[index] = epoch;
    slot->threads++;
    note_start(races, thread->id, index);
    if (creator)
        clocks_next_epoch(races);
    return index;
}

uint32_t clocks_thread_of(const Races *races, ShadowCell cell)
{
    const uint32_t count = races->state->history.starts;
    for (uint32_t back = 1; back <= min_u64(count, REMEMBERED_THREADS); back++) {
        const ThreadStart *start = &races->tables->starts[(count - back) % REMEMBERED_THREADS];
        if (start->slot == cell_slot(cell) && start->epoch <= cell_epoch(cell))
            return start->thread;
    }
    return 0;
}

static bool is_in_libc(Races *races)
{
    machine_current_thread(races->machine);
    const SiteId id = sites_here(races, sites_memory_op_here(races, MEMORY_OP_BARRIER));
    Site *site = &races->sites.all[id];
    if (!site->is_libc_known) {
        Backtrace backtrace = sites_backtrace(races, id);
        site->is_in_libc = barrier_is_in_libc(&backtrace);
        site->is_libc_known = true;
        backtrace_free(&backtrace);
    }
    return site->is_in_libc;
}

void clocks_barrier(Races *races, unsigned ordering)
{
    ThreadSlot *slot = races->slot;
    const unsigned width = races->state->width;
    if (ordering & IS_ACQUIRE) {
        if (slot->has_pending)
            clock_join(slot->clock, slot->pending, width);
        slot->has_pending = false;
        if (slot->has_program_pending && !is_in_libc(races)) {
            clock_join(slot->clock, slot->program_pending, width);
            slot->has_program_pending = false;
        }
        if (!slot->has_program_pending)
            slot->publication.is_acquired = slot->earlier_flag.is_acquired = true;
    }
    if (ordering & IS_RELEASE) {
        for (unsigned i = 0; i < width; i += CLOCK_STEP)
            memcpy(slot->fenced + i, slot->clock + i, CLOCK_STEP * sizeof(Epoch));
        slot->first_fence = slot->first_fence ?: cell_epoch(races->now);
        clocks_next_epoch(races);
    }
}

void clocks_release(Races *races, SyncVar *sync)
{
    clock_join(sync_clock_for_writing(races, sync), races->slot->clock, races->state->width);
    clocks_next_epoch(races);
}

/*
 * Only a thread's latest barrier is kept. If that came after the store, it stands in for the one
 * before, except that the writer's own entry stays behind the store.
 */
Epoch clocks_join_fenced(const Races *races, Epoch *clock, ShadowCell cell)
{
    const unsigned index = cell_slot(cell);
    const ThreadSlot *writer = &races->tables->slots[index];
    if (!writer->first_fence || writer->first_fence >= cell_epoch(cell))
        return 0;
    const Epoch released = min_u64(writer->fenced[index], cell_epoch(cell) - 1);
    const Epoch known = max_u64(clock[index], released);
    clock_join(clock, writer->fenced, races->state->width);
    clock[index] = known;
    return released;
}

void clocks_forget_all(Races *races)
{
    State *state = races->state;
    sparse_fill(&races->shadow, 0, 0, races->shadow.size);
    sparse_fill(&races->table_space, 0, 0, offsetof(Tables, slots));
    state->history = (History){0};
    shadow_forget_recent_chunks(races);
    for (unsigned i = 0; i < state->slots_used; i++) {
        ThreadSlot *slot = WRITABLE(races, slots[i]);
        *slot = (ThreadSlot){.threads = slot->threads};
        slot->clock[i] = 1;
    }
    for (size_t i = 0; i < arrlenu(races->machine->threads); i++) {
        const GuestThread *thread = races->machine->threads[i];
        note_start(races, thread->id, state_of(races, thread)->slot);
    }
    set_now(races, cell_slot(races->now));
}

SyncId sync_create(Races *races)
{
    History *history = &races->state->history;
    const SyncId id = history->spare_sync ?: ++history->syncs;
    history->spare_sync = races->tables->syncs[id].clock;
    history->is_nearly_full |= history->syncs > MAX_SYNCS - SPARE_SYNCS;
    *WRITABLE(races, syncs[id]) = (SyncVar){0};
    return id;
}

static void free_clock(Races *races, const SyncVar *sync)
{
    uint32_t *spare = &races->state->history.spare_clocks[sync->width / CLOCK_STEP];
    if (!sync->width)
        return;
    *WRITABLE(races, clock_pool[sync->clock]) = *spare;
    *spare = sync->clock;
}

void sync_destroy(Races *races, SyncId id)
{
    SyncVar *sync = WRITABLE(races, syncs[id]);
    locks_release(races, sync);
    free_clock(races, sync);
    *sync = (SyncVar){.clock = races->state->history.spare_sync};
    races->state->history.spare_sync = id;
}

static Epoch *pool_for_writing(Races *races, uint32_t offset)
{
    return table_for_writing(races, &races->tables->clock_pool[offset],
                             races->state->width * sizeof(Epoch));
}

static void widen_clock(Races *races, SyncVar *sync)
{
    History *history = &races->state->history;
    const unsigned width = races->state->width;
    uint32_t *spare = &history->spare_clocks[width / CLOCK_STEP];
    const uint32_t offset = *spare ?: CLOCK_STEP + history->pool_used;
    if (*spare)
        *spare = races->tables->clock_pool[offset];
    else
        history->pool_used += width;
    history->is_nearly_full |= history->pool_used > CLOCK_POOL_ENTRIES - SPARE_SYNCS * MAX_SLOTS;
    Epoch *clock = memset(pool_for_writing(races, offset), 0, width * sizeof(Epoch));
    sync_acquire(races, sync, clock);
    free_clock(races, sync);
    sync->clock = offset;
    sync->width = width;
}

Epoch *sync_clock_for_writing(Races *races, SyncVar *sync)
{
    if (sync->width < races->state->width)
        widen_clock(races, sync);
    return pool_for_writing(races, sync->clock);
}

void sync_acquire(const Races *races, const SyncVar *sync, Epoch *into)
{
    clock_join(into, &races->tables->clock_pool[sync->clock], sync->width);
}
