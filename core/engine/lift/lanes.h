/* Operations on all lanes of a vector, built from the host instructions that there are. */
#pragma once

#include "core/engine/ir/build.h"
#include "core/engine/x86/opcodes.h"

typedef struct Lanes {
    unsigned size; /* each has 1 << size bytes */
    bool is_signed;
} Lanes;

static inline unsigned lane_bits(Lanes lanes)
{
    return 8U << lanes.size;
}

static inline Lanes wider(Lanes lanes)
{
    return (Lanes){lanes.size + 1, lanes.is_signed};
}

/* One host instruction on whole vectors. `b` is 0 if it has one operand. */
Ref vector_op(Opcode opcode, Ref a, Ref b, unsigned immediate);

Ref lanes_constant(Lanes lanes, uint64_t value);
Ref lanes_broadcast(Lanes lanes, Ref value);

/* Those with one operand ignore `b`. The host has no 64-bit multiply, minimum or maximum. */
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
