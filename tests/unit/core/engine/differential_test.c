/*
 * Random instructions through both code generators, which must agree on every register, flag and
 * byte. The portable one is Unicorn's own. FAULTLINE_ROUNDS and FAULTLINE_SEED make a longer
 * search.
 */
#include "tests/unit/core/engine/rig.h"

#include "core/arch/disassemble.h"
#include "core/base/alloc.h"
#include "core/base/random.h"
#include "core/engine/engine.h"
#include "core/memory/fetch.h"
#include "core/tools/fuzz_feedback/fuzz_feedback.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

enum {
    INSTRUCTIONS = 24,
    STEPS = 40,
    DEFAULT_ROUNDS = 4000,
};

/* Encodings with these bits, and any others. */
typedef struct Family {
    uint32_t mask, bits;
} Family;

static const Family a64_families[] = {
    {0x1c000000, 0x10000000}, /* data processing with an immediate */
    {0x1f800000, 0x13000000}, /* bit fields */
    {0x1e000000, 0x0a000000}, /* with shifted registers */
    {0x1fe0f800, 0x0b204800}, /* with extended registers */
    {0x1fe0fc00, 0x1a000000}, /* with carry */
    {0x3fe00410, 0x3a400000}, /* conditional compare */
    {0x3fe00800, 0x1a800000}, /* conditional select */
    {0x7fe0d000, 0x1ac00000}, /* divide and shift */
    {0x7fffe000, 0x5ac00000}, /* reverse and count */
    {0x7f000000, 0x1b000000}, /* multiply */
    {0x3b3f0000, 0x39000000}, /* load and store */
    {0x3b200000, 0x38000000}, {0x3b200c00, 0x38200800},
    {0x3a000000, 0x28000000}, /* pairs */
    {0x3f000000, 0x08000000}, /* exclusive */
    {0x3f200c00, 0x38200000}, /* atomic */
    {0xbe200000, 0x0c000000}, /* vector structures */
    {0xff200000, 0x1e200000}, /* floating point */
    {0xffa00c00, 0x1e200800}, {0xffa0fc07, 0x1e202000},
    {0x7fa0fc00, 0x1e200000}, {0xff800000, 0x1f000000},
    {0x9e000000, 0x0e000000}, /* vectors */
    {0x9f200400, 0x0e200400}, {0x9f3e0c00, 0x0e200800},
    {0x9f200c00, 0x0e200000}, {0x9f3e0c00, 0x0e300800},
    {0x9f800400, 0x0f000400}, {0x9f000400, 0x0f000000},
    {0xbf80b400, 0x0f801000}, {0x9f20c400, 0x0e20c400},
    {0x9f200000, 0x0e000000}, {0xffffcc00, 0x4e284800},
    {0x7fbefc00, 0x1e380000}, {0xbf3f3000, 0x0c000000},
    {0xde000000, 0x5e000000}, {0xffffff90, 0x54000000}, /* short branches */
    {0x7effff80, 0x34000000}, {0x7e07ff80, 0x36000000},
    {0xffdfffe0, 0xd51b4200},                           /* NZCV */
    {0xbf20f000, 0x0c002000},                           /* four whole vectors */
    {0xffffffe0, 0xd50b7420},                           /* dc zva */
    {0xfec00000, 0xf8800000},                           /* prefetch */
    {0xffe0cc00, 0x5e004000},                           /* SHA-256 */
    {0xfffffc00, 0x5e282800}, {0x7fe0f000, 0x1ac05000}, /* CRC-32C */
    {0xffbc7c00, 0x1e244000}, /* rounding, to whole numbers and to integers */
    {0x7fa2fc00, 0x1e200000}, {0xdfbffc00, 0x5ea1b800},
    {0xffa0cc00, 0x1e204800}, /* minimum and maximum */
    {0x9f20cc00, 0x0e20c400}, /* the same of lanes, and their comparisons */
    {0x9fe0fc00, 0x0e60b400}, /* doubled products */
    {0xbfc0e400, 0x0f40c000}, {0xffdfffc0, 0xd51b4400}, /* FPCR and FPSR */
    {0xffff8000, 0xdac10000},                           /* pointer authentication */
    {0xfffffd1f, 0xd503211f}, {0xff200400, 0xf8200400},
    {0xffe0fc00, 0x9ac03000},
};

static const Family arm_families[] = {
    {0x0c000000, 0x00000000}, /* data processing */
    {0x0e000010, 0x00000000}, {0x0e000090, 0x00000010},
    {0x0f0000f0, 0x00000090},                           /* multiply */
    {0x0f900090, 0x01000080}, {0x0e000010, 0x06000010}, /* media */
    {0x0e000f03, 0x04000000},                           /* load and store */
    {0x0c000000, 0x04000000}, {0x0e400f90, 0x00400090},
    {0x0e408000, 0x08000000}, {0x0f800ff0, 0x01800f90}, /* exclusive */
    {0x0f000e10, 0x0e000a00},                           /* VFP */
    {0x0fb00e50, 0x0eb00a40}, {0x0f000e10, 0x0e000a10},
    {0x0fef0fff, 0x0ee10a10}, {0x0e000ef0, 0x0c000a00},
    {0xfe000000, 0xf2000000}, /* NEON */
    {0xfe811001, 0xf2000000}, {0xfe911e01, 0xf2000c00},
    {0xfe811011, 0xf2800000}, {0xfe801011, 0xf2800010},
    {0xffb01811, 0xf3b00000}, {0xffb00810, 0xf3b00000},
    {0x0ff00ff0, 0x06500f90}, /* uadd8 */
    {0x0fb00f10, 0x06200f10}, /* uqsub8 and its like */
    {0x0ff000f0, 0x07800010}, /* usad8 */
    {0x0ff00ff0, 0x06800fb0}, /* sel */ {0xff100000, 0xf4000000},
    {0x0efffffc, 0x0a000000}, /* short branches */
    {0x0ff000d0, 0x07000010}, /* smlad */
    {0xfd30f070, 0xf510f000}, /* pld */
    {0xfe911e11, 0xf2000e00}, /* minimum, maximum and comparisons of lanes */
    {0xfeb11f11, 0xf2100b00}, /* doubled products */
    {0xfeb11e50, 0xf2900c40}, {0x0f000f00, 0x0e000900}, /* half precision */
    {0x0fbe0f50, 0x0eb40940}, {0x0f200ff0, 0x0d000900},
    {0xff000f10, 0xfe000900}, {0xfe911c01, 0xf2100c00},
};

/* The high half is emitted first, if it is not zero. */
static const Family thumb_families[] = {
    {0xffffc000, 0x00000000}, /* 16-bit data processing */
    {0xfffffc00, 0x00004000}, {0xffff8000, 0x00000000}, {0xffffe000, 0x00008000},
    {0xfffff000, 0x0000b000}, {0xffffff00, 0x0000bf00}, /* IT */
    {0xfffff0fc, 0x0000d000},                           /* short branches */
    {0xfa008000, 0xf0000000},                           /* 32-bit data processing */
    {0xfa008000, 0xf2000000}, {0xfe008000, 0xea000000}, {0xfe00f000, 0xfa00f000},
    {0xff000000, 0xfb000000}, {0xfe000000, 0xf8000000}, /* load and store */
    {0xfe000000, 0xe8000000}, {0xff000e00, 0xee000a00}, /* VFP */
    {0xef000000, 0xef000000},                           /* NEON */
    {0xff50f300, 0xf810f000},                           /* pld */
    {0xfff000e0, 0xfb200000},                           /* smlad */
    {0xff000f00, 0xee000900},                           /* half precision */
};

typedef struct Subject {
    InstructionSet isa;
    const char *cpu;
    const Family *families;
    size_t family_count;
    void (*adjust)(Registers *regs, uint64_t *seed); /* or NULL */
} Subject;

typedef struct Result {
    Registers regs;
    uint64_t instructions, stops, memory;
} Result;

static uint64_t pick(uint64_t *seed, const uint64_t *choices, size_t count)
{
    return choices[random_next(seed) % count];
}

static uint64_t random_integer(uint64_t *seed)
{
    static const uint64_t edges[] = {0,          1,         31,         32,
                                     33,         64,        0x7fffffff, 0x80000000,
                                     0xffffffff, INT64_MAX, 1ULL << 63, UINT64_MAX};
    uint64_t bits = random_next(seed);
    const uint64_t choices[] = {bits,
                                bits % 64,
                                pick(seed, edges, COUNT_OF(edges)),
                                RIG_DATA + (bits & 0x3ff0),
                                RIG_DATA + 0x2000 + (bits & 0xff0),
                                RIG_DATA + bits % RIG_DATA_SIZE};
    return pick(seed, choices, COUNT_OF(choices));
}

/* With the exponents and fractions where rounding, flushing and conversion have their edges. */
static uint64_t random_float(uint64_t *seed, unsigned fraction_bits, unsigned exponent_bits)
{
    uint64_t top = (1U << exponent_bits) - 1;
    uint64_t full = (1ULL << fraction_bits) - 1;
    uint64_t one = top / 2;
    const uint64_t exponents[] = {0,
                                  0,
                                  1,
                                  2,
                                  one / 2,
                                  one / 2 + 1,
                                  one - 1,
                                  one,
                                  one,
                                  one + 1,
                                  one + 7,
                                  one + 31,
                                  one + 32,
                                  one + 63,
                                  top - 1,
                                  top,
                                  one - 126,
                                  one - 127,
                                  random_next(seed) & top};
    const uint64_t fractions[] = {
        0, 0, 1, full, full - 1, full / 2 + 1, random_next(seed) & full, random_next(seed) & full};
    return (random_next(seed) & 1) << (fraction_bits + exponent_bits) |
           pick(seed, exponents, COUNT_OF(exponents)) << fraction_bits |
           pick(seed, fractions, COUNT_OF(fractions));
}

static void randomise_registers(Registers *regs, const Subject *subject, uint64_t *seed)
{
    static const uint64_t modes[] = {
        0, 0, 0, 0, 0x10, 0x01000000, 0x03000000, 0x00400000, 0x00010000, 0x00800000, 0x03c00000};
    bool wide = subject->isa == ISA_A64;
    *regs = (Registers){.sp = RIG_DATA + 0x2000};
    for (size_t i = 0; i < (wide ? 31 : 15); i++)
        regs->r[i] = wide ? random_integer(seed) : i == 13 ? 0 : (uint32_t)random_integer(seed);
    for (size_t i = 0; i < (wide ? 64 : 32); i++) {
        const uint64_t choices[] = {random_next(seed), random_float(seed, 52, 11),
                                    random_float(seed, 52, 11),
                                    random_float(seed, 23, 8) << 32 | random_float(seed, 23, 8),
                                    random_float(seed, 23, 8) << 32 | random_float(seed, 23, 8)};
        regs->vector[i] = pick(seed, choices, COUNT_OF(choices));
    }
    regs->status = ((uint32_t)random_next(seed) & 0xf0000000) | (wide ? 0 : CPSR_USER_MODE);
    regs->fpscr = (uint32_t)pick(seed, modes, COUNT_OF(modes));
    registers_jump(regs, wide ? ARCH_AARCH64 : ARCH_ARM, RIG_CODE | (subject->isa == ISA_THUMB));
}

static size_t random_code(const Subject *subject, uint64_t *seed, uint8_t *code)
{
    size_t size = 0;
    for (size_t i = 0; i < INSTRUCTIONS; i++) {
        const Family *family = &subject->families[random_next(seed) % subject->family_count];
        uint32_t encoding = ((uint32_t)random_next(seed) & ~family->mask) | family->bits;
        if (subject->isa == ISA_ARM && !(family->mask >> 28) && random_next(seed) % 3)
            encoding = 0xe0000000 | (encoding & 0x0fffffff);
        /* Few registers, so that one instruction's result is the next one's operand. */
        if (subject->isa == ISA_A64 && random_next(seed) % 2)
            encoding &= ~(0x00180318 & ~family->mask);
        size_t length = subject->isa == ISA_THUMB && encoding <= UINT16_MAX ? 2 : 4;
        if (subject->isa == ISA_THUMB && length == 4)
            encoding = encoding << 16 | encoding >> 16;
        memcpy(code + size, &encoding, length);
        size += length;
    }
    return size;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return (hash ^ value) * 0x100000001b3 + (hash >> 40);
}

static uint8_t *write_marks; /* while the engine sets them */

static bool is_marked(GuestAddr word)
{
    const uint8_t *mark = write_marks + word / BYTES_PER_WRITE_MARK;
    for (size_t table = 0; table < WRITE_MARK_TABLES; table++, mark += WRITE_MARKS) {
        if (mark[0] || (table && mark[-1]))
            return true;
    }
    return false;
}

static void assert_changes_are_marked(const void *before, const void *after, uint64_t seed)
{
    for (size_t at = 0; at < RIG_DATA_SIZE; at += BYTES_PER_WRITE_MARK) {
        if (!is_marked(RIG_DATA + at) &&
            memcmp((const char *)before + at, (const char *)after + at, BYTES_PER_WRITE_MARK) != 0)
            cr_assert_fail("the write at %zx has no mark, with FAULTLINE_SEED=%lu", RIG_DATA + at,
                           seed);
    }
    for (size_t table = 0; table < WRITE_MARK_TABLES; table++)
        memset(write_marks + table * WRITE_MARKS + RIG_DATA / BYTES_PER_WRITE_MARK, 0,
               RIG_DATA_SIZE / BYTES_PER_WRITE_MARK);
}

/* Steps over whatever faults, so that one bad instruction does not end the round. */
static Result run_round(Rig rig, const Subject *subject, uint64_t seed, uint64_t steps)
{
    static uint64_t data[RIG_DATA_SIZE / 8], after[RIG_DATA_SIZE / 8];
    const uint64_t first_seed = seed;
    uint8_t code[INSTRUCTIONS * 4] = {0};
    size_t size = random_code(subject, &seed, code);
    cr_assert_eq(mem_unmap(rig.machine->memory, RIG_CODE, RIG_CODE_SIZE), 0);
    rig_map(rig, RIG_CODE, RIG_CODE_SIZE, PERM_RX);
    rig_put(rig, RIG_CODE, code, size);
    for (size_t i = 0; i < COUNT_OF(data); i++)
        data[i] = i % 4 ? mix(seed, i) * 0x9e3779b97f4a7c15 : RIG_DATA + i * 8;
    rig_put(rig, RIG_DATA, data, sizeof data);
    randomise_registers(rig.regs, subject, &seed);
    if (subject->adjust)
        subject->adjust(rig.regs, &seed);

    Result result = {.instructions = rig.machine->instructions};
    for (uint64_t faults = 0; rig.regs->pc - RIG_CODE < size;) {
        uint64_t done = rig.machine->instructions - result.instructions + faults;
        Stop stop = done < steps ? rig_run(rig, steps - done) : (Stop){0};
        /* With the budget spent, a generator may or may not find that it cannot fetch. */
        if (stop.kind == STOP_BUDGET ||
            rig.machine->instructions - result.instructions + faults >= steps)
            break;
        result.stops = mix(mix(result.stops, stop.kind), stop.pc);
        if (stop.kind != STOP_FAULT)
            continue;
        result.stops = mix(mix(result.stops, stop.fault.address), rig.regs->status);
        Instruction faulting = {.size = 4};
        (void)instruction_fetch(rig.machine->memory, subject->isa, rig.regs->pc, &faulting);
        rig.regs->pc += faulting.size;
        faults++;
    }
    result.instructions = rig.machine->instructions - result.instructions;
    result.regs = *rig.regs;
    cr_assert(mem_peek(rig.machine->memory, RIG_DATA, after, sizeof after));
    for (size_t i = 0; i < COUNT_OF(after); i++)
        result.memory = mix(result.memory, after[i]);
    if (write_marks)
        assert_changes_are_marked(data, after, first_seed);
    return result;
}

static Rig start_rig(const Subject *subject, bool portable)
{
    Rig rig = rig_start(subject->isa, subject->cpu, portable);
#ifdef __x86_64__
    cr_assert_eq(engine_is_native(), !portable, "the wrong code generator is in use");
#else
    cr_skip_test("this host has only one code generator");
#endif
    /* Random code sends SP anywhere, and what that means depends on earlier rounds. */
    stacks_retire(rig.machine->stacks, machine_thread_stack(rig.machine, rig.thread));
    return rig;
}

static void explain(const Subject *subject, uint64_t seed, const Result *ours, const Result *theirs)
{
    uint8_t code[INSTRUCTIONS * 4] = {0};
    uint64_t code_seed = seed;
    size_t size = random_code(subject, &code_seed, code);
    Instruction instruction;
    for (size_t at = 0;
         instruction_from_bytes(subject->isa, RIG_CODE + at, code + at, size - at, &instruction);
         at += instruction.size)
        cr_log_error("%5zx  %08x  %s", RIG_CODE + at, instruction.encoding,
                     disassemble(&instruction).text);
    uint64_t words[2][sizeof(Result) / 8];
    memcpy(words[0], ours, sizeof *ours);
    memcpy(words[1], theirs, sizeof *theirs);
    for (size_t i = 0; i < COUNT_OF(words[0]); i++) {
        if (words[0][i] != words[1][i])
            cr_log_error("word %zu of Result: %lx, not %lx", i, words[0][i], words[1][i]);
    }
    cr_assert_fail("the generators differ with FAULTLINE_SEED=%lu", seed);
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 0) : otherwise;
}

static void compare_generators(const Subject *subject)
{
    uint64_t rounds = setting("FAULTLINE_ROUNDS", DEFAULT_ROUNDS);
    uint64_t first = setting("FAULTLINE_SEED", 1);
    /* A run ends on the portable path, so ours needs room for more than its longest block. */
    uint64_t steps = STEPS + 256;
    Result *expected = alloc_zeroed(rounds, sizeof *expected);
    Rig rig = start_rig(subject, true);
    for (uint64_t i = 0; i < rounds; i++)
        expected[i] = run_round(rig, subject, first + i, steps);
    rig_end(rig);
    rig = start_rig(subject, false);
    uint8_t *marks = alloc_zeroed(WRITE_MARKS_SIZE, 1);
    for (uint64_t i = 0; i < rounds; i++) {
        /* Write marks and a fuzzer's feedback add code, which must change no result. */
        static uint8_t coverage[1 << 16];
        if (i == rounds / 2 || i == rounds * 3 / 4)
            engine_mark_writes(write_marks = i == rounds / 2 ? marks : NULL);
        if (i == rounds * 3 / 4)
            machine_attach(rig.machine, &fuzz_feedback_tool,
                           &(FeedbackMap){coverage, sizeof coverage});
        Result result = run_round(rig, subject, first + i, steps);
        if (memcmp(&result, &expected[i], sizeof result) != 0)
            explain(subject, first + i, &result, &expected[i]);
    }
    rig_end(rig);
    free(marks);
    free(expected);
}

Test(differential, aarch64)
{
    compare_generators(&(Subject){ISA_A64, "max", a64_families, COUNT_OF(a64_families), NULL});
}

Test(differential, arm)
{
    compare_generators(&(Subject){ISA_ARM, "max", arm_families, COUNT_OF(arm_families), NULL});
}

Test(differential, armv5)
{
    compare_generators(&(Subject){ISA_ARM, "arm926", arm_families, 10, NULL});
}

/* Here the host follows the guest's rounding mode. The families are those of VFP. */
Test(differential, vfpv2)
{
    compare_generators(&(Subject){ISA_ARM, "3ds", arm_families + 11, 5, NULL});
}

/* Sums of these cancel, and their products come near the least normal number. */
static uint64_t random_small_float(uint64_t *seed, unsigned fraction_bits, unsigned exponent_bits,
                                   uint64_t depth)
{
    const uint64_t one = (1U << (exponent_bits - 1)) - 1;
    const uint64_t exponents[] = {one, one, depth % one, depth % one, one - depth % one / 2};
    return (random_next(seed) & 1) << (fraction_bits + exponent_bits) |
           pick(seed, exponents, COUNT_OF(exponents)) << fraction_bits | random_next(seed) % 4;
}

static void flush_small_floats(Registers *regs, uint64_t *seed)
{
    const uint64_t depth = random_next(seed);
    regs->fpscr = 0x01000000 | (regs->fpscr & 0x02c00000);
    for (size_t i = 0; i < 4; i++)
        regs->vector[i] = i < 2 ? random_small_float(seed, 23, 8, depth) << 32 |
                                      random_small_float(seed, 23, 8, depth)
                                : random_small_float(seed, 52, 11, depth);
}

/* Each result is soon an operand, whose test for being tiny may then be left out. */
Test(differential, flushing_chains)
{
    static const Family families[] = {
        {0x0f8eef1e, 0x0e000a00}, /* sums and products of s0 to s3 */
        {0x0fbeef1e, 0x0e300a00}, /* only sums */
        {0x0fceefbe, 0x0e022b02}, /* the same, of d2 and d3 */
        {0x0ffeefbe, 0x0e322b02},
        {0x0fb0cf5c, 0x0eb00a40}, /* moves, roots, comparisons and conversions */
        {0x0ff0cf7c, 0x0eb00b40},
        {0x0ffccefc, 0x0e800a00}, /* divisions */
    };
    compare_generators(
        &(Subject){ISA_ARM, "3ds", families, COUNT_OF(families), flush_small_floats});
}

Test(differential, thumb)
{
    compare_generators(
        &(Subject){ISA_THUMB, "max", thumb_families, COUNT_OF(thumb_families), NULL});
}
