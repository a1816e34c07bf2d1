/*
 * Follows a result for a few instructions, to see whether the program uses it. Compilers convert
 * before they know that the value is in range, and interpreters convert to test for an integer.
 */
#pragma once

#include "core/arch/instruction.h"

enum {
    MOST_FOLLOWED_INSTRUCTIONS = 24,
    REGISTER_WORDS = sizeof(Registers) / 4,
};

typedef struct TaintedWords {
    bool words[REGISTER_WORDS]; /* of Registers */
    bool has_escaped;           /* into memory or the PC */
    bool is_compared;
} TaintedWords;

typedef struct Result {
    TaintedWords tainted;
    unsigned steps;
    bool may_be_range_tested; /* so a comparison is no use of it */
    bool is_computed_with, is_float_again, has_compared_floats;
} Result;

typedef enum Fate {
    FATE_OPEN,
    FATE_USED,
    FATE_DISCARDED,
} Fate;

/* For one that is at this offset in Registers. */
Result result_in(unsigned place, unsigned size);

/* Call before each later instruction. `*next` gets the address of the one after it. */
Fate result_follow(Result *result, const Registers *regs, const Instruction *instruction,
                   GuestAddr *next);
