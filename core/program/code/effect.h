/*
 * The little that analysis without running needs to know of an instruction: where it goes, and
 * how it moves SP, constants and addresses about.
 */
#pragma once

#include "core/arch/classify.h"
#include "core/arch/instruction.h"

/* In every instruction set. Reading the PC shows as REG_NONE plus an immediate. */
enum {
    REG_SP = 31,
    REG_NONE, /* reads as 0 */
    REG_COUNT,
};

typedef enum Control {
    CONTROL_NEXT,
    CONTROL_JUMP,
    CONTROL_CALL,
    CONTROL_RETURN,
} Control;

/* The operand is rn + rm + immediate. */
typedef enum Operation {
    OP_OTHER,    /* rd, if there is one, gets something unknown */
    OP_ADD,      /* rd = operand */
    OP_SUBTRACT, /* rd = rn - rm */
    OP_ALIGN,    /* rd = rn, with low bits cleared */
    OP_INSERT,   /* the immediate replaces 16 bits of rd, from bit `size` up */
    OP_LOAD,     /* `size` bytes at the operand, into rd */
    OP_STORE,
    OP_COMPARE, /* rn with rm */
} Operation;

typedef struct Effect {
    Control control;
    Operation operation;
    uint8_t rd, rn, rm, size;
    bool conditional;
    bool saves_link;   /* stores the link register on the stack */
    uint8_t it_length; /* how many of the next instructions it makes conditional */
    int32_t sp_change; /* by pushing, popping or write-back */
    int64_t immediate;
    GuestAddr target; /* with the Thumb bit; 0 if a register gives it */
} Effect;

/* These report every change of PC as CONTROL_JUMP. Use instruction_effect. */
Effect arm_effect(uint32_t encoding, GuestAddr address);
Effect thumb_effect(uint32_t encoding, GuestAddr address);
Effect a64_effect(uint32_t encoding, GuestAddr address);

/* Which jumps are calls and returns is decided by encoding_flow, as it is in a run. */
static inline Effect instruction_effect(const Instruction *instruction)
{
    static const Control controls[] = {
        [FLOW_JUMP] = CONTROL_JUMP, [FLOW_CALL] = CONTROL_CALL, [FLOW_RETURN] = CONTROL_RETURN};
    const InstructionSet isa = instruction->isa;
    Effect effect = (isa == ISA_A64   ? a64_effect
                     : isa == ISA_ARM ? arm_effect
                                      : thumb_effect)(instruction->encoding, instruction->address);
    if (effect.control == CONTROL_JUMP)
        effect.control = controls[encoding_flow(isa, instruction->encoding, 0)];
    return effect;
}

/* Whether the instruction after it is not reached from it. */
static inline bool effect_ends_block(const Effect *effect)
{
    return (effect->control == CONTROL_JUMP || effect->control == CONTROL_RETURN) &&
           !effect->conditional;
}

static inline bool effect_loads_literal(const Effect *effect)
{
    return effect->operation == OP_LOAD && effect->rn == REG_NONE && effect->rm == REG_NONE;
}

/* The register that `bx` or `br` jumps to, or REG_NONE for any other instruction. */
static inline unsigned branch_register(const Instruction *instruction)
{
    const uint32_t encoding = instruction->encoding;
    if (instruction->isa == ISA_A64)
        return (encoding & 0xfe000000) == 0xd6000000 ? encoding >> 5 & 31 : REG_NONE;
    const bool is_arm = instruction->isa == ISA_ARM;
    const bool is_branch =
        is_arm ? (encoding & 0x0fffffd0) == 0x012fff10 : (encoding & 0xffffff07) == 0x4700;
    const unsigned number = (is_arm ? encoding : encoding >> 3) & 15;
    return is_branch && number != 13 && number != 15 ? number : REG_NONE;
}

/* These two know a 32-bit helper by its first four bytes. */

/* Before Thumb-2, a `switch` calls a helper that reads the table behind the call. */
static inline bool starts_switch_helper(uint32_t bytes)
{
    return (bytes & ~1U) == 0x4671b402;
}

/* Compilers treat a call to it, or to __aeabi_read_tp, as an instruction that needs no frame. */
static inline bool starts_inline_helper(uint32_t bytes)
{
    return starts_switch_helper(bytes) || bytes == 0xe3e00a0f || bytes == 0xee1d0f70 ||
           bytes == 0x0f70ee1d;
}

/* For the decoders. */

static inline uint32_t bits_of(uint32_t encoding, unsigned high, unsigned low)
{
    return encoding >> low & ((2U << (high - low)) - 1);
}

static inline Effect effect_of(Operation operation, unsigned rd, unsigned rn, unsigned rm,
                               int64_t immediate, unsigned size)
{
    return (Effect){
        .operation = operation, .rd = rd, .rn = rn, .rm = rm, .size = size, .immediate = immediate};
}

static inline Effect effect_writing(unsigned rd)
{
    return effect_of(OP_OTHER, rd, REG_NONE, REG_NONE, 0, 0);
}

static inline Effect effect_jumping(GuestAddr target, bool conditional)
{
    Effect effect = effect_writing(REG_NONE);
    effect.control = CONTROL_JUMP;
    effect.target = target;
    effect.conditional = conditional;
    return effect;
}
