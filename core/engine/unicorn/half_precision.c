/*
 * Half-precision arithmetic in ARM and Thumb code, which Unicorn has only for AArch64. Transfers
 * become plain operations, and everything else becomes one call that works through its lanes.
 */
#include "core/engine/unicorn/half_precision.h"

#include "core/engine/unicorn/replacements.h"

/* The inputs for one lane. A scalar's are whole registers, as conversions need all 32 bits. */
typedef struct Lane {
    uint32_t d, n, m;
    uint32_t encoding;
    unsigned detail; /* its row's */
    float_status *status;
} Lane;

typedef enum Shape {
    SCALAR,
    VECTOR,
    PAIRWISE,
    BY_ELEMENT,
    UNARY, /* a vector whose encoding has something else in the place of the first operand */
} Shape;

typedef struct Row {
    Replacement replacement;
    Shape shape;
    uint32_t (*operation)(const Lane *lane);
    unsigned detail;
} Row;

/* The bits of `detail`. Each operation says which it heeds. */
enum {
    NEGATE_PRODUCT = 1,
    NEGATE_ADDEND = 2,

    LESS = 1,
    EQUAL = 2,
    GREATER = 4,
    ABSOLUTE = 8,
    WITH_ZERO = 16,

    /* With neither of the first two, rounding follows the status. */
    TOWARDS_ZERO = 1,
    AS_ENCODED = 2, /* in a two-bit field */
    EXACT = 4,
    UNSIGNED = 8,
    FIXED_POINT = 16,
};

enum {
    SIGN = 0x8000,
    ALL_ONES = 0xffff,
};

float_status half_precision_status(bool for_neon)
{
    float_status status = unicorn.env->vfp.fp_status_f16;
    if (for_neon) {
        set_float_rounding_mode(float_round_nearest_even, &status);
        set_default_nan_mode(true, &status);
    }
    return status;
}

void half_precision_keep_exceptions(float_status *status)
{
    float_raise(get_float_exception_flags(status), &unicorn.env->vfp.fp_status_f16);
}

static bool is_neon(uint32_t encoding)
{
    return encoding >> 25 == 0xf2 >> 1;
}

#define BINARY(name, function)                                                                     \
    static uint32_t name(const Lane *lane)                                                         \
    {                                                                                              \
        return function((float16)lane->n, (float16)lane->m, lane->status);                         \
    }

BINARY(add, float16_add)
BINARY(divide, float16_div)
BINARY(maximum, float16_max)
BINARY(minimum, float16_min)
BINARY(maximum_number, float16_maxnum)
BINARY(minimum_number, float16_minnum)
BINARY(subtract, float16_sub)

static uint32_t difference(const Lane *lane)
{
    return subtract(lane) & ~SIGN;
}

static float16 negated_if(const Lane *lane, unsigned bit, uint32_t value)
{
    return (float16)(lane->detail & bit ? value ^ SIGN : value);
}

static uint32_t multiply(const Lane *lane)
{
    return negated_if(lane, NEGATE_PRODUCT,
                      float16_mul((float16)lane->n, (float16)lane->m, lane->status));
}

static uint32_t multiply_add(const Lane *lane)
{
    return float16_add(negated_if(lane, NEGATE_ADDEND, lane->d), (float16)multiply(lane),
                       lane->status);
}

static uint32_t fused_multiply_add(const Lane *lane)
{
    return float16_muladd(negated_if(lane, NEGATE_PRODUCT, lane->n), (float16)lane->m,
                          negated_if(lane, NEGATE_ADDEND, lane->d), 0, lane->status);
}

/* Newton's steps round their product, unlike AArch64's, and take infinity times zero for zero. */
static uint32_t newton_step(const Lane *lane, float16 constant)
{
    float16 n = float16_squash_input_denormal((float16)lane->n, lane->status);
    float16 m = float16_squash_input_denormal((float16)lane->m, lane->status);
    if ((float16_is_infinity(n) && float16_is_zero(m)) ||
        (float16_is_zero(n) && float16_is_infinity(m)))
        return constant;
    return float16_sub(constant, float16_mul(n, m, lane->status), lane->status);
}

static uint32_t reciprocal_step(const Lane *lane)
{
    return newton_step(lane, float16_two);
}

static uint32_t root_step(const Lane *lane)
{
    return float16_div((float16)newton_step(lane, float16_three), float16_two, lane->status);
}

static uint32_t absolute(const Lane *lane)
{
    return float16_abs((float16)lane->m);
}

static uint32_t negate(const Lane *lane)
{
    return float16_chs((float16)lane->m);
}

static uint32_t square_root(const Lane *lane)
{
    return float16_sqrt((float16)lane->m, lane->status);
}

static uint32_t reciprocal_estimate(const Lane *lane)
{
    return helper_recpe_f16((float16)lane->m, lane->status);
}

static uint32_t root_estimate(const Lane *lane)
{
    return helper_rsqrte_f16((float16)lane->m, lane->status);
}

static uint32_t constant(const Lane *lane)
{
    return (uint32_t)vfp_expand_imm(MO_16, (lane->encoding >> 12 & 0xf0) | (lane->encoding & 15));
}

static uint32_t insert_top_half(const Lane *lane)
{
    return deposit32(lane->d, 16, 16, lane->m);
}

static uint32_t extract_top_half(const Lane *lane)
{
    return lane->m >> 16;
}

/* Only a test for equality passes over a quiet NaN in silence. */
static uint32_t compare_lanes(const Lane *lane)
{
    uint32_t mask = lane->detail & ABSOLUTE ? ~SIGN : ALL_ONES;
    float16 left = (float16)(lane->detail & WITH_ZERO ? lane->m : lane->n & mask);
    float16 right = (float16)(lane->detail & WITH_ZERO ? 0 : lane->m & mask);
    int relation = (lane->detail & (LESS | GREATER) ? float16_compare : float16_compare_quiet)(
        left, right, lane->status);
    return relation != float_relation_unordered && (lane->detail >> (relation + 1) & 1) ? ALL_ONES
                                                                                        : 0;
}

static uint32_t compare_into_flags(const Lane *lane)
{
    static const uint8_t nzcv[] = {0x8, 0x6, 0x2, 0x3}; /* less, equal, greater, unordered */
    int relation = (lane->encoding >> 7 & 1 ? float16_compare : float16_compare_quiet)(
        (float16)lane->d, (float16)(lane->detail & WITH_ZERO ? 0 : lane->m), lane->status);
    uint32_t *fpscr = &unicorn.env->vfp.xregs[ARM_VFP_FPSCR];
    *fpscr = deposit32(*fpscr, 28, 4, nzcv[relation + 1]);
    return lane->d;
}

static int rounding_of(const Lane *lane, unsigned field)
{
    static const int modes[] = {float_round_ties_away, float_round_nearest_even, float_round_up,
                                float_round_down};
    if (lane->detail & AS_ENCODED)
        return modes[field & 3];
    return lane->detail & TOWARDS_ZERO ? float_round_to_zero
                                       : get_float_rounding_mode(lane->status);
}

static uint32_t round_to_integral(const Lane *lane)
{
    /* NEON numbers the modes in an order of its own, in three bits. */
    static const uint8_t neon_fields[8] = {[0] = 1, [2] = 0, [5] = 3, [7] = 2};
    uint32_t encoding = lane->encoding;
    unsigned field = is_neon(encoding) ? neon_fields[encoding >> 7 & 7] : encoding >> 16;
    set_float_rounding_mode(rounding_of(lane, field), lane->status);
    return (lane->detail & EXACT ? helper_advsimd_rinth_exact
                                 : helper_advsimd_rinth)((float16)lane->m, lane->status);
}

/* The integer side of a conversion. */
typedef struct Integer {
    bool is_short;
    int fraction_bits;
    uint32_t operand; /* VFP converts fixed point in place */
} Integer;

static Integer integer_of(const Lane *lane)
{
    uint32_t encoding = lane->encoding;
    if (!(lane->detail & FIXED_POINT))
        return (Integer){is_neon(encoding), 0, lane->m};
    if (is_neon(encoding))
        return (Integer){true, 64 - (int)extract32(encoding, 16, 6), lane->m};
    bool is_short = !(encoding >> 7 & 1);
    int integer_bits = (int)((encoding & 15) << 1 | (encoding >> 5 & 1));
    return (Integer){is_short, (is_short ? 16 : 32) - integer_bits, lane->d};
}

static uint32_t to_integer(const Lane *lane)
{
    Integer integer = integer_of(lane);
    float16 value = (float16)integer.operand;
    int mode = rounding_of(lane, lane->encoding >> (is_neon(lane->encoding) ? 8 : 16));
    int scale = integer.fraction_bits;
    if (float16_is_any_nan(value)) {
        float_raise(float_flag_invalid, lane->status);
        return 0;
    }
    if (lane->detail & UNSIGNED)
        return integer.is_short ? float16_to_uint16_scalbn(value, mode, scale, lane->status)
                                : float16_to_uint32_scalbn(value, mode, scale, lane->status);
    return (uint32_t)(integer.is_short ? float16_to_int16_scalbn(value, mode, scale, lane->status)
                                       : float16_to_int32_scalbn(value, mode, scale, lane->status));
}

static uint32_t from_integer(const Lane *lane)
{
    Integer integer = integer_of(lane);
    int bits = integer.is_short ? 16 : 32;
    int64_t value = lane->detail & UNSIGNED ? (int64_t)extract32(integer.operand, 0, bits)
                                            : sextract32(integer.operand, 0, bits);
    if (lane->detail & FIXED_POINT)
        set_float_rounding_mode(float_round_nearest_even, lane->status);
    return int64_to_float16_scalbn(value, -integer.fraction_bits, lane->status);
}

/* Where the four bits of a register's number lie in an encoding, and where its fifth bit does. */
typedef struct Field {
    int four, fifth;
} Field;

static const Field field_d = {12, 22};
static const Field field_n = {16, 7};
static const Field field_m = {0, 5};

static uint32_t *single_register(uint32_t encoding, Field field)
{
    return (uint32_t *)unicorn.env->vfp.zregs +
           (extract32(encoding, field.four, 4) << 1 | extract32(encoding, field.fifth, 1));
}

static uint16_t *double_register(unsigned number)
{
    return (uint16_t *)((uint64_t *)unicorn.env->vfp.zregs + number);
}

static uint16_t *vector_register(uint32_t encoding, Field field)
{
    return double_register(extract32(encoding, field.fifth, 1) << 4 |
                           extract32(encoding, field.four, 4));
}

static bool is_quadword(const Row *row, uint32_t encoding)
{
    return row->shape != SCALAR && extract32(encoding, row->shape == BY_ELEMENT ? 24 : 6, 1);
}

static void execute_vector(const Row *row, Lane *lane)
{
    uint32_t encoding = lane->encoding;
    uint16_t *d = vector_register(encoding, field_d);
    const uint16_t *m = vector_register(encoding, field_m);
    const uint16_t *n = row->shape == UNARY ? m : vector_register(encoding, field_n);
    const uint16_t *element =
        double_register(encoding & 7) + ((encoding >> 4 & 2) | (encoding >> 3 & 1));
    size_t count = is_quadword(row, encoding) ? 8 : 4;
    uint16_t results[8];
    for (size_t i = 0; i < count; i++) {
        const uint16_t *pair = (i < 2 ? n : m) + i % 2 * 2;
        lane->d = d[i];
        lane->n = row->shape == PAIRWISE ? pair[0] : n[i];
        lane->m = row->shape == PAIRWISE ? pair[1] : row->shape == BY_ELEMENT ? *element : m[i];
        results[i] = (uint16_t)row->operation(lane);
    }
    memcpy(d, results, count * sizeof *results);
}

static void execute(const Row *row, uint32_t encoding)
{
    float_status status = half_precision_status(row->shape != SCALAR);
    Lane lane = {.encoding = encoding, .detail = row->detail, .status = &status};
    if (row->shape == SCALAR) {
        lane.d = *single_register(encoding, field_d);
        lane.n = *single_register(encoding, field_n);
        lane.m = *single_register(encoding, field_m);
        *single_register(encoding, field_d) = row->operation(&lane);
    } else {
        execute_vector(row, &lane);
    }
    half_precision_keep_exceptions(&status);
}

static void arithmetic(const Replaced *instruction)
{
    const Row *row = (const Row *)instruction->row;
    uint32_t encoding = instruction->encoding;
    /* A quadword is a pair of registers that starts at an even number. */
    uint32_t odd = encoding >> field_d.four | (row->shape == UNARY ? 0 : encoding >> field_n.four) |
                   (row->shape == BY_ELEMENT ? 0 : encoding >> field_m.four);
    if (is_quadword(row, encoding) && (odd & 1 || row->shape == PAIRWISE))
        replacement_refuse();
    emit_helper_call(execute, NULL, scratch_value((uintptr_t)row), scratch_value(encoding));
}

static ptrdiff_t offset_of_single(uint32_t encoding, Field field)
{
    return (char *)single_register(encoding, field) - (char *)unicorn.env;
}

static TCGv_i64 read_half(uint32_t encoding, Field field)
{
    TCGv_i64 value = scratch_value(0);
    tcg_gen_ld16u_i64(unicorn.tcg, value, unicorn.tcg->cpu_env, offset_of_single(encoding, field));
    return value;
}

static void write_single(uint32_t encoding, Field field, TCGv_i64 value)
{
    tcg_gen_st32_i64(unicorn.tcg, value, unicorn.tcg->cpu_env, offset_of_single(encoding, field));
}

static void load_or_store(const Replaced *instruction)
{
    TCGContext *tcg = unicorn.tcg;
    const DisasContext *context = container_of(instruction->base, DisasContext, base);
    uint32_t encoding = instruction->encoding;
    unsigned base = extract32(encoding, 16, 4);
    int offset = (int)(encoding & 0xff) * (extract32(encoding, 23, 1) ? 2 : -2);
    TCGv_i64 address = scratch_value(align_down(context->pc_curr + (context->thumb ? 4 : 8), 4));
    if (base != 15)
        tcg_gen_extu_i32_i64(tcg, address, tcg->cpu_R[base]);
    tcg_gen_addi_i64(tcg, address, address, offset);
    tcg_gen_ext32u_i64(tcg, address, address);
    if (extract32(encoding, 20, 1)) {
        TCGv_i64 value = scratch_value(0);
        tcg_gen_qemu_ld_i64(tcg, value, address, 0, MO_UW | context->be_data);
        write_single(encoding, field_d, value);
    } else {
        tcg_gen_qemu_st_i64(tcg, read_half(encoding, field_d), address, 0,
                            MO_UW | context->be_data);
    }
}

static void move_with_core_register(const Replaced *instruction)
{
    TCGContext *tcg = unicorn.tcg;
    uint32_t encoding = instruction->encoding;
    unsigned core = extract32(encoding, 12, 4);
    if (core == 15)
        replacement_refuse();
    if (extract32(encoding, 20, 1))
        return tcg_gen_extrl_i64_i32(tcg, tcg->cpu_R[core], read_half(encoding, field_n));
    TCGv_i64 value = scratch_value(0);
    tcg_gen_extu_i32_i64(tcg, value, tcg->cpu_R[core]);
    tcg_gen_ext16u_i64(tcg, value, value);
    write_single(encoding, field_n, value);
}

static void select_by_flags(const Replaced *instruction)
{
    static const uint8_t conditions[] = {0, 6, 10, 12}; /* eq, vs, ge, gt */
    TCGContext *tcg = unicorn.tcg;
    uint32_t encoding = instruction->encoding;
    DisasCompare test;
    TCGv_i64 chosen = scratch_value(0);
    arm_test_cc(tcg, &test, conditions[extract32(encoding, 20, 2)]);
    tcg_gen_ext_i32_i64(tcg, chosen, test.value);
    arm_free_cc(tcg, &test);
    tcg_gen_movcond_i64(tcg, test.cond, chosen, chosen, scratch_value(0),
                        read_half(encoding, field_n), read_half(encoding, field_m));
    write_single(encoding, field_d, chosen);
}

#define VFP(bits) {0x0fb00f50, 0x0e000900 | (bits), arithmetic}, SCALAR
#define VFP_UNARY(bits) {0x0fbf0fd0, 0x0eb00940 | (bits), arithmetic}, SCALAR
#define VFP_FIXED(bits) {0x0fbf0f50, 0x0eba0940 | (bits), arithmetic}, SCALAR
#define ARMV8(mask, bits) {mask, bits, arithmetic}, SCALAR
#define NEON(bits)                                                                                 \
    {                                                                                              \
        0xffb00f10, 0xf2100000 | (bits), arithmetic                                                \
    }
#define NEON_UNARY(bits) {0xffbf0f90, 0xf3b40000 | (bits), arithmetic}, UNARY
#define NEON_ELEMENT(bits) {0xfeb00f50, 0xf2900040 | (bits), arithmetic}, BY_ELEMENT
#define NEON_FIXED(bits) {0xffb00f90, 0xf2b00c10 | (bits), arithmetic}, UNARY

static const Row unconditional_rows[] = {
    {{0xff800f50, 0xfe000900, select_by_flags}, SCALAR, NULL, 0},
    {ARMV8(0xffb00f50, 0xfe800900), maximum_number, 0},
    {ARMV8(0xffb00f50, 0xfe800940), minimum_number, 0},
    {ARMV8(0xffbc0fd0, 0xfeb80940), round_to_integral, AS_ENCODED},
    {ARMV8(0xffbc0fd0, 0xfebc0940), to_integer, AS_ENCODED | UNSIGNED},
    {ARMV8(0xffbc0fd0, 0xfebc09c0), to_integer, AS_ENCODED},
    {ARMV8(0xffbf0fd0, 0xfeb00a40), extract_top_half, 0},
    {ARMV8(0xffbf0fd0, 0xfeb00ac0), insert_top_half, 0},

    {NEON(0x00000c10), VECTOR, fused_multiply_add, 0},
    {NEON(0x00200c10), VECTOR, fused_multiply_add, NEGATE_PRODUCT},
    {NEON(0x00000d00), VECTOR, add, 0},
    {NEON(0x00200d00), VECTOR, subtract, 0},
    {NEON(0x01000d00), PAIRWISE, add, 0},
    {NEON(0x01200d00), VECTOR, difference, 0},
    {NEON(0x00000d10), VECTOR, multiply_add, 0},
    {NEON(0x00200d10), VECTOR, multiply_add, NEGATE_PRODUCT},
    {NEON(0x01000d10), VECTOR, multiply, 0},
    {NEON(0x00000e00), VECTOR, compare_lanes, EQUAL},
    {NEON(0x01000e00), VECTOR, compare_lanes, GREATER | EQUAL},
    {NEON(0x01200e00), VECTOR, compare_lanes, GREATER},
    {NEON(0x01000e10), VECTOR, compare_lanes, ABSOLUTE | GREATER | EQUAL},
    {NEON(0x01200e10), VECTOR, compare_lanes, ABSOLUTE | GREATER},
    {NEON(0x00000f00), VECTOR, maximum, 0},
    {NEON(0x00200f00), VECTOR, minimum, 0},
    {NEON(0x01000f00), PAIRWISE, maximum, 0},
    {NEON(0x01200f00), PAIRWISE, minimum, 0},
    {NEON(0x00000f10), VECTOR, reciprocal_step, 0},
    {NEON(0x00200f10), VECTOR, root_step, 0},
    {NEON(0x01000f10), VECTOR, maximum_number, 0},
    {NEON(0x01200f10), VECTOR, minimum_number, 0},

    {NEON_ELEMENT(0x100), multiply_add, 0},
    {NEON_ELEMENT(0x500), multiply_add, NEGATE_PRODUCT},
    {NEON_ELEMENT(0x900), multiply, 0},

    {NEON_FIXED(0x00000000), from_integer, FIXED_POINT},
    {NEON_FIXED(0x01000000), from_integer, FIXED_POINT | UNSIGNED},
    {NEON_FIXED(0x00000100), to_integer, FIXED_POINT | TOWARDS_ZERO},
    {NEON_FIXED(0x01000100), to_integer, FIXED_POINT | TOWARDS_ZERO | UNSIGNED},

    {NEON_UNARY(0x10400), compare_lanes, WITH_ZERO | GREATER},
    {NEON_UNARY(0x10480), compare_lanes, WITH_ZERO | GREATER | EQUAL},
    {NEON_UNARY(0x10500), compare_lanes, WITH_ZERO | EQUAL},
    {NEON_UNARY(0x10580), compare_lanes, WITH_ZERO | LESS | EQUAL},
    {NEON_UNARY(0x10600), compare_lanes, WITH_ZERO | LESS},
    {NEON_UNARY(0x10700), absolute, 0},
    {NEON_UNARY(0x10780), negate, 0},
    {NEON_UNARY(0x20400), round_to_integral, AS_ENCODED},
    {NEON_UNARY(0x20480), round_to_integral, EXACT},
    {NEON_UNARY(0x20500), round_to_integral, AS_ENCODED},
    {NEON_UNARY(0x20580), round_to_integral, TOWARDS_ZERO},
    {NEON_UNARY(0x20680), round_to_integral, AS_ENCODED},
    {NEON_UNARY(0x20780), round_to_integral, AS_ENCODED},
    {{0xffbf0c90, 0xf3b70000, arithmetic}, UNARY, to_integer, AS_ENCODED},
    {{0xffbf0c90, 0xf3b70080, arithmetic}, UNARY, to_integer, AS_ENCODED | UNSIGNED},
    {NEON_UNARY(0x30500), reciprocal_estimate, 0},
    {NEON_UNARY(0x30580), root_estimate, 0},
    {NEON_UNARY(0x30600), from_integer, 0},
    {NEON_UNARY(0x30680), from_integer, UNSIGNED},
    {NEON_UNARY(0x30700), to_integer, TOWARDS_ZERO},
    {NEON_UNARY(0x30780), to_integer, TOWARDS_ZERO | UNSIGNED},
};

static const Row conditional_rows[] = {
    {{0x0f200f00, 0x0d000900, load_or_store}, SCALAR, NULL, 0},
    {{0x0fe00f7f, 0x0e000910, move_with_core_register}, SCALAR, NULL, 0},
    {{0x0fb00ff0, 0x0eb00900, arithmetic}, SCALAR, constant, 0},

    {VFP(0x000000), multiply_add, 0},
    {VFP(0x000040), multiply_add, NEGATE_PRODUCT},
    {VFP(0x100000), multiply_add, NEGATE_ADDEND},
    {VFP(0x100040), multiply_add, NEGATE_ADDEND | NEGATE_PRODUCT},
    {VFP(0x200000), multiply, 0},
    {VFP(0x200040), multiply, NEGATE_PRODUCT},
    {VFP(0x300000), add, 0},
    {VFP(0x300040), subtract, 0},
    {VFP(0x800000), divide, 0},
    {VFP(0x900000), fused_multiply_add, NEGATE_ADDEND},
    {VFP(0x900040), fused_multiply_add, NEGATE_ADDEND | NEGATE_PRODUCT},
    {VFP(0xa00000), fused_multiply_add, 0},
    {VFP(0xa00040), fused_multiply_add, NEGATE_PRODUCT},

    {VFP_UNARY(0x00080), absolute, 0},
    {VFP_UNARY(0x10000), negate, 0},
    {VFP_UNARY(0x10080), square_root, 0},
    {{0x0fbf0f50, 0x0eb40940, arithmetic}, SCALAR, compare_into_flags, 0},
    {{0x0fbf0f7f, 0x0eb50940, arithmetic}, SCALAR, compare_into_flags, WITH_ZERO},
    {VFP_UNARY(0x60000), round_to_integral, 0},
    {VFP_UNARY(0x60080), round_to_integral, TOWARDS_ZERO},
    {VFP_UNARY(0x70000), round_to_integral, EXACT},
    {VFP_UNARY(0x80000), from_integer, UNSIGNED},
    {VFP_UNARY(0x80080), from_integer, 0},
    {VFP_UNARY(0xc0000), to_integer, UNSIGNED},
    {VFP_UNARY(0xc0080), to_integer, UNSIGNED | TOWARDS_ZERO},
    {VFP_UNARY(0xd0000), to_integer, 0},
    {VFP_UNARY(0xd0080), to_integer, TOWARDS_ZERO},

    {VFP_FIXED(0x00000), from_integer, FIXED_POINT},
    {VFP_FIXED(0x10000), from_integer, FIXED_POINT | UNSIGNED},
    {VFP_FIXED(0x40000), to_integer, FIXED_POINT | TOWARDS_ZERO},
    {VFP_FIXED(0x50000), to_integer, FIXED_POINT | TOWARDS_ZERO | UNSIGNED},
};

const Replacement *half_precision_search(uint32_t encoding)
{
    return encoding >> 28 == 15 ? REPLACEMENT_SEARCH(unconditional_rows, encoding)
                                : REPLACEMENT_SEARCH(conditional_rows, encoding);
}
