/* What the parts of the lifter share. */
#pragma once

#include "core/engine/unicorn/decode.h"

#include "core/engine/ir/float.h"
#include "core/engine/lift/lanes.h"
#include "core/engine/shared/windows.h"

/* Bytes near the address in a register that a test has found free of poison. */
typedef struct TestedBytes {
    int64_t first;  /* as an offset from the register */
    uint64_t bytes; /* a bit for each from there on */
    Ref check;      /* the IR_CHECK of their IR_POISON */
} TestedBytes;

/* What holds of the guest registers from one instruction to the next. */
typedef struct Facts {
    /* Each has a bit for each register. */
    uint32_t known;      /* its entry in `ones` holds */
    uint32_t constant;   /* and is its value */
    uint32_t has_tested; /* its entry in `tested` holds */
    uint64_t ones[GUEST_REGISTERS];
    uint8_t windows[GUEST_REGISTERS]; /* AArch64: the Window that it is in, or in the margin of */
    TestedBytes tested[GUEST_REGISTERS];
} Facts;

typedef struct CheckedBase {
    Ref base;
    Window window;
    Ref offset, in_host; /* what to add to get the host's address, and that; each may be 0 */
} CheckedBase;

typedef struct Lifter {
    const DecodedBlock *block;
    const DecodedInstruction *instruction;
    Ref first_node; /* of this instruction */
    Ref first_node_of_block;
    bool refused;
    unsigned loads, stores; /* so far in this instruction */
    Ref last_word;          /* that it loads, if that has been done out of turn */

    Ref temps[TCG_MAX_TEMPS];
    Ref registers[GUEST_REGISTERS]; /* their values within this instruction */
    uint32_t read;                  /* which of them it has read */
    RegisterUse block_use;
    Facts facts;
    bool after_branch; /* what is learnt now may not hold at the label */
    Ref predicate;     /* makes each register write a selection */
    bool sp_was_used;
    CheckedBase checked_base;  /* of this instruction */
    uint32_t written_in_parts; /* a bit for each vector register, within this block */

    /* For guessing addresses. */
    const uint64_t *entry_registers; /* as the block is about to find them, or NULL */
    Ref latest[GUEST_REGISTERS];     /* what the block has last set each to, or 0 */
    Ref sources[MAX_NODES];          /* of an IR_GET, that value; of an IR_LOAD, its address */

    /* In TCG's form, until the instruction has written them all. */
    Ref new_flags[FLAG_COUNT];
    bool flags_are_set; /* so TCG's own writes are to be ignored */

    /* What an exit will go to. None of these is stored. */
    Ref pc, thumb;
    uint8_t it_state;
    bool exited;
} Lifter;

extern Lifter lifter;

/* Gives up on the instruction, and returns a value that lets its lifting run on harmlessly. */
Ref lift_refuse(void);

/* values.c: TCG's temporaries, and the guest state behind its globals. */
void values_start_block(void);
void values_clear(void);
Ref value_of(TCGArg argument);
void assign(TCGArg argument, Ref value);
Ref get_register(unsigned number);
void set_register(unsigned number, Ref value);
Ref get_flag(Flag flag);
void commit_flags(void);
/* Gives up on the instruction if it has already done something that cannot be done twice. */
void require_restartable(void);
/* Refuses the instruction at run time if `value` has any bit of `mask`. */
void check_bits(Ref value, uint64_t mask);
bool is_plain_register(TCGArg argument);

/* access.c: the CPU's other state, by host address, and guest memory. */
bool is_in_cpu(Ref address);
const void *state_field(const TCGOp *op);
Ref read_state(const void *field, unsigned size);
void write_state(const void *field, unsigned size, Ref value);
Ref load_vector(Ref address, unsigned size, unsigned alignment);
void store_vector(Ref address, unsigned size, unsigned alignment, Ref value);

/* addresses.c: for AArch64. */
/* Tests the base of a guest access if need be, and adds to it what gives the host's address. */
void reach_host_memory(Node *access);
/* Refuses the instruction at run time if SP would leave the window that it is taken to be in. */
void check_new_sp(Ref value);
/* What is known of a register that is about to get this value. */
Window window_after_write(unsigned number, Ref value);

/* hashes.c: a function that does the same as one of Unicorn's helpers, or else that helper. */
const void *faster_helper(const void *helper);

/* prefetch.c: adds nothing unless the instruction is one. */
void lift_prefetch(InstructionSet isa, uint32_t encoding);

/* shadow.c */
Ref definedness_of(Ref address);
void lift_fill(Ref start, uint64_t size, uint64_t word);
void check_poison(Ref address, unsigned size);
/* For a register that has tested bytes, and is about to get this value. */
void tested_bytes_follow_write(unsigned number, Ref value);

Ref lift_comparison(TCGArg condition, bool wide, const TCGArg *operands);
void lift_call(const TCGOp *op);
/* Each is false for an operation that is not its own. */
bool lift_integer_op(const TCGOp *op);
bool lift_state_op(const TCGOp *op);
bool lift_vector_op(const TCGOp *op);
bool lift_float_call(const void *helper, const Ref *arguments, Ref *result);

/* floats.c. 32-bit NEON has a fixed mode; AArch64 must round as the host does. */
bool float_lanes_are_possible(void);
Ref lift_float_lanes(FloatKind kind, unsigned lane_size, unsigned size, const Ref operands[3]);
/* An operation on one operand, by its kind, sizes, sign and rounding. 0 if it cannot be inline. */
Ref lift_float_like(FloatOperation wanted, Ref value);

/* Lifts a whole instruction from its encoding, where TCG's operations for it are poor. */
bool lift_from_encoding(const DecodedInstruction *instruction);
void lift_op(const TCGOp *op);

/* lift.c. Appends a decoded block, and returns how many of its instructions it could lift. */
unsigned lift_decoded(const DecodedBlock *decoded);
void lift_start(void);
void lift_finish(void);

void lift_exit(ExitKind kind, int64_t detail);
