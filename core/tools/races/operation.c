/* Decodes the atomic instructions and the barriers of each instruction set. */
#include "core/tools/races/operation.h"

#include "core/engine/engine.h"
#include "core/program/code/effect.h"

typedef struct Pattern {
    uint32_t mask, value;
    unsigned meaning;
} Pattern;

/* The top two bytes of a meaning may each name a bit of the encoding that adds to it. */
#define ACQUIRES_IF(bit) ((bit) << 16)
#define RELEASES_IF(bit) ((bit) << 24)

enum {
    PAIRED = IS_ATOMIC | IS_RMW | IS_EXCLUSIVE,
    SWAP = IS_ATOMIC | IS_RMW,
    FULL_BARRIER = IS_BARRIER | IS_ACQUIRE | IS_RELEASE,
};

/* The first row that fits decides. An ISB after a branch on a loaded value is an acquire. */
static const Pattern a64_patterns[] = {
    {0xbfa07c00, 0x08207c00, SWAP | ACQUIRES_IF(22) | RELEASES_IF(15)}, /* casp */
    {0x3fa07c00, 0x08a07c00, SWAP | ACQUIRES_IF(22) | RELEASES_IF(15)}, /* cas */
    {0x3fc00000, 0x08400000, PAIRED | ACQUIRES_IF(15)},                 /* ldxr, ldaxr, and pairs */
    {0x3fc00000, 0x08000000, PAIRED | RELEASES_IF(15)},                 /* stxr, stlxr, and pairs */
    {0x3fe00000, 0x08c00000, IS_ATOMIC | IS_ACQUIRE},                   /* ldar */
    {0x3fe00000, 0x08800000, IS_ATOMIC | IS_RELEASE},                   /* stlr */
    {0x3ffffc00, 0x38bfc000, IS_ATOMIC | IS_ACQUIRE},                   /* ldapr */
    {0x3f200c00, 0x38200000,
     SWAP | ACQUIRES_IF(23) | RELEASES_IF(22)},        /* ldadd, swp and the like */
    {0x3fe00c00, 0x19000000, IS_ATOMIC | IS_RELEASE},  /* stlur */
    {0x3f200c00, 0x19000000, IS_ATOMIC | IS_ACQUIRE},  /* ldapur */
    {0xfffff3df, 0xd503319f, IS_BARRIER | IS_ACQUIRE}, /* dmb and dsb, for loads */
    {0xfffff3df, 0xd503329f, IS_BARRIER | IS_RELEASE}, /* for stores */
    {0xfffff0df, 0xd503309f, FULL_BARRIER},
    {0xfffff0ff, 0xd50330df, IS_BARRIER | IS_ACQUIRE}, /* isb */
    {0x3a0003e0, 0x280003e0, IS_PRIVATE},              /* ldp and stp from SP */
    {0},
};

static const Pattern arm_patterns[] = {
    {0xffffffe3, 0xf57ff041, IS_BARRIER | IS_ACQUIRE}, /* dmb and dsb, for loads */
    {0xffffffe3, 0xf57ff042, IS_BARRIER | IS_RELEASE}, /* for stores */
    {0xffffffe0, 0xf57ff040, FULL_BARRIER},
    {0xfffffff0, 0xf57ff060, IS_BARRIER | IS_ACQUIRE},        /* isb */
    {0x0fff0fff, 0x0e070fba, FULL_BARRIER},                   /* CP15's dmb */
    {0x0fff0fff, 0x0e070f9a, FULL_BARRIER},                   /* and its dsb */
    {0xf0000000, 0xf0000000, 0},                              /* what follows has a condition */
    {0x0f800ff0, 0x01800f90, PAIRED},                         /* ldrex, strex */
    {0x0f900ff0, 0x01900e90, PAIRED | IS_ACQUIRE},            /* ldaex */
    {0x0f900ff0, 0x01800e90, PAIRED | IS_RELEASE},            /* stlex */
    {0x0f900ff0, 0x01900c90, IS_ATOMIC | IS_ACQUIRE},         /* lda */
    {0x0f900ff0, 0x01800c90, IS_ATOMIC | IS_RELEASE},         /* stl */
    {0x0fb00ff0, 0x01000090, SWAP | IS_ACQUIRE | IS_RELEASE}, /* swp, which is older than SMP */
    {0},
};

static const Pattern thumb_patterns[] = {
    {0xffffffe3, 0xf3bf8f41, IS_BARRIER | IS_ACQUIRE},
    {0xffffffe3, 0xf3bf8f42, IS_BARRIER | IS_RELEASE},
    {0xffffffe0, 0xf3bf8f40, FULL_BARRIER},
    {0xfffffff0, 0xf3bf8f60, IS_BARRIER | IS_ACQUIRE},
    {0xffff0fdf, 0xee070f9a, FULL_BARRIER},
    {0xffe00000, 0xe8400000, PAIRED},                 /* ldrex, strex */
    {0xffe000c0, 0xe8c00040, PAIRED},                 /* their other sizes */
    {0xfff000c0, 0xe8d000c0, PAIRED | IS_ACQUIRE},    /* ldaex */
    {0xfff000c0, 0xe8c000c0, PAIRED | IS_RELEASE},    /* stlex */
    {0xfff000c0, 0xe8d00080, IS_ATOMIC | IS_ACQUIRE}, /* lda */
    {0xfff000c0, 0xe8c00080, IS_ATOMIC | IS_RELEASE}, /* stl */
    {0},
};

unsigned instruction_ordering(const Instruction *instruction)
{
    static const Pattern *const tables[] = {
        [ISA_ARM] = arm_patterns, [ISA_THUMB] = thumb_patterns, [ISA_A64] = a64_patterns};
    const uint32_t encoding = instruction->encoding;
    const Pattern *row = tables[instruction->isa];
    while (row->mask && (encoding & row->mask) != row->value)
        row++;
    const unsigned acquire_bit = bits_of(row->meaning, 23, 16), release_bit = row->meaning >> 24;
    unsigned meaning = bits_of(row->meaning, 15, 0);
    meaning |= acquire_bit && encoding >> acquire_bit & 1 ? IS_ACQUIRE : 0;
    meaning |= release_bit && encoding >> release_bit & 1 ? IS_RELEASE : 0;
    if (meaning & IS_ATOMIC && instruction->isa == ISA_ARM &&
        instruction->address >= KERNEL_CODE_START)
        meaning |= IS_FENCED;
    if (meaning & IS_EXCLUSIVE && !(encoding >> (instruction->isa == ISA_A64 ? 22 : 20) & 1))
        meaning |= IS_EXCLUSIVE_STORE;
    if (meaning)
        return meaning;
    const Effect effect = instruction_effect(instruction);
    if (effect.sp_change || effect.saves_link || effect_loads_literal(&effect))
        return IS_PRIVATE;
    return effect.rn == REG_SP ? IS_ON_STACK : 0;
}
