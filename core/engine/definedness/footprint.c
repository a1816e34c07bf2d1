/* Walks an instruction's operations once, as it is translated. */
#include "core/engine/definedness/footprint.h"

#include "core/engine/definedness/routines.h"

typedef struct Walk {
    Footprint footprint;
    uint64_t whole[2]; /* the registers that have been written in full */
    bool has_branched;
} Walk;

/* What each temporary holds if that is a constant or an address in the CPU, and otherwise 0. */
static uint64_t constants[TCG_MAX_TEMPS];

static uint64_t constant_in(TCGArg argument)
{
    TCGTemp *temp = arg_temp(argument);
    return temp->fixed_reg ? (uintptr_t)unicorn.env : constants[temp_idx(unicorn.tcg, temp)];
}

static bool has_reg(const uint64_t *set, unsigned reg)
{
    return set[reg / 64] >> reg % 64 & 1;
}

static void add_reg(uint64_t *set, unsigned reg)
{
    set[reg / 64] |= (uint64_t)1 << reg % 64;
}

static void read_reg(Walk *walk, unsigned reg, uint64_t mask)
{
    if (reg == NO_REG)
        return;
    add_reg(walk->footprint.regs, reg);
    if (!has_reg(walk->whole, reg))
        walk->footprint.reads |= dirty_bits(reg, mask);
}

static void change_reg(Walk *walk, unsigned reg, uint64_t mask)
{
    read_reg(walk, reg, mask);
    walk->footprint.writes |= dirty_bits(reg, mask);
}

static void write_reg(Walk *walk, unsigned reg, uint64_t mask)
{
    bool is_single = !engine_is_64_bit() && reg < FIRST_VECTOR_REG + 16 &&
                     (mask == UINT32_MAX || mask == ~(uint64_t)UINT32_MAX);
    if (reg == NO_REG || walk->has_branched || (mask != UINT64_MAX && !is_single)) {
        change_reg(walk, reg, mask);
        return;
    }
    add_reg(walk->footprint.regs, reg);
    if (!is_single)
        add_reg(walk->whole, reg);
    walk->footprint.writes |= dirty_bits(reg, mask);
}

static unsigned reg_of_temp(TCGArg argument)
{
    const TCGTemp *temp = arg_temp(argument);
    return temp->temp_global && !temp->fixed_reg ? reg_at((size_t)temp->mem_offset) : NO_REG;
}

static void visit_field(Walk *walk, const TCGOp *op, FieldAccess access)
{
    size_t offset = constant_in(op->args[1]) + op->args[2] - (uintptr_t)unicorn.env;
    for (size_t done = 0; done < access.size; done += 8) {
        unsigned reg = reg_at(offset + done);
        uint64_t mask =
            is_vector_reg(reg) ? low_mask(8U * access.size) << offset % 8 * 8 : UINT64_MAX;
        (access.writes ? write_reg : read_reg)(walk, reg, mask);
    }
}

static void visit_access(Walk *walk, TCGOp *op, TCGArg address, unsigned loaded, unsigned stored)
{
    Footprint *footprint = &walk->footprint;
    if (!footprint->first_access) {
        footprint->first_access = op;
        footprint->address = address;
        footprint->may_skip_access = walk->has_branched;
    }
    footprint->loaded += loaded;
    footprint->stored += stored;
}

static void visit_call(Walk *walk, TCGOp *op)
{
    if (op_calls(op, helper_lookup_tb_ptr))
        return;
    TCGArg address = 0;
    unsigned atomic = atomic_helper_size(op, &address);
    if (atomic)
        visit_access(walk, op, address, atomic, atomic);
    const Routine *routine = helper_of(op).routine;
    for (unsigned i = 0; i < routine->reg_count; i++)
        change_reg(walk, routine->first_reg + i, UINT64_MAX);
    for (unsigned i = 0; i < TCGOP_CALLI(op); i++) {
        size_t offset = constant_in(op->args[TCGOP_CALLO(op) + i]) - (uintptr_t)unicorn.env;
        unsigned reg = offset ? reg_at(offset) : NO_REG;
        change_reg(walk, reg, UINT64_MAX);
        if (is_vector_reg(reg) && is_vector_reg(reg + 1))
            change_reg(walk, reg + 1, UINT64_MAX);
    }
}

static uint64_t constant_result(const TCGOp *op)
{
    if (op->opc == INDEX_op_movi_i64)
        return op->args[1];
    if (op->opc == INDEX_op_mov_i64)
        return constant_in(op->args[1]);
    bool adds_to_cpu = op->opc == INDEX_op_add_i64 && arg_temp(op->args[1])->fixed_reg;
    return adds_to_cpu ? constant_in(op->args[1]) + constant_in(op->args[2]) : 0;
}

static void visit(Walk *walk, TCGOp *op)
{
    const unsigned opcode = op->opc;
    const unsigned results = op_result_count(op);
    const unsigned operands = op_operand_count(op);
    if (opcode == INDEX_op_discard)
        return;
    for (unsigned i = 0; i < operands; i++)
        read_reg(walk, reg_of_temp(op->args[results + i]), UINT64_MAX);

    if (field_access(op).size) {
        visit_field(walk, op, field_access(op));
    } else if (op_loads(op) || op_stores(op)) {
        unsigned size = memop_size(get_memop((TCGMemOpIdx)op->args[2]));
        visit_access(walk, op, op->args[1], op_loads(op) ? size : 0, op_loads(op) ? 0 : size);
    } else if (opcode == INDEX_op_call) {
        visit_call(walk, op);
    } else if (opcode == OP_FLAGS || opcode == OP_CONDITION) {
        bool reads = opcode == OP_CONDITION || op->args[3] == FLAGS_ADD_CARRY ||
                     op->args[3] == FLAGS_SUBTRACT_CARRY;
        for (unsigned reg = REG_V; reg <= REG_N; reg++)
            (opcode == OP_CONDITION ? read_reg
             : reads                ? change_reg
                                    : write_reg)(walk, reg, UINT64_MAX);
    } else if (opcode == OP_SP_FALLS || opcode == OP_SP_MOVES) {
        walk->footprint.sp_check = op;
    }
    walk->has_branched |= opcode == INDEX_op_brcond_i32 || opcode == INDEX_op_brcond_i64;

    uint64_t constant = constant_result(op);
    for (unsigned i = 0; i < results; i++) {
        if (arg_temp(op->args[i])->temp_global)
            write_reg(walk, reg_of_temp(op->args[i]), UINT64_MAX);
        else
            constants[temp_idx(unicorn.tcg, arg_temp(op->args[i]))] = constant;
    }
}

/*
 * Registers that share a bit of `dirty` go together, and those that are not replaced count as read.
 */
static void complete_group(Walk *walk, unsigned first, unsigned count)
{
    uint64_t bit = dirty_bits(first, UINT64_MAX);
    for (unsigned reg = first; reg < first + count; reg++) {
        if (walk->footprint.writes & bit)
            read_reg(walk, reg, UINT64_MAX);
        if (walk->footprint.reads & bit)
            add_reg(walk->footprint.regs, reg);
    }
}

Footprint footprint_of(const DecodedInstruction *instruction)
{
    Walk walk = {0};
    for (TCGOp *op = instruction->prologue; (op = next_in_instruction(instruction, op));)
        visit(&walk, op);
    complete_group(&walk, REG_V, 4);
    if (!engine_is_64_bit()) {
        complete_group(&walk, REG_GE, 2);
        return walk.footprint;
    }
    for (uint64_t left = (walk.footprint.reads | walk.footprint.writes) >> 32; left;
         left &= left - 1)
        complete_group(&walk, FIRST_VECTOR_REG + 2 * (unsigned)ctz64(left), 2);
    return walk.footprint;
}
