/*
 * Computes a backward slice. It finds the definition of the current location, which is the
 * instruction that last wrote it, and asks that instruction's data flow for the location that it
 * used. A definition must have written the value that was read; if it did not, the slice ends.
 */
#include "core/debug/origin/slice/slicer.h"

#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/history/heap_log.h"
#include "core/debug/origin/slice/objects.h"

#include "core/program/elf/elf_open.h"
#include "core/program/symbols/module.h"

#include <string.h>

enum {
    MOST_DEFINITIONS = 400,
    LARGEST_COUNT = 1 << 24,
    MOST_DEFINITIONS_IN_LIBRARY = 48,
};

static GuestAddr base_of(const Slicer *slicer)
{
    const GuestAddr base = slicer->expected + slicer->offset;
    return past_word_size(slicer->past) == sizeof(uint32_t) ? (uint32_t)base : base;
}

bool slicer_finish(Slicer *slicer, SliceEnd end)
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
    return slicer_finish(slicer, END_UNKNOWN);
}

static SliceStep *add_step(Slicer *slicer, SliceStepKind kind)
{
    arrput(slicer->slice.steps, ((SliceStep){kind, slicer->site, .value = slicer->expected}));
    return &arrlast(slicer->slice.steps);
}

void slice_shorten(Slice *slice, size_t count)
{
    arrsetlen(slice->steps, count);
    if (!count)
        arrfree(slice->steps);
}

static bool is_describing(const Slicer *slicer)
{
    return slicer->purpose <= FOLLOW_NUMBER;
}

static bool may_be_cut(const Slicer *slicer, uint64_t whole)
{
    /* Half a pointer that has been scaled was read as a number, from memory that held none. */
    const bool is_used_as_pointer =
        !slicer->slice.is_computed ||
        llabs((int32_t)(slicer->slice.first_value - whole)) < LARGEST_COUNT;
    return is_describing(slicer) && !slicer->slice.has_index && !slicer->is_distance &&
           !slicer->slice.is_pieced && is_used_as_pointer;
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

static size_t count_accessed_bytes(const DataFlow *flow)
{
    size_t count = 0;
    for (size_t i = 0; i < flow->node_count; i++)
        count += flow->nodes[i].op == DATA_LOAD ? flow->nodes[i].size : 0;
    for (size_t i = 0; i < flow->write_count; i++)
        count += flow->writes[i].address ? flow->writes[i].size : 0;
    return count;
}

static SliceStep *add_access(Slicer *slicer, SliceStepKind kind, const DataNode *address,
                             Location location)
{
    SliceStep *step = add_step(slicer, kind);
    step->address = location.place;
    step->size = location.size;
    step->is_slot = is_slot(slicer, address, location.place);
    step->is_wide = count_accessed_bytes(&slicer->past->flow) > location.size;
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

/* The global offset table holds the addresses that the source takes. */
static bool is_in_offset_table(const Past *past, GuestAddr address)
{
    GuestAddr bias;
    GElf_Shdr table;
    const Module *module = symbols_module_at(past->machine->symbols, address, &bias);
    return module && gelf_getshdr(elf_section_named(module_elf(module), ".got"), &table) &&
           address - bias - table.sh_addr < table.sh_size;
}

static bool follow_load(Slicer *slicer, const DataNode *load)
{
    Past *past = slicer->past;
    const bool is_fixed = is_read_only(past, load->place);
    if (is_fixed && (load->a->op == DATA_CONSTANT || !is_describing(slicer)))
        return slicer_finish(slicer, END_CONSTANT);
    SliceStep *step = add_access(slicer, STEP_LOAD, load->a, slicer->location);
    if (is_describing(slicer))
        name_access(past, step, load->a);
    const bool is_address = is_describing(slicer) && !step->name.text[0] &&
                            !step->site.library_calls && past_is_pointer(past, step->value) &&
                            is_in_offset_table(past, step->address);
    if (is_address)
        slice_shorten(&slicer->slice, arrlenu(slicer->slice.steps) - 1);
    if (is_fixed || is_address)
        return slicer_finish(slicer, END_CONSTANT);
    if (!step->is_slot)
        take_as_base(slicer);
    return true;
}

static void note_narrowing(Slicer *slicer, NodeBytes kept)
{
    const DataNode *node = kept.node;
    if (node->op != DATA_REGISTER || !node->is_known || kept.offset ||
        kept.size > sizeof(int16_t) || slicer->site.library_calls || slicer->slice.narrowing.size)
        return;
    const int64_t whole = sign_extend(node->value, node->value >> 32 ? 64 : 32);
    if ((uint64_t)whole != part_value(kept) && whole != sign_extend(node->value, 8 * kept.size))
        slicer->slice.narrowing = (Narrowing){slicer->site, whole, kept.size};
}

/*
 * A string function reaches its second argument from its first, by adding the distance between
 * them. The bad value is then that argument, and no index.
 */
static NodeBytes through_distance(Slicer *slicer, NodeBytes part)
{
    Slice *slice = &slicer->slice;
    const SliceStep *last = slice->steps ? &arrlast(slice->steps) : NULL;
    if (!last || !is_describing(slicer) || last->kind != STEP_INDEX || !last->site.library_calls ||
        part.node->op != DATA_SUBTRACT || last->address - part.node->b->value > LARGEST_COUNT ||
        !past_is_pointer(slicer->past, part.node->b->value))
        return part;
    slice_shorten(slice, arrlenu(slice->steps) - 1);
    slice->has_index = false;
    return (NodeBytes){part.node->a, 0, part.node->a->size};
}

/* Moves on from the instruction at the machine's moment to what it read. */
static bool follow_operands(Slicer *slicer, NodeBytes part)
{
    Past *past = slicer->past;
    Slice *slice = &slicer->slice;
    part = through_distance(slicer, part);
    slicer->expected = part_value(part);
    const OperandPath path = trace_operand(past, part,
                                           !is_describing(slicer)             ? WANT_POINTER
                                           : slicer->purpose == FOLLOW_NUMBER ? WANT_NUMBER
                                                                              : WANT_BAD_VALUE);
    const DataNode *leaf = path.leaf.node;
    if (slicer->definitions) {
        arrlast(slicer->definitions).only_adds = path.only_adds && !path.is_index;
        arrlast(slicer->definitions).adds = path.constant_change || path.has_variable_addend;
    }
    if (path.cut_pointer && may_be_cut(slicer, path.cut_pointer)) {
        slice->whole = path.cut_pointer;
        return slicer_finish(slicer, END_TRUNCATED);
    }
    note_narrowing(slicer, path.leaf);
    slicer->is_distance |= path.is_distance;
    if (path.minuend && !slice->minuend)
        slice->minuend = path.minuend;
    /* The terms of an index are numbers, even where one of them happens to be mapped. */
    const bool is_term = path.is_index && slice->steps && arrlast(slice->steps).kind == STEP_INDEX;
    if (path.index && !is_term) {
        SliceStep *step = add_step(slicer, STEP_INDEX);
        step->address = path.pointer + slicer->offset + path.constant_change;
        step->value = path.index_value;
        step->stride = (int32_t)(path.pointer - step->address);
        step->node = (size_t)(path.index - past->flow.nodes);
        slice->has_index = true;
    } else if (path.is_computed && (slicer->location.in_memory ||
                                    slicer->location.place != offsetof(Registers, status))) {
        add_step(slicer, STEP_COMPUTE)->address = path.minuend;
    }
    slice->is_passed_base &= !path.has_variable_addend;
    if (leaf->op == DATA_CONSTANT) {
        slicer_finish(slicer, END_CONSTANT);
        slice->value = slicer->joined_constant ?: slice->value;
        return false;
    }
    const bool joins = path.inserts_constant && leaf->op == DATA_REGISTER && slicer->definitions;
    slicer->joined_constant = joins ? slicer->joined_constant ?: slicer->expected : 0;
    if (leaf->op != DATA_REGISTER && leaf->op != DATA_LOAD)
        return finish_untraceable(slicer);

    if (slice->steps && is_borrowed_zero(slicer, &path)) {
        slicer->site = arrlast(slice->steps).site;
        return slicer_finish(slicer, END_CONSTANT);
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
        return slicer_finish(slicer, END_CONSTANT);
    /* The frame pointer is set as a function begins, which is not where the program took it. */
    if (!is_from_frame_pointer)
        slice->taken = slicer->site;
    return leaf->place != offsetof(Registers, sp) || slicer_finish(slicer, END_STACK);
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

/* What the dynamic loader puts in a variable is that variable's first value. */
static bool is_relocation(const Slicer *slicer)
{
    const BacktraceFrame *frames = slicer->site.backtrace.frames;
    const Region *region = mem_region_at(slicer->past->machine->memory, slicer->location.place);
    return slicer->location.in_memory && frames && frames[0].place.module &&
           strncmp(frames[0].place.module, "ld-linux", strlen("ld-linux")) == 0 && region &&
           (region->kind == REGION_IMAGE || region->kind == REGION_FILE);
}

/* After a loop has been passed, only the memory itself knows what the variable began with. */
static bool finish_at_first_value(Slicer *slicer, uint64_t moment)
{
    Past *past = slicer->past;
    const Location location = slicer->location;
    uint64_t first = 0;
    if (!slicer->is_exact && location.in_memory && past_go(past, moment) &&
        mem_peek(past->machine->memory, location.place, &first, location.size))
        slicer->expected = first;
    slicer->site = (Site){0};
    return slicer_finish(slicer, END_UNWRITTEN);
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
        return slicer_finish(slicer, END_UNKNOWN);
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
    if (is_relocation(slicer))
        return finish_at_first_value(slicer, moment + 1);
    if (is_describing(slicer) && is_unset_register(slicer, &use))
        return slicer_finish(slicer, END_UNSET);
    if (!past_go(past, moment))
        return slicer_finish(slicer, END_UNKNOWN);
    const size_t steps = arrlenu(slicer->slice.steps);
    if (!location.in_memory)
        note_calls(slicer, &use);
    if (is_describing(slicer) && arrlenu(slicer->slice.steps) > steps &&
        arrlast(slicer->slice.steps).kind == STEP_RETURN &&
        !follow_return(slicer, &arrlast(slicer->slice.steps)))
        return false;
    if (!past_go(past, moment))
        return slicer_finish(slicer, END_UNKNOWN);
    write = write_to(past, location, &part, &first);
    if (!location.in_memory && location.place == offsetof(Registers, status) &&
        !slicer->slice.comparison.thread)
        slicer->slice.comparison = slicer->site;
    if (is_describing(slicer) && has_left_main(slicer)) {
        slicer->site = arrlast(slicer->slice.steps).site;
        slice_shorten(&slicer->slice, arrlenu(slicer->slice.steps) - 1);
        return slicer_finish(slicer, END_MAIN);
    }
    if (!write)
        return slicer_finish(slicer, END_SYSTEM);
    if (!slicer->is_exact && part.size == location.size)
        slicer->expected = part_value(part);
    if (location.in_memory) {
        SliceStep *step = add_access(slicer, STEP_STORE, write->address,
                                     (Location){.place = first, .size = part.size});
        step->is_partial = part.size < location.size;
        slicer->slice.is_pieced |= step->is_partial && !slicer->site.library_calls;
        if (may_be_cut(slicer, part.node->value) && !step->is_partial && !part.offset &&
            write->size > part.size && is_cut_pointer(past, part.node->value, part.size) &&
            !is_difference(past, part.node)) {
            slicer->slice.whole = part.node->value;
            slicer->site = use;
            return slicer_finish(slicer, END_TRUNCATED);
        }
        if (is_describing(slicer) && !step[-1].name.text[0] && !step->is_slot)
            name_access(past, step, write->address);
    }
    if (slicer->purpose == FOLLOW_ONE_STORE)
        return slicer_finish(slicer, END_STORE);
    if (has_entered_allocator(slicer, &use))
        return slicer_finish(slicer, END_ALLOCATOR);
    if (!continues_in_library(slicer))
        return slicer_finish(slicer, END_LIBRARY);
    if (!past_go(past, moment) || !write_to(past, location, &part, &first))
        return slicer_finish(slicer, END_UNKNOWN);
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
            return slicer_finish(slicer, END_UNKNOWN);
        return finish_at_first_value(slicer, past_first(past));
    default:
        /* The instruction before is the system call, unless the thread had to wait. */
        slicer->site = site_at(past, writer.moment, 0);
        return slicer_finish(slicer, writer.kind == WRITER_SYSTEM ? END_SYSTEM : END_UNWRITTEN);
    }
}

static Slice follow(Slicer *slicer, bool continues)
{
    for (unsigned left = MOST_DEFINITIONS; continues; left--) {
        slicer->past->limit = SEARCH_LIMIT_BUDGET;
        continues = left ? follow_definition(slicer) : slicer_finish(slicer, END_UNKNOWN);
        continues &=
            !slicer->returned_zero || arrlenu(slicer->slice.steps) == slicer->returned_zero;
    }
    if (slicer->returned_zero && arrlenu(slicer->slice.steps) >= slicer->returned_zero)
        end_at_returned_zero(slicer);
    check_lines(slicer);
    arrfree(slicer->definitions);
    arrfree(slicer->ignored);
    arrfree(slicer->advancers);
    return slicer->slice;
}

Slice slice_from_node(Past *past, const DataNode *node, SlicePurpose purpose)
{
    Slicer slicer = {past, purpose, .slice.first_value = node->value, .site = site_here(past, 0)};
    slicer.start = slicer.site;
    slicer.has_seen_program = !slicer.site.library_calls;
    slicer.slice.first_moment = slicer.site.moment;
    return follow(&slicer, follow_operands(&slicer, (NodeBytes){node, 0, node->size}));
}

Slice slice_from_location(Past *past, Location location, SlicePurpose purpose)
{
    Slicer slicer = {past, purpose, .location = location, .used_place = location, .is_exact = true};
    const GuestThread *thread = past_go(past, location.moment)
                                    ? machine_thread_with_id(past->machine, location.thread)
                                    : NULL;
    if (!thread)
        return follow(&slicer, slicer_finish(&slicer, END_UNKNOWN));
    slicer.start = slicer.site = site_here(past, 0);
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
        if (is_describing(&slicer))
            name_access(past, step, &(DataNode){DATA_CONSTANT, .value = location.place});
    }
    slicer.slice.first_value = slicer.expected;
    return follow(&slicer, true);
}

Slice slice_ended_in_constant(const Slice *slice, size_t count, const Site *site)
{
    Slice ended = *slice;
    ended.steps = NULL;
    for (size_t i = 0; i < count; i++)
        arrput(ended.steps, slice->steps[i]);
    if (count < arrlenu(slice->steps))
        ended.value = ended.base = slice->steps[count].value;
    ended.end = END_CONSTANT;
    ended.site = *site;
    return ended;
}

const DataNode *address_node(Past *past, GuestAddr address, bool is_store)
{
    const DataFlow *flow = past_flow(past);
    for (size_t i = 0; is_store && i < flow->write_count; i++) {
        const DataWrite *write = &flow->writes[i];
        if (write->address && address - write->place < write->size)
            return write->address;
    }
    for (size_t i = 0; !is_store && i < flow->node_count; i++) {
        const DataNode *node = &flow->nodes[i];
        if (node->op == DATA_LOAD && address - node->place < node->size)
            return node->a;
    }
    return NULL;
}
