/*
 * What Unicorn, which descends from QEMU 5.0, computes wrongly. test_instructions.py covers each.
 */
#include "core/engine/unicorn/replacements.h"

#include "core/engine/unicorn/decode.h"
#include "core/engine/unicorn/half_precision.h"

#include <tcg/tcg-gvec-desc.h>

/* Unicorn compares a narrow operand as unsigned. */
static void signed_atomic(const Replaced *instruction)
{
    TCGContext *tcg = unicorn.tcg;
    uint32_t encoding = instruction->encoding;
    unsigned size = encoding >> 30;
    TCGv_i64 old = scratch_value(0);
    (extract32(encoding, 12, 1) ? tcg_gen_atomic_fetch_smin_i64 : tcg_gen_atomic_fetch_smax_i64)(
        tcg, old, tcg->cpu_X[extract32(encoding, 5, 5)], a64_register(extract32(encoding, 16, 5)),
        0, size | MO_SIGN | MO_ALIGN | MO_LE);
    tcg_gen_extract_i64(tcg, a64_register(encoding & 31), old, 0, 8U << size);
}

static TCGv_i64 signed_field(unsigned number, unsigned start, unsigned length)
{
    TCGv_i64 value = scratch_value(0);
    tcg_gen_extu_i32_i64(unicorn.tcg, value, unicorn.tcg->cpu_R[number]);
    tcg_gen_sextract_i64(unicorn.tcg, value, value, start, length);
    return value;
}

/* Only the whole sum of `smlad` can overflow, where Unicorn sets Q for a partial one too. */
static void dual_multiply_add(unsigned d, unsigned n, unsigned m, unsigned a, bool exchanged)
{
    TCGContext *tcg = unicorn.tcg;
    if (d == 15 || n == 15 || m == 15)
        replacement_refuse();
    TCGv_i64 sum = signed_field(a, 0, 32);
    for (unsigned half = 0; half < 2; half++) {
        TCGv_i64 product = signed_field(n, 16 * half, 16);
        tcg_gen_mul_i64(tcg, product, product, signed_field(m, 16 * (half ^ exchanged), 16));
        tcg_gen_add_i64(tcg, sum, sum, product);
    }
    TCGv_i64 overflow = scratch_value(0);
    TCGv_i64 q = scratch_value(0);
    tcg_gen_ext32s_i64(tcg, overflow, sum);
    tcg_gen_setcond_i64(tcg, TCG_COND_NE, overflow, overflow, sum);
    tcg_gen_ld32u_i64(tcg, q, tcg->cpu_env, offsetof(CPUARMState, QF));
    tcg_gen_or_i64(tcg, q, q, overflow);
    tcg_gen_st32_i64(tcg, q, tcg->cpu_env, offsetof(CPUARMState, QF));
    tcg_gen_extrl_i64_i32(tcg, tcg->cpu_R[d], sum);
}

static void arm_smlad(const Replaced *instruction)
{
    uint32_t encoding = instruction->encoding;
    dual_multiply_add(encoding >> 16 & 15, encoding & 15, encoding >> 8 & 15, encoding >> 12 & 15,
                      encoding >> 5 & 1);
}

static void thumb_smlad(const Replaced *instruction)
{
    uint32_t encoding = instruction->encoding;
    dual_multiply_add(encoding >> 8 & 15, encoding >> 16 & 15, encoding & 15, encoding >> 12 & 15,
                      encoding >> 4 & 1);
}

/* Unicorn runs these, though no core does. */
static void unallocated(const Replaced *instruction)
{
    (void)instruction;
    replacement_refuse();
}

/* A row with no emitter keeps its encodings from the rows after it. */
static const Replacement a64_rows[] = {
    {0xff20ec00, 0xf8204000, NULL},
    {0x3f20ec00, 0x38204000, signed_atomic}, /* ldsmax, ldsmin */
    {0xbf7ecc00, 0x0e70c800, unallocated},   /* next to half precision across lanes */
    {0xff7ecc00, 0x5e70c800, unallocated},   /* and in pairs */
    {0xfffffc00, 0x7ef8f800, unallocated},   /* a scalar form of the vector fneg */
    {0xfffffc00, 0x5ef8f800, unallocated},   /* and of fabs */
    {0xbff80c00, 0x2f000c00, unallocated},   /* next to fmov of a half-precision constant */
};

static const Replacement arm_rows[] = {
    {0xffbf0fd0, 0xf3b90280, unallocated},                                 /* sha1h on doubles */
    {0xf0000000, 0xf0000000, NULL},        {0x0fe00000, 0x0c400000, NULL}, /* mcrr, mrrc */
    {0x0e000f00, 0x0c000f00, unallocated}, /* ldc and stc, which it takes for those */
    {0x0ff0f0d0, 0x0700f010, NULL},        /* smuad */
    {0x0ff000d0, 0x07000010, arm_smlad},
};

static const Replacement thumb_rows[] = {
    {0xfff0f0e0, 0xfb20f000, NULL}, /* smuad */
    {0xfff000e0, 0xfb200000, thumb_smlad},
};

const Replacement *corrections_search(InstructionSet isa, uint32_t encoding)
{
    const Replacement *row = isa == ISA_A64   ? REPLACEMENT_SEARCH(a64_rows, encoding)
                             : isa == ISA_ARM ? REPLACEMENT_SEARCH(arm_rows, encoding)
                                              : REPLACEMENT_SEARCH(thumb_rows, encoding);
    return row && row->emit ? row : NULL;
}

/* A denormal that was flushed to zero has not been converted exactly. */
static bool is_denormal(float64 value)
{
    return float64_is_zero_or_denormal(value) && !float64_is_zero(value);
}

static uint64_t a64_javascript_convert(float64 value, void *status)
{
    return helper_fjcvtzs(value, status) | (uint64_t)is_denormal(value) << 32;
}

static uint64_t arm_javascript_convert(float64 value, CPUARMState *env)
{
    uint32_t result = helper_vjcvt(value, env);
    if (is_denormal(value))
        env->vfp.xregs[ARM_VFP_FPSCR] &= ~CPSR_Z;
    return result;
}

/* Unicorn's scalar `fcvtzs` to 16 bits of fixed point leaves the sign in the next 16 as well. */
static uint64_t half_to_short(uint32_t value, uint32_t fraction_bits, void *status)
{
    return (uint16_t)helper_vfp_toshh(value, fraction_bits, status);
}

typedef void ComplexHelper(void *d, void *n, void *m, void *status, uint32_t description);

/* Unicorn flushes half precision in 32-bit code by the rule for single precision. */
static void on_halves(ComplexHelper *helper, void *d, void *n, void *m, void *status,
                      uint32_t description)
{
    if (engine_is_64_bit())
        return helper(d, n, m, status, description);
    float_status standard = half_precision_status(true);
    helper(d, n, m, &standard, description);
    half_precision_keep_exceptions(&standard);
}

static void complex_add_halves(void *d, void *n, void *m, void *status, uint32_t description)
{
    on_halves(helper_gvec_fcaddh, d, n, m, status, description);
}

static void complex_multiply_halves(void *d, void *n, void *m, void *status, uint32_t description)
{
    on_halves(helper_gvec_fcmlah, d, n, m, status, description);
}

/* Unicorn's forms with an element work on 16 bytes even where the vector has 8. */
static void with_element(ComplexHelper *helper, size_t pair_size, void *d, void *n, const void *m,
                         void *status, uint32_t description)
{
    const unsigned index_shift = SIMD_DATA_SHIFT + 2;
    uint64_t repeated[2];
    for (size_t at = 0; at < sizeof repeated; at += pair_size)
        memcpy((char *)repeated + at, (const char *)m + (description >> index_shift) * pair_size,
               pair_size);
    helper(d, n, repeated, status, extract32(description, 0, index_shift));
}

static void element_halves(void *d, void *n, void *m, void *status, uint32_t description)
{
    with_element(complex_multiply_halves, 2 * sizeof(float16), d, n, m, status, description);
}

static void element_singles(void *d, void *n, void *m, void *status, uint32_t description)
{
    with_element(helper_gvec_fcmlas, 2 * sizeof(float32), d, n, m, status, description);
}

static const struct {
    const void *faulty, *mended;
} helpers[] = {
    {helper_fjcvtzs, a64_javascript_convert}, {helper_vjcvt, arm_javascript_convert},
    {helper_gvec_fcaddh, complex_add_halves}, {helper_gvec_fcmlah, complex_multiply_halves},
    {helper_gvec_fcmlah_idx, element_halves}, {helper_gvec_fcmlas_idx, element_singles},
    {helper_vfp_toshh, half_to_short},
};

void corrections_swap_helpers(TCGOp *start)
{
    for (TCGOp *op = start; op && !engine.config.cpu->has_first_semantics;
         op = QTAILQ_NEXT(op, link)) {
        for (size_t i = 0; i < COUNT_OF(helpers); i++) {
            if (!op_calls(op, helpers[i].faulty))
                continue;
            declare_helper(helpers[i].mended);
            op->args[TCGOP_CALLO(op) + TCGOP_CALLI(op)] = (uintptr_t)helpers[i].mended;
        }
    }
}
