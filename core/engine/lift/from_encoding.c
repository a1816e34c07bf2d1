/* Instructions that are lifted from their encoding. The decoder has already accepted them. */
#include "core/engine/lift/simd.h"

enum {
    ZERO_REGISTER = 31,
    ALWAYS = 14,
};

static Ref operand_register(unsigned number, bool wide)
{
    Ref value = number == ZERO_REGISTER ? ir_constant(0) : get_register(number);
    return wide ? value : ir_ignoring_high_half(value);
}

/*
 * Two numbers whose comparison gives these flags, in either width. To select those is much faster
 * than to select the flags. False if there are none, or none that are the same in both widths.
 */
static bool operands_giving(FlagSet flags, int64_t *left, int64_t *right)
{
    static const struct {
        FlagSet flags;
        int8_t left, right;
    } pairs[] = {
        {0, 0, -1}, {SET_C, 1, 0}, {SET_Z | SET_C, 0, 0}, {SET_N, 0, 1}, {SET_N | SET_C, -1, 0},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (pairs[i].flags == flags) {
            *left = (int64_t)pairs[i].left;
            *right = (int64_t)pairs[i].right;
            return true;
        }
    }
    return false;
}

static Ref operand_if(Ref holds, bool wide, Ref operand, int64_t otherwise)
{
    return ir_select(wide, holds, operand, ir_constant((uint64_t)otherwise & width_mask(wide)));
}

/*
 * The decoder's operations would be wrong here: they use a condition after replacing the flags,
 * as no other instruction's do, and an IR_CONDITION is evaluated where it is used.
 */
static void conditional_compare(uint32_t encoding)
{
    bool wide = encoding >> 31;
    unsigned second = extract32(encoding, 16, 5);
    unsigned condition = extract32(encoding, 12, 4);
    Ref left = operand_register(extract32(encoding, 5, 5), wide);
    Ref right = extract32(encoding, 11, 1) ? ir_constant(second) : operand_register(second, wide);
    const Arithmetic kind = extract32(encoding, 30, 1) ? ARITHMETIC_SUBTRACT : ARITHMETIC_ADD;
    Ref holds = condition < ALWAYS ? ir_condition(condition) : 0;
    int64_t other_left, other_right;
    if (holds && kind == ARITHMETIC_SUBTRACT &&
        operands_giving(encoding & SET_ALL, &other_left, &other_right)) {
        left = operand_if(holds, wide, left, other_left);
        right = operand_if(holds, wide, right, other_right);
        holds = 0;
    }
    ir_add((Node){IR_ARITHMETIC, kind, .wide = wide, .a = left, .b = right, .c = holds,
                  .imm = encoding & SET_ALL});
}

bool lift_from_encoding(const DecodedInstruction *instruction)
{
    InstructionSet isa = key_isa(instruction->key);
    if (!instruction->end || instruction->is_replaced || key_it_state(instruction->key))
        return false;
    /* Access probes are among the decoder's operations. */
    if ((instruction->probes.access_count || instruction->probes.rewrite_block) &&
        (instruction->loads || instruction->stores))
        return false;
    lift_prefetch(isa, instruction->encoding);
    if (isa != ISA_A64)
        return lift_neon(isa, instruction->encoding);
    if ((instruction->encoding & 0x3fe00410) != 0x3a400000)
        return lift_a64_simd(instruction->encoding);
    /* A fuzzer's feedback is among the decoder's operations, before they touch the flags. */
    for (const TCGOp *op = QTAILQ_NEXT(instruction->prologue, link);
         instruction->probes.feedback.entries && op->opc != (TCGOpcode)OP_FLAGS;
         op = QTAILQ_NEXT(op, link))
        lift_op(op);
    conditional_compare(instruction->encoding);
    return true;
}
