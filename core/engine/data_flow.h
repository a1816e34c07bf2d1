/*
 * The data flow of one instruction: what it is about to write, and how it computes each value from
 * registers, memory and constants. It comes from the decoder that also runs the instruction, so the
 * three instruction sets share one description. Nothing in the guest changes.
 */
#pragma once

#include "core/arch/classify.h"

typedef enum DataOp {
    DATA_CONSTANT,
    DATA_REGISTER, /* `place` is the offset of its first byte in Registers */
    DATA_LOAD,     /* `place` is the address, which `a` computes */
    DATA_ADD,
    DATA_SUBTRACT,
    DATA_MULTIPLY,
    DATA_AND,
    DATA_OR,
    DATA_SHIFT_LEFT,  /* `a`, by `b` */
    DATA_SHIFT_RIGHT, /* with or without its sign */
    DATA_EXTEND,      /* the low `bits` of `a`, extended with zeroes or with their sign */
    DATA_INSERT,      /* `a`, with `bits` of it from bit `shift` up replaced by `b` */
    DATA_OTHER,       /* some other function of `a` and `b`, either of which may be NULL */
} DataOp;

typedef struct DataNode {
    DataOp op;
    uint8_t size; /* in bytes, at most 8; a wider vector is two nodes */
    uint8_t bits, shift;
    bool is_known; /* false where a routine computes the value, or the memory is not mapped */
    uint64_t value;
    uint64_t place;
    const struct DataNode *a, *b;
} DataNode;

typedef struct DataWrite {
    const DataNode *address; /* NULL for a register */
    uint64_t place;          /* as in a DataNode */
    unsigned size;
    const DataNode *value;
} DataWrite;

enum {
    /* An `ld4` of bytes needs the most of each. */
    MOST_DATA_NODES = 512,
    MOST_DATA_WRITES = 96,
};

/*
 * Only what happens with these registers is listed, so an instruction whose condition fails writes
 * nothing. A jump is a write of `pc`. The flags count as one register, `status`, which is written
 * with the result that set them.
 */
typedef struct DataFlow {
    DataNode nodes[MOST_DATA_NODES];
    DataWrite writes[MOST_DATA_WRITES]; /* in order, so a later one overrides an earlier */
    size_t node_count, write_count;
    const DataNode *condition; /* what it tests first, or NULL */
    Flow flow;
    unsigned size; /* of the instruction */
    bool traps;    /* as a system call does */
} DataFlow;

/* For the instruction at `regs->pc`, between runs. False if it cannot be fetched. */
bool engine_data_flow(const Registers *regs, DataFlow *flow);
