/* What each ARM and Thumb encoding needs beyond ARMv5TE. */
#include "core/arch/encodings.h"

static const Encoding conditional[] = {
    {0x0ff000f0, 0x07f000f0, TRAP},       /* udf */
    {0x0ff000f0, 0x01200070, TRAP},       /* bkpt */
    {0x0ff000f0, 0x01000070, TRAP},       /* hlt */
    {0x0fd000f0, 0x01400070, PRIVILEGED}, /* hvc, smc */
    {0x0ff000f0, 0x01600060, PRIVILEGED}, /* eret */
    {0x0f9002f0, 0x01000200, PRIVILEGED}, /* mrs and msr of a banked register */

    {0x0f9000f0, 0x01000040, NEEDS(CRC)},    /* crc32 */
    {0x0fb000f0, 0x01000090, NEEDS(SWP)},    /* swp, swpb */
    {0x0fb00000, 0x03000000, NEEDS(THUMB2)}, /* movw, movt */
    {0x0ff000f0, 0x00400090, NEEDS(V6)},     /* umaal */
    {0x0ff000f0, 0x00600090, NEEDS(THUMB2)}, /* mls */
    {0x0fd000f0, 0x00500090, INVALID},
    {0x0fe003f0, 0x01800390, NEEDS(V6)},  /* ldrex, strex */
    {0x0f8003f0, 0x01800390, NEEDS(V6K)}, /* their other sizes */
    {0x0f8001f0, 0x01800090, NEEDS(V8)},  /* lda, stl, ldaex, stlex */

    /* Media instructions */
    {0x0fd000f0, 0x07100010, NEEDS(DIVIDE)}, /* sdiv, udiv */
    {0x0fa00070, 0x07a00050, NEEDS(THUMB2)}, /* sbfx, ubfx */
    {0x0fe00070, 0x07c00010, NEEDS(THUMB2)}, /* bfi, bfc */
    {0x0ff000f0, 0x06f00030, NEEDS(THUMB2)}, /* rbit */
    {0x0fb00010, 0x06000010, INVALID},
    {0x0f8000f0, 0x060000b0, INVALID},
    {0x0f8000f0, 0x060000d0, INVALID},
    {0x0f800010, 0x06000010, NEEDS(V6)}, /* parallel add and subtract */
    {0x0ff00030, 0x06800010, NEEDS(V6)}, /* pkh */
    {0x0ff000f0, 0x068000b0, NEEDS(V6)}, /* sel */
    {0x0fb000f0, 0x06900070, INVALID},
    {0x0f8000f0, 0x06800070, NEEDS(V6)}, /* sxt, uxt */
    {0x0fa00030, 0x06a00010, NEEDS(V6)}, /* ssat, usat */
    {0x0fa000f0, 0x06a00030, NEEDS(V6)}, /* ssat16, usat16, rev */
    {0x0fb000f0, 0x06b000b0, NEEDS(V6)}, /* rev16, revsh */
    {0x0fb00090, 0x07000010, NEEDS(V6)}, /* smlad, smlald and their kin */
    {0x0ff000d0, 0x07500010, NEEDS(V6)}, /* smmla */
    {0x0ff000d0, 0x075000d0, NEEDS(V6)}, /* smmls */
    {0x0ff000f0, 0x07800010, NEEDS(V6)}, /* usad8 */
    {0x0e000010, 0x06000010, INVALID},

    /* Floating point. Whether it reaches d16 to d31 is worked out apart. */
    {0x0fe00000, 0x0c000000, INVALID},
    {0x0fbf0f50, 0x0eb30940, NEEDS(BF16)},     /* vcvtb, vcvtt */
    {0x0f200f00, 0x0d000900, NEEDS(FP16)},     /* vldr.16, vstr.16 */
    {0x0f000f10, 0x0e000900, NEEDS(FP16)},     /* arithmetic */
    {0x0fe00f10, 0x0e000910, NEEDS(FP16)},     /* vmov.f16 */
    {0x0fc00f70, 0x0e000b10, NEEDS(VFP2)},     /* vmov.32 of a scalar */
    {0x0f000f10, 0x0e000b10, NEEDS(NEON)},     /* other scalars, vdup */
    {0x0fb00e10, 0x0ea00a00, NEEDS(VFP4)},     /* vfma, vfms */
    {0x0fb00e10, 0x0e900a00, NEEDS(VFP4)},     /* vfnma, vfnms */
    {0x0fb00e50, 0x0eb00a00, NEEDS(VFP3)},     /* vmov of a constant */
    {0x0fba0e50, 0x0eba0a40, NEEDS(VFP3)},     /* fixed-point vcvt */
    {0x0fbe0f50, 0x0eb20a40, NEEDS(VFP_HALF)}, /* vcvtb, vcvtt */
    {0x0fbe0f50, 0x0eb20b40, NEEDS(V8)},       /* the same with doubles */
    {0x0fbf0e50, 0x0eb60a40, NEEDS(V8)},       /* vrintr, vrintz */
    {0x0fbf0ed0, 0x0eb70a40, NEEDS(V8)},       /* vrintx */
    {0x0fbf0fd0, 0x0eb90bc0, NEEDS(JSCVT)},    /* vjcvt */
    {0x0e000e00, 0x0c000a00, NEEDS(VFP2)},
    {0x0f000e00, 0x0e000a00, NEEDS(VFP2)},
};

static const Encoding unconditional[] = {
    {0xfe000000, 0xfa000000, BASE},       /* blx */
    {0xffff00f0, 0xf1010000, NEEDS(V6)},  /* setend */
    {0xfff10020, 0xf1000000, NEEDS(V6)},  /* cps */
    {0xfff000f0, 0xf1100000, PRIVILEGED}, /* setpan */
    {0xfe500000, 0xf8400000, PRIVILEGED}, /* srs */
    {0xfe500000, 0xf8100000, PRIVILEGED}, /* rfe */
    {0xfe000000, 0xf0000000, INVALID},
    {0xfe000000, 0xf8000000, INVALID},
    {0xff000000, 0xff000000, INVALID},

    {0xfff000f0, 0xf5700010, NEEDS(V6K)},  /* clrex */
    {0xfff000f0, 0xf5700070, NEEDS(SB)},   /* sb */
    {0xfff000c0, 0xf5700040, NEEDS(V7)},   /* dsb, dmb, isb */
    {0xfd700000, 0xf4500000, NEEDS(V7)},   /* pli */
    {0xfd700000, 0xf5100000, NEEDS(V7MP)}, /* pldw */
    {0xff100000, 0xf4000000, NEEDS(NEON)}, /* vld1 to vst4 */
    {0xfc100000, 0xf4000000, INVALID},

    /* NEON with three registers of one length */
    {0xff800f10, 0xf2000c00, NEEDS(SHA1)},
    {0xff800f10, 0xf3000c00, NEEDS(SHA2)},
    {0xff800f10, 0xf3000b10, NEEDS(RDM)},
    {0xff800f10, 0xf3000c10, NEEDS(RDM)},
    {0xfe900c00, 0xf2100c00, NEEDS(FP16)},
    {0xff800f10, 0xf2000c10, NEEDS2(NEON, VFP4)}, /* vfma, vfms */
    {0xff800f10, 0xf3000f10, NEEDS(V8)},          /* vmaxnm, vminnm */
    /* with a scalar, a shift or different lengths */
    {0xfeb00e50, 0xf2900e40, NEEDS(RDM)},
    {0xfeb00e50, 0xf2a00e40, NEEDS(RDM)},
    {0xffb00f50, 0xf2a00e00, NEEDS(PMULL)},
    {0xfeb00b50, 0xf2900140, NEEDS(FP16)}, /* vmla, vmls */
    {0xfeb00f50, 0xf2900940, NEEDS(FP16)}, /* vmul */
    {0xfea00e90, 0xf2a00c10, NEEDS(FP16)}, /* fixed-point vcvt */
    /* with two registers */
    {0xffb30f10, 0xf3b00300, NEEDS(AES)},
    {0xffb30fd0, 0xf3b102c0, NEEDS(SHA1)},
    {0xffb30fd0, 0xf3b20380, NEEDS(SHA1)},
    {0xffb30fd0, 0xf3b203c0, NEEDS(SHA2)},
    {0xffbf0ed0, 0xf3b60600, NEEDS2(NEON, VFP_HALF)},
    {0xffbf0fd0, 0xf3b60640, NEEDS(BF16)},
    {0xffbf0c10, 0xf3b50400, NEEDS(FP16)}, /* comparisons, vabs, vneg */
    {0xffbf0c10, 0xf3b60400, NEEDS(FP16)}, /* vrint */
    {0xffbf0810, 0xf3b70000, NEEDS(FP16)}, /* vcvt, estimates */
    {0xffb30c10, 0xf3b20400, NEEDS(V8)},   /* vrint */
    {0xffb30c10, 0xf3b30000, NEEDS(V8)},   /* vcvt with a rounding mode */
    {0xfe000000, 0xf2000000, NEEDS(NEON)},

    /* Later additions, in what was coprocessor space */
    {0xfe200f10, 0xfc200800, NEEDS(FCMA)},
    {0xfea00f10, 0xfc800800, NEEDS(FCMA)},
    {0xff000f10, 0xfe000800, NEEDS(FCMA)},
    {0xff300f10, 0xfc200810, NEEDS(FHM)},
    {0xffa00f10, 0xfe000810, NEEDS(FHM)},
    {0xfdb00f00, 0xfc200d00, NEEDS(DOTPROD)},
    {0xfdb00f10, 0xfc000d00, NEEDS(BF16)},
    {0xffb00f10, 0xfc000c00, NEEDS(BF16)},
    {0xfdb00f10, 0xfc300810, NEEDS(BF16)},
    {0xffb00f00, 0xfc200c00, NEEDS(I8MM)},
    {0xffb00e10, 0xfca00c00, NEEDS(I8MM)},
    {0xffb00f00, 0xfe800d00, NEEDS(I8MM)},
    {0xffbf0f50, 0xfeb00a40, NEEDS(FP16)}, /* vins, vmovx */
    {0xff000f10, 0xfe000900, NEEDS(FP16)},
    {0xff000e10, 0xfe000a00, NEEDS(V8)}, /* vsel, vmaxnm, vrint, vcvt */
    {0xfc000e00, 0xfc000a00, INVALID},
    {0xffe00000, 0xfc000000, INVALID},
};

static const Encoding thumb16[] = {
    {0xff00, 0xde00, TRAP},          /* udf */
    {0xff00, 0xbe00, TRAP},          /* bkpt */
    {0xffc0, 0xba80, TRAP},          /* hlt */
    {0xf500, 0xb100, NEEDS(THUMB2)}, /* cbz, cbnz */
    {0xff00, 0xbf00, NEEDS(THUMB2)}, /* it; and hints, which older cores refuse in Thumb */
    {0xff00, 0xb200, NEEDS(V6)},     /* sxt, uxt */
    {0xff00, 0xba00, NEEDS(V6)},     /* rev */
    {0xffe0, 0xb640, NEEDS(V6)},     /* setend */
    {0xffe0, 0xb660, NEEDS(V6)},     /* cps */
    {0xffe0, 0xb600, PRIVILEGED},    /* setpan */
    {0xfe00, 0xb600, INVALID},       {0xff00, 0xb800, INVALID},
};

static const Encoding thumb32[] = {
    {0xf800e800, 0xf000e800, BASE},       /* bl and blx within the 4 MiB that ARMv5 reaches */
    {0xfff0f000, 0xf7f0a000, TRAP},       /* udf.w */
    {0xffe0f000, 0xf7e08000, PRIVILEGED}, /* hvc, smc */
    {0xfff0d000, 0xf3d08000, PRIVILEGED}, /* eret */
    {0xffc00000, 0xe8000000, PRIVILEGED}, /* srs, rfe */
    {0xffc00000, 0xe9800000, PRIVILEGED},
    {0xffd000f0, 0xfb9000f0, NEEDS2(THUMB2, DIVIDE)},
    {0xffe0f0c0, 0xfac0f080, NEEDS2(THUMB2, CRC)},
    {0xfff0d0f0, 0xf3b08070, NEEDS2(THUMB2, SB)},
    {0xfff0d080, 0xf3b08000, NEEDS2(THUMB2, V7)}, /* clrex, dsb, dmb, isb */
    {0xffe000c0, 0xe8c00040, NEEDS2(THUMB2, V7)}, /* ldrexb and its kin */
    {0xffe00080, 0xe8c00080, NEEDS2(THUMB2, V8)}, /* lda, stl, ldaex, stlex */
    {0xfe600000, 0xf8600000, INVALID},
    {0x00000000, 0x00000000, NEEDS(THUMB2)},
};

const EncodingTable arm_encodings = {conditional, COUNT_OF(conditional)};
const EncodingTable arm_unconditional_encodings = {unconditional, COUNT_OF(unconditional)};
const EncodingTable thumb16_encodings = {thumb16, COUNT_OF(thumb16)};
const EncodingTable thumb32_encodings = {thumb32, COUNT_OF(thumb32)};
