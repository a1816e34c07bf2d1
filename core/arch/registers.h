/* The user-mode state of one thread, for either instruction width. */
#pragma once

#include "core/base/base.h"

typedef enum Arch {
    ARCH_ARM,
    ARCH_AARCH64,
} Arch;

typedef enum InstructionSet {
    ISA_ARM,
    ISA_THUMB,
    ISA_A64,
} InstructionSet;

enum {
    ARM_LR = 14,
    A64_LR = 30,
    CPSR_THUMB = 1 << 5,
    CPSR_BIG_ENDIAN = 1 << 9,
    FPSCR_VECTOR_MODE = 0x00370000, /* length and stride */
    CPSR_USER_MODE = 0x10,
    PSTATE_BRANCH_TYPE_SHIFT = 10,
    PSTATE_BRANCH_TYPE = 3 << PSTATE_BRANCH_TYPE_SHIFT,
    /* Where pointer authentication keeps a signature. */
    A64_SIGNATURE_SHIFT = 48,
    A64_SIGNATURE_BITS = 7,
};

#define A64_SIGNATURE_MASK ((((uint64_t)1 << A64_SIGNATURE_BITS) - 1) << A64_SIGNATURE_SHIFT)

/* The values of PSTATE.BTYPE, which is set here only after a branch that missed a landing pad. */
typedef enum BranchType {
    BRANCH_NONE,
    BRANCH_THROUGH_VENEER, /* `br` with x16 or x17, or from a page that is not guarded */
    BRANCH_CALL,
    BRANCH_JUMP,
} BranchType;

typedef struct Registers {
    /* r0-r12 and r14, or x0-x30. SP and PC have their own fields in both widths. */
    uint64_t r[31];
    GuestAddr sp;
    GuestAddr pc;      /* never has the Thumb bit */
    uint64_t tls;      /* TPIDRURO, or TPIDR_EL0 */
    uint64_t tls_user; /* TPIDRURW */
    uint32_t status;   /* CPSR or PSTATE; bits that user mode cannot set are ignored */
    uint32_t fpscr;    /* on AArch64, FPSR | FPCR */
    /* ARM: d0-d31 are the first 32. AArch64: vN is [2N] (low half) and [2N + 1]. */
    uint64_t vector[64];
} Registers;

static inline unsigned arch_word_size(Arch arch)
{
    return arch == ARCH_AARCH64 ? 8 : 4;
}

static inline unsigned arch_link_register(Arch arch)
{
    return arch == ARCH_AARCH64 ? A64_LR : ARM_LR;
}

static inline InstructionSet registers_isa(const Registers *regs, Arch arch)
{
    if (arch == ARCH_AARCH64)
        return ISA_A64;
    return regs->status & CPSR_THUMB ? ISA_THUMB : ISA_ARM;
}

/* For AArch64 only. */
static inline BranchType registers_branch_type(const Registers *regs)
{
    return (BranchType)((regs->status & PSTATE_BRANCH_TYPE) >> PSTATE_BRANCH_TYPE_SHIFT);
}

/* An AArch64 core ignores the top byte of a user address. 32-bit addresses come back unchanged. */
static inline GuestAddr without_tag(uint64_t address)
{
    return address >> 55 & 1 ? address : address << 8 >> 8;
}

/* A saved return address as the place that it names. 32-bit addresses come back unchanged. */
static inline GuestAddr without_signature(GuestAddr address)
{
    return address >> 55 & 1 ? address : address & ~A64_SIGNATURE_MASK;
}

/* Jumps as BX does: on ARM, bit 0 of `target` selects Thumb, and any IT block ends. */
static inline void registers_jump(Registers *regs, Arch arch, GuestAddr target)
{
    const uint32_t it_bits = 0x0600fc00;
    if (arch == ARCH_ARM) {
        regs->status = (regs->status & ~(it_bits | CPSR_THUMB)) | (target & 1 ? CPSR_THUMB : 0);
        target &= UINT32_MAX - 1;
    } else {
        regs->status &= ~(uint32_t)PSTATE_BRANCH_TYPE;
    }
    regs->pc = target;
}
