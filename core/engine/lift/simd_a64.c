/* AArch64's vector instructions, and the scalar ones that TCG does badly. */
#include "core/engine/lift/simd.h"

enum {
    SP_OR_ZERO = 31
};

static void three(Simd *simd)
{
    simd->d = field(simd, 0, 5);
    simd->n = field(simd, 5, 5);
    simd->m = field(simd, 16, 5);
    simd->q = field(simd, 30, 1);
    simd->lanes = (Lanes){field(simd, 22, 2), !field(simd, 29, 1)};
}

static void two(Simd *simd)
{
    three(simd);
    simd->m = simd->n;
}

static void three_floats(Simd *simd)
{
    three(simd);
    simd->lanes.size = 2 + field(simd, 22, 1);
}

static void two_floats(Simd *simd)
{
    three_floats(simd);
    simd->m = simd->n;
}

static void element(Simd *simd)
{
    three(simd);
    simd->by_element = true;
    simd->count = (field(simd, 11, 1) << 2 | field(simd, 20, 2)) >> (simd->lanes.size - 1);
    if (simd->lanes.size == 1)
        simd->m &= 15;
}

static void left_shift(Simd *simd)
{
    two(simd);
    simd->lanes.size = 31 - (unsigned)clz32(field(simd, 19, 4));
    simd->count = field(simd, 16, 7) - lane_bits(simd->lanes);
}

static void right_shift(Simd *simd)
{
    left_shift(simd);
    simd->count = lane_bits(simd->lanes) - simd->count;
}

static void by_lane_size(Simd *simd)
{
    two(simd);
    simd->count = lane_bits(simd->lanes);
}

static void byte_offset(Simd *simd)
{
    three(simd);
    simd->count = field(simd, 11, 4);
}

static void table(Simd *simd)
{
    three(simd);
    simd->count = field(simd, 13, 2) + 1;
}

static void copy(Simd *simd)
{
    three(simd);
    simd->lanes.size = (unsigned)ctz32(simd->m | 8);
    simd->count = simd->m >> (simd->lanes.size + 1);
}

static void structures(Simd *simd)
{
    three(simd);
    simd->lanes.size = field(simd, 10, 2);
}

static bool permute(const Simd *simd)
{
    const Ref sources[2] = {simd_read(simd->n, 16), simd_read(simd->m, 16)};
    simd_write(simd->d, simd_bytes(simd),
               simd_permuted(simd, simd->row->detail, sources, field(simd, 14, 1)));
    return true;
}

static bool insert_element(const Simd *simd)
{
    simd_insert(simd, simd->count, simd_read(simd->n, 16), field(simd, 11, 4) >> simd->lanes.size);
    return true;
}

static bool insert_register(const Simd *simd)
{
    simd_insert(simd, simd->count, simd->n == SP_OR_ZERO ? ir_constant(0) : get_register(simd->n),
                0);
    return true;
}

static bool transfer_structures(const Simd *simd)
{
    unsigned count = simd->row->detail;
    if (simd->n == SP_OR_ZERO)
        return false;
    Ref address = get_register(simd->n);
    simd_transfer_structures(simd, field(simd, 22, 1), address, count, 1, 1);
    if (field(simd, 23, 1)) {
        Ref step = simd->m == SP_OR_ZERO ? ir_constant((uint64_t)count * simd_bytes(simd))
                                         : get_register(simd->m);
        set_register(simd->n, ir_sum(true, address, step));
    }
    return true;
}

/* A row's `detail` is its rounding, or else the instruction has that in two bits. */
static Ref rounded(const Simd *simd, int position, FloatOperation wanted)
{
    wanted.operand_size = (uint8_t)(1U << simd->lanes.size);
    wanted.result_size = wanted.result_size ?: wanted.operand_size;
    wanted.rounding = simd->row->detail ?: ROUNDS_TO_NEAREST + field(simd, position, 2);
    return lift_float_like(wanted, simd_read_scalar(simd->n, wanted.operand_size));
}

static bool convert_to_register(const Simd *simd)
{
    const Ref result = rounded(simd, 19,
                               (FloatOperation){.kind = FLOAT_TO_INTEGER,
                                                .result_size = field(simd, 31, 1) ? 8 : 4,
                                                .is_unsigned = field(simd, 16, 1)});
    if (result && simd->d != SP_OR_ZERO)
        set_register(simd->d, result);
    return result;
}

static bool write_scalar(const Simd *simd, Ref result)
{
    if (result)
        simd_write(simd->d, 8, result);
    return result;
}

static bool convert_in_place(const Simd *simd)
{
    const FloatOperation wanted = {.kind = FLOAT_TO_INTEGER, .is_unsigned = field(simd, 29, 1)};
    return write_scalar(simd, rounded(simd, 0, wanted));
}

static bool round_to_whole(const Simd *simd)
{
    return write_scalar(simd, rounded(simd, 15, (FloatOperation){.kind = FLOAT_ROUND}));
}

/* Each leaves Q and the size open, and U too unless it is given. */
#define SAME(opcode) 0x9f20fc00, 0x0e200400 | (opcode) << 11, three
#define DIFFERENT(opcode) 0x9f20fc00, 0x0e200000 | (opcode) << 12, three
#define MISC(opcode) 0x9f3ffc00, 0x0e200800 | (opcode) << 12
#define ACROSS(opcode) 0x9f3ffc00, 0x0e300800 | (opcode) << 12, two
#define SHIFT(opcode) 0x9f80fc00, 0x0f000400 | (opcode) << 11
#define U(u, ...) WITH_U(u, __VA_ARGS__)
#define WITH_U(u, mask, bits, ...) (mask) | 1 << 29, (bits) | (u) << 29, __VA_ARGS__
#define ELEMENT(opcode) 0x9f00f400, 0x0f000000 | (opcode) << 12, element
#define FLOATS(u, high, opcode)                                                                    \
    0xbfa0fc00, 0x0e200400 | (u) << 29 | (high) << 23 | (opcode) << 11, three_floats
#define FLOAT_ELEMENT(opcode) 0xbf80f400, 0x0f800000 | (opcode) << 12, element
#define AES(step) 0xfffffc00, 0x4e284800 | (step) << 12, two, simd_aes, .detail = (step)

static const SimdRow rows[] = {
    {SAME(0x00), simd_same, .operation = lanes_halving_add},
    {SAME(0x02), simd_same, .operation = lanes_rounding_halving_add},
    {SAME(0x0e), simd_same, .operation = lanes_distance},
    {SAME(0x0f), simd_same, .operation = lanes_distance, .accumulate = lanes_add},
    {SAME(0x14), simd_pairwise, .operation = lanes_maximum},
    {SAME(0x15), simd_pairwise, .operation = lanes_minimum},
    {U(0, SAME(0x17)), simd_pairwise, .operation = lanes_add},

    {FLOATS(0, 0, 0x1a), simd_float, .detail = FLOAT_ADD},
    {FLOATS(0, 1, 0x1a), simd_float, .detail = FLOAT_SUBTRACT},
    {FLOATS(1, 0, 0x1b), simd_float, .detail = FLOAT_MULTIPLY},
    {FLOATS(1, 0, 0x1f), simd_float, .detail = FLOAT_DIVIDE},
    {FLOATS(0, 0, 0x19), simd_float, .accumulate = lanes_add, .detail = FLOAT_MULTIPLY_ADD},
    {FLOATS(0, 1, 0x19), simd_float, .accumulate = lanes_subtract, .detail = FLOAT_MULTIPLY_ADD},
    {FLOAT_ELEMENT(0x9), simd_float, .detail = FLOAT_MULTIPLY},
    {FLOAT_ELEMENT(0x1), simd_float, .accumulate = lanes_add, .detail = FLOAT_MULTIPLY_ADD},
    {FLOAT_ELEMENT(0x5), simd_float, .accumulate = lanes_subtract, .detail = FLOAT_MULTIPLY_ADD},
    {0xbfbffc00, 0x2ea1f800, two_floats, simd_float_unary, .detail = FLOAT_SQUARE_ROOT},
    {0xbffffc00, 0x0e21d800, two_floats, simd_float_unary, .detail = FLOAT_FROM_INTEGER},
    {0xbffffc00, 0x0ea1b800, two_floats, simd_float_unary, .detail = FLOAT_TO_INTEGER},
    {FLOATS(0, 0, 0x1e), simd_float, .detail = FLOAT_MAXIMUM},
    {FLOATS(0, 1, 0x1e), simd_float, .detail = FLOAT_MINIMUM},
    {FLOATS(0, 0, 0x18), simd_float, .detail = FLOAT_MAXIMUM_NUMBER},
    {FLOATS(0, 1, 0x18), simd_float, .detail = FLOAT_MINIMUM_NUMBER},
    {FLOATS(0, 0, 0x1c), simd_float, .detail = FLOAT_EQUAL},
    {FLOATS(1, 0, 0x1c), simd_float, .detail = FLOAT_NOT_LESS},
    {FLOATS(1, 1, 0x1c), simd_float, .detail = FLOAT_GREATER},
    {0x7fa6fc00, 0x1e200000, two_floats, .form = convert_to_register},
    {0x7fbefc00, 0x1e240000, two_floats, convert_to_register, .detail = ROUNDS_TIES_AWAY},
    {0xdfbffc00, 0x5ea1b800, two_floats, convert_in_place, .detail = ROUNDS_TO_ZERO},
    {0xffbe7c00, 0x1e244000, two_floats, .form = round_to_whole},
    {0xffbffc00, 0x1e264000, two_floats, round_to_whole, .detail = ROUNDS_TIES_AWAY},

    {U(0, SAME(0x16)), simd_doubled_product, .detail = false},
    {U(1, SAME(0x16)), simd_doubled_product, .detail = true},
    {U(0, ELEMENT(0xc)), simd_doubled_product, .detail = false},
    {U(0, ELEMENT(0xd)), simd_doubled_product, .detail = true},

    MIXED_WIDTH_ROWS,
    {0xbfe0fc00, 0x0ee0e000, three, .form = simd_multiply_polynomial},

    {U(0, ELEMENT(0x8)), simd_same, .operation = lanes_multiply},
    {U(1, ELEMENT(0x0)), simd_same, .operation = lanes_multiply, .accumulate = lanes_add},
    {U(1, ELEMENT(0x4)), simd_same, .operation = lanes_multiply, .accumulate = lanes_subtract},
    {ELEMENT(0x2), simd_long, .operation = lanes_multiply_widened, .accumulate = lanes_add},
    {ELEMENT(0x6), simd_long, .operation = lanes_multiply_widened, .accumulate = lanes_subtract},
    {ELEMENT(0xa), simd_long, .operation = lanes_multiply_widened},

    {U(0, MISC(0x00), two), simd_reverse, .detail = 8},
    {U(1, MISC(0x00), two), simd_reverse, .detail = 4},
    {U(0, MISC(0x01), two), simd_reverse, .detail = 2},
    {MISC(0x02), two, simd_unary, .operation = lanes_add_neighbours, .detail = 1},
    {MISC(0x06), two, simd_unary, .operation = lanes_add_neighbours, .accumulate = lanes_add,
     .detail = 1},
    {U(0, MISC(0x05), two), simd_unary, .operation = lanes_count_ones},
    {U(0, MISC(0x08), two), simd_compare_with_zero, .operation = lanes_greater},
    {U(1, MISC(0x08), two), simd_compare_with_zero, .operation = lanes_not_less},
    {U(0, MISC(0x09), two), simd_compare_with_zero, .operation = lanes_equal},
    {U(1, MISC(0x09), two), simd_zero_compared_with, .operation = lanes_not_less},
    {U(0, MISC(0x0a), two), simd_zero_compared_with, .operation = lanes_greater},
    {U(0, MISC(0x12), two), simd_narrow, .detail = WRAPS},
    {U(1, MISC(0x12), two), simd_narrow, .detail = SATURATES_TO_UNSIGNED},
    {MISC(0x14), two, simd_narrow, .detail = SATURATES},
    {U(1, MISC(0x13), by_lane_size), .form = simd_shift_long},

    {ACROSS(0x03), .form = simd_across_long},
    {ACROSS(0x0a), simd_across, .operation = lanes_maximum},
    {ACROSS(0x1a), simd_across, .operation = lanes_minimum},
    {U(0, ACROSS(0x1b)), simd_across, .operation = lanes_add},

    /* What looks like a shift with no lane size is a move of an immediate. */
    {0x9ff80400, 0x0f000400, three, .form = NULL},
    {SHIFT(0x00), right_shift, simd_shift, .shift = lanes_shift_right},
    {SHIFT(0x02), right_shift, simd_shift, .shift = lanes_shift_right, .accumulate = lanes_add},
    {SHIFT(0x04), right_shift, simd_shift, .shift = lanes_rounding_shift_right},
    {SHIFT(0x06), right_shift, simd_shift, .shift = lanes_rounding_shift_right,
     .accumulate = lanes_add},
    {U(0, SHIFT(0x0a), left_shift), simd_shift, .shift = lanes_shift_left},
    {U(0, SHIFT(0x10), right_shift), simd_narrow, .shift = lanes_shift_right},
    {U(0, SHIFT(0x11), right_shift), simd_narrow, .shift = lanes_rounding_shift_right},
    {U(1, SHIFT(0x10), right_shift), simd_narrow, .shift = lanes_shift_right,
     .detail = SATURATES_TO_UNSIGNED},
    {U(1, SHIFT(0x11), right_shift), simd_narrow, .shift = lanes_rounding_shift_right,
     .detail = SATURATES_TO_UNSIGNED},
    {SHIFT(0x12), right_shift, simd_narrow, .shift = lanes_shift_right, .detail = SATURATES},
    {SHIFT(0x13), right_shift, simd_narrow, .shift = lanes_rounding_shift_right,
     .detail = SATURATES},
    {SHIFT(0x14), left_shift, .form = simd_shift_long},

    {0xbf20bc00, 0x0e001800, three, permute, .detail = UNZIP},
    {0xbf20bc00, 0x0e002800, three, permute, .detail = TRANSPOSE},
    {0xbf20bc00, 0x0e003800, three, permute, .detail = ZIP},
    {0xbfe08400, 0x2e000000, byte_offset, .form = simd_extract},
    {0xbfe09c00, 0x0e000000, table, simd_table, .detail = false},
    {0xbfe09c00, 0x0e001000, table, simd_table, .detail = true},
    {0xffe08400, 0x6e000400, copy, .form = insert_element},
    {0xffe0fc00, 0x4e001c00, copy, .form = insert_register},
    {AES(0)},
    {AES(1)},
    {AES(2)},
    {AES(3)},

    {0xbf20f000, 0x0c008000, structures, transfer_structures, .detail = 2},
    {0xbf20f000, 0x0c004000, structures, transfer_structures, .detail = 3},
    {0xbf20f000, 0x0c000000, structures, transfer_structures, .detail = 4},
};

bool lift_a64_simd(uint32_t encoding)
{
    bool vector_or_float = (encoding & 0x0c000000) == 0x0c000000;
    return vector_or_float && simd_lift(rows, COUNT_OF(rows), encoding);
}
