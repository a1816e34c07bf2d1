/*
 * Reads one function's instructions in address order, keeping track of SP and of the constants
 * and addresses in registers. It ignores loops, so what it knows is likely rather than certain.
 */
#pragma once

#include "core/program/code/effect.h"
#include "core/program/code/listing.h"

typedef enum ValueKind {
    VALUE_UNKNOWN,
    VALUE_CONSTANT,
    VALUE_STACK,          /* SP at the function's entry, plus `number` */
    VALUE_VARIABLE_STACK, /* the same, less an unknown amount */
} ValueKind;

typedef struct Value {
    ValueKind kind;
    uint64_t number;
    GuestAddr literal; /* the pool entry that it came from, or 0 */
} Value;

typedef struct Frame {
    uint64_t bytes;
    bool variable; /* it takes more besides, as for alloca */
} Frame;

typedef struct Walk {
    /* The current instruction. */
    Instruction instruction;
    Effect effect;
    bool has_operand;
    GuestAddr operand;    /* the constant that it computes, or the address that it accesses */
    GuestAddr literal;    /* the pool entry that went into that, or 0 */
    Value first_argument; /* before it */
    int64_t depth;        /* of the stack before it, if `depth_known` */
    bool depth_known;

    Frame frame; /* so far */

    const Listing *listing;
    Function function;
    Bytes bytes;
    size_t run;
    GuestAddr next;
    unsigned conditional_left;
    Value registers[REG_COUNT];
    bool sp_known;
    bool has_called; /* since the last instruction that nothing runs on from */
    int32_t *depths; /* by halfword: twice the depth that a branch brings there, plus 1 if known */
} Walk;

/* One zeroed Walk serves for any number of functions, and is then released. */
void walk_start(Walk *walk, const Listing *listing, const Function *function);
bool walk_next(Walk *walk);
void walk_release(Walk *walk);
