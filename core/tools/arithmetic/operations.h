/*
 * The conversions and divisions whose results can differ, in instructions and in libgcc's helpers.
 */
#pragma once

#include "core/arch/instruction.h"
#include "core/engine/inline_tests.h"
#include "core/explain/diagnose/phrase.h"

/* The first four are numbered as AArch64 encodes them. */
typedef enum Rounding {
    ROUND_TO_EVEN,
    ROUND_UP,
    ROUND_DOWN,
    ROUND_TO_ZERO,
    ROUND_AWAY,
} Rounding;

/* Operands are given by the offset of their first byte in Registers. */
typedef struct Arithmetic {
    bool divides; /* or else it converts a float to an integer */
    bool is_signed;
    bool is_helper;     /* which takes 64 bits in a pair of registers */
    bool traps_on_zero; /* as x86 does */
    unsigned source, divisor, result;
    unsigned source_size, result_size, lanes;
    unsigned fraction_bits;
    Rounding rounding;
} Arithmetic;

bool arithmetic_of_instruction(const Instruction *instruction, Arithmetic *operation);
/* For a 32-bit function with this name. */
bool arithmetic_of_helper(const char *name, Arithmetic *operation);

/* Two tests, one of which holds whenever the results differ. They lack their callbacks. */
void arithmetic_tests(const Arithmetic *operation, RegisterTest tests[2]);

typedef struct Difference {
    unsigned lane;
    Phrase what; /* "converts -1 to ..., which gives ..." */
    const char *help;
} Difference;

/* False if both machines agree on these operands. */
bool arithmetic_differs(const Arithmetic *operation, const Registers *regs, Difference *difference);
