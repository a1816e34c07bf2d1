/* String functions that have no name: those of a stripped static program, and the loader's own. */
#pragma once

#include "core/arch/registers.h"
#include "core/memory/memory.h"

/* Whether the code around `pc` searches many bytes at once. This is slow, so keep the answer. */
bool code_searches_bytes(GuestMemory *memory, Arch arch, GuestAddr pc);
