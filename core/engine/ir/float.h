/* Floating-point operations that the host can do, with Unicorn's for the cases where it differs. */
#pragma once

#include "core/base/base.h"

typedef enum FloatKind {
    FLOAT_ADD,
    FLOAT_SUBTRACT,
    FLOAT_MULTIPLY,
    FLOAT_DIVIDE,
    FLOAT_SQUARE_ROOT,
    FLOAT_MULTIPLY_ADD, /* a * b + c, rounded once */
    FLOAT_COMPARE,      /* gives NZCV in bits 28 to 31 */
    FLOAT_MINIMUM,
    FLOAT_MAXIMUM,
    FLOAT_MINIMUM_NUMBER, /* these two prefer a number to a quiet NaN */
    FLOAT_MAXIMUM_NUMBER,
    FLOAT_EQUAL, /* these three give all ones or zero */
    FLOAT_NOT_LESS,
    FLOAT_GREATER,
    FLOAT_ROUND, /* to a whole number */
    FLOAT_RESIZE,
    FLOAT_FROM_INTEGER,
    FLOAT_TO_INTEGER, /* towards zero, unless the operation has a `rounding` */
    FLOAT_KIND_COUNT,
} FloatKind;

/* A rounding that an instruction names. The middle four are in the order of AArch64's field. */
typedef enum FloatRounding {
    ROUNDS_AS_USUAL,
    ROUNDS_TO_NEAREST,
    ROUNDS_UP,
    ROUNDS_DOWN,
    ROUNDS_TO_ZERO,
    ROUNDS_TIES_AWAY,
} FloatRounding;

typedef struct FloatOperation {
    const void *helper; /* Unicorn's, for one lane */
    FloatKind kind;
    uint8_t operand_size, result_size;
    bool is_unsigned; /* the integer of a conversion */
    bool takes_scale; /* the helper has a count of fraction bits after its operand */
    bool takes_cpu;   /* the helper takes the CPU in place of a status */
    FloatRounding rounding;
} FloatOperation;

/* Bits of an IR_FLOAT's `kind`. */
enum {
    FLOAT_STANDARD = 1, /* 32-bit NEON's fixed mode rather than FPSCR's */
    FLOAT_FLUSHES = 2,  /* tiny numbers count as zero */
    /* ir_find_float_bounds adds the rest. */
    FLOAT_LEAVES = 4,        /* a tiny operand refuses the instruction */
    FLOAT_FIRST_IS_SAFE = 8, /* it needs no test; the next two bits are for the other operands */
};

/* An operand counts as tiny below two to this power, unless it is zero. */
int float_tested_exponent(const FloatOperation *operation, bool leaves);
/* Call it before ir_find_liveness. */
void ir_find_float_bounds(void);
/* For an instruction that has met a tiny operand. Where there is one, there are usually many. */
void float_stop_leaving_at(uint64_t pc);

/* One lane, exactly as the guest's core would do it, exceptions included. */
uint64_t float_exactly(const FloatOperation *operation, bool standard, const uint64_t operands[3]);
