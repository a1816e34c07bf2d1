/* What the code around a load or a store shows of its purpose, with or without debug info. */
#pragma once

#include "core/arch/instruction.h"
#include "core/memory/memory.h"

/* Whether the loaded value goes straight into a comparison, as a flag's or a lock's does. */
bool load_is_tested(GuestMemory *memory, const Instruction *load);
/* Whether a load is in a short loop that stores nothing, as in `while (!flag) yield();`. */
bool load_is_waited_for(GuestMemory *memory, const Instruction *load);
/* Compilers turn `c ? x : y` into a load of `x` whatever `c` is, and then choose with no branch. */
bool load_may_be_speculative(GuestMemory *memory, const Instruction *load);
/* Whether the stored register has just been set to a constant. */
bool store_is_of_constant(GuestMemory *memory, const Instruction *store);
