/*
 * Builds and simplifies IR nodes. TCG does AArch64's 32-bit work in 64 bits between two
 * truncations, and builds addresses a step at a time. The rules here turn both back into the single
 * host instructions that they are. Each is an identity of arithmetic, given the bits that `ones`
 * says a value can have.
 */
#include "core/engine/ir/build.h"

Ir ir;

void ir_reset(void)
{
    ir.count = 1;
    ir.instructions = 0;
    ir.callbacks = 0;
    ir.needs_fp_mode = false;
}

Ref ir_vector_constant(uint64_t low, uint64_t high)
{
    ir.vector_constants[ir.count] = (VectorConstant){low, high};
    return ir_add((Node){IR_VECTOR_CONSTANT, .size = high ? 16 : 8, .wide = true, .imm = ir.count});
}

static uint64_t constant_of(Ref ref)
{
    return (uint64_t)node(ref)->imm;
}

static int64_t as_signed(uint64_t value, bool wide)
{
    return wide ? (int64_t)value : (int32_t)value;
}

static uint64_t ones_of(Ref ref, bool wide)
{
    return node(ref)->ones & width_mask(wide);
}

static bool is_low_half(Ref ref)
{
    const Node *n = node(ref);
    return n->op == IR_AND && is_constant(n->b) && constant_of(n->b) == UINT32_MAX;
}

Ref ir_ignoring_high_half(Ref a)
{
    return is_low_half(a) || (node(a)->op == IR_EXTEND && node(a)->size == 4) ? node(a)->a : a;
}

static Ref operand(Ref a, bool wide)
{
    return wide ? a : ir_ignoring_high_half(a);
}

/* `a` as the result of an operation of this width. */
static Ref result(Ref a, bool wide)
{
    return wide ? a : ir_low_half(a);
}

static uint64_t ones_of_sum(const Node *sum)
{
    uint64_t all = node(sum->a)->ones | node(sum->b)->ones << sum->shift | (uint64_t)sum->imm;
    if (!all)
        return 1;
    /* Three terms carry into at most two more bits. */
    int spare = __builtin_clzll(all) - 2;
    if (sum->shift && node(sum->b)->ones >> (64 - sum->shift))
        spare = 0;
    return UINT64_MAX << __builtin_ctzll(all) & UINT64_MAX >> (spare > 0 ? spare : 0);
}

static Ref add_sum(Node sum)
{
    if (!sum.b && !sum.imm)
        return result(sum.a, sum.wide);
    sum.ones = (ones_of_sum(&sum) & width_mask(sum.wide)) ?: 1;
    return ir_add(sum);
}

/* `a` as the terms of a sum, so that more can join them. */
static Node terms_of(Ref a, bool wide)
{
    const Node *n = node(a);
    if (n->op == IR_SUM && (n->wide || !wide))
        return (Node){IR_SUM,
                      .wide = wide,
                      .a = operand(n->a, wide),
                      .b = operand(n->b, wide),
                      .shift = n->shift,
                      .imm = n->imm};
    return (Node){IR_SUM, .wide = wide, .a = a};
}

static bool is_scaled(Ref a, bool wide)
{
    const Node *n = node(a);
    return n->op == IR_SHIFT_LEFT && (n->wide || !wide) && is_constant(n->b) &&
           constant_of(n->b) <= 3;
}

Ref ir_sum(bool wide, Ref a, Ref b)
{
    a = operand(a, wide);
    b = operand(b, wide);
    if (is_constant(a) && is_constant(b))
        return ir_constant((constant_of(a) + constant_of(b)) & width_mask(wide));
    if (is_constant(a) || (is_scaled(a, wide) && !is_constant(b) && !is_scaled(b, wide)))
        return ir_sum(wide, b, a);

    Node sum = terms_of(a, wide);
    if (is_constant(b)) {
        int64_t total = as_signed((uint64_t)sum.imm + constant_of(b), wide);
        if (total == (int32_t)total) {
            sum.imm = total;
            return add_sum(sum);
        }
    }
    if (sum.b)
        sum = (Node){IR_SUM, .wide = wide, .a = a};
    sum.b = is_scaled(b, wide) ? operand(node(b)->a, wide) : b;
    sum.shift = is_scaled(b, wide) ? (uint8_t)constant_of(node(b)->b) : 0;
    return add_sum(sum);
}

static uint64_t evaluate(IrOp op, bool wide, uint64_t a, uint64_t b)
{
    unsigned bits = wide ? 64 : 32;
    a &= width_mask(wide);
    unsigned count = b % bits;
    switch (op) {
    case IR_SUBTRACT:
        return a - b;
    case IR_MULTIPLY:
        return a * b;
    case IR_AND:
        return a & b;
    case IR_AND_NOT:
        return a & ~b;
    case IR_OR:
        return a | b;
    case IR_XOR:
        return a ^ b;
    case IR_SHIFT_LEFT:
        return a << count;
    case IR_SHIFT_RIGHT:
        return a >> count;
    case IR_SHIFT_SIGNED:
        return (uint64_t)(as_signed(a, wide) >> count);
    default:
        return a >> count | a << (bits - count) % bits;
    }
}

static uint64_t ones_of_binary(IrOp op, bool wide, Ref a, Ref b)
{
    uint64_t left = ones_of(a, wide);
    uint64_t right = ones_of(b, wide);
    if (op == IR_AND)
        return left & right;
    if (op == IR_OR || op == IR_XOR)
        return left | right;
    if (op == IR_AND_NOT)
        return left;
    if (is_shift(op) && is_constant(b))
        return evaluate(op, wide, left, right);
    return UINT64_MAX;
}

/* The same operation in 32 bits, if that gives the low half of `a`; otherwise 0. */
static Ref narrowed(Ref a)
{
    const Node n = *node(a);
    bool small_count = is_shift(n.op) && node(n.b)->ones < 32;
    bool from_32_bits = node(n.a)->op == IR_EXTEND && node(n.a)->size == 4;
    if (n.op == IR_SUM)
        return add_sum(terms_of(a, false));
    if (n.op == IR_SUBTRACT || n.op == IR_MULTIPLY || (n.op >= IR_AND && n.op <= IR_XOR) ||
        (n.op == IR_SHIFT_LEFT && small_count) ||
        (n.op == IR_SHIFT_SIGNED && small_count && from_32_bits))
        return ir_binary(n.op, false, n.a, n.b);
    if (n.op == IR_NOT || n.op == IR_NEGATE)
        return ir_unary(n.op, false, n.a);
    if (n.op == IR_EXTEND)
        return n.size == 4 ? ir_low_half(n.a) : ir_extend(false, n.a, n.size);
    if (n.op == IR_SELECT)
        return ir_select(false, n.a, n.b, n.c);
    return 0;
}

static Ref and_constant(bool wide, Ref a, uint64_t mask)
{
    const Node n = *node(a);
    if (!(n.ones & ~mask))
        return a;
    if (n.op == IR_AND && is_constant(n.b))
        return ir_with_constant(IR_AND, wide, n.a, mask & constant_of(n.b) & n.ones);
    if (mask == UINT32_MAX && n.wide) {
        Ref narrow = narrowed(a);
        if (narrow)
            return narrow;
    }
    return 0;
}

/* The rules for a constant right operand. 0 if none applies. */
static Ref with_constant(IrOp op, bool wide, Ref a, uint64_t value)
{
    if (is_constant(a) && op != IR_MULTIPLY_HIGH && op != IR_DIVIDE)
        return ir_constant(evaluate(op, wide, constant_of(a), value) & width_mask(wide));
    if (op == IR_SUBTRACT)
        return ir_sum(wide, a, ir_constant(-value));
    if (op == IR_AND_NOT)
        return ir_with_constant(IR_AND, wide, a, ~value);
    if (op == IR_AND)
        return and_constant(wide, a, value);
    if (op == IR_XOR && value == width_mask(wide))
        return ir_unary(IR_NOT, wide, a);
    /* The bits that are about to be set need not be cleared first. */
    const Node inner = *node(a);
    if (op == IR_OR && inner.op == IR_AND && is_constant(inner.b) && !wide &&
        (uint32_t)(constant_of(inner.b) | value) == UINT32_MAX)
        return ir_with_constant(IR_OR, false, inner.a, value);
    if (value == 0 && (op == IR_OR || op == IR_XOR || is_shift(op)))
        return result(a, wide);
    return 0;
}

/* The two parts of one value, as `bx` takes its target apart. 0 if they are not. */
static Ref rejoined(bool wide, const Node *left, const Node *right)
{
    if (left->op != IR_AND || right->op != IR_AND || left->a != right->a || !is_constant(left->b) ||
        !is_constant(right->b))
        return 0;
    return ir_with_constant(IR_AND, wide, left->a, constant_of(left->b) | constant_of(right->b));
}

/* `a` without a last mask, if that keeps all of these bits. */
static Ref unmasked(Ref a, uint64_t bits)
{
    const Node *n = node(a);
    return n->op == IR_AND && is_constant(n->b) && !(bits & ~constant_of(n->b)) ? n->a : a;
}

/*
 * ARM shifts by a register's low byte, and TCG first replaces the value by 0 if that is over 31.
 * Clearing as many low bits as the byte says does the same. 0 if this is no such shift.
 */
static Ref shifted_by_byte(IrOp op, Ref a, Ref count)
{
    const Node select = *node(a);
    const Node test = *node(select.a);
    if (select.op != IR_SELECT || !is_constant(select.b) || constant_of(select.b) != 0 ||
        test.op != IR_COMPARE || test.kind != ABOVE || !is_constant(test.b) ||
        constant_of(test.b) != 31 || node(test.a)->ones > UINT8_MAX ||
        unmasked(test.a, 31) != unmasked(count, 31))
        return 0;
    const Ref cleared = ir_unary(IR_LOW_ONES, false, unmasked(test.a, UINT8_MAX));
    return op == IR_SHIFT_LEFT
               ? ir_binary(IR_AND_NOT, false, ir_binary(op, false, select.c, count), cleared)
               : ir_binary(op, false, ir_binary(IR_AND_NOT, false, select.c, cleared), count);
}

static Ref simplified(IrOp op, bool wide, Ref a, Ref b)
{
    if (is_constant(b))
        return with_constant(op, wide, a, constant_of(b));
    if (op == IR_SUBTRACT && is_constant(a) && constant_of(a) == 0)
        return ir_unary(IR_NEGATE, wide, b);
    if (op == IR_AND && node(b)->op == IR_NOT && node(b)->wide >= wide)
        return ir_binary(IR_AND_NOT, wide, a, node(b)->a);
    if ((op == IR_SHIFT_LEFT || op == IR_SHIFT_RIGHT) && !wide)
        return shifted_by_byte(op, a, b);
    return op == IR_OR ? rejoined(wide, node(a), node(b)) : 0;
}

/* This is settled now, since what a later check shows of `a` does not hold before that check. */
static bool loses_nothing(IrOp op, bool wide, Ref a, Ref b)
{
    if ((op != IR_SHIFT_LEFT && op != IR_SHIFT_RIGHT) || !is_constant(b))
        return false;
    const uint64_t all = width_mask(wide);
    const uint64_t count = constant_of(b) & (wide ? 63 : 31);
    return !(ones_of(a, wide) & ~(op == IR_SHIFT_LEFT ? all >> count : all << count));
}

Ref ir_binary(IrOp op, bool wide, Ref a, Ref b)
{
    bool commutes = op == IR_MULTIPLY || op == IR_AND || op == IR_OR || op == IR_XOR;
    if (commutes && is_constant(a) && !is_constant(b))
        return ir_binary(op, wide, b, a);
    unsigned last_bit = wide ? 63 : 31;
    if (is_constant(b)) {
        uint64_t value = constant_of(b) & (is_shift(op) ? last_bit : width_mask(wide));
        b = value == constant_of(b) ? b : ir_constant(value);
    }
    /* These give the same in 32 bits when their operands fit there. */
    bool fits =
        node(a)->ones <= UINT32_MAX && node(b)->ones <= (op == IR_SHIFT_RIGHT ? 31 : UINT32_MAX);
    if (wide && fits && (op == IR_SHIFT_RIGHT || op == IR_DIVIDE || op == IR_OR || op == IR_XOR))
        return ir_binary(op, false, a, b);

    Ref simple = simplified(op, wide, a, b);
    if (simple)
        return simple;
    uint64_t ones = ones_of_binary(op, wide, a, b) & width_mask(wide);
    if (!ones)
        return ir_constant(0);
    if (is_shift(op) && node(b)->op == IR_AND && is_constant(node(b)->b) &&
        constant_of(node(b)->b) == last_bit)
        b = node(b)->a;
    if ((op == IR_AND || op == IR_AND_NOT) && ones <= UINT32_MAX)
        wide = false;
    return ir_add((Node){op, loses_nothing(op, wide, a, b) ? SHIFT_LOSES_NOTHING : 0, .wide = wide,
                         .a = operand(a, wide), .b = operand(b, wide), .ones = ones});
}

Ref ir_signed_binary(IrOp op, bool wide, Ref a, Ref b)
{
    return ir_add(
        (Node){op, .wide = wide, .is_signed = true, .a = operand(a, wide), .b = operand(b, wide)});
}

Ref ir_unary(IrOp op, bool wide, Ref a)
{
    if (is_constant(a) && (op == IR_NOT || op == IR_NEGATE))
        return ir_constant((~constant_of(a) + (op == IR_NEGATE)) & width_mask(wide));
    return ir_add(
        (Node){op, .wide = wide, .a = operand(a, wide), .ones = op == IR_LEADING_ZEROS ? 127 : 0});
}

Ref ir_extend(bool wide, Ref a, unsigned size)
{
    if (node(a)->ones <= size_mask(size) >> 1)
        return a;
    if (is_constant(a)) {
        unsigned unused = 64 - 8 * size;
        return ir_constant((uint64_t)((int64_t)(constant_of(a) << unused) >> unused) &
                           width_mask(wide));
    }
    return ir_add(
        (Node){IR_EXTEND, .size = (uint8_t)size, .wide = wide, .a = ir_ignoring_high_half(a)});
}

Ref ir_condition(unsigned condition)
{
    return ir_add(
        (Node){IR_CONDITION, (uint8_t)condition, .reads = condition_reads(condition), .ones = 1});
}

Ref ir_compare(Relation relation, bool wide, Ref a, Ref b)
{
    const Node left = *node(a);
    bool equality = relation == EQUAL || relation == NOT_EQUAL;
    if (equality && is_constant(a) && is_constant(b)) {
        bool equal = !((constant_of(a) ^ constant_of(b)) & width_mask(wide));
        return ir_constant(equal == (relation == EQUAL));
    }
    if (equality && is_constant(b) && constant_of(b) == 0 && left.ones == 1) {
        if (relation == NOT_EQUAL)
            return a;
        if (left.op == IR_CONDITION)
            return ir_condition(left.kind ^ 1);
        if (left.op == IR_COMPARE)
            return ir_compare(left.kind ^ 1, left.wide, left.a, left.b);
    }
    if (relation == ABOVE && is_constant(b) && left.ones <= (constant_of(b) & width_mask(wide)))
        return ir_constant(0);
    if (relation < LESS && (left.ones | node(b)->ones) <= UINT32_MAX)
        wide = false;
    return ir_add((Node){IR_COMPARE, relation, .wide = wide, .a = operand(a, wide),
                         .b = operand(b, wide), .ones = 1});
}

Ref ir_select(bool wide, Ref condition, Ref if_true, Ref if_false)
{
    if (is_constant(condition))
        return result(constant_of(condition) ? if_true : if_false, wide);
    uint64_t ones = ones_of(if_true, wide) | ones_of(if_false, wide);
    if (!ones)
        return ir_constant(0);
    return ir_add((Node){IR_SELECT, .wide = wide, .a = condition, .b = operand(if_true, wide),
                         .c = operand(if_false, wide), .ones = ones});
}
