/* The PICA200's shader instructions, and how those that compute name their operands. */
#pragma once

#include "hle/horizon/gpu/geometry/shader.h"

enum {
    OP_ADD,
    OP_DP3,
    OP_DP4,
    OP_DPH,
    OP_DST,
    OP_EX2,
    OP_LG2,
    OP_LITP,
    OP_MUL,
    OP_SGE,
    OP_SLT,
    OP_FLR,
    OP_MAX,
    OP_MIN,
    OP_RCP,
    OP_RSQ,
    OP_MOVA = 0x12,
    OP_MOV,
    OP_DPHI = 0x18,
    OP_DSTI,
    OP_SGEI,
    OP_SLTI,
    OP_BREAK = 0x20,
    OP_NOP,
    OP_END,
    OP_BREAKC,
    OP_CALL,
    OP_CALLC,
    OP_CALLU,
    OP_IFU,
    OP_IFC,
    OP_LOOP,
    OP_EMIT,
    OP_SETEMIT,
    OP_JMPC,
    OP_JMPU,
    OP_CMP,
    OP_MADI = 0x30,
    OP_MAD = 0x38,
};

/* Of an instruction that is not for control flow. */
void decode_instruction(Shader *shader, uint32_t word, Decoded *decoded)
    PER_CPU(decode_instruction);
/* Call it before each use of one that `reloads`. */
void load_uniform(Shader *shader, Decoded *decoded) PER_CPU(load_uniform);
