/* A call chain for a 32-bit thread that nothing watched, from the return addresses it left. */
#pragma once

#include "core/machine/machine.h"

/* By unwind tables, or else by LR and the `size` bytes from SP up. The chain is marked inexact. */
CallChain stack_scan(Machine *machine, const Registers *regs, uint64_t size);
