/* One instruction's operations, copied out of TCG so that they can be evaluated many times. */
#pragma once

#include "core/engine/definedness/routines.h"

enum {
    /* A value's slot is its register, or else comes after these. A vector has two slots. */
    PC_SLOT = NO_REG,
    FIRST_TEMPORARY_SLOT,
    MOST_SLOTS = FIRST_TEMPORARY_SLOT + 2 * TCG_MAX_TEMPS,
};

typedef struct Step {
    uint8_t opcode;
    uint8_t results, operands;
    uint8_t width; /* in bits: of its first operand or, if it has none, of its result */
    uint8_t result_width;
    uint8_t lane_width; /* of a vector operation, */
    uint8_t halves;     /* which has one or two of them; any other has none */
    FieldAccess field;
    uint16_t slots[MAX_OPC_PARAM_ARGS]; /* of its results, and then of its operands */
    union {
        uint64_t constants[2]; /* a branch's label is the number of the step that it leads to */
        Helper helper;
    };
} Step;

/* A slot that is filled from the CPU's other state, or with the CPU's address if there is none. */
typedef struct Preset {
    uint16_t slot;
    const void *field;
} Preset;

typedef struct OpList {
    uint64_t dirty; /* the bits that stand for its registers */
    bool jumps, loads, stores;
    bool is_exclusive_store; /* which reads memory only to see whether it has changed */
    uint8_t reg_count, preset_count;
    uint8_t regs[SHADOW_REGISTERS];
    Preset presets[6];
    unsigned step_count;
    Step steps[];
} OpList;

/* It lasts as long as translated code does. NULL if the instruction can no longer be fetched. */
const OpList *op_list_create(CodeKey key);
