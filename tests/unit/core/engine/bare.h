/* The engine alone, with no machine: memory as in rig.h, a shadow stack, and hooks that allow all.
 */
#pragma once

#include "core/engine/engine.h"
#include "tests/unit/core/engine/rig.h"

typedef struct Bare {
    GuestMemory *memory;
    Registers regs;
    uint64_t instructions;
    /* For the test to set. */
    void (*translating)(const Instruction *instruction, Probes *probes);
    void (*accessed)(Access access, GuestAddr address, unsigned size);
} Bare;

extern Bare bare;

/* `aids` is the value for FAULTLINE_ENGINE. */
void bare_start(InstructionSet isa, bool portable, const char *aids, const void *code, size_t size);
Stop bare_run(uint64_t budget);
void bare_end(void);
