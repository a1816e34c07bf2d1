/* Evaluates the TCG operations of one instruction, and keeps each value with how it was made. */
#include "core/engine/data_flow.h"

#include "core/engine/unicorn/decode.h"

/* A vector has two halves; any other temporary has only the first. */
typedef struct Halves {
    const DataNode *half[2];
} Halves;

typedef struct Evaluation {
    const Registers *regs;
    DataFlow *flow;
    AccessForm form;
    Halves temps[TCG_MAX_TEMPS];
} Evaluation;

static const DataNode unknown = {DATA_OTHER, .size = 8};

static uint64_t low_bits(uint64_t value, unsigned bits)
{
    return bits < 64 ? value & (((uint64_t)1 << bits) - 1) : value;
}

static const DataNode *add_node(Evaluation *e, DataNode node)
{
    if (e->flow->node_count == MOST_DATA_NODES)
        return &unknown;
    node.value = low_bits(node.value, 8U * node.size);
    e->flow->nodes[e->flow->node_count] = node;
    return &e->flow->nodes[e->flow->node_count++];
}

static const DataNode *constant(Evaluation *e, unsigned size, uint64_t value)
{
    return add_node(e, (DataNode){DATA_CONSTANT, size, .is_known = true, .value = value});
}

/* A function of constants is a constant, so that `movw` and `movt` or `adrp` need no rule. */
static const DataNode *computed(Evaluation *e, DataNode node)
{
    node.is_known = node.a->is_known && (!node.b || node.b->is_known);
    if (node.a->op == DATA_CONSTANT && (!node.b || node.b->op == DATA_CONSTANT))
        return constant(e, node.size, node.value);
    return add_node(e, node);
}

static const DataNode *binary(Evaluation *e, DataOp op, unsigned size, const DataNode *a,
                              const DataNode *b, uint64_t value)
{
    return computed(e, (DataNode){op, size, .value = value, .a = a, .b = b});
}

static const DataNode *extend(Evaluation *e, unsigned size, const DataNode *a, unsigned bits,
                              bool is_signed)
{
    uint64_t value =
        is_signed ? (uint64_t)sextract64(a->value, 0, (int)bits) : low_bits(a->value, bits);
    return bits == 8 * size && a->size == size
               ? a
               : computed(e, (DataNode){DATA_EXTEND, size, bits, .value = value, .a = a});
}

static const DataNode *field(Evaluation *e, unsigned size, const DataNode *a, unsigned shift,
                             unsigned bits, bool is_signed)
{
    if (shift)
        a = binary(e, DATA_SHIFT_RIGHT, a->size, a, constant(e, 1, shift), a->value >> shift);
    return extend(e, size, a, bits, is_signed);
}

static const DataNode *insert(Evaluation *e, unsigned size, const DataNode *a, const DataNode *b,
                              unsigned shift, unsigned bits)
{
    if (!bits)
        return a;
    return computed(e, (DataNode){DATA_INSERT, size, bits, shift, .a = a, .b = b,
                                  .value = deposit64(a->value, (int)shift, (int)bits, b->value)});
}

static void add_write(Evaluation *e, DataWrite write)
{
    if (e->flow->write_count < MOST_DATA_WRITES)
        e->flow->writes[e->flow->write_count++] = write;
}

/* Where a field of Unicorn's CPU is in Registers. False for its other state. */
static bool place_of_field(size_t offset, uint64_t *place)
{
    const size_t vectors = offsetof(CPUARMState, vfp.zregs);
    const bool wide = engine_is_64_bit();
    size_t number = wide ? (offset - offsetof(CPUARMState, xregs)) / 8 : offset / 4;
    if (offset - vectors < sizeof unicorn.env->vfp.zregs)
        *place = offsetof(Registers, vector) + (offset - vectors) / sizeof(ARMVectorReg) * 16 +
                 (offset - vectors) % sizeof(ARMVectorReg);
    else if (offset == offsetof(CPUARMState, pc) || (!wide && number == 15))
        *place = offsetof(Registers, pc);
    else if (offset == (wide ? offsetof(CPUARMState, cp15.tpidr_el[0])
                             : offsetof(CPUARMState, cp15.tpidrro_el[0])))
        *place = offsetof(Registers, tls);
    else if (number == (wide ? 31 : 13))
        *place = offsetof(Registers, sp);
    else if (number < (wide ? 31 : 15))
        *place = number * sizeof(uint64_t);
    else
        return false;
    return true;
}

/* TCG keeps N and V in a word's top bit, and Z as a word that is zero when it is set. */
static bool read_flag(size_t offset, uint32_t status, uint64_t *value)
{
    *value = offset == offsetof(CPUARMState, NF)   ? status & 1U << 31
             : offset == offsetof(CPUARMState, ZF) ? ~status & 1U << 30
             : offset == offsetof(CPUARMState, CF) ? status >> 29 & 1
                                                   : status << 3 & 1U << 31;
    return offset >= offsetof(CPUARMState, CF) && offset <= offsetof(CPUARMState, ZF);
}

static const DataNode *read_field(Evaluation *e, size_t offset, unsigned size)
{
    DataNode node = {DATA_REGISTER, size, .is_known = true, .place = offsetof(Registers, status)};
    if (read_flag(offset, e->regs->status, &node.value))
        return add_node(e, node);
    node.value = 0;
    if (!place_of_field(offset, &node.place)) {
        node.op = DATA_OTHER;
        node.is_known = offset + size <= sizeof *unicorn.env;
        memcpy(&node.value, (const uint8_t *)unicorn.env + (node.is_known ? offset : 0), size);
        return add_node(e, node);
    }
    for (size_t i = e->flow->write_count; i-- > 0;) {
        const DataWrite *write = &e->flow->writes[i];
        if (!write->address && write->place == node.place && write->size == size)
            return write->value;
    }
    memcpy(&node.value, (const uint8_t *)e->regs + node.place, size);
    return add_node(e, node);
}

static void write_field(Evaluation *e, size_t offset, unsigned size, const DataNode *value)
{
    uint64_t place = offsetof(Registers, status);
    if (offset == offsetof(CPUARMState, ZF) || place_of_field(offset, &place))
        add_write(e, (DataWrite){NULL, place, size, value});
}

static unsigned size_of(TCGArg argument)
{
    return arg_temp(argument)->base_type == TCG_TYPE_I32 ? 4 : 8;
}

static Halves *halves_of(Evaluation *e, TCGArg argument)
{
    return &e->temps[temp_idx(unicorn.tcg, arg_temp(argument))];
}

static const DataNode *get(Evaluation *e, TCGArg argument)
{
    const TCGTemp *temp = arg_temp(argument);
    const DataNode **node = halves_of(e, argument)->half;
    if (!*node && temp->fixed_reg)
        *node = constant(e, 8, (uintptr_t)unicorn.env);
    else if (!*node && temp->temp_global)
        *node = read_field(e, (size_t)temp->mem_offset, size_of(argument));
    return *node ? *node : &unknown;
}

static void set(Evaluation *e, TCGArg argument, const DataNode *value)
{
    const TCGTemp *temp = arg_temp(argument);
    *halves_of(e, argument) = (Halves){{value, value}};
    if (temp->temp_global)
        write_field(e, (size_t)temp->mem_offset, size_of(argument), value);
}

static int64_t as_signed(const DataNode *node, unsigned size)
{
    return sextract64(node->value, 0, 8 * (int)size);
}

/* For the operands `args[0]` and `args[1]`. */
static bool holds(Evaluation *e, const TCGArg *args, TCGCond condition)
{
    const DataNode *a = get(e, args[0]);
    const DataNode *b = get(e, args[1]);
    if (!e->flow->condition)
        e->flow->condition = binary(e, DATA_SUBTRACT, a->size, a, b, a->value - b->value);
    unsigned size = size_of(args[0]);
    bool less = condition & 2   ? as_signed(a, size) < as_signed(b, size)
                : condition & 4 ? a->value < b->value
                                : false;
    return (less || (condition & 8 && a->value == b->value)) != (condition & 1);
}

#define BOTH(name) INDEX_op_##name##_i32 : case INDEX_op_##name##_i64

/* Operations with two operands and one result. NULL for any other. */
static const DataNode *arithmetic(Evaluation *e, const TCGOp *op)
{
    const unsigned size = size_of(op->args[0]);
    const DataNode *a = get(e, op->args[1]);
    const DataNode *b = get(e, op->args[2]);
    const uint64_t x = a->value;
    const uint64_t y = b->value;
    const unsigned by = y & (8 * size - 1);
    const unsigned back = -by & (8 * size - 1);
    /* clang-format off */
    switch (op->opc) {
    case BOTH(add):  return binary(e, DATA_ADD, size, a, b, x + y);
    case BOTH(sub):  return binary(e, DATA_SUBTRACT, size, a, b, x - y);
    case BOTH(mul):  return binary(e, DATA_MULTIPLY, size, a, b, x * y);
    case BOTH(and):  return binary(e, DATA_AND, size, a, b, x & y);
    case BOTH(andc): return binary(e, DATA_AND, size, a, binary(e, DATA_OTHER, size, b, NULL, ~y),
                                   x & ~y);
    case BOTH(or):   return binary(e, DATA_OR, size, a, b, x | y);
    case BOTH(xor):  return binary(e, DATA_OTHER, size, a, b, x ^ y);
    case BOTH(shl):  return binary(e, DATA_SHIFT_LEFT, size, a, b, x << by);
    case BOTH(shr):  return binary(e, DATA_SHIFT_RIGHT, size, a, b, x >> by);
    case BOTH(sar):  return binary(e, DATA_SHIFT_RIGHT, size, a, b, as_signed(a, size) >> by);
    case BOTH(rotl): return binary(e, DATA_OTHER, size, a, b, x << by | x >> back);
    case BOTH(rotr): return binary(e, DATA_OTHER, size, a, b, x >> by | x << back);
    case BOTH(setcond): return binary(e, DATA_OTHER, size, a, b, holds(e, op->args + 1, op->args[3]));
    case BOTH(deposit): return insert(e, size, a, b, op->args[3], op->args[4]);
    case BOTH(extract2):
        return insert(e, size, field(e, size, a, op->args[3], 8 * size - op->args[3], false), b,
                      8 * size - op->args[3], op->args[3]);
    default:         return NULL;
    }
    /* clang-format on */
}

/* Operations with one operand and one result. NULL for any other. */
static const DataNode *conversion(Evaluation *e, const TCGOp *op)
{
    const unsigned size = size_of(op->args[0]);
    const DataNode *a = get(e, op->args[1]);
    /* clang-format off */
    switch (op->opc) {
    case BOTH(mov):             return a->size > size ? extend(e, size, a, 32, false) : a;
    case BOTH(neg):             return binary(e, DATA_OTHER, size, a, NULL, -a->value);
    case BOTH(not):             return binary(e, DATA_OTHER, size, a, NULL, ~a->value);
    case BOTH(ext8u):           return extend(e, size, a, 8, false);
    case BOTH(ext8s):           return extend(e, size, a, 8, true);
    case BOTH(ext16u):          return extend(e, size, a, 16, false);
    case BOTH(ext16s):          return extend(e, size, a, 16, true);
    case INDEX_op_ext32u_i64:
    case INDEX_op_extu_i32_i64:
    case INDEX_op_extrl_i64_i32: return extend(e, size, a, 32, false);
    case INDEX_op_ext32s_i64:
    case INDEX_op_ext_i32_i64:  return extend(e, size, a, 32, true);
    case INDEX_op_extrh_i64_i32: return field(e, size, a, 32, 32, false);
    case BOTH(extract):         return field(e, size, a, op->args[2], op->args[3], false);
    case BOTH(sextract):        return field(e, size, a, op->args[2], op->args[3], true);
    default:                    return NULL;
    }
    /* clang-format on */
}

/* Loads from the CPU's fields, and stores to them: their size, negative with a sign; or else 0. */
static int field_access_size(TCGOpcode opcode)
{
    /* clang-format off */
    switch (opcode) {
    case BOTH(ld8u): case BOTH(st8):   return 1;
    case BOTH(ld16u): case BOTH(st16): return 2;
    case INDEX_op_ld_i32: case INDEX_op_ld32u_i64:
    case INDEX_op_st_i32: case INDEX_op_st32_i64: return 4;
    case INDEX_op_ld_i64: case INDEX_op_st_i64:   return 8;
    case BOTH(ld8s):                   return -1;
    case BOTH(ld16s):                  return -2;
    case INDEX_op_ld32s_i64:           return -4;
    default:                           return 0;
    }
    /* clang-format on */
}

static size_t field_offset(Evaluation *e, const TCGOp *op)
{
    return get(e, op->args[1])->value + op->args[2] - (uintptr_t)unicorn.env;
}

static void access_field(Evaluation *e, const TCGOp *op, int signed_size)
{
    unsigned size = (unsigned)abs(signed_size);
    if (op_result_count(op))
        set(e, op->args[0],
            extend(e, size_of(op->args[0]), read_field(e, field_offset(e, op), size), 8 * size,
                   signed_size < 0));
    else
        write_field(e, field_offset(e, op), size, get(e, op->args[0]));
}

static void access_memory(Evaluation *e, const TCGOp *op)
{
    const MemOp memop = get_memop(op->args[2]);
    const unsigned size = memop_size(memop);
    const DataNode *address = get(e, op->args[1]);
    /* AArch64 ignores the top byte of an address in the lower half. */
    GuestAddr place = address->value >> 55 & 1 ? address->value : low_bits(address->value, 56);
    if (!engine_is_64_bit() && address->op == DATA_EXTEND && address->bits == 32)
        address = address->a;
    /* Before ARMv6, an access ignores the low bits of its address, and a single word rotates. */
    const unsigned excess =
        cpu_model_has(engine.config.cpu, FEATURE_V6) ? 0 : place % min_u64(size, sizeof(uint32_t));
    place -= excess;
    if (op_stores(op)) {
        add_write(e, (DataWrite){address, place, size, get(e, op->args[0])});
        return;
    }
    DataNode load = {DATA_LOAD, size, .place = place, .a = address};
    load.is_known = mem_peek(engine.config.memory, place, &load.value, size);
    const DataNode *value = add_node(e, load);
    if (excess && size == sizeof(uint32_t) && e->form != FORM_MULTIPLE)
        value = binary(e, DATA_OTHER, size, value, constant(e, 1, excess),
                       ror32((uint32_t)load.value, 8 * excess));
    set(e, op->args[0], extend(e, size_of(op->args[0]), value, 8 * size, memop & MO_SIGN));
}

static const DataNode *duplicate(Evaluation *e, const DataNode *lane, unsigned lane_size)
{
    const DataNode *all = lane;
    for (unsigned bits = 8U << lane_size; bits < 64; bits *= 2)
        all = insert(e, 8, all, all, bits, bits);
    return all;
}

/* The vector operations that only move data. */
static bool move_vector(Evaluation *e, const TCGOp *op)
{
    const unsigned count = 1U + (TCGOP_VECL(op) > 0);
    const unsigned lane_size = TCGOP_VECE(op);
    switch (op->opc) {
    case INDEX_op_ld_vec:
        for (size_t i = 0; i < count; i++)
            halves_of(e, op->args[0])->half[i] = read_field(e, field_offset(e, op) + 8 * i, 8);
        return true;
    case INDEX_op_st_vec:
        for (size_t i = 0; i < count; i++)
            write_field(e, field_offset(e, op) + 8 * i, 8,
                        halves_of(e, op->args[0])->half[i] ?: &unknown);
        return true;
    case INDEX_op_mov_vec:
        *halves_of(e, op->args[0]) = *halves_of(e, op->args[1]);
        return true;
    case INDEX_op_dupi_vec:
        set(e, op->args[0], constant(e, 8, op->args[1]));
        return true;
    case INDEX_op_dup_vec:
        set(e, op->args[0], duplicate(e, get(e, op->args[1]), lane_size));
        return true;
    case INDEX_op_dupm_vec:
        set(e, op->args[0],
            duplicate(e, read_field(e, field_offset(e, op), 1U << lane_size), lane_size));
        return true;
    default:
        return false;
    }
}

static const DataNode *data_operand(Evaluation *e, const TCGOp *op, unsigned *next)
{
    while (*next < op_operand_count(op)) {
        const DataNode *node = get(e, op->args[op_result_count(op) + (*next)++]);
        if (node->op != DATA_CONSTANT)
            return node;
    }
    return NULL;
}

/* A routine, or an operation that no pointer passes through. */
static void compute_unseen(Evaluation *e, const TCGOp *op)
{
    unsigned next = 0;
    DataNode node = {DATA_OTHER, .a = data_operand(e, op, &next)};
    node.b = data_operand(e, op, &next);
    const bool is_vector =
        op->opc != INDEX_op_call && unicorn.tcg->tcg_op_defs[op->opc].flags & TCG_OPF_VECTOR;
    for (unsigned i = 0; i < op_result_count(op); i++) {
        node.size = (uint8_t)size_of(op->args[i]);
        set(e, op->args[i], is_vector ? &unknown : add_node(e, node));
    }
    /* A routine for whole vectors takes the address of its result first. */
    if (op->opc == INDEX_op_call && !op_result_count(op) && op_operand_count(op) > 1) {
        size_t offset = get(e, op->args[0])->value - (uintptr_t)unicorn.env;
        for (size_t i = 0; i < 2 && offset >= offsetof(CPUARMState, vfp.zregs); i++)
            write_field(e, offset + 8 * i, 8, &unknown);
    }
}

static void compute(Evaluation *e, const TCGOp *op)
{
    const DataNode *result = NULL;
    if (op->opc != INDEX_op_call && op_result_count(op) == 1 && op_operand_count(op) == 1)
        result = conversion(e, op);
    if (op->opc != INDEX_op_call && op_result_count(op) == 1 && op_operand_count(op) == 2)
        result = arithmetic(e, op);
    if (result)
        set(e, op->args[0], result);
    else
        compute_unseen(e, op);
}

/* An addition that sets the flags. Its second result is the carry, which is not followed. */
static void add_with_carry(Evaluation *e, const TCGOp *op)
{
    const DataNode *a = get(e, op->args[2]);
    const DataNode *b = get(e, op->args[4]);
    set(e, op->args[0], binary(e, DATA_ADD, size_of(op->args[0]), a, b, a->value + b->value));
    set(e, op->args[1], &unknown);
}

static const TCGOp *label_after(const TCGOp *op, TCGArg label)
{
    while (op && !(op->opc == INDEX_op_set_label && op->args[0] == label))
        op = QTAILQ_NEXT(op, link);
    return op;
}

/* Returns the operation that comes next, or NULL at the instruction's end. */
static const TCGOp *evaluate(Evaluation *e, const TCGOp *op)
{
    const TCGArg *args = op->args;
    switch (op->opc) {
    case INDEX_op_exit_tb:
    case INDEX_op_goto_ptr:
        return NULL;
    case INDEX_op_br:
        return label_after(op, args[0]);
    case BOTH(brcond):
        return holds(e, args, args[2]) ? label_after(op, args[3]) : QTAILQ_NEXT(op, link);
    case INDEX_op_discard:
        break;
    case BOTH(movi):
        set(e, args[0], constant(e, size_of(args[0]), args[1]));
        break;
    case BOTH(movcond):
        set(e, args[0], get(e, args[holds(e, args + 1, args[5]) ? 3 : 4]));
        break;
    case BOTH(add2):
        add_with_carry(e, op);
        break;
    case BOTH(qemu_ld):
    case BOTH(qemu_st):
        access_memory(e, op);
        break;
    default:
        if ((e->flow->traps = op_calls(op, helper_exception_with_syndrome)))
            return NULL;
        if (field_access_size(op->opc))
            access_field(e, op, field_access_size(op->opc));
        else if (!move_vector(e, op))
            compute(e, op);
    }
    return QTAILQ_NEXT(op, link);
}

bool engine_data_flow(const Registers *regs, DataFlow *flow)
{
    /* Real atomics are routines, whose accesses would not show. */
    const bool real_atomics = engine.real_atomics;
    engine.real_atomics = false;
    TranslationBlock tb = {0};
    Fault fault;
    const DecodedBlock *block =
        decode_block(key_of_registers(regs), 1, DECODE_TO_READ, &tb, &fault);
    engine.real_atomics = real_atomics;
    flow->node_count = flow->write_count = 0;
    flow->condition = NULL;
    flow->traps = false;
    flow->flow = block ? block->flow : FLOW_JUMP;
    flow->size = block ? block->size : 0;
    if (!block)
        return false;

    Evaluation e;
    e.regs = regs;
    e.flow = flow;
    e.form = block->instructions[0].form;
    memset(e.temps, 0, (size_t)unicorn.tcg->nb_temps * sizeof *e.temps);
    for (const TCGOp *op = QTAILQ_FIRST(&unicorn.tcg->ops); op;)
        op = evaluate(&e, op);
    return true;
}
