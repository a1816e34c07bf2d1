/* Reads one instruction from guest memory. */
#pragma once

#include "core/arch/instruction.h"
#include "core/memory/memory.h"

/* Whatever the page's permissions. False if it is not mapped. */
static inline bool instruction_fetch(GuestMemory *memory, InstructionSet isa, GuestAddr address,
                                     Instruction *instruction)
{
    uint8_t bytes[4];
    size_t size = mem_peek(memory, address, bytes, 4)   ? 4
                  : mem_peek(memory, address, bytes, 2) ? 2
                                                        : 0;
    return instruction_from_bytes(isa, address, bytes, size, instruction);
}
