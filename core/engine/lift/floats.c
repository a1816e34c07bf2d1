/* Calls to Unicorn's floating-point helpers, as host instructions. */
#include "core/engine/lift/lifter.h"

#include "core/engine/unicorn/cpu_state.h"

#define BOTH_SIZES(name, kind, ...)                                                                \
    {helper_vfp_##name##s, kind, 4, 4, __VA_ARGS__},                                               \
    {                                                                                              \
        helper_vfp_##name##d, kind, 8, 8, __VA_ARGS__                                              \
    }

#define EACH_ROUNDING(...)                                                                         \
    {__VA_ARGS__, .rounding = ROUNDS_TO_NEAREST}, {__VA_ARGS__, .rounding = ROUNDS_UP},            \
        {__VA_ARGS__, .rounding = ROUNDS_DOWN}, {__VA_ARGS__, .rounding = ROUNDS_TO_ZERO},         \
    {                                                                                              \
        __VA_ARGS__, .rounding = ROUNDS_TIES_AWAY                                                  \
    }

#define TO_INTEGER(name, float_size, integer_size, unsigned_integer)                               \
    EACH_ROUNDING(helper_vfp_##name, FLOAT_TO_INTEGER, float_size, integer_size,                   \
                  .is_unsigned = unsigned_integer, .takes_scale = true)

static const FloatOperation operations[] = {
    BOTH_SIZES(add, FLOAT_ADD, .takes_cpu = false),
    BOTH_SIZES(sub, FLOAT_SUBTRACT, .takes_cpu = false),
    BOTH_SIZES(mul, FLOAT_MULTIPLY, .takes_cpu = false),
    BOTH_SIZES(div, FLOAT_DIVIDE, .takes_cpu = false),
    BOTH_SIZES(muladd, FLOAT_MULTIPLY_ADD, .takes_cpu = false),
    BOTH_SIZES(sqrt, FLOAT_SQUARE_ROOT, .takes_cpu = true),
    {helper_vfp_cmps_a64, FLOAT_COMPARE, 4, 4, .takes_cpu = false},
    {helper_vfp_cmpd_a64, FLOAT_COMPARE, 8, 4, .takes_cpu = false},
    {helper_vfp_cmpes_a64, FLOAT_COMPARE, 4, 4, .takes_cpu = false},
    {helper_vfp_cmped_a64, FLOAT_COMPARE, 8, 4, .takes_cpu = false},
    {helper_vfp_fcvtds, FLOAT_RESIZE, 4, 8, .takes_cpu = true},
    {helper_vfp_fcvtsd, FLOAT_RESIZE, 8, 4, .takes_cpu = true},
    {helper_vfp_sitos, FLOAT_FROM_INTEGER, 4, 4, .is_unsigned = false},
    {helper_vfp_sitod, FLOAT_FROM_INTEGER, 4, 8, .is_unsigned = false},
    {helper_vfp_uitos, FLOAT_FROM_INTEGER, 4, 4, .is_unsigned = true},
    {helper_vfp_uitod, FLOAT_FROM_INTEGER, 4, 8, .is_unsigned = true},
    {helper_vfp_sqtos, FLOAT_FROM_INTEGER, 8, 4, .takes_scale = true},
    {helper_vfp_sqtod, FLOAT_FROM_INTEGER, 8, 8, .takes_scale = true},
    {helper_vfp_uqtos, FLOAT_FROM_INTEGER, 8, 4, .is_unsigned = true, .takes_scale = true},
    {helper_vfp_uqtod, FLOAT_FROM_INTEGER, 8, 8, .is_unsigned = true, .takes_scale = true},
    {helper_vfp_sltos, FLOAT_FROM_INTEGER, 4, 4, .takes_scale = true},
    {helper_vfp_ultos, FLOAT_FROM_INTEGER, 4, 4, .is_unsigned = true, .takes_scale = true},
    {helper_vfp_tosizs, FLOAT_TO_INTEGER, 4, 4, .is_unsigned = false},
    {helper_vfp_tosizd, FLOAT_TO_INTEGER, 8, 4, .is_unsigned = false},
    {helper_vfp_touizs, FLOAT_TO_INTEGER, 4, 4, .is_unsigned = true},
    {helper_vfp_touizd, FLOAT_TO_INTEGER, 8, 4, .is_unsigned = true},
    BOTH_SIZES(min, FLOAT_MINIMUM, .takes_cpu = false),
    BOTH_SIZES(max, FLOAT_MAXIMUM, .takes_cpu = false),
    BOTH_SIZES(minnum, FLOAT_MINIMUM_NUMBER, .takes_cpu = false),
    BOTH_SIZES(maxnum, FLOAT_MAXIMUM_NUMBER, .takes_cpu = false),
    {helper_neon_ceq_f32, FLOAT_EQUAL, 4, 4, .takes_cpu = false},
    {helper_neon_ceq_f64, FLOAT_EQUAL, 8, 8, .takes_cpu = false},
    {helper_neon_cge_f32, FLOAT_NOT_LESS, 4, 4, .takes_cpu = false},
    {helper_neon_cge_f64, FLOAT_NOT_LESS, 8, 8, .takes_cpu = false},
    {helper_neon_cgt_f32, FLOAT_GREATER, 4, 4, .takes_cpu = false},
    {helper_neon_cgt_f64, FLOAT_GREATER, 8, 8, .takes_cpu = false},
    {helper_rints_exact, FLOAT_ROUND, 4, 4, .takes_cpu = false},
    {helper_rintd_exact, FLOAT_ROUND, 8, 8, .takes_cpu = false},

    /* Unicorn sets the rounding mode around these helpers, so a call does not tell which is meant.
     */
    EACH_ROUNDING(helper_rints, FLOAT_ROUND, 4, 4),
    EACH_ROUNDING(helper_rintd, FLOAT_ROUND, 8, 8),
    TO_INTEGER(tosls, 4, 4, false),
    TO_INTEGER(tosqs, 4, 8, false),
    TO_INTEGER(tosld, 8, 4, false),
    TO_INTEGER(tosqd, 8, 8, false),
    TO_INTEGER(touls, 4, 4, true),
    TO_INTEGER(touqs, 4, 8, true),
    TO_INTEGER(tould, 8, 4, true),
    TO_INTEGER(touqd, 8, 8, true),
};

static unsigned operand_count(const FloatOperation *operation)
{
    if (operation->kind == FLOAT_MULTIPLY_ADD)
        return 3;
    return operation->kind == FLOAT_SQUARE_ROOT || operation->kind >= FLOAT_ROUND ? 1 : 2;
}

uint64_t float_exactly(const FloatOperation *operation, bool standard, const uint64_t operands[3])
{
    static const signed char modes[] = {
        [ROUNDS_TO_NEAREST] = float_round_nearest_even,
        [ROUNDS_UP] = float_round_up,
        [ROUNDS_DOWN] = float_round_down,
        [ROUNDS_TO_ZERO] = float_round_to_zero,
        [ROUNDS_TIES_AWAY] = float_round_ties_away,
    };
    CPUARMState *env = unicorn.env;
    float_status *status = standard ? &env->vfp.standard_fp_status : &env->vfp.fp_status;
    uint64_t arguments[4] = {operands[0], operands[1], operands[2]};
    unsigned count = operand_count(operation);
    if (operation->takes_scale)
        arguments[count++] = 0;
    arguments[count] = operation->takes_cpu ? (uintptr_t)env : (uintptr_t)status;
    const int usual_mode = get_float_rounding_mode(status);
    if (operation->rounding)
        set_float_rounding_mode(modes[operation->rounding], status);
    /* Every helper takes and returns whole registers, which is how TCG calls them too. */
    uint64_t (*helper)(uint64_t, uint64_t, uint64_t, uint64_t) = operation->helper;
    const uint64_t result = helper(arguments[0], arguments[1], arguments[2], arguments[3]);
    set_float_rounding_mode(usual_mode, status);
    return result;
}

static const FloatOperation *operation_of(const void *helper)
{
    for (size_t i = 0; !operations[i].rounding; i++) {
        if (operations[i].helper == helper)
            return &operations[i];
    }
    return NULL;
}

/* 0 if the guest rounds in a way that the host is not set to. */
static Ref lift_float(const FloatOperation *operation, bool standard, const Ref *operands)
{
    uint32_t mode = standard ? FPSCR_FLUSH_TO_ZERO : cpu_state_fp_mode();
    ir.needs_fp_mode |= !standard;
    if (mode & FPSCR_ROUNDING && !cpu_state_has_one_rounding_mode())
        return 0;
    unsigned count = operand_count(operation);
    uint8_t kind =
        (standard ? FLOAT_STANDARD : 0) | (mode & FPSCR_FLUSH_TO_ZERO ? FLOAT_FLUSHES : 0);
    return ir_add((Node){IR_FLOAT, kind, operation->result_size, .wide = true, .a = operands[0],
                         .b = count > 1 ? operands[1] : 0, .c = count > 2 ? operands[2] : 0,
                         .imm = (intptr_t)operation, .ones = size_mask(operation->result_size)});
}

static const FloatOperation *operation_like(FloatOperation wanted)
{
    const FloatOperation *row = operations;
    while (row->kind != wanted.kind || row->operand_size != wanted.operand_size ||
           row->result_size != wanted.result_size || row->is_unsigned != wanted.is_unsigned ||
           row->rounding != wanted.rounding)
        row++;
    return row;
}

bool float_lanes_are_possible(void)
{
    ir.needs_fp_mode |= engine_is_64_bit();
    return !engine_is_64_bit() || !(cpu_state_fp_mode() & FPSCR_ROUNDING);
}

Ref lift_float_lanes(FloatKind kind, unsigned lane_size, unsigned size, const Ref operands[3])
{
    FloatOperation wanted = {
        .kind = kind, .operand_size = (uint8_t)lane_size, .result_size = (uint8_t)lane_size};
    Ref result = lift_float(operation_like(wanted), !engine_is_64_bit(), operands);
    node(result)->size = (uint8_t)size;
    node(result)->ones = UINT64_MAX;
    return result;
}

Ref lift_float_like(FloatOperation wanted, Ref value)
{
    return lift_float(operation_like(wanted), false, (const Ref[3]){value});
}

/* VFP's comparison is AArch64's, with the result going to FPSCR. */
static bool lift_vfp_compare(const void *helper, const Ref *arguments)
{
    static const void *const equivalents[][2] = {
        {helper_vfp_cmps, helper_vfp_cmps_a64},
        {helper_vfp_cmpd, helper_vfp_cmpd_a64},
        {helper_vfp_cmpes, helper_vfp_cmpes_a64},
        {helper_vfp_cmped, helper_vfp_cmped_a64},
    };
    for (size_t i = 0; i < COUNT_OF(equivalents); i++) {
        Ref flags = equivalents[i][0] == helper
                        ? lift_float(operation_of(equivalents[i][1]), false, arguments)
                        : 0;
        if (!flags)
            continue;
        const uint32_t *fpscr = &unicorn.env->vfp.xregs[ARM_VFP_FPSCR];
        Ref rest = ir_with_constant(IR_AND, false, read_state(fpscr, 4), ~CPSR_NZCV);
        write_state(fpscr, 4, ir_binary(IR_OR, false, rest, flags));
        return true;
    }
    return false;
}

static Ref lift_sign_change(const void *helper, Ref value)
{
    bool single = helper == helper_vfp_negs || helper == helper_vfp_abss;
    bool negates = helper == helper_vfp_negs || helper == helper_vfp_negd;
    if (!single && !negates && helper != helper_vfp_absd)
        return 0;
    uint64_t sign = (uint64_t)1 << (single ? 31 : 63);
    return ir_add((Node){IR_VECTOR, .size = single ? 4 : 8, .wide = !single, .a = value,
                         .b = ir_vector_constant(negates ? sign : sign - 1, 0),
                         .imm = negates ? VECTOR_XOR : VECTOR_AND});
}

bool lift_float_call(const void *helper, const Ref *arguments, Ref *result)
{
    *result = lift_sign_change(helper, arguments[0]);
    if (*result || lift_vfp_compare(helper, arguments))
        return true;
    const FloatOperation *operation = operation_of(helper);
    if (!operation)
        return false;
    unsigned count = operand_count(operation);
    if (operation->takes_scale && (!is_constant(arguments[count]) || node(arguments[count++])->imm))
        return false;
    bool standard = node(arguments[count])->imm == (intptr_t)&unicorn.env->vfp.standard_fp_status;
    *result = lift_float(operation, standard, arguments);
    if (*result && operation->kind == FLOAT_COMPARE) {
        ir_add((Node){IR_SET_NZCV, .a = *result});
        lifter.flags_are_set = true;
    }
    return *result;
}
