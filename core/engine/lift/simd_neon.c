/* 32-bit NEON, by its ARM encodings. */
#include "core/engine/lift/simd.h"

static void three(Simd *simd)
{
    simd->d = field(simd, 22, 1) << 4 | field(simd, 12, 4);
    simd->n = field(simd, 7, 1) << 4 | field(simd, 16, 4);
    simd->m = field(simd, 5, 1) << 4 | field(simd, 0, 4);
    simd->q = field(simd, 6, 1);
    simd->lanes = (Lanes){field(simd, 20, 2), !field(simd, 24, 1)};
}

static void floats(Simd *simd)
{
    three(simd);
    simd->lanes.size = 2;
}

static void two(Simd *simd)
{
    three(simd);
    simd->lanes = (Lanes){field(simd, 18, 2), !field(simd, 7, 1)};
}

static void two_narrowing(Simd *simd)
{
    two(simd);
    simd->lanes.is_signed = !simd->q;
}

static void by_lane_size(Simd *simd)
{
    two(simd);
    simd->count = lane_bits(simd->lanes);
}

static void element(Simd *simd)
{
    three(simd);
    unsigned register_bits = simd->lanes.size == 1 ? 3 : 4;
    simd->by_element = true;
    simd->q = field(simd, 24, 1);
    simd->count = simd->m >> register_bits;
    simd->m &= (1U << register_bits) - 1;
}

static void left_shift(Simd *simd)
{
    three(simd);
    unsigned encoded = field(simd, 7, 1) << 6 | field(simd, 16, 6);
    simd->lanes.size = 28 - (unsigned)clz32(encoded);
    simd->count = encoded - lane_bits(simd->lanes);
}

static void right_shift(Simd *simd)
{
    left_shift(simd);
    simd->count = lane_bits(simd->lanes) - simd->count;
}

static void byte_offset(Simd *simd)
{
    three(simd);
    simd->count = field(simd, 8, 4);
}

static void table(Simd *simd)
{
    three(simd);
    simd->q = false;
    simd->count = field(simd, 8, 2) + 1;
}

static void structures(Simd *simd)
{
    three(simd);
    simd->n = field(simd, 16, 4);
    simd->m = field(simd, 0, 4);
    simd->q = false;
    simd->lanes.size = field(simd, 6, 2);
}

static bool permute(const Simd *simd)
{
    unsigned bytes = simd_bytes(simd);
    if (simd->d == simd->m)
        return false;
    const Ref sources[2] = {simd_read(simd->d, bytes), simd_read(simd->m, bytes)};
    Ref first = simd_permuted(simd, simd->row->detail, sources, false);
    Ref second = simd_permuted(simd, simd->row->detail, sources, true);
    simd_write(simd->d, bytes, first);
    simd_write(simd->m, bytes, second);
    return true;
}

/* `detail` is the number of registers in a structure. */
static bool transfer_structures(const Simd *simd)
{
    enum {
        WRITES_BACK = 13,
        NO_WRITE_BACK = 15,
        FOUR_AS_PAIRS = 3
    };
    unsigned count = simd->row->detail;
    unsigned type = field(simd, 8, 4);
    Simd whole = *simd;
    whole.q = type == FOUR_AS_PAIRS;
    unsigned stride = 1 + (type & 1);
    unsigned stated = field(simd, 4, 2);
    if (simd->n >= WRITES_BACK || simd->d + (count - 1) * stride + whole.q > 31 ||
        (whole.q && simd->d % 2))
        return false;
    Ref address = get_register(simd->n);
    simd_transfer_structures(&whole, field(simd, 21, 1), address, count, stride,
                             stated ? 4U << stated : 1);
    if (simd->m != NO_WRITE_BACK) {
        Ref step = simd->m == WRITES_BACK ? ir_constant((uint64_t)count * simd_bytes(&whole))
                                          : get_register(simd->m);
        set_register(simd->n, ir_sum(false, address, step));
    }
    return true;
}

/* Each leaves the size open, and U too unless it is given. */
#define SAME(opcode, low) 0xfe800f10, 0xf2000000 | (opcode) << 8 | (low) << 4, three
#define DIFFERENT(opcode) 0xfe800f50, 0xf2800000 | (opcode) << 8, three
#define ELEMENT(opcode) 0xfe800f50, 0xf2800040 | (opcode) << 8, element
#define SHIFT(opcode) 0xfe800f10, 0xf2800010 | (opcode) << 8
#define NARROWING_SHIFT(opcode, rounds)                                                            \
    0xfe800fd0, 0xf2800010 | (opcode) << 8 | (rounds) << 6, right_shift
#define U(u, ...) WITH_U(u, __VA_ARGS__)
#define WITH_U(u, mask, bits, ...) (mask) | 1 << 24, (bits) | (u) << 24, __VA_ARGS__
#define FLOATS(u, high, opcode, low)                                                               \
    0xffb00f10, 0xf2000000 | (u) << 24 | (high) << 21 | (opcode) << 8 | (low) << 4, floats
/* With the number that the manual's two opcode fields make. */
#define MISC(opcode) 0xffb30f90, 0xf3b00000 | ((opcode) >> 4) << 16 | ((opcode)&15) << 7
#define MISC_EITHER_SIGN(opcode) 0xffb30f10, 0xf3b00000 | (opcode) << 7
#define MISC_WITH_Q(opcode, q)                                                                     \
    0xffb30fd0, 0xf3b00000 | ((opcode) >> 4) << 16 | ((opcode)&15) << 7 | (q) << 6
#define AES(step) 0xffbf0fd0, 0xf3b00300 | (step) << 6, two, simd_aes, .detail = (step)

static const SimdRow rows[] = {
    {SAME(0x0, 0), simd_same, .operation = lanes_halving_add},
    {SAME(0x1, 0), simd_same, .operation = lanes_rounding_halving_add},
    {SAME(0x7, 0), simd_same, .operation = lanes_distance},
    {SAME(0x7, 1), simd_same, .operation = lanes_distance, .accumulate = lanes_add},
    {SAME(0xa, 0), simd_pairwise, .operation = lanes_maximum},
    {SAME(0xa, 1), simd_pairwise, .operation = lanes_minimum},
    {U(0, SAME(0xb, 0)), simd_doubled_product, .detail = false},
    {U(1, SAME(0xb, 0)), simd_doubled_product, .detail = true},
    {U(0, SAME(0xb, 1)), simd_pairwise, .operation = lanes_add},

    {FLOATS(0, 0, 0xd, 0), simd_float, .detail = FLOAT_ADD},
    {FLOATS(0, 1, 0xd, 0), simd_float, .detail = FLOAT_SUBTRACT},
    {FLOATS(1, 0, 0xd, 1), simd_float, .detail = FLOAT_MULTIPLY},
    {FLOATS(0, 0, 0xd, 1), simd_float, .accumulate = lanes_add, .detail = FLOAT_MULTIPLY},
    {FLOATS(0, 1, 0xd, 1), simd_float, .accumulate = lanes_subtract, .detail = FLOAT_MULTIPLY},
    {FLOATS(0, 0, 0xc, 1), simd_float, .accumulate = lanes_add, .detail = FLOAT_MULTIPLY_ADD},
    {FLOATS(0, 1, 0xc, 1), simd_float, .accumulate = lanes_subtract, .detail = FLOAT_MULTIPLY_ADD},
    {FLOATS(0, 0, 0xf, 0), simd_float, .detail = FLOAT_MAXIMUM},
    {FLOATS(0, 1, 0xf, 0), simd_float, .detail = FLOAT_MINIMUM},
    {FLOATS(0, 0, 0xe, 0), simd_float, .detail = FLOAT_EQUAL},
    {FLOATS(1, 0, 0xe, 0), simd_float, .detail = FLOAT_NOT_LESS},
    {FLOATS(1, 1, 0xe, 0), simd_float, .detail = FLOAT_GREATER},
    {0xffbf0f90, 0xf3bb0600, floats, simd_float_unary, .detail = FLOAT_FROM_INTEGER},
    {0xffbf0f90, 0xf3bb0700, floats, simd_float_unary, .detail = FLOAT_TO_INTEGER},

    {MISC(0x00), two, simd_reverse, .detail = 8},
    {MISC(0x01), two, simd_reverse, .detail = 4},
    {MISC(0x02), two, simd_reverse, .detail = 2},
    {MISC_EITHER_SIGN(0x04), two, simd_unary, .operation = lanes_add_neighbours, .detail = 1},
    {MISC_EITHER_SIGN(0x0c), two, simd_unary, .operation = lanes_add_neighbours,
     .accumulate = lanes_add, .detail = 1},
    {MISC(0x0a), two, simd_unary, .operation = lanes_count_ones},
    {MISC(0x10), two, simd_compare_with_zero, .operation = lanes_greater},
    {MISC(0x11), two, simd_compare_with_zero, .operation = lanes_not_less},
    {MISC(0x12), two, simd_compare_with_zero, .operation = lanes_equal},
    {MISC(0x13), two, simd_zero_compared_with, .operation = lanes_not_less},
    {MISC(0x14), two, simd_zero_compared_with, .operation = lanes_greater},
    {MISC(0x21), two, permute, .detail = TRANSPOSE},
    {MISC(0x22), two, permute, .detail = UNZIP},
    {MISC(0x23), two, permute, .detail = ZIP},
    {MISC_WITH_Q(0x24, 0), two, simd_narrow, .detail = WRAPS},
    {MISC_WITH_Q(0x24, 1), two, simd_narrow, .detail = SATURATES_TO_UNSIGNED},
    {MISC(0x25), two_narrowing, simd_narrow, .detail = SATURATES},
    {MISC_WITH_Q(0x26, 0), by_lane_size, .form = simd_shift_long},
    {AES(0)},
    {AES(1)},
    {AES(2)},
    {AES(3)},
    {0xffb00010, 0xf2b00000, byte_offset, .form = simd_extract},
    {0xffb00c50, 0xf3b00800, table, simd_table, .detail = false},
    {0xffb00c50, 0xf3b00840, table, simd_table, .detail = true},

    /* What looks like the next two groups with the largest size is one of those above. */
    {0xfeb00010, 0xf2b00000, three, .form = NULL},
    MIXED_WIDTH_ROWS,
    {0xffb00f50, 0xf2a00e00, three, .form = simd_multiply_polynomial},

    {ELEMENT(0x0), simd_same, .operation = lanes_multiply, .accumulate = lanes_add},
    {ELEMENT(0x4), simd_same, .operation = lanes_multiply, .accumulate = lanes_subtract},
    {ELEMENT(0x8), simd_same, .operation = lanes_multiply},
    {ELEMENT(0xc), simd_doubled_product, .detail = false},
    {ELEMENT(0xd), simd_doubled_product, .detail = true},
    {ELEMENT(0x1), simd_float, .accumulate = lanes_add, .detail = FLOAT_MULTIPLY},
    {ELEMENT(0x5), simd_float, .accumulate = lanes_subtract, .detail = FLOAT_MULTIPLY},
    {ELEMENT(0x9), simd_float, .detail = FLOAT_MULTIPLY},
    {ELEMENT(0x2), simd_long, .operation = lanes_multiply_widened, .accumulate = lanes_add},
    {ELEMENT(0x6), simd_long, .operation = lanes_multiply_widened, .accumulate = lanes_subtract},
    {ELEMENT(0xa), simd_long, .operation = lanes_multiply_widened},

    /* What looks like a shift with no lane size is a move of an immediate. */
    {0xfeb80090, 0xf2800010, three, .form = NULL},
    {SHIFT(0x0), right_shift, simd_shift, .shift = lanes_shift_right},
    {SHIFT(0x1), right_shift, simd_shift, .shift = lanes_shift_right, .accumulate = lanes_add},
    {SHIFT(0x2), right_shift, simd_shift, .shift = lanes_rounding_shift_right},
    {SHIFT(0x3), right_shift, simd_shift, .shift = lanes_rounding_shift_right,
     .accumulate = lanes_add},
    {U(0, SHIFT(0x5), left_shift), simd_shift, .shift = lanes_shift_left},
    {U(0, NARROWING_SHIFT(0x8, 0)), simd_narrow, .shift = lanes_shift_right},
    {U(0, NARROWING_SHIFT(0x8, 1)), simd_narrow, .shift = lanes_rounding_shift_right},
    {U(1, NARROWING_SHIFT(0x8, 0)), simd_narrow, .shift = lanes_shift_right,
     .detail = SATURATES_TO_UNSIGNED},
    {U(1, NARROWING_SHIFT(0x8, 1)), simd_narrow, .shift = lanes_rounding_shift_right,
     .detail = SATURATES_TO_UNSIGNED},
    {NARROWING_SHIFT(0x9, 0), simd_narrow, .shift = lanes_shift_right, .detail = SATURATES},
    {NARROWING_SHIFT(0x9, 1), simd_narrow, .shift = lanes_rounding_shift_right,
     .detail = SATURATES},
    {0xfe800fd0, 0xf2800a10, left_shift, .form = simd_shift_long},

    {0xff900e00, 0xf4000800, structures, transfer_structures, .detail = 2},
    {0xff900f00, 0xf4000300, structures, transfer_structures, .detail = 2},
    {0xff900e00, 0xf4000400, structures, transfer_structures, .detail = 3},
    {0xff900e00, 0xf4000000, structures, transfer_structures, .detail = 4},
};

bool lift_neon(InstructionSet isa, uint32_t encoding)
{
    if (isa == ISA_THUMB && !thumb_has_arm_form(encoding, &encoding))
        return false;
    return encoding >> 27 == 0x1e && simd_lift(rows, COUNT_OF(rows), encoding);
}
