/* What an instruction means for the order of memory accesses. */
#pragma once

#include "core/arch/instruction.h"

/* A set of these describes one instruction. */
enum {
    IS_ATOMIC = 1,  /* it is exclusive, ordered or read-modify-write, so it never races */
    IS_RMW = 2,     /* it is all or part of a read-modify-write */
    IS_ACQUIRE = 4, /* for a barrier: it orders the loads before it */
    IS_RELEASE = 8, /* for a barrier: it orders the stores after it */
    IS_BARRIER = 16,
    IS_FENCED = 32,     /* a real kernel's helper has a full barrier on each side of it */
    IS_PRIVATE = 64,    /* it saves or restores registers, or loads a literal */
    IS_ON_STACK = 128,  /* its base register is SP */
    IS_EXCLUSIVE = 256, /* the load or the store of an exclusive pair */
    IS_EXCLUSIVE_STORE = 512,
};

unsigned instruction_ordering(const Instruction *instruction);
