#include "tests/unit/core/engine/rig.h"

#include "core/tools/fuzz_feedback/fuzz_feedback.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each test runs on both code generators. */
#define FOR_BOTH(rig, isa, cpu, code)                                                              \
    for (int portable = 0; portable < 2; portable++)                                               \
        for (Rig(rig) = start_with(isa, cpu, portable, code, sizeof(code)); (rig).machine;         \
             rig_end(rig), (rig).machine = NULL)

static Rig start_with(InstructionSet isa, const char *cpu, bool portable, const void *code,
                      size_t size)
{
    Rig rig = rig_start(isa, cpu, portable);
    rig_put(rig, RIG_CODE, code, size);
    return rig;
}

static void expect_fault(Stop stop, FaultKind kind, GuestAddr pc, GuestAddr address)
{
    cr_assert_eq(stop.kind, STOP_FAULT);
    cr_assert_eq(stop.fault.kind, kind);
    cr_assert_eq(stop.fault.pc, pc);
    cr_assert_eq(stop.fault.address, address);
}

Test(engine, stops_at_any_count)
{
    const uint32_t code[] = {
        0xe2800001, /* add r0, r0, #1 */
        0xe2811001, /* add r1, r1, #1 */
        0xeafffffc, /* b .-8 */
    };
    FOR_BOTH(rig, ISA_ARM, "arm926", code)
    {
        for (uint64_t budget = 1; budget < 3000000; budget = budget * 3 + 1) {
            uint64_t total = rig.machine->instructions + budget;
            cr_assert_eq(rig_run(rig, budget).kind, STOP_BUDGET);
            cr_assert_eq(rig.machine->instructions, total);
            cr_assert_eq(rig.regs->r[0], (total + 2) / 3);
            cr_assert_eq(rig.regs->pc, RIG_CODE + total % 3 * 4);
        }
    }
}

Test(engine, a_fault_in_an_it_block_is_exact_and_resumes)
{
    const uint16_t code[] = {
        0x2800, /* cmp r0, #0 */
        0xbf06, /* itte eq */
        0x2205, /* moveq r2, #5 */
        0x6803, /* ldreq r3, [r0] */
        0x2407, /* movne r4, #7 */
        0x2509, /* movs r5, #9 */
        0xdf01, /* svc 1 */
    };
    FOR_BOTH(rig, ISA_THUMB, "cortex-a7", code)
    {
        expect_fault(rig_run(rig, 100), FAULT_UNMAPPED, RIG_CODE + 6, 0);
        cr_assert_eq(rig.machine->instructions, 3);
        cr_assert_eq(rig.regs->r[2], 5);
        cr_assert_eq(rig.regs->status >> 28, 6);
        rig.regs->r[0] = RIG_DATA;
        Stop stop = rig_run(rig, 100);
        cr_assert_eq(stop.kind, STOP_SVC);
        cr_assert_eq(stop.svc, 1);
        cr_assert_eq(rig.regs->r[4], 0);
        cr_assert_eq(rig.regs->r[5], 9);
        cr_assert_eq(rig.machine->instructions, 7);
    }
}

Test(engine, a_multiple_load_that_faults_changes_no_register)
{
    const uint32_t code[] = {0xe890000f}; /* ldm r0, {r0-r3} */
    FOR_BOTH(rig, ISA_ARM, "arm1176", code)
    {
        GuestAddr end = RIG_DATA + RIG_DATA_SIZE;
        rig.regs->r[0] = end - 8;
        rig.regs->r[1] = 11;
        expect_fault(rig_run(rig, 100), FAULT_UNMAPPED, RIG_CODE, end);
        cr_assert_eq(rig.regs->r[0], end - 8);
        cr_assert_eq(rig.regs->r[1], 11);
    }
}

Test(engine, code_that_rewrites_itself_runs_as_rewritten)
{
    const uint32_t code[] = {
        0x18000102, /* ldr w2, .+32 */
        0x10000043, /* adr x3, .+8 */
        0x14000001, /* b .+4 */
        0x91000000, /* add x0, x0, #0, whose constant counts up */
        0x11100042, /* add w2, w2, #0x400 */
        0xb9000062, /* str w2, [x3] */
        0xd5033fdf, /* isb */
        0x17fffffc, /* b .-16 */
        0x91000000,
    };
    FOR_BOTH(rig, ISA_A64, "cortex-a53", code)
    {
        cr_assert_eq(rig_run(rig, 3 + 5 * 100).kind, STOP_BUDGET);
        cr_assert_eq(rig.regs->r[0], 99 * 100 / 2);
    }
}

Test(engine, no_address_reaches_the_host)
{
    static uint64_t ours = 1;
    const uint32_t code[] = {0xf9000001}; /* str x1, [x0] */
    FOR_BOTH(rig, ISA_A64, "cortex-a53", code)
    {
        const GuestAddr wild[] = {(uintptr_t)&ours, RIG_DATA + (1ULL << 39), -8ULL};
        for (size_t i = 0; i < COUNT_OF(wild); i++) {
            rig.regs->r[0] = wild[i];
            expect_fault(rig_run(rig, 1000), FAULT_UNMAPPED, RIG_CODE, wild[i]);
        }
        cr_assert_eq(ours, 1);

        uint64_t stored = 0;
        rig.regs->r[0] = RIG_DATA | 0x5aULL << 56;
        rig.regs->r[1] = 42;
        cr_assert_eq(rig_run(rig, 1000).fault.pc, RIG_CODE + 4);
        cr_assert(mem_read(rig.machine->memory, RIG_DATA, &stored, sizeof stored));
        cr_assert_eq(stored, 42, "a tag in the top byte is ignored");
    }
}

Test(engine, an_overflow_stops_before_the_push)
{
    const uint32_t code[] = {
        0xe92d4070, /* push {r4-r6, lr} */
        0xebfffffd, /* bl .-4 */
    };
    FOR_BOTH(rig, ISA_ARM, "arm926", code)
    {
        GuestAddr limit = RIG_STACK_TOP - RIG_STACK_SIZE;
        expect_fault(rig_run(rig, 100000), FAULT_STACK_OVERFLOW, RIG_CODE, limit - 16);
        cr_assert_eq(rig.regs->sp, limit);
        CallChain chain = machine_call_chain(rig.machine, rig.thread);
        cr_assert_eq(chain.count, RIG_STACK_SIZE / 16 + 1);
        cr_assert_eq(chain.frames[1].pc, RIG_CODE + 4);
        cr_assert_eq(chain.frames[1].bytes, 16);
        free(chain.frames);
    }
}

Test(engine, a_breakpoint_stops_once_each_time_round)
{
    const uint32_t code[] = {
        0x91000400, /* add x0, x0, #1 */
        0x91000421, /* add x1, x1, #1 */
        0x17fffffe, /* b .-8 */
    };
    FOR_BOTH(rig, ISA_A64, "cortex-a53", code)
    {
        cr_assert_eq(rig_run(rig, 3000).kind, STOP_BUDGET);
        machine_add_breakpoint(rig.machine, RIG_CODE + 4);
        for (uint64_t round = 0; round < 3; round++) {
            cr_assert_eq(rig_run(rig, 3000).kind, STOP_BREAKPOINT);
            cr_assert_eq(rig.regs->pc, RIG_CODE + 4);
            cr_assert_eq(rig.machine->instructions, 3001 + 3 * round);
        }
        machine_remove_breakpoint(rig.machine, RIG_CODE + 4);
        cr_assert_eq(rig_run(rig, 3000).kind, STOP_BUDGET);
    }
}

Test(engine, coverage_tells_branches_and_near_misses_apart)
{
    const uint32_t code[] = {
        0x6b01001f, /* cmp w0, w1 */
        0x54000040, /* b.eq .+8 */
        0xd503201f, /* nop */
        0xd4000001, /* svc 0 */
    };
    const uint32_t guesses[] = {0, 0x44, 0x11000044, 0x11223344};
    static uint8_t maps[2][COUNT_OF(guesses)][4096];
    FOR_BOTH(rig, ISA_A64, "cortex-a53", code)
    {
        for (size_t i = 0; i < COUNT_OF(guesses); i++) {
            Tool *tool = machine_attach(rig.machine, &fuzz_feedback_tool,
                                        &(FeedbackMap){maps[portable][i], sizeof maps[0][0]});
            *rig.regs = (Registers){{guesses[i], 0x11223344}, RIG_STACK_TOP, .pc = RIG_CODE};
            cr_assert_eq(rig_run(rig, 1000).kind, STOP_SVC);
            machine_detach(tool);
            for (size_t earlier = 0; earlier < i; earlier++)
                cr_assert_arr_neq(maps[portable][i], maps[portable][earlier], sizeof maps[0][0]);
        }
    }
    cr_assert_arr_eq(maps[0], maps[1], sizeof maps[0]);
}

Test(engine, a_file_that_shrinks_is_the_guests_fault)
{
    const uint32_t code[] = {0xe5901000, 0xef000000}; /* ldr r1, [r0]; svc 0 */
    FOR_BOTH(rig, ISA_ARM, "arm926", code)
    {
        int fd = memfd_create("shrinks", 0);
        Region region = {RIG_DATA, RIG_DATA + GUEST_PAGE_SIZE, PERM_R, REGION_FILE, .name = "file"};
        cr_assert_eq(ftruncate(fd, GUEST_PAGE_SIZE), 0);
        cr_assert_eq(mem_map(rig.machine->memory, &region, fd), 0);
        rig.regs->r[0] = RIG_DATA;
        cr_assert_eq(rig_run(rig, 1000).kind, STOP_SVC);
        cr_assert_eq(ftruncate(fd, 0), 0);
        rig.regs->pc = RIG_CODE;
        expect_fault(rig_run(rig, 1000), FAULT_PAST_FILE_END, RIG_CODE, RIG_DATA);
        close(fd);
    }
}
