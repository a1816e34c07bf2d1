/* Vector operations, each of which is one AVX instruction. */
#include "core/engine/x86/emitter.h"

// clang-format off
#define EITHER_SIGN(...) {{__VA_ARGS__}, {__VA_ARGS__}}
// clang-format on
#define ANY_LANES(opcode) EITHER_SIGN(opcode, opcode, opcode, opcode)

/* For unsigned and then signed lanes, by their size. */
static const Opcode opcodes[VECTOR_OP_COUNT][2][4] = {
    [VECTOR_AND] = ANY_LANES(VPAND),
    [VECTOR_NOT_AND] = ANY_LANES(VPANDN),
    [VECTOR_OR] = ANY_LANES(VPOR),
    [VECTOR_XOR] = ANY_LANES(VPXOR),
    [VECTOR_ADD] = EITHER_SIGN(VPADDB, VPADDW, VPADDD, VPADDQ),
    [VECTOR_SUBTRACT] = EITHER_SIGN(VPSUBB, VPSUBW, VPSUBD, VPSUBQ),
    [VECTOR_ADD_SATURATING] = {{VPADDUSB, VPADDUSW}, {VPADDSB, VPADDSW}},
    [VECTOR_SUBTRACT_SATURATING] = {{VPSUBUSB, VPSUBUSW}, {VPSUBSB, VPSUBSW}},
    [VECTOR_MULTIPLY] = EITHER_SIGN(0, VPMULLW, VPMULLD),
    [VECTOR_MULTIPLY_HALVES] = {{0, 0, 0, VPMULUDQ}, {0, 0, 0, VPMULDQ}},
    [VECTOR_MULTIPLY_HIGH] = EITHER_SIGN(0, VPMULHW),
    [VECTOR_MULTIPLY_ROUNDING] = EITHER_SIGN(0, VPMULHRSW),
    [VECTOR_MINIMUM] = {{VPMINUB, VPMINUW, VPMINUD}, {VPMINSB, VPMINSW, VPMINSD}},
    [VECTOR_MAXIMUM] = {{VPMAXUB, VPMAXUW, VPMAXUD}, {VPMAXSB, VPMAXSW, VPMAXSD}},
    [VECTOR_ABSOLUTE] = EITHER_SIGN(VPABSB, VPABSW, VPABSD),
    [VECTOR_SUM_OF_DISTANCES] = ANY_LANES(VPSADBW),
    [VECTOR_EQUAL] = EITHER_SIGN(VPCMPEQB, VPCMPEQW, VPCMPEQD, VPCMPEQQ),
    [VECTOR_GREATER] = EITHER_SIGN(VPCMPGTB, VPCMPGTW, VPCMPGTD, VPCMPGTQ),
    [VECTOR_SHIFT_LEFT] = EITHER_SIGN(0, VPSLLW_IMM, VPSLLD_IMM, VPSLLQ_IMM),
    [VECTOR_SHIFT_RIGHT] = {{0, VPSRLW_IMM, VPSRLD_IMM, VPSRLQ_IMM}, {0, VPSRAW_IMM, VPSRAD_IMM}},
    [VECTOR_SHIFT_LEFT_EACH] = EITHER_SIGN(0, 0, VPSLLVD, VPSLLVQ),
    [VECTOR_SHIFT_RIGHT_EACH] = {{0, 0, VPSRLVD, VPSRLVQ}, {0, 0, VPSRAVD}},
    [VECTOR_BROADCAST] = EITHER_SIGN(VPBROADCASTB, VPBROADCASTW, VPBROADCASTD, VPBROADCASTQ),
    [VECTOR_WIDEN] = {{VPMOVZXBW, VPMOVZXWD, VPMOVZXDQ}, {VPMOVSXBW, VPMOVSXWD, VPMOVSXDQ}},
    [VECTOR_NARROW_SATURATING] = {{VPACKUSWB, VPACKUSDW}, {VPACKSSWB, VPACKSSDW}},
    [VECTOR_ZIP_LOW] = EITHER_SIGN(VPUNPCKLBW, VPUNPCKLWD, VPUNPCKLDQ, VPUNPCKLQDQ),
    [VECTOR_ZIP_HIGH] = EITHER_SIGN(VPUNPCKHBW, VPUNPCKHWD, VPUNPCKHDQ, VPUNPCKHQDQ),
    [VECTOR_SELECT_BYTES] = ANY_LANES(VPBLENDVB),
    [VECTOR_LOOK_UP_BYTES] = ANY_LANES(VPSHUFB),
    [VECTOR_BYTES_FROM] = ANY_LANES(VPSRLDQ_IMM),
    [VECTOR_EXTRACT] = ANY_LANES(VPALIGNR),
    [VECTOR_AES_ROUND] = ANY_LANES(VAESENC),
    [VECTOR_AES_LAST_ROUND] = ANY_LANES(VAESENCLAST),
    [VECTOR_AES_INVERSE_LAST_ROUND] = ANY_LANES(VAESDECLAST),
    [VECTOR_AES_INVERSE_MIX] = ANY_LANES(VAESIMC),
    [VECTOR_MULTIPLY_POLYNOMIAL] = ANY_LANES(VPCLMULQDQ),
};

void emit_vector(const Node *n, HostRegister wanted)
{
    (void)wanted;
    Lanes lanes = lanes_of_kind(n->kind);
    Opcode opcode = opcodes[n->imm][lanes.is_signed][lanes.size];
    unsigned immediate_byte = n->shift;
    prepare(n->a);
    prepare(n->b);
    prepare(n->c);
    if (opcode & GROUP) {
        HostRegister from = use_vector(n->a);
        encode3(opcode, NO_REGISTER, define_vector(n, 0), in_register(from));
    } else {
        HostRegister first = n->b ? use_vector(n->a) : NO_REGISTER;
        Operand last = use_vector_place(n->b ?: n->a, 16);
        if (n->c)
            immediate_byte = (unsigned)(use_vector(n->c) - XMM0) << 4;
        encode3(opcode, define_vector(n, 0), first, last);
    }
    if (opcode & IMMEDIATE_BYTE)
        put8(immediate_byte);
}
