/*
 * Decides which suspects are races. A relaxed atomic is the same instruction as a plain access, and
 * the C library reads its own locks plainly, so this weighs what else is known of the two accesses.
 */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/diagnose.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"
#include "core/tools/races/declarations.h"

#include <string.h>

enum {
    /* How soon after a load its value must be compared, to count as tested. */
    TEST_DISTANCE = 8,
    /* The most instructions in a loop that only waits. */
    WAITING_LOOP = 10,
};

/* What is known of the access at one site. */
typedef struct Evidence {
    Declared declared;
    bool is_in_library;
    bool handles_bytes; /* it is a library's function of strings or memory */
    bool only_copies;   /* and reads no further than it must */
    bool sets_up_lock;  /* it initialises or destroys one */
    bool has_name, has_line;
    GuestAddr own_pc; /* the program's innermost place on the way there */
} Evidence;

typedef struct AddressSet {
    uint64_t key;
    bool value;
} AddressSet;

/* Names and source lines cost far more than a short run, which a search repeats many times. */
struct Knowledge {
    NameIndex *names;
    struct {
        SiteId key;
        Evidence value;
    } * evidence;
    struct {
        GuestAddr key;
        Declared value;
    } * variables;
};

typedef struct Judge {
    Races *races;
    Knowledge *known;
    AddressSet *atomic_places; /* stores that an atomic load was seen to read */
    AddressSet *awaited;       /* addresses that a loop waits on */
    AddressSet *flags;         /* the places of loads whose conflicts are no races */
    AddressSet *racy_addresses, *reported_pairs;
} Judge;

static const Place *place_of(const Judge *judge, SiteId site)
{
    return site_at(judge->races, site)->place;
}

static Evidence gather_evidence(const Races *races, SiteId site)
{
    Backtrace backtrace = sites_backtrace(races, site);
    const BacktraceFrame *frame = backtrace_real_frame(&backtrace);
    const char *name = frame->place.function ?: "";
    Evidence evidence = {
        .is_in_library =
            frame_is_in_library(frame) && !frame_is_in_toolchain(frame) && !strstr(name, "::"),
        .sets_up_lock = symbol_matches("*pthread_[mcrb]*_init*", name) ||
                        symbol_matches("*pthread_mutex_destroy*", name),
        .has_name = frame->place.function != NULL,
        .has_line = frame->place.line != 0,
        .own_pc = backtrace.frames[backtrace_own_row(&backtrace)].pc,
    };
    name += strspn(name, "_");
    evidence.only_copies = strstr(name, "memcpy") || strstr(name, "memmove");
    evidence.handles_bytes = evidence.only_copies || symbol_matches("mem*", name) ||
                             symbol_matches("st[rp]*", name) || symbol_matches("aeabi_mem*", name);
    if (!evidence.is_in_library)
        evidence.declared = access_declared(&backtrace);
    backtrace_free(&backtrace);
    return evidence;
}

static Evidence evidence_at(Judge *judge, SiteId site)
{
    if (hmgeti(judge->known->evidence, site) < 0) {
        const Evidence evidence = gather_evidence(judge->races, site);
        hmput(judge->known->evidence, site, evidence);
    }
    return hmget(judge->known->evidence, site);
}

static Declared variable_at(Judge *judge, GuestAddr address)
{
    Knowledge *known = judge->known;
    if (hmgeti(known->variables, address) < 0) {
        const Declared declared = variable_declared(judge->races->machine, known->names, address);
        hmput(known->variables, address, declared);
    }
    return hmget(known->variables, address);
}

/* Both accesses are to the same aligned number or pointer, as those of an atomic would be. */
static bool is_scalar(const Judge *judge, const Suspect *suspect)
{
    const unsigned size = place_of(judge, suspect->earlier.site)->size;
    return suspect->start_together && size == place_of(judge, suspect->later.site)->size &&
           size <= sizeof(uint64_t) && suspect->address % size == 0;
}

static bool has_barrier(const Judge *judge, const SuspectAccess *access)
{
    return judge->races->tables->shown[place_of(judge, access->site)->index] &
           (access->writes ? FOLLOWS_BARRIER : PRECEDES_BARRIER);
}

static bool is_atomic(Judge *judge, const SuspectAccess *access)
{
    return has_barrier(judge, access) ||
           evidence_at(judge, access->site).declared == DECLARED_ATOMIC;
}

static bool is_atomic_store(Judge *judge, const SuspectAccess *access)
{
    return access->writes && (is_atomic(judge, access) ||
                              hmget(judge->atomic_places, place_of(judge, access->site)->index));
}

static bool compares(const Instruction *instruction, const Effect *effect, unsigned reg)
{
    const uint32_t encoding = instruction->encoding;
    if (effect->operation == OP_COMPARE)
        return effect->rn == reg || effect->rm == reg;
    switch (instruction->isa) {
    case ISA_A64: /* cbz and tbz, or else anything that sets flags from it */
        return (encoding & 0x7c000000) == 0x34000000 ? (encoding & 31) == reg
               : (encoding & 0x7c000000) == 0x70000000 || (encoding & 0x7e000000) == 0x6a000000
                   ? bits_of(encoding, 9, 5) == reg
                   : false;
    case ISA_ARM: /* data processing that sets flags */
        return (encoding & 0x0c100000) == 0x00100000 &&
               (bits_of(encoding, 19, 16) == reg ||
                (!(encoding >> 25 & 1) && (encoding & 15) == reg));
    default:
        if (instruction->size == 4) /* data processing that sets flags */
            return ((encoding & 0xf8108000) == 0xf0100000 ||
                    (encoding & 0xfe100000) == 0xea100000) &&
                   bits_of(encoding, 19, 16) == reg;
        if ((encoding & 0xf800) == 0x2800) /* cmp with a constant */
            return bits_of(encoding, 10, 8) == reg;
        if ((encoding & 0xff00) == 0x4200) /* tst, cmp and cmn */
            return bits_of(encoding, 2, 0) == reg || bits_of(encoding, 5, 3) == reg;
        /* cbz, and the shift that tests a bit */
        return ((encoding & 0xf500) == 0xb100 && bits_of(encoding, 2, 0) == reg) ||
               ((encoding & 0xf800) == 0 && bits_of(encoding, 5, 3) == reg);
    }
}

/* Whether the loaded value goes straight into a comparison, as a flag's or a lock's does. */
static bool is_tested(const Judge *judge, const Place *load)
{
    Instruction instruction = load->instruction;
    const unsigned reg = instruction_effect(&instruction).rd;
    for (unsigned i = 0; i < TEST_DISTANCE && reg != REG_NONE; i++) {
        if (!instruction_fetch(judge->races->machine->memory, instruction.isa,
                               instruction.address + instruction.size, &instruction))
            return false;
        const Effect effect = instruction_effect(&instruction);
        if (compares(&instruction, &effect, reg))
            return true;
        if (effect_ends_block(&effect))
            return false;
    }
    return false;
}

/* Whether a load is in a short loop that stores nothing, as in `while (!flag) yield();`. */
static bool is_waited_for(const Judge *judge, const Place *load)
{
    Instruction instruction = load->instruction;
    GuestAddr next = instruction.address + instruction.size;
    for (unsigned i = 0; i < WAITING_LOOP; i++) {
        if (!instruction_fetch(judge->races->machine->memory, instruction.isa, next, &instruction))
            return false;
        const Effect effect = instruction_effect(&instruction);
        const GuestAddr target = align_down(effect.target, 2);
        if (effect.operation == OP_STORE || effect.control == CONTROL_RETURN)
            return false;
        next += instruction.size;
        if (effect.control == CONTROL_JUMP &&
            (load->instruction.address - target < WAITING_LOOP * sizeof(uint32_t) ||
             !effect.conditional))
            next = target;
        if (next == load->instruction.address)
            return is_tested(judge, load);
    }
    return false;
}

/* The store by which the data seems to have been handed over, or NULL. */
static const Handover *handover_of(Judge *judge, const Suspect *suspect)
{
    for (size_t i = 0; i < COUNT_OF(suspect->handovers); i++) {
        const Handover *handover = &suspect->handovers[i];
        if (handover->address &&
            (handover->is_atomic || hmget(judge->flags, place_of(judge, handover->load)->index)))
            return handover;
    }
    return NULL;
}

/*
 * A flag or a count that one thread sets and another only looks at. The less is known of the
 * source, the more readily a load passes for that. Data that such a flag hands over is still
 * reported.
 */
static bool is_flag(Judge *judge, const Suspect *suspect, Declared variable)
{
    const Races *races = judge->races;
    const SiteId load = suspect->earlier.writes ? suspect->later.site : suspect->earlier.site;
    const Evidence evidence = evidence_at(judge, load);
    const bool looks_plain = evidence.declared == DECLARED_PLAIN;
    if (looks_plain && variable == DECLARED_PLAIN)
        return false;
    const bool is_polled = suspects_find(races, suspect->later.site, suspect->earlier.site);
    const bool tests = is_tested(judge, place_of(judge, load));
    /* A library may offer a field to be polled, as libctru does with a sound buffer's status. */
    const SiteId store = suspect->earlier.writes ? suspect->earlier.site : suspect->later.site;
    if (tests && evidence_at(judge, store).is_in_library)
        return true;
    const Handover *handover = suspect->later.writes ? NULL : handover_of(judge, suspect);
    if (handover && site_at(races, handover->load)->place != place_of(judge, load) &&
        site_at(races, handover->load)->chain == site_at(races, load)->chain &&
        (looks_plain || !is_polled))
        return false;
    return is_polled || ((!looks_plain || variable == DECLARED_VOLATILE) && tests);
}

/* String functions read whole words and vectors around their string, and ignore the rest. */
static bool may_be_read_past(Judge *judge, const Suspect *suspect)
{
    const SuspectAccess *read = suspect->earlier.writes ? &suspect->later : &suspect->earlier;
    const SuspectAccess *write = suspect->earlier.writes ? &suspect->earlier : &suspect->later;
    const Evidence evidence = evidence_at(judge, read->site);
    const unsigned size = place_of(judge, read->site)->size;
    const unsigned written = place_of(judge, write->site)->size;
    if (read->writes || !written || size < sizeof(uint32_t) || evidence.only_copies ||
        (evidence.has_line && !evidence.is_in_library))
        return false;
    if (suspect->start_together && evidence_at(judge, write->site).handles_bytes)
        return false;
    return written < size || (evidence.handles_bytes && !suspect->start_together);
}

/* libc reads the owner of a lock, and the counts of a condition variable, without holding it. */
static bool reads_field_of_lock(Judge *judge, const Suspect *suspect)
{
    const SuspectAccess *read = suspect->earlier.writes ? &suspect->later : &suspect->earlier;
    const Evidence evidence = evidence_at(judge, read->site);
    const unsigned size = place_of(judge, read->site)->size;
    return !read->writes && suspect->is_beside_rmw && !evidence.has_line &&
           (evidence.is_in_library || !evidence.has_name) && size <= sizeof(uint64_t);
}

static bool is_race(Judge *judge, const Suspect *suspect)
{
    const SuspectAccess *earlier = &suspect->earlier, *later = &suspect->later;
    const Evidence first = evidence_at(judge, earlier->site);
    const Evidence second = evidence_at(judge, later->site);
    const bool frees = !place_of(judge, earlier->site)->size || !place_of(judge, later->site)->size;
    if (suspect->announced_end)
        return false;
    if (first.sets_up_lock)
        return true;
    /* A part of the allocator that was not recognised may read the block that it hands out again.
     */
    if (!place_of(judge, earlier->site)->size && !second.has_name)
        return false;
    if (!frees && reads_field_of_lock(judge, suspect))
        return false;
    /* libc minds its own variables. */
    if (first.is_in_library && second.is_in_library && !frees &&
        !(first.handles_bytes && second.handles_bytes))
        return false;
    if (may_be_read_past(judge, suspect))
        return false;
    /* A 32-bit release store comes after its barrier, so it never seems to come before anything. */
    if (earlier->writes && hmget(judge->atomic_places, place_of(judge, earlier->site)->index))
        return false;
    if (!is_scalar(judge, suspect))
        return true;
    const Declared variable = variable_at(judge, suspect->address);
    if (variable == DECLARED_ATOMIC)
        return false;
    if (hmget(judge->awaited, suspect->address) &&
        (variable != DECLARED_PLAIN || first.declared != DECLARED_PLAIN))
        return false;
    if (earlier->writes && later->writes)
        return !is_atomic_store(judge, earlier) || !is_atomic_store(judge, later);
    if (first.declared == DECLARED_ATOMIC && second.declared == DECLARED_ATOMIC)
        return false;
    if (has_barrier(judge, earlier) || has_barrier(judge, later))
        return false;
    if ((first.declared == DECLARED_ATOMIC || second.declared == DECLARED_ATOMIC) &&
        variable != DECLARED_PLAIN)
        return false;
    return !is_flag(judge, suspect, variable);
}

static void find_atomic_variables(Judge *judge, const Suspect *suspect)
{
    if (suspect->earlier.writes == suspect->later.writes || !is_scalar(judge, suspect))
        return;
    const SuspectAccess *load = suspect->earlier.writes ? &suspect->later : &suspect->earlier;
    const SuspectAccess *store = suspect->earlier.writes ? &suspect->earlier : &suspect->later;
    if (is_waited_for(judge, place_of(judge, load->site)))
        hmput(judge->awaited, suspect->address, true);
    if (is_atomic(judge, load) && is_atomic(judge, store))
        hmput(judge->atomic_places, place_of(judge, store->site)->index, true);
}

/* One report is enough for each address, and for each two places in the program. */
static bool is_repeat(Judge *judge, const Suspect *suspect)
{
    const GuestAddr a = evidence_at(judge, suspect->earlier.site).own_pc;
    const GuestAddr b = evidence_at(judge, suspect->later.site).own_pc;
    const uint64_t pair = spread_bits(min_u64(a, b)) + max_u64(a, b);
    const bool repeats =
        hmget(judge->reported_pairs, pair) || hmget(judge->racy_addresses, suspect->address);
    hmput(judge->reported_pairs, pair, true);
    hmput(judge->racy_addresses, suspect->address, true);
    return repeats;
}

void judge_suspects(Races *races)
{
    State *state = races->state;
    const Suspect *suspects = races->tables->suspects;
    if (state->suspects_judged == state->suspects)
        return;
    if (!races->knowledge) {
        races->knowledge = NEW(Knowledge);
        races->knowledge->names = name_index_create();
    }
    Judge judge = {races, .known = races->knowledge};
    for (uint32_t i = 0; i < state->suspects; i++)
        find_atomic_variables(&judge, &suspects[i]);
    /* In the order found, so a flag is judged before the data that it hands over. */
    for (uint32_t i = 0; i < state->suspects; i++) {
        const Suspect *suspect = &suspects[i];
        if (!is_race(&judge, suspect)) {
            if (!suspect->later.writes && !evidence_at(&judge, suspect->later.site).is_in_library)
                hmput(judge.flags, place_of(&judge, suspect->later.site)->index, true);
        } else if (!is_repeat(&judge, suspect) && i >= state->suspects_judged) {
            const Handover *handover = handover_of(&judge, suspect);
            const bool has_both_barriers =
                handover && handover->is_acquired && handover->released >= suspect->earlier_epoch;
            report_race(races, suspect, has_both_barriers ? NULL : handover);
        }
    }
    state->suspects_judged = state->suspects;
    hmfree(judge.atomic_places);
    hmfree(judge.awaited);
    hmfree(judge.flags);
    hmfree(judge.racy_addresses);
    hmfree(judge.reported_pairs);
}

void knowledge_destroy(Knowledge *knowledge)
{
    if (!knowledge)
        return;
    name_index_destroy(knowledge->names);
    hmfree(knowledge->evidence);
    hmfree(knowledge->variables);
    free(knowledge);
}
