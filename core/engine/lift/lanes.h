/* Operations on all lanes of a vector, built from those that the IR has. */
#pragma once

#include "core/engine/ir/build.h"

static inline unsigned lane_bits(Lanes lanes)
{
    return 8U << lanes.size;
}

static inline Lanes wider(Lanes lanes)
{
    return (Lanes){lanes.size + 1, lanes.is_signed};
}

/* One node. `b` is 0 if the operation has one operand. */
Ref lanes_op(VectorOp op, Lanes lanes, Ref a, Ref b, unsigned immediate);
/* The same, on unsigned bytes or where lanes do not matter. */
Ref vector_op(VectorOp op, Ref a, Ref b, unsigned immediate);
/* The low eight bytes of `a` and then of `b`; and the high eight of `a`, twice. */
Ref vector_join_halves(Ref a, Ref b);
Ref vector_high_half(Ref a);

Ref lanes_constant(Lanes lanes, uint64_t value);
Ref lanes_broadcast(Lanes lanes, Ref value);

/* Those with one operand ignore `b`. There is no 64-bit multiply, minimum or maximum. */
typedef Ref LaneOperation(Lanes lanes, Ref a, Ref b);
LaneOperation lanes_add, lanes_subtract, lanes_multiply, lanes_minimum, lanes_maximum,
    lanes_distance, lanes_halving_add, lanes_rounding_halving_add, lanes_equal, lanes_greater,
    lanes_not_less, lanes_count_ones, lanes_add_neighbours;
/* Of lanes that were widened from half their size. */
LaneOperation lanes_multiply_widened;

/* A right shift may be by as many bits as a lane has. */
typedef Ref LaneShift(Lanes lanes, Ref a, unsigned count);
LaneShift lanes_shift_left, lanes_shift_right, lanes_rounding_shift_right;

/* From the low eight bytes, and to them. `lanes` are the narrow ones. */
Ref lanes_widen(Lanes lanes, Ref a);
Ref lanes_narrow(Lanes lanes, Ref a);

enum {
    ZERO_LANE = 0xff
};

/*
 * Lane i of the result is lane `picks[i]` of the sources laid end to end, `bytes` from each; or
 * zero, as are the lanes past `count`.
 */
Ref lanes_pick(Lanes lanes, const Ref *sources, unsigned bytes, const uint8_t *picks,
               unsigned count);
/* The same with picks of first, first + step, and so on. */
Ref lanes_pick_every(Lanes lanes, const Ref *sources, unsigned bytes, unsigned first,
                     unsigned step);
