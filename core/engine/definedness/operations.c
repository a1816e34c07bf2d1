/* Finds the rule of bits.h for each of TCG's operations. */
#include "core/engine/definedness/operations.h"

#define BOTH(name) INDEX_op_##name##_i32 : case INDEX_op_##name##_i64
#define SCALAR(name, rule) [INDEX_op_##name##_i32] = (rule), [INDEX_op_##name##_i64] = (rule)
#define ANY(name, rule) SCALAR(name, rule), [INDEX_op_##name##_vec] = (rule)
#define SHIFT(name, rule)                                                                          \
    SCALAR(name, rule), [INDEX_op_##name##i_vec] = (rule), [INDEX_op_##name##s_vec] = (rule),      \
                        [INDEX_op_##name##v_vec] = (rule)

static BitRule *const rules[NB_OPS] = {
    ANY(add, bits_add),
    ANY(sub, bits_subtract),
    ANY(mul, bits_multiply),
    ANY(neg, bits_negate),
    ANY(and, bits_and),
    ANY(andc, bits_and_not),
    ANY(or, bits_or),
    ANY(orc, bits_or_not),
    ANY(xor, bits_xor),
    ANY(not, bits_not),
    SCALAR(eqv, bits_xor_not),
    SHIFT(shl, bits_shift_left),
    SHIFT(shr, bits_shift_right),
    SHIFT(sar, bits_shift_signed),
    SCALAR(rotl, bits_rotate_left),
    SCALAR(rotr, bits_rotate_right),
    SCALAR(clz, bits_leading_zeros),
    [INDEX_op_umin_vec] = bits_minimum,
    [INDEX_op_umax_vec] = bits_maximum,
    [INDEX_op_smin_vec] = bits_signed_minimum,
    [INDEX_op_smax_vec] = bits_signed_maximum,
};

Bits compare_bits(TCGCond condition, Bits a, Bits b, unsigned width)
{
    /* The odd conditions are the inverses of the even ones. */
    Bits holds = {0, 0};
    /* clang-format off */
    switch (condition & ~1) {
    case TCG_COND_EQ:  holds = bits_equal(a, b, width); break;
    case TCG_COND_LT:  holds = bits_greater(b, a, width); break;
    case TCG_COND_LE:  holds = bits_not_less(b, a, width); break;
    case TCG_COND_LTU: holds = bits_above(b, a, width); break;
    case TCG_COND_LEU: holds = bits_not_below(b, a, width); break;
    default:           break;
    }
    /* clang-format on */
    return condition & 1 ? bits_not(holds, holds, 64) : holds;
}

static bool cancels_out(BitRule *rule, const Value *a, const Value *b)
{
    return (rule == bits_xor || rule == bits_subtract || rule == bits_and_not) && are_same(a, b);
}

/*
 * `x & -x` and `x ^ (x - 1)` find the lowest set bit, as in newlib's strlen. Above it both operands
 * hold the same undefined bits, or their inverse, and so those cancel.
 */
static bool undefined_bits_cancel(BitRule *rule, const Value *a, const Value *b)
{
    const uint64_t undefined = a->bits.undefined;
    const uint64_t differ = (a->bits.value ^ b->bits.value) & undefined;
    if (!undefined || undefined != b->bits.undefined || a->origin != b->origin)
        return false;
    return rule == bits_and ? differ == undefined
                            : (rule == bits_xor || rule == bits_and_not) && !differ;
}

static Bits signed_field(Bits a, unsigned position, unsigned width)
{
    return bits_extend_sign(bits_field(a, position, width), width);
}

/* The operations that only move bits. False for any other. */
static bool move_bits(const Step *step, Bits a, Bits b, Bits *result)
{
    const unsigned position = (unsigned)step->constants[0];
    const unsigned length = (unsigned)step->constants[1];
    /* clang-format off */
    switch (step->opcode) {
    case BOTH(movi):             *result = (Bits){step->constants[0], 0}; break;
    case BOTH(ext8u):            *result = bits_field(a, 0, 8); break;
    case BOTH(ext16u):           *result = bits_field(a, 0, 16); break;
    case BOTH(ext8s):            *result = signed_field(a, 0, 8); break;
    case BOTH(ext16s):           *result = signed_field(a, 0, 16); break;
    case INDEX_op_ext32s_i64:
    case INDEX_op_ext_i32_i64:   *result = signed_field(a, 0, 32); break;
    case INDEX_op_extrh_i64_i32: *result = bits_field(a, 32, 32); break;
    case BOTH(bswap16):          *result = bits_swap_bytes(a, a, 16); break;
    case BOTH(bswap32):          *result = bits_swap_bytes(a, a, 32); break;
    case INDEX_op_bswap64_i64:   *result = bits_swap_bytes(a, a, 64); break;
    case BOTH(extract):          *result = bits_field(a, position, length); break;
    case BOTH(sextract):         *result = signed_field(a, position, length); break;
    case BOTH(deposit):          *result = bits_insert(a, b, position, length); break;
    case BOTH(extract2):
        *result = bits_insert(bits_field(a, position, 64), b, step->width - position, position);
        break;
    default:                     return false;
    }
    /* clang-format on */
    return true;
}

static void put(const Step *step, Value *slots, unsigned index, Value value)
{
    value.bits = bits_field(value.bits, 0, step->result_width);
    slots[step->slots[index]] = value;
}

static Value mixture(const Step *step, const Value *slots)
{
    Value all = defined_value(0);
    for (unsigned i = 0; i < step->operands; i++) {
        const Value *operand = &slots[step->slots[step->results + i]];
        all = derived(bits_mixed(all.bits, operand->bits, 64), &all, operand);
    }
    return all;
}

/* A 32-bit operation with two results, done in 64 bits. */
static void put_halves(const Step *step, Value *slots, Bits whole)
{
    const Value all = mixture(step, slots);
    put(step, slots, 0, derived(whole, &all, &all));
    put(step, slots, 1, derived(bits_field(whole, 32, 32), &all, &all));
}

static Bits joined(const Step *step, const Value *slots, unsigned index)
{
    return bits_insert(slots[step->slots[index]].bits, slots[step->slots[index + 1]].bits, 32, 32);
}

static Value selection(const Step *step, const Value *slots, const Value *a, const Value *b)
{
    const Value *if_true = &slots[step->slots[3]];
    const Value *if_false = &slots[step->slots[4]];
    Bits holds = compare_bits((TCGCond)step->constants[0], a->bits, b->bits, step->width);
    if (!holds.undefined)
        return holds.value ? *if_true : *if_false;
    return derived(bits_select(holds, if_true->bits, if_false->bits), a, b);
}

/*
 * The strcmp of glibc and newlib ends by shifting the first bit that differs to the top of a byte.
 * The bits below it may come from past the end of a string, but the sign of the difference is sure.
 */
static bool is_end_of_strcmp(Bits a, Bits b)
{
    const uint64_t top = 0x80;
    return (a.value | b.value) <= UINT8_MAX && (a.undefined | b.undefined) < top &&
           (a.value ^ b.value) & top;
}

void evaluate_arithmetic(const Step *step, Value *slots)
{
    const Value *a = &slots[step->slots[step->results]];
    const Value *b = step->operands > 1 ? &slots[step->slots[step->results + 1]] : a;
    BitRule *rule = rules[step->opcode];
    Bits result;
    if (rule) {
        result = cancels_out(rule, a, b) ? (Bits){0, 0} : rule(a->bits, b->bits, step->width);
        if (undefined_bits_cancel(rule, a, b) ||
            (rule == bits_subtract && is_end_of_strcmp(a->bits, b->bits)))
            result.undefined = 0;
        return put(step, slots, 0, derived(result, a, b));
    }
    switch (step->opcode) {
    case BOTH(mov):
        return put(step, slots, 0, *a);
    case INDEX_op_ext32u_i64:
    case INDEX_op_extu_i32_i64:
    case INDEX_op_extrl_i64_i32:
        return put(step, slots, 0, (Value){bits_field(a->bits, 0, 32), a->origin, a->copy_of});
    case BOTH(setcond):
        result = compare_bits((TCGCond)step->constants[0], a->bits, b->bits, step->width);
        return put(step, slots, 0, derived(bits_field(result, 0, 1), a, b));
    case BOTH(movcond):
        return put(step, slots, 0, selection(step, slots, a, b));
    case INDEX_op_add2_i32:
        return put_halves(step, slots,
                          bits_add(joined(step, slots, 2), joined(step, slots, 4), 64));
    case INDEX_op_mulu2_i32:
        return put_halves(step, slots, bits_multiply(a->bits, b->bits, 64));
    case INDEX_op_muls2_i32:
        result = bits_multiply(bits_extend_sign(a->bits, 32), bits_extend_sign(b->bits, 32), 64);
        return put_halves(step, slots, result);
    default:
        if (move_bits(step, a->bits, b->bits, &result))
            return put(step, slots, 0, derived(result, a, b));
        const Value all = mixture(step, slots);
        for (unsigned i = 0; i < step->results; i++)
            put(step, slots, i, all);
    }
}

static Bits duplicated(Bits lane, unsigned width)
{
    lane = bits_field(lane, 0, width);
    uint64_t each_lane = UINT64_MAX / low_mask(width);
    return (Bits){lane.value * each_lane, lane.undefined * each_lane};
}

static Bits compare_lanes(const Step *step, Bits a, Bits b)
{
    const unsigned width = step->lane_width;
    Bits result = {0, 0};
    for (unsigned at = 0; at < 64; at += width) {
        Bits holds = compare_bits((TCGCond)step->constants[0], bits_field(a, at, width),
                                  bits_field(b, at, width), width);
        result = bits_insert(result, holds, at, width);
    }
    return result;
}

#ifdef __x86_64__
/* TCG makes the operations on bytes that this host lacks out of these. */
static bool repack(const Step *step, const Value *a, const Value *b, unsigned half, Value *result)
{
    const unsigned width = step->lane_width;
    const bool high = step->opcode == INDEX_op_x86_punpckh_vec;
    Bits bits = {0, 0};
    if (high || step->opcode == INDEX_op_x86_punpckl_vec) {
        for (unsigned at = 0; at < 64; at += width) {
            unsigned lane = (64 * half + at) / width;
            Bits source = bits_field((lane % 2 ? b : a)[high].bits, lane / 2 * width, width);
            bits = bits_insert(bits, source, at, width);
        }
        *result = derived(bits, &a[high], &b[high]);
        return true;
    }
    if (step->opcode != INDEX_op_x86_packus_vec && step->opcode != INDEX_op_x86_packss_vec)
        return false;
    /* It has already brought each lane into range, so nothing saturates. */
    const Value *source = half ? b : a;
    for (unsigned at = 0; at < 64; at += width)
        bits = bits_insert(bits, bits_field(source[at / 32].bits, at % 32 * 2, width), at, width);
    *result = derived(bits, &source[0], &source[1]);
    return true;
}
#endif

static Value vector_half(const Step *step, const Value *slots, unsigned half)
{
    const Value *first = &slots[step->slots[1]];
    const Value *second = step->operands > 1 ? &slots[step->slots[2]] : first;
    const Value *a = first + half;
    const Value *b = second + half;
    const unsigned width = step->lane_width;
    BitRule *rule = rules[step->opcode] ?: bits_mixed;
    Value result = defined_value(step->constants[0]);
    switch (step->opcode) {
    case INDEX_op_mov_vec:
        return *a;
    case INDEX_op_dupi_vec:
        return result;
    case INDEX_op_dup_vec:
    case INDEX_op_dupm_vec:
        first = step->opcode == INDEX_op_dup_vec ? first : &slots[step->slots[0]];
        return derived(duplicated(first->bits, width), first, first);
    case INDEX_op_cmp_vec:
        result.bits = compare_lanes(step, a->bits, b->bits);
        result.bits.undefined = are_same(a, b) ? 0 : result.bits.undefined;
        return derived(result.bits, a, b);
    case INDEX_op_shli_vec:
    case INDEX_op_shri_vec:
    case INDEX_op_sari_vec:
        return derived(bits_by_lane(rule, a->bits, duplicated(result.bits, width), width), a, a);
    case INDEX_op_shls_vec:
    case INDEX_op_shrs_vec:
    case INDEX_op_sars_vec:
        return derived(bits_by_lane(rule, a->bits, duplicated(second->bits, width), width), a, a);
    case INDEX_op_bitsel_vec:
        result = slots[step->slots[3] + half];
        return derived(
            bits_or(bits_and(a->bits, b->bits, 64), bits_and_not(result.bits, a->bits, 64), 64), a,
            b->bits.undefined ? b : &result);
    default:
#ifdef __x86_64__
        if (repack(step, first, second, half, &result))
            return result;
#endif
        if (cancels_out(rule, a, b))
            return defined_value(0);
        return derived(bits_by_lane(rule, a->bits, b->bits, width), a, b);
    }
}

void evaluate_vector(const Step *step, Value *slots)
{
    Value halves[2] = {0};
    for (unsigned half = 0; half < step->halves; half++)
        halves[half] = vector_half(step, slots, half);
    memcpy(&slots[step->slots[0]], halves, sizeof halves);
}
