/* Finds the definition of a slice's current location, and passes the iterations of a loop at once.
 */
#include "core/debug/origin/slice/slicer.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"

enum {
    MOST_ADDRESS_PARTS = 2,    /* before the last */
    REMEMBERED_DEFINITIONS = 8 /* for finding a value that is computed from its own earlier self */
};

const DataWrite *write_to(Past *past, Location location, NodeBytes *part, uint64_t *first)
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

bool wrote_expected_value(const Slicer *slicer, NodeBytes part, uint64_t first)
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

/* An instruction that reads PC gets a constant, which is up to two instructions ahead. */
static bool is_pc(const DataNode *node, GuestAddr pc)
{
    return node->op == DATA_CONSTANT && node->value - pc <= 2 * sizeof(uint32_t);
}

/* An address is often made of a few constants, each added to those before it. */
static bool makes_constant(const Slicer *slicer, Writer writer)
{
    Past *past = slicer->past;
    Location location = slicer->location;
    NodeBytes part;
    uint64_t first;
    for (unsigned i = 0; i < MOST_ADDRESS_PARTS && writer.kind == WRITER_INSTRUCTION &&
                         past_go(past, writer.moment) && write_to(past, location, &part, &first);
         i++) {
        const DataNode *node = part.node;
        const GuestAddr pc = past_thread(past)->regs.pc;
        if ((node->op == DATA_LOAD ? node->a : node)->op == DATA_CONSTANT ||
            (node->op == DATA_ADD && (is_pc(node->a, pc) || is_pc(node->b, pc))))
            return true;
        if (node->op != DATA_ADD || node->b->op != DATA_CONSTANT || node->a->op != DATA_REGISTER ||
            node->a->place != location.place || is_among(slicer->ignored, pc))
            break;
        location.moment = writer.moment;
        writer = find_register_writer(past, location, NULL, false);
    }
    return false;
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

/*
 * A loop that passes a value round several registers may have been entered through any of them.
 * What was in this one before the loop may then be unrelated, so the first iteration is followed.
 */
static Writer first_run_after(Slicer *slicer, const Definition *definition, Writer before)
{
    uint64_t first;
    if (before.kind != WRITER_INSTRUCTION ||
        !find_first_run(slicer->past, definition->pc, slicer->location.thread, before.moment + 1,
                        definition->site.moment, &first))
        return before;
    arrsetlen(slicer->ignored, 0);
    return (Writer){WRITER_INSTRUCTION, .moment = first};
}

/* No valid pointer is an advanced null, so the store that advances it has also moved it elsewhere.
 */
static bool has_passed_reset(const Slicer *slicer, Writer before)
{
    Past *past = slicer->past;
    NodeBytes part;
    uint64_t first;
    return slicer->purpose == FOLLOW_POINTER && slicer->location.in_memory &&
           past_go(past, slicer->location.moment) && past_is_pointer(past, slicer->expected) &&
           before.kind == WRITER_INSTRUCTION && past_go(past, before.moment) &&
           write_to(past, slicer->location, &part, &first) && part.node->is_known &&
           part.size == slicer->location.size && !part_value(part);
}

/* Several statements may advance one cursor in turn. Once one has come round again, all are passed.
 */
static void recall_advancers(Slicer *slicer, const Definition *definition)
{
    if (slicer->advanced != slicer->location.place)
        arrsetlen(slicer->advancers, 0);
    slicer->advanced = slicer->location.place;
    if (!is_among(slicer->advancers, definition->pc)) {
        arrput(slicer->advancers, definition->pc);
        return;
    }
    for (size_t i = 0; i < arrlenu(slicer->advancers); i++)
        arrput(slicer->ignored, slicer->advancers[i]);
}

static Writer find_writer_past_iterations(Slicer *slicer)
{
    bool adds;
    const Definition *definition = self_definition(slicer, &adds);
    if (!definition)
        arrsetlen(slicer->ignored, 0);
    if (slicer->location.in_memory && definition && adds)
        recall_advancers(slicer, definition);
    else if (slicer->location.in_memory)
        arrsetlen(slicer->advancers, 0);
    Writer writer = find_writer(slicer);
    if (!definition ||
        (!slicer->location.in_memory &&
         (!arrlenu(slicer->ignored) || makes_constant(slicer, writer)) &&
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
    if (!repeats(slicer, definition, writer))
        return writer;
    const Writer nearest = writer;
    writer = find_writer(slicer);
    if (has_passed_reset(slicer, writer)) {
        arrsetlen(slicer->ignored, 0);
        return nearest;
    }
    return !slicer->location.in_memory && definition != &arrlast(slicer->definitions)
               ? first_run_after(slicer, definition, writer)
               : writer;
}

/* A loop may advance a pointer a million times, so all of those writes are passed in one search. */
Writer find_writer_before_loops(Slicer *slicer)
{
    Past *past = slicer->past;
    const Writer writer = find_writer_past_iterations(slicer);
    if (slicer->location.in_memory || arrlenu(slicer->ignored) < 2 ||
        writer.kind != WRITER_INSTRUCTION || !past_go(past, writer.moment) ||
        call_depth_of(past->debugger, past_thread(past)).calls >= slicer->depth.calls ||
        !is_callee_saved(past, slicer->location))
        return writer;
    /* A caller's value is only saved, so one of the passed instructions must have replaced it. */
    Writer first = {WRITER_INSTRUCTION, .moment = slicer->location.moment};
    for (size_t i = 0; i < arrlenu(slicer->ignored); i++) {
        uint64_t ran;
        if (find_first_run(past, slicer->ignored[i], slicer->location.thread, writer.moment + 1,
                           first.moment, &ran))
            first.moment = ran;
    }
    arrsetlen(slicer->ignored, 0);
    return first.moment < slicer->location.moment ? first : writer;
}
