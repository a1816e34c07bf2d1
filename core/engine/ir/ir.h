/*
 * One block, between TCG's operations and host code.
 *
 * No value outlives its guest instruction, so between instructions all guest state is in its
 * home, and leaving the block there needs no repair. Every value is 64 bits wide; an operation
 * that is not `wide` reads the low halves of its operands and zero-extends its result.
 */
#pragma once

#include "core/engine/ir/float.h"
#include "core/engine/ir/vector.h"
#include "core/engine/shared/state.h"

typedef uint16_t Ref; /* a node's index; 0 is none */

typedef enum IrOp {
    IR_NOTHING,

    /* Pure: computed when first needed. */
    IR_CONSTANT,
    IR_ADDRESS, /* `imm`, of a static variable of ours */
    IR_SUM,     /* a + (b << shift) + imm; b is optional */
    IR_SUBTRACT,
    IR_MULTIPLY,
    IR_MULTIPLY_HIGH,
    IR_DIVIDE, /* as ARM does it: by zero gives zero */
    IR_AND,
    IR_AND_NOT,
    IR_OR,
    IR_XOR,
    IR_SHIFT_LEFT, /* counts are taken modulo the width */
    IR_SHIFT_RIGHT,
    IR_SHIFT_SIGNED,
    IR_ROTATE_RIGHT,
    IR_NOT,
    IR_NEGATE,
    IR_LEADING_ZEROS,
    IR_SWAP_BYTES,
    IR_LOW_ONES,        /* as many as a's low byte says, or all */
    IR_EXTEND,          /* the sign of the low `size` bytes */
    IR_COMPARE,         /* 1 if a and b stand in the Relation `kind` */
    IR_CONDITION,       /* 1 if the ARM condition `kind` holds */
    IR_SELECT,          /* a ? b : c */
    IR_DEFINEDNESS,     /* the host address of the shadow of an address laid out as in IR_SUM */
    IR_POISON,          /* the poison of the 56 bytes from such an address on; see POISON_ */
    IR_VECTOR,          /* the VectorOp `imm` on the lanes `kind`, with `shift` as its immediate */
    IR_VECTOR_CONSTANT, /* ir.vector_constants[imm] */

    /* Values that keep their place in the order. */
    IR_GET,        /* guest register `kind` */
    IR_READ,       /* `size` bytes at the host address `imm`: vectors and other CPU state */
    IR_GET_FLAG,   /* the Flag `kind`, as 0 or 1 */
    IR_LOAD,       /* `size` bytes of guest memory, at an address laid out as in IR_SUM */
    IR_ARITHMETIC, /* the Arithmetic `kind`, setting all flags; to `imm` instead unless c holds */
    IR_FLOAT,      /* the FloatOperation at `imm`, on `size` bytes of lanes */
    IR_CALL,       /* the host function at `imm` */

    /* Effects. */
    IR_INSTRUCTION, /* starts the instruction with key `imm` */
    IR_SET,
    IR_WRITE,
    IR_STORE,            /* of c */
    IR_FILL,             /* `imm` bytes of host memory at a, with the 16 bytes of b */
    IR_PREFETCH,         /* of guest memory at a, whose `kind` is a load's */
    IR_SET_FLAG,         /* to a, which is 0 or 1 */
    IR_TEST,             /* sets the flags `kind`: N and Z from a, and C and V to 0 */
    IR_SET_NZCV,         /* from bits 28 to 31 of a */
    IR_ARGUMENT,         /* number `kind` of the next call */
    IR_ACCESSED,         /* makes the AccessCall at `imm` with the address a; kind 1 may repeat */
    IR_COUNT,            /* adds a, or else one, to the CountId `imm`, unless that is 0 */
    IR_CHECK,            /* refuses the instruction if a has any bit of `imm`; see CHECK_ */
    IR_GUARD,            /* the Guard at `imm` fails if a holds */
    IR_CHECK_CALL_DEPTH, /* refuses it if the shadow stack is full */
    IR_SP_FALLS,         /* by `imm` */
    IR_SP_MOVES,         /* to a */
    IR_BRANCH, /* forward to the label `imm`, if a is not 0 or there is no a; `kind` has BRANCH_
                  bits */
    IR_LABEL,
    IR_EXIT, /* the ExitKind `kind`, to the key a; `imm` is a return address or an svc's number */
    IR_OP_COUNT,
} IrOp;

/* The lowest bit inverts one. The signed ones come last. */
typedef enum Relation {
    BELOW,
    NOT_BELOW,
    EQUAL,
    NOT_EQUAL,
    NOT_ABOVE,
    ABOVE,
    LESS,
    NOT_LESS,
    NOT_GREATER,
    GREATER,
} Relation;

/* In the order of NZCV's bits. */
typedef enum Flag {
    FLAG_V,
    FLAG_C,
    FLAG_Z,
    FLAG_N,
    FLAG_COUNT,
} Flag;

typedef uint8_t FlagSet;
enum {
    SET_V = 1 << FLAG_V,
    SET_C = 1 << FLAG_C,
    SET_Z = 1 << FLAG_Z,
    SET_N = 1 << FLAG_N,
    SET_ALL = 15,
};

typedef enum Arithmetic {
    ARITHMETIC_ADD,
    ARITHMETIC_ADD_CARRY,
    ARITHMETIC_SUBTRACT,
    ARITHMETIC_SUBTRACT_CARRY,
} Arithmetic;

typedef enum ExitKind {
    EXIT_JUMP,
    EXIT_CALL,
    EXIT_RETURN,
    EXIT_SVC,
} ExitKind;

enum {
    NO_TARGET = 0xff,
    COUNT_OF_BLOCK = 1, /* the `kind` of a count that stands for the instructions after it */
    COUNT_DERIVED = 2,  /* the same, but its value follows from other counts, so it needs no code */
    /* The `kind` of a label whose code, up to the next exit, is a trace's side exit. */
    LABEL_SIDE_EXIT = 1,
    BRANCH_TO_SIDE_EXIT = 1, /* to such a label */
    BRANCH_IF_ZERO = 2,
    HOST_MEMORY = 1,            /* the `kind` of a load or store that is not the guest's */
    GUEST_MEMORY_BY_OFFSET = 2, /* and of one of the guest's whose address is already the host's */
    /* Bits of the `kind` of a check. */
    CHECK_FOR_MISSING_BITS = 1, /* it fails if the value lacks any of the bits */
    CHECK_OF_WINDOW = 2,        /* a failure has the instruction translated for a wider window */
    SHIFT_LOSES_NOTHING = 1, /* the `kind` of a constant shift that could as well be a rotation */
    POISON_OF_ONE_BYTE = 1,  /* the `kind` of poison of which only the lowest bit is wanted */
    WRITE_LOW_HALF = 1,      /* the `kind` of a 16-byte write whose upper half is to be zero */
};

typedef struct Node {
    uint8_t op, kind;
    /* Of an access or a vector. A value in a vector register is zero above its size. */
    uint8_t size;
    uint8_t shift;
    bool wide;      /* of an access: its address */
    bool is_signed; /* of a load, a division or a high multiply */
    bool in_vector; /* a load whose value is wanted in a vector register */
    uint8_t target; /* the guest register that this value may be computed straight into */
    FlagSet reads;  /* by it, or by pure operands */
    FlagSet live;   /* before it */
    FlagSet tested; /* those of them that the block itself goes on to read */
    Ref a, b, c;
    uint16_t uses;
    Ref next;      /* the next node that is not pure, or else `ir.count` */
    Ref next_read; /* of IR_GET and IR_SET: the next IR_GET that finds this value, or 0 */
    int64_t imm;
    uint64_t ones; /* the bits that its value can have */
} Node;

enum {
    MAX_NODES = 8192,
    MAX_LABELS = 2 * MAX_BLOCK_INSTRUCTIONS + 8,
    GUEST_REGISTERS = 32,
};

typedef struct VectorConstant {
    uint64_t low, high;
} VectorConstant;

typedef struct Ir {
    Node nodes[MAX_NODES];
    Ref count;
    VectorConstant vector_constants[MAX_NODES];
    unsigned instructions;
    bool needs_fp_mode; /* it is right only for the FPSCR mode that it was translated in */
    bool can_be_saved;  /* for another process: see shared/saved_pages.h */
    uint32_t callbacks; /* of the first instruction */
} Ir;

extern Ir ir;

static inline Node *node(Ref ref)
{
    return &ir.nodes[ref];
}

static inline bool is_pure(const Node *n)
{
    return n->op <= IR_VECTOR_CONSTANT;
}

static inline bool is_constant(Ref ref)
{
    return node(ref)->op == IR_CONSTANT;
}

static inline bool is_shift(IrOp op)
{
    return op >= IR_SHIFT_LEFT && op <= IR_ROTATE_RIGHT;
}

static inline uint64_t width_mask(bool wide)
{
    return wide ? UINT64_MAX : UINT32_MAX;
}

static inline uint64_t size_mask(unsigned bytes)
{
    return bytes >= 8 ? UINT64_MAX : ((uint64_t)1 << 8 * bytes) - 1;
}

static inline unsigned guest_sp_register(void)
{
    return engine_is_64_bit() ? 31 : 13;
}

/* Whether the instruction can be left here, with all guest state as it was at its start. */
static inline bool can_refuse(const Node *n)
{
    if (n->op == IR_LOAD || n->op == IR_STORE)
        return n->kind != HOST_MEMORY;
    if (n->op == IR_FLOAT)
        return n->kind & FLOAT_LEAVES;
    return n->op >= IR_CHECK && n->op <= IR_SP_MOVES;
}

FlagSet condition_reads(unsigned condition);
FlagSet flags_written(const Node *n);

/* Counts uses, removes what nothing needs, and fills in `live`, `next` and `next_read`. */
void ir_find_liveness(void);
