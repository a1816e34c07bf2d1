/* Follows a value backwards within one instruction, to the register or memory that it came from. */
#pragma once

#include "core/debug/origin/history/past.h"

/* Some bytes of a node's value. */
typedef struct NodeBytes {
    const DataNode *node;
    unsigned offset, size;
} NodeBytes;

/* What happened to the value on the way. */
typedef struct OperandPath {
    NodeBytes leaf; /* a constant, a register, a load, or else something that cannot be followed */
    uint64_t constant_change; /* how much constants have added to it */
    bool only_adds;           /* nothing else was done to it but copying */
    bool has_variable_addend; /* that was not followed */
    bool inserts_constant;    /* into its upper bits */
    bool is_computed;         /* from two variables */
    bool is_distance;         /* between two numbers, so their upper halves do not count */
    const DataNode *index;    /* that was added to a valid pointer; or NULL */
    bool is_index;            /* and it is the index that was followed */
    GuestAddr pointer;
    uint64_t index_value;
    GuestAddr minuend;    /* a pointer from which another was subtracted; or 0 */
    uint64_t cut_pointer; /* a valid pointer of which only the lower half was kept; or 0 */
} OperandPath;

/* Which of two variables that are added is followed. */
typedef enum Addend {
    WANT_BAD_VALUE, /* the one that makes the sum an invalid pointer */
    WANT_NUMBER,    /* the one that makes it a wrong size */
    WANT_POINTER,
} Addend;

/* The machine is at the instruction, and stays there. */
OperandPath trace_operand(Past *past, NodeBytes part, Addend wanted);

static inline uint64_t part_value(NodeBytes part)
{
    const uint64_t shifted = part.node->value >> 8 * part.offset;
    return part.size < 8 ? shifted & (((uint64_t)1 << 8 * part.size) - 1) : shifted;
}

/* Whether `whole` is a valid pointer that no longer fits when `size` bytes of it are kept. */
bool is_cut_pointer(const Past *past, uint64_t whole, unsigned size);

/* Whether a subtraction has just made the value. The distance from a null looks like a pointer. */
bool is_difference(Past *past, const DataNode *node);
