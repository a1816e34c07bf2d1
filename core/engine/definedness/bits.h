/*
 * Arithmetic on values of which some bits are undefined. A bit of a result is defined only if it
 * would be the same whatever the undefined bits held. The rules for logic, sums, comparisons and
 * leading zeros also find every such bit, which word-at-a-time string code and bit-fields need.
 */
#pragma once

#include "core/base/base.h"

typedef struct Bits {
    uint64_t value;     /* as it is in this run */
    uint64_t undefined; /* a mask */
} Bits;

static inline uint64_t low_mask(unsigned width)
{
    return width < 64 ? ((uint64_t)1 << width) - 1 : UINT64_MAX;
}

static inline Bits bits_field(Bits a, unsigned position, unsigned width)
{
    return (Bits){a.value >> position & low_mask(width), a.undefined >> position & low_mask(width)};
}

/* The operands have `width` bits. Whatever the result has above those is to be ignored. */
typedef Bits BitRule(Bits a, Bits b, unsigned width);

BitRule bits_and, bits_and_not, bits_or, bits_or_not, bits_xor, bits_xor_not;
BitRule bits_add, bits_subtract, bits_multiply;
BitRule bits_shift_left, bits_shift_right, bits_shift_signed, bits_rotate_left, bits_rotate_right;
BitRule bits_minimum, bits_maximum, bits_signed_minimum, bits_signed_maximum;
/* These give all ones where they hold, as NEON does. */
BitRule bits_equal, bits_above, bits_not_below, bits_greater, bits_not_less, bits_overlap;
/* These ignore `b`. */
BitRule bits_same, bits_not, bits_negate, bits_leading_zeros, bits_swap_bytes, bits_count_ones;
/* For any other operation: one undefined bit spoils the whole result, whose value is not known. */
BitRule bits_mixed;

Bits bits_add_with_carry(Bits a, Bits b, Bits carry);
Bits bits_extend_sign(Bits a, unsigned width);
Bits bits_insert(Bits a, Bits field, unsigned position, unsigned width);
/* A value that is `actual` in this run, and might have been `other`. */
Bits bits_either(Bits actual, Bits other);
/* `condition` is 0 or else not. */
Bits bits_select(Bits condition, Bits if_true, Bits if_false);
/* Applies a rule to each lane of 64 bits. */
Bits bits_by_lane(BitRule *rule, Bits a, Bits b, unsigned lane_width);
