/* Finds the coprocessor or system register access that a thread is about to make. */
#pragma once

#include "core/arch/system_registers.h"
#include "core/explain/diagnose/thread_locals.h"
#include "core/memory/fetch.h"

/* False if the next instruction is no such access, or its condition fails. */
static inline bool next_system_access(Machine *machine, const GuestThread *thread,
                                      Instruction *instruction, SystemAccess *access)
{
    const Registers *regs = &thread->regs;
    return instruction_fetch(machine->memory, registers_isa(regs, machine->target.arch), regs->pc,
                             instruction) &&
           system_access_decode(instruction->isa, instruction->encoding, access) &&
           instruction_condition_holds(instruction, regs->status);
}
