/* Instructions as text. The disassembler is loaded when it is first needed. */
#pragma once

#include "core/arch/instruction.h"

typedef struct Disassembly {
    char text[208]; /* "push {r4, lr}" */
    bool decoded;   /* if not, the text gives the encoding, as in ".inst 0xb8e00020" */
} Disassembly;

Disassembly disassemble(const Instruction *instruction);
