/* The privileged instructions of a C library's start-up code. */
#pragma once

#include "core/arch/instruction.h"
#include "hle/semihosting/state.h"

/* Does the instruction's work, except for moving the PC. False if it is not one of those. */
bool privileged_emulate(Semihost *semihost, const Instruction *instruction);
