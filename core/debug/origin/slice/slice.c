/*
 * Computes a backward slice. It finds the definition of the current location, which is the
 * instruction that last wrote it, and asks that instruction's data flow for the location that it
 * used. A definition must have written the value that was read; if it did not, the slice ends.
 */
#include "core/debug/origin/slice/slice.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/history/heap_log.h"
#include "core/debug/origin/slice/objects.h"
#include "core/debug/origin/slice/operands.h"
#include "core/debug/origin/slice/returns.h"
#include "core/debug/origin/slice/source_text.h"

#include <string.h>

enum {
    MOST_DEFINITIONS = 400,
    LARGEST_COUNT = 1 << 24,
    MOST_DEFINITIONS_IN_LIBRARY = 48,
    LONGEST_UPDATE = 24,        /* instructions from loading a variable to storing its new value */
    REMEMBERED_DEFINITIONS = 8, /* for finding a value that is computed from its own earlier self */
};

/* One location that the slice has passed, and the instruction that wrote it. */
typedef struct Definition {
    Location location;
    GuestAddr pc;
    CallDepth depth;
    uint64_t offset;
    size_t steps;
    Site site;
    bool only_adds, adds;
} Definition;

typedef struct Slicer {
    Past *past;
    SlicePurpose purpose;
    Slice slice;
    Location location;
    uint64_t expected;
    bool is_exact;   /* `expected` is what the last writer must have made */
    CallDepth depth; /* of the instruction that read the location */
    Site site;       /* of the current instruction */
    uint64_t offset; /* what constants have added since the base */
    uint64_t
        joined_constant; /* that `movt` or `movk` has made, if the rest is constant too; or 0 */
    Definition *definitions;
    GuestAddr *ignored; /* instructions that only advance the location */
    unsigned definitions_in_library;
    bool has_seen_program;
    bool is_distance;
    /* So many steps lead to a `return 0;`, or 0. Its result was read at `zero_read`. */
    size_t returned_zero;
    Location zero_read;
} Slicer;

static GuestAddr base_of(const Slicer *slicer)
{
    const GuestAddr base = slicer->expected + slicer->offset;
    return past_word_size(slicer->past) == sizeof(uint32_t) ? (uint32_t)base : base;
}

static bool finish(Slicer *slicer, SliceEnd end)
{
    Slice *slice = &slicer->slice;
    slice->end = end;
    slice->limit = end == END_UNKNOWN ? slicer->past->limit : SEARCH_LIMIT_NONE;
    slice->site = slicer->site;
    slice->value = slicer->expected;
    slice->read = slicer->location;
    slice->base = base_of(slicer);
    if (!slice->latest_base)
        slice->latest_base = slice->base;
    return false;
}

static bool finish_untraceable(Slicer *slicer)
{
    slicer->past->limit = SEARCH_LIMIT_NONE;
    return finish(slicer, END_UNKNOWN);
}

static SliceStep *add_step(Slicer *slicer, SliceStepKind kind)
{
    arrput(slicer->slice.steps, ((SliceStep){kind, slicer->site, .value = slicer->expected}));
    return &arrlast(slicer->slice.steps);
}

static bool is_describing(const Slicer *slicer)
{
    return slicer->purpose == FOLLOW_BAD_VALUE;
}

static bool may_be_cut(const Slicer *slicer)
{
    return is_describing(slicer) && !slicer->slice.has_index && !slicer->is_distance;
}

static bool is_frame_pointer(const Past *past, Location location)
{
    const InstructionSet isa = registers_isa(&past_thread(past)->regs, past->machine->target.arch);
    return !location.in_memory && location.place == frame_pointer_of(isa) * sizeof(uint64_t);
}

static bool is_slot(const Slicer *slicer, const DataNode *address, GuestAddr place)
{
    while (address->op == DATA_ADD || address->op == DATA_SUBTRACT || address->op == DATA_AND) {
        if (address->b->op != DATA_CONSTANT)
            return false;
        address = address->a;
    }
    if (address->op != DATA_REGISTER || address->place == offsetof(Registers, sp))
        return address->op == DATA_REGISTER;
    const Registers *regs = &past_thread(slicer->past)->regs;
    const CallChain *chain = &slicer->site.chain;
    return is_frame_pointer(slicer->past, (Location){.place = address->place}) &&
           chain->count > 1 && min_u64(place, address->value) >= regs->sp &&
           place < chain->frames[1].sp && address->value <= chain->frames[1].sp;
}

static SliceStep *add_access(Slicer *slicer, SliceStepKind kind, const DataNode *address,
                             Location location)
{
    SliceStep *step = add_step(slicer, kind);
    step->address = location.place;
    step->size = location.size;
    step->is_slot = is_slot(slicer, address, location.place);
    return step;
}

/* A pointer that is passed or stored is one that the source code has, unlike an offset one. */
static void take_as_base(Slicer *slicer)
{
    if (!slicer->slice.latest_base)
        slicer->slice.latest_base = base_of(slicer);
    slicer->offset = 0;
    slicer->slice.is_passed_base = true;
}

static bool is_read_only(const Past *past, GuestAddr address)
{
    const Region *region = mem_region_at(past->machine->memory, address);
    return region && region->kind != REGION_ANONYMOUS && !(region->permissions & ACCESS_WRITE);
}

static bool follow_load(Slicer *slicer, const DataNode *load)
{
    Past *past = slicer->past;
    const bool is_fixed = is_read_only(past, load->place);
    if (is_fixed && (load->a->op == DATA_CONSTANT || !is_describing(slicer)))
        return finish(slicer, END_CONSTANT);
    SliceStep *step = add_access(slicer, STEP_LOAD, load->a, slicer->location);
    if (is_describing(slicer))
        name_access(past, step, load->a);
    if (is_fixed)
        return finish(slicer, END_CONSTANT);
    if (!step->is_slot)
        take_as_base(slicer);
    return true;
}

/* A compiler that needs a zero to store takes any register that it has just found to hold one. */
static bool is_borrowed_zero(const Slicer *slicer, const OperandPath *path)
{
    const Slice *slice = &slicer->slice;
    const SliceStep *store = slice->steps ? &arrlast(slice->steps) : NULL;
    const DataNode *leaf = path->leaf.node;
    if (!store || store->kind != STEP_STORE || store->value || store->site.library_calls ||
        slice->has_index)
        return false;
    if (leaf->op == DATA_LOAD && leaf->size < store->size &&
        store->size == past_word_size(slicer->past))
        return true;
    return store->site.moment != slicer->site.moment && line_assigns_zero(&store->site);
}

/* Moves on from the instruction at the machine's moment to what it read. */
static bool follow_operands(Slicer *slicer, NodeBytes part)
{
    Past *past = slicer->past;
    Slice *slice = &slicer->slice;
    slicer->expected = part_value(part);
    const OperandPath path = trace_operand(past, part, !is_describing(slicer));
    const DataNode *leaf = path.leaf.node;
    if (slicer->definitions) {
        arrlast(slicer->definitions).only_adds = path.only_adds && !path.is_index;
        arrlast(slicer->definitions).adds = path.constant_change || path.has_variable_addend;
    }
    if (path.cut_pointer && may_be_cut(slicer)) {
        slice->whole = path.cut_pointer;
        return finish(slicer, END_TRUNCATED);
    }
    slicer->is_distance |= path.is_distance;
    if (path.minuend && !slice->minuend)
        slice->minuend = path.minuend;
    if (path.index) {
        SliceStep *step = add_step(slicer, STEP_INDEX);
        step->address = path.pointer + slicer->offset + path.constant_change;
        step->value = path.index_value;
        step->node = (size_t)(path.index - past->flow.nodes);
        slice->has_index = true;
    } else if (path.is_computed && (slicer->location.in_memory ||
                                    slicer->location.place != offsetof(Registers, status))) {
        add_step(slicer, STEP_COMPUTE)->address = path.minuend;
    }
    slice->is_passed_base &= !path.has_variable_addend;
    if (leaf->op == DATA_CONSTANT) {
        finish(slicer, END_CONSTANT);
        slice->value = slicer->joined_constant ?: slice->value;
        return false;
    }
    const bool joins = path.inserts_constant && leaf->op == DATA_REGISTER && slicer->definitions;
    slicer->joined_constant = joins ? slicer->joined_constant ?: slicer->expected : 0;
    if (leaf->op != DATA_REGISTER && leaf->op != DATA_LOAD)
        return finish_untraceable(slicer);

    if (is_borrowed_zero(slicer, &path)) {
        slicer->site = arrlast(slice->steps).site;
        return finish(slicer, END_CONSTANT);
    }
    if (path.constant_change && slicer->definitions && !slicer->site.library_calls &&
        !slice->addend) {
        slice->addend = path.constant_change;
        slice->addition = slicer->site;
    }
    slice->is_computed |= path.is_computed ||
                          (!path.only_adds && !joins && part_value(path.leaf) != slicer->expected);
    const bool is_from_frame_pointer =
        is_frame_pointer(past, slicer->location) && slice->taken.thread;
    slicer->offset += path.constant_change;
    slicer->expected = part_value(path.leaf);
    slicer->is_exact = leaf->is_known && leaf->place != offsetof(Registers, status);
    slicer->depth = call_depth_of(past->debugger, past_thread(past));
    slicer->location = (Location){leaf->op == DATA_LOAD, leaf->place + path.leaf.offset,
                                  path.leaf.size, slicer->site.thread, slicer->site.moment};
    if (leaf->op == DATA_LOAD)
        return follow_load(slicer, leaf);
    if (leaf->place == offsetof(Registers, status))
        slicer->location = (Location){false, leaf->place, sizeof(uint32_t), slicer->site.thread,
                                      slicer->site.moment};
    if (leaf->place == offsetof(Registers, tls))
        return finish(slicer, END_CONSTANT);
    /* The frame pointer is set as a function begins, which is not where the program took it. */
    if (!is_from_frame_pointer)
        slice->taken = slicer->site;
    return leaf->place != offsetof(Registers, sp) || finish(slicer, END_STACK);
}

/* Sets `part` to the bytes of the location that the instruction at the machine's moment writes. */
static const DataWrite *write_to(Past *past, Location location, NodeBytes *part, uint64_t *first)
{
    const DataFlow *flow = past_flow(past);
    const AddressRange wanted = {location.place, location.place + location.size};
    for (const DataWrite *write = flow->writes + flow->write_count; write-- > flow->writes;) {
        const AddressRange written = {write->place, write->place + write->size};
        if ((write->address != NULL) != location.in_memory || !ranges_overlap(wanted, written))
            continue;
        *first = max_u64(wanted.start, written.start);
        *part = (NodeBytes){write->value, *first - written.start,
                            min_u64(wanted.end, written.end) - *first};
        return write;
    }
    return NULL;
}

static bool wrote_expected_value(const Slicer *slicer, NodeBytes part, uint64_t first)
{
    const DataNode read = {.value = slicer->expected};
    return !slicer->is_exact || !part.node->is_known ||
           part_value(part) ==
               part_value((NodeBytes){&read, first - slicer->location.place, part.size});
}

static bool is_callee_saved(const Past *past, Location location)
{
    const uint64_t number = location.place / sizeof(uint64_t);
    return past->machine->target.arch == ARCH_ARM ? number >= 4 && number <= 11
                                                  : number >= 19 && number <= 29;
}

static Writer find_writer(const Slicer *slicer)
{
    Past *past = slicer->past;
    const Location location = slicer->location;
    if (location.in_memory)
        return find_memory_writer(past, location, slicer->ignored);
    const bool passes_calls = is_callee_saved(past, location);
    const Writer writer = find_register_writer(past, location, slicer->ignored, passes_calls);
    NodeBytes part;
    uint64_t first;
    /* If the value differs, then a call that was passed did not restore the register. */
    if (passes_calls && writer.kind == WRITER_INSTRUCTION && past_go(past, writer.moment) &&
        write_to(past, location, &part, &first) && !wrote_expected_value(slicer, part, first))
        return find_register_writer(past, location, NULL, false);
    return writer;
}

static bool is_same_place(Location a, Location b)
{
    return a.in_memory == b.in_memory && a.place == b.place &&
           (a.in_memory || a.thread == b.thread);
}

/* The definition that wrote this location from its own earlier value, within one call; or NULL. */
static const Definition *self_definition(const Slicer *slicer, bool *adds)
{
    const size_t count = arrlenu(slicer->definitions);
    *adds = false;
    for (size_t i = count; i-- > count - min_u64(count, REMEMBERED_DEFINITIONS);) {
        const Definition *definition = &slicer->definitions[i];
        if (!definition->only_adds || definition->depth.calls != slicer->depth.calls)
            break;
        *adds |= definition->adds;
        /* A store long after the load is a spill, and may have given the place its first value. */
        if (is_same_place(definition->location, slicer->location))
            return !slicer->location.in_memory ||
                           (*adds &&
                            definition->site.moment - slicer->location.moment <= LONGEST_UPDATE)
                       ? definition
                       : NULL;
        if (definition->location.in_memory)
            break;
    }
    return NULL;
}

/* Whether the same instruction has written the location before, as in a loop. */
static bool repeats(const Slicer *slicer, const Definition *definition, Writer writer)
{
    return writer.kind == WRITER_INSTRUCTION && past_go(slicer->past, writer.moment) &&
           past_thread(slicer->past)->regs.pc == definition->pc;
}

/* The same in a loop's second iteration, where the write before is the one that set it up. */
static bool could_repeat(const Slicer *slicer, const Definition *definition, Writer writer)
{
    Past *past = slicer->past;
    return writer.kind == WRITER_INSTRUCTION && past_go(past, writer.moment) &&
           writer.moment + 1 < definition->site.moment &&
           call_depth_of(past->debugger, past_thread(past)).calls == definition->depth.calls &&
           slicer->location.place < offsetof(Registers, sp) &&
           can_repeat(past, definition->pc, slicer->location.place / sizeof(uint64_t),
                      is_callee_saved(past, slicer->location));
}

/* An instruction that has copied the value to and fro may have copied others before it. */
static Writer find_writer_before_copies(Slicer *slicer, const Definition *copy, Writer nearest)
{
    arrput(slicer->ignored, copy->pc);
    const Writer writer = find_writer(slicer);
    NodeBytes part;
    uint64_t first;
    if (writer.kind == WRITER_INSTRUCTION && past_go(slicer->past, writer.moment) &&
        write_to(slicer->past, slicer->location, &part, &first) &&
        wrote_expected_value(slicer, part, first))
        return writer;
    arrsetlen(slicer->ignored, 0);
    return nearest;
}

/* A loop may advance a pointer a million times, so all of those writes are passed in one search. */
static Writer find_writer_before_loops(Slicer *slicer)
{
    bool adds;
    const Definition *definition = self_definition(slicer, &adds);
    if (!definition)
        arrsetlen(slicer->ignored, 0);
    Writer writer = find_writer(slicer);
    if (!definition ||
        (!slicer->location.in_memory && !arrlenu(slicer->ignored) &&
         !repeats(slicer, definition, writer) && !could_repeat(slicer, definition, writer)))
        return writer;
    if (!adds && slicer->is_exact)
        return find_writer_before_copies(slicer, definition, writer);
    const uint64_t stride = slicer->offset - definition->offset;
    slicer->offset = definition->offset;
    slicer->slice.is_passed_base = false;
    arrsetlen(slicer->slice.steps, definition->steps);
    arrput(slicer->slice.steps,
           ((SliceStep){STEP_INDUCTION, definition->site, .value = slicer->expected,
                        .stride = (int32_t)stride}));
    arrput(slicer->ignored, definition->pc);
    slicer->is_exact = false;
    return repeats(slicer, definition, writer) ? find_writer(slicer) : writer;
}

/* Notes that the register came out of a call, or went into one. */
static void note_calls(Slicer *slicer, const Site *use)
{
    Past *past = slicer->past;
    const CallDepth depth = call_depth_of(past->debugger, past_thread(past));
    if (depth.stack != slicer->depth.stack)
        return;
    const CallChain *here = &slicer->site.chain;
    const size_t shallower = min_u64(depth.calls, slicer->depth.calls);
    size_t left = depth.calls - shallower;
    size_t entered = slicer->depth.calls - shallower;
    while (left + 1 < here->count && entered + 1 < use->chain.count &&
           here->frames[left + 1].pc != use->chain.frames[entered + 1].pc) {
        left++;
        entered++;
    }
    const size_t number = slicer->location.place / sizeof(uint64_t);
    if (entered && number < (past->machine->target.arch == ARCH_ARM ? 4 : 8)) {
        SliceStep *step = add_step(slicer, STEP_ARGUMENT);
        step->site = *use;
        step->address = number;
        step->calls = entered;
        take_as_base(slicer);
    }
    if (left && number < 2) {
        add_step(slicer, STEP_RETURN)->calls = left;
        take_as_base(slicer);
    }
}

/* The allocator's own work is not followed, except where the slice began inside it. */
static bool has_entered_allocator(Slicer *slicer, const Site *use)
{
    const Location location = slicer->location;
    if (!location.in_memory && location.place >= sizeof(uint64_t))
        return false;
    const HeapCall *using = heap_call_at(slicer->past, use);
    const uint64_t entered = using ? using->entered : 0;
    const HeapCall *call = heap_call_at(slicer->past, &slicer->site);
    /* One call's result may be passed to the next with no instruction between them. */
    return call && (!entered || (call->entered != entered && !location.in_memory)) &&
           !(location.in_memory &&
             (arrlast(slicer->slice.steps).is_slot || heap_call_copies(call, location.place)));
}

static bool continues_in_library(Slicer *slicer)
{
    /* How a well-known function came by a count, or by the null of its failure, says nothing. */
    const SliceStep *last = slicer->slice.steps ? &arrlast(slicer->slice.steps) : NULL;
    if (last && last->kind == STEP_RETURN && last->site.library_calls &&
        last->calls >= last->site.library_calls) {
        const Phrase name = site_library_function(&last->site);
        const bool is_count = (uint32_t)(last->value + LARGEST_COUNT) < 2 * LARGEST_COUNT &&
                              !past_is_pointer(slicer->past, last->value);
        if (last->value ? is_count && library_arguments(name.text)
                        : library_fails_with_null(name.text) || strstr(name.text, "cmp"))
            return false;
    }
    /* The digits that scanf has read are not a value that it copied. */
    if (last && last->kind == STEP_STORE && last->size > 1 && !last[-1].site.library_calls &&
        strstr(site_library_function(&last->site).text, "scanf"))
        return false;
    slicer->has_seen_program |= !slicer->site.library_calls;
    slicer->definitions_in_library =
        slicer->site.library_calls ? slicer->definitions_in_library + 1 : 0;
    return !slicer->has_seen_program ||
           slicer->definitions_in_library < MOST_DEFINITIONS_IN_LIBRARY;
}

static bool is_argument_register(const Past *past, Location location)
{
    /* AArch64 has a ninth, for the address of a result. */
    return location.place / sizeof(uint64_t) < (past->machine->target.arch == ARCH_ARM ? 4 : 9);
}

/*
 * A register that takes no argument holds nothing of a function's own when it is entered. If one of
 * its variables is read from there, then that variable was never assigned.
 */
static bool is_unset_register(Slicer *slicer, const Site *use)
{
    Past *past = slicer->past;
    const Location location = slicer->location;
    if (location.in_memory || location.place >= offsetof(Registers, sp) ||
        !site_is_in_program(use) ||
        (slicer->depth.calls <= arrlast(slicer->definitions).depth.calls &&
         (use->chain.count < 2 || slicer->site.chain.count < 2 ||
          use->chain.frames[1].pc == slicer->site.chain.frames[1].pc)) ||
        is_argument_register(past, location))
        return false;
    const Object variable = variable_in_register(past, use, location.place);
    const UnassignedUse unset =
        variable.declared.text[0]
            ? (UnassignedUse){variable.name, variable.declared, site_line(use)}
            : find_unassigned_use(past, use, true);
    uint64_t call;
    if (!unset.name.text[0] || !find_call(past, use->moment, 0, slicer->site.moment, &call))
        return false;
    slicer->slice.unset = unset;
    slicer->slice.unset_site = *use;
    return true;
}

/* GCC gives a zero to a variable that it finds used without a value. */
static void check_for_unset_zero(Slicer *slicer, const Site *use)
{
    Slice *slice = &slicer->slice;
    if (slice->end != END_CONSTANT || slice->value || slice->site.library_calls)
        return;
    slice->unset_site = slice->site;
    slice->unset = find_unassigned_use(slicer->past, &slice->site, false);
    if (!slice->unset.name.text[0] && use->chain.count == slice->site.chain.count &&
        !slice->read.in_memory) {
        slice->unset_site = *use;
        slice->unset = find_unassigned_use(slicer->past, use, false);
    }
    if (slice->unset.name.text[0])
        slice->end = END_UNSET;
}

/* Gives the step the line of its `return`, and is false if the slice ends there. */
static bool follow_return(Slicer *slicer, SliceStep *step)
{
    Site site;
    if (step->calls != 1 || step->site.library_calls ||
        !find_return_statement(slicer->past, slicer->location.moment, &site) ||
        site.chain.count != slicer->site.chain.count ||
        site.moment + LONGEST_UPDATE < slicer->site.moment)
        return true;
    if (strcmp(site_function(&site).text, site_function(&step->site).text) == 0) {
        step->site = site;
        step->site.moment = slicer->site.moment;
    }
    if (step->value || !slicer->is_exact ||
        strcmp(site_line(&site).text, site_line(&slicer->site).text) == 0)
        return true;
    char *line = site_source_line(&site);
    const bool is_zero = line_returns_zero(line);
    free(line);
    slicer->slice.unset =
        is_zero ? (UnassignedUse){0} : find_unassigned_use(slicer->past, &site, false);
    if (!is_zero && !slicer->slice.unset.name.text[0])
        return true;
    site.moment = max_u64(site.moment, slicer->site.moment);
    step->site = site;
    if (is_zero) {
        slicer->returned_zero = arrlenu(slicer->slice.steps);
        slicer->zero_read = slicer->location;
        return true;
    }
    slicer->site = slicer->slice.unset_site = site;
    return finish(slicer, END_UNSET);
}

/* What the dynamic loader puts in a variable is that variable's first value. */
static bool is_relocation(const Slicer *slicer)
{
    const BacktraceFrame *frames = slicer->site.backtrace.frames;
    const Region *region = mem_region_at(slicer->past->machine->memory, slicer->location.place);
    return slicer->location.in_memory && frames && frames[0].place.module &&
           strncmp(frames[0].place.module, "ld-linux", strlen("ld-linux")) == 0 && region &&
           (region->kind == REGION_IMAGE || region->kind == REGION_FILE);
}

static bool has_left_main(const Slicer *slicer)
{
    const SliceStep *last = slicer->slice.steps ? &arrlast(slicer->slice.steps) : NULL;
    Symbol callee;
    return last && last->kind == STEP_ARGUMENT && last->calls <= last->site.chain.count &&
           symbols_at(last->site.symbols, last->site.chain.frames[last->calls - 1].pc, &callee) &&
           strcmp(callee.name, "main") == 0;
}

static bool follow_instruction(Slicer *slicer, uint64_t moment)
{
    Past *past = slicer->past;
    const Location location = slicer->location;
    const Site use = slicer->site;
    if (!past_go(past, moment))
        return finish(slicer, END_UNKNOWN);
    NodeBytes part;
    uint64_t first;
    const DataWrite *write = write_to(past, location, &part, &first);
    if (write ? !wrote_expected_value(slicer, part, first) : !past->flow.traps)
        return finish_untraceable(slicer);

    slicer->site = site_here(past, 0);
    arrput(slicer->definitions,
           ((Definition){location, past_thread(past)->regs.pc,
                         call_depth_of(past->debugger, past_thread(past)), slicer->offset,
                         arrlenu(slicer->slice.steps), .site = slicer->site}));
    if (is_relocation(slicer)) {
        slicer->site = (Site){0};
        return finish(slicer, END_UNWRITTEN);
    }
    if (is_describing(slicer) && is_unset_register(slicer, &use))
        return finish(slicer, END_UNSET);
    if (!past_go(past, moment))
        return finish(slicer, END_UNKNOWN);
    const size_t steps = arrlenu(slicer->slice.steps);
    if (!location.in_memory)
        note_calls(slicer, &use);
    if (is_describing(slicer) && arrlenu(slicer->slice.steps) > steps &&
        arrlast(slicer->slice.steps).kind == STEP_RETURN &&
        !follow_return(slicer, &arrlast(slicer->slice.steps)))
        return false;
    if (!past_go(past, moment))
        return finish(slicer, END_UNKNOWN);
    write = write_to(past, location, &part, &first);
    if (!location.in_memory && location.place == offsetof(Registers, status) &&
        !slicer->slice.comparison.thread)
        slicer->slice.comparison = slicer->site;
    if (is_describing(slicer) && has_left_main(slicer)) {
        slicer->site = arrpop(slicer->slice.steps).site;
        return finish(slicer, END_MAIN);
    }
    if (!write)
        return finish(slicer, END_SYSTEM);
    if (!slicer->is_exact && part.size == location.size)
        slicer->expected = part_value(part);
    if (location.in_memory) {
        SliceStep *step = add_access(slicer, STEP_STORE, write->address,
                                     (Location){.place = first, .size = part.size});
        step->is_partial = part.size < location.size;
        if (may_be_cut(slicer) && !part.offset && write->size > part.size &&
            is_cut_pointer(past, part.node->value, part.size)) {
            slicer->slice.whole = part.node->value;
            slicer->site = use;
            return finish(slicer, END_TRUNCATED);
        }
        if (is_describing(slicer) && !step[-1].name.text[0] && !step->is_slot)
            name_access(past, step, write->address);
    }
    if (slicer->purpose == FOLLOW_ONE_STORE)
        return finish(slicer, END_STORE);
    if (has_entered_allocator(slicer, &use))
        return finish(slicer, END_ALLOCATOR);
    if (!continues_in_library(slicer))
        return finish(slicer, END_LIBRARY);
    if (!past_go(past, moment) || !write_to(past, location, &part, &first))
        return finish(slicer, END_UNKNOWN);
    const bool continues = follow_operands(slicer, part);
    if (!continues && is_describing(slicer))
        check_for_unset_zero(slicer, &use);
    return continues;
}

/* An instruction that advances a spilled value may also be the one that first spilled it. */
static bool has_passed_first_spill(const Slicer *slicer, Writer writer)
{
    const Location location = slicer->location;
    const CallChain *chain = &slicer->site.chain;
    uint64_t call;
    return location.in_memory && arrlenu(slicer->ignored) && chain->count > 1 &&
           location.place >= chain->frames[0].sp && location.place < chain->frames[1].sp &&
           variable_at(slicer->past, location.place, location.moment).kind != OBJECT_LOCAL &&
           find_call(slicer->past, location.moment, 0, writer.moment, &call);
}

static bool follow_definition(Slicer *slicer)
{
    Past *past = slicer->past;
    const Writer writer = find_writer_before_loops(slicer);
    const SearchLimit limit = past->limit;
    if (has_passed_first_spill(slicer, writer))
        return finish_untraceable(slicer);
    past->limit = limit;
    switch (writer.kind) {
    case WRITER_INSTRUCTION:
        return follow_instruction(slicer, writer.moment);
    case WRITER_REMAP:
        slicer->location.place = writer.source;
        slicer->location.moment = writer.moment - 1;
        return true;
    case WRITER_NONE:
        if (past->limit != SEARCH_LIMIT_NONE)
            return finish(slicer, END_UNKNOWN);
        slicer->site = (Site){0};
        return finish(slicer, END_UNWRITTEN);
    default:
        /* The instruction before is the system call, unless the thread had to wait. */
        slicer->site = site_at(past, writer.moment, 0);
        return finish(slicer, writer.kind == WRITER_SYSTEM ? END_SYSTEM : END_UNWRITTEN);
    }
}

/* Optimised code returns any register that it knows to be zero, whatever put the zero there. */
static void end_at_returned_zero(Slicer *slicer)
{
    Slice *slice = &slicer->slice;
    const Site statement = slice->steps[slicer->returned_zero - 1].site;
    if (slice->end == END_CONSTANT && arrlenu(slice->steps) == slicer->returned_zero &&
        strcmp(site_line(&slice->site).text, site_line(&statement).text) == 0)
        return;
    arrsetlen(slice->steps, slicer->returned_zero);
    slicer->site = statement;
    slicer->location = slicer->zero_read;
    slicer->expected = 0;
    slice->is_computed = false;
    finish(slicer, END_CONSTANT);
}

static Slice follow(Slicer *slicer, bool continues)
{
    for (unsigned left = MOST_DEFINITIONS; continues; left--) {
        slicer->past->limit = SEARCH_LIMIT_BUDGET;
        continues = left ? follow_definition(slicer) : finish(slicer, END_UNKNOWN);
        continues &=
            !slicer->returned_zero || arrlenu(slicer->slice.steps) == slicer->returned_zero;
    }
    if (slicer->returned_zero && arrlenu(slicer->slice.steps) >= slicer->returned_zero)
        end_at_returned_zero(slicer);
    arrfree(slicer->definitions);
    arrfree(slicer->ignored);
    return slicer->slice;
}

Slice slice_from_node(Past *past, const DataNode *node, SlicePurpose purpose)
{
    Slicer slicer = {past, purpose, .site = site_here(past, 0)};
    slicer.has_seen_program = !slicer.site.library_calls;
    slicer.slice.first_moment = slicer.site.moment;
    return follow(&slicer, follow_operands(&slicer, (NodeBytes){node, 0, node->size}));
}

Slice slice_from_location(Past *past, Location location, SlicePurpose purpose)
{
    Slicer slicer = {past, purpose, .location = location, .is_exact = true};
    const GuestThread *thread = past_go(past, location.moment)
                                    ? machine_thread_with_id(past->machine, location.thread)
                                    : NULL;
    if (!thread)
        return follow(&slicer, finish(&slicer, END_UNKNOWN));
    slicer.site = site_here(past, 0);
    slicer.depth = call_depth_of(past->debugger, thread);
    slicer.slice.first_moment = location.moment;
    if (!location.in_memory) {
        memcpy(&slicer.expected, (const uint8_t *)&thread->regs + location.place, location.size);
        slicer.is_exact = location.place != offsetof(Registers, pc);
    } else {
        slicer.is_exact =
            mem_peek(past->machine->memory, location.place, &slicer.expected, location.size);
        SliceStep *step = add_step(&slicer, STEP_LOAD);
        step->address = location.place;
        step->size = location.size;
        step->is_slot = purpose == FOLLOW_ONE_STORE;
        if (purpose == FOLLOW_BAD_VALUE)
            name_access(past, step, &(DataNode){DATA_CONSTANT, .value = location.place});
    }
    return follow(&slicer, true);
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
