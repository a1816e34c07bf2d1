/* TCG's integer operations. */
#include "core/engine/lift/lifter.h"

typedef struct IntegerOp {
    Ref (*lift)(const struct IntegerOp *row, const TCGArg *args);
    bool wide;
    unsigned detail; /* an IrOp, a size in bytes, or whether it is signed */
} IntegerOp;

Ref lift_comparison(TCGArg condition, bool wide, const TCGArg *operands)
{
    static const Relation relations[] = {
        [TCG_COND_EQ] = EQUAL,    [TCG_COND_NE] = NOT_EQUAL,   [TCG_COND_LT] = LESS,
        [TCG_COND_GE] = NOT_LESS, [TCG_COND_LE] = NOT_GREATER, [TCG_COND_GT] = GREATER,
        [TCG_COND_LTU] = BELOW,   [TCG_COND_GEU] = NOT_BELOW,  [TCG_COND_LEU] = NOT_ABOVE,
        [TCG_COND_GTU] = ABOVE,
    };
    Ref left = value_of(operands[0]);
    return ir_compare(relations[condition], wide, left, value_of(operands[1]));
}

static Ref move(const IntegerOp *row, const TCGArg *args)
{
    (void)row;
    return value_of(args[1]);
}

static Ref constant(const IntegerOp *row, const TCGArg *args)
{
    return ir_constant(args[1] & width_mask(row->wide));
}

static Ref binary(const IntegerOp *row, const TCGArg *args)
{
    Ref left = value_of(args[1]);
    Ref right = value_of(args[2]);
    return row->detail == IR_SUM ? ir_sum(row->wide, left, right)
                                 : ir_binary(row->detail, row->wide, left, right);
}

static Ref unary(const IntegerOp *row, const TCGArg *args)
{
    return ir_unary(row->detail, row->wide, value_of(args[1]));
}

static Ref rotate_left(const IntegerOp *row, const TCGArg *args)
{
    return ir_binary(IR_ROTATE_RIGHT, row->wide, value_of(args[1]),
                     ir_unary(IR_NEGATE, false, value_of(args[2])));
}

static Ref zero_extend(const IntegerOp *row, const TCGArg *args)
{
    return ir_with_constant(IR_AND, true, value_of(args[1]), size_mask(row->detail));
}

static Ref sign_extend(const IntegerOp *row, const TCGArg *args)
{
    return ir_extend(row->wide, value_of(args[1]), row->detail);
}

static Ref high_half(Ref value)
{
    return ir_with_constant(IR_SHIFT_RIGHT, true, value, 32);
}

static Ref take_high_half(const IntegerOp *row, const TCGArg *args)
{
    (void)row;
    return high_half(value_of(args[1]));
}

static Ref swap_bytes(const IntegerOp *row, const TCGArg *args)
{
    Ref swapped = ir_unary(IR_SWAP_BYTES, row->detail == 8, value_of(args[1]));
    return ir_with_constant(IR_SHIFT_RIGHT, true, swapped, row->detail == 2 ? 16 : 0);
}

static Ref leading_zeros(const IntegerOp *row, const TCGArg *args)
{
    Ref if_zero = value_of(args[2]);
    if (!is_constant(if_zero) || node(if_zero)->imm != (row->wide ? 64 : 32))
        return lift_refuse();
    return ir_unary(IR_LEADING_ZEROS, row->wide, value_of(args[1]));
}

static Ref set_condition(const IntegerOp *row, const TCGArg *args)
{
    return lift_comparison(args[3], row->wide, args + 1);
}

static Ref move_if(const IntegerOp *row, const TCGArg *args)
{
    Ref condition = lift_comparison(args[5], row->wide, args + 1);
    Ref if_true = value_of(args[3]);
    return ir_select(row->wide, condition, if_true, value_of(args[4]));
}

static Ref extract(const IntegerOp *row, const TCGArg *args)
{
    return ir_bit_field(row->wide, value_of(args[1]), (unsigned)args[2], (unsigned)args[3]);
}

static Ref extract_signed(const IntegerOp *row, const TCGArg *args)
{
    unsigned bits = row->wide ? 64 : 32;
    Ref raised =
        ir_with_constant(IR_SHIFT_LEFT, row->wide, value_of(args[1]), bits - args[2] - args[3]);
    return ir_with_constant(IR_SHIFT_SIGNED, row->wide, raised, bits - args[3]);
}

static Ref extract_from_pair(const IntegerOp *row, const TCGArg *args)
{
    Ref low = ir_with_constant(IR_SHIFT_RIGHT, row->wide, value_of(args[1]), args[3]);
    return ir_binary(IR_OR, row->wide, low,
                     ir_with_constant(IR_SHIFT_LEFT, row->wide, value_of(args[2]), -args[3]));
}

static Ref deposit(const IntegerOp *row, const TCGArg *args)
{
    uint64_t mask = UINT64_MAX >> (64 - args[4]);
    Ref kept = ir_with_constant(IR_AND, row->wide, value_of(args[1]), ~(mask << args[3]));
    Ref field = ir_with_constant(IR_AND, row->wide, value_of(args[2]), mask);
    return ir_binary(IR_OR, row->wide, kept,
                     ir_with_constant(IR_SHIFT_LEFT, row->wide, field, args[3]));
}

/* These have two results. They assign the second, after reading all of their operands. */

static Ref split(Ref value, const TCGArg *args)
{
    /* Not ir_low_half, which would do the operation again in 32 bits. */
    Ref low = ir_add((Node){IR_AND, .a = value, .b = ir_constant(UINT32_MAX)});
    assign(args[1], high_half(value));
    return low;
}

static Ref multiply_long(const IntegerOp *row, const TCGArg *args)
{
    Ref left = value_of(args[2]);
    Ref right = value_of(args[3]);
    if (row->wide) {
        assign(args[1], row->detail ? ir_signed_binary(IR_MULTIPLY_HIGH, true, left, right)
                                    : ir_binary(IR_MULTIPLY_HIGH, true, left, right));
    } else if (row->detail) {
        left = ir_extend(true, left, 4);
        right = ir_extend(true, right, 4);
    }
    Ref product = ir_binary(IR_MULTIPLY, true, left, right);
    return row->wide ? product : split(product, args);
}

static Ref join(const TCGArg *halves)
{
    Ref low = value_of(halves[0]);
    Ref high = value_of(halves[1]);
    const Node *whole = node(high);
    if (whole->op == IR_SHIFT_RIGHT && whole->wide && node(whole->b)->imm == 32 &&
        is_constant(whole->b) && ir_ignoring_high_half(low) == whole->a)
        return whole->a;
    return ir_binary(IR_OR, true, low, ir_with_constant(IR_SHIFT_LEFT, true, high, 32));
}

static Ref add_pairs(const IntegerOp *row, const TCGArg *args)
{
    (void)row;
    Ref left = join(args + 2);
    return split(ir_sum(true, left, join(args + 4)), args);
}

#define BOTH(name, function, detail)                                                               \
    [INDEX_op_##name##_i32] = {function, false, detail},                                           \
    [INDEX_op_##name##_i64] = {function, true, detail}

static const IntegerOp integer_ops[NB_OPS] = {
    BOTH(mov, move, 0),
    BOTH(movi, constant, 0),
    BOTH(add, binary, IR_SUM),
    BOTH(sub, binary, IR_SUBTRACT),
    BOTH(mul, binary, IR_MULTIPLY),
    BOTH(and, binary, IR_AND),
    BOTH(andc, binary, IR_AND_NOT),
    BOTH(or, binary, IR_OR),
    BOTH(xor, binary, IR_XOR),
    BOTH(shl, binary, IR_SHIFT_LEFT),
    BOTH(shr, binary, IR_SHIFT_RIGHT),
    BOTH(sar, binary, IR_SHIFT_SIGNED),
    BOTH(rotr, binary, IR_ROTATE_RIGHT),
    BOTH(rotl, rotate_left, 0),
    BOTH(not, unary, IR_NOT),
    BOTH(neg, unary, IR_NEGATE),
    BOTH(clz, leading_zeros, 0),
    BOTH(ext8u, zero_extend, 1),
    BOTH(ext16u, zero_extend, 2),
    BOTH(ext8s, sign_extend, 1),
    BOTH(ext16s, sign_extend, 2),
    BOTH(bswap16, swap_bytes, 2),
    BOTH(bswap32, swap_bytes, 4),
    BOTH(setcond, set_condition, 0),
    BOTH(movcond, move_if, 0),
    BOTH(extract, extract, 0),
    BOTH(sextract, extract_signed, 0),
    BOTH(extract2, extract_from_pair, 0),
    BOTH(deposit, deposit, 0),
    BOTH(mulu2, multiply_long, false),
    BOTH(muls2, multiply_long, true),
    [INDEX_op_add2_i32] = {add_pairs, false, 0},
    [INDEX_op_bswap64_i64] = {swap_bytes, true, 8},
    [INDEX_op_ext32u_i64] = {zero_extend, true, 4},
    [INDEX_op_ext32s_i64] = {sign_extend, true, 4},
    [INDEX_op_ext_i32_i64] = {sign_extend, true, 4},
    [INDEX_op_extu_i32_i64] = {move, true, 0},
    [INDEX_op_extrl_i64_i32] = {zero_extend, true, 4},
    [INDEX_op_extrh_i64_i32] = {take_high_half, true, 0},
};

bool lift_integer_op(const TCGOp *op)
{
    const IntegerOp *row = &integer_ops[op->opc];
    if (!row->lift)
        return false;
    Ref value = row->lift(row, op->args);
    /* TCG takes the low half of a 64-bit temporary by a plain 32-bit move. */
    assign(op->args[0], op->opc == INDEX_op_mov_i32 ? ir_low_half(value) : value);
    return true;
}
