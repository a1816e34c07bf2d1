/* A shader unit. It runs one program on a vertex in each lane. */
#pragma once

#include "hle/horizon/gpu/common/draw.h"
#include "hle/horizon/gpu/common/mistakes.h"
#include "hle/horizon/gpu/common/simd.h"

enum {
    DECODED_SLOTS = 128
};

/* An instruction that computes, with its operands found and its swizzles applied. */
typedef struct Decoded {
    Floats uniform[4]; /* the one operand that can be a uniform */
    const Floats *sources[3][4];
    Floats *target[4];
    uint64_t output_bits; /* as in `written` */
    uint32_t word;
    uint8_t negated;                 /* a bit for each source */
    uint8_t uniform_index, relative; /* 0, or which register is added to the index */
    bool reloads;                    /* the uniform may differ each time */
} Decoded;

typedef struct Shader Shader;

struct Shader {
    Floats registers[32][4]; /* the inputs, and then the temporaries */
    Floats outputs[16][4];
    Ints address[2], conditions[2];
    int32_t loop_counter;
    /* Four bits for each output: the components that this run has written, and written again. */
    uint64_t written, rewritten;
    uint32_t used_registers; /* a bit for each target that any run has written */

    const ShaderCode *code;
    const Uniforms *uniforms;
    const uint32_t *regs; /* the unit's own */
    uint32_t booleans;
    int64_t steps_left;
    Diagnostic *diagnostic;

    /* Of a geometry shader. `emit` is given the last SETEMIT instruction, and may stop the run. */
    uint32_t emit_setting;
    bool (*emit)(void *context, uint32_t setting);
    void *context;

    /* Whether any register may hold one. They come only from uniforms and attributes. */
    bool has_subnormals;
    bool is_decoded[DECODED_SLOTS];
    /* From here on, nothing has to start zeroed. */
    Floats discarded; /* the target of the components that an instruction does not write */
    Decoded decoded[DECODED_SLOTS];
};

/* Instructions write to the 16 outputs and the 16 temporaries. */
static inline Floats *shader_target(Shader *shader, unsigned target)
{
    return target < 16 ? shader->outputs[target] : shader->registers[target];
}

typedef enum ShaderEnd {
    SHADER_ENDED,
    SHADER_DIVERGED, /* the lanes disagreed on a branch, so each must be run by itself */
    SHADER_STOPPED,
} ShaderEnd;

ShaderEnd shader_run(Shader *shader) PER_CPU(shader_run);
