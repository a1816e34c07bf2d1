/* How to get from a function's registers to its caller's, whichever table says it. */
#pragma once

#include "core/arch/registers.h"

/* Core registers have their own numbers, so SP is 13 or 31. */
enum {
    COLUMN_ARM_SP = 13,
    COLUMN_ARM_PC = 15,
    COLUMN_A64_SP = 31,
    COLUMN_A64_PC = 32,
    COLUMN_D8, /* to d15: the floating-point registers that a function must preserve */
    COLUMN_COUNT = COLUMN_D8 + 8,
};

static inline unsigned sp_column(Arch arch)
{
    return arch == ARCH_ARM ? COLUMN_ARM_SP : COLUMN_A64_SP;
}

typedef enum RuleKind {
    RULE_SAME,
    RULE_UNDEFINED,
    RULE_AT_OFFSET, /* from the CFA */
    RULE_IS_OFFSET,
    RULE_IN_REGISTER, /* plus `offset` */
    RULE_AT_EXPRESSION,
    RULE_IS_EXPRESSION,
} RuleKind;

typedef struct Rule {
    RuleKind kind;
    unsigned column;
    int64_t offset; /* or the expression's size */
    const uint8_t *expression;
} Rule;

/* The CFA, or canonical frame address, is what SP was at the call. */
typedef struct UnwindRow {
    GuestAddr start, end;
    Rule cfa;
    Rule registers[COLUMN_COUNT];
    unsigned return_column;
    bool signal_frame;
} UnwindRow;

typedef struct RuleText {
    char text[40];
} RuleText;

/* "sp", "x19", "d8". */
RuleText column_text(Arch arch, unsigned column);

/* "sp+16", "[CFA-8]", "x19". */
RuleText rule_text(Arch arch, const Rule *rule, unsigned column);
