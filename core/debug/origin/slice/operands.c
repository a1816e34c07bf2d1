/*
 * Follows a value back through one instruction. Each kind of operation says which of its operands,
 * and which of their bytes, a value came from.
 */
#include "core/debug/origin/slice/operands.h"

#include "core/base/reader.h"
#include "core/debug/origin/history/writes.h"
#include "core/debug/origin/slice/objects.h"
#include "core/explain/diagnose/phrase.h"

#include <stdlib.h>

static NodeBytes whole_of(const DataNode *node)
{
    return (NodeBytes){node, 0, node->size};
}

static bool is_constant(const DataNode *node)
{
    return !node || node->op == DATA_CONSTANT;
}

static uint64_t magnitude(const DataNode *node)
{
    const int64_t value = sign_extend(node->value, 8 * node->size);
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

bool is_cut_pointer(const Past *past, uint64_t whole, unsigned size)
{
    return 2 * size == past_word_size(past) && whole >> 8 * size && past_is_pointer(past, whole);
}

static bool scales(DataOp op)
{
    return op == DATA_SHIFT_LEFT || op == DATA_MULTIPLY || op == DATA_EXTEND;
}

/* As `movt` and `movk` complete a large one. */
static bool is_upper_constant(const DataNode *node)
{
    return node->b && is_constant(node->b) &&
           ((node->op == DATA_INSERT && node->shift >= 16) ||
            (node->op == DATA_OR && node->a->op == DATA_EXTEND && node->a->bits == 16) ||
            (node->op == DATA_OR && node->a->op == DATA_AND && is_constant(node->a->b) &&
             !(uint16_t)node->b->value && (uint16_t)node->a->b->value == UINT16_MAX));
}

/* Whether the debug info has a pointer at the place that the current instruction loads. */
static bool loads_pointer(Past *past, DataNode load)
{
    const SliceStep step = {STEP_LOAD, site_here(past, 0), load.place, .size = load.size};
    return variable_at(past, load.place, step.site.moment).place.is_pointer ||
           place_through_pointer(past, &step).is_pointer;
}

/* A large number that lies beside the code. An address there is not meant as a constant. */
static bool is_literal(const Past *past, const DataNode *load)
{
    return load->a->op == DATA_CONSTANT && load->is_known && !past_is_pointer(past, load->value) &&
           llabs((int64_t)(load->place - past_thread(past)->regs.pc)) < 2 * GUEST_PAGE_SIZE;
}

/*
 * What made the value: its own operation or, for a register, that of a recent instruction. If that
 * was a load, it also fills `is_pointer`, which may be NULL.
 */
static DataOp making_operation(Past *past, const DataNode *node, bool *is_pointer)
{
    if (node->op != DATA_REGISTER)
        return node->op;
    const uint64_t moment = past->machine->instructions;
    const DataFlow flow = past->flow; /* the caller holds pointers into it */
    const Location location = {false, node->place, node->size, past_thread(past)->id, moment};
    const uint64_t budget = past->budget;
    past->budget = 0;
    const Writer writer = find_register_writer(past, location, NULL, false);
    past->budget = budget;
    DataOp op = DATA_REGISTER;
    if (writer.kind == WRITER_INSTRUCTION && past_go(past, writer.moment)) {
        const DataFlow *earlier = past_flow(past);
        const DataNode *made = NULL;
        for (size_t i = 0; i < earlier->write_count; i++)
            made = earlier->writes[i].place == location.place ? earlier->writes[i].value : made;
        if (made)
            op = is_upper_constant(made) || (made->op == DATA_LOAD && is_literal(past, made))
                     ? DATA_CONSTANT
                     : made->op;
        if (op == DATA_LOAD && is_pointer)
            *is_pointer = loads_pointer(past, *made);
    }
    const bool is_back = past_go(past, moment);
    past->flow = flow;
    return is_back ? op : DATA_REGISTER;
}

bool is_difference(Past *past, const DataNode *node)
{
    return making_operation(past, node, NULL) == DATA_SUBTRACT;
}

static bool is_index(Past *past, const DataNode *node)
{
    return scales(making_operation(past, node, NULL));
}

/* A constant that does not fit an instruction is first put in a register. */
static bool holds_constant(Past *past, const DataNode *node)
{
    while (node && node->op == DATA_EXTEND)
        node = node->a;
    return !node || making_operation(past, node, NULL) == DATA_CONSTANT;
}

static bool is_declared_pointer(Past *past, const DataNode *node)
{
    bool is_pointer = false;
    making_operation(past, node, &is_pointer);
    return is_pointer;
}

/* Of a sum of two variables. */
static const DataNode *choose_addend(Past *past, const DataNode *sum, Addend wanted,
                                     OperandPath *path)
{
    const DataNode *a = sum->a;
    const DataNode *b = sum->b;
    const bool a_points = past_is_pointer(past, a->value);
    const bool b_points = sum->op == DATA_ADD && past_is_pointer(past, b->value);
    /* The distance from a pointer to a null is the null's doing. */
    if (sum->op == DATA_SUBTRACT && !a->value && past_is_pointer(past, b->value))
        return a;
    if (a_points || b_points) {
        const bool b_is_nearer = sum->value - b->value < sum->value - a->value;
        const DataNode *pointer = a_points && !(b_points && b_is_nearer && !scales(b->op)) ? a : b;
        const DataNode *index = pointer == a ? b : a;
        if (sum->op == DATA_SUBTRACT && past_is_pointer(past, b->value)) {
            path->minuend = a->value;
            path->is_computed = true;
            return pointer;
        }
        path->is_index = wanted != WANT_POINTER && !past_is_pointer(past, sum->value);
        if (wanted == WANT_POINTER || path->is_index) {
            path->index = index;
            path->pointer = pointer->value;
            path->index_value = (uint64_t)sign_extend(sum->value - pointer->value, 8 * sum->size);
        }
        return path->is_index ? index : pointer;
    }
    /* An index into a null pointer is small too, so what scales it tells them apart. */
    const Arch arch = past->machine->target.arch;
    const bool has_null = a->value == 0 || b->value == 0;
    if (sum->op == DATA_ADD && wanted != WANT_NUMBER &&
        (address_is_near_null(arch, sum->value) || has_null)) {
        const bool a_is_index = is_index(past, a);
        if (a_is_index != is_index(past, b) && (magnitude(a_is_index ? a : b) < 1U << 24))
            return a_is_index ? b : a;
        /*
         * A zero that has just been put in a register is a counter's first value, and no pointer.
         */
        if (has_null && sum->value && holds_constant(past, a->value ? b : a))
            return a->value ? a : b;
        /* The first index into a null array of bytes is zero too, and only their types differ. */
        if (!sum->value && is_declared_pointer(past, b))
            return b;
        if (address_is_near_null(arch, sum->value))
            return magnitude(b) < magnitude(a) ? b : a;
    }
    if (sum->op == DATA_SUBTRACT && !a->value && is_index(past, b))
        return a;
    if (holds_constant(past, a) != holds_constant(past, b))
        return holds_constant(past, a) ? b : a;
    return magnitude(b) > magnitude(a) ? b : a;
}

static NodeBytes through_sum(Past *past, NodeBytes part, Addend wanted, OperandPath *path)
{
    const DataNode *sum = part.node;
    const DataNode *chosen;
    if (is_constant(sum->a) || is_constant(sum->b)) {
        chosen = is_constant(sum->b) ? sum->a : sum->b;
        path->constant_change += sum->value - chosen->value;
    } else {
        chosen = choose_addend(past, sum, wanted, path);
        path->has_variable_addend = true;
        path->is_distance |= sum->op == DATA_SUBTRACT;
        path->is_computed |= (chosen == sum->a ? sum->b : sum->a)->value != 0 &&
                             !past_is_pointer(past, chosen->value) && chosen->value != 0;
    }
    return part.offset || path->is_index ? whole_of(chosen) : (NodeBytes){chosen, 0, part.size};
}

/* Copying routines put words together from shifted pieces. */
static NodeBytes through_shift(Past *past, NodeBytes part)
{
    const DataNode *node = part.node;
    const unsigned bytes = node->b->value / 8;
    if (!is_constant(node->b) || node->b->value % 8)
        return whole_of(!is_constant(node->b) && holds_constant(past, node->a) ? node->b : node->a);
    if (node->op == DATA_SHIFT_RIGHT && part.offset + bytes < node->size)
        return (NodeBytes){node->a, part.offset + bytes,
                           min_u64(part.size, node->size - part.offset - bytes)};
    if (node->op == DATA_SHIFT_LEFT && part.offset + part.size > bytes) {
        const unsigned start = max_u64(part.offset, bytes);
        return (NodeBytes){node->a, start - bytes, part.offset + part.size - start};
    }
    return whole_of(node->a);
}

static NodeBytes through_insert(NodeBytes part, OperandPath *path)
{
    const DataNode *node = part.node;
    path->inserts_constant |= is_upper_constant(node);
    const AddressRange inserted = {node->shift / 8, (node->shift + node->bits + 7U) / 8};
    if (is_constant(node->b) ||
        !ranges_overlap(inserted, (AddressRange){part.offset, part.offset + part.size})) {
        path->constant_change += is_constant(node->b) ? node->value - node->a->value : 0;
        return (NodeBytes){node->a, part.offset, part.size};
    }
    const unsigned start = max_u64(part.offset, inserted.start);
    return node->shift % 8 ? whole_of(node->b)
                           : (NodeBytes){node->b, start - inserted.start,
                                         min_u64(part.offset + part.size, inserted.end) - start};
}

static NodeBytes through_logic(Past *past, NodeBytes part, OperandPath *path)
{
    const DataNode *node = part.node;
    const NodeBytes a = {node->a, part.offset, part.size};
    const NodeBytes b = {node->b, part.offset, part.size};
    if (is_constant(node->a))
        return b;
    if (node->op == DATA_AND && is_constant(node->b) && !part.offset) {
        const unsigned kept =
            node->b->value ? (71 - (unsigned)__builtin_clzll(node->b->value)) / 8 : 1;
        return (NodeBytes){node->a, 0, min_u64(part.size, kept)};
    }
    path->inserts_constant |= is_upper_constant(node);
    if (is_constant(node->b))
        return a;
    if (node->op == DATA_OR && (!part_value(a) || !part_value(b)))
        return part_value(b) || (!part_value(a) && node->a->op == DATA_SHIFT_LEFT) ? b : a;
    path->is_computed = true;
    /* It is the mask, the smaller of the two, that says how large an index can be. */
    if (node->op == DATA_AND && !past_is_pointer(past, node->value))
        return node->b->value < node->a->value ? b : a;
    return past_is_pointer(past, node->b->value) ? b : a;
}

static NodeBytes through_extension(NodeBytes part)
{
    const unsigned bytes = (part.node->bits + 7U) / 8;
    return part.offset < bytes
               ? (NodeBytes){part.node->a, part.offset, min_u64(part.size, bytes - part.offset)}
               : (NodeBytes){part.node->a, 0, bytes};
}

static NodeBytes through_other(Past *past, NodeBytes part, OperandPath *path)
{
    const DataNode *a = part.node->a;
    const DataNode *b = part.node->b;
    if (is_constant(a) || is_constant(b))
        return whole_of(is_constant(a) ? b : a);
    path->is_computed = true;
    if (part.node->op == DATA_MULTIPLY && !a->value != !b->value)
        return whole_of(a->value ? b : a);
    const bool a_is_fixed = holds_constant(past, a);
    if (a_is_fixed != holds_constant(past, b))
        return whole_of(a_is_fixed ? b : a);
    return whole_of(magnitude(b) > magnitude(a) ? b : a);
}

OperandPath trace_operand(Past *past, NodeBytes part, Addend wanted)
{
    OperandPath path = {.only_adds = true};
    for (;;) {
        const DataNode *node = part.node;
        if (part.offset >= node->size)
            part = whole_of(node);
        part.size = min_u64(part.size, node->size - part.offset);
        if (!part.offset && node->is_known && !path.is_index && !path.is_distance &&
            !path.cut_pointer && is_cut_pointer(past, node->value, part.size)) {
            path.is_distance = is_difference(past, node);
            path.cut_pointer = path.is_distance ? 0 : node->value;
        }
        if (node->op <= DATA_LOAD || (is_constant(node->a) && is_constant(node->b)))
            break;
        switch (node->op) {
        case DATA_ADD:
        case DATA_SUBTRACT:
            part = through_sum(past, part, wanted, &path);
            continue;
        case DATA_EXTEND:
            part = through_extension(part);
            continue;
        case DATA_SHIFT_LEFT:
        case DATA_SHIFT_RIGHT:
            part = through_shift(past, part);
            break;
        case DATA_INSERT:
            part = through_insert(part, &path);
            break;
        case DATA_AND:
        case DATA_OR:
            part = through_logic(past, part, &path);
            break;
        default:
            part = through_other(past, part, &path);
        }
        path.only_adds = false;
    }
    path.leaf = part;
    return path;
}
