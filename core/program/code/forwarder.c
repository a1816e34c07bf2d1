/*
 * Recognises functions that only call another. A forwarder is one jump, perhaps after a landing
 * pad. Debian 13's static C++ library for AArch64 is built without optimisation, so there it is one
 * call in a frame that only spills the arguments.
 */
#include "core/program/code/forwarder.h"

static bool is_a64_hint(const Instruction *instruction)
{
    return instruction->isa == ISA_A64 && (instruction->encoding & 0xfffff01f) == 0xd503201f;
}

/* It saves or restores a register on the stack, or sets the frame pointer. */
static bool only_keeps_frame(const Effect *effect)
{
    const unsigned a64_frame_pointer = 29;
    return effect->rn == REG_SP && (effect->operation == OP_LOAD || effect->operation == OP_STORE ||
                                    effect->rd == a64_frame_pointer);
}

Forwarder forwarder_at(InstructionSet isa, GuestAddr address, Bytes code)
{
    GuestAddr callee = 0;
    bool has_frame = false;
    Instruction instruction;
    for (size_t at = 0;
         at < min_u64(code.size, LARGEST_FORWARDER) &&
         instruction_from_bytes(isa, address + at, code.data + at, code.size - at, &instruction);) {
        at += instruction.size;
        const Effect effect = instruction_effect(&instruction);
        if (is_a64_hint(&instruction))
            continue;
        if (effect.conditional)
            break;
        if (effect.control == CONTROL_JUMP && !has_frame)
            return (Forwarder){effect.target, at};
        if (effect.control == CONTROL_RETURN)
            return (Forwarder){callee, at};
        if (effect.control == CONTROL_CALL && has_frame && !callee && effect.target)
            callee = effect.target;
        else if (isa == ISA_A64 && (effect.sp_change || only_keeps_frame(&effect)))
            has_frame = true;
        else
            break;
    }
    return (Forwarder){0};
}
