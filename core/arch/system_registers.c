/* The system registers that we can name, and what user code may do with each. */
#include "core/arch/system_registers.h"

#include <stdio.h>
#include <string.h>

/* What user mode may do, as Linux sets a core up. */
typedef enum Rights {
    KERNEL,
    READ,
    READ_WRITE,
    OPERATE,
    KERNEL_OPERATION,
    EMULATED_READ,
} Rights;

/* The strings are in place, since a pointer would cost a relocation at every start. */
typedef struct SystemRegister {
    uint32_t key;
    char name[20];
    char purpose[36];
    Rights rights;
    FeatureSet needs;
} SystemRegister;

/* `space` is the coprocessor, or A64's op0. */
#define KEY(space, op1, crn, crm, op2)                                                             \
    ((space) << 16 | (op1) << 12 | (crn) << 8 | (crm) << 4 | (op2))
#define KEY64(space, op1, crm) (1 << 20 | KEY(space, op1, 0, crm, 0))
#define HAS(name) FEATURE_BIT(FEATURE_##name)

static const SystemRegister arm_registers[] = {
    {KEY(15, 0, 13, 0, 3), "TPIDRURO", "the thread pointer", READ, HAS(V6K)},
    {KEY(15, 0, 13, 0, 2), "TPIDRURW", "the writable thread register", READ_WRITE, HAS(V6K)},
    {KEY(15, 0, 7, 10, 5), "CP15DMB", "a data memory barrier", OPERATE, HAS(V6)},
    {KEY(15, 0, 7, 10, 4), "CP15DSB", "a data synchronization barrier", OPERATE, HAS(V6)},
    {KEY(15, 0, 7, 5, 4), "CP15ISB", "an instruction barrier", OPERATE, HAS(V6)},
    {KEY(10, 7, 1, 0, 0), "FPSCR", "floating-point status and control", READ_WRITE, HAS(VFP2)},
    {KEY(10, 7, 0, 0, 0), "FPSID", "the floating-point unit's identity", READ, HAS(VFP2)},
    {KEY(10, 7, 6, 0, 0), "MVFR1", "floating-point features", KERNEL, HAS(VFP2)},
    {KEY(10, 7, 7, 0, 0), "MVFR0", "floating-point features", KERNEL, HAS(VFP2)},
    {KEY(10, 7, 8, 0, 0), "FPEXC", "the floating-point enable", KERNEL, HAS(VFP2)},
    {KEY64(15, 1, 14), "CNTVCT", "the virtual timer count", READ, HAS(GENERIC_TIMER)},
    {KEY64(15, 0, 14), "CNTPCT", "the physical timer count", KERNEL, HAS(GENERIC_TIMER)},
    {KEY(15, 0, 14, 0, 0), "CNTFRQ", "the timer's frequency", READ, HAS(GENERIC_TIMER)},
    {KEY(15, 0, 0, 0, 0), "MIDR", "the core's identity", KERNEL, 0},
    {KEY(15, 0, 0, 0, 1), "CTR", "the cache type", KERNEL, 0},
    {KEY(15, 0, 0, 0, 5), "MPIDR", "the core's number", KERNEL, 0},
    {KEY(15, 0, 0, 1, 0), "ID_PFR0", "the core's features", KERNEL, 0},
    {KEY(15, 0, 0, 1, 1), "ID_PFR1", "the core's features", KERNEL, 0},
    {KEY(15, 0, 0, 1, 4), "ID_MMFR0", "the memory model's features", KERNEL, 0},
    {KEY(15, 0, 0, 2, 0), "ID_ISAR0", "the instruction set's features", KERNEL, 0},
    {KEY(15, 0, 0, 2, 5), "ID_ISAR5", "the instruction set's features", KERNEL, 0},
    {KEY(15, 1, 0, 0, 0), "CCSIDR", "a cache's size", KERNEL, 0},
    {KEY(15, 1, 0, 0, 1), "CLIDR", "the cache levels", KERNEL, 0},
    {KEY(15, 2, 0, 0, 0), "CSSELR", "the cache selector", KERNEL, 0},
    {KEY(15, 0, 1, 0, 0), "SCTLR", "system control", KERNEL, 0},
    {KEY(15, 0, 1, 0, 1), "ACTLR", "auxiliary control", KERNEL, 0},
    {KEY(15, 0, 1, 0, 2), "CPACR", "coprocessor access control", KERNEL, 0},
    {KEY(15, 0, 2, 0, 0), "TTBR0", "a page table's base", KERNEL, 0},
    {KEY(15, 0, 2, 0, 1), "TTBR1", "a page table's base", KERNEL, 0},
    {KEY(15, 0, 2, 0, 2), "TTBCR", "page table control", KERNEL, 0},
    {KEY(15, 0, 3, 0, 0), "DACR", "domain access control", KERNEL, 0},
    {KEY(15, 0, 5, 0, 0), "DFSR", "the data fault status", KERNEL, 0},
    {KEY(15, 0, 5, 0, 1), "IFSR", "the instruction fault status", KERNEL, 0},
    {KEY(15, 0, 6, 0, 0), "DFAR", "the data fault address", KERNEL, 0},
    {KEY(15, 0, 6, 0, 2), "IFAR", "the instruction fault address", KERNEL, 0},
    {KEY(15, 0, 7, 0, 4), "CP15WFI", "a wait for an interrupt", KERNEL_OPERATION, 0},
    {KEY(15, 0, 7, 5, 0), "ICIALLU", "an instruction cache flush", KERNEL_OPERATION, 0},
    {KEY(15, 0, 7, 5, 1), "ICIMVAU", "an instruction cache flush", KERNEL_OPERATION, 0},
    {KEY(15, 0, 7, 5, 6), "BPIALL", "a branch predictor flush", KERNEL_OPERATION, 0},
    {KEY(15, 0, 7, 6, 1), "DCIMVAC", "a data cache invalidation", KERNEL_OPERATION, 0},
    {KEY(15, 0, 7, 10, 0), "DCCALL", "a data cache clean", KERNEL_OPERATION, 0},
    {KEY(15, 0, 7, 10, 1), "DCCMVAC", "a data cache clean", KERNEL_OPERATION, 0},
    {KEY(15, 0, 7, 11, 1), "DCCMVAU", "a data cache clean", KERNEL_OPERATION, 0},
    {KEY(15, 0, 7, 14, 0), "DCCIALL", "a data cache flush", KERNEL_OPERATION, 0},
    {KEY(15, 0, 7, 14, 1), "DCCIMVAC", "a data cache flush", KERNEL_OPERATION, 0},
    {KEY(15, 0, 8, 7, 0), "TLBIALL", "a TLB flush", KERNEL_OPERATION, 0},
    {KEY(15, 0, 9, 12, 0), "PMCR", "performance counter control", KERNEL, 0},
    {KEY(15, 0, 9, 12, 1), "PMCNTENSET", "performance counter control", KERNEL, 0},
    {KEY(15, 0, 9, 13, 0), "PMCCNTR", "the cycle counter", KERNEL, 0},
    {KEY(15, 0, 9, 14, 0), "PMUSERENR", "the performance counter enable", READ, HAS(V7)},
    {KEY(15, 0, 12, 0, 0), "VBAR", "the exception vectors' base", KERNEL, 0},
    {KEY(15, 0, 13, 0, 1), "CONTEXTIDR", "the process identifier", KERNEL, 0},
    {KEY(15, 0, 13, 0, 4), "TPIDRPRW", "the kernel's thread register", KERNEL, 0},
    {KEY(15, 0, 15, 12, 0), "PMNC", "ARM11's performance counter control", KERNEL, 0},
    {KEY(15, 0, 15, 12, 1), "CCNT", "ARM11's cycle counter", KERNEL, 0},
    {KEY(14, 0, 0, 0, 0), "DBGDIDR", "the debug unit's identity", KERNEL, 0},
    {KEY(14, 0, 0, 1, 0), "DBGDSCR", "debug status", KERNEL, 0},
};

static const SystemRegister a64_registers[] = {
    {KEY(3, 3, 13, 0, 2), "TPIDR_EL0", "the thread pointer", READ_WRITE, 0},
    {KEY(3, 3, 13, 0, 3), "TPIDRRO_EL0", "the read-only thread register", READ, 0},
    {KEY(3, 3, 13, 0, 5), "TPIDR2_EL0", "SME's thread register", READ_WRITE, HAS(SME)},
    {KEY(3, 3, 4, 4, 0), "FPCR", "floating-point control", READ_WRITE, 0},
    {KEY(3, 3, 4, 4, 1), "FPSR", "floating-point status", READ_WRITE, 0},
    {KEY(3, 3, 4, 2, 0), "NZCV", "the condition flags", READ_WRITE, 0},
    {KEY(3, 3, 4, 2, 1), "DAIF", "the interrupt masks", KERNEL, 0},
    {KEY(3, 3, 4, 2, 2), "SVCR", "the streaming vector mode", READ_WRITE, HAS(SME)},
    {KEY(3, 3, 4, 2, 5), "DIT", "data-independent timing", READ_WRITE, HAS(DIT)},
    {KEY(3, 3, 4, 2, 6), "SSBS", "speculative store bypass control", READ_WRITE, 0},
    {KEY(3, 3, 4, 2, 7), "TCO", "the tag check override", READ_WRITE, HAS(MTE)},
    {KEY(3, 3, 0, 0, 1), "CTR_EL0", "the cache type", READ, 0},
    {KEY(3, 3, 0, 0, 7), "DCZID_EL0", "the block size of dc zva", READ, 0},
    {KEY(3, 3, 2, 4, 0), "RNDR", "a random number", READ, HAS(RNG)},
    {KEY(3, 3, 2, 4, 1), "RNDRRS", "a random number", READ, HAS(RNG)},
    {KEY(3, 3, 14, 0, 0), "CNTFRQ_EL0", "the timer's frequency", READ, 0},
    {KEY(3, 3, 14, 0, 1), "CNTPCT_EL0", "the physical timer count", KERNEL, 0},
    {KEY(3, 3, 14, 0, 2), "CNTVCT_EL0", "the virtual timer count", READ, 0},
    {KEY(3, 3, 9, 12, 0), "PMCR_EL0", "performance counter control", KERNEL, 0},
    {KEY(3, 3, 9, 12, 1), "PMCNTENSET_EL0", "performance counter control", KERNEL, 0},
    {KEY(3, 3, 9, 13, 0), "PMCCNTR_EL0", "the cycle counter", KERNEL, 0},
    {KEY(3, 3, 9, 14, 0), "PMUSERENR_EL0", "the performance counter enable", READ, 0},
    {KEY(3, 0, 0, 0, 0), "MIDR_EL1", "the core's identity", EMULATED_READ, 0},
    {KEY(3, 0, 0, 0, 5), "MPIDR_EL1", "the core's number", EMULATED_READ, 0},
    {KEY(3, 0, 0, 0, 6), "REVIDR_EL1", "the core's revision", EMULATED_READ, 0},
    {KEY(3, 0, 0, 4, 0), "ID_AA64PFR0_EL1", "the core's features", EMULATED_READ, 0},
    {KEY(3, 0, 0, 4, 1), "ID_AA64PFR1_EL1", "the core's features", EMULATED_READ, 0},
    {KEY(3, 0, 0, 4, 4), "ID_AA64ZFR0_EL1", "SVE's features", EMULATED_READ, 0},
    {KEY(3, 0, 0, 5, 0), "ID_AA64DFR0_EL1", "debug features", EMULATED_READ, 0},
    {KEY(3, 0, 0, 6, 0), "ID_AA64ISAR0_EL1", "the instruction set's features", EMULATED_READ, 0},
    {KEY(3, 0, 0, 6, 1), "ID_AA64ISAR1_EL1", "the instruction set's features", EMULATED_READ, 0},
    {KEY(3, 0, 0, 6, 2), "ID_AA64ISAR2_EL1", "the instruction set's features", EMULATED_READ, 0},
    {KEY(3, 0, 0, 7, 0), "ID_AA64MMFR0_EL1", "the memory model's features", EMULATED_READ, 0},
    {KEY(3, 0, 0, 7, 1), "ID_AA64MMFR1_EL1", "the memory model's features", EMULATED_READ, 0},
    {KEY(3, 0, 0, 7, 2), "ID_AA64MMFR2_EL1", "the memory model's features", EMULATED_READ, 0},
    {KEY(3, 1, 0, 0, 0), "CCSIDR_EL1", "a cache's size", KERNEL, 0},
    {KEY(3, 1, 0, 0, 1), "CLIDR_EL1", "the cache levels", KERNEL, 0},
    {KEY(3, 0, 1, 0, 0), "SCTLR_EL1", "system control", KERNEL, 0},
    {KEY(3, 0, 1, 0, 2), "CPACR_EL1", "floating-point access control", KERNEL, 0},
    {KEY(3, 0, 2, 0, 0), "TTBR0_EL1", "a page table's base", KERNEL, 0},
    {KEY(3, 0, 2, 0, 1), "TTBR1_EL1", "a page table's base", KERNEL, 0},
    {KEY(3, 0, 2, 0, 2), "TCR_EL1", "page table control", KERNEL, 0},
    {KEY(3, 0, 4, 0, 0), "SPSR_EL1", "the saved status", KERNEL, 0},
    {KEY(3, 0, 4, 0, 1), "ELR_EL1", "the exception return address", KERNEL, 0},
    {KEY(3, 0, 4, 1, 0), "SP_EL0", "the user stack pointer", KERNEL, 0},
    {KEY(3, 0, 4, 2, 2), "CurrentEL", "the exception level", KERNEL, 0},
    {KEY(3, 0, 5, 2, 0), "ESR_EL1", "the exception syndrome", KERNEL, 0},
    {KEY(3, 0, 6, 0, 0), "FAR_EL1", "the fault address", KERNEL, 0},
    {KEY(3, 0, 10, 2, 0), "MAIR_EL1", "the memory attributes", KERNEL, 0},
    {KEY(3, 0, 12, 0, 0), "VBAR_EL1", "the exception vectors' base", KERNEL, 0},
    {KEY(3, 0, 13, 0, 4), "TPIDR_EL1", "the kernel's thread register", KERNEL, 0},

    {KEY(1, 3, 7, 4, 1), "DC ZVA", "the zeroing of a cache line", OPERATE, 0},
    {KEY(1, 3, 7, 4, 3), "DC GVA", "the tagging of a cache line", OPERATE, HAS(MTE)},
    {KEY(1, 3, 7, 4, 4), "DC GZVA", "the tagging of a cache line", OPERATE, HAS(MTE)},
    {KEY(1, 3, 7, 5, 1), "IC IVAU", "an instruction cache flush", OPERATE, 0},
    {KEY(1, 3, 7, 10, 1), "DC CVAC", "a data cache clean", OPERATE, 0},
    {KEY(1, 3, 7, 11, 1), "DC CVAU", "a data cache clean", OPERATE, 0},
    {KEY(1, 3, 7, 12, 1), "DC CVAP", "a data cache clean", OPERATE, HAS(DCPOP)},
    {KEY(1, 3, 7, 13, 1), "DC CVADP", "a data cache clean", OPERATE, HAS(DCPOP)},
    {KEY(1, 3, 7, 14, 1), "DC CIVAC", "a data cache flush", OPERATE, 0},
    {KEY(1, 0, 7, 5, 0), "IC IALLU", "an instruction cache flush", KERNEL_OPERATION, 0},
    {KEY(1, 0, 7, 6, 1), "DC IVAC", "a data cache invalidation", KERNEL_OPERATION, 0},
    {KEY(1, 0, 8, 7, 0), "TLBI VMALLE1", "a TLB flush", KERNEL_OPERATION, 0},

    /* msr with an immediate */
    {KEY(0, 0, 4, 0, 5), "SPSel", "the stack pointer selector", KERNEL, 0},
    {KEY(0, 3, 4, 0, 1), "SSBS", "speculative store bypass control", READ_WRITE, 0},
    {KEY(0, 3, 4, 0, 2), "DIT", "data-independent timing", READ_WRITE, HAS(DIT)},
    {KEY(0, 3, 4, 0, 3), "SVCR", "the streaming vector mode", READ_WRITE, HAS(SME)},
    {KEY(0, 3, 4, 0, 4), "TCO", "the tag check override", READ_WRITE, HAS(MTE)},
    {KEY(0, 3, 4, 0, 6), "DAIFSet", "the interrupt masks", KERNEL, 0},
    {KEY(0, 3, 4, 0, 7), "DAIFClr", "the interrupt masks", KERNEL, 0},
};

static bool look_up(const SystemRegister *table, size_t count, uint32_t key, SystemAccess *access)
{
    for (const SystemRegister *row = table; row < table + count; row++) {
        if (row->key != key)
            continue;
        memcpy(access->name, row->name, sizeof row->name);
        access->purpose = row->purpose;
        access->needs = row->needs;
        access->operation = row->rights == OPERATE || row->rights == KERNEL_OPERATION;
        if (row->rights == READ_WRITE || row->rights == (access->write ? OPERATE : READ))
            access->user = USER_ALLOWED;
        else if (row->rights == EMULATED_READ && !access->write)
            access->user = USER_EMULATED;
        return true;
    }
    return false;
}

static bool decode_a64(uint32_t encoding, SystemAccess *access)
{
    unsigned op0 = encoding >> 19 & 3;
    unsigned op1 = encoding >> 16 & 7;
    unsigned crn = encoding >> 12 & 15;
    unsigned crm = encoding >> 8 & 15;
    unsigned op2 = encoding >> 5 & 7;
    /* With op0 = 0 the rest are hints, barriers and flag instructions. */
    if ((encoding & 0xffc00000) != 0xd5000000 || (op0 == 0 && (crn != 4 || (op1 == 0 && op2 < 3))))
        return false;
    *access = (SystemAccess){.write = !(encoding >> 21 & 1), .operation = op0 == 1};
    uint32_t key = KEY(op0, op1, crn, op0 ? crm : 0, op2);
    if (look_up(a64_registers, COUNT_OF(a64_registers), key, access))
        return true;
    (void)snprintf(access->name, sizeof access->name, "S%u_%u_C%u_C%u_%u", op0, op1, crn, crm, op2);
    if (op0 == 3 && op1 == 0 && crn == 0 && crm >= 2 && crm <= 7 && !access->write)
        access->user = USER_EMULATED;
    return true;
}

static bool decode_arm(uint32_t encoding, SystemAccess *access)
{
    unsigned coprocessor = encoding >> 8 & 15;
    bool is_unconditional = encoding >> 28 == 15;
    bool is_single = (encoding & 0x0f000010) == 0x0e000010;
    bool is_double = (encoding & 0x0fe00000) == 0x0c400000;
    bool is_vfp_register = (encoding & 0x0fe00f10) == 0x0ee00a10 && !is_unconditional;
    bool is_arithmetic = (coprocessor >= 9 && coprocessor <= 11) ||
                         (is_unconditional && coprocessor >= 8 && coprocessor <= 13);
    if ((encoding & 0x0c000000) != 0x0c000000 || (encoding & 0x0f000000) == 0x0f000000 ||
        (encoding & 0x0fe00000) == 0x0c000000 || (is_arithmetic && !is_vfp_register))
        return false;

    *access = (SystemAccess){.write = !(encoding >> 20 & 1), .coprocessor = coprocessor};
    unsigned op1 = is_single ? encoding >> 21 & 7 : encoding >> 4 & 15;
    unsigned crn = encoding >> 16 & 15;
    unsigned crm = encoding & 15;
    unsigned op2 = encoding >> 5 & 7;
    uint32_t key = is_single ? KEY(coprocessor, op1, crn, crm, op2) : KEY64(coprocessor, op1, crm);
    if ((is_single || is_double) && !is_unconditional &&
        look_up(arm_registers, COUNT_OF(arm_registers), key, access))
        return true;
    if (is_single) {
        (void)snprintf(access->name, sizeof access->name, "p%u, %u, c%u, c%u, %u", coprocessor, op1,
                       crn, crm, op2);
    } else if (is_double) {
        (void)snprintf(access->name, sizeof access->name, "p%u, %u, c%u", coprocessor, op1, crm);
    } else {
        (void)snprintf(access->name, sizeof access->name, "p%u", coprocessor);
    }
    return true;
}

bool system_access_decode(InstructionSet isa, uint32_t encoding, SystemAccess *access)
{
    if (isa == ISA_A64)
        return decode_a64(encoding, access);
    return (isa == ISA_ARM || encoding >> 29 == 7) && decode_arm(encoding, access);
}
