/* TCG's calls to Unicorn's helpers: done inline where they are common, and else made or refused. */
#include "core/engine/lift/lifter.h"

#include "core/engine/unicorn/cpu_state.h"
#include "core/engine/unicorn/replacements.h"

enum {
    MAX_ARGUMENTS = 6
};

/* Our heap lies in this range, and in a static build that is far from the state. */
static bool may_be_host_address(uint64_t value)
{
    return (value >= 1ULL << 39 && value < 1ULL << 47) || is_near_state((int64_t)value);
}

/* A host address would differ in another process. */
static Ref as_argument(Ref value)
{
    if (is_in_cpu(value))
        return ir_add((Node){IR_ADDRESS, .wide = true, .imm = node(value)->imm});
    if (is_constant(value) && may_be_host_address((uint64_t)node(value)->imm))
        ir.can_be_saved = false;
    return value;
}

static Ref call(const void *function, const Ref *arguments, unsigned count, bool wide_result)
{
    commit_flags();
    ir.can_be_saved &= is_near_state((intptr_t)function);
    for (unsigned i = 0; i < count; i++)
        ir_add((Node){IR_ARGUMENT, (uint8_t)i, .a = as_argument(arguments[i])});
    return ir_add((Node){IR_CALL, .wide = wide_result, .imm = (intptr_t)function});
}

typedef struct Intrinsic {
    const void *helper;
    Ref (*lift)(const Ref *arguments, unsigned detail);
    unsigned detail;
} Intrinsic;

static Ref ignore(const Ref *arguments, unsigned detail)
{
    (void)detail;
    return arguments[0];
}

static Ref take_exception(const Ref *arguments, unsigned detail)
{
    (void)detail;
    if (node(arguments[1])->imm != EXCP_SWI)
        return lift_refuse();
    const DecodedInstruction *instruction = lifter.instruction;
    lift_exit(EXIT_SVC, encoding_svc_number(key_isa(instruction->key), instruction->encoding));
    return 0;
}

static Ref divide(const Ref *arguments, unsigned wide)
{
    return ir_binary(IR_DIVIDE, wide, arguments[0], arguments[1]);
}

static Ref divide_signed(const Ref *arguments, unsigned wide)
{
    return ir_signed_binary(IR_DIVIDE, wide, arguments[0], arguments[1]);
}

static Ref reverse_bits(const Ref *arguments, unsigned wide)
{
    static const uint64_t masks[] = {0x0f0f0f0f0f0f0f0f, 0x3333333333333333, 0x5555555555555555};
    Ref value = ir_unary(IR_SWAP_BYTES, wide, arguments[0]);
    for (unsigned i = 0; i < COUNT_OF(masks); i++) {
        Ref high = ir_with_constant(IR_SHIFT_RIGHT, wide, value, 4 >> i);
        Ref low = ir_with_constant(IR_AND, wide, value, masks[i]);
        value = ir_sum(wide, ir_with_constant(IR_AND, wide, high, masks[i]),
                       ir_with_constant(IR_SHIFT_LEFT, wide, low, 4 >> i));
    }
    return value;
}

/* A 32-bit shift by a register's low byte, done in 64 bits so that the carry is one of them. */
static Ref shift_with_carry(const Ref *arguments, unsigned op)
{
    Ref count = ir_with_constant(IR_AND, false, arguments[2], 0xff);
    Ref most = ir_constant(63);
    Ref bounded = ir_select(false, ir_compare(ABOVE, false, count, most), most, count);
    bool left = op == IR_SHIFT_LEFT;
    Ref value = left ? arguments[1] : ir_with_constant(IR_SHIFT_LEFT, true, arguments[1], 32);
    Ref shifted = ir_binary(op, true, value, bounded);
    Ref carry = ir_bit_field(true, shifted, left ? 32 : 31, 1);
    lifter.new_flags[FLAG_C] =
        ir_select(false, ir_compare(EQUAL, false, count, ir_constant(0)), get_flag(FLAG_C), carry);
    return left ? ir_add((Node){IR_AND, .a = shifted, .b = ir_constant(UINT32_MAX)})
                : ir_with_constant(IR_SHIFT_RIGHT, true, shifted, 32);
}

static const uint32_t each_byte = 0x01010101;

static Ref masked(Ref value, uint32_t mask)
{
    return ir_with_constant(IR_AND, false, value, mask);
}

/* `uadd8` and `sel` are the heart of ARMv7's string functions. */
static Ref add_bytes(const Ref *arguments, unsigned detail)
{
    (void)detail;
    const uint32_t tops = each_byte << 7;
    Ref a = arguments[0];
    Ref b = arguments[1];
    Ref differ = ir_binary(IR_XOR, false, a, b);
    Ref low = ir_sum(false, masked(a, ~tops), masked(b, ~tops));
    Ref carries = ir_binary(IR_OR, false, ir_binary(IR_AND, false, a, b),
                            ir_binary(IR_AND, false, differ, low));
    Ref gathered = ir_with_constant(IR_MULTIPLY, false, masked(carries, tops), 0x00204081);
    write_state(&unicorn.env->GE, 4, ir_with_constant(IR_SHIFT_RIGHT, false, gathered, 28));
    return ir_binary(IR_XOR, false, low, masked(differ, tops));
}

static Ref select_bytes(const Ref *arguments, unsigned detail)
{
    (void)detail;
    Ref spread = masked(ir_with_constant(IR_MULTIPLY, false, arguments[0], 0x00204081), each_byte);
    Ref mask = ir_with_constant(IR_MULTIPLY, false, spread, 0xff);
    Ref differ = ir_binary(IR_XOR, false, arguments[1], arguments[2]);
    return ir_binary(IR_XOR, false, arguments[2], ir_binary(IR_AND, false, differ, mask));
}

/* `uqsub8` and its like. `kind` gives their lanes. */
static Ref saturating(VectorOp op, const Ref *arguments, unsigned kind)
{
    const Ref lanes = lanes_op(op, lanes_of_kind((uint8_t)kind), arguments[0], arguments[1], 0);
    return ir_low_half(lanes);
}

static Ref add_saturating(const Ref *arguments, unsigned kind)
{
    return saturating(VECTOR_ADD_SATURATING, arguments, kind);
}

static Ref subtract_saturating(const Ref *arguments, unsigned kind)
{
    return saturating(VECTOR_SUBTRACT_SATURATING, arguments, kind);
}

static Ref sum_distances(const Ref *arguments, unsigned detail)
{
    (void)detail;
    return ir_low_half(vector_op(VECTOR_SUM_OF_DISTANCES, arguments[0], arguments[1], 0));
}

static Ref even_bytes(const Ref *arguments, unsigned detail)
{
    (void)detail;
    return masked(arguments[0], 0x00ff00ff);
}

static Ref write_status(const Ref *arguments, unsigned detail)
{
    (void)detail;
    if (!is_constant(arguments[2]) || node(arguments[2])->imm != CPSR_NZCV)
        return lift_refuse();
    return ir_add((Node){IR_SET_NZCV, .a = arguments[1]});
}

static Ref get_fpscr(const Ref *arguments, unsigned detail)
{
    (void)detail;
    return call(cpu_state_fpscr, arguments, 0, false);
}

static Ref set_fpscr(const Ref *arguments, unsigned detail)
{
    (void)detail;
    return call(cpu_state_set_fpscr, arguments + 1, 1, false);
}

static Ref get_system_register(const Ref *arguments, unsigned detail)
{
    (void)detail;
    const ARMCPRegInfo *info = (const ARMCPRegInfo *)(intptr_t)node(arguments[1])->imm;
    /* The counter needs an exact count, which a block does not keep as it goes. */
    return info->type & ARM_CP_IO ? lift_refuse() : call(info->readfn, arguments, 2, true);
}

static Ref set_system_register(const Ref *arguments, unsigned detail)
{
    (void)detail;
    return call(helper_set_cp_reg64, arguments, 3, false);
}

static Ref require_clear(const Ref *arguments, unsigned detail)
{
    (void)detail;
    require_restartable();
    check_bits(arguments[0], (uint64_t)node(arguments[1])->imm);
    return 0;
}

static const Intrinsic intrinsics[] = {
    {require_clear_bits, require_clear, 0},
    {helper_lookup_tb_ptr, ignore, 0},
    {helper_exception_with_syndrome, take_exception, 0},
    {helper_rebuild_hflags_a64, ignore, 0},
    {helper_udiv, divide, false},
    {helper_udiv64, divide, true},
    {helper_sdiv, divide_signed, false},
    {helper_sdiv64, divide_signed, true},
    {helper_rbit, reverse_bits, false},
    {helper_rbit64, reverse_bits, true},
    {helper_shl_cc, shift_with_carry, IR_SHIFT_LEFT},
    {helper_shr_cc, shift_with_carry, IR_SHIFT_RIGHT},
    {helper_sar_cc, shift_with_carry, IR_SHIFT_SIGNED},
    {helper_uadd8, add_bytes, 0},
    {helper_sel_flags, select_bytes, 0},
    {helper_uqadd8, add_saturating, 0},
    {helper_uqadd16, add_saturating, 1},
    {helper_qadd8, add_saturating, SIGNED_LANES},
    {helper_qadd16, add_saturating, SIGNED_LANES | 1},
    {helper_uqsub8, subtract_saturating, 0},
    {helper_uqsub16, subtract_saturating, 1},
    {helper_qsub8, subtract_saturating, SIGNED_LANES},
    {helper_qsub16, subtract_saturating, SIGNED_LANES | 1},
    {helper_usad8, sum_distances, 0},
    {helper_uxtb16, even_bytes, 0},
    {helper_cpsr_write, write_status, 0},
    {helper_vfp_get_fpscr, get_fpscr, 0},
    {helper_vfp_set_fpscr, set_fpscr, 0},
    {helper_get_cp_reg64, get_system_register, 0},
    {helper_set_cp_reg64, set_system_register, 0},
};

/*
 * Guest registers and flags are not in Unicorn's CPU while our code runs, and a helper cannot
 * fault from here. So one that is given the whole CPU must be of a family that only does
 * arithmetic, with the sticky flags.
 */
static bool can_call(const HelperInfo *info, const Ref *arguments, unsigned count)
{
    static const char *const harmless[] = {
        "vfp_", "neon_", "add_s",      "add_us",    "sub_s",      "sub_us",
        "ssat", "usat",  "double_sat", "recps_f32", "rsqrts_f32", "gvec_",
    };
    bool takes_cpu = false;
    for (unsigned i = 0; i < count; i++)
        takes_cpu |= is_constant(arguments[i]) && node(arguments[i])->imm == (intptr_t)unicorn.env;
    for (size_t i = 0; takes_cpu && i < COUNT_OF(harmless); i++)
        takes_cpu = strncmp(info->name, harmless[i], strlen(harmless[i])) != 0;
    return !takes_cpu;
}

static void fence(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static Ref lift_helper(const void *helper, const Ref *arguments, unsigned count)
{
    for (size_t i = 0; i < COUNT_OF(intrinsics); i++) {
        if (intrinsics[i].helper == helper)
            return intrinsics[i].lift(arguments, intrinsics[i].detail);
    }
    Ref result = 0;
    if (lift_float_call(helper, arguments, &result))
        return result;
    const HelperInfo *info = helper_info(helper);
    return can_call(info, arguments, count)
               ? call(faster_helper(helper), arguments, count, info->size_mask & 1)
               : lift_refuse();
}

void lift_call(const TCGOp *op)
{
    if (op->opc == INDEX_op_mb) {
        if (op->args[0] & TCG_MO_ST_LD)
            call(fence, NULL, 0, false);
        return;
    }
    unsigned results = TCGOP_CALLO(op);
    unsigned count = TCGOP_CALLI(op);
    Ref arguments[MAX_ARGUMENTS] = {0};
    if (count > MAX_ARGUMENTS) {
        lift_refuse();
        return;
    }
    for (unsigned i = 0; i < count; i++)
        arguments[i] = value_of(op->args[results + i]);
    Ref result = lift_helper((const void *)op->args[results + count], arguments, count);
    if (results)
        assign(op->args[0], result);
}
