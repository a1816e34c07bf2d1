/* What each A64 encoding needs beyond ARMv8.0. */
#include "core/arch/encodings.h"

static const Encoding rows[] = {
    {0xffff0000, 0x00000000, TRAP},       /* udf */
    {0xffe0001f, 0xd4200000, TRAP},       /* brk */
    {0xffe0001f, 0xd4400000, TRAP},       /* hlt */
    {0xffe0001e, 0xd4000002, PRIVILEGED}, /* hvc, smc */
    {0xffe0001c, 0xd4a00000, PRIVILEGED}, /* dcps */
    {0xffdff000, 0xd69f0000, PRIVILEGED}, /* eret, drps */

    {0x9e000000, 0x80000000, NEEDS(SME)},
    {0x1c000000, 0x00000000, INVALID},
    {0x1e000000, 0x06000000, INVALID},
    {0xff20fc00, 0x45009800, NEEDS2(SVE, I8MM)},
    {0xff000000, 0x45000000, NEEDS2(SVE, SVE2)},
    {0x1e000000, 0x04000000, NEEDS(SVE)},

    /* Branches, flags and integer arithmetic */
    {0xfe1ff800, 0xd61f0800, NEEDS(PAUTH)}, /* braa, retaa and their kin */
    {0xffff8000, 0xdac10000, NEEDS(PAUTH)}, /* pacia and its kin, other than the hints */
    {0xffe0fc00, 0x9ac03000, NEEDS(PAUTH)}, /* pacga */
    {0x7fe0e000, 0x1ac04000, NEEDS(CRC)},
    {0xfffff0ff, 0xd500401f, NEEDS(FLAGM)},  /* cfinv */
    {0xffe07c10, 0xba000400, NEEDS(FLAGM)},  /* rmif */
    {0xffffbc1f, 0x3a00080d, NEEDS(FLAGM)},  /* setf8, setf16 */
    {0xfffff0ff, 0xd500403f, NEEDS(FLAGM2)}, /* xaflag */
    {0xfffff0ff, 0xd500405f, NEEDS(FLAGM2)}, /* axflag */
    {0xfffff0ff, 0xd50330ff, NEEDS(SB)},
    {0xbfc00000, 0x91800000, NEEDS(MTE)}, /* addg, subg */
    {0xffe0f800, 0x9ac01000, NEEDS(MTE)}, /* irg, gmi */
    {0xdfe0fc00, 0x9ac00000, NEEDS(MTE)}, /* subp */

    /* Loads and stores */
    {0x3fa07c00, 0x08a07c00, NEEDS(LSE)},   /* cas */
    {0xbfa07c00, 0x08207c00, NEEDS(LSE)},   /* casp */
    {0x3f208c00, 0x38200000, NEEDS(LSE)},   /* ldadd and its kin */
    {0x3f20fc00, 0x38208000, NEEDS(LSE)},   /* swp */
    {0x3fe0fc00, 0x38a0c000, NEEDS(RCPC)},  /* ldapr */
    {0x3f200c00, 0x19000000, NEEDS(RCPC2)}, /* ldapur, stlur */
    {0xfb200c00, 0x19000400, NEEDS(MOPS)},
    {0xff200400, 0xf8200400, NEEDS(PAUTH)}, /* ldraa, ldrab */
    {0xff200000, 0xd9200000, NEEDS(MTE)},   /* stg, ldg and their kin */
    {0xffc00000, 0x68800000, NEEDS(MTE)},   /* stgp */
    {0xff400000, 0x69000000, NEEDS(MTE)},

    /* Scalar floating point */
    {0xffff7c00, 0x1ee24000, BASE}, /* fcvt from half precision */
    {0x7ec00000, 0x1ec00000, NEEDS(FP16)},
    {0xfffffc00, 0x1e7e0000, NEEDS(JSCVT)},
    {0xfffffc00, 0x1e634000, NEEDS(BF16)},
    {0xffbe7c00, 0x1e284000, NEEDS(FRINTTS)},

    /* Cryptography */
    {0xffffcc00, 0x4e284800, NEEDS(AES)},
    {0xbfe0fc00, 0x0ee0e000, NEEDS(PMULL)},
    {0xffe0cc00, 0x5e000000, NEEDS(SHA1)},
    {0xffffec00, 0x5e280800, NEEDS(SHA1)},
    {0xffe0cc00, 0x5e004000, NEEDS(SHA2)},
    {0xfffffc00, 0x5e282800, NEEDS(SHA2)},
    {0xffc08000, 0xce000000, NEEDS(SHA3)}, /* eor3, bcax */
    {0xffe0fc00, 0xce608c00, NEEDS(SHA3)}, /* rax1 */
    {0xffe00000, 0xce800000, NEEDS(SHA3)}, /* xar */
    {0xffe0f000, 0xce608000, NEEDS(SHA512)},
    {0xfffffc00, 0xcec08000, NEEDS(SHA512)},
    {0xffe00000, 0xce400000, NEEDS(SM3)},
    {0xffe0f800, 0xce60c000, NEEDS(SM3)},
    {0xffe0fc00, 0xce60c800, NEEDS(SM4)},
    {0xfffffc00, 0xcec08400, NEEDS(SM4)},
    {0x9e000000, 0x8e000000, INVALID},
    {0xde000000, 0xde000000, INVALID},

    /* Vectors */
    {0xbf20f400, 0x2e008400, NEEDS(RDM)},
    {0xff20f400, 0x7e008400, NEEDS(RDM)},
    {0x9fe0fc00, 0x0e809400, NEEDS(DOTPROD)},
    {0xbfe0fc00, 0x0e809c00, NEEDS(I8MM)}, /* usdot */
    {0xdfe0f400, 0x4e80a400, NEEDS(I8MM)}, /* smmla and its kin */
    {0xbf60fc00, 0x2e40fc00, NEEDS(BF16)}, /* bfdot, bfmlal */
    {0xffe0fc00, 0x6e40ec00, NEEDS(BF16)}, /* bfmmla */
    {0xbffffc00, 0x0ea16800, NEEDS(BF16)}, /* bfcvtn */
    {0xbf20e400, 0x2e00c400, NEEDS(FCMA)},
    {0xbf20ec00, 0x2e00e400, NEEDS(FCMA)},
    {0xbf60fc00, 0x0e20ec00, NEEDS(FHM)},
    {0xbf60fc00, 0x2e20cc00, NEEDS(FHM)},
    {0x9fbfec00, 0x0e21e800, NEEDS(FRINTTS)},
    {0xbff8fc00, 0x0f00fc00, NEEDS(FP16)}, /* fmov of a constant */

    /* by element */
    {0xbf00d400, 0x2f00d000, NEEDS(RDM)},
    {0xff00d400, 0x7f00d000, NEEDS(RDM)},
    {0x9fc0f400, 0x0f80e000, NEEDS(DOTPROD)},
    {0xbf40f400, 0x0f00f000, NEEDS(I8MM)},
    {0xbf40f400, 0x0f40f000, NEEDS(BF16)},
    {0xbf009400, 0x2f001000, NEEDS(FCMA)},
    {0xbfc0b400, 0x0f800000, NEEDS(FHM)},
    {0xbfc0b400, 0x2f808000, NEEDS(FHM)},

    /* Half precision, as a vector and as a scalar */
    {0x9f60c400, 0x0e400400, NEEDS(FP16)}, /* three registers */
    {0xdf60c400, 0x5e400400, NEEDS(FP16)},
    {0x9f7e0c00, 0x0e780800, NEEDS(FP16)}, /* two registers */
    {0xdf7e0c00, 0x5e780800, NEEDS(FP16)},
    {0xbf7fcc00, 0x0e30c800, NEEDS(FP16)}, /* across lanes */
    {0xff7fcc00, 0x5e30c800, NEEDS(FP16)},
    {0x9ff0e400, 0x0f10e400, NEEDS(FP16)}, /* fixed point */
    {0xdff0e400, 0x5f10e400, NEEDS(FP16)},
    {0x9fc03400, 0x0f001000, NEEDS(FP16)}, /* by element */
    {0xdfc03400, 0x5f001000, NEEDS(FP16)},
};

const EncodingTable a64_encodings = {rows, COUNT_OF(rows)};
