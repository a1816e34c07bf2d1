/*
 * Random loops, with branches, calls, flags that pass from block to block and accesses that fault.
 * Wherever a run stops, traces must leave the same state and counts as the portable generator.
 * FAULTLINE_ROUNDS makes a longer search.
 */
#include "tests/unit/core/engine/bare.h"

#include "core/base/random.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    LENGTH = 48,
    STOPS = 40,
    DEFAULT_ROUNDS = 150,
};

/* The bits of `fixed`, with any of the bits of `random`, and a register at each of `places`. */
typedef struct Pattern {
    uint32_t fixed, random;
    uint32_t places;
    bool branches; /* to any instruction of the program */
} Pattern;

#define AT(bit) (1U << (bit))

/* The base of every access is x28 or r11, which nothing changes. */
static const Pattern a64_patterns[] = {
    {0x11000000, 0xe0007c00, AT(0) | AT(5), false},          /* add, adds, sub, subs */
    {0x3100001f, 0xc0007c00, AT(5), false},                  /* cmp, cmn */
    {0x0b000000, 0xe0000400, AT(0) | AT(5) | AT(16), false}, /* the same with registers */
    {0x6b00001f, 0x80000000, AT(5) | AT(16), false},
    {0x0a000000, 0xe0000c00, AT(0) | AT(5) | AT(16), false}, /* logic */
    {0x1a000000, 0xe0000000, AT(0) | AT(5) | AT(16), false}, /* with carry */
    {0x1a800000, 0xc000f400, AT(0) | AT(5) | AT(16), false}, /* select */
    {0x3a400000, 0xc000f00f, AT(5) | AT(16), false},         /* conditional compare */
    {0x52800000, 0x800001e0, AT(0), false},                  /* mov */
    {0xb9000380, 0x40403c00, AT(0), false},                  /* ldr, str */
    {0xb8206b80, 0x40400000, AT(0) | AT(16), false},         /* with an index, which often faults */
    {0xd53b4200, 0, AT(0), false},                           /* mrs nzcv */
    {0x54000000, 0x0000000f, 0, true},                       /* b.cond */
    {0x54000000, 0x0000000f, 0, true},
    {0x34000000, 0x81000000, AT(0), true}, /* cbz, cbnz */
};

static const Pattern arm_patterns[] = {
    {0xe2000000, 0x00f0001f, AT(12) | AT(16), false}, /* and to rsc, with a constant */
    {0x00000000, 0xf0f000e0, AT(0) | AT(12) | AT(16), false},
    {0xe0100000, 0x00e00000, AT(0) | AT(12) | AT(16), false},
    {0xe3500000, 0x0020001f, AT(16), false}, /* cmp, cmn */
    {0xe1100000, 0x00600000, AT(0) | AT(16), false},
    {0x01500000, 0xf0000000, AT(0) | AT(16), false},
    {0xe1b00000, 0x000001e0, AT(0) | AT(12), false}, /* movs with a shift */
    {0x03a00000, 0xf010000f, AT(12), false},
    {0x058b0000, 0xf010003c, AT(12), false},         /* ldr, str */
    {0xe78b0000, 0x00100000, AT(0) | AT(12), false}, /* with an index, which often faults */
    {0x0a000000, 0xf0000000, 0, true},               /* b */
    {0x0a000000, 0xf1000000, 0, true},               /* b, bl */
    {0x012fff1e, 0xf0000000, 0, false},              /* bx lr */
};

static uint32_t random_instruction(InstructionSet isa, uint64_t *seed, size_t index)
{
    bool a64 = isa == ISA_A64;
    const Pattern *pattern = a64 ? &a64_patterns[random_below(seed, COUNT_OF(a64_patterns))]
                                 : &arm_patterns[random_below(seed, COUNT_OF(arm_patterns))];
    uint32_t encoding = pattern->fixed | ((uint32_t)random_next(seed) & pattern->random);
    /* Half of these registers have no host register in the usual map. */
    for (unsigned bit = 0; bit < 32; bit++) {
        if (pattern->places >> bit & 1)
            encoding |= (uint32_t)((a64 ? 2 : 4) + random_below(seed, 7)) << bit;
    }
    if (!a64 && encoding >> 28 == 15)
        encoding &= ~AT(28);
    if (!pattern->branches)
        return encoding;
    size_t target = random_below(seed, 4) ? (index + 1 + random_below(seed, 6)) % LENGTH
                                          : random_below(seed, LENGTH);
    uint32_t distance = (uint32_t)(target - index);
    return encoding | (a64 ? (distance & 0x7ffff) << 5 : (distance - 2) & 0xffffff);
}

typedef struct Course {
    Registers at_stop[STOPS];
    uint64_t instructions[STOPS];
    uint64_t executed[LENGTH], taken[LENGTH];
    uint64_t accesses; /* a hash */
    uint8_t data[256];
} Course;

static Course *course;

static void on_access(void *context, GuestAddr address, unsigned size, Access access)
{
    (void)context;
    course->accesses =
        course->accesses * 31 + address + size + access + engine_pc() + engine_executed();
}

static void probe_all(const Instruction *instruction, Probes *probes)
{
    size_t index = (instruction->address - RIG_CODE) / 4 % LENGTH;
    probes_count(probes, &course->executed[index]);
    probes_count_taken(probes, &course->taken[index]);
    probes_on_access(probes, ACCESS_READ | ACCESS_WRITE, on_access, NULL);
}

static void run_course(InstructionSet isa, bool portable, uint64_t seed, Course *result)
{
    bool probed = seed % 3 == 0;
    uint32_t code[LENGTH];
    for (size_t i = 0; i < LENGTH; i++)
        code[i] = random_instruction(isa, &seed, i);
    code[LENGTH - 1] = isa == ISA_A64 ? 0x18000000 - (LENGTH - 1) : 0xeb000000 - (LENGTH + 1);
    course = memset(result, 0, sizeof *result);
    bare_start(isa, portable, "verify,all-hot", code, sizeof code);
    bare.translating = probed ? probe_all : NULL;
    bare.regs.r[isa == ISA_A64 ? 28 : 11] = RIG_DATA;
    bare.regs.r[ARM_LR] = RIG_CODE;
    for (size_t i = 0; i < STOPS; i++) {
        /* Fresh values send the loop down other paths than those that were recorded. */
        bare.regs.r[2 + random_below(&seed, 9)] =
            (uint32_t)random_next(&seed) >> random_below(&seed, 32);
        Stop stop = bare_run(1 + random_below(&seed, 1500));
        result->at_stop[i] = bare.regs;
        result->instructions[i] = bare.instructions;
        if (stop.kind == STOP_FAULT)
            bare.regs.pc += 4;
    }
    engine_update_counters();
    cr_assert(mem_peek(bare.memory, RIG_DATA, result->data, sizeof result->data));
    bare_end();
}

static void compare_courses(InstructionSet isa)
{
    static Course expected, actual;
    const char *rounds = getenv("FAULTLINE_ROUNDS");
    for (uint64_t seed = rounds ? strtoull(rounds, NULL, 0) : DEFAULT_ROUNDS; seed > 0; seed--) {
        run_course(isa, true, seed, &expected);
        run_course(isa, false, seed, &actual);
        if (memcmp(&actual, &expected, sizeof actual) != 0)
            cr_assert_fail("the generators differ with FAULTLINE_ROUNDS=%lu", seed);
    }
}

Test(traces, aarch64)
{
    compare_courses(ISA_A64);
}

Test(traces, arm)
{
    compare_courses(ISA_ARM);
}
