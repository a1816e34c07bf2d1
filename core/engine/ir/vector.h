/* The operations of an IR_VECTOR node, each on all lanes of a 16-byte vector. */
#pragma once

#include "core/base/base.h"

typedef struct Lanes {
    unsigned size; /* each has 1 << size bytes */
    bool is_signed;
} Lanes;

typedef enum VectorOp {
    VECTOR_NONE,
    VECTOR_AND,
    VECTOR_NOT_AND, /* ~a & b */
    VECTOR_OR,
    VECTOR_XOR,
    VECTOR_ADD,
    VECTOR_SUBTRACT,
    VECTOR_ADD_SATURATING,
    VECTOR_SUBTRACT_SATURATING,
    VECTOR_MULTIPLY,
    VECTOR_MULTIPLY_HALVES,   /* the low half of each lane, into the whole of it */
    VECTOR_MULTIPLY_HIGH,     /* bits 16 to 31 of the signed product */
    VECTOR_MULTIPLY_ROUNDING, /* its bits 15 to 30, rounded */
    VECTOR_MINIMUM,
    VECTOR_MAXIMUM,
    VECTOR_ABSOLUTE,
    VECTOR_SUM_OF_DISTANCES, /* of the bytes in each half, into that half */
    VECTOR_EQUAL,            /* all ones where it holds */
    VECTOR_GREATER,          /* the same, always as signed numbers */
    VECTOR_SHIFT_LEFT,       /* by the immediate */
    VECTOR_SHIFT_RIGHT,
    VECTOR_SHIFT_LEFT_EACH, /* by the same lane of b */
    VECTOR_SHIFT_RIGHT_EACH,
    VECTOR_BROADCAST,
    VECTOR_WIDEN,             /* the lanes of the low eight bytes */
    VECTOR_NARROW_SATURATING, /* signed lanes of twice the size, those of a and then of b */
    VECTOR_ZIP_LOW,           /* the lanes of the low eight bytes of a and b, in turn */
    VECTOR_ZIP_HIGH,
    VECTOR_SELECT_BYTES,  /* b's where the top bit of c's is set, and otherwise a's */
    VECTOR_LOOK_UP_BYTES, /* in the table a; an index with its top bit set gives 0 */
    VECTOR_BYTES_FROM,    /* a's, from the one that the immediate names, and then zeros */
    VECTOR_EXTRACT,       /* the same of b's, and then a's */
    VECTOR_AES_ROUND,     /* b is the round key */
    VECTOR_AES_LAST_ROUND,
    VECTOR_AES_INVERSE_LAST_ROUND,
    VECTOR_AES_INVERSE_MIX,
    VECTOR_MULTIPLY_POLYNOMIAL, /* bits 0 and 4 of the immediate pick a half of a and of b */
    VECTOR_OP_COUNT,
} VectorOp;

/* A node keeps its lanes in `kind`: their size, and this bit. */
enum {
    SIGNED_LANES = 4
};

static inline uint8_t lanes_to_kind(Lanes lanes)
{
    return (uint8_t)(lanes.size | (lanes.is_signed ? SIGNED_LANES : 0));
}

static inline Lanes lanes_of_kind(uint8_t kind)
{
    return (Lanes){kind & 3, kind & SIGNED_LANES};
}

/* Some operations lack some lane sizes. The lifter builds those from others. */
static inline bool vector_op_exists(VectorOp op, Lanes lanes)
{
    switch (op) {
    case VECTOR_ADD_SATURATING:
    case VECTOR_SUBTRACT_SATURATING:
    case VECTOR_NARROW_SATURATING:
        return lanes.size <= 1;
    case VECTOR_MULTIPLY:
        return lanes.size == 1 || lanes.size == 2;
    case VECTOR_MULTIPLY_HIGH:
    case VECTOR_MULTIPLY_ROUNDING:
        return lanes.size == 1;
    case VECTOR_MULTIPLY_HALVES:
        return lanes.size == 3;
    case VECTOR_MINIMUM:
    case VECTOR_MAXIMUM:
    case VECTOR_ABSOLUTE:
    case VECTOR_WIDEN:
        return lanes.size <= 2;
    case VECTOR_SHIFT_LEFT:
        return lanes.size >= 1;
    case VECTOR_SHIFT_RIGHT:
        return lanes.size >= 1 && !(lanes.is_signed && lanes.size == 3);
    case VECTOR_SHIFT_LEFT_EACH:
        return lanes.size >= 2;
    case VECTOR_SHIFT_RIGHT_EACH:
        return lanes.size >= 2 && !(lanes.is_signed && lanes.size == 3);
    default:
        return op != VECTOR_NONE;
    }
}
