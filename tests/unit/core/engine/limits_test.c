/* Blocks and instructions that are too large for the native generator still run. */
#include "core/memory/snapshot.h"
#include "tests/unit/core/engine/bare.h"

#include <criterion/criterion.h>

typedef struct Ending {
    Registers regs;
    uint8_t data[256];
} Ending;

static Ending run_to_svc(InstructionSet isa, bool portable, const char *aids, const void *code,
                         size_t size)
{
    Ending ending;
    bare_start(isa, portable, aids, code, size);
    for (size_t i = 1; i < 13; i++)
        bare.regs.r[i] = 0x9e3779b9U * (uint32_t)i;
    for (size_t i = 0; i < 32; i++)
        bare.regs.vector[i] = 0x9e3779b97f4a7c15U * i;
    bare.regs.r[0] = RIG_DATA;
    cr_assert_eq(bare_run(1000).kind, STOP_SVC);
    cr_assert_eq(bare.instructions, size / 4);
    ending.regs = bare.regs;
    cr_assert(mem_peek(bare.memory, RIG_DATA, ending.data, sizeof ending.data));
    bare_end();
    return ending;
}

static void expect_same(InstructionSet isa, const char *aids, const void *code, size_t size)
{
    Ending portable = run_to_svc(isa, true, "", code, size);
    Ending native = run_to_svc(isa, false, aids, code, size);
    cr_assert_arr_eq(&native, &portable, sizeof native);
}

Test(engine_limits, a_block_with_more_nodes_than_the_ir_holds)
{
    uint32_t code[200];
    for (size_t i = 0; i < COUNT_OF(code); i++)
        code[i] = 0x4c000000 | (uint32_t)i % 8; /* st4 {vN.16b-vN+3.16b}, [x0] */
    code[COUNT_OF(code) - 1] = 0xd4000001;      /* svc 0 */
    expect_same(ISA_A64, "verify", code, sizeof code);
}

Test(engine_limits, an_instruction_with_more_values_than_the_generator_holds)
{
    const uint32_t code[] = {
        0xe2811001, /* add r1, r1, #1 */
        0xeaffffff, /* b .+4 */
        0xe6598f9a, /* uadd8 r8, r9, r10, first in its block */
        0xe0922001, /* adds r2, r2, r1 */
        0x26588f92, /* uadd8cs r8, r8, r2, behind a branch */
        0xe0b98a5b, /* adcs r8, r9, r11, asr r10 */
        0xe5808000, /* str r8, [r0] */
        0xef000000, /* svc 0 */
    };
    expect_same(ISA_ARM, "verify,no-spills", code, sizeof code);
}

static void interrupt(void *context)
{
    (void)context;
    engine_interrupt();
}

Test(engine_limits, a_snapshot_that_grows_too_large_stops_the_run_at_once)
{
    const uint32_t code[] = {
        0xe5801000, /* str r1, [r0] */
        0xe2800004, /* add r0, r0, #4 */
        0xeafffffc, /* b .-8 */
    };
    bare_start(ISA_ARM, false, "verify", code, sizeof code);
    if (!engine_is_native())
        cr_skip("only native code can be stopped from a host fault");
    MemorySnapshot *snapshot = mem_snapshot(bare.memory);
    mem_snapshot_set_alarm(snapshot, 1, interrupt, NULL);
    bare.regs.r[0] = RIG_DATA;
    cr_assert_eq(bare_run(UINT32_MAX).kind, STOP_INTERRUPT);
    cr_assert_eq(bare.regs.r[0], RIG_DATA + GUEST_PAGE_SIZE + 4);
    cr_assert_eq(bare.instructions, COUNT_OF(code) * (GUEST_PAGE_SIZE / 4 + 1));
    bare_end();
}
