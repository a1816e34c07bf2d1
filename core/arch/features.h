/*
 * What an encoding asks of a core. It comes from our own tables, since a disassembler knows only
 * the extensions of its day. Encodings are laid out as in Instruction.
 */
#pragma once

#include "core/arch/models.h"

/*
 * A core that lacks any of these refuses the instruction. ARMv5TE is taken for granted, as is
 * ARMv8.0 for A64, and hints that older cores pass over need nothing. Takes a few nanoseconds.
 */
FeatureSet instruction_needs(InstructionSet isa, uint32_t encoding);

typedef enum InstructionKind {
    INSTRUCTION_ORDINARY,
    INSTRUCTION_TRAP,       /* there in order to stop the program: udf, bkpt, brk, hlt */
    INSTRUCTION_PRIVILEGED, /* for the kernel only, such as smc, eret or a system register */
    INSTRUCTION_INVALID,    /* no instruction on any core; not every such encoding is known */
} InstructionKind;

InstructionKind instruction_kind(InstructionSet isa, uint32_t encoding);

typedef struct FeatureInfo {
    const char *name;         /* "LSE", "Thumb-2" */
    const char *description;  /* "atomic instructions" */
    const char *architecture; /* the first that can have it: "ARMv8.1" */
} FeatureInfo;

const FeatureInfo *feature_info(Feature feature);

/* The one to name when all of a non-empty set are missing: NEON, say, rather than VFPv2. */
Feature feature_most_telling(FeatureSet set);
