/* One encoded instruction. */
#pragma once

#include "core/arch/registers.h"

typedef struct Instruction {
    InstructionSet isa;
    GuestAddr address;
    /* 32-bit Thumb has its first halfword in the high half; 16-bit Thumb has zero there. */
    uint32_t encoding;
    unsigned size;
} Instruction;

static inline bool thumb_is_wide(uint16_t first_halfword)
{
    return first_halfword >= 0xe800;
}

/* Coprocessor and NEON instructions are ARM's, with other top bits at most. */
static inline bool thumb_has_arm_form(uint32_t encoding, uint32_t *arm)
{
    if ((encoding & 0xef000000) == 0xef000000)
        *arm = 0xf2000000 | (encoding >> 4 & 0x01000000) | (encoding & 0xffffff);
    else if ((encoding & 0xff100000) == 0xf9000000)
        *arm = 0xf4000000 | (encoding & 0xffffff);
    else if ((encoding & 0xec000000) == 0xec000000)
        *arm = encoding;
    else
        return false;
    return true;
}

/* False if the bytes end inside the instruction. */
static inline bool instruction_from_bytes(InstructionSet isa, GuestAddr address,
                                          const uint8_t *bytes, size_t size,
                                          Instruction *instruction)
{
    if (size < 2)
        return false;
    uint32_t first = bytes[0] | (uint32_t)bytes[1] << 8;
    *instruction = (Instruction){isa, address, first, 2};
    if (isa == ISA_THUMB && !thumb_is_wide((uint16_t)first))
        return true;
    if (size < 4)
        return false;
    uint32_t second = bytes[2] | (uint32_t)bytes[3] << 8;
    instruction->encoding = isa == ISA_THUMB ? first << 16 | second : second << 16 | first;
    instruction->size = 4;
    return true;
}

/* Whether an ARM or Thumb instruction is executed, by its own condition or its IT block's. */
static inline bool instruction_condition_holds(const Instruction *instruction, uint32_t status)
{
    /* For each even condition code, a bit for each value of NZCV with which it holds. */
    static const uint16_t holds[] = {0xf0f0, 0xcccc, 0xff00, 0xaaaa, 0x0c0c, 0xaa55, 0x0a05};
    const uint32_t in_it_block = 0x06000c00;
    unsigned condition = 14;
    if (instruction->isa == ISA_ARM)
        condition = instruction->encoding >> 28;
    else if (instruction->isa == ISA_THUMB && (status & in_it_block))
        condition = status >> 12 & 15;
    return condition >= 14 || (holds[condition / 2] >> (status >> 28) & 1) != condition % 2;
}
