/* Finds registers in Unicorn's CPU, and keeps the summary of which ones have undefined bits. */
#include "core/engine/definedness/shadow_registers.h"

CurrentShadows current_shadows;

unsigned reg_at(size_t offset)
{
    static const size_t others[] = {
        offsetof(CPUARMState, VF), offsetof(CPUARMState, CF),
        offsetof(CPUARMState, ZF), offsetof(CPUARMState, NF),
        offsetof(CPUARMState, GE), offsetof(CPUARMState, vfp.xregs[ARM_VFP_FPSCR]),
    };
    size_t in_integers = offset - offsetof(CPUARMState, xregs);
    size_t in_vectors = offset - offsetof(CPUARMState, vfp.zregs);
    if (offset < offsetof(CPUARMState, regs[15]))
        return (unsigned)offset / 4;
    if (in_integers < sizeof unicorn.env->xregs)
        return (unsigned)in_integers / 8;
    if (in_vectors < sizeof unicorn.env->vfp.zregs)
        return FIRST_VECTOR_REG + in_vectors / sizeof(ARMVectorReg) * 2 + in_vectors / 8 % 2;
    unsigned reg = REG_V;
    while (reg < NO_REG && others[reg - REG_V] != offset)
        reg++;
    return reg;
}

uint64_t reg_value(unsigned reg)
{
    const Registers *regs = vcpu.thread->regs;
    if (reg < FIRST_VECTOR_REG)
        return reg == sp_reg() ? regs->sp : regs->r[reg];
    if (reg < REG_V)
        return unicorn.env->vfp.zregs[(reg - FIRST_VECTOR_REG) / 2].d[reg % 2];
    if (reg > REG_N)
        return reg == REG_GE ? unicorn.env->GE : unicorn.env->vfp.xregs[ARM_VFP_FPSCR];
    uint64_t flag = regs->status >> (28 + reg - REG_V) & 1;
    return reg == REG_C ? flag : reg == REG_Z ? !flag : flag << 31;
}

static uint64_t bit(unsigned number)
{
    return (uint64_t)1 << number;
}

/* The flags take the bits of SP and PC. On ARM, each single-precision register has its own. */
uint64_t dirty_bits(unsigned reg, uint64_t mask)
{
    const bool wide = engine_is_64_bit();
    unsigned half = reg - FIRST_VECTOR_REG;
    if (!mask || reg == NO_REG || reg == sp_reg())
        return 0;
    if (reg < FIRST_VECTOR_REG)
        return bit(reg);
    if (reg >= REG_V)
        return wide ? bit(31) : reg <= REG_N ? bit(15) : bit(13);
    if (wide)
        return bit(32 + half / 2);
    if (half >= 16)
        return half < 32 ? bit(half) : 0;
    return ((uint32_t)mask ? bit(32 + 2 * half) : 0) | (mask >> 32 ? bit(33 + 2 * half) : 0);
}

void regs_sum_up(const uint8_t *regs, unsigned count, uint64_t bits)
{
    RegisterShadows *registers = current_shadows.registers;
    uint64_t dirty = current_shadows.dirty & ~bits;
    for (unsigned i = 0; i < count; i++)
        dirty |= dirty_bits(regs[i], registers->undefined[regs[i]]);
    registers->dirty = current_shadows.dirty = dirty;
}

void regs_define(uint64_t dirty)
{
    RegisterShadows *registers = current_shadows.registers;
    registers_define(registers, (uint32_t)dirty);
    dirty &= current_shadows.dirty;
    registers->dirty = current_shadows.dirty &= ~dirty;
    for (unsigned reg = FIRST_VECTOR_REG; dirty && reg < SHADOW_REGISTERS; reg++) {
        uint64_t *undefined = &registers->undefined[reg];
        for (uint64_t half = UINT32_MAX; *undefined && half; half <<= 32)
            *undefined &= dirty_bits(reg, half) & dirty ? ~half : UINT64_MAX;
    }
    if (dirty & dirty_bits(REG_N, 1))
        registers->undecided = 0;
}

void definedness_set_thread(RegisterShadows *registers)
{
    current_shadows = (CurrentShadows){registers->dirty, registers};
}

void registers_define(RegisterShadows *registers, uint32_t set)
{
    for (set &= (uint32_t)registers->dirty; set; set &= set - 1) {
        unsigned reg = (unsigned)ctz32(set);
        if (registers->undefined[reg])
            registers->dirty &= ~bit(reg);
        registers->undefined[reg] = 0;
    }
    if (registers == current_shadows.registers)
        current_shadows.dirty = registers->dirty;
}

#define BOTH(name, ...) [INDEX_op_##name##_i32] = __VA_ARGS__, [INDEX_op_##name##_i64] = __VA_ARGS__

FieldAccess field_access(const TCGOp *op)
{
    static const FieldAccess accesses[UINT8_MAX + 1] = {
        BOTH(ld8u, {.size = 1}),
        BOTH(ld16u, {.size = 2}),
        BOTH(ld8s, {1, .is_signed = true}),
        BOTH(ld16s, {2, .is_signed = true}),
        BOTH(st8, {1, .writes = true}),
        BOTH(st16, {2, .writes = true}),
        [INDEX_op_ld_i32] = {.size = 4},
        [INDEX_op_ld32u_i64] = {.size = 4},
        [INDEX_op_ld32s_i64] = {4, .is_signed = true},
        [INDEX_op_ld_i64] = {.size = 8},
        [INDEX_op_st_i32] = {4, .writes = true},
        [INDEX_op_st32_i64] = {4, .writes = true},
        [INDEX_op_st_i64] = {8, .writes = true},
    };
    if (op->opc == INDEX_op_ld_vec || op->opc == INDEX_op_st_vec)
        return (FieldAccess){8 << TCGOP_VECL(op), .writes = op->opc == INDEX_op_st_vec};
    if (op->opc == INDEX_op_dupm_vec)
        return (FieldAccess){.size = 1 << TCGOP_VECE(op)};
    return accesses[op->opc];
}
