/* The coprocessor and system registers that user code may touch, as Linux sets a core up. */
#include "core/engine/unicorn/internals.h"

#include <kvm-consts.h>

#include "core/base/alloc.h"
#include "core/engine/unicorn/cpu_state.h"

enum {
    CACHE_TYPE = 0x1444c004, /* 64-byte lines */
    ZERO_BLOCK_LOG2_WORDS = 4,
};

static uint64_t read_counter(CPUARMState *env, const ARMCPRegInfo *info)
{
    (void)env, (void)info;
    return engine.config.hooks.system_counter(engine.config.hooks.context);
}

/* FPCR and FPSR are the two parts of FPSCR; `resetvalue` holds the mask of each. */
static uint64_t read_fp_part(CPUARMState *env, const ARMCPRegInfo *info)
{
    bool control = info->resetvalue == FPCR_MASK;
    return (control ? env->vfp.xregs[ARM_VFP_FPSCR] : cpu_state_fpscr()) & info->resetvalue;
}

static void write_fp_part(CPUARMState *env, const ARMCPRegInfo *info, uint64_t value)
{
    (void)env;
    cpu_state_set_fpscr((cpu_state_fpscr() & ~info->resetvalue) | (value & info->resetvalue));
}

#define CP15(op1, n, m, op2) ENCODE_CP_REG(15, 0, 1, n, m, op1, op2)
#define CP15_WIDE(op1, m) ENCODE_CP_REG(15, 1, 1, 0, m, op1, 0)
#define SYSTEM(op0, op1, n, m, op2) ENCODE_AA64_CP_REG(CP_REG_ARM64_SYSREG_CP, n, m, op0, op1, op2)

#define NO_EFFECT .access = PL0_W, .type = ARM_CP_NOP
#define CONSTANT(value) .access = PL0_R, .type = ARM_CP_CONST, .resetvalue = (value)
#define COUNTER .access = PL0_R, .type = ARM_CP_IO, .readfn = read_counter
#define STORED(rights, member)                                                                     \
    .access = (rights), .type = ARM_CP_SUPPRESS_TB_END,                                            \
    .fieldoffset = offsetof(CPUARMState, cp15.member)
#define FP_PART(mask)                                                                              \
    .access = PL0_RW, .resetvalue = (mask), .readfn = read_fp_part, .writefn = write_fp_part

static const struct {
    uint32_t key;
    Feature needs;
    ARMCPRegInfo info;
} registers[] = {
    {CP15(0, 7, 5, 4), FEATURE_V6, {"CP15ISB", NO_EFFECT}},
    {CP15(0, 7, 10, 4), FEATURE_V6, {"CP15DSB", NO_EFFECT}},
    {CP15(0, 7, 10, 5), FEATURE_V6, {"CP15DMB", NO_EFFECT}},
    {CP15(0, 13, 0, 2), FEATURE_V6K, {"TPIDRURW", STORED(PL0_RW, tpidr_el[0])}},
    {CP15(0, 13, 0, 3), FEATURE_V6K, {"TPIDRURO", STORED(PL0_R, tpidrro_el[0])}},
    {CP15(0, 14, 0, 0), FEATURE_GENERIC_TIMER, {"CNTFRQ", CONSTANT(COUNTER_HZ)}},
    {CP15_WIDE(1, 14), FEATURE_GENERIC_TIMER, {"CNTVCT", COUNTER}},

    {SYSTEM(3, 3, 0, 0, 1), FEATURE_AARCH64, {"CTR_EL0", CONSTANT(CACHE_TYPE | 1U << 31)}},
    {SYSTEM(3, 3, 0, 0, 7), FEATURE_AARCH64, {"DCZID_EL0", CONSTANT(ZERO_BLOCK_LOG2_WORDS)}},
    {SYSTEM(3, 3, 4, 2, 0), FEATURE_AARCH64, {"NZCV", .access = PL0_RW, .type = ARM_CP_NZCV}},
    {SYSTEM(3, 3, 4, 4, 0), FEATURE_AARCH64, {"FPCR", FP_PART(FPCR_MASK)}},
    {SYSTEM(3, 3, 4, 4, 1), FEATURE_AARCH64, {"FPSR", FP_PART(FPSR_MASK)}},
    {SYSTEM(3, 3, 13, 0, 2), FEATURE_AARCH64, {"TPIDR_EL0", STORED(PL0_RW, tpidr_el[0])}},
    {SYSTEM(3, 3, 13, 0, 3), FEATURE_AARCH64, {"TPIDRRO_EL0", CONSTANT(0)}},
    {SYSTEM(3, 3, 14, 0, 0), FEATURE_AARCH64, {"CNTFRQ_EL0", CONSTANT(COUNTER_HZ)}},
    {SYSTEM(3, 3, 14, 0, 2), FEATURE_AARCH64, {"CNTVCT_EL0", COUNTER}},
    {SYSTEM(1, 3, 7, 4, 1), FEATURE_AARCH64, {"DC ZVA", NO_EFFECT}}, /* decode.c adds the stores */
    {SYSTEM(1, 3, 7, 5, 1), FEATURE_AARCH64, {"IC IVAU", NO_EFFECT}},
    {SYSTEM(1, 3, 7, 10, 1), FEATURE_AARCH64, {"DC CVAC", NO_EFFECT}},
    {SYSTEM(1, 3, 7, 11, 1), FEATURE_AARCH64, {"DC CVAU", NO_EFFECT}},
    {SYSTEM(1, 3, 7, 12, 1), FEATURE_DCPOP, {"DC CVAP", NO_EFFECT}},
    {SYSTEM(1, 3, 7, 14, 1), FEATURE_AARCH64, {"DC CIVAC", NO_EFFECT}},
};

typedef struct Entry {
    uint32_t key; /* first, so that freeing the key frees the entry */
    ARMCPRegInfo info;
} Entry;

static void add(GHashTable *table, uint32_t key, const ARMCPRegInfo *info)
{
    Entry *entry = NEW(Entry);
    *entry = (Entry){key, *info};
    g_hash_table_insert(table, &entry->key, &entry->info);
}

static void add_constant(GHashTable *table, uint32_t key, uint64_t value)
{
    add(table, key, &(ARMCPRegInfo){"ID", CONSTANT(value)});
}

/* Linux answers for the ID registers, with zero for those that it has nothing to say about. */
static void add_id_registers(GHashTable *table)
{
    const ARMISARegisters *isar = &unicorn.cpu->isar;
    const uint64_t known[8][8] = {
        [4][0] = isar->id_aa64pfr0,
        [4][1] = engine_has(FEATURE_BTI),
        [5][0] = 6, /* the debug architecture of ARMv8 */
        [6][0] = isar->id_aa64isar0,
        [6][1] = isar->id_aa64isar1,
        [7][0] = 0xff000000, /* no word on page sizes */
    };
    add_constant(table, SYSTEM(3, 0, 0, 0, 0), engine.config.cpu->midr);
    add_constant(table, SYSTEM(3, 0, 0, 0, 5), 1U << 31); /* MPIDR_EL1 */
    add_constant(table, SYSTEM(3, 0, 0, 0, 6), 0);        /* REVIDR_EL1 */
    for (unsigned m = engine.config.cpu->has_first_semantics ? 4 : 2; m < 8; m++) {
        for (unsigned op2 = 0; op2 < 8; op2++)
            add_constant(table, SYSTEM(3, 0, 0, m, op2), known[m][op2]);
    }
}

GHashTable *user_registers_create(FeatureSet features)
{
    GHashTable *table = g_hash_table_new_full(g_int_hash, g_int_equal, free, NULL);
    for (size_t i = 0; i < COUNT_OF(registers); i++) {
        if (features & FEATURE_BIT(registers[i].needs))
            add(table, registers[i].key, &registers[i].info);
    }
    /* Benchmark libraries read PMUSERENR to learn that they may not use the cycle counter. */
    if ((features & FEATURE_BIT(FEATURE_V7)) && !engine.config.cpu->has_first_semantics)
        add_constant(table, engine_is_64_bit() ? SYSTEM(3, 3, 9, 14, 0) : CP15(0, 9, 14, 0), 0);
    if (engine_is_64_bit())
        add_id_registers(table);
    return table;
}
