/* What Unicorn's helper routines do to definedness. None that has an effect is called. */
#pragma once

#include "core/engine/definedness/values.h"

typedef struct RoutineCall RoutineCall;

typedef struct Routine {
    const char *prefix; /* of the helper's name */
    Value (*evaluate)(const RoutineCall *call);
    BitRule *rule;
    /* The registers that it reads or changes without being given their address. */
    uint8_t first_reg, reg_count;
    uint8_t lane_width; /* or 0 if the end of the name gives it */
} Routine;

/* One helper, as its name describes it. */
typedef struct Helper {
    const Routine *routine;
    const void *function;
    uint8_t lane_width;
    bool takes_sizes; /* of its vectors, as its last operand */
    bool by_element;  /* it uses one lane of its second vector */
} Helper;

struct RoutineCall {
    const Helper *helper;
    Value *regs;
    unsigned count;
    Value operands[MAX_OPC_PARAM_IARGS];
    unsigned operand_width, result_width; /* the first is of the first operand that is a number */
};

Helper helper_of(const TCGOp *call);
