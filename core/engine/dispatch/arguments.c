/* The registers of a function call, for a hook that runs too often to afford engine_sync. */
#include "core/engine/unicorn/cpu_state.h"
#include "core/engine/x86/register_map.h"
#include "core/engine/x86/runtime.h"

/* Before an instruction, the portable generator is not running and has stored every register. */

void engine_sync_arguments(void)
{
    if (!vcpu.running)
        return;
    Registers *regs = vcpu.thread->regs;
    const unsigned link = engine_is_64_bit() ? A64_LR : ARM_LR;
    /* Word by word, since the host stalls on a wider read of what has just been written. */
    for (unsigned i = 0; i < ARGUMENT_REGISTERS; i++)
        regs->r[i] = ((const volatile uint64_t *)native.registers)[i];
    regs->r[link] = native.registers[link];
    regs->sp = native.registers[guest_sp_register()];
}

void engine_set_argument(unsigned number, uint64_t value)
{
    vcpu.thread->regs->r[number] = value;
    if (vcpu.running) {
        native.registers[number] = value;
        pins_load();
    } else {
        cpu_state_load_integers(vcpu.thread->regs);
    }
}
