/*
 * The backward slice. Each round finds the instruction that last wrote the location in hand, goes
 * there, and asks its data flow for the location before that. The value that the writer made must
 * be the one that was read; if it is not, the trail stops rather than go astray.
 */
#include "core/debug/origin/trail.h"

#include "core/base/containers.h"
#include "core/debug/origin/heap_log.h"
#include "core/debug/origin/objects.h"
#include "core/debug/origin/operands.h"

#include <string.h>

enum {
    MOST_ROUNDS = 400,
    MOST_ROUNDS_IN_LIBRARY = 48,
    REMEMBERED_ROUNDS = 8, /* for finding a value that is computed from its own earlier self */
};

/* One location that the trail has passed, and the instruction that wrote it. */
typedef struct Round {
    Location location;
    GuestAddr pc;
    CallDepth depth;
    uint64_t offset;
    size_t hops;
    Site site;
    bool only_adds;
} Round;

typedef struct Follower {
    Past *past;
    Purpose purpose;
    Trail trail;
    Location location;
    uint64_t expected;
    bool is_exact;   /* `expected` is what the last writer must have made */
    CallDepth depth; /* of the instruction that read the location */
    Site site;       /* of the current instruction */
    uint64_t offset; /* what constants have added since the base */
    Round *rounds;
    GuestAddr *ignored; /* instructions that only advance the location */
    unsigned rounds_in_library;
    bool has_seen_program;
} Follower;

static GuestAddr base_of(const Follower *follower)
{
    const GuestAddr base = follower->expected + follower->offset;
    return past_word_size(follower->past) == sizeof(uint32_t) ? (uint32_t)base : base;
}

static bool finish(Follower *follower, TrailEnd end)
{
    Trail *trail = &follower->trail;
    trail->end = end;
    trail->horizon = end == END_LOST ? follower->past->horizon : HORIZON_NONE;
    trail->site = follower->site;
    trail->value = follower->expected;
    trail->base = base_of(follower);
    if (!trail->latest_base)
        trail->latest_base = trail->base;
    return false;
}

static bool lose(Follower *follower)
{
    follower->past->horizon = HORIZON_NONE;
    return finish(follower, END_LOST);
}

static Hop *add_hop(Follower *follower, HopKind kind)
{
    arrput(follower->trail.hops, ((Hop){kind, follower->site, .value = follower->expected}));
    return &arrlast(follower->trail.hops);
}

static bool is_describing(const Follower *follower)
{
    return follower->purpose == FOLLOW_BAD_VALUE;
}

static bool is_slot(const Follower *follower, const DataNode *address, GuestAddr place)
{
    while (address->op == DATA_ADD || address->op == DATA_SUBTRACT || address->op == DATA_AND) {
        if (address->b->op != DATA_CONSTANT)
            return false;
        address = address->a;
    }
    if (address->op != DATA_REGISTER || address->place == offsetof(Registers, sp))
        return address->op == DATA_REGISTER;
    static const unsigned frame_pointers[] = {[ISA_ARM] = 11, [ISA_THUMB] = 7, [ISA_A64] = 29};
    const Registers *regs = &past_thread(follower->past)->regs;
    const CallChain *chain = &follower->site.chain;
    const InstructionSet isa = registers_isa(regs, follower->past->machine->target.arch);
    return address->place == frame_pointers[isa] * sizeof(uint64_t) && chain->count > 1 &&
           min_u64(place, address->value) >= regs->sp && place < chain->frames[1].sp &&
           address->value <= chain->frames[1].sp;
}

static Hop *add_access(Follower *follower, HopKind kind, const DataNode *address, Location location)
{
    Hop *hop = add_hop(follower, kind);
    hop->address = location.place;
    hop->size = location.size;
    hop->is_slot = is_slot(follower, address, location.place);
    return hop;
}

/* A pointer that is passed or stored is one that the source code has, unlike an offset one. */
static void take_as_base(Follower *follower)
{
    if (!follower->trail.latest_base)
        follower->trail.latest_base = base_of(follower);
    follower->offset = 0;
    follower->trail.is_passed_base = true;
}

static bool is_read_only(const Past *past, GuestAddr address)
{
    const Region *region = mem_region_at(past->machine->memory, address);
    return region && region->kind != REGION_ANONYMOUS && !(region->permissions & ACCESS_WRITE);
}

static bool follow_load(Follower *follower, const DataNode *load)
{
    Past *past = follower->past;
    const bool is_fixed = is_read_only(past, load->place);
    if (is_fixed && (load->a->op == DATA_CONSTANT || !is_describing(follower)))
        return finish(follower, END_CONSTANT);
    Hop *hop = add_access(follower, HOP_LOAD, load->a, follower->location);
    if (is_describing(follower))
        name_access(past, hop, load->a);
    if (is_fixed)
        return finish(follower, END_CONSTANT);
    if (!hop->is_slot)
        take_as_base(follower);
    return true;
}

/* Moves on from the instruction at the machine's moment to what it read. */
static bool follow_operands(Follower *follower, Part part)
{
    Past *past = follower->past;
    Trail *trail = &follower->trail;
    follower->expected = part_value(part);
    const Descent descent = descend(past, part, !is_describing(follower));
    const DataNode *leaf = descent.leaf.node;
    if (follower->rounds)
        arrlast(follower->rounds).only_adds = descent.only_adds && !descent.is_index;
    if (descent.cut_pointer && is_describing(follower) && !trail->has_index) {
        trail->whole = descent.cut_pointer;
        return finish(follower, END_CUT);
    }
    if (descent.minuend && !trail->minuend)
        trail->minuend = descent.minuend;
    if (descent.index) {
        Hop *hop = add_hop(follower, HOP_INDEX);
        hop->address = descent.pointer + follower->offset + descent.constant_change;
        hop->value = descent.index_value;
        hop->node = (size_t)(descent.index - past->flow.nodes);
        trail->has_index = true;
    } else if (descent.is_computed) {
        add_hop(follower, HOP_COMPUTE);
    }
    trail->is_passed_base &= !descent.has_variable_addend;
    if (leaf->op == DATA_CONSTANT)
        return finish(follower, END_CONSTANT);
    if (leaf->op != DATA_REGISTER && leaf->op != DATA_LOAD)
        return lose(follower);

    /* A compiler that needs a null takes any register that it has just found to be zero. */
    const Hop *last = trail->hops ? &arrlast(trail->hops) : NULL;
    if (last && last->kind == HOP_STORE && !last->value && !last->site.library_calls &&
        leaf->op == DATA_LOAD && leaf->size < last->size && last->size == past_word_size(past) &&
        !trail->has_index) {
        follower->site = last->site;
        return finish(follower, END_CONSTANT);
    }
    follower->offset += descent.constant_change;
    follower->expected = part_value(descent.leaf);
    follower->is_exact = leaf->is_known && leaf->place != offsetof(Registers, status);
    follower->depth = call_depth_of(past->debugger, past_thread(past));
    follower->location =
        (Location){leaf->op == DATA_LOAD, leaf->place + descent.leaf.offset, descent.leaf.size,
                   follower->site.thread, follower->site.moment};
    if (leaf->op == DATA_LOAD)
        return follow_load(follower, leaf);
    if (leaf->place == offsetof(Registers, status))
        follower->location = (Location){false, leaf->place, sizeof(uint32_t), follower->site.thread,
                                        follower->site.moment};
    if (leaf->place == offsetof(Registers, tls))
        return finish(follower, END_CONSTANT);
    return leaf->place != offsetof(Registers, sp) || finish(follower, END_STACK);
}

/* Sets `part` to the bytes of the location that the instruction at the machine's moment writes. */
static const DataWrite *write_to(Past *past, Location location, Part *part, uint64_t *first)
{
    const DataFlow *flow = past_flow(past);
    const AddressRange wanted = {location.place, location.place + location.size};
    for (const DataWrite *write = flow->writes + flow->write_count; write-- > flow->writes;) {
        const AddressRange written = {write->place, write->place + write->size};
        if ((write->address != NULL) != location.in_memory || !ranges_overlap(wanted, written))
            continue;
        *first = max_u64(wanted.start, written.start);
        *part =
            (Part){write->value, *first - written.start, min_u64(wanted.end, written.end) - *first};
        return write;
    }
    return NULL;
}

static bool made_expected(const Follower *follower, Part part, uint64_t first)
{
    const DataNode read = {.value = follower->expected};
    return !follower->is_exact || !part.node->is_known ||
           part_value(part) ==
               part_value((Part){&read, first - follower->location.place, part.size});
}

static bool is_callee_saved(const Past *past, Location location)
{
    const uint64_t number = location.place / sizeof(uint64_t);
    return past->machine->target.arch == ARCH_ARM ? number >= 4 && number <= 11
                                                  : number >= 19 && number <= 29;
}

static Writer find_writer(const Follower *follower)
{
    Past *past = follower->past;
    const Location location = follower->location;
    if (location.in_memory)
        return find_memory_writer(past, location, follower->ignored);
    const bool passes_calls = is_callee_saved(past, location);
    const Writer writer = find_register_writer(past, location, follower->ignored, passes_calls);
    Part part;
    uint64_t first;
    /* If the value differs, then a call that was passed did not restore the register. */
    if (passes_calls && writer.kind == WRITER_INSTRUCTION && past_go(past, writer.moment) &&
        write_to(past, location, &part, &first) && !made_expected(follower, part, first))
        return find_register_writer(past, location, NULL, false);
    return writer;
}

static bool is_same_place(Location a, Location b)
{
    return a.in_memory == b.in_memory && a.place == b.place &&
           (a.in_memory || a.thread == b.thread);
}

/* The round that wrote this location from its own earlier value, within one call; or NULL. */
static const Round *round_that_advanced(const Follower *follower)
{
    const size_t count = arrlenu(follower->rounds);
    for (size_t i = count; i-- > count - min_u64(count, REMEMBERED_ROUNDS);) {
        const Round *round = &follower->rounds[i];
        if (!round->only_adds || round->depth.calls != follower->depth.calls)
            break;
        if (is_same_place(round->location, follower->location))
            return round;
        if (round->location.in_memory)
            break;
    }
    return NULL;
}

/* Whether the same instruction has written the location before, as in a loop. */
static bool repeats(const Follower *follower, const Round *round, Writer writer)
{
    return writer.kind == WRITER_INSTRUCTION && past_go(follower->past, writer.moment) &&
           past_thread(follower->past)->regs.pc == round->pc;
}

/* A loop may advance a pointer a million times, so all of those writes are passed in one search. */
static Writer find_writer_before_loops(Follower *follower)
{
    const Round *round = round_that_advanced(follower);
    if (!round)
        arrsetlen(follower->ignored, 0);
    Writer writer = find_writer(follower);
    if (!round || (!follower->location.in_memory && !arrlenu(follower->ignored) &&
                   !repeats(follower, round, writer)))
        return writer;
    follower->offset = round->offset;
    follower->trail.is_passed_base = false;
    arrsetlen(follower->trail.hops, round->hops);
    arrput(follower->trail.hops, ((Hop){HOP_ADVANCE, round->site, .value = follower->expected}));
    arrput(follower->ignored, round->pc);
    follower->is_exact = false;
    return repeats(follower, round, writer) ? find_writer(follower) : writer;
}

/* Notes that the register came out of a call, or went into one. */
static void note_calls(Follower *follower, const Site *use)
{
    Past *past = follower->past;
    const CallDepth depth = call_depth_of(past->debugger, past_thread(past));
    if (depth.stack != follower->depth.stack)
        return;
    const CallChain *here = &follower->site.chain;
    const size_t shallower = min_u64(depth.calls, follower->depth.calls);
    size_t left = depth.calls - shallower;
    size_t entered = follower->depth.calls - shallower;
    while (left + 1 < here->count && entered + 1 < use->chain.count &&
           here->frames[left + 1].pc != use->chain.frames[entered + 1].pc) {
        left++;
        entered++;
    }
    const size_t number = follower->location.place / sizeof(uint64_t);
    if (entered && number < (past->machine->target.arch == ARCH_ARM ? 4 : 8)) {
        Hop *hop = add_hop(follower, HOP_ARGUMENT);
        hop->site = *use;
        hop->address = number;
        hop->calls = entered;
        take_as_base(follower);
    }
    if (left && number < 2) {
        add_hop(follower, HOP_RETURN)->calls = left;
        take_as_base(follower);
    }
}

/* The allocator's own work is not followed, except where the trail began inside it. */
static bool has_entered_allocator(Follower *follower, const Site *use)
{
    const Location location = follower->location;
    if (!location.in_memory && location.place >= sizeof(uint64_t))
        return false;
    const HeapCall *call = heap_call_at(follower->past, &follower->site);
    return call && !heap_call_at(follower->past, use) &&
           !(location.in_memory &&
             (arrlast(follower->trail.hops).is_slot || heap_call_copies(call, location.place)));
}

static bool goes_on_in_library(Follower *follower)
{
    follower->has_seen_program |= !follower->site.library_calls;
    follower->rounds_in_library =
        follower->site.library_calls ? follower->rounds_in_library + 1 : 0;
    return !follower->has_seen_program || follower->rounds_in_library < MOST_ROUNDS_IN_LIBRARY;
}

static bool follow_instruction(Follower *follower, uint64_t moment)
{
    Past *past = follower->past;
    const Location location = follower->location;
    const Site use = follower->site;
    if (!past_go(past, moment))
        return finish(follower, END_LOST);
    Part part;
    uint64_t first;
    const DataWrite *write = write_to(past, location, &part, &first);
    if (write ? !made_expected(follower, part, first) : !past->flow.traps)
        return lose(follower);

    follower->site = site_here(past, 0);
    arrput(follower->rounds,
           ((Round){location, past_thread(past)->regs.pc,
                    call_depth_of(past->debugger, past_thread(past)), follower->offset,
                    arrlenu(follower->trail.hops), .site = follower->site}));
    if (!location.in_memory)
        note_calls(follower, &use);
    if (!write)
        return finish(follower, END_SYSTEM);
    if (!follower->is_exact && part.size == location.size)
        follower->expected = part_value(part);
    if (location.in_memory) {
        Hop *hop = add_access(follower, HOP_STORE, write->address,
                              (Location){.place = first, .size = part.size});
        hop->is_partial = part.size < location.size;
        if (is_describing(follower) && !follower->trail.has_index && !part.offset &&
            write->size > part.size && is_cut_pointer(past, part.node->value, part.size)) {
            follower->trail.whole = part.node->value;
            follower->site = use;
            return finish(follower, END_CUT);
        }
        if (is_describing(follower) && !hop[-1].name.text[0] && !hop->is_slot)
            name_access(past, hop, write->address);
    }
    if (follower->purpose == FOLLOW_ONE_STORE)
        return finish(follower, END_STORE);
    if (has_entered_allocator(follower, &use))
        return finish(follower, END_ALLOCATOR);
    if (!goes_on_in_library(follower))
        return finish(follower, END_LIBRARY);
    if (!past_go(past, moment) || !write_to(past, location, &part, &first))
        return finish(follower, END_LOST);
    return follow_operands(follower, part);
}

static bool follow_round(Follower *follower)
{
    Past *past = follower->past;
    const Writer writer = find_writer_before_loops(follower);
    switch (writer.kind) {
    case WRITER_INSTRUCTION:
        return follow_instruction(follower, writer.moment);
    case WRITER_REMAP:
        follower->location.place = writer.source;
        follower->location.moment = writer.moment - 1;
        return true;
    case WRITER_NONE:
        if (past->horizon != HORIZON_NONE)
            return finish(follower, END_LOST);
        follower->site = (Site){0};
        return finish(follower, END_UNWRITTEN);
    default:
        /* The instruction before is the system call, unless the thread had to wait. */
        follower->site = site_at(past, writer.moment, 0);
        return finish(follower, writer.kind == WRITER_SYSTEM ? END_SYSTEM : END_UNWRITTEN);
    }
}

static Trail follow(Follower *follower, bool goes_on)
{
    for (unsigned left = MOST_ROUNDS; goes_on; left--) {
        follower->past->horizon = HORIZON_ALLOWANCE;
        goes_on = left ? follow_round(follower) : finish(follower, END_LOST);
    }
    arrfree(follower->rounds);
    arrfree(follower->ignored);
    return follower->trail;
}

Trail trail_of_node(Past *past, const DataNode *node, Purpose purpose)
{
    Follower follower = {past, purpose, .site = site_here(past, 0)};
    follower.has_seen_program = !follower.site.library_calls;
    return follow(&follower, follow_operands(&follower, (Part){node, 0, node->size}));
}

Trail trail_of_location(Past *past, Location location, Purpose purpose)
{
    Follower follower = {past, purpose, .location = location, .is_exact = true};
    const GuestThread *thread = past_go(past, location.moment)
                                    ? machine_thread_with_id(past->machine, location.thread)
                                    : NULL;
    if (!thread)
        return follow(&follower, finish(&follower, END_LOST));
    follower.site = site_here(past, 0);
    follower.depth = call_depth_of(past->debugger, thread);
    if (!location.in_memory) {
        memcpy(&follower.expected, (const uint8_t *)&thread->regs + location.place, location.size);
        follower.is_exact = location.place != offsetof(Registers, pc);
    } else {
        follower.is_exact =
            mem_peek(past->machine->memory, location.place, &follower.expected, location.size);
        Hop *hop = add_hop(&follower, HOP_LOAD);
        hop->address = location.place;
        hop->size = location.size;
        hop->is_slot = purpose == FOLLOW_ONE_STORE;
        if (purpose == FOLLOW_BAD_VALUE)
            name_access(past, hop, &(DataNode){DATA_CONSTANT, .value = location.place});
    }
    return follow(&follower, true);
}

/* Before ARMv6, an access ignores the low bits of its address. */
static bool touches(const Past *past, GuestAddr place, unsigned size, GuestAddr address)
{
    const bool is_exact = cpu_model_has(past->machine->target.cpu, FEATURE_V6);
    return address - place < size || (!is_exact && address == align_down(place, size));
}

const DataNode *address_node(Past *past, GuestAddr address, bool is_store)
{
    const DataFlow *flow = past_flow(past);
    for (size_t i = 0; is_store && i < flow->write_count; i++) {
        const DataWrite *write = &flow->writes[i];
        if (write->address && touches(past, write->place, write->size, address))
            return write->address;
    }
    for (size_t i = 0; !is_store && i < flow->node_count; i++) {
        const DataNode *node = &flow->nodes[i];
        if (node->op == DATA_LOAD && touches(past, node->place, node->size, address))
            return node->a;
    }
    return NULL;
}
