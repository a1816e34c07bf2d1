/*
 * Instructions that we translate ourselves, because Unicorn's decoder lacks them or gets them
 * wrong. The decoder is shown a `nop` with the same condition, and our operations take its place.
 */
#pragma once

#include "core/engine/unicorn/internals.h"

typedef struct Replacement Replacement;

/* What an emitter is asked to translate. */
typedef struct Replaced {
    const Replacement *row;
    uint32_t encoding; /* Thumb's coprocessor and NEON instructions are in their ARM form */
    DisasContextBase *base;
} Replaced;

/* A table's rows start with this, and may have more fields after it. */
struct Replacement {
    uint32_t mask, bits;
    void (*emit)(const Replaced *instruction);
};

/* Its `row` is NULL if Unicorn's decoder is to translate the instruction. */
Replaced replacement_for(InstructionSet isa, uint32_t encoding, FeatureSet needs);
/* Call once the decoder has translated the `nop`. */
void replacement_emit(Replaced *instruction, DisasContextBase *base);

/* For an emitter that has been given something that is no instruction. */
_Noreturn void replacement_refuse(void);

/* The first row that matches, or NULL. */
const Replacement *replacement_search(const void *rows, size_t count, size_t row_size,
                                      uint32_t encoding);
#define REPLACEMENT_SEARCH(rows, encoding)                                                         \
    replacement_search(rows, COUNT_OF(rows), sizeof *(rows), encoding)

/* The tables, each in the file of its name. */
const Replacement *corrections_search(InstructionSet isa, uint32_t encoding);
const Replacement *half_precision_search(uint32_t encoding);
const Replacement *pointer_auth_search(uint32_t encoding);

/* Only instructions that need one of these features call a faulty helper. */
#define FEATURES_WITH_FAULTY_HELPERS                                                               \
    (FEATURE_BIT(FEATURE_JSCVT) | FEATURE_BIT(FEATURE_FCMA) | FEATURE_BIT(FEATURE_FP16))

/* Points the calls that follow `start` at mended versions of Unicorn's faulty helpers. */
void corrections_swap_helpers(TCGOp *start);

/* Makes the instruction undefined at run time if `value` has any bit of `mask`. */
void emit_requirement(TCGv_i64 value, uint64_t mask);
/* What that calls. Our own code generator tests the bits inline instead. */
void require_clear_bits(uint64_t value, uint64_t mask);

/*
 * Lets generated code call a function of ours, which may use the vector registers and FPSCR but no
 * other guest register. Its result, if it has one, has 64 bits.
 */
void declare_helper(const void *function);
/* Calls such a function with two arguments. `result` may be NULL. */
void emit_helper_call(const void *function, TCGv_i64 result, TCGv_i64 first, TCGv_i64 second);

/* An AArch64 register by its number, where 31 means zero. A write to that one is lost. */
TCGv_i64 a64_register(unsigned number);

/* A new temporary, which lasts until scratch_free. An emitter leaves that to its caller. */
TCGv_i64 scratch_value(uint64_t initial);
void scratch_free(void);
