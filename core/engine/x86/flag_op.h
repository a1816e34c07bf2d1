/*
 * Lazy flags, kept as the addition or subtraction that set them. Most flags are never read once
 * their branch is taken, but a fault must still find them exact. Keeping the operands costs no code
 * while they are in their registers, and afterwards less than storing four flags would.
 */
#pragma once

#include "core/engine/ir/ir.h"

/* Bits of a flag operation's `kind`. */
enum {
    FLAG_OP_WIDE = 1,
    FLAG_OP_ADDS = 2,
    FLAG_OP_FROM_RESULT = 4, /* the result has replaced the left operand */
    FLAG_OP_KIND_BITS = 3,
};

/* An operand is a guest register, or one of these. */
enum {
    OPERAND_SAVED = GUEST_REGISTERS, /* in its place in `native.flag_operands` */
    OPERAND_CONSTANT,
};

typedef struct FlagOp {
    int32_t constant;
    uint8_t operands[2];
    uint8_t kind;
    FlagSet flags; /* that it still gives */
} FlagOp;

/*
 * Between blocks, a byte of `native.flags` is 0, 1 or a tag. A tag is a flag operation whose
 * operands are saved, except that the right one may be a small constant. Its lowest bit is clear.
 */
enum {
    TAG_CONSTANTS = 14,
    TAG_OPERAND_SHIFT = 1 + FLAG_OP_KIND_BITS,
};

static inline bool fits_in_tag(const FlagOp *flag_op, unsigned operand)
{
    return operand == 1 && flag_op->operands[1] == OPERAND_CONSTANT &&
           (uint32_t)flag_op->constant < TAG_CONSTANTS;
}

static inline unsigned flag_op_tag(const FlagOp *flag_op)
{
    unsigned right = fits_in_tag(flag_op, 1) ? (unsigned)flag_op->constant : TAG_CONSTANTS;
    return (right + 1) << TAG_OPERAND_SHIFT | (unsigned)flag_op->kind << 1;
}

static inline FlagOp flag_op_of_tag(unsigned tag)
{
    unsigned right = (tag >> TAG_OPERAND_SHIFT) - 1;
    return (FlagOp){(int32_t)right,
                    {OPERAND_SAVED, right == TAG_CONSTANTS ? OPERAND_SAVED : OPERAND_CONSTANT},
                    tag >> 1 & ((1 << FLAG_OP_KIND_BITS) - 1),
                    SET_ALL};
}

/* The tag that all of `native.flags` hold now, or 0. */
unsigned flag_op_current_tag(void);
/* From the guest's state in `native`. */
FlagSet flag_op_value(const FlagOp *flag_op);
/* Turns each tag in `native.flags` into 0 or 1. It changes no vector register. */
void flag_op_resolve_tags(void);
