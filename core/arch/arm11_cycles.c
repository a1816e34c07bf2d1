/* The encodings that take more than one cycle. The first row that matches counts. */
#include "core/arch/arm11_cycles.h"

typedef struct Timing {
    uint32_t mask, bits;
    unsigned cycles;
    uint32_t register_list; /* the bits of a list, of which two move in a cycle */
} Timing;

static const Timing arm_timings[] = {
    {0xf0000000, 0xf0000000, 1, 0},      /* pld, blx to a label and others with no condition */
    {0x0fd000f0, 0x00100090, 5, 0},      /* muls, mlas */
    {0x0fd000f0, 0x00000090, 2, 0},      /* mul, mla */
    {0x0f9000f0, 0x00900090, 6, 0},      /* smulls and the like */
    {0x0f9000f0, 0x00800090, 3, 0},      /* smull, umull, smlal, umlal */
    {0x0ff000f0, 0x00400090, 3, 0},      /* umaal */
    {0x0ff00090, 0x01400080, 2, 0},      /* smlalxy */
    {0x0fe00010, 0x07400010, 2, 0},      /* smlald, smmul and the like */
    {0x0fb00ff0, 0x01000090, 2, 0},      /* swp */
    {0x0e000090, 0x00000090, 1, 0},      /* halfword, doubleword and exclusive accesses */
    {0x0fffffff, 0x012fff1e, 4, 0},      /* bx lr */
    {0x0fffffd0, 0x012fff10, 5, 0},      /* bx and blx to a register */
    {0x0d900000, 0x01000000, 1, 0},      /* msr, clz, qadd and the short multiplications */
    {0x0c00f000, 0x0000f000, 7, 0},      /* arithmetic on the PC */
    {0x0e000090, 0x00000010, 2, 0},      /* arithmetic with a shift by a register */
    {0x0c1ff000, 0x041df000, 4, 0},      /* pop {pc} */
    {0x0c10f000, 0x0410f000, 8, 0},      /* ldr pc */
    {0x0e108000, 0x08108000, 3, 0xffff}, /* ldm with the PC */
    {0x0e000000, 0x08000000, 0, 0xffff}, /* ldm, stm */
    {0x0fb00f50, 0x0e800a00, 15, 0},     /* vdiv.f32 */
    {0x0fb00f50, 0x0e800b00, 29, 0},     /* vdiv.f64 */
    {0x0fbf0fd0, 0x0eb10ac0, 15, 0},     /* vsqrt.f32 */
    {0x0fbf0fd0, 0x0eb10bc0, 29, 0},     /* vsqrt.f64 */
    {0x0fb00f10, 0x0e300b00, 1, 0},      /* vadd.f64, vsub.f64 */
    {0x0f800f10, 0x0e000b00, 2, 0},      /* vmul.f64, vmla.f64 and the like */
    {0x0f000000, 0x0f000000, 8, 0},      /* svc */
};

static const Timing thumb_timings[] = {
    {0xffffffc0, 0x4340, 5, 0},     /* muls */
    {0xffffff80, 0x4080, 2, 0},     /* lsls and lsrs by a register */
    {0xffffffc0, 0x4100, 2, 0},     /* asrs by a register */
    {0xffffffc0, 0x41c0, 2, 0},     /* rors */
    {0xffffffff, 0x4770, 4, 0},     /* bx lr */
    {0xffffff00, 0x4700, 5, 0},     /* bx and blx to a register */
    {0xffffff00, 0xbd00, 3, 0x1ff}, /* pop with the PC */
    {0xfffff600, 0xb400, 0, 0x1ff}, /* push, pop */
    {0xfffff000, 0xc000, 0, 0xff},  /* ldm, stm */
    {0xffffff00, 0xdf00, 8, 0},     /* svc */
    {0xf8000000, 0xf0000000, 2, 0}, /* bl, which is two instructions */
};

/* vldm and vstm give their count of words as a number. */
static unsigned vfp_words_moved(uint32_t encoding)
{
    bool is_transfer = (encoding & 0x0e000e00) == 0x0c000a00;
    unsigned addressing = encoding & 0x01a00000;
    return is_transfer && addressing && (addressing & 0x01200000) != 0x01000000 ? encoding & 0xff
                                                                                : 0;
}

unsigned arm11_cycles(const Instruction *instruction)
{
    bool is_arm = instruction->isa == ISA_ARM;
    uint32_t encoding = instruction->encoding;
    if (is_arm && vfp_words_moved(encoding))
        return (vfp_words_moved(encoding) + 1) / 2;
    const Timing *row = is_arm ? arm_timings : thumb_timings;
    for (const Timing *end = row + (is_arm ? COUNT_OF(arm_timings) : COUNT_OF(thumb_timings));
         row != end; row++) {
        if ((encoding & row->mask) == row->bits)
            return max_u64(
                1, row->cycles +
                       ((unsigned)__builtin_popcount(encoding & row->register_list) + 1) / 2);
    }
    return 1;
}
