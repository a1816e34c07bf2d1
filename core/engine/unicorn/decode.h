/* Guest code into TCG operations, by Unicorn's decoder, with what we know of each instruction. */
#pragma once

#include "core/engine/unicorn/internals.h"

#include "core/arch/classify.h"
#include "core/arch/instruction.h"
#include "core/engine/shared/blocks.h"

/* Operations of ours, numbered after TCG's. */
enum {
    /* The amount; it comes before anything that the instruction changes. */
    OP_SP_FALLS = NB_OPS,
    /* The new SP; it comes just before the write. */
    OP_SP_MOVES,
    /* An address, and the AccessCall that is to hear of it. */
    OP_ACCESSED,
    /* A CountId, to which it adds one. */
    OP_COUNT,
    /* A value, and the Guard that fails if it is not 0. */
    OP_GUARD,
    /* For DECODE_NATIVE only. A host address, a size of 16 or more, and a word to fill it with. */
    OP_FILL,
    /*
     * For DECODE_NATIVE only. The result, two operands, a FlagsOperation, and whether it is wide.
     */
    OP_FLAGS,
    /* For DECODE_NATIVE only. The result, 0 or 1, and an ARM condition code. */
    OP_CONDITION,
    /* For DECODE_NATIVE only. The result, and the address whose definedness lies there. */
    OP_DEFINEDNESS,
};

typedef enum DecodePurpose {
    DECODE_NATIVE,
    DECODE_PORTABLE,
    DECODE_TO_READ,     /* nothing will run: no page is marked and no hook is asked */
    DECODE_TO_EVALUATE, /* the same, but with OP_FLAGS and OP_CONDITION */
} DecodePurpose;

typedef struct DecodedInstruction {
    CodeKey key;
    uint32_t encoding;
    uint8_t size;
    uint8_t loads, stores;
    bool is_replaced; /* see replacements.h */
    AccessForm form;
    Probes probes;
    TCGOp *start;    /* its insn_start */
    TCGOp *prologue; /* the last of the operations that a probe has put first, or `start` */
    TCGOp *end;      /* its last operation; NULL if it jumps or traps */
} DecodedInstruction;

/* An instruction that has callbacks always starts a block. */
typedef struct DecodedBlock {
    DecodedInstruction instructions[MAX_BLOCK_INSTRUCTIONS];
    unsigned count;
    unsigned size;     /* in bytes */
    Flow flow;         /* of the last instruction */
    bool compared;     /* its page can change unseen */
    bool can_be_saved; /* see shared/saved_pages.h */
    const uint8_t *bytes;
    GuestAddr likely_next; /* or 0 */
    bool counts_as_taken;  /* the count at its entry also stands for its last jump being taken */
    /* For `rewrite_block`: what it knows at the start and at the end. A trace hands that on. */
    uint64_t known_before, known_after;
} DecodedBlock;

/*
 * Leaves the operations in unicorn.tcg. The result lasts until the next call, and is NULL, with
 * `fault` filled in, if the first instruction cannot be fetched.
 */
const DecodedBlock *decode_block(CodeKey key, unsigned limit, DecodePurpose purpose,
                                 TranslationBlock *tb, Fault *fault);
/* The same for each part of a trace in turn. It usually goes on at `next`, unless that is 0. */
const DecodedBlock *decode_for_trace(CodeKey key, bool is_first, GuestAddr next,
                                     TranslationBlock *tb);

/* Fills in what the cache needs to know of a block. */
void decoded_block_describe(const DecodedBlock *decoded, CodeKey key, Block *block);

/* The address, with its Thumb bit, that follows an instruction. */
static inline GuestAddr decoded_next_address(const DecodedInstruction *instruction)
{
    return (key_pc(instruction->key) + instruction->size) | (instruction->key & 1);
}

static inline bool op_loads(const TCGOp *op)
{
    return op->opc == INDEX_op_qemu_ld_i32 || op->opc == INDEX_op_qemu_ld_i64;
}

static inline bool op_stores(const TCGOp *op)
{
    return op->opc == INDEX_op_qemu_st_i32 || op->opc == INDEX_op_qemu_st_i64;
}

/* How many of an operation's arguments are results, and how many operands follow them. */
unsigned op_result_count(const TCGOp *op);
unsigned op_operand_count(const TCGOp *op);
bool op_calls(const TCGOp *op, const void *helper);

/* TCG's own record of a helper, which it keeps to itself. */
typedef struct HelperInfo {
    const void *function;
    const char *name;
    unsigned flags, size_mask;
} HelperInfo;

static inline const HelperInfo *helper_info(const void *helper)
{
    return g_hash_table_lookup(unicorn.tcg->helper_table, helper);
}

/* TCG emits only at the end. This moves what it emitted after `mark` to before `place`. */
void move_ops_before(TCGOp *mark, TCGOp *place);

/*
 * Adds the checks of alignment and SP to the instruction just decoded. True if it may leave SP
 * with any of odd_sp_bits.
 */
bool instrument(DecodedInstruction *instruction);

/* probes.c: what both generators add for an instruction's probes. */
void probes_start_block(void);
/* How many bytes a helper for an atomic instruction reads and writes, or 0 for any other. */
unsigned atomic_helper_size(const TCGOp *call, TCGArg *address);
/* Comes first. The portable path calls back for each access that native code would test inline. */
void probe_checks(DecodedInstruction *instruction, bool is_portable);
void probe_accesses(const DecodedInstruction *instruction);
void probe_function_entry(DecodedInstruction *instruction);
/*
 * Once the block's exits are there. `jumps` tells a branch from an instruction that ends a block.
 */
void probe_exits(DecodedBlock *block, bool jumps);
/* What a generator adds one to, on entering the block's first `length` instructions; or 0. */
CountId probe_entry(const DecodedBlock *block, unsigned length);

/* inline_tests.c: comes after all other probes. */
void probe_inline_tests(DecodedBlock *block);

/* feedback.c: counts, in a fuzzer's map, which way the block's last instruction goes. */
void feedback_on_branch(const DecodedBlock *block, TCGOp *const *exits, size_t count);
/* Marks there how many bytes of two operands differ. */
void feedback_on_comparison(const DecodedInstruction *instruction, bool negated, bool wide,
                            TCGArg left, TCGArg right);
