#include "tests/unit/core/engine/rig.h"

#include "core/tools/default_tools.h"
#include "hle/linux/system.h"

#include <criterion/criterion.h>
#include <stdlib.h>

void rig_map(Rig rig, GuestAddr start, uint64_t size, Permissions permissions)
{
    Region region = {
        .start = start, .end = start + size, .permissions = permissions, .name = "rig"};
    cr_assert_eq(mem_map(rig.machine->memory, &region, -1), 0);
}

Rig rig_start(InstructionSet isa, const char *cpu, bool portable)
{
    Target target = {.platform = &linux_platform,
                     .arch = isa == ISA_A64 ? ARCH_AARCH64 : ARCH_ARM,
                     .cpu = cpu_model_named(cpu),
                     .program = "rig"};
    setenv("FAULTLINE_ENGINE", "verify", 0);
    Rig rig = {
        .machine = machine_create_with_default_tools(
            &target, &(MachineOptions){.engine = portable ? ENGINE_PORTABLE : ENGINE_FASTEST})};
    rig_map(rig, RIG_CODE, RIG_CODE_SIZE, PERM_RWX);
    rig_map(rig, RIG_DATA, RIG_DATA_SIZE, PERM_RW);
    rig_map(rig, RIG_STACK_TOP - RIG_STACK_SIZE, RIG_STACK_SIZE, PERM_RW);
    rig.thread = machine_add_thread(rig.machine);
    rig.regs = &rig.thread->regs;
    rig.regs->sp = RIG_STACK_TOP;
    registers_jump(rig.regs, target.arch, RIG_CODE | (isa == ISA_THUMB));
    stacks_declare(rig.machine->stacks, &(StackSpec){.kind = STACK_MAIN,
                                                     .thread = rig.thread->id,
                                                     .top = RIG_STACK_TOP,
                                                     .size = RIG_STACK_SIZE});
    return rig;
}

void rig_put(Rig rig, GuestAddr address, const void *bytes, size_t size)
{
    cr_assert(mem_poke(rig.machine->memory, address, bytes, size));
}

Stop rig_run(Rig rig, uint64_t budget)
{
    return machine_run(rig.machine, rig.thread, budget);
}

void rig_end(Rig rig)
{
    machine_destroy(rig.machine);
}
