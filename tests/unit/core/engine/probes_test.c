/* Counters, access callbacks and watched ranges, on both code generators. */
#include "tests/unit/core/engine/bare.h"

#include "core/base/alloc.h"

#include <criterion/criterion.h>
#include <string.h>

typedef struct Heard {
    GuestAddr pc, address;
    unsigned size;
    Access access;
} Heard;

static struct {
    uint64_t executed[32], again[32], taken[32];
    Heard heard[64];
    size_t heard_count;
} seen;

static void start(InstructionSet isa, bool portable, const void *code, size_t size)
{
    memset(&seen, 0, sizeof seen);
    bare_start(isa, portable, "verify", code, size);
}

#define FOR_BOTH(isa, code)                                                                        \
    for (int portable = 0; portable < 2; portable++)                                               \
        for (start(isa, portable, code, sizeof(code)); bare.memory; bare_end())

static void count_all(const Instruction *instruction, Probes *probes)
{
    size_t index = (instruction->address - RIG_CODE) / 4;
    probes_count(probes, &seen.executed[index]);
    probes_count(probes, &seen.again[index]);
    probes_count_taken(probes, &seen.taken[index]);
}

Test(probes, counters_are_exact_wherever_a_run_stops)
{
    const uint32_t code[] = {
        0x91000400, /* add x0, x0, #1 */
        0xf9400041, /* ldr x1, [x2], whose tag sends it to the portable path */
        0xf240041f, /* tst x0, #3 */
        0x54ffffa1, /* b.ne .-12 */
        0x17fffffc, /* b .-16 */
    };
    const size_t order[] = {0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 4};
    FOR_BOTH(ISA_A64, code)
    {
        uint64_t executed[COUNT_OF(code)] = {0};
        uint64_t taken[COUNT_OF(code)] = {0};
        bare.translating = count_all;
        for (uint64_t budget = 1, done = 0; budget < 200000; budget = budget * 3 / 2 + 1) {
            bare.regs.r[2] = RIG_DATA | (budget & 1) << 60;
            cr_assert_eq(bare_run(budget).kind, STOP_BUDGET);
            for (; done < bare.instructions; done++) {
                size_t index = order[done % COUNT_OF(order)];
                executed[index]++;
                taken[index] += order[(done + 1) % COUNT_OF(order)] == 0;
            }
            engine_update_counters();
            cr_assert_arr_eq(seen.executed, executed, sizeof executed);
            cr_assert_arr_eq(seen.again, executed, sizeof executed);
            cr_assert_arr_eq(seen.taken, taken, sizeof taken);
        }
    }
}

Test(probes, an_instruction_that_faults_is_not_counted)
{
    const uint32_t code[] = {
        0xe3500000, /* cmp r0, #0 */
        0x112fff1e, /* bxne lr */
        0xe2811001, /* add r1, r1, #1 */
        0xe5902000, /* ldr r2, [r0] */
        0x0a000000, /* beq .+8 */
        0xe1a00000, /* nop */
        0xef000000, /* svc 0 */
    };
    FOR_BOTH(ISA_ARM, code)
    {
        bare.translating = count_all;
        cr_assert_eq(bare_run(1000).kind, STOP_FAULT);
        cr_assert_eq(bare_run(1000).kind, STOP_FAULT);
        engine_update_counters();
        cr_assert_arr_eq(seen.executed, ((uint64_t[7]){1, 1, 1}), 7 * sizeof(uint64_t));
        bare.regs.r[0] = RIG_DATA;
        cr_assert_eq(bare_run(1000).kind, STOP_SVC);
        engine_update_counters();
        cr_assert_arr_eq(seen.executed, ((uint64_t[]){1, 1, 1, 1, 1, 0, 1}), 7 * sizeof(uint64_t));
        cr_assert_arr_eq(seen.taken, ((uint64_t[7]){[4] = 1}), 7 * sizeof(uint64_t));
    }
}

static void hear(Access access, GuestAddr address, unsigned size)
{
    cr_assert_lt(seen.heard_count, COUNT_OF(seen.heard));
    seen.heard[seen.heard_count++] = (Heard){engine_pc(), address, size, access};
}

static void on_access(void *context, GuestAddr address, unsigned size, Access access)
{
    cr_assert_eq((uintptr_t)context, engine_pc());
    hear(access, address, size);
}

static void probe_all(const Instruction *instruction, Probes *probes)
{
    probes_on_access(probes, ACCESS_READ | ACCESS_WRITE, on_access,
                     (void *)(uintptr_t)instruction->address);
}

static void expect_heard(const Heard *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cr_assert_arr_eq(&seen.heard[i], &expected[i], sizeof *expected, "access %zu", i);
    cr_assert_eq(seen.heard_count, count);
}

Test(probes, each_aarch64_access_is_heard_of_once)
{
    const uint32_t code[] = {
        0xa9bf07e0, /* stp x0, x1, [sp, #-16]! */
        0x39400c42, /* ldrb w2, [x2, #3], whose tag sends it to the portable path */
        0x4c402000, /* ld1 {v0.16b-v3.16b}, [x0] */
        0xb8210003, /* ldadd w1, w3, [x0] */
        0x48247c06, /* casp x4, x5, x6, x7, [x0] */
        0xf9400000, /* ldr x0, [x0] */
        0xf9400000, /* ldr x0, [x0], which faults */
    };
    const Heard expected[] = {
        {RIG_CODE, RIG_STACK_TOP - 16, 16, ACCESS_WRITE},
        {RIG_CODE + 4, RIG_DATA + 3, 1, ACCESS_READ},
        {RIG_CODE + 8, RIG_DATA, 64, ACCESS_READ},
        {RIG_CODE + 12, RIG_DATA, 4, ACCESS_READ},
        {RIG_CODE + 12, RIG_DATA, 4, ACCESS_WRITE},
        {RIG_CODE + 16, RIG_DATA, 16, ACCESS_READ},
        {RIG_CODE + 16, RIG_DATA, 16, ACCESS_WRITE},
        {RIG_CODE + 20, RIG_DATA, 8, ACCESS_READ},
    };
    for (int shares = 0; shares < 2; shares++) {
        FOR_BOTH(ISA_A64, code)
        {
            /* Once memory is shared, atomic instructions are calls to helpers. */
            Region shared = {0x80000, 0x81000, PERM_RW, .shared = shares, .name = "shared"};
            cr_assert_eq(mem_map(bare.memory, &shared, -1), 0);
            bare.translating = probe_all;
            bare.regs.r[0] = RIG_DATA;
            bare.regs.r[2] = RIG_DATA | 1ULL << 60;
            cr_assert_eq(bare_run(1000).fault.pc, RIG_CODE + 24);
            expect_heard(expected, COUNT_OF(expected));
        }
    }
}

Test(probes, each_arm_access_is_heard_of_once)
{
    const uint32_t code[] = {
        0xe1500000, /* cmp r0, r0 */
        0x15901000, /* ldrne r1, [r0] */
        0x01c010b2, /* strheq r1, [r0, #2] */
        0xe92d4030, /* push {r4, r5, lr} */
        0x08bd8030, /* popeq {r4, r5, pc} */
        0xef000000, /* svc 0 */
    };
    const Heard expected[] = {
        {RIG_CODE + 8, RIG_DATA + 2, 2, ACCESS_WRITE},
        {RIG_CODE + 12, RIG_STACK_TOP - 12, 12, ACCESS_WRITE},
        {RIG_CODE + 16, RIG_STACK_TOP - 12, 12, ACCESS_READ},
    };
    FOR_BOTH(ISA_ARM, code)
    {
        bare.translating = probe_all;
        bare.regs.r[0] = RIG_DATA;
        bare.regs.r[ARM_LR] = RIG_CODE + 20;
        cr_assert_eq(bare_run(1000).kind, STOP_SVC);
        expect_heard(expected, COUNT_OF(expected));
    }
}

Test(probes, any_number_of_ranges_can_be_watched)
{
    const uint32_t code[] = {
        0xb9400001, /* ldr w1, [x0] */
        0xb8004401, /* str w1, [x0], #4 */
        0x17fffffe, /* b .-8 */
    };
    const WatchedRange ranges[] = {
        {RIG_DATA + 0x3003, RIG_DATA + 0x3005, ACCESS_WRITE},
        {RIG_DATA + 0x10, RIG_DATA + 0x12, ACCESS_READ},
        {RIG_DATA + 0x11, RIG_DATA + 0x14, ACCESS_READ | ACCESS_WRITE},
        {RIG_DATA + (1 << 24), RIG_DATA + (1 << 24) + 0x100, ACCESS_WRITE},
    };
    const Heard expected[] = {
        {RIG_CODE, RIG_DATA + 0x10, 4, ACCESS_READ},
        {RIG_CODE + 4, RIG_DATA + 0x10, 4, ACCESS_WRITE},
        {RIG_CODE + 4, RIG_DATA + 0x3000, 4, ACCESS_WRITE},
        {RIG_CODE + 4, RIG_DATA + 0x3004, 4, ACCESS_WRITE},
    };
    FOR_BOTH(ISA_A64, code)
    {
        bare.accessed = hear;
        engine_watch(ranges, COUNT_OF(ranges));
        bare.regs.r[0] = RIG_DATA;
        cr_assert_eq(bare_run(100000).kind, STOP_FAULT);
        expect_heard(expected, COUNT_OF(expected));

        seen.heard_count = 0;
        engine_watch(&(WatchedRange){RIG_DATA + 9, RIG_DATA + 10, ACCESS_READ | ACCESS_WRITE}, 1);
        bare.regs.r[0] = RIG_DATA;
        cr_assert_eq(bare_run(100000).kind, STOP_FAULT);
        cr_assert_eq(seen.heard_count, 2);
        cr_assert_eq(seen.heard[1].address, RIG_DATA + 8);
    }
}

static unsigned translations;

static void count_translation(const Instruction *instruction, Probes *probes)
{
    (void)instruction, (void)probes;
    translations++;
}

Test(probes, code_with_and_without_watches_is_translated_once)
{
    const uint32_t code[] = {
        0x94000003, /* bl .+12 */
        0xb9000001, /* str w1, [x0] */
        0x17fffffe, /* b .-8 */
        0xd4000001, /* svc 0 */
        0xd65f03c0, /* ret */
    };
    FOR_BOTH(ISA_A64, code)
    {
        bare.accessed = hear;
        bare.translating = count_translation;
        bare.regs.r[0] = RIG_DATA;
        cr_assert_eq(bare_run(1000).kind, STOP_SVC);
        /* Each round returns from a call that the one before it made. */
        for (unsigned round = 0; round < 8; round++) {
            engine_watch(&(WatchedRange){RIG_DATA, RIG_DATA + 1, ACCESS_WRITE}, round % 2);
            translations = seen.heard_count = 0;
            cr_assert_eq(bare_run(1000).kind, STOP_SVC);
            cr_assert_eq(seen.heard_count, round % 2);
            cr_assert(round < 2 || !translations);
        }
    }
}

Test(probes, a_misaligned_store_marks_its_last_byte)
{
    const uint32_t code[] = {
        0xe5801000, /* str r1, [r0] */
        0xef000000, /* svc 0 */
    };
    FOR_BOTH(ISA_ARM, code)
    {
        uint8_t *marks = alloc_zeroed(WRITE_MARKS_SIZE, 1);
        const uint8_t *first = marks + RIG_DATA / BYTES_PER_WRITE_MARK;
        engine_mark_writes(marks);
        bare.regs.r[0] = RIG_DATA + 1;
        bare_run(1000);
        cr_assert(first[1] || first[WRITE_MARKS]);
        engine_mark_writes(NULL);
        free(marks);
    }
}
