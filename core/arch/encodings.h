/* The tables behind features.h. They list only what is not plain ARMv5TE or ARMv8.0. */
#pragma once

#include "core/arch/features.h"

typedef struct Encoding {
    uint32_t mask, value;
    FeatureSet needs;
    InstructionKind kind;
} Encoding;

/* The first row that matches counts. */
typedef struct EncodingTable {
    const Encoding *rows;
    size_t count;
} EncodingTable;

extern const EncodingTable arm_encodings; /* with a condition */
extern const EncodingTable arm_unconditional_encodings;
extern const EncodingTable thumb16_encodings;
extern const EncodingTable thumb32_encodings; /* other than those that ARM has in the same form */
extern const EncodingTable a64_encodings;

#define BIT(name) FEATURE_BIT(FEATURE_##name)
#define BASE 0, INSTRUCTION_ORDINARY
#define NEEDS(name) BIT(name), INSTRUCTION_ORDINARY
#define NEEDS2(first, second) BIT(first) | BIT(second), INSTRUCTION_ORDINARY
#define TRAP 0, INSTRUCTION_TRAP
#define PRIVILEGED 0, INSTRUCTION_PRIVILEGED
#define INVALID 0, INSTRUCTION_INVALID
