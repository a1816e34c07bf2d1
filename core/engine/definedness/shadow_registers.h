/*
 * Numbers the shadow registers, of 64 bits each, and says where Unicorn keeps the real ones.
 * Each covers what TCG's operations see, so N and V are in bit 31, and Z is a word that is zero
 * when the flag is set.
 */
#pragma once

#include "core/engine/unicorn/decode.h"

#include "core/engine/definedness.h"

enum {
    FIRST_VECTOR_REG = 32,
    REG_V = FIRST_VECTOR_REG + 64,
    REG_C,
    REG_Z,
    REG_N,
    REG_GE,
    REG_FPSCR,
    NO_REG, /* the CPU's other state is always defined */
};

_Static_assert((int)NO_REG == SHADOW_REGISTERS, "every reg has a shadow");

/* The thread that is running. Generated code tests `dirty`, which is a copy of the thread's. */
typedef struct CurrentShadows {
    uint64_t dirty;
    RegisterShadows *registers;
} CurrentShadows;

extern CurrentShadows current_shadows;

static inline unsigned sp_reg(void)
{
    return engine_is_64_bit() ? 31 : 13;
}

static inline bool is_vector_reg(unsigned reg)
{
    return reg >= FIRST_VECTOR_REG && reg < REG_V;
}

/* The register that holds a byte of Unicorn's CPU. */
unsigned reg_at(size_t offset);
/* In a hook, once the thread's integer registers are up to date. */
uint64_t reg_value(unsigned reg);

/*
 * The bits of `dirty` that stand for some bits of a register. A register has one, and so do the
 * flags together. SP has none, since it is never undefined.
 */
uint64_t dirty_bits(unsigned reg, uint64_t mask);
/* Brings the bits of `dirty` that stand for these registers, which are `bits`, up to date. */
void regs_sum_up(const uint8_t *regs, unsigned count, uint64_t bits);
/* Makes all that these bits of `dirty` stand for defined. */
void regs_define(uint64_t dirty);

/* An access to Unicorn's CPU. Its `size` is 0 if the operation is none. */
typedef struct FieldAccess {
    uint8_t size;
    bool writes, is_signed;
} FieldAccess;

FieldAccess field_access(const TCGOp *op);
