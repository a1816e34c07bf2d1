/* A machine with a page of code, some data and a stack, and no guest system. */
#pragma once

#include "core/machine/machine.h"

enum {
    RIG_CODE = 0x10000,
    RIG_CODE_SIZE = 0x2000,
    RIG_DATA = 0x20000,
    RIG_DATA_SIZE = 0x4000,
    RIG_STACK_TOP = 0x40000,
    RIG_STACK_SIZE = 0x1000,
};

typedef struct Rig {
    Machine *machine;
    GuestThread *thread;
    Registers *regs;
} Rig;

Rig rig_start(InstructionSet isa, const char *cpu, bool portable);
void rig_map(Rig rig, GuestAddr start, uint64_t size, Permissions permissions);
void rig_put(Rig rig, GuestAddr address, const void *bytes, size_t size);
Stop rig_run(Rig rig, uint64_t budget);
void rig_end(Rig rig);
