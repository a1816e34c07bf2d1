/*
 * Emulates the privileged instructions of start-up code. The program runs in user mode, but
 * picolibc's start-up code expects a core that has just been reset. It turns on the floating-point
 * unit, the caches and a flat page table, and sets the exception vectors and the thread pointer.
 * Only the last changes anything here.
 */
#include "hle/semihosting/privileged.h"

#include "core/arch/system_registers.h"

#include <string.h>

typedef struct KeptRegister {
    char name[12];
    uint8_t after_reset;
} KeptRegister;

/* Each reads as it was last written. ID_MMFR0 says that there is no MMU, and CurrentEL says EL1. */
static const KeptRegister kept[] = {
    {"SCTLR", 0},     {"ACTLR", 0},     {"CPACR", 0},    {"FPEXC", 0},     {"VBAR", 0},
    {"TTBR0", 0},     {"TTBCR", 0},     {"DACR", 0},     {"MPIDR", 0},     {"ID_MMFR0", 0},
    {"SCTLR_EL1", 0}, {"CPACR_EL1", 0}, {"VBAR_EL1", 0}, {"TTBR0_EL1", 0}, {"TCR_EL1", 0},
    {"MAIR_EL1", 0},  {"DAIF", 0},      {"DAIFSet", 0},  {"DAIFClr", 0},   {"SPSel", 0},
    {"CurrentEL", 4},
};

_Static_assert(COUNT_OF(kept) <= MAX_SYSTEM_REGISTERS, "each has a place for its value");

/* NULL for the zero register, and for SP and PC, which start-up code does not use here. */
static uint64_t *operand(Semihost *semihost, const Instruction *instruction)
{
    const unsigned arm_sp = 13, arm_pc = 15, a64_zero = 31;
    const bool is_a64 = instruction->isa == ISA_A64;
    const unsigned number = is_a64 ? instruction->encoding & 31 : instruction->encoding >> 12 & 15;
    const bool is_special = is_a64 ? number == a64_zero : number == arm_sp || number == arm_pc;
    return is_special ? NULL : &semihost->thread->regs.r[number];
}

bool privileged_emulate(Semihost *semihost, const Instruction *instruction)
{
    SystemAccess access;
    if (!system_access_decode(instruction->isa, instruction->encoding, &access) ||
        !access.purpose || access.user == USER_ALLOWED ||
        access.needs & ~semihost->machine->target.cpu->features)
        return false;
    /* There is no cache or TLB to maintain, and no interrupt to wait for. */
    if (access.operation)
        return true;
    uint64_t *value = operand(semihost, instruction);
    if (value && strcmp(access.name, "TPIDRURO") == 0) {
        semihost->thread->regs.tls = *value;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (strcmp(access.name, kept[i].name) != 0)
            continue;
        if (access.write)
            semihost->system_registers[i] = value ? *value : 0;
        else if (value)
            *value = semihost->system_registers[i] | kept[i].after_reset;
        return true;
    }
    return false;
}
