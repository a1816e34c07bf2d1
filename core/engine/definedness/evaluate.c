/*
 * Steps through an instruction's operations with the real values beside their undefined bits. This
 * file has the steps that reach the flags, the CPU and memory, and those that can use an undefined
 * value.
 */
#include "core/engine/definedness/evaluate.h"

#include "core/engine/definedness/operations.h"
#include "core/engine/definedness/shadow.h"

/* The pairs of ARM's condition codes. */
enum {
    PAIR_EQ,
    PAIR_CS,
    PAIR_MI,
    PAIR_VS,
    PAIR_HI,
    PAIR_GE,
    PAIR_GT,
    PAIR_COUNT
};

static struct {
    const OpList *ops;
    bool trusted, has_loaded_undefined;
    /* A selection by an undefined condition is evaluated both ways, and the results are merged. */
    bool has_other_way, takes_other_way;
    Value condition;
    /*
     * A comparison can settle `hi`, `ge` or `gt` while some flag is undefined. These are the flags
     * that it left, and the pairs that it did not settle.
     */
    Bits compared[4];
    uint8_t undecided;
    Value slots[MOST_SLOTS];
} evaluation;

static Value *slot(const Step *step, unsigned index)
{
    return &evaluation.slots[step->slots[index]];
}

/* Whatever came from the same place is defined from here on. */
static bool report(UndefinedUse use, UndefinedOrigin origin)
{
    if (!shadow.hooks.used(shadow.hooks.context, use, origin) && use == USE_AS_TABLE_INDEX)
        return false;
    for (unsigned i = 0; i < evaluation.ops->reg_count; i++) {
        Value *reg = &evaluation.slots[evaluation.ops->regs[i]];
        if (reg->origin == origin)
            reg->bits.undefined = 0;
    }
    return true;
}

static void require_defined(Value *value, UndefinedUse use)
{
    if (value->bits.undefined)
        report(use, value->origin);
    value->bits.undefined = 0;
}

static Bits flag_in(unsigned reg)
{
    Bits bits = evaluation.slots[reg].bits;
    if (reg == REG_Z)
        return bits_field(bits_equal(bits, (Bits){0, 0}, 32), 0, 1);
    return bits_field(bits, reg == REG_C ? 0 : 31, 1);
}

static void remember_flags(uint8_t undecided)
{
    for (unsigned reg = REG_V; reg <= REG_N; reg++)
        evaluation.compared[reg - REG_V] = flag_in(reg);
    evaluation.undecided = undecided;
}

static void find_conditions(Bits conditions[PAIR_COUNT])
{
    const Bits flags[] = {flag_in(REG_V), flag_in(REG_C), flag_in(REG_Z), flag_in(REG_N)};
    conditions[PAIR_VS] = flags[0];
    conditions[PAIR_CS] = flags[1];
    conditions[PAIR_EQ] = flags[2];
    conditions[PAIR_MI] = flags[3];
    conditions[PAIR_HI] = bits_and_not(flags[1], flags[2], 1);
    conditions[PAIR_GE] = bits_xor_not(flags[3], flags[0], 1);
    conditions[PAIR_GT] = bits_and_not(conditions[PAIR_GE], flags[2], 1);
    if (memcmp(flags, evaluation.compared, sizeof flags) != 0)
        return;
    for (unsigned pair = 0; pair < PAIR_COUNT; pair++)
        conditions[pair].undefined &= evaluation.undecided >> pair;
}

static UndefinedOrigin origin_of_flags(void)
{
    unsigned reg = REG_N;
    while (reg > REG_V && !evaluation.slots[reg].bits.undefined)
        reg--;
    return evaluation.slots[reg].origin;
}

static void test_condition(const Step *step)
{
    Bits conditions[PAIR_COUNT];
    find_conditions(conditions);
    Value result = {conditions[step->constants[0] / 2], .origin = origin_of_flags()};
    result.bits.value ^= step->constants[0] & 1;
    if (evaluation.ops->jumps || evaluation.ops->loads || evaluation.ops->stores) {
        require_defined(&result, USE_IN_BRANCH);
    } else if (result.bits.undefined) {
        evaluation.has_other_way = true;
        evaluation.condition = result;
        result = defined_value(result.bits.value ^ evaluation.takes_other_way);
    }
    *slot(step, 0) = result;
}

static Bits majority(Bits a, Bits b, Bits c)
{
    return bits_or(bits_and(a, b, 1), bits_and(c, bits_or(a, b, 1), 1), 1);
}

static void set_flags(const Step *step)
{
    const FlagsOperation operation = (FlagsOperation)step->constants[0];
    const unsigned width = step->width;
    const Value left = *slot(step, 1);
    const Value right = *slot(step, 2);
    Bits a = bits_field(left.bits, 0, width);
    Bits b = bits_field(right.bits, 0, width);
    bool subtracts = operation == FLAGS_SUBTRACT || operation == FLAGS_SUBTRACT_CARRY;
    if (subtracts && are_same(slot(step, 1), slot(step, 2)))
        a = b = (Bits){0, 0};
    bool carries = operation == FLAGS_ADD_CARRY || operation == FLAGS_SUBTRACT_CARRY;
    const Bits carry = carries ? flag_in(REG_C) : (Bits){subtracts, 0};
    const Value source = a.undefined ? left : b.undefined ? right : evaluation.slots[REG_C];

    Bits result = a;
    Bits nzcv = {0, 0};
    if (operation != FLAGS_LOGIC) {
        Bits addend = subtracts ? bits_not(b, b, width) : b;
        result = bits_field(bits_add_with_carry(a, addend, carry), 0, width);
        Bits below_top = bits_add_with_carry(bits_field(a, 0, width - 1),
                                             bits_field(addend, 0, width - 1), carry);
        Bits into_top = bits_field(below_top, width - 1, 1);
        Bits out =
            majority(bits_field(a, width - 1, 1), bits_field(addend, width - 1, 1), into_top);
        nzcv = bits_insert(bits_xor(into_top, out, 1), out, 1, 1);
        *slot(step, 0) = derived(result, &source, &source);
    }
    /* `cmn` is how a comparison with a small negative number is written. */
    bool compares = operation == FLAGS_SUBTRACT || (operation == FLAGS_ADD && !b.undefined);
    b = operation == FLAGS_ADD ? bits_field(bits_negate(b, b, width), 0, width) : b;
    Bits zero = compares ? bits_equal(a, b, width) : bits_equal(result, (Bits){0, 0}, width);
    nzcv = bits_insert(bits_insert(nzcv, zero, 2, 1), bits_field(result, width - 1, 1), 3, 1);
    set_flag_regs(evaluation.slots,
                  derived(bits_insert((Bits){0, 0}, nzcv, 28, 4), &source, &source));

    uint8_t settled = 0;
    if (compares) {
        settled = (uint8_t)(!bits_above(a, b, width).undefined << PAIR_HI |
                            !bits_not_less(a, b, width).undefined << PAIR_GE |
                            !bits_greater(a, b, width).undefined << PAIR_GT);
    }
    remember_flags((uint8_t)~settled);
}

static void access_field(const Step *step)
{
    const FieldAccess field = step->field;
    const unsigned width = (unsigned)min_u64(8U * field.size, 64);
    size_t offset = slot(step, 1)->bits.value + step->constants[0] - (uintptr_t)unicorn.env;
    for (Value *value = slot(step, 0); value < slot(step, 0) + (field.size + 7) / 8; value++) {
        unsigned number = reg_at(offset);
        Value *reg = &evaluation.slots[number];
        unsigned position = is_vector_reg(number) ? offset % 8 * 8 : 0;
        if (field.writes && number != NO_REG) {
            *reg = derived(bits_insert(reg->bits, value->bits, position, width), value, reg);
        } else if (!field.writes) {
            *value = number == NO_REG ? defined_value(0) : *reg;
            value->bits = bits_field(value->bits, position, width);
            value->copy_of = value->copy_of ? value->copy_of | position << 8 : 0;
            if (field.is_signed)
                value->bits =
                    bits_field(bits_extend_sign(value->bits, width), 0, step->result_width);
        }
        offset += 8;
    }
    if (step->opcode == INDEX_op_dupm_vec)
        evaluate_vector(step, evaluation.slots);
}

static GuestAddr address_of(const Step *step, UndefinedUse use)
{
    Value *address = slot(step, 1);
    /* AArch64 ignores the top byte. */
    address->bits.undefined &= UINT64_MAX >> 8;
    require_defined(address, use);
    return without_tag(address->bits.value);
}

static bool indexes_table(Bits address)
{
    const uint64_t reach = 1024;
    return address.undefined && address.value - vcpu.thread->regs->sp < reach;
}

static void load(const Step *step)
{
    const MemOp memop = get_memop((TCGMemOpIdx)step->constants[0]);
    const unsigned size = memop_size(memop);
    Value *place = slot(step, 1);
    if (size == 1 && indexes_table(place->bits)) {
        if (!report(USE_AS_TABLE_INDEX, place->origin)) {
            *slot(step, 0) = derived((Bits){0, UINT8_MAX}, place, place);
            return;
        }
        place->bits.undefined = 0;
    }
    const GuestAddr address = address_of(step, USE_IN_READ);
    Value loaded = defined_value(0);
    /* Only an atomic operation computes anything from what it has read. */
    if (evaluation.ops->stores &&
        !mem_peek(engine.config.memory, address, &loaded.bits.value, size))
        loaded.bits.value = 0;
    if (!evaluation.trusted && !evaluation.ops->is_exclusive_store)
        loaded.bits.undefined = shadow_load(address, size, &loaded.origin);
    if (loaded.bits.undefined && shadow.hooks.trusts_load(shadow.hooks.context))
        loaded.bits.undefined = 0;
    evaluation.has_loaded_undefined |= loaded.bits.undefined != 0;
    if (memop & MO_BSWAP)
        loaded.bits = bits_swap_bytes(loaded.bits, loaded.bits, 8 * size);
    if (memop & MO_SIGN)
        loaded.bits = bits_field(bits_extend_sign(loaded.bits, 8 * size), 0, step->result_width);
    *slot(step, 0) = loaded;
}

static void store(const Step *step)
{
    const MemOp memop = get_memop((TCGMemOpIdx)step->constants[0]);
    const unsigned size = memop_size(memop);
    const GuestAddr address = address_of(step, USE_IN_WRITE);
    Bits bits = bits_field(slot(step, 0)->bits, 0, 8 * size);
    if (memop & MO_BSWAP)
        bits = bits_swap_bytes(bits, bits, 8 * size);
    shadow_store(address, size, bits.undefined, slot(step, 0)->origin);
}

static void call_routine(const Step *step)
{
    RoutineCall call;
    call.helper = &step->helper;
    call.regs = evaluation.slots;
    call.count = step->operands;
    call.operand_width = step->width;
    call.result_width = step->result_width;
    for (unsigned i = 0; i < step->operands; i++)
        call.operands[i] = *slot(step, step->results + i);
    Value result = step->helper.routine->evaluate(&call);
    result.bits = bits_field(result.bits, 0, step->result_width);
    if (step->results)
        *slot(step, 0) = result;
}

static bool branch_is_taken(const Step *step)
{
    const Value *a = slot(step, 0);
    const Value *b = slot(step, 1);
    Value holds =
        derived(compare_bits((TCGCond)step->constants[0], a->bits, b->bits, step->width), a, b);
    require_defined(&holds, USE_IN_BRANCH);
    return holds.bits.value;
}

/* Returns the number of the step that comes next. */
static uint64_t take_step(const Step *step, uint64_t next)
{
    switch (step->opcode) {
    case INDEX_op_exit_tb:
    case INDEX_op_goto_ptr:
        return evaluation.ops->step_count;
    case INDEX_op_br:
        return step->constants[0];
    case INDEX_op_brcond_i32:
    case INDEX_op_brcond_i64:
        return branch_is_taken(step) ? step->constants[1] : next;
    case INDEX_op_discard:
        break;
    case INDEX_op_qemu_ld_i32:
    case INDEX_op_qemu_ld_i64:
        load(step);
        break;
    case INDEX_op_qemu_st_i32:
    case INDEX_op_qemu_st_i64:
        store(step);
        break;
    case INDEX_op_call:
        call_routine(step);
        break;
    case OP_FLAGS:
        set_flags(step);
        break;
    case OP_CONDITION:
        test_condition(step);
        break;
    default:
        if (step->field.size)
            access_field(step);
        else if (step->halves)
            evaluate_vector(step, evaluation.slots);
        else if (step->results)
            evaluate_arithmetic(step, evaluation.slots);
    }
    return next;
}

static bool touches_flags(void)
{
    return evaluation.ops->dirty & dirty_bits(REG_N, 1);
}

static void take_steps(void)
{
    const OpList *ops = evaluation.ops;
    const RegisterShadows *registers = current_shadows.registers;
    for (unsigned i = 0; i < ops->reg_count; i++) {
        unsigned reg = ops->regs[i];
        evaluation.slots[reg] =
            (Value){{reg_value(reg), registers->undefined[reg]}, registers->origins[reg], reg + 1};
    }
    for (const Preset *preset = ops->presets; preset < ops->presets + ops->preset_count; preset++) {
        evaluation.slots[preset->slot] =
            defined_value(preset->field ? ldq_le_p(preset->field) : (uintptr_t)unicorn.env);
    }
    evaluation.slots[PC_SLOT] = defined_value(0);
    if (touches_flags())
        remember_flags(registers->undecided);
    for (uint64_t next = 0; next < ops->step_count;)
        next = take_step(&ops->steps[next], next + 1);
}

static uint8_t undecided_pairs(const Bits conditions[PAIR_COUNT])
{
    uint8_t undecided = 0;
    for (unsigned pair = 0; pair < PAIR_COUNT; pair++)
        undecided |= (uint8_t)((conditions[pair].undefined & 1) << pair);
    return undecided;
}

static void merge_other_way(Bits conditions[PAIR_COUNT])
{
    const OpList *ops = evaluation.ops;
    Value actual[SHADOW_REGISTERS];
    for (unsigned i = 0; i < ops->reg_count; i++)
        actual[i] = evaluation.slots[ops->regs[i]];
    evaluation.takes_other_way = true;
    take_steps();
    Bits others[PAIR_COUNT];
    find_conditions(others);
    for (unsigned pair = 0; pair < PAIR_COUNT; pair++)
        conditions[pair] = bits_either(conditions[pair], others[pair]);
    for (unsigned i = 0; i < ops->reg_count; i++) {
        Value *reg = &evaluation.slots[ops->regs[i]];
        *reg = derived(bits_either(actual[i].bits, reg->bits), &actual[i], &evaluation.condition);
    }
    /* Z is set by any bits or none, so its register can differ between two ways that agree. */
    evaluation.slots[REG_Z].bits.undefined = conditions[PAIR_EQ].undefined & 1;
}

bool evaluate_instruction(const OpList *ops, bool trusted)
{
    RegisterShadows *registers = current_shadows.registers;
    vcpu.running->store_integer_registers();
    evaluation.ops = ops;
    evaluation.trusted = trusted;
    evaluation.has_other_way = evaluation.takes_other_way = evaluation.has_loaded_undefined = false;
    evaluation.slots[sp_reg()].bits.undefined = 0;
    take_steps();
    require_defined(&evaluation.slots[PC_SLOT], USE_AS_TARGET);
    require_defined(&evaluation.slots[sp_reg()], USE_AS_SP);
    if (touches_flags()) {
        Bits conditions[PAIR_COUNT];
        find_conditions(conditions);
        /* Between instructions, each flag has one bit. */
        for (unsigned reg = REG_V; reg <= REG_N; reg++) {
            unsigned position = reg == REG_V || reg == REG_N ? 31 : 0;
            evaluation.slots[reg].bits.undefined = flag_in(reg).undefined << position;
        }
        if (evaluation.has_other_way)
            merge_other_way(conditions);
        registers->undecided = undecided_pairs(conditions);
    }

    for (unsigned i = 0; i < ops->reg_count; i++) {
        unsigned reg = ops->regs[i];
        registers->undefined[reg] = evaluation.slots[reg].bits.undefined;
        registers->origins[reg] = evaluation.slots[reg].origin;
    }
    regs_sum_up(ops->regs, ops->reg_count, ops->dirty);
    return evaluation.has_loaded_undefined;
}
