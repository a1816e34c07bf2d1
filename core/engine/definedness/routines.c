/*
 * Propagates undefined bits through Unicorn's helper routines. The routines that string functions
 * and plain data movement use have exact rules. In any other, an undefined bit spoils its lane, or
 * the whole result if there are no lanes.
 */
#include "core/engine/definedness/routines.h"

#include <tcg/tcg-gvec-desc.h>

/* The register that a pointer operand names, or NO_REG. */
static unsigned reg_named(const Value *operand)
{
    return reg_at(operand->bits.value - (uintptr_t)unicorn.env);
}

static Value moves_bits(const RoutineCall *call)
{
    uint64_t (*function)(uint64_t) = call->helper->function;
    const Value *a = &call->operands[0];
    return derived((Bits){function(a->bits.value), function(a->bits.undefined)}, a, a);
}

static Value in_lanes(const RoutineCall *call)
{
    const Value *a = &call->operands[0];
    const Value *b = &call->operands[call->count > 1];
    BitRule *rule = call->helper->routine->rule;
    if (rule == bits_equal && a->copy_of && a->copy_of == b->copy_of)
        return defined_value(UINT64_MAX);
    return derived(bits_by_lane(rule, a->bits, b->bits, call->helper->lane_width), a, b);
}

/* The lower half of the result comes from neighbouring lanes of `a`, and the upper from `b`. */
static Value in_pairs(const RoutineCall *call)
{
    const unsigned lane = call->helper->lane_width;
    const unsigned half = call->result_width / 2;
    Bits result = {0, 0};
    for (unsigned at = 0; at < call->result_width; at += lane) {
        Bits source = call->operands[at >= half].bits;
        unsigned from = 2 * (at >= half ? at - half : at);
        Bits even = bits_field(source, from, lane);
        Bits odd = bits_field(source, from + lane, lane);
        result = bits_insert(result, call->helper->routine->rule(even, odd, lane), at, lane);
    }
    return derived(result, &call->operands[0], &call->operands[1]);
}

/* `uadd8` and its kin also set a GE flag for each byte. */
static Value sets_ge(const RoutineCall *call)
{
    const Value *a = &call->operands[0];
    const Value *b = &call->operands[1];
    Bits lanes = bits_by_lane(bits_mixed, a->bits, b->bits, call->helper->lane_width);
    Bits flags = {0, 0};
    for (unsigned i = 0; i < 4; i++)
        flags = bits_insert(flags, bits_field(lanes, 8 * i, 1), i, 1);
    call->regs[REG_GE] = derived(flags, a, b);
    return in_lanes(call);
}

static Value selects_by_ge(const RoutineCall *call)
{
    const Value *operands = call->operands;
    Bits result = {0, 0};
    for (unsigned i = 0; i < 4; i++) {
        Bits byte =
            bits_select(bits_field(operands[0].bits, i, 1), operands[1].bits, operands[2].bits);
        result = bits_insert(result, bits_field(byte, 8 * i, 8), 8 * i, 8);
    }
    return derived(result, &operands[0], &operands[operands[1].bits.undefined ? 1 : 2]);
}

/* Done in 64 bits, so that the carry is one of them. */
static Value shifts_with_carry(const RoutineCall *call)
{
    BitRule *rule = call->helper->routine->rule;
    const Value *a = &call->operands[1];
    const Value *b = &call->operands[2];
    Bits count = bits_field(b->bits, 0, 8);
    if (!count.value && !count.undefined)
        return *a;
    bool left = rule == bits_shift_left;
    Bits wide = left ? a->bits : bits_insert((Bits){0, 0}, a->bits, 32, 32);
    if (rule == bits_rotate_right)
        wide = bits_insert(wide, a->bits, 0, 32);
    else
        count.value = min_u64(count.value, 63);
    wide = rule(wide, count, 64);
    call->regs[REG_C] = derived(bits_field(wide, left ? 32 : 31, 1), a, b);
    return derived(bits_field(wide, left ? 0 : 32, 32), a, b);
}

static Value writes_status(const RoutineCall *call)
{
    if (call->operands[2].bits.value & CPSR_NZCV)
        set_flag_regs(call->regs, call->operands[1]);
    return defined_value(0);
}

static Value compares_into_fpscr(const RoutineCall *call)
{
    const Value *a = &call->operands[0];
    const Value *b = &call->operands[1];
    call->regs[REG_FPSCR] = derived(bits_mixed(a->bits, b->bits, 32), a, b);
    return defined_value(0);
}

static Value writes_fpscr(const RoutineCall *call)
{
    return call->regs[REG_FPSCR] = defined_value(0);
}

/* `length` bytes of table start at vector register `first`, and wrap round after the last. */
static Value look_up(const RoutineCall *call, const Value *indices, Value result, unsigned first,
                     uint64_t length)
{
    for (unsigned at = 0; at < call->result_width; at += 8) {
        Bits index = bits_field(indices->bits, at, 8);
        const Value *reg = &call->regs[FIRST_VECTOR_REG + (first + index.value / 8) % 64];
        const Value *source = index.undefined ? indices : reg;
        Bits byte =
            index.undefined ? (Bits){0, UINT8_MAX} : bits_field(reg->bits, index.value % 8 * 8, 8);
        if (index.undefined || index.value < length) {
            result = derived(bits_insert(result.bits, byte, at, 8),
                             byte.undefined ? source : &result, &result);
        }
    }
    return result;
}

static Value looks_up_a64(const RoutineCall *call)
{
    const Value *operands = call->operands;
    return look_up(call, &operands[2], operands[1], 2 * (unsigned)operands[3].bits.value,
                   16 * operands[4].bits.value);
}

static Value looks_up_arm(const RoutineCall *call)
{
    const Value *operands = call->operands;
    return look_up(call, &operands[0], operands[1], reg_named(&operands[2]) - FIRST_VECTOR_REG,
                   operands[3].bits.value);
}

/* It changes two vectors in place, each of `lane_width` bits. */
static Value permutes(const RoutineCall *call)
{
    void (*function)(void *, void *) = call->helper->function;
    const unsigned halves = call->helper->lane_width / 64;
    Value *vectors[] = {&call->regs[reg_named(&call->operands[0])],
                        &call->regs[reg_named(&call->operands[1])]};
    uint64_t masks[2][2] = {{0}};
    Value all = defined_value(0);
    for (unsigned i = 0; i < 2 * halves; i++) {
        const Value *reg = &vectors[i % 2][i / 2];
        masks[i % 2][i / 2] = reg->bits.undefined;
        all = reg->bits.undefined ? *reg : all;
    }
    function(masks[0], masks[1]);
    for (unsigned i = 0; i < 2 * halves; i++)
        vectors[i % 2][i / 2] = derived((Bits){0, masks[i % 2][i / 2]}, &all, &all);
    return all;
}

/* It is given the address of its result, and then those of its operands. */
static void mix_vectors(const RoutineCall *call)
{
    uint32_t sizes = (uint32_t)call->operands[call->count - 1].bits.value;
    size_t used = call->helper->takes_sizes ? (size_t)simd_oprsz(sizes) / 8 : 2;
    size_t written = call->helper->takes_sizes ? (size_t)simd_maxsz(sizes) / 8 : 2;
    for (size_t half = 0; half < written; half++) {
        Value result = defined_value(0);
        for (unsigned i = 1; half < used && i < (call->helper->by_element ? 2 : call->count); i++) {
            unsigned reg = reg_named(&call->operands[i]);
            const Value *source = is_vector_reg(reg) ? &call->regs[reg + half] : &result;
            result = derived(
                bits_by_lane(bits_mixed, result.bits, source->bits, call->helper->lane_width),
                &result, source);
        }
        call->regs[reg_named(&call->operands[0]) + half] = result;
    }
}

/* A result that is wider or narrower than its operands has as many lanes as they have. */
static Value mixes(const RoutineCall *call)
{
    if (!call->result_width) {
        if (call->count && is_vector_reg(reg_named(&call->operands[0])))
            mix_vectors(call);
        return defined_value(0);
    }
    Value all = defined_value(0);
    for (unsigned i = 0; i < call->count; i++)
        all = derived(bits_xor(all.bits, call->operands[i].bits, 64), &all, &call->operands[i]);
    unsigned from = call->operand_width;
    unsigned to = call->result_width;
    unsigned lanes = (unsigned)max_u64(min_u64(from, to) / call->helper->lane_width, 1);
    Bits result = {0, 0};
    for (unsigned i = 0; i < lanes; i++) {
        Bits lane = lanes == 1 ? all.bits : bits_field(all.bits, i * from / lanes, from / lanes);
        result = bits_insert(result, bits_mixed(lane, lane, 64), i * to / lanes, to / lanes);
    }
    return derived(result, &all, &all);
}

#define LANES(prefix, function)                                                                    \
    {                                                                                              \
        prefix, in_lanes, .rule = (function)                                                       \
    }
#define PAIRS(prefix, function)                                                                    \
    {                                                                                              \
        prefix, in_pairs, .rule = (function)                                                       \
    }
#define MOVES(prefix)                                                                              \
    {                                                                                              \
        prefix, .evaluate = moves_bits                                                             \
    }
#define SETS_GE(prefix, function)                                                                  \
    {                                                                                              \
        prefix, sets_ge, .rule = (function)                                                        \
    }
#define SHIFTS(prefix, function)                                                                   \
    {                                                                                              \
        prefix, shifts_with_carry, function, REG_C, .reg_count = 1                                 \
    }

/* The first row that fits is taken. */
static const Routine routines[] = {
    MOVES("rbit"),
    MOVES("uxtb16"),
    MOVES("sxtb16"),
    MOVES("vfp_abs"),
    MOVES("neon_rbit"),
    MOVES("neon_widen"),
    MOVES("neon_narrow_u"),
    MOVES("neon_narrow_high"),
    LANES("vfp_neg", bits_same),
    LANES("neon_add_u", bits_add),
    LANES("neon_addl_u", bits_add),
    LANES("neon_sub_u", bits_subtract),
    LANES("neon_subl_u", bits_subtract),
    LANES("neon_mul_u", bits_multiply),
    LANES("neon_tst", bits_overlap),
    LANES("neon_ceq_u", bits_equal),
    LANES("neon_cgt_u", bits_above),
    LANES("neon_cgt_s", bits_greater),
    LANES("neon_cge_u", bits_not_below),
    LANES("neon_cge_s", bits_not_less),
    LANES("neon_clz", bits_leading_zeros),
    LANES("neon_cnt", bits_count_ones),
    PAIRS("neon_padd", bits_add),
    PAIRS("neon_pmin_u", bits_minimum),
    PAIRS("neon_pmax_u", bits_maximum),
    PAIRS("neon_pmin_s", bits_signed_minimum),
    PAIRS("neon_pmax_s", bits_signed_maximum),
    {"neon_addlp_u8", mixes, .lane_width = 16},
    {"neon_addlp_s8", mixes, .lane_width = 16},
    {"neon_addlp", mixes, .lane_width = 32},
    {"usad8", mixes, .lane_width = 32},
    SETS_GE("uadd", bits_add),
    SETS_GE("sadd", bits_add),
    SETS_GE("usub", bits_subtract),
    SETS_GE("ssub", bits_subtract),
    {"sel_flags", .evaluate = selects_by_ge},
    SHIFTS("shl_cc", bits_shift_left),
    SHIFTS("shr_cc", bits_shift_right),
    SHIFTS("sar_cc", bits_shift_signed),
    SHIFTS("ror_cc", bits_rotate_right),
    {"cpsr_write", writes_status, .first_reg = REG_V, .reg_count = 4},
    {"vfp_set_fpscr", writes_fpscr, .first_reg = REG_FPSCR, .reg_count = 1},
    {"simd_tbl", looks_up_a64, .first_reg = FIRST_VECTOR_REG, .reg_count = 64},
    {"neon_tbl", looks_up_arm, .first_reg = FIRST_VECTOR_REG, .reg_count = 32},
    {"neon_zip", permutes, .lane_width = 64},
    {"neon_unzip", permutes, .lane_width = 64},
    {"neon_qzip", permutes, .lane_width = 128},
    {"neon_qunzip", permutes, .lane_width = 128},
    {"vfp_cmp", compares_into_fpscr, .first_reg = REG_FPSCR, .reg_count = 1},
    {"vfp_", mixes, .lane_width = 64},
    {"", .evaluate = mixes},
};

static uint8_t lane_width_in(const char *name)
{
    static const struct {
        const char *ending;
        uint8_t width;
    } endings[] = {{"8", 8}, {"_b", 8}, {"16", 16}, {"_h", 16}, {"2h", 16}, {"32", 32}, {"_s", 32}};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (strcmp(name + strlen(name) - strlen(endings[i].ending), endings[i].ending) == 0)
            return endings[i].width;
    }
    return 64;
}

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

Helper helper_of(const TCGOp *call)
{
    const void *function = (const void *)call->args[TCGOP_CALLO(call) + TCGOP_CALLI(call)];
    const HelperInfo *info = helper_info(function);
    const char *name = info ? info->name : "unknown";
    const Routine *routine = routines;
    /* AArch64's comparisons return their flags. */
    while (!starts_with(name, routine->prefix) ||
           (routine->evaluate == compares_into_fpscr && TCGOP_CALLO(call)))
        routine++;
    return (Helper){routine, function, routine->lane_width ?: lane_width_in(name),
                    starts_with(name, "gvec_"), strstr(name, "_idx") != NULL};
}
