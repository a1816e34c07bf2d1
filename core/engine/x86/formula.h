/*
 * Flags as the addition or subtraction that set them. Most flags are never read once their branch
 * is taken, but a fault must still find them exact. Keeping the operands costs no code while they
 * are in their registers, and afterwards less than storing four flags would.
 */
#pragma once

#include "core/engine/ir/ir.h"

/* Bits of a formula's `kind`. */
enum {
    FORMULA_WIDE = 1,
    FORMULA_ADDS = 2,
    FORMULA_FROM_RESULT = 4, /* the result has replaced the left operand */
    FORMULA_KIND_BITS = 3,
};

/* An operand is a guest register, or one of these. */
enum {
    OPERAND_SAVED = GUEST_REGISTERS, /* in its place in `native.flag_operands` */
    OPERAND_CONSTANT,
};

typedef struct Formula {
    int32_t constant;
    uint8_t operands[2];
    uint8_t kind;
    FlagSet flags; /* that it still gives */
} Formula;

/*
 * Between blocks, a byte of `native.flags` is 0, 1 or a tag. A tag is a formula whose operands are
 * saved, except that the right one may be a small constant. Its lowest bit is clear.
 */
enum {
    TAG_CONSTANTS = 14,
    TAG_OPERAND_SHIFT = 1 + FORMULA_KIND_BITS,
};

static inline bool fits_in_tag(const Formula *formula, unsigned operand)
{
    return operand == 1 && formula->operands[1] == OPERAND_CONSTANT &&
           (uint32_t)formula->constant < TAG_CONSTANTS;
}

static inline unsigned formula_tag(const Formula *formula)
{
    unsigned right = fits_in_tag(formula, 1) ? (unsigned)formula->constant : TAG_CONSTANTS;
    return (right + 1) << TAG_OPERAND_SHIFT | (unsigned)formula->kind << 1;
}

static inline Formula formula_of_tag(unsigned tag)
{
    unsigned right = (tag >> TAG_OPERAND_SHIFT) - 1;
    return (Formula){(int32_t)right,
                     {OPERAND_SAVED, right == TAG_CONSTANTS ? OPERAND_SAVED : OPERAND_CONSTANT},
                     tag >> 1 & ((1 << FORMULA_KIND_BITS) - 1),
                     SET_ALL};
}

/* The tag that all of `native.flags` hold now, or 0. */
unsigned formula_current_tag(void);
/* From the guest's state in `native`. */
FlagSet formula_value(const Formula *formula);
/* Turns each tag in `native.flags` into 0 or 1. It changes no vector register. */
void formula_resolve_tags(void);
