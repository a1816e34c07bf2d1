/* The instructions by which compilers index an array, in the three instruction sets. */
#pragma once

#include "core/arch/instruction.h"

typedef enum AddressingKind {
    ADDRESSING_OTHER,
    ADDS_INDEX,      /* rd = base + index */
    ADDS_CONSTANT,   /* rd = base + offset */
    ACCESS_INDEXED,  /* of base + index */
    ACCESS_FIXED,    /* of base + offset */
    ACCESS_STEPPING, /* the same, and the base moves on */
} AddressingKind;

typedef enum Extension {
    EXTEND_NONE,
    EXTEND_UNSIGNED_32,
    EXTEND_SIGNED_32,
} Extension;

/* Registers have their own numbers, so SP is 13 or 31. The index is extended and then shifted. */
typedef struct Addressing {
    AddressingKind kind;
    unsigned rd, base, index;
    unsigned shift;
    Extension extension;
    int64_t offset;
} Addressing;

Addressing addressing_of(const Instruction *instruction);
