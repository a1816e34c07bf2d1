/* Tables of bit patterns that classify instructions. */
#include "core/arch/classify.h"

/* A 16-bit Thumb encoding has a high half of zero, so Thumb masks cover that half too. */
typedef struct Pattern {
    InstructionSet isa;
    uint32_t mask, bits;
    int meaning;
} Pattern;

static const Pattern flows[] = {
    {ISA_A64, 0xfc000000, 0x94000000, FLOW_CALL},     /* bl */
    {ISA_A64, 0xfffffc1f, 0xd63f0000, FLOW_CALL},     /* blr */
    {ISA_A64, 0xfffffc1f, 0xd65f0000, FLOW_RETURN},   /* ret */
    {ISA_A64, 0xfefff800, 0xd63f0800, FLOW_CALL},     /* blraa, blrab, blraaz, blrabz */
    {ISA_A64, 0xfffffbff, 0xd65f0bff, FLOW_RETURN},   /* retaa, retab */
    {ISA_A64, 0xffffffff, 0xd61f03c0, FLOW_RETURN},   /* br x30 */
    {ISA_ARM, 0x0f000000, 0x0b000000, FLOW_CALL},     /* bl */
    {ISA_ARM, 0xfe000000, 0xfa000000, FLOW_CALL},     /* blx label */
    {ISA_ARM, 0x0ffffff0, 0x012fff30, FLOW_CALL},     /* blx register */
    {ISA_ARM, 0x0fffffff, 0x012fff1e, FLOW_RETURN},   /* bx lr */
    {ISA_ARM, 0x0fffffff, 0x01a0f00e, FLOW_RETURN},   /* mov pc, lr */
    {ISA_ARM, 0x0fffffff, 0x028ef000, FLOW_RETURN},   /* add pc, lr, #0, as Go returns */
    {ISA_ARM, 0x0e108000, 0x08108000, FLOW_RETURN},   /* ldm with pc */
    {ISA_ARM, 0x0f5ff000, 0x041df000, FLOW_RETURN},   /* ldr pc, [sp], #n */
    {ISA_THUMB, 0xf800c000, 0xf000c000, FLOW_CALL},   /* bl, blx label */
    {ISA_THUMB, 0xffffe800, 0x0000e800, FLOW_CALL},   /* their second half alone */
    {ISA_THUMB, 0xffffff87, 0x00004780, FLOW_CALL},   /* blx register */
    {ISA_THUMB, 0xffffffff, 0x00004770, FLOW_RETURN}, /* bx lr */
    {ISA_THUMB, 0xffffffff, 0x000046f7, FLOW_RETURN}, /* mov pc, lr */
    {ISA_THUMB, 0xffffff00, 0x0000bd00, FLOW_RETURN}, /* pop with pc */
    {ISA_THUMB, 0xffd08000, 0xe8908000, FLOW_RETURN}, /* ldm with pc */
    {ISA_THUMB, 0xffd08000, 0xe9108000, FLOW_RETURN}, /* ldmdb with pc */
    {ISA_THUMB, 0xfffffd00, 0xf85df900, FLOW_RETURN}, /* ldr pc, [sp], #n */
};

enum {
    FORM_NEON = FORM_ATOMIC + 1
};

static const Pattern forms[] = {
    {ISA_A64, 0x3f000000, 0x08000000, FORM_ATOMIC},     /* exclusive, ordered, cas */
    {ISA_A64, 0x3f200c00, 0x38200000, FORM_ATOMIC},     /* LSE, ldapr */
    {ISA_A64, 0x3f200c00, 0x19000000, FORM_ATOMIC},     /* ldapur, stlur */
    {ISA_ARM, 0xff100000, 0xf4000000, FORM_NEON},       /* vld1 to vst4 */
    {ISA_ARM, 0x0e000000, 0x08000000, FORM_MULTIPLE},   /* ldm, stm */
    {ISA_ARM, 0x0e1000d0, 0x000000d0, FORM_MULTIPLE},   /* ldrd, strd */
    {ISA_ARM, 0x0e000e00, 0x0c000a00, FORM_VECTOR},     /* vldr, vldm and their stores */
    {ISA_ARM, 0x0f0000f0, 0x01000090, FORM_ATOMIC},     /* swp, exclusive, ordered */
    {ISA_THUMB, 0xfffff000, 0x0000c000, FORM_MULTIPLE}, /* ldm, stm */
    {ISA_THUMB, 0xfffff600, 0x0000b400, FORM_MULTIPLE}, /* push, pop */
    {ISA_THUMB, 0xfff0ffe0, 0xe8d0f000, FORM_SINGLE},   /* tbb, tbh */
    {ISA_THUMB, 0xff600000, 0xe8400000, FORM_ATOMIC},   /* exclusive, ordered */
    {ISA_THUMB, 0xfe000000, 0xe8000000, FORM_MULTIPLE}, /* ldm, stm, ldrd, strd */
    {ISA_THUMB, 0xfe000e00, 0xec000a00, FORM_VECTOR},   /* vldr, vldm and their stores */
    {ISA_THUMB, 0xff100000, 0xf9000000, FORM_NEON},     /* vld1 to vst4 */
};

static const Pattern unallocated[] = {
    {ISA_ARM, 0xffb00000, 0xf3b00000, false},   /* not in the next group */
    {ISA_ARM, 0xff800f50, 0xf3800d00, true},    /* an unsigned vqdmull */
    {ISA_ARM, 0xffa00f10, 0xf3200d10, true},    /* next to vmul.f32 */
    {ISA_THUMB, 0xffb00000, 0xffb00000, false}, /* the same three */
    {ISA_THUMB, 0xff800f50, 0xff800d00, true},  {ISA_THUMB, 0xffa00f10, 0xff200d10, true},
};

/* The meaning of the first pattern that fits, or 0. */
static int look_up(const Pattern *patterns, size_t count, InstructionSet isa, uint32_t encoding)
{
    for (const Pattern *pattern = patterns; pattern < patterns + count; pattern++) {
        if ((encoding & pattern->mask) == pattern->bits && pattern->isa == isa)
            return pattern->meaning;
    }
    return 0;
}

Flow encoding_flow(InstructionSet isa, uint32_t encoding, uint32_t previous)
{
    const uint32_t mov_lr_pc = 0x01a0e00f;
    const uint32_t condition = 0xf0000000;
    const uint32_t always = 0xe0000000;
    if (isa == ISA_ARM &&
        (previous == (mov_lr_pc | always) || previous == (mov_lr_pc | (encoding & condition))))
        return FLOW_CALL;
    return (Flow)look_up(flows, COUNT_OF(flows), isa, encoding);
}

/* The alignment that a NEON load or store of whole registers states, as in [r0:128]. */
static unsigned neon_alignment(uint32_t encoding)
{
    bool whole_registers = !(encoding >> 23 & 1);
    unsigned stated = encoding >> 4 & 3;
    return whole_registers && stated ? 4U << stated : 0;
}

AlignmentRule encoding_alignment(InstructionSet isa, uint32_t encoding, bool before_v6)
{
    int form = look_up(forms, COUNT_OF(forms), isa, encoding);
    if (form == FORM_NEON)
        return (AlignmentRule){FORM_VECTOR, neon_alignment(encoding), 1};
    if (form == FORM_ATOMIC)
        return (AlignmentRule){FORM_ATOMIC, 0, 8};
    return (AlignmentRule){(AccessForm)form, 0, form != FORM_SINGLE || before_v6 ? 4 : 1};
}

bool encoding_is_unallocated(InstructionSet isa, uint32_t encoding)
{
    return encoding >> 28 == 15 && look_up(unallocated, COUNT_OF(unallocated), isa, encoding);
}

bool a64_accesses_through_sp(uint32_t encoding)
{
    bool load_or_store = (encoding & 0x0a000000) == 0x08000000;
    bool literal = (encoding & 0x3b000000) == 0x18000000;
    bool prefetch = (encoding & 0xfec00000) == 0xf8800000 && (encoding & 0x01200c00) != 0x00200000;
    return load_or_store && !literal && !prefetch && (encoding >> 5 & 31) == 31;
}

bool encoding_is_svc(InstructionSet isa, uint32_t encoding)
{
    if (isa == ISA_A64)
        return (encoding & 0xffe0001f) == 0xd4000001;
    return isa == ISA_THUMB ? encoding >> 8 == 0xdf
                            : (encoding >> 24 & 15) == 15 && encoding >> 28 != 15;
}

uint32_t encoding_svc_number(InstructionSet isa, uint32_t encoding)
{
    if (isa == ISA_A64)
        return encoding >> 5 & 0xffff;
    return encoding & (isa == ISA_THUMB ? 0xff : 0xffffff);
}
