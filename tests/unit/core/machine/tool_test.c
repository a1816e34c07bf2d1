/* The tool interface: several tools at once, their hooks, and their state in a snapshot. */
#include "core/machine/tool.h"

#include "core/machine/snapshot.h"
#include "tests/unit/core/engine/rig.h"

#include <criterion/criterion.h>

enum {
    TWICE = RIG_CODE + 0x1c,
    DOUBLE = RIG_CODE + 0x20,
    FAR_DATA = 0x7000000,
    WHOLE_PROGRAM = 100,
};

static const uint32_t program[] = {
    0xd2800060, /*        mov x0, #3 */
    0x94000006, /*        bl twice */
    0xf9000020, /*        str x0, [x1] */
    0x94000005, /*        bl double */
    0xf9000040, /*        str x0, [x2] */
    0xf9000440, /*        str x0, [x2, #8] */
    0xd4000001, /*        svc #0 */
    0x14000001, /* twice: b double */
    0x8b000000, /* double: add x0, x0, x0 */
    0xd65f03c0, /*        ret */
};

static Rig start_program(bool portable)
{
    Rig rig = rig_start(ISA_A64, "cortex-a76", portable);
    rig_map(rig, FAR_DATA, GUEST_PAGE_SIZE, PERM_RW);
    rig_put(rig, RIG_CODE, program, sizeof program);
    rig.regs->r[1] = RIG_DATA;
    rig.regs->r[2] = FAR_DATA;
    return rig;
}

static void probe_all(Tool *tool, const Instruction *instruction, Probes *probes)
{
    (void)instruction;
    tool_probe_instruction(tool, probes);
}

static void count(Tool *tool, GuestThread *thread)
{
    ++*(unsigned *)tool->data;
    ++*(unsigned *)tool->state;
    ++*(unsigned *)tool_thread_state(tool, thread);
}

static const ToolType counter = {
    "counter",
    .data_size = sizeof(unsigned),
    .state_size = sizeof(unsigned),
    .thread_state_size = sizeof(unsigned),
    .events = {.translating = probe_all, .before_instruction = count},
};

Test(tool, state_goes_back_with_a_snapshot_and_data_does_not)
{
    Rig rig = start_program(false);
    Tool *tools[] = {machine_attach(rig.machine, &counter, NULL), NULL};
    rig_run(rig, 1);
    tools[1] = machine_attach(rig.machine, &counter, NULL);
    rig_run(rig, 2);
    MachineSnapshot *snapshot = machine_snapshot(rig.machine);
    rig_run(rig, 4);
    machine_restore(rig.machine, snapshot);
    machine_drop_snapshot(snapshot);
    for (unsigned i = 0; i < COUNT_OF(tools); i++) {
        cr_assert_eq(*(unsigned *)tools[i]->data, 7 - i);
        cr_assert_eq(*(unsigned *)tools[i]->state, 3 - i);
        cr_assert_eq(*(unsigned *)tool_thread_state(tools[i], rig.thread), 3 - i);
    }
    rig_end(rig);
}

Test(tool, a_muted_or_detached_tool_hears_nothing)
{
    Rig rig = start_program(false);
    Tool *gone = machine_attach(rig.machine, &counter, NULL);
    Tool *tool = machine_attach(rig.machine, &counter, NULL);
    rig_run(rig, 2);
    machine_detach(gone);
    tool_mute(tool, true);
    rig_run(rig, 3);
    tool_mute(tool, false);
    rig_run(rig, 4);
    cr_assert_eq(*(unsigned *)tool->data, 6);
    rig_end(rig);
}

typedef struct Log {
    size_t count;
    uint64_t values[16];
} Log;

static void note(const Tool *tool, uint64_t first, uint64_t second)
{
    Log *log = tool->data;
    log->values[log->count++] = first;
    log->values[log->count++] = second;
}

static bool wants_function(Tool *tool, GuestAddr pc)
{
    (void)tool;
    return pc == TWICE || pc == DOUBLE;
}

static void function_returned(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    note(tool, call->function, 100 * call->arguments[0] + thread->regs.r[0]);
}

Test(tool, each_call_returns_once_with_its_arguments_and_tail_calls_too)
{
    static const ToolType hooks = {
        "hooks", sizeof(Log),
        .events = {.wants_function = wants_function, .function_returned = function_returned}};
    const Log expected = {6, {DOUBLE, 306, TWICE, 306, DOUBLE, 612}};
    for (int portable = 0; portable < 2; portable++) {
        Rig rig = start_program(portable);
        Tool *tool = machine_attach(rig.machine, &hooks, NULL);
        cr_assert_eq(rig_run(rig, WHOLE_PROGRAM).kind, STOP_SVC);
        cr_assert_arr_eq(tool->data, &expected, sizeof expected);
        rig_end(rig);
    }
}

static bool accessed(Tool *tool, Access access, GuestAddr address, unsigned size)
{
    (void)access;
    note(tool, address, size);
    return false;
}

Test(tool, each_watcher_hears_of_its_own_ranges_only)
{
    static const ToolType watcher = {"watcher", sizeof(Log), .events.accessed = accessed};
    const WatchedRange ranges[] = {{RIG_DATA + 7, RIG_DATA + 8, ACCESS_WRITE},
                                   {FAR_DATA + 8, FAR_DATA + 9, ACCESS_WRITE},
                                   {FAR_DATA, FAR_DATA + 1, ACCESS_WRITE},
                                   {RIG_DATA, RIG_DATA + 8, ACCESS_READ}};
    const Log expected[] = {{4, {RIG_DATA, 8, FAR_DATA + 8, 8}}, {2, {FAR_DATA, 8}}};
    for (int portable = 0; portable < 2; portable++) {
        Rig rig = start_program(portable);
        Tool *tools[2];
        for (size_t i = 0; i < COUNT_OF(tools); i++) {
            tools[i] = machine_attach(rig.machine, &watcher, NULL);
            tool_watch(tools[i], ranges + 2 * i, 2);
        }
        cr_assert_eq(rig_run(rig, WHOLE_PROGRAM).kind, STOP_SVC);
        for (size_t i = 0; i < COUNT_OF(tools); i++)
            cr_assert_arr_eq(tools[i]->data, &expected[i], sizeof(Log));
        rig_end(rig);
    }
}

static void shorten_run(Tool *tool, GuestThread *thread, uint64_t *budget)
{
    (void)thread;
    ++*(unsigned *)tool->data;
    *budget = min_u64(*budget, 2);
}

Test(tool, the_caller_does_not_see_a_lowered_budget)
{
    static const ToolType shortener = {"shortener", sizeof(unsigned),
                                       .events.before_run = shorten_run};
    Rig rig = start_program(false);
    Tool *tool = machine_attach(rig.machine, &shortener, NULL);
    cr_assert_eq(rig_run(rig, 7).kind, STOP_BUDGET);
    cr_assert_eq(rig.machine->instructions, 7);
    cr_assert_eq(*(unsigned *)tool->data, 4);
    rig_end(rig);
}
