/*
 * NEON instructions that Unicorn does a lane at a time, lifted whole. The two instruction sets
 * have their own tables, and share what the instructions do.
 */
#pragma once

#include "core/engine/lift/lifter.h"

/* An instruction's fields. One with a single source has it in `m`. */
typedef struct Simd {
    uint32_t encoding;
    unsigned d, n, m; /* on ARM, numbers of 8-byte registers */
    bool q;           /* whole vectors; or on AArch64, the upper half of the narrow one */
    Lanes lanes;      /* the narrow ones, where there are two sizes */
    unsigned count;   /* of a shift; else a lane of `m`, a table's registers, or a byte offset */
    bool by_element;
    const struct SimdRow *row;
} Simd;

/* False, having lifted nothing, leaves the instruction to TCG's operations. */
typedef bool SimdForm(const Simd *simd);

typedef enum Saturation {
    WRAPS,
    SATURATES,
    SATURATES_TO_UNSIGNED, /* from signed lanes */
} Saturation;

typedef struct SimdRow {
    uint32_t mask, bits;
    void (*decode)(Simd *simd);
    SimdForm *form; /* NULL leaves it to TCG */
    LaneOperation *operation;
    LaneOperation *accumulate; /* with the destination; optional */
    LaneShift *shift;
    unsigned detail; /* a Saturation, a FloatKind, or as the form says */
} SimdRow;

SimdForm simd_same, simd_pairwise, simd_unary, simd_compare_with_zero, simd_zero_compared_with,
    simd_long, simd_wide, simd_high_narrow, simd_narrow, simd_shift, simd_shift_long, simd_across,
    simd_across_long, simd_reverse, simd_extract, simd_table, simd_aes, simd_multiply_polynomial;
SimdForm simd_doubled_product, simd_float, simd_float_unary;

typedef enum Permutation {
    UNZIP,
    TRANSPOSE,
    ZIP,
} Permutation;

/* The first or second half of the result of permuting two vectors. */
Ref simd_permuted(const Simd *simd, Permutation permutation, const Ref sources[2], bool second);

static inline unsigned field(const Simd *simd, int position, int length)
{
    return extract32(simd->encoding, position, length);
}

static inline unsigned simd_bytes(const Simd *simd)
{
    return simd->q ? 16 : 8;
}

/* What lies above `bytes` in the value is not known. */
Ref simd_read(unsigned number, unsigned bytes);
Ref simd_read_scalar(unsigned number, unsigned size);
void simd_write(unsigned number, unsigned bytes, Ref value);

/* Replaces one lane of the destination with a lane of `source`. */
void simd_insert(const Simd *simd, unsigned lane, Ref source, unsigned source_lane);

/* Loads or stores `count` registers, `stride` apart, whose lanes are interleaved in memory. */
void simd_transfer_structures(const Simd *simd, bool loads, Ref address, unsigned count,
                              unsigned stride, unsigned alignment);

bool simd_lift(const SimdRow *rows, size_t count, uint32_t encoding);
bool lift_a64_simd(uint32_t encoding);
bool lift_neon(InstructionSet isa, uint32_t encoding);

/* Both instruction sets number these alike. Each defines its own DIFFERENT and U. */
// clang-format off
#define MIXED_WIDTH_ROWS \
    {DIFFERENT(0x0), simd_long, .operation = lanes_add}, \
    {DIFFERENT(0x1), simd_wide, .operation = lanes_add}, \
    {DIFFERENT(0x2), simd_long, .operation = lanes_subtract}, \
    {DIFFERENT(0x3), simd_wide, .operation = lanes_subtract}, \
    {U(0, DIFFERENT(0x4)), simd_high_narrow, .operation = lanes_add, .shift = lanes_shift_right}, \
    {U(1, DIFFERENT(0x4)), simd_high_narrow, .operation = lanes_add, \
     .shift = lanes_rounding_shift_right}, \
    {U(0, DIFFERENT(0x6)), simd_high_narrow, .operation = lanes_subtract, \
     .shift = lanes_shift_right}, \
    {DIFFERENT(0x5), simd_long, .operation = lanes_distance, .accumulate = lanes_add}, \
    {DIFFERENT(0x7), simd_long, .operation = lanes_distance}, \
    {DIFFERENT(0x8), simd_long, .operation = lanes_multiply_widened, .accumulate = lanes_add}, \
    {DIFFERENT(0xa), simd_long, .operation = lanes_multiply_widened, .accumulate = lanes_subtract}, \
    {DIFFERENT(0xc), simd_long, .operation = lanes_multiply_widened}
// clang-format on
