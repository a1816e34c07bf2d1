/*
 * Finds locks that are taken in conflicting orders. Any lock is known by what it does: a
 * read-modify-write takes it from free to held, and the same thread later frees it again.
 */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"
#include "core/memory/fetch.h"

#include <string.h>

enum {
    LONGEST_CYCLE = 32,
    MOST_UNNAMED_HELPERS = 3,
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

static void add_edge(Races *races, const HeldLock *held, const HeldLock *taken, bool is_attempt)
{
    const ThreadSlot *slot = races->slot;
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

/* Whether the call that took a lock would have waited for it. */
typedef enum AcquireKind {
    ACQUIRE_UNKNOWN,
    ACQUIRE_BLOCKING,
    ACQUIRE_TRY, /* it gives up instead of waiting */
} AcquireKind;

/* `pthread_cond_clockwait`, `block_signals` and `flush_locked` only have the letters. */
static bool is_named_for_locking(const char *name)
{
    for (const char *at = name; (at = strcasestr(at, "lock")); at++) {
        const bool is_other_word = at > name && *at == 'l' && strchr("bBcC", at[-1]);
        if (!is_other_word && strncasecmp(at, "locked", strlen("locked")) != 0)
            return true;
    }
    return false;
}

/* Whether this frame may lie between an atomic instruction and the function of a lock. */
static bool may_serve_lock(const SourcePlace *place, size_t depth)
{
    static const char *const helpers[] = {"*[aA]tomic*", "__aarch64_*", "__sync_*",
                                          "__kuser_*",   "a_*",         NULL};
    return place->function ? place->inlined || name_matches_any(helpers, place->function)
                           : depth < MOST_UNNAMED_HELPERS;
}

static AcquireKind acquire_kind_by_name(const Races *races, SiteId site)
{
    if (op_at(races, site)->kind == MEMORY_OP_SYSTEM_CALL)
        return ACQUIRE_BLOCKING; /* the kernel has said so */
    Backtrace backtrace = sites_backtrace(races, site);
    AcquireKind kind = ACQUIRE_UNKNOWN;
    /* The outermost of the library's functions is the one that the program called. */
    for (size_t i = 0; i < arrlenu(backtrace.frames); i++) {
        const BacktraceFrame *frame = &backtrace.frames[i];
        const bool is_own = !frame_is_in_library(frame) && frame->place.line;
        char *name = alloc_string(frame->place.function ?: "");
        name[strcspn(name, "(")] = '\0';
        const char *last = strrchr(name, ':') ?: name;
        const bool locks = is_named_for_locking(last);
        const bool tries = locks && strcasestr(last, "try");
        /* A C library's `lock` may call its own `trylock`, but C++ and Rust mean what they say. */
        const bool is_settled = kind == ACQUIRE_TRY && (is_own || strchr(name, ':'));
        if (locks && !is_settled && (!is_own || kind == ACQUIRE_UNKNOWN))
            kind = tries ? ACQUIRE_TRY : ACQUIRE_BLOCKING;
        free(name);
        /* A name further out says nothing of a count that some other function keeps. */
        if (is_own || is_settled || !(locks || may_serve_lock(&frame->place, i)))
            break;
    }
    backtrace_free(&backtrace);
    return kind;
}

/* How many calls lie between a lock's own code and its atomic instruction, if a helper has that. */
static unsigned helper_depth(const Races *races, const MemoryOp *op)
{
    const Instruction *instruction = &op->instruction;
    if (op->ordering & IS_FENCED && op->instruction.address >> 16 == 0xffff)
        return 1;
    /* libgcc's outline atomics may use only x15 to x17, and test w16 just before an LSE one. */
    const uint32_t cbz_w16 = 0x34000010, status = instruction->encoding >> 16 & 31;
    Instruction before;
    if (instruction->isa != ISA_A64)
        return 0;
    if (op->ordering & IS_EXCLUSIVE)
        return status == 15 || status == 17;
    return instruction_fetch(races->machine->memory, ISA_A64, instruction->address - 4, &before) &&
           (before.encoding & 0xff00001f) == cbz_w16;
}

static bool is_same_code(const Races *races, SiteId first, SiteId second)
{
    const Site *a = site_at(races, first), *b = site_at(races, second);
    const size_t depth = min_u64(helper_depth(races, a->op), a->call_count);
    bool is_same = a->op == b->op && b->call_count >= depth;
    for (size_t i = 0; is_same && i < depth; i++)
        is_same =
            races->sites.calls[a->first_call + i].pc == races->sites.calls[b->first_call + i].pc;
    return is_same;
}

typedef struct Search {
    Races *races;
    struct {
        SiteId key;
        AcquireKind value;
    } * acquire_kinds;
    uint32_t *first_edge, *next_edge; /* by lock and by edge: lists of the edges from each lock */
    uint32_t *reached_by;             /* by lock: the edge that the latest search came along */
    uint32_t *queue;
    uint64_t steps;
} Search;

static AcquireKind acquire_kind_at(Search *search, SiteId site)
{
    if (hmgeti(search->acquire_kinds, site) < 0) {
        const AcquireKind kind = acquire_kind_by_name(search->races, site);
        hmput(search->acquire_kinds, site, kind);
    }
    return hmget(search->acquire_kinds, site);
}

/*
 * Without names, a count that goes from 0 to 1 and back looks like a lock, and a `trylock` like a
 * `lock`. But then the two are taken by different code.
 */
static bool can_block(Search *search, const LockEdge *edge)
{
    const AcquireKind taken = acquire_kind_at(search, edge->taken.site);
    if (taken == ACQUIRE_TRY || (edge->is_attempt && taken != ACQUIRE_BLOCKING))
        return false;
    return (taken == ACQUIRE_BLOCKING &&
            acquire_kind_at(search, edge->held.site) != ACQUIRE_UNKNOWN) ||
           is_same_code(search->races, edge->held.site, edge->taken.site);
}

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
                (checks_edges && !can_block(search, edge)))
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
            can_block(&search, edge)) {
            const size_t length = find_cycle(&search, n, cycle, true);
            if (length)
                report_lock_cycle(races, cycle, length);
        }
        search.next_edge[n] = search.first_edge[edge->held.lock];
        search.first_edge[edge->held.lock] = n;
    }
    state->edges_searched = state->edges;
    hmfree(search.acquire_kinds);
    free(search.first_edge);
    free(search.next_edge);
    free(search.reached_by);
    free(search.queue);
}
