/* Walks a block's TCG operations, an instruction at a time, and lifts its control flow. */
#include "core/engine/lift/lift.h"

#include "core/engine/lift/lifter.h"

#include "core/base/containers.h"
#include "core/engine/ir/inspect.h"

enum {
    /* More than any one TCG operation or shortcut needs. */
    NODES_IN_RESERVE = 256
};

Lifter lifter;

static struct {
    GuestAddr key;
    bool value;
} * avoided;

void lift_avoid(GuestAddr pc)
{
    hmput(avoided, pc, true);
}

void lift_avoid_nothing(void)
{
    hmfree(avoided);
}

Ref lift_refuse(void)
{
    lifter.refused = true;
    return ir_constant(0);
}

static void reset_exit(void)
{
    lifter.pc = lifter.thumb = 0;
    lifter.it_state = 0;
}

void lift_exit(ExitKind kind, int64_t detail)
{
    commit_flags();
    if (!lifter.pc) {
        lift_refuse();
        return;
    }
    Ref key = lifter.pc;
    if (!engine_is_64_bit())
        key =
            ir_binary(IR_OR, false, key, lifter.thumb ?: ir_constant(lifter.instruction->key & 1));
    if (is_constant(key) ? !target_is_key((GuestAddr)node(key)->imm) : lifter.it_state != 0)
        lift_refuse();
    if (lifter.it_state)
        key = ir_with_constant(IR_OR, true, key, (CodeKey)lifter.it_state << KEY_IT_SHIFT);
    ir_add((Node){IR_EXIT, kind, .a = key, .imm = detail});
    lifter.exited = true;
    reset_exit();
}

/* The first exit is the jump itself; a second is for when its condition fails. */
static void lift_jump(void)
{
    Flow flow = lifter.exited ? FLOW_JUMP : lifter.block->flow;
    lift_exit(flow == FLOW_CALL     ? EXIT_CALL
              : flow == FLOW_RETURN ? EXIT_RETURN
                                    : EXIT_JUMP,
              (int64_t)decoded_next_address(lifter.instruction));
}

static unsigned label_number(TCGArg argument)
{
    unsigned number = arg_label(argument)->id;
    return number < MAX_LABELS ? number : (lift_refuse(), 0);
}

static void lift_branch(Ref condition, TCGArg label)
{
    unsigned number = label_number(label);
    commit_flags();
    ir_add((Node){IR_BRANCH, .a = condition, .imm = number});
    ir_add((Node){.op = IR_NOTHING}); /* where a trace may put a label */
    lifter.after_branch = true;
}

static void lift_label(TCGArg label)
{
    unsigned number = label_number(label);
    if (lifter.predicate) {
        lifter.predicate = 0;
        return;
    }
    commit_flags();
    ir_add((Node){IR_LABEL, .imm = number});
    values_clear();
}

/* Whether all that a branch skips is arithmetic on plain registers, best done without a branch. */
static bool skips_only_arithmetic(const TCGOp *branch)
{
    for (const TCGOp *op = QTAILQ_NEXT(branch, link); op; op = QTAILQ_NEXT(op, link)) {
        if (op->opc == INDEX_op_set_label)
            return op->args[0] == branch->args[3];
        if ((unsigned)op->opc == OP_COUNT)
            continue;
        if (op->opc >= NB_OPS || op->opc == INDEX_op_call || op_result_count(op) == 0 ||
            unicorn.tcg->tcg_op_defs[op->opc].flags & (TCG_OPF_SIDE_EFFECTS | TCG_OPF_VECTOR))
            return false;
        for (unsigned i = 0; i < op_result_count(op); i++) {
            if (arg_temp(op->args[i])->temp_global && !is_plain_register(op->args[i]))
                return false;
        }
    }
    return false;
}

static void lift_conditional_branch(const TCGOp *op)
{
    Ref condition = lift_comparison(op->args[2], op->opc == INDEX_op_brcond_i64, op->args);
    if (node(condition)->op == IR_CONDITION && skips_only_arithmetic(op))
        lifter.predicate = ir_condition(node(condition)->kind ^ 1);
    else
        lift_branch(condition, op->args[3]);
}

_Static_assert((int)FLAGS_SUBTRACT_CARRY == ARITHMETIC_SUBTRACT_CARRY, "they are numbered alike");

static void lift_flags(const TCGOp *op)
{
    FlagsOperation operation = (FlagsOperation)op->args[3];
    bool wide = op->args[4];
    Ref left = value_of(op->args[1]);
    Ref right = value_of(op->args[2]);
    if (!wide) {
        left = ir_ignoring_high_half(left);
        right = ir_ignoring_high_half(right);
    }
    commit_flags();
    if (operation == FLAGS_LOGIC) {
        ir_add((Node){IR_TEST, SET_ALL, .wide = wide, .a = left});
        return;
    }
    bool carries = operation == FLAGS_ADD_CARRY || operation == FLAGS_SUBTRACT_CARRY;
    assign(op->args[0], ir_add((Node){IR_ARITHMETIC, (uint8_t)operation, .wide = wide, .a = left,
                                      .b = right, .reads = carries ? SET_C : 0}));
}

static void lift_sp_move(Ref sp)
{
    require_restartable();
    check_bits(sp, engine_is_64_bit() ? 15 : 3);
    check_bits(sp, odd_sp_bits() & ~(uint64_t)15);
    check_new_sp(sp);
    ir_add((Node){IR_SP_MOVES, .a = sp});
    lifter.sp_was_used = true;
}

static void lift_guard(const TCGOp *op)
{
    require_restartable();
    Ref fails = ir_compare(NOT_EQUAL, true, value_of(op->args[0]), ir_constant(0));
    ir_add((Node){IR_GUARD, .a = fails, .imm = (int64_t)op->args[1]});
}

static void lift_count(TCGArg count)
{
    const Ref amount =
        lifter.predicate ? ir_select(true, lifter.predicate, ir_constant(1), ir_constant(0)) : 0;
    ir_add((Node){IR_COUNT, .a = amount, .imm = (int64_t)count});
}

/* Only an access through the mask or the table can have a tag, which a probe is not to see. */
static Ref accessed_address(TCGArg argument)
{
    const Ref address = value_of(argument);
    return lifter.checked_base.window >= WINDOW_MASKED
               ? ir_with_constant(IR_AND, true, address, GUEST_RANGE)
               : address;
}

void lift_op(const TCGOp *op)
{
    switch ((unsigned)op->opc) {
    case INDEX_op_goto_tb:
    case INDEX_op_discard:
        return;
    case INDEX_op_exit_tb:
    case INDEX_op_goto_ptr:
        return lift_jump();
    case INDEX_op_br:
        return lift_branch(0, op->args[0]);
    case INDEX_op_brcond_i32:
    case INDEX_op_brcond_i64:
        return lift_conditional_branch(op);
    case INDEX_op_set_label:
        return lift_label(op->args[0]);
    case INDEX_op_call:
    case INDEX_op_mb:
        return lift_call(op);
    case OP_FLAGS:
        return lift_flags(op);
    case OP_CONDITION:
        commit_flags();
        return assign(op->args[0], ir_condition((unsigned)op->args[1]));
    case OP_FILL:
        return lift_fill(value_of(op->args[0]), op->args[1], op->args[2]);
    case OP_DEFINEDNESS:
        return assign(op->args[0], definedness_of(value_of(op->args[1])));
    case OP_SP_FALLS:
        require_restartable();
        ir_add((Node){IR_SP_FALLS, .imm = (int64_t)op->args[0]});
        lifter.sp_was_used = true;
        return;
    case OP_ACCESSED:
        ir_add((Node){IR_ACCESSED, .kind = ((const AccessCall *)op->args[1])->size == 0,
                      .a = accessed_address(op->args[0]), .imm = (int64_t)op->args[1]});
        return;
    case OP_GUARD:
        return lift_guard(op);
    case OP_COUNT:
        return lift_count(op->args[0]);
    case OP_SP_MOVES:
        return lift_sp_move(value_of(op->args[0]));
    default:
        if (!lift_integer_op(op) && !lift_state_op(op) && !lift_vector_op(op))
            lift_refuse();
    }
}

/* The operations that follow an instruction's own are the block's exit, if it is the last. */
static bool ends_instruction(const TCGOp *op)
{
    return !op || op->opc == INDEX_op_insn_start;
}

static bool is_nearly_full(void)
{
    return ir.count > MAX_NODES - 2 * NODES_IN_RESERVE;
}

static bool lift_instruction(const DecodedInstruction *instruction)
{
    bool last = instruction == &lifter.block->instructions[lifter.block->count - 1];
    lifter.instruction = instruction;
    lifter.loads = lifter.stores = 0;
    lifter.after_branch = false;
    const bool is_avoided = hmlenu(avoided) && hmgeti(avoided, key_pc(instruction->key)) >= 0;
    ir.can_be_saved &= !is_avoided;
    lifter.refused = is_avoided || is_nearly_full();
    values_clear();
    lifter.first_node = ir_add((Node){IR_INSTRUCTION, .imm = (int64_t)instruction->key});
    if (last && lifter.block->flow == FLOW_CALL)
        ir_add((Node){.op = IR_CHECK_CALL_DEPTH});

    /* With short vectors on, a VFP instruction is several. */
    ir.needs_fp_mode |= !engine_is_64_bit() && (instruction->encoding & 0x0f000e10) == 0x0e000a00;

    const TCGOp *op = instruction->start;
    while (op != instruction->prologue && !lifter.refused)
        lift_op(op = QTAILQ_NEXT(op, link));
    op = QTAILQ_NEXT(op, link);
    if (!lifter.refused && lift_from_encoding(instruction))
        op = QTAILQ_NEXT(instruction->end, link);
    for (; !ends_instruction(op) && !lifter.refused; op = QTAILQ_NEXT(op, link)) {
        lift_op(op);
        lifter.refused |= is_nearly_full();
    }
    commit_flags();
    return !lifter.refused;
}

void lift_start(void)
{
    ir_reset();
    ir.can_be_saved = true;
    values_start_block();
    lifter.entry_registers = NULL;
}

unsigned lift_decoded(const DecodedBlock *decoded)
{
    ir.can_be_saved &= decoded->can_be_saved;
    lifter.block = decoded;
    lifter.exited = false;
    lifter.predicate = 0;
    reset_exit();
    lifter.first_node_of_block = ir.count;
    Ref count = ir_add((Node){.op = IR_COUNT, .kind = COUNT_OF_BLOCK});
    unsigned lifted = 0;
    for (; lifted < decoded->count; lifted++) {
        const DecodedInstruction *instruction = &decoded->instructions[lifted];
        if (!lift_instruction(instruction)) {
            ir.count = lifter.first_node;
            ir_add((Node){IR_EXIT, EXIT_JUMP, .a = ir_constant(instruction->key)});
            break;
        }
    }
    node(count)->imm = probe_entry(decoded, lifted);
    if (!node(count)->imm && !ir.instructions)
        node(count)->op = IR_NOTHING;
    ir.instructions += lifted;
    return lifted;
}

void lift_finish(void)
{
    if (ir.needs_fp_mode)
        ir_find_float_bounds();
    ir_find_liveness();
    if (engine.debugging)
        ir_inspect();
}

static BlockEnd end_of_block(void)
{
    for (const Node *n = node(lifter.first_node); n < node(ir.count); n++) {
        if (n->op == IR_EXIT && (n->kind != EXIT_JUMP || !is_constant(n->a)))
            return n->kind == EXIT_CALL ? ENDS_IN_CALL : ENDS_ELSEWHERE;
    }
    return ENDS_DIRECTLY;
}

bool lift_block(CodeKey key, const uint64_t *registers, Block *block, Fault *fault)
{
    TranslationBlock tb = {0};
    const DecodedBlock *decoded =
        decode_block(key, MAX_BLOCK_INSTRUCTIONS, DECODE_NATIVE, &tb, fault);
    if (!decoded)
        return false;
    decoded_block_describe(decoded, key, block);
    lift_start();
    lifter.entry_registers = registers;
    ir.callbacks = decoded->instructions[0].probes.callbacks;
    block->instructions = (uint8_t)lift_decoded(decoded);
    block->end = (uint8_t)end_of_block();
    block->has_callbacks = ir.callbacks;
    block->use = lifter.block_use;
    lift_finish();
    return true;
}
