/* Makes nodes, simplifying as it goes. */
#pragma once

#include "core/engine/ir/ir.h"

void ir_reset(void);

/* The flags that computing this operand will read, which is done only when it is needed. */
static inline FlagSet lazy_reads(Ref operand)
{
    return operand && is_pure(node(operand)) ? node(operand)->reads : 0;
}

/* Appends a node as it is. `ones` of 0 stands for any bits that its width allows. */
static inline __attribute__((always_inline)) Ref ir_add(Node n)
{
    /* Inline, so that the node is built in place: a copy would stall on its many small fields. */
    Ref ref = ir.count++;
    Node *added = node(ref);
    *added = n;
    added->target = NO_TARGET;
    if (!n.ones && n.op != IR_CONSTANT)
        added->ones = width_mask(n.wide);
    added->reads |= lazy_reads(n.a) | lazy_reads(n.b) | lazy_reads(n.c);
    return ref;
}

static inline Ref ir_constant(uint64_t value)
{
    return ir_add((Node){IR_CONSTANT, .wide = true, .imm = (int64_t)value, .ones = value});
}

Ref ir_vector_constant(uint64_t low, uint64_t high);
Ref ir_sum(bool wide, Ref a, Ref b);
Ref ir_binary(IrOp op, bool wide, Ref a, Ref b);
Ref ir_unary(IrOp op, bool wide, Ref a);
Ref ir_signed_binary(IrOp op, bool wide, Ref a, Ref b);
Ref ir_extend(bool wide, Ref a, unsigned size);
Ref ir_compare(Relation relation, bool wide, Ref a, Ref b);
Ref ir_condition(unsigned condition);
Ref ir_select(bool wide, Ref condition, Ref if_true, Ref if_false);

/* For an operation that reads only the low half of `a`. */
Ref ir_ignoring_high_half(Ref a);

static inline Ref ir_with_constant(IrOp op, bool wide, Ref a, uint64_t value)
{
    return ir_binary(op, wide, a, ir_constant(value));
}

static inline Ref ir_low_half(Ref a)
{
    return node(a)->ones <= UINT32_MAX ? a : ir_with_constant(IR_AND, true, a, UINT32_MAX);
}

static inline Ref ir_bit_field(bool wide, Ref a, unsigned position, unsigned length)
{
    return ir_with_constant(IR_AND, wide, ir_with_constant(IR_SHIFT_RIGHT, wide, a, position),
                            UINT64_MAX >> (64 - length));
}
