/*
 * Decides which conflicts are races. A relaxed atomic is the same instruction as a plain access,
 * and the C library reads its own locks plainly, so this weighs what else is known of the two
 * accesses.
 */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/tools/races/declarations.h"
#include "core/tools/races/idioms.h"

#include <string.h>

/* What is known of the access at one site. */
typedef struct SiteInfo {
    Declared declared;
    bool is_in_library;
    bool handles_bytes; /* it is a library's function of strings or memory */
    bool only_copies;   /* and reads no further than it must */
    bool sets_up_lock;  /* it initialises or destroys one */
    bool has_name, has_line, may_use_macro;
    GuestAddr own_pc; /* the program's innermost place on the way there */
} SiteInfo;

typedef struct AddressSet {
    uint64_t key;
    bool value;
} AddressSet;

/* Names and source lines cost far more than a short run, which a search repeats many times. */
struct SourceCache {
    NameIndex *names;
    struct {
        SiteId key;
        SiteInfo value;
    } * sites;
    struct {
        GuestAddr key;
        Declared value;
    } * variables;
};

typedef struct Classifier {
    Races *races;
    GuestMemory *memory;
    SourceCache *known;
    AddressSet *atomic_stores; /* stores that an atomic load was seen to read */
    AddressSet *awaited;       /* addresses that a loop waits on */
    AddressSet *flags;         /* loads whose conflicts are no races */
    AddressSet *racy_addresses, *reported_pairs;
} Classifier;

static const MemoryOp *op_of(const Classifier *classifier, SiteId site)
{
    return op_at(classifier->races, site);
}

/* Such a function may leave the work to memset. */
static bool sets_up_lock(const BacktraceFrame *frame)
{
    const char *name = frame->place.function ?: "";
    return symbol_matches("*pthread_[mcrb]*_init*", name) ||
           symbol_matches("*pthread_mutex_destroy*", name);
}

static SiteInfo look_up_site(const Races *races, SiteId site)
{
    Backtrace backtrace = sites_backtrace(races, site);
    const BacktraceFrame *frame = backtrace_real_frame(&backtrace);
    const char *name = frame->place.function ?: "";
    SiteInfo info = {
        .is_in_library =
            frame_is_in_library(frame) && !frame_is_in_toolchain(frame) && !strstr(name, "::"),
        .sets_up_lock =
            sets_up_lock(frame) || (frame < &arrlast(backtrace.frames) && sets_up_lock(frame + 1)),
        .has_name = frame->place.function != NULL,
        .has_line = frame->place.line != 0,
        .own_pc = backtrace.frames[backtrace_own_row(&backtrace)].pc,
    };
    name += strspn(name, "_");
    info.only_copies = strstr(name, "memcpy") || strstr(name, "memmove");
    info.handles_bytes = op_at(races, site)->kind == MEMORY_OP_BUFFER || info.only_copies ||
                         symbol_matches("mem*", name) || symbol_matches("st[rp]*", name) ||
                         symbol_matches("aeabi_mem*", name);
    if (!info.is_in_library)
        info.declared = access_declared(&backtrace, &info.may_use_macro);
    backtrace_free(&backtrace);
    return info;
}

static SiteInfo site_info(Classifier *classifier, SiteId site)
{
    if (hmgeti(classifier->known->sites, site) < 0) {
        const SiteInfo info = look_up_site(classifier->races, site);
        hmput(classifier->known->sites, site, info);
    }
    return hmget(classifier->known->sites, site);
}

static Declared variable_at(Classifier *classifier, GuestAddr address)
{
    SourceCache *known = classifier->known;
    if (hmgeti(known->variables, address) < 0) {
        const Declared declared =
            variable_declared(classifier->races->machine, known->names, address);
        hmput(known->variables, address, declared);
    }
    return hmget(known->variables, address);
}

/* Both accesses are to the same aligned number or pointer, as those of an atomic would be. */
static bool is_scalar(const Classifier *classifier, const Conflict *conflict)
{
    const unsigned size = op_of(classifier, conflict->earlier.site)->size;
    return conflict->start_together && size == op_of(classifier, conflict->later.site)->size &&
           size <= sizeof(uint64_t) && conflict->address % size == 0;
}

static bool has_barrier(const Classifier *classifier, const ConflictAccess *access)
{
    return classifier->races->tables->barrier_facts[op_of(classifier, access->site)->index] &
           (access->writes ? FOLLOWS_BARRIER : PRECEDES_BARRIER);
}

static bool is_atomic(Classifier *classifier, const ConflictAccess *access)
{
    return has_barrier(classifier, access) ||
           site_info(classifier, access->site).declared == DECLARED_ATOMIC;
}

static bool is_atomic_store(Classifier *classifier, const ConflictAccess *access)
{
    return access->writes &&
           (is_atomic(classifier, access) ||
            hmget(classifier->atomic_stores, op_of(classifier, access->site)->index));
}

/* The store by which the data seems to have been handed over, or NULL. */
static const Publication *publication_of(Classifier *classifier, const Conflict *conflict)
{
    for (size_t i = 0; i < COUNT_OF(conflict->publications); i++) {
        const Publication *publication = &conflict->publications[i];
        if (publication->address &&
            (publication->is_atomic ||
             hmget(classifier->flags, op_of(classifier, publication->load)->index)))
            return publication;
    }
    return NULL;
}

/*
 * A flag or a count that one thread sets and another only looks at. The less is known of the
 * source, the more readily a load passes for that. Data that such a flag hands over is still
 * reported.
 */
static bool is_flag(Classifier *classifier, const Conflict *conflict, Declared variable)
{
    const Races *races = classifier->races;
    const SiteId load = conflict->earlier.writes ? conflict->later.site : conflict->earlier.site;
    const SiteInfo info = site_info(classifier, load);
    const bool looks_plain = info.declared == DECLARED_PLAIN;
    if (looks_plain && variable == DECLARED_PLAIN)
        return false;
    const bool is_polled = conflicts_find(races, conflict->later.site, conflict->earlier.site);
    const bool tests = load_is_tested(classifier->memory, &op_of(classifier, load)->instruction);
    /* A library may offer a field to be polled, as libctru does with a sound buffer's status. */
    const SiteId store = conflict->earlier.writes ? conflict->earlier.site : conflict->later.site;
    if (tests && site_info(classifier, store).is_in_library)
        return true;
    const Publication *publication =
        conflict->later.writes ? NULL : publication_of(classifier, conflict);
    if (publication && site_at(races, publication->load)->op != op_of(classifier, load) &&
        site_at(races, publication->load)->chain == site_at(races, load)->chain &&
        (looks_plain || !is_polled))
        return false;
    return is_polled || ((!looks_plain || variable == DECLARED_VOLATILE) && tests);
}

/* String functions that have no name read whole words and vectors around their string, and ignore
 * the rest. */
static bool may_be_read_past(Classifier *classifier, const Conflict *conflict)
{
    const ConflictAccess *read = conflict->earlier.writes ? &conflict->later : &conflict->earlier;
    const ConflictAccess *write = conflict->earlier.writes ? &conflict->earlier : &conflict->later;
    const SiteInfo info = site_info(classifier, read->site);
    const unsigned size = op_of(classifier, read->site)->size;
    const MemoryOp *store = op_of(classifier, write->site);
    const unsigned written = store->kind == MEMORY_OP_BUFFER ? 1 : store->size;
    if (read->writes || !written || size < sizeof(uint32_t) || info.only_copies ||
        (info.has_line && !info.is_in_library))
        return false;
    if (conflict->start_together && site_info(classifier, write->site).handles_bytes)
        return false;
    return written < size || (info.handles_bytes && !conflict->start_together);
}

/* libc reads the owner of a lock, and the counts of a condition variable, without holding it. */
static bool reads_field_of_lock(Classifier *classifier, const Conflict *conflict)
{
    const ConflictAccess *read = conflict->earlier.writes ? &conflict->later : &conflict->earlier;
    const SiteInfo info = site_info(classifier, read->site);
    const unsigned size = op_of(classifier, read->site)->size;
    return !read->writes && conflict->is_beside_rmw && !info.has_line &&
           (info.is_in_library || !info.has_name) && size && size <= sizeof(uint64_t);
}

/* Where a variable has atomic instructions, only this much shows that an access is not one too. */
static bool is_surely_plain(Classifier *classifier, const Conflict *conflict,
                            const ConflictAccess *access)
{
    const MemoryOp *op = op_of(classifier, access->site);
    if (op->ordering & IS_ATOMIC || has_barrier(classifier, access))
        return false;
    const SiteInfo info = site_info(classifier, access->site);
    return op->kind != MEMORY_OP_INSTRUCTION || info.sets_up_lock ||
           (info.declared == DECLARED_PLAIN && !info.may_use_macro &&
            variable_at(classifier, conflict->address) == DECLARED_PLAIN);
}

/*
 * Code with no source lines may be the C library's. That remembers in a relaxed flag what the
 * kernel lacks, and several threads may find that out at once, as in glibc 2.41's pthread_create.
 */
static bool sets_same_flag(Classifier *classifier, const Conflict *conflict)
{
    const MemoryOp *op = op_of(classifier, conflict->later.site);
    return op == op_of(classifier, conflict->earlier.site) &&
           !site_info(classifier, conflict->later.site).has_line &&
           store_is_of_constant(classifier->memory, &op->instruction);
}

/*
 * Functions such as snprintf store single bytes, if only the terminator, in the program's buffer.
 */
static bool both_write_text(Classifier *classifier, const Conflict *conflict)
{
    return conflict->earlier.writes && conflict->later.writes &&
           op_of(classifier, conflict->earlier.site)->size == 1 &&
           op_of(classifier, conflict->later.site)->size == 1 &&
           (conflict->block.exists || variable_at(classifier, conflict->address) == DECLARED_PLAIN);
}

static bool is_race(Classifier *classifier, const Conflict *conflict)
{
    const ConflictAccess *earlier = &conflict->earlier, *later = &conflict->later;
    const MemoryOp *first_op = op_of(classifier, earlier->site),
                   *second_op = op_of(classifier, later->site);
    if (conflict->announced_end || conflict->is_in_allocator)
        return false;
    if (second_op->kind == MEMORY_OP_DESCRIPTOR)
        return true;
    const SiteInfo first = site_info(classifier, earlier->site);
    const SiteInfo second = site_info(classifier, later->site);
    const bool frees = first_op->kind == MEMORY_OP_FREE || second_op->kind == MEMORY_OP_FREE;
    /* A part of the allocator that was not recognised may read a block that it hands out again. */
    if (first_op->kind == MEMORY_OP_FREE && !second.has_name)
        return false;
    if (conflict->is_before_acquire)
        return first.sets_up_lock;
    if (conflict->is_on_sync_var)
        return is_surely_plain(classifier, conflict, earlier) ||
               is_surely_plain(classifier, conflict, later);
    if (first.sets_up_lock || (second.sets_up_lock && first.is_in_library))
        return true;
    if (!frees && reads_field_of_lock(classifier, conflict))
        return false;
    /* libc minds its own variables. */
    if (first.is_in_library && second.is_in_library && !frees &&
        !(first.handles_bytes && second.handles_bytes))
        return both_write_text(classifier, conflict) &&
               !is_in_standard_stream(classifier->races->machine, conflict->address);
    if (may_be_read_past(classifier, conflict) ||
        (!frees && is_in_standard_stream(classifier->races->machine, conflict->address)))
        return false;
    /* A 32-bit release store comes after its barrier, so it never seems to come before anything. */
    if (earlier->writes && hmget(classifier->atomic_stores, first_op->index) &&
        (conflict->follows_fence || !frees))
        return false;
    const MemoryOp *load = !earlier->writes ? first_op : !later->writes ? second_op : NULL;
    if (load && load->kind == MEMORY_OP_INSTRUCTION &&
        load_may_be_speculative(classifier->memory, &load->instruction))
        return false;
    if (!is_scalar(classifier, conflict))
        return true;
    const Declared variable = variable_at(classifier, conflict->address);
    if (variable == DECLARED_ATOMIC)
        return false;
    if (hmget(classifier->awaited, conflict->address) &&
        (variable != DECLARED_PLAIN || first.declared != DECLARED_PLAIN))
        return false;
    if (earlier->writes && later->writes)
        return (!is_atomic_store(classifier, earlier) || !is_atomic_store(classifier, later)) &&
               !sets_same_flag(classifier, conflict);
    if (first.declared == DECLARED_ATOMIC && second.declared == DECLARED_ATOMIC)
        return false;
    if (has_barrier(classifier, earlier) || has_barrier(classifier, later))
        return false;
    if ((first.declared == DECLARED_ATOMIC || second.declared == DECLARED_ATOMIC) &&
        variable != DECLARED_PLAIN)
        return false;
    return !is_flag(classifier, conflict, variable);
}

static void find_atomic_variables(Classifier *classifier, const Conflict *conflict)
{
    if (conflict->earlier.writes == conflict->later.writes || !is_scalar(classifier, conflict))
        return;
    const ConflictAccess *load = conflict->earlier.writes ? &conflict->later : &conflict->earlier;
    const ConflictAccess *store = conflict->earlier.writes ? &conflict->earlier : &conflict->later;
    if (load_is_waited_for(classifier->memory, &op_of(classifier, load->site)->instruction))
        hmput(classifier->awaited, conflict->address, true);
    if (is_atomic(classifier, load) && is_atomic(classifier, store))
        hmput(classifier->atomic_stores, op_of(classifier, store->site)->index, true);
}

/* One report is enough for each address, and for each two places in the program. */
static bool is_repeat(Classifier *classifier, const Conflict *conflict)
{
    const GuestAddr a = site_info(classifier, conflict->earlier.site).own_pc;
    const GuestAddr b = site_info(classifier, conflict->later.site).own_pc;
    const uint64_t pair = spread_bits(min_u64(a, b)) + max_u64(a, b);
    const bool repeats = hmget(classifier->reported_pairs, pair) ||
                         hmget(classifier->racy_addresses, conflict->address);
    hmput(classifier->reported_pairs, pair, true);
    hmput(classifier->racy_addresses, conflict->address, true);
    return repeats;
}

void classify_conflicts(Races *races)
{
    State *state = races->state;
    const Conflict *conflicts = races->tables->conflicts;
    if (state->conflicts_classified == state->conflicts)
        return;
    if (!races->source_cache) {
        races->source_cache = NEW(SourceCache);
        races->source_cache->names = name_index_create();
    }
    Classifier classifier = {races, races->machine->memory, .known = races->source_cache};
    for (uint32_t i = 0; i < state->conflicts; i++)
        find_atomic_variables(&classifier, &conflicts[i]);
    /* In the order found, so a flag is classified before the data that it hands over. */
    for (uint32_t i = 0; i < state->conflicts; i++) {
        const Conflict *conflict = &conflicts[i];
        if (!is_race(&classifier, conflict)) {
            if (!conflict->later.writes &&
                !site_info(&classifier, conflict->later.site).is_in_library)
                hmput(classifier.flags, op_of(&classifier, conflict->later.site)->index, true);
        } else if (!is_repeat(&classifier, conflict) && i >= state->conflicts_classified) {
            const Publication *publication = publication_of(&classifier, conflict);
            const bool has_both_barriers = publication && publication->is_acquired &&
                                           publication->released >= conflict->earlier_epoch;
            report_race(races, conflict, has_both_barriers ? NULL : publication);
        }
    }
    state->conflicts_classified = state->conflicts;
    hmfree(classifier.atomic_stores);
    hmfree(classifier.awaited);
    hmfree(classifier.flags);
    hmfree(classifier.racy_addresses);
    hmfree(classifier.reported_pairs);
}

void source_cache_destroy(SourceCache *source_cache)
{
    if (!source_cache)
        return;
    name_index_destroy(source_cache->names);
    hmfree(source_cache->sites);
    hmfree(source_cache->variables);
    free(source_cache);
}
