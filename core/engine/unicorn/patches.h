/* What Unicorn's patched files call. They include this after their own headers. */
#pragma once

struct DisasContextBase;
struct TranslatorOps;

void patched_translator_loop(const struct TranslatorOps *ops, struct DisasContextBase *base,
                             CPUState *cpu, TranslationBlock *tb, int max_instructions);

_Noreturn void patched_give_up(void);

uint64_t patched_fetch(uint64_t address, MemOp op);
uint64_t patched_load(uint64_t address, TCGMemOpIdx info, uintptr_t caller, MemOp op);
void patched_store(uint64_t address, uint64_t value, TCGMemOpIdx info, uintptr_t caller, MemOp op);
void *patched_atomic_address(uint64_t address, TCGMemOpIdx info, uintptr_t caller);

/* The second undoes the first. */
void patched_round_to_nearest(bool needed, TCGv_ptr status);
void patched_restore_rounding(TCGv_ptr status);

typedef enum FlagsOperation {
    FLAGS_ADD,
    FLAGS_ADD_CARRY,
    FLAGS_SUBTRACT,
    FLAGS_SUBTRACT_CARRY,
    FLAGS_LOGIC, /* N and Z from the first operand; C and V clear */
} FlagsOperation;

/* Each is true if it has emitted one operation of ours in place of Unicorn's several. */
bool patched_flags(FlagsOperation operation, bool wide, TCGArg result, TCGArg left, TCGArg right);
bool patched_condition(int condition, TCGCond *test, TCGv_i32 *value, bool *value_is_global);

#define PATCHED_FLAGS_32(operation, result, left, right)                                           \
    patched_flags(operation, false, tcgv_i32_arg(tcg_ctx, result), tcgv_i32_arg(tcg_ctx, left),    \
                  tcgv_i32_arg(tcg_ctx, right))
#define PATCHED_FLAGS_64(operation, wide, result, left, right)                                     \
    patched_flags(operation, wide, tcgv_i64_arg(tcg_ctx, result), tcgv_i64_arg(tcg_ctx, left),     \
                  tcgv_i64_arg(tcg_ctx, right))
