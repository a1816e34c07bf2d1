/* Which registers and which memory an instruction's operations touch. */
#pragma once

#include "core/engine/definedness/shadow_registers.h"

typedef struct Footprint {
    /* As bits of `dirty`. A register that may keep some of its old value counts as read. */
    uint64_t reads, writes;
    uint64_t regs[2]; /* a bit for each that it touches */

    /* The accesses rise from the first without a gap. */
    TCGOp *first_access; /* or NULL */
    TCGArg address;
    unsigned loaded, stored; /* in bytes */
    bool may_skip_access;

    TCGOp *sp_check; /* an OP_SP_FALLS or an OP_SP_MOVES, or NULL */
} Footprint;

Footprint footprint_of(const DecodedInstruction *instruction);

/* The operation after this one within its instruction, or NULL. */
static inline TCGOp *next_in_instruction(const DecodedInstruction *instruction, const TCGOp *op)
{
    TCGOp *next = op == instruction->end ? NULL : QTAILQ_NEXT(op, link);
    return next && next->opc != INDEX_op_insn_start ? next : NULL;
}
