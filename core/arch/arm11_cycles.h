/*
 * How many cycles an ARM11 and its VFP11 spend on an instruction, by the tables in Arm's technical
 * reference manuals. It leaves out cache misses, mispredicted branches and waits for results.
 */
#pragma once

#include "core/arch/instruction.h"

/* If its condition fails, an instruction takes one cycle instead. */
unsigned arm11_cycles(const Instruction *instruction);
