/*
 * Finds locks that are taken in conflicting orders. Any lock is known by what it does: a
 * read-modify-write takes it from free to held, and the same thread later frees it again.
 */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    LONGEST_CYCLE = 32,
    MOST_SEARCH_STEPS = 1 << 24,
};

static size_t table_position(const Races *races, const HeldLock *held, const HeldLock *taken)
{
    const Tables *tables = races->tables;
    size_t index = spread_bits((uint64_t)held->lock << 32 | taken->lock) >> 32;
    for (;; index++) {
        index %= COUNT_OF(tables->edge_table);
        const uint32_t number = tables->edge_table[index];
        if (!number || (tables->edges[number - 1].held.lock == held->lock &&
                        tables->edges[number - 1].taken.lock == taken->lock))
            return index;
    }
}

static bool holds(const ThreadSlot *slot, uint32_t lock)
{
    for (unsigned i = 0; i < slot->held_count; i++) {
        if (slot->held[i].lock == lock)
            return true;
    }
    return false;
}

/*
 * Returns, for each lock, whether a cycle could pass through it. A lock that no longer exists gains
 * no more edges, so it must already have one in and one out.
 */
static bool *find_locks_for_cycles(const Races *races)
{
    const State *state = races->state;
    bool *is_held = alloc_zeroed((size_t)state->locks + 1, sizeof(bool));
    bool *may_be_in_cycle = alloc_zeroed((size_t)state->locks + 1, sizeof(bool));
    const LockEdge *edges = races->tables->edges;
    for (uint32_t i = 0; i < state->edges; i++)
        is_held[edges[i].held.lock] = true;
    for (uint32_t i = 0; i < state->edges; i++)
        may_be_in_cycle[edges[i].taken.lock] = is_held[edges[i].taken.lock];
    for (SyncId id = 1; id <= state->history.syncs; id++)
        may_be_in_cycle[races->tables->syncs[id].lock] = true;
    free(is_held);
    return may_be_in_cycle;
}

/* Counts that passed for locks, and the locks of short-lived objects, would fill the table. */
static void prune_edges(Races *races)
{
    State *state = races->state;
    const uint32_t count = state->edges, searched = state->edges_searched;
    bool *may_be_in_cycle = find_locks_for_cycles(races);
    memset(WRITABLE(races, edge_table), 0, sizeof races->tables->edge_table);
    state->edges = state->edges_searched = 0;
    for (uint32_t i = 0; i < count; i++) {
        const LockEdge edge = races->tables->edges[i];
        if (!may_be_in_cycle[edge.held.lock] || !may_be_in_cycle[edge.taken.lock] ||
            !lock_edge_can_block(races, &edge))
            continue;
        const size_t position = table_position(races, &edge.held, &edge.taken);
        *WRITABLE(races, edges[state->edges]) = edge;
        *WRITABLE(races, edge_table[position]) = ++state->edges;
        state->edges_searched += i < searched;
    }
    state->has_stopped_pruning = state->edges > MAX_LOCK_EDGES / 4 * 3;
    free(may_be_in_cycle);
}

static void add_edge(Races *races, const HeldLock *held, const HeldLock *taken, bool is_attempt)
{
    const ThreadSlot *slot = races->slot;
    if (races->state->edges == MAX_LOCK_EDGES && !races->state->has_stopped_pruning)
        prune_edges(races);
    const size_t position = table_position(races, held, taken);
    const uint32_t number = races->tables->edge_table[position];
    if (number) {
        const LockEdge *edge = &races->tables->edges[number - 1];
        if (edge->is_attempt && !is_attempt) {
            LockEdge *completed = WRITABLE(races, edges[number - 1]);
            completed->held = *held;
            completed->taken = *taken;
            completed->thread = races->thread->id;
            completed->is_attempt = false;
        }
        for (size_t i = 0; i < COUNT_OF(edge->gates); i++) {
            if (edge->gates[i] && !holds(slot, edge->gates[i]))
                WRITABLE(races, edges[number - 1])->gates[i] = 0;
        }
        return;
    }
    if (races->state->edges == MAX_LOCK_EDGES)
        return;
    LockEdge *edge = WRITABLE(races, edges[races->state->edges]);
    *WRITABLE(races, edge_table[position]) = ++races->state->edges;
    machine_current_thread(races->machine);
    *edge =
        (LockEdge){*held, *taken, races->thread->id, {0}, races->machine->instructions, is_attempt};
    for (size_t i = 0, count = 0; i < slot->held_count && count < COUNT_OF(edge->gates); i++) {
        if (slot->held[i].lock != held->lock)
            edge->gates[count++] = slot->held[i].lock;
    }
}

void locks_take(Races *races, SyncVar *sync, GuestAddr address, SiteId site)
{
    ThreadSlot *slot = races->slot;
    if (sync->holder == cell_slot(races->now) + 1 || slot->threads > 1)
        return;
    sync->lock = sync->lock ?: ++races->state->locks;
    const HeldLock taken = {sync->lock, site, address, cell_epoch(races->now)};
    for (unsigned i = 0; i < slot->held_count; i++)
        add_edge(races, &slot->held[i], &taken, sync->holder != 0);
    if (sync->holder)
        return;
    /* A flag or a count that was set and never cleared makes way at last. */
    if (slot->held_count == MAX_HELD)
        memmove(slot->held, slot->held + 1, --slot->held_count * sizeof *slot->held);
    slot->held[slot->held_count++] = taken;
    sync->holder = cell_slot(races->now) + 1;
}

void locks_release(Races *races, SyncVar *sync)
{
    if (!sync->holder)
        return;
    const unsigned index = sync->holder - 1U;
    ThreadSlot *slot = index == cell_slot(races->now) ? races->slot : WRITABLE(races, slots[index]);
    sync->holder = 0;
    for (unsigned i = slot->held_count; i-- > 0;) {
        if (slot->held[i].lock == sync->lock) {
            memmove(slot->held + i, slot->held + i + 1,
                    (--slot->held_count - i) * sizeof *slot->held);
            return;
        }
    }
}

Epoch locks_held_since(const Races *races, const SyncVar *sync)
{
    for (unsigned i = 0; i < races->slot->held_count; i++) {
        if (races->slot->held[i].lock == sync->lock)
            return races->slot->held[i].since;
    }
    return 0;
}

/* Most locks are free at 0. libctru's, and those inside musl, are held while they are negative. */
void locks_note_write(Races *races, SyncVar *sync, GuestAddr address, uint32_t value, SiteId site)
{
    const uint32_t old = sync->value;
    const bool is_rmw = site_at(races, site)->op->ordering & IS_RMW;
    const bool is_holder = sync->holder == cell_slot(races->now) + 1;
    sync->value = value;
    sync->has_rmw |= is_rmw;
    const bool frees = value == 0 || ((int32_t)old < 0 && (int32_t)value > 0);
    const bool negates =
        ((int32_t)old > 0 && value == -old) || ((int32_t)old > 1 && value == 1 - old);
    if (sync->holder && frees) {
        locks_release(races, sync);
        sync->is_lock = is_holder;
        sync->is_count |= !is_holder && is_rmw;
    } else if (is_holder && value != old) {
        /* What seemed to take a lock only raised a count, or gave a LightLock its first value. */
        locks_release(races, sync);
        sync->is_count = !negates;
        sync->lock = 0;
    } else if (!is_rmw && !sync->holder && sync->is_lock) {
        /* This initialises a new lock in the place of an old one, as on a stack. */
        sync->is_lock = false;
        sync->lock = 0;
    }
    /* If another thread holds it, the order counts even if the wait never ends. */
    if (is_rmw && !frees && !sync->is_count && (old == 0 || negates || sync->holder))
        locks_take(races, sync, address, site);
}

typedef struct Search {
    Races *races;
    uint32_t *first_edge, *next_edge; /* by lock and by edge: lists of the edges from each lock */
    uint32_t *reached_by;             /* by lock: the edge that the latest search came along */
    uint32_t *queue;
    uint64_t steps;
} Search;

/* A lock that is held around two of the edges keeps those two from happening at once. */
static bool share_a_gate(const LockEdge *a, const LockEdge *b)
{
    for (size_t i = 0; i < COUNT_OF(a->gates); i++) {
        for (size_t j = 0; j < COUNT_OF(b->gates); j++) {
            if (a->gates[i] && a->gates[i] == b->gates[j])
                return true;
        }
    }
    return false;
}

/* Looks for the shortest way back to the lock that `last` held, along the edges added so far. */
static size_t find_cycle(Search *search, uint32_t number, const LockEdge **cycle, bool checks_edges)
{
    const LockEdge *edges = search->races->tables->edges, *last = &edges[number - 1];
    size_t count = 0, length = 0;
    search->queue[count++] = last->taken.lock;
    search->reached_by[last->taken.lock] = number;
    for (size_t i = 0; i < count && !search->reached_by[last->held.lock]; i++) {
        for (uint32_t n = search->first_edge[search->queue[i]]; n; n = search->next_edge[n]) {
            const LockEdge *edge = &edges[n - 1];
            search->steps++;
            if (search->reached_by[edge->taken.lock] || share_a_gate(edge, last) ||
                (checks_edges && !lock_edge_can_block(search->races, edge)))
                continue;
            search->reached_by[edge->taken.lock] = n;
            search->queue[count++] = edge->taken.lock;
        }
    }
    for (uint32_t n = search->reached_by[last->held.lock]; n && n != number; length++) {
        if (length + 1 < LONGEST_CYCLE)
            cycle[length + 1] = &edges[n - 1];
        n = search->reached_by[edges[n - 1].held.lock];
    }
    cycle[0] = last;
    while (count)
        search->reached_by[search->queue[--count]] = 0;
    return length && length < LONGEST_CYCLE ? length + 1 : 0;
}

void locks_find_cycles(Races *races)
{
    State *state = races->state;
    const size_t locks = (size_t)state->locks + 1;
    Search search = {
        races,
        .first_edge = alloc_zeroed(locks, sizeof(uint32_t)),
        .next_edge = alloc_zeroed(state->edges + 1, sizeof(uint32_t)),
        .reached_by = alloc_zeroed(locks, sizeof(uint32_t)),
        .queue = alloc_zeroed(state->edges + 1, sizeof(uint32_t)),
    };
    for (uint32_t n = 1; n <= state->edges && search.steps < MOST_SEARCH_STEPS; n++) {
        const LockEdge *edge = &races->tables->edges[n - 1], *cycle[LONGEST_CYCLE];
        /* Names cost far more than the search, so they are looked up only for a likely cycle. */
        if (n > state->edges_searched && find_cycle(&search, n, cycle, false) &&
            lock_edge_can_block(races, edge)) {
            const size_t length = find_cycle(&search, n, cycle, true);
            if (length)
                report_lock_cycle(races, cycle, length);
        }
        search.next_edge[n] = search.first_edge[edge->held.lock];
        search.first_edge[edge->held.lock] = n;
    }
    state->edges_searched = state->edges;
    free(search.first_edge);
    free(search.next_edge);
    free(search.reached_by);
    free(search.queue);
}
