/* The names, numbers and places of the registers that debuggers show. */
#include "core/arch/register_names.h"

#include "core/base/containers.h"

#include <stdio.h>
#include <string.h>

enum {
    NO_NUMBER = -1
};

/* One register, or with a `count` a row of numbered ones. */
typedef struct Bank {
    const char *name;
    unsigned count;
    unsigned offset, stride, size;
    RegisterKind kind;
    RegisterGroup group;
    int dwarf_number;
    uint32_t preserved; /* a bit for each */
    uint32_t mask;
} Bank;

#define AT(member) offsetof(Registers, member)

/* clang-format off */
static const Bank arm_banks[] = {
    {"r",       13, AT(r),      8,  4, REGISTER_INTEGER,      REGISTERS_CORE,   0,         0x0ff0, 0},
    {"sp",       0, AT(sp),     0,  4, REGISTER_DATA_POINTER, REGISTERS_CORE,   13,        1, 0},
    {"lr",       0, AT(r[14]),  0,  4, REGISTER_INTEGER,      REGISTERS_CORE,   14,        0, 0},
    {"pc",       0, AT(pc),     0,  4, REGISTER_CODE_POINTER, REGISTERS_CORE,   15,        1, 0},
    {"cpsr",     0, AT(status), 0,  4, REGISTER_INTEGER,      REGISTERS_CORE,   NO_NUMBER, 0, 0},
    {"d",       32, AT(vector), 8,  8, REGISTER_FLOAT,        REGISTERS_FLOAT,  256,       0xff00, 0},
    {"fpscr",    0, AT(fpscr),  0,  4, REGISTER_INTEGER,      REGISTERS_FLOAT,  NO_NUMBER, 0, 0},
    {"tpidruro", 0, AT(tls),    0,  4, REGISTER_DATA_POINTER, REGISTERS_THREAD, NO_NUMBER, 1, 0},
    {"s",       32, AT(vector), 4,  4, REGISTER_FLOAT,        REGISTERS_ALIAS,  64,        0xffff0000, 0},
    {"q",       16, AT(vector), 16, 16, REGISTER_VECTOR,      REGISTERS_ALIAS,  NO_NUMBER, 0x00f0, 0},
    {"sb",       0, AT(r[9]),   0,  4, REGISTER_INTEGER,      REGISTERS_ALIAS,  NO_NUMBER, 1, 0},
    {"sl",       0, AT(r[10]),  0,  4, REGISTER_INTEGER,      REGISTERS_ALIAS,  NO_NUMBER, 1, 0},
    {"fp",       0, AT(r[11]),  0,  4, REGISTER_DATA_POINTER, REGISTERS_ALIAS,  NO_NUMBER, 1, 0},
    {"ip",       0, AT(r[12]),  0,  4, REGISTER_INTEGER,      REGISTERS_ALIAS,  NO_NUMBER, 0, 0},
    {"r13",      0, AT(sp),     0,  4, REGISTER_DATA_POINTER, REGISTERS_ALIAS,  NO_NUMBER, 1, 0},
    {"r14",      0, AT(r[14]),  0,  4, REGISTER_INTEGER,      REGISTERS_ALIAS,  NO_NUMBER, 0, 0},
    {"r15",      0, AT(pc),     0,  4, REGISTER_CODE_POINTER, REGISTERS_ALIAS,  NO_NUMBER, 1, 0},
    {0},
};

static const Bank a64_banks[] = {
    {"x",    31, AT(r),      8,  8,  REGISTER_INTEGER,      REGISTERS_CORE,   0,         0x3ff80000, 0},
    {"sp",    0, AT(sp),     0,  8,  REGISTER_DATA_POINTER, REGISTERS_CORE,   31,        1, 0},
    {"pc",    0, AT(pc),     0,  8,  REGISTER_CODE_POINTER, REGISTERS_CORE,   32,        1, 0},
    {"cpsr",  0, AT(status), 0,  4,  REGISTER_INTEGER,      REGISTERS_CORE,   NO_NUMBER, 0, 0},
    {"v",    32, AT(vector), 16, 16, REGISTER_VECTOR,       REGISTERS_FLOAT,  64,        0xff00, 0},
    {"fpsr",  0, AT(fpscr),  0,  4,  REGISTER_INTEGER,      REGISTERS_FLOAT,  NO_NUMBER, 0, FPSR_BITS},
    {"fpcr",  0, AT(fpscr),  0,  4,  REGISTER_INTEGER,      REGISTERS_FLOAT,  NO_NUMBER, 0, ~(uint32_t)FPSR_BITS},
    {"tpidr", 0, AT(tls),    0,  8,  REGISTER_DATA_POINTER, REGISTERS_THREAD, 36,        1, 0},
    {"pauth_dmask", 0, 0,    0,  8,  REGISTER_INTEGER,      REGISTERS_SIGNATURE, NO_NUMBER, 1, 0},
    {"pauth_cmask", 0, 0,    0,  8,  REGISTER_INTEGER,      REGISTERS_SIGNATURE, NO_NUMBER, 1, 0},
    {"w",    31, AT(r),      8,  4,  REGISTER_INTEGER,      REGISTERS_ALIAS,  NO_NUMBER, 0x3ff80000, 0},
    {"s",    32, AT(vector), 16, 4,  REGISTER_FLOAT,        REGISTERS_ALIAS,  NO_NUMBER, 0xff00, 0},
    {"d",    32, AT(vector), 16, 8,  REGISTER_FLOAT,        REGISTERS_ALIAS,  NO_NUMBER, 0xff00, 0},
    {"q",    32, AT(vector), 16, 16, REGISTER_VECTOR,       REGISTERS_ALIAS,  NO_NUMBER, 0, 0},
    {"fp",    0, AT(r[29]),  0,  8,  REGISTER_DATA_POINTER, REGISTERS_ALIAS,  NO_NUMBER, 1, 0},
    {"lr",    0, AT(r[30]),  0,  8,  REGISTER_INTEGER,      REGISTERS_ALIAS,  NO_NUMBER, 0, 0},
    {0},
};
/* clang-format on */

static const Bank *const banks[] = {[ARCH_ARM] = arm_banks, [ARCH_AARCH64] = a64_banks};

static RegisterInfo member_of(const Bank *bank, unsigned index)
{
    RegisterInfo info = {
        .kind = bank->kind,
        .group = bank->group,
        .offset = bank->offset + index * bank->stride,
        .size = bank->size,
        .mask = bank->mask,
        .preserved = bank->preserved >> index & 1,
    };
    (void)snprintf(info.name, sizeof info.name, bank->count ? "%s%u" : "%s", bank->name, index);
    return info;
}

RegisterInfo *registers_of(Arch arch, const CpuModel *cpu)
{
    RegisterInfo *list = NULL;
    for (const Bank *bank = banks[arch]; bank->group != REGISTERS_ALIAS; bank++) {
        unsigned count = bank->count ? bank->count : 1;
        if (bank->group == REGISTERS_SIGNATURE && !cpu_model_has(cpu, FEATURE_PAUTH))
            continue;
        if (arch == ARCH_ARM && bank->group == REGISTERS_FLOAT) {
            if (!cpu_model_has(cpu, FEATURE_VFP2))
                continue;
            count = min_u64(count, cpu_model_has(cpu, FEATURE_VFP_D32) ? 32 : 16);
        }
        for (unsigned i = 0; i < count; i++)
            arrput(list, member_of(bank, i));
    }
    return list;
}

bool register_named(Arch arch, const char *name, RegisterInfo *info)
{
    unsigned long number = strtoul(name + strcspn(name, "0123456789"), NULL, 10);
    for (const Bank *bank = banks[arch]; bank->name; bank++) {
        *info = member_of(bank, number < bank->count ? number : 0);
        if (strcasecmp(info->name, name) == 0)
            return true;
    }
    return false;
}

bool register_numbered(Arch arch, uint64_t dwarf_number, RegisterInfo *info)
{
    for (const Bank *bank = banks[arch]; bank->name; bank++) {
        uint64_t index = dwarf_number - (uint64_t)bank->dwarf_number;
        if (bank->dwarf_number != NO_NUMBER && index < max_u64(bank->count, 1)) {
            *info = member_of(bank, index);
            return true;
        }
    }
    return false;
}

void register_read(const Registers *regs, const RegisterInfo *info, void *bytes)
{
    if (info->group == REGISTERS_SIGNATURE) {
        memcpy(bytes, &(uint64_t){A64_SIGNATURE_MASK}, info->size);
        return;
    }
    const uint32_t part = regs->fpscr & info->mask;
    memcpy(bytes, info->mask ? (const char *)&part : (const char *)regs + info->offset, info->size);
}

void register_write(Registers *regs, const RegisterInfo *info, const void *bytes)
{
    if (info->group == REGISTERS_SIGNATURE)
        return;
    const uint32_t others = regs->fpscr & ~info->mask;
    memcpy((char *)regs + info->offset, bytes, info->size);
    if (info->mask)
        regs->fpscr = (regs->fpscr & info->mask) | others;
}
