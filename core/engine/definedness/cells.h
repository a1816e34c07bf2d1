/*
 * The registers as numbered cells of 64 bits, and where Unicorn keeps each. A cell holds what TCG's
 * operations see, so N and V are in bit 31, and Z is a word that is zero when the flag is set.
 */
#pragma once

#include "core/engine/unicorn/decode.h"

#include "core/engine/definedness.h"

enum {
    FIRST_VECTOR_CELL = 32,
    CELL_V = FIRST_VECTOR_CELL + 64,
    CELL_C,
    CELL_Z,
    CELL_N,
    CELL_GE,
    CELL_FPSCR,
    NO_CELL, /* the CPU's other state is always defined */
};

_Static_assert((int)NO_CELL == REGISTER_CELLS, "every cell has a shadow");

/* The thread that is running. Generated code tests `dirty`, which is a copy of the thread's. */
typedef struct CurrentShadows {
    uint64_t dirty;
    RegisterShadows *registers;
} CurrentShadows;

extern CurrentShadows current_shadows;

static inline unsigned sp_cell(void)
{
    return engine_is_64_bit() ? 31 : 13;
}

static inline bool is_vector_cell(unsigned cell)
{
    return cell >= FIRST_VECTOR_CELL && cell < CELL_V;
}

/* The cell that holds a byte of Unicorn's CPU. */
unsigned cell_at(size_t offset);
/* In a hook, once the thread's integer registers are up to date. */
uint64_t cell_value(unsigned cell);

/*
 * The bits of `dirty` that stand for some bits of a cell. A register has one, and so do the flags
 * together. SP has none, since it is never undefined.
 */
uint64_t dirty_bits(unsigned cell, uint64_t mask);
/* Brings the bits of `dirty` that stand for these cells, which are `bits`, up to date. */
void cells_sum_up(const uint8_t *cells, unsigned count, uint64_t bits);
/* Makes all that these bits of `dirty` stand for defined. */
void cells_define(uint64_t dirty);

/* An access to Unicorn's CPU. Its `size` is 0 if the operation is none. */
typedef struct FieldAccess {
    uint8_t size;
    bool writes, is_signed;
} FieldAccess;

FieldAccess field_access(const TCGOp *op);
