/* The checks that both code generators make, added to an instruction's operations. */
#include "core/engine/unicorn/decode.h"

#define FOR_EACH_OP(op, instruction)                                                               \
    for (TCGOp *op = QTAILQ_NEXT((instruction)->start, link); op; op = QTAILQ_NEXT(op, link))

static bool is_access(const TCGOp *op)
{
    return op_loads(op) || op_stores(op);
}

static void require_alignment(TCGOp *access, unsigned alignment)
{
    MemOp memop = get_memop((TCGMemOpIdx)access->args[2]);
    unsigned bits = (unsigned)ctz32(alignment);
    if (alignment > memop_alignment(memop))
        access->args[2] = make_memop_idx((memop & ~MO_AMASK) | bits << MO_ASHIFT, 0);
}

static void mark_alignment(DecodedInstruction *instruction)
{
    AlignmentRule rule = encoding_alignment(key_isa(instruction->key), instruction->encoding,
                                            !engine_has(FEATURE_V6));
    instruction->form = rule.form;
    FOR_EACH_OP(op, instruction)
    {
        if (!is_access(op))
            continue;
        unsigned size = memop_size(get_memop((TCGMemOpIdx)op->args[2]));
        require_alignment(op, rule.first ? rule.first : (unsigned)min_u64(rule.each, size));
        rule.first = 0;
        instruction->loads += op_loads(op);
        instruction->stores += !op_loads(op);
    }
}

/* What a temporary is known to hold: a constant, or the old SP plus one. */
typedef struct Sum {
    const TCGTemp *temp;
    enum {
        UNKNOWN,
        CONSTANT,
        FROM_SP
    } kind;
    int64_t constant;
} Sum;

typedef struct Sums {
    Sum known[16];
    size_t count;
} Sums;

static Sum sum_of(const Sums *sums, TCGArg argument)
{
    for (size_t i = 0; i < sums->count; i++) {
        if (sums->known[i].temp == arg_temp(argument))
            return sums->known[i];
    }
    return (Sum){.kind = arg_temp(argument) == unicorn.sp ? FROM_SP : UNKNOWN};
}

static Sum evaluate(const Sums *sums, const TCGOp *op)
{
    if (op->opc == INDEX_op_movi_i32 || op->opc == INDEX_op_movi_i64)
        return (Sum){.kind = CONSTANT, .constant = (int64_t)op->args[1]};
    if (op->opc == INDEX_op_mov_i32 || op->opc == INDEX_op_mov_i64)
        return sum_of(sums, op->args[1]);
    bool adds = op->opc == INDEX_op_add_i32 || op->opc == INDEX_op_add_i64;
    if (!adds && op->opc != INDEX_op_sub_i32 && op->opc != INDEX_op_sub_i64)
        return (Sum){0};
    Sum left = sum_of(sums, op->args[1]);
    Sum right = sum_of(sums, op->args[2]);
    if (right.kind != CONSTANT)
        return (Sum){0};
    left.constant += adds ? right.constant : -right.constant;
    return left;
}

static void remember(Sums *sums, TCGArg argument, Sum sum)
{
    size_t i = 0;
    while (i < sums->count && sums->known[i].temp != arg_temp(argument))
        i++;
    if (i == sums->count && (sum.kind == UNKNOWN || i == COUNT_OF(sums->known)))
        return;
    sums->count += i == sums->count;
    sum.temp = arg_temp(argument);
    sums->known[i] = sum;
}

/* A push is checked before its stores, so that an overflow harms nothing. */
static void check_fall(const DecodedInstruction *instruction, const TCGOp *write, int64_t amount)
{
    FOR_EACH_OP(op, instruction)
    {
        if (op == write || is_access(op)) {
            tcg_op_insert_before(unicorn.tcg, op, (TCGOpcode)OP_SP_FALLS)->args[0] = (TCGArg)amount;
            return;
        }
    }
}

/* Sends the write through a temporary, so that the new SP can be judged before it is SP. */
static void check_move(TCGOp *write)
{
    TCGContext *tcg = unicorn.tcg;
    bool wide = engine_is_64_bit();
    /* Never freed, and a kind that the decoder does not use, so no operation shares it. */
    TCGArg moved = temp_arg(tcg_temp_new_internal(tcg, wide ? TCG_TYPE_I64 : TCG_TYPE_I32, true));
    for (unsigned i = 0; i < op_result_count(write); i++) {
        if (arg_temp(write->args[i]) == unicorn.sp)
            write->args[i] = moved;
    }
    TCGOp *check = tcg_op_insert_after(tcg, write, (TCGOpcode)OP_SP_MOVES);
    check->args[0] = moved;
    TCGOp *copy = tcg_op_insert_after(tcg, check, wide ? INDEX_op_mov_i64 : INDEX_op_mov_i32);
    copy->args[0] = temp_arg(unicorn.sp);
    copy->args[1] = moved;
}

static bool check_sp_write(const DecodedInstruction *instruction, TCGOp *write)
{
    Sums sums = {.count = 0};
    Sum result = {0};
    FOR_EACH_OP(op, instruction)
    {
        result = evaluate(&sums, op);
        if (op == write)
            break;
        for (unsigned i = 0; i < op_result_count(op); i++)
            remember(&sums, op->args[i], result);
    }
    int64_t step = engine_is_64_bit() ? 16 : 4;
    if (result.kind != FROM_SP || result.constant % step != 0) {
        check_move(write);
        return true;
    }
    if (result.constant < 0)
        check_fall(instruction, write, -result.constant);
    return false;
}

bool instrument(DecodedInstruction *instruction)
{
    bool accesses = false;
    TCGOp *sp_write = NULL;
    FOR_EACH_OP(op, instruction)
    {
        accesses |= is_access(op);
        /* A 32-bit operation on AArch64's SP writes it twice; the first is not a value of SP. */
        if ((arg_temp(op->args[0]) == unicorn.sp && op_result_count(op) > 0) ||
            (arg_temp(op->args[1]) == unicorn.sp && op_result_count(op) > 1))
            sp_write = op;
    }
    if (accesses)
        mark_alignment(instruction);
    return sp_write && check_sp_write(instruction, sp_write);
}
