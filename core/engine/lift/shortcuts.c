/* Instructions that are lifted from their encoding. The decoder has already accepted them. */
#include "core/engine/lift/lifter.h"

enum {
    ZERO_REGISTER = 31,
    ALWAYS = 14,
};

static Ref operand_register(unsigned number, bool wide)
{
    Ref value = number == ZERO_REGISTER ? ir_constant(0) : get_register(number);
    return wide ? value : ir_ignoring_high_half(value);
}

static void conditional_compare(uint32_t encoding)
{
    bool wide = encoding >> 31;
    unsigned second = extract32(encoding, 16, 5);
    unsigned condition = extract32(encoding, 12, 4);
    Ref left = operand_register(extract32(encoding, 5, 5), wide);
    Ref right = extract32(encoding, 11, 1) ? ir_constant(second) : operand_register(second, wide);
    ir_add((Node){IR_ARITHMETIC, extract32(encoding, 30, 1) ? ARITHMETIC_SUBTRACT : ARITHMETIC_ADD,
                  .wide = wide, .a = left, .b = right,
                  .c = condition < ALWAYS ? ir_condition(condition) : 0,
                  .imm = encoding & SET_ALL});
}

static const struct {
    InstructionSet isa;
    uint32_t mask, bits;
    void (*lift)(uint32_t encoding);
} shortcuts[] = {
    {ISA_A64, 0x3fe00410, 0x3a400000, conditional_compare},
};

bool lift_shortcut(const DecodedInstruction *instruction)
{
    InstructionSet isa = key_isa(instruction->key);
    /* A fuzzer's feedback is among the decoder's operations. */
    if (!instruction->end || key_it_state(instruction->key) || engine.coverage)
        return false;
    for (size_t i = 0; i < COUNT_OF(shortcuts); i++) {
        if ((instruction->encoding & shortcuts[i].mask) == shortcuts[i].bits &&
            shortcuts[i].isa == isa) {
            shortcuts[i].lift(instruction->encoding);
            return true;
        }
    }
    return false;
}
