/* What the engine reads from an instruction's bits besides its effect. */
#pragma once

#include "core/arch/fault.h"
#include "core/arch/registers.h"

/* What an instruction means for the call stack, if it jumps at all. */
typedef enum Flow {
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_RETURN,
} Flow;

/*
 * The engine, the stack tracker and all analysis without running ask this one function. `previous`
 * is the ARM instruction before it, or 0; code for ARMv4 makes a jump a call by `mov lr, pc`.
 */
Flow encoding_flow(InstructionSet isa, uint32_t encoding, uint32_t previous);

typedef struct AlignmentRule {
    AccessForm form;
    unsigned first; /* what the first access must be a multiple of, if it has a rule of its own */
    unsigned each;  /* the same for every access, up to its own size */
} AlignmentRule;

/* For an instruction that accesses memory. Before ARMv6, every access has a rule. */
AlignmentRule encoding_alignment(InstructionSet isa, uint32_t encoding, bool before_v6);

/* Those that no core has, but Unicorn's decoder accepts. */
bool encoding_is_unallocated(InstructionSet isa, uint32_t encoding);

bool a64_accesses_through_sp(uint32_t encoding);

bool encoding_is_svc(InstructionSet isa, uint32_t encoding);
/* The immediate of an `svc`. */
uint32_t encoding_svc_number(InstructionSet isa, uint32_t encoding);
