/* Walks an instruction's operations once, as it is translated. */
#include "core/engine/definedness/footprint.h"

#include "core/engine/definedness/routines.h"

typedef struct Walk {
    Footprint footprint;
    uint64_t whole[2]; /* the cells that have been written in full */
    bool has_branched;
} Walk;

/* What each temporary holds if that is a constant or an address in the CPU, and otherwise 0. */
static uint64_t constants[TCG_MAX_TEMPS];

static uint64_t constant_in(TCGArg argument)
{
    TCGTemp *temp = arg_temp(argument);
    return temp->fixed_reg ? (uintptr_t)unicorn.env : constants[temp_idx(unicorn.tcg, temp)];
}

static bool has_cell(const uint64_t *set, unsigned cell)
{
    return set[cell / 64] >> cell % 64 & 1;
}

static void add_cell(uint64_t *set, unsigned cell)
{
    set[cell / 64] |= (uint64_t)1 << cell % 64;
}

static void read_cell(Walk *walk, unsigned cell, uint64_t mask)
{
    if (cell == NO_CELL)
        return;
    add_cell(walk->footprint.cells, cell);
    if (!has_cell(walk->whole, cell))
        walk->footprint.reads |= dirty_bits(cell, mask);
}

static void change_cell(Walk *walk, unsigned cell, uint64_t mask)
{
    read_cell(walk, cell, mask);
    walk->footprint.writes |= dirty_bits(cell, mask);
}

static void write_cell(Walk *walk, unsigned cell, uint64_t mask)
{
    bool is_single = !engine_is_64_bit() && cell < FIRST_VECTOR_CELL + 16 &&
                     (mask == UINT32_MAX || mask == ~(uint64_t)UINT32_MAX);
    if (cell == NO_CELL || walk->has_branched || (mask != UINT64_MAX && !is_single)) {
        change_cell(walk, cell, mask);
        return;
    }
    add_cell(walk->footprint.cells, cell);
    if (!is_single)
        add_cell(walk->whole, cell);
    walk->footprint.writes |= dirty_bits(cell, mask);
}

static unsigned cell_of_temp(TCGArg argument)
{
    const TCGTemp *temp = arg_temp(argument);
    return temp->temp_global && !temp->fixed_reg ? cell_at((size_t)temp->mem_offset) : NO_CELL;
}

static void visit_field(Walk *walk, const TCGOp *op, FieldAccess access)
{
    size_t offset = constant_in(op->args[1]) + op->args[2] - (uintptr_t)unicorn.env;
    for (size_t done = 0; done < access.size; done += 8) {
        unsigned cell = cell_at(offset + done);
        uint64_t mask =
            is_vector_cell(cell) ? low_mask(8U * access.size) << offset % 8 * 8 : UINT64_MAX;
        (access.writes ? write_cell : read_cell)(walk, cell, mask);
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
    for (unsigned i = 0; i < routine->cell_count; i++)
        change_cell(walk, routine->first_cell + i, UINT64_MAX);
    for (unsigned i = 0; i < TCGOP_CALLI(op); i++) {
        size_t offset = constant_in(op->args[TCGOP_CALLO(op) + i]) - (uintptr_t)unicorn.env;
        unsigned cell = offset ? cell_at(offset) : NO_CELL;
        change_cell(walk, cell, UINT64_MAX);
        if (is_vector_cell(cell) && is_vector_cell(cell + 1))
            change_cell(walk, cell + 1, UINT64_MAX);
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
        read_cell(walk, cell_of_temp(op->args[results + i]), UINT64_MAX);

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
        for (unsigned cell = CELL_V; cell <= CELL_N; cell++)
            (opcode == OP_CONDITION ? read_cell
             : reads                ? change_cell
                                    : write_cell)(walk, cell, UINT64_MAX);
    } else if (opcode == OP_SP_FALLS || opcode == OP_SP_MOVES) {
        walk->footprint.sp_check = op;
    }
    walk->has_branched |= opcode == INDEX_op_brcond_i32 || opcode == INDEX_op_brcond_i64;

    uint64_t constant = constant_result(op);
    for (unsigned i = 0; i < results; i++) {
        if (arg_temp(op->args[i])->temp_global)
            write_cell(walk, cell_of_temp(op->args[i]), UINT64_MAX);
        else
            constants[temp_idx(unicorn.tcg, arg_temp(op->args[i]))] = constant;
    }
}

/* Cells that share a bit of `dirty` go together, and those that are not replaced count as read. */
static void complete_group(Walk *walk, unsigned first, unsigned count)
{
    uint64_t bit = dirty_bits(first, UINT64_MAX);
    for (unsigned cell = first; cell < first + count; cell++) {
        if (walk->footprint.writes & bit)
            read_cell(walk, cell, UINT64_MAX);
        if (walk->footprint.reads & bit)
            add_cell(walk->footprint.cells, cell);
    }
}

Footprint footprint_of(const DecodedInstruction *instruction)
{
    Walk walk = {0};
    for (TCGOp *op = instruction->prologue; (op = next_in_instruction(instruction, op));)
        visit(&walk, op);
    complete_group(&walk, CELL_V, 4);
    if (!engine_is_64_bit()) {
        complete_group(&walk, CELL_GE, 2);
        return walk.footprint;
    }
    for (uint64_t left = (walk.footprint.reads | walk.footprint.writes) >> 32; left;
         left &= left - 1)
        complete_group(&walk, FIRST_VECTOR_CELL + 2 * (unsigned)ctz64(left), 2);
    return walk.footprint;
}
