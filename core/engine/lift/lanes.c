/* Lane operations, each from one or a few vector nodes. */
#include "core/engine/lift/lanes.h"

#include <string.h>

Ref lanes_op(VectorOp op, Lanes lanes, Ref a, Ref b, unsigned immediate)
{
    return ir_add((Node){IR_VECTOR, lanes_to_kind(lanes), .size = 16, .shift = (uint8_t)immediate,
                         .wide = true, .a = a, .b = b, .imm = op});
}

Ref vector_op(VectorOp op, Ref a, Ref b, unsigned immediate)
{
    return lanes_op(op, (Lanes){0, false}, a, b, immediate);
}

Ref vector_join_halves(Ref a, Ref b)
{
    return lanes_op(VECTOR_ZIP_LOW, (Lanes){3, false}, a, b, 0);
}

Ref vector_high_half(Ref a)
{
    return lanes_op(VECTOR_ZIP_HIGH, (Lanes){3, false}, a, a, 0);
}

static Ref binary(VectorOp op, Ref a, Ref b)
{
    return vector_op(op, a, b, 0);
}

static uint64_t lane_mask(Lanes lanes)
{
    return size_mask(1U << lanes.size);
}

Ref lanes_constant(Lanes lanes, uint64_t value)
{
    uint64_t half = (value & lane_mask(lanes)) * (UINT64_MAX / lane_mask(lanes));
    return half ? ir_vector_constant(half, half) : ir_constant(0);
}

Ref lanes_broadcast(Lanes lanes, Ref value)
{
    return lanes_op(VECTOR_BROADCAST, lanes, value, 0, 0);
}

Ref lanes_add(Lanes lanes, Ref a, Ref b)
{
    return lanes_op(VECTOR_ADD, lanes, a, b, 0);
}

Ref lanes_subtract(Lanes lanes, Ref a, Ref b)
{
    return lanes_op(VECTOR_SUBTRACT, lanes, a, b, 0);
}

Ref lanes_multiply(Lanes lanes, Ref a, Ref b)
{
    if (lanes.size > 0)
        return lanes_op(VECTOR_MULTIPLY, lanes, a, b, 0);
    Lanes pairs = {1, false};
    Ref even = binary(VECTOR_AND, lanes_multiply(pairs, a, b), lanes_constant(pairs, 0x00ff));
    Ref odd = lanes_multiply(pairs, lanes_shift_right(pairs, a, 8),
                             binary(VECTOR_AND, b, lanes_constant(pairs, 0xff00)));
    return binary(VECTOR_OR, even, odd);
}

Ref lanes_multiply_widened(Lanes lanes, Ref a, Ref b)
{
    return lanes.size == 3 ? lanes_op(VECTOR_MULTIPLY_HALVES, lanes, a, b, 0)
                           : lanes_multiply(lanes, a, b);
}

Ref lanes_minimum(Lanes lanes, Ref a, Ref b)
{
    return lanes_op(VECTOR_MINIMUM, lanes, a, b, 0);
}

Ref lanes_maximum(Lanes lanes, Ref a, Ref b)
{
    return lanes_op(VECTOR_MAXIMUM, lanes, a, b, 0);
}

Ref lanes_distance(Lanes lanes, Ref a, Ref b)
{
    return lanes_subtract(lanes, lanes_maximum(lanes, a, b), lanes_minimum(lanes, a, b));
}

Ref lanes_halving_add(Lanes lanes, Ref a, Ref b)
{
    return lanes_add(lanes, binary(VECTOR_AND, a, b),
                     lanes_shift_right(lanes, binary(VECTOR_XOR, a, b), 1));
}

Ref lanes_rounding_halving_add(Lanes lanes, Ref a, Ref b)
{
    return lanes_subtract(lanes, binary(VECTOR_OR, a, b),
                          lanes_shift_right(lanes, binary(VECTOR_XOR, a, b), 1));
}

Ref lanes_equal(Lanes lanes, Ref a, Ref b)
{
    return lanes_op(VECTOR_EQUAL, lanes, a, b, 0);
}

/* As signed numbers. */
Ref lanes_greater(Lanes lanes, Ref a, Ref b)
{
    return lanes_op(VECTOR_GREATER, lanes, a, b, 0);
}

Ref lanes_not_less(Lanes lanes, Ref a, Ref b)
{
    return binary(VECTOR_XOR, lanes_greater(lanes, b, a), lanes_constant(lanes, UINT64_MAX));
}

Ref lanes_count_ones(Lanes lanes, Ref a, Ref b)
{
    (void)b;
    Ref counts = ir_vector_constant(0x0302020102010100, 0x0403030203020201);
    Ref low = binary(VECTOR_AND, a, lanes_constant(lanes, 15));
    Ref high = lanes_shift_right((Lanes){0, false}, a, 4);
    return lanes_add(lanes, binary(VECTOR_LOOK_UP_BYTES, counts, low),
                     binary(VECTOR_LOOK_UP_BYTES, counts, high));
}

/* Each pair of lanes, into one of twice the size. */
Ref lanes_add_neighbours(Lanes lanes, Ref a, Ref b)
{
    (void)b;
    Lanes pairs = wider(lanes);
    unsigned bits = lane_bits(lanes);
    Ref even = lanes.is_signed ? lanes_shift_right(pairs, lanes_shift_left(pairs, a, bits), bits)
                               : binary(VECTOR_AND, a, lanes_constant(pairs, lane_mask(lanes)));
    return lanes_add(pairs, even, lanes_shift_right(pairs, a, bits));
}

Ref lanes_shift_left(Lanes lanes, Ref a, unsigned count)
{
    if (count == 0)
        return a;
    Ref shifted = lanes_op(VECTOR_SHIFT_LEFT, (Lanes){lanes.size ?: 1, false}, a, 0, count);
    return lanes.size ? shifted
                      : binary(VECTOR_AND, shifted, lanes_constant(lanes, 0xffU << count));
}

Ref lanes_shift_right(Lanes lanes, Ref a, unsigned count)
{
    if (count == 0)
        return a;
    if (vector_op_exists(VECTOR_SHIFT_RIGHT, lanes))
        return lanes_op(VECTOR_SHIFT_RIGHT, lanes, a, 0, count);
    if (lanes.is_signed)
        count = (unsigned)min_u64(count, lane_bits(lanes) - 1);
    Ref shifted = lanes_op(VECTOR_SHIFT_RIGHT, (Lanes){lanes.size ?: 1, false}, a, 0, count);
    if (lanes.size == 0)
        shifted = binary(VECTOR_AND, shifted, lanes_constant(lanes, 0xffU >> count));
    if (!lanes.is_signed)
        return shifted;
    Ref sign = lanes_constant(lanes, (uint64_t)1 << (lane_bits(lanes) - 1 - count));
    return lanes_subtract(lanes, binary(VECTOR_XOR, shifted, sign), sign);
}

Ref lanes_rounding_shift_right(Lanes lanes, Ref a, unsigned count)
{
    Ref last_out = lanes_shift_right((Lanes){lanes.size, false}, a, count - 1);
    return lanes_add(lanes, lanes_shift_right(lanes, a, count),
                     binary(VECTOR_AND, last_out, lanes_constant(lanes, 1)));
}

Ref lanes_widen(Lanes lanes, Ref a)
{
    return lanes_op(VECTOR_WIDEN, lanes, a, 0, 0);
}

Ref lanes_narrow(Lanes lanes, Ref a)
{
    const uint8_t even[] = {0, 2, 4, 6, 8, 10, 12, 14};
    return lanes_pick(lanes, &a, 16, even, 8U >> lanes.size);
}

Ref lanes_pick(Lanes lanes, const Ref *sources, unsigned bytes, const uint8_t *picks,
               unsigned count)
{
    enum {
        MAX_SOURCES = 4,
        CLEARS = 0x80
    };
    uint8_t controls[MAX_SOURCES][16];
    bool used[MAX_SOURCES] = {0};
    memset(controls, CLEARS, sizeof controls);
    for (unsigned byte = 0; byte < count << lanes.size; byte++) {
        unsigned pick = picks[byte >> lanes.size];
        if (pick == ZERO_LANE)
            continue;
        unsigned from = (pick << lanes.size) + byte % (1U << lanes.size);
        unsigned source = 0;
        while (sources[source] != sources[from / bytes])
            source++;
        controls[source][byte] = (uint8_t)(from % bytes);
        used[source] = true;
    }
    Ref result = 0;
    for (size_t i = 0; i < MAX_SOURCES; i++) {
        if (!used[i])
            continue;
        VectorConstant control;
        memcpy(&control, controls[i], sizeof control);
        Ref part =
            binary(VECTOR_LOOK_UP_BYTES, sources[i], ir_vector_constant(control.low, control.high));
        result = result ? binary(VECTOR_OR, result, part) : part;
    }
    if (count << lanes.size <= 8)
        node(result)->size = 8;
    return result;
}

Ref lanes_pick_every(Lanes lanes, const Ref *sources, unsigned bytes, unsigned first, unsigned step)
{
    uint8_t picks[16];
    for (unsigned i = 0; i < COUNT_OF(picks); i++)
        picks[i] = (uint8_t)(first + i * step);
    return lanes_pick(lanes, sources, bytes, picks, bytes >> lanes.size);
}
