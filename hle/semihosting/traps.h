/* The instructions that make a semihosting call, and the files that hold them. */
#pragma once

#include "core/arch/instruction.h"
#include "core/program/elf/elf.h"

bool instruction_is_semihosting_trap(const Instruction *instruction);

/* Whether the file is a bare-metal program with a trap in its code. */
bool file_uses_semihosting(const ElfFile *elf);
/* Whether it is a bare-metal program for an M-profile core, with or without one. */
bool file_is_for_cortex_m(const ElfFile *elf);
