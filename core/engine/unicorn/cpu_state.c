/*
 * Creates Unicorn's CPU, and copies registers in and out. The CPU is put together here rather than
 * by uc_open, which would spend most of a short run on system registers, page tables and memory
 * regions that user code never reaches.
 */
#include "core/engine/unicorn/internals.h"

#include "core/base/alloc.h"
#include "core/engine/unicorn/cpu_state.h"

Unicorn unicorn;

static const struct {
    Feature ours;
    enum arm_features theirs;
} feature_flags[] = {
    {FEATURE_V5TE, ARM_FEATURE_V4T},      {FEATURE_V5TE, ARM_FEATURE_V5},
    {FEATURE_V6, ARM_FEATURE_V6},         {FEATURE_V6K, ARM_FEATURE_V6K},
    {FEATURE_THUMB2, ARM_FEATURE_THUMB2}, {FEATURE_THUMB2, ARM_FEATURE_THUMB_DSP},
    {FEATURE_V7, ARM_FEATURE_V7},         {FEATURE_V7MP, ARM_FEATURE_V7MP},
    {FEATURE_NEON, ARM_FEATURE_NEON},     {FEATURE_V8, ARM_FEATURE_V8},
};

/* The decoder also reads features from four-bit fields of the ID registers. Later rows win. */
typedef struct IdField {
    Feature feature;
    size_t offset;
    unsigned shift, value;
} IdField;

#define ID(feature, member, field, value)                                                          \
    {                                                                                              \
        FEATURE_##feature, offsetof(ARMISARegisters, member), R_##field##_SHIFT, value             \
    }

static const IdField id_fields[] = {
    ID(V5TE, id_isar1, ID_ISAR1_JAZELLE, 1),
    ID(DIVIDE, id_isar0, ID_ISAR0_DIVIDE, 2),
    ID(VFP2, mvfr0, MVFR0_SIMDREG, 1),
    ID(VFP2, mvfr0, MVFR0_FPSP, 1),
    ID(VFP2, mvfr0, MVFR0_FPDP, 1),
    ID(VFP2, mvfr0, MVFR0_FPSHVEC, 1),
    ID(VFP3, mvfr0, MVFR0_FPSP, 2),
    ID(VFP3, mvfr0, MVFR0_FPDP, 2),
    ID(VFP_D32, mvfr0, MVFR0_SIMDREG, 2),
    ID(VFP_HALF, mvfr1, MVFR1_FPHP, 1),
    ID(VFP4, mvfr1, MVFR1_SIMDFMAC, 1),
    ID(V8, mvfr1, MVFR1_FPHP, 2),
    ID(V8, mvfr2, MVFR2_SIMDMISC, 3),
    ID(V8, mvfr2, MVFR2_FPMISC, 4),
    ID(CRC, id_isar5, ID_ISAR5_CRC32, 1),
    ID(AES, id_isar5, ID_ISAR5_AES, 1),
    ID(PMULL, id_isar5, ID_ISAR5_AES, 2),
    ID(SHA1, id_isar5, ID_ISAR5_SHA1, 1),
    ID(SHA2, id_isar5, ID_ISAR5_SHA2, 1),
    ID(RDM, id_isar5, ID_ISAR5_RDM, 1),
    ID(FCMA, id_isar5, ID_ISAR5_VCMA, 1),
    ID(JSCVT, id_isar6, ID_ISAR6_JSCVT, 1),
    ID(DOTPROD, id_isar6, ID_ISAR6_DP, 1),
    ID(FHM, id_isar6, ID_ISAR6_FHM, 1),
    ID(SB, id_isar6, ID_ISAR6_SB, 1),
    ID(AARCH64, id_aa64pfr0, ID_AA64PFR0_EL0, 1),
    ID(AARCH64, id_aa64pfr0, ID_AA64PFR0_EL1, 1),
    ID(FP16, id_aa64pfr0, ID_AA64PFR0_FP, 1),
    ID(FP16, id_aa64pfr0, ID_AA64PFR0_ADVSIMD, 1),
    ID(AES, id_aa64isar0, ID_AA64ISAR0_AES, 1),
    ID(PMULL, id_aa64isar0, ID_AA64ISAR0_AES, 2),
    ID(SHA1, id_aa64isar0, ID_AA64ISAR0_SHA1, 1),
    ID(SHA2, id_aa64isar0, ID_AA64ISAR0_SHA2, 1),
    ID(SHA512, id_aa64isar0, ID_AA64ISAR0_SHA2, 2),
    ID(CRC, id_aa64isar0, ID_AA64ISAR0_CRC32, 1),
    ID(LSE, id_aa64isar0, ID_AA64ISAR0_ATOMIC, 2),
    ID(RDM, id_aa64isar0, ID_AA64ISAR0_RDM, 1),
    ID(SHA3, id_aa64isar0, ID_AA64ISAR0_SHA3, 1),
    ID(SM3, id_aa64isar0, ID_AA64ISAR0_SM3, 1),
    ID(SM4, id_aa64isar0, ID_AA64ISAR0_SM4, 1),
    ID(DOTPROD, id_aa64isar0, ID_AA64ISAR0_DP, 1),
    ID(FHM, id_aa64isar0, ID_AA64ISAR0_FHM, 1),
    ID(FLAGM, id_aa64isar0, ID_AA64ISAR0_TS, 1),
    ID(FLAGM2, id_aa64isar0, ID_AA64ISAR0_TS, 2),
    ID(DCPOP, id_aa64isar1, ID_AA64ISAR1_DPB, 1),
    ID(JSCVT, id_aa64isar1, ID_AA64ISAR1_JSCVT, 1),
    ID(FCMA, id_aa64isar1, ID_AA64ISAR1_FCMA, 1),
    ID(RCPC, id_aa64isar1, ID_AA64ISAR1_LRCPC, 1),
    ID(RCPC2, id_aa64isar1, ID_AA64ISAR1_LRCPC, 2),
    ID(FRINTTS, id_aa64isar1, ID_AA64ISAR1_FRINTTS, 1),
    ID(SB, id_aa64isar1, ID_AA64ISAR1_SB, 1),
    ID(PAUTH, id_aa64isar1, ID_AA64ISAR1_API,
       5), /* a hash of the core's own, and FEAT_FPACCOMBINE */
    ID(PAUTH, id_aa64isar1, ID_AA64ISAR1_GPI, 1),
};

static void set_features(ARMCPU *cpu)
{
    cpu->env.features = (uint64_t)engine_is_64_bit() << ARM_FEATURE_AARCH64;
    memset(&cpu->isar, 0, sizeof cpu->isar);
    for (size_t i = 0; i < COUNT_OF(feature_flags); i++) {
        if (engine_has(feature_flags[i].ours))
            cpu->env.features |= (uint64_t)1 << feature_flags[i].theirs;
    }
    for (const IdField *field = id_fields; field < id_fields + COUNT_OF(id_fields); field++) {
        /* Hosts are little-endian, so a field is half of one byte in a register of either width. */
        uint8_t *byte = (uint8_t *)&cpu->isar + field->offset + field->shift / 8;
        if (engine_has(field->feature))
            *byte = (uint8_t)deposit32(*byte, (int)field->shift % 8, 4, field->value);
    }
}

static void enter_user_mode(CPUARMState *env)
{
    env->aarch64 = engine_is_64_bit();
    env->uncached_cpsr = ARM_CPU_MODE_USR;
    env->vfp.xregs[ARM_VFP_FPSID] = 0x410120b4; /* only VFPv2 lets user code read it */
    set_flush_to_zero(1, &env->vfp.standard_fp_status);
    set_flush_inputs_to_zero(1, &env->vfp.standard_fp_status);
    set_default_nan_mode(1, &env->vfp.standard_fp_status);
    set_float_detect_tininess(float_tininess_before_rounding, &env->vfp.fp_status);
    set_float_detect_tininess(float_tininess_before_rounding, &env->vfp.standard_fp_status);
    set_float_detect_tininess(float_tininess_before_rounding, &env->vfp.fp_status_f16);
}

/* Unicorn keeps it in pieces, which are slow to gather. */
static int64_t fpscr_between_runs;

/* Unicorn has no way to free a translator, so the one that it makes serves every engine. */
static void create_context(void)
{
    static TargetPageBits pages = {.decided = true, .bits = 12, .mask = -GUEST_PAGE_SIZE};
    struct uc_struct *uc = unicorn.uc = NEW(struct uc_struct);
    uc->init_target_page = &pages;
    uc->nested_level = 1;
    uc->exits[0] = 1; /* no instruction is at an odd address */
    uc->qemu_real_host_page_size = (uint64_t)getpagesize();
    uc->qemu_icache_linesize = 64;
}

void translator_prepare(void)
{
    if (!unicorn.tcg) {
        unicorn.tcg = unicorn.uc->tcg_ctx = NEW(TCGContext);
        tcg_context_init(unicorn.tcg);
        unicorn.tcg->uc = unicorn.uc;
        arm_translate_init(unicorn.uc);
    }
    TCGContext *tcg = unicorn.tcg;
    unicorn.sp = engine_is_64_bit() ? tcgv_i64_temp(tcg, tcg->cpu_X[31])
                                    : tcgv_i32_temp(tcg, tcg->cpu_R[13]);
}

void cpu_state_create(void)
{
    static ARMCPU cpu;
    if (!unicorn.uc)
        create_context();
    fpscr_between_runs = -1;
    unicorn.cpu = &cpu;
    unicorn.env = &cpu.env;
    unicorn.uc->cpu = &cpu.parent_obj;
    cpu.parent_obj.uc = cpu.env.uc = unicorn.uc;
    cpu_set_cpustate_pointers(&cpu);
    set_features(&cpu);
    enter_user_mode(&cpu.env);
    cpu.cp_regs = user_registers_create(engine.config.cpu->features);
}

void cpu_state_update_features(void)
{
    set_features(unicorn.cpu);
    /* AArch64's ID registers go on describing the core itself. */
    if (engine_is_64_bit())
        return;
    g_hash_table_destroy(unicorn.cpu->cp_regs);
    unicorn.cpu->cp_regs = user_registers_create(engine.features);
}

void cpu_state_destroy(void)
{
    g_hash_table_destroy(unicorn.cpu->cp_regs);
    if (unicorn.kernel_registers)
        g_hash_table_destroy(unicorn.kernel_registers);
    unicorn.kernel_registers = NULL;
    memset(unicorn.cpu, 0, sizeof *unicorn.cpu);
}

void cpu_state_raise(uint32_t exceptions)
{
    if (exceptions && (exceptions & ~vfp_get_fpscr(unicorn.env)))
        vfp_set_fpscr(unicorn.env, vfp_get_fpscr(unicorn.env) | exceptions);
}

uint32_t cpu_state_fpscr(void)
{
    if (vcpu.running && vcpu.running->take_fp_exceptions)
        cpu_state_raise(vcpu.running->take_fp_exceptions());
    return vfp_get_fpscr(unicorn.env);
}

void cpu_state_set_fpscr(uint32_t value)
{
    /* AArch64 has no short vectors, but the decoder's CPU would keep their bits. */
    if (engine_is_64_bit())
        value &= ~(uint32_t)FPSCR_VECTOR_MODE;
    if (value != cpu_state_fpscr())
        vfp_set_fpscr(unicorn.env, value);
    vcpu.fp_mode = cpu_state_fp_mode();
    if (vcpu.running && vcpu.running->fp_mode_changed)
        vcpu.running->fp_mode_changed();
}

bool cpu_state_has_one_rounding_mode(void)
{
    return !engine_is_64_bit() && !engine_has(FEATURE_VFP3) && !engine_has(FEATURE_NEON);
}

uint32_t cpu_state_fp_mode(void)
{
    const CPUARMState *env = unicorn.env;
    return (env->vfp.xregs[ARM_VFP_FPSCR] & (FPSCR_ROUNDING | FPSCR_FLUSH_TO_ZERO)) |
           (uint32_t)env->vfp.vec_len << 16 | (uint32_t)env->vfp.vec_stride << 20;
}

/* In pieces of a fixed size, which compile to plain moves: this is done at every system call. */
static void copy_vectors(void *to, const void *from)
{
    enum {
        PIECE = 128
    };
    _Static_assert(sizeof unicorn.env->vfp.zregs == sizeof vcpu.thread->regs->vector, "no SVE");
    size_t size = engine_is_64_bit() ? 512 : engine_has(FEATURE_VFP2) * 256;
    for (size_t offset = 0; offset < size; offset += PIECE) {
        memcpy((uint8_t *)to + offset, (const uint8_t *)from + offset, PIECE);
        barrier(); /* or GCC makes one slow `rep movs` of it */
    }
}

void cpu_state_load_extended(const EngineThread *thread)
{
    CPUARMState *env = unicorn.env;
    const Registers *regs = thread->regs;
    copy_vectors(env->vfp.zregs, regs->vector);
    if (regs->fpscr != fpscr_between_runs)
        cpu_state_set_fpscr(regs->fpscr);
    env->cp15.tpidrro_el[0] = regs->tls;
    env->cp15.tpidr_el[0] = engine_is_64_bit() ? regs->tls : regs->tls_user;
    env->exclusive_addr = thread->monitor->address;
    env->exclusive_val = thread->monitor->value[0];
    env->exclusive_high = thread->monitor->value[1];
}

void cpu_state_store_extended(EngineThread *thread)
{
    const CPUARMState *env = unicorn.env;
    Registers *regs = thread->regs;
    copy_vectors(regs->vector, env->vfp.zregs);
    fpscr_between_runs = regs->fpscr = cpu_state_fpscr();
    *(engine_is_64_bit() ? &regs->tls : &regs->tls_user) = env->cp15.tpidr_el[0];
    *thread->monitor =
        (ExclusiveMonitor){env->exclusive_addr, {env->exclusive_val, env->exclusive_high}};
}

void cpu_state_clear_monitor(void)
{
    unicorn.env->exclusive_addr = MONITOR_CLEAR;
}

void cpu_state_load_integers(const Registers *regs)
{
    CPUARMState *env = unicorn.env;
    if (engine_is_64_bit()) {
        memcpy(env->xregs, regs->r, sizeof regs->r);
        env->xregs[31] = regs->sp;
        env->pc = regs->pc;
        pstate_write(env, regs->status & PSTATE_NZCV);
        return;
    }
    for (size_t i = 0; i < 15; i++)
        env->regs[i] = (uint32_t)regs->r[i];
    env->regs[13] = (uint32_t)regs->sp;
    env->regs[15] = (uint32_t)regs->pc;
    CodeKey key = key_of_registers(regs);
    env->thumb = key & 1;
    env->condexec_bits = key_it_state(key);
    env->uncached_cpsr = ARM_CPU_MODE_USR | (regs->status & CPSR_E);
    xpsr_write(env, regs->status, XPSR_NZCV | XPSR_Q | XPSR_GE);
}

void cpu_state_load_sticky_flags(uint32_t status)
{
    xpsr_write(unicorn.env, status, XPSR_Q | XPSR_GE);
}

uint32_t cpu_state_with_sticky_flags(uint32_t status)
{
    const uint32_t sticky = XPSR_Q | XPSR_GE;
    return (status & ~sticky) | (xpsr_read(unicorn.env) & sticky);
}

void cpu_state_store_integers(Registers *regs)
{
    CPUARMState *env = unicorn.env;
    vcpu.fp_mode = cpu_state_fp_mode();
    if (engine_is_64_bit()) {
        memcpy(regs->r, env->xregs, sizeof regs->r);
        regs->sp = env->xregs[31];
        regs->pc = env->pc;
        regs->status = pstate_read(env) & (PSTATE_NZCV | PSTATE_BTYPE);
        return;
    }
    for (size_t i = 0; i < 13; i++)
        regs->r[i] = env->regs[i];
    regs->r[ARM_LR] = env->regs[ARM_LR];
    regs->sp = env->regs[13];
    regs->pc = env->regs[15];
    regs->status = cpsr_read(env);
}
