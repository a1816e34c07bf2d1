/* Registers as people, DWARF and GDB name them. */
#pragma once

#include "core/arch/models.h"

typedef enum RegisterKind {
    REGISTER_INTEGER,
    REGISTER_DATA_POINTER,
    REGISTER_CODE_POINTER,
    REGISTER_FLOAT,
    REGISTER_VECTOR,
} RegisterKind;

typedef enum RegisterGroup {
    REGISTERS_CORE,
    REGISTERS_FLOAT,
    REGISTERS_THREAD,
    REGISTERS_SIGNATURE, /* the masks by which GDB strips signed pointers; they are constant */
    REGISTERS_ALIAS,     /* another name for a register, or for part of one */
} RegisterGroup;

enum {
    LARGEST_REGISTER = 16,
    FPSR_BITS = 0x0800009f, /* of Registers.fpscr; the rest are FPCR's */
};

typedef struct RegisterInfo {
    char name[12];
    RegisterKind kind;
    RegisterGroup group;
    unsigned offset, size; /* within Registers */
    uint32_t mask;         /* if it shares its word with another; else 0 */
    bool preserved;        /* by a call, so that a caller's value can be known */
} RegisterInfo;

/* The core's registers without aliases, group by group; an stb_ds array for the caller to free. */
RegisterInfo *registers_of(Arch arch, const CpuModel *cpu);

/* Ignores letter case. */
bool register_named(Arch arch, const char *name, RegisterInfo *info);
bool register_numbered(Arch arch, uint64_t dwarf_number, RegisterInfo *info);

/* Each moves `info->size` little-endian bytes. */
void register_read(const Registers *regs, const RegisterInfo *info, void *bytes);
void register_write(Registers *regs, const RegisterInfo *info, const void *bytes);
