/*
 * Native code tests the poison of several accesses at once. The portable generator tells of every
 * access, so the two must find the same ones in random loops that step and copy their pointers.
 */
#include "tests/unit/core/engine/bare.h"

#include "core/base/random.h"

#include <criterion/criterion.h>

enum {
    PROGRAMS = 60,
    START_LENGTH = 4,
    LENGTH = 20,
    MIDDLE = RIG_DATA + RIG_DATA_SIZE / 2,
};

typedef struct Pattern {
    uint32_t fixed, random;
} Pattern;

/* Registers 0 and 1 are the pointers, 8 counts the rounds, and 10 is MIDDLE. */
typedef struct Grammar {
    InstructionSet isa;
    uint32_t start[START_LENGTH];
    Pattern patterns[8];
    uint32_t jump_back;
} Grammar;

static const Grammar grammars[] = {
    {ISA_A64,
     {0x91000508, 0x92401d00, 0x8b0a0000, 0x9100a001}, /* x0 = x10 + ++x8 % 256; x1 = x0 + 40 */
     {
         {0x38000005, 0xc043f020}, /* ldur or stur, of any size */
         {0x381e0005, 0xc041f020}, /* the same, below the pointer */
         {0x38000405, 0xc041f820}, /* with a step up, before or after */
         {0x381e0405, 0xc041f820}, /* with a step down */
         {0x382b6805, 0xc0400020}, /* with an index */
         {0xa9001805, 0x00438020}, /* ldp or stp */
         {0x91000000, 0x00007c21}, /* add */
         {0x36000048, 0x01180000}, /* tbz or tbnz, over one instruction */
     },
     0x14000000 | (-(LENGTH - 1) & 0x3ffffff)},
    {ISA_ARM,
     {0xe2888001, 0xe21800ff, 0xe080000a, 0xe2801028},
     {
         {0xe5005000, 0x00d1003f}, /* ldr, str, ldrb or strb */
         {0xe5205000, 0x00d1001f}, /* with a step before */
         {0xe4005000, 0x00d1001f}, /* with a step after */
         {0x05005000, 0x10f1001f}, /* with a condition */
         {0xe780500b, 0x00510000}, /* with an index */
         {0x02800000, 0x1001101f}, /* addeq or addne */
         {0xe3180001, 0x00000006}, /* tst r8 */
         {0x0a000000, 0x10000000}, /* beq or bne, over one instruction */
     },
     0xea000000 | (-(LENGTH + 1) & 0xffffff)},
};

static uint8_t poison[RIG_STACK_TOP / 8];

typedef struct Found {
    uint64_t count, hash;
} Found;

static void on_access(void *context, GuestAddr address, unsigned size, Access access)
{
    Found *found = context;
    for (GuestAddr at = address; at < address + size; at++) {
        if (poison[at / 8] >> at % 8 & 1) {
            found->count++;
            found->hash = hash_words(found->hash, (uint64_t[]){engine_pc(), at, access}, 3);
        }
    }
}

static Found found;

static void probe_all(const Instruction *instruction, Probes *probes)
{
    (void)instruction;
    probes_on_poisoned_access(probes, poison, on_access, &found);
}

static Found run(const Grammar *grammar, const uint32_t *code, bool portable)
{
    found = (Found){0};
    bare_start(grammar->isa, portable, "verify,all-hot", code, LENGTH * sizeof *code);
    bare.translating = probe_all;
    bare.regs.r[10] = MIDDLE;
    bare.regs.r[11] = 3;
    cr_assert_eq(bare_run(1024 * (uint64_t)LENGTH).kind, STOP_BUDGET);
    bare_end();
    return found;
}

Test(poison, both_generators_find_the_same_accesses)
{
    for (uint64_t seed = 0; seed < PROGRAMS; seed++) {
        const Grammar *grammar = &grammars[seed % COUNT_OF(grammars)];
        uint64_t state = seed;
        uint32_t code[LENGTH];
        for (size_t i = 0; i < LENGTH; i++) {
            /* Nothing may jump over the last instruction. */
            const Pattern *pattern = &grammar->patterns[random_below(
                &state, COUNT_OF(grammar->patterns) - (i == LENGTH - 2))];
            code[i] = i < START_LENGTH ? grammar->start[i]
                                       : pattern->fixed | (random_next(&state) & pattern->random);
        }
        code[LENGTH - 1] = grammar->jump_back;
        poison[MIDDLE / 8 + 16] = (uint8_t)(1 << seed / 2 % 8);
        const Found expected = run(grammar, code, true);
        const Found actual = run(grammar, code, false);
        cr_assert_gt(expected.count, 0, "seed %d", (int)seed);
        cr_assert(actual.count == expected.count && actual.hash == expected.hash, "seed %d",
                  (int)seed);
    }
}
