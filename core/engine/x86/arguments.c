/*
 * The registers of a function call, for a hook that runs too often to afford engine_sync. A block
 * that calls the hook is in no trace, so it has the usual map.
 */
#include "core/engine/x86/native.h"
#include "core/engine/x86/register_map.h"
#include "core/engine/x86/runtime.h"

uint64_t native_sync_arguments(void)
{
    Registers *regs = vcpu.thread->regs;
    const unsigned link = engine_is_64_bit() ? A64_LR : ARM_LR;
#pragma GCC unroll 4
    for (unsigned i = 0; i < ARGUMENT_REGISTERS; i++)
        regs->r[i] = *usual_places[i];
    regs->r[link] = *usual_places[link];
    regs->sp = *usual_places[guest_sp_register()];
    return executed_with_unused(native.budget + calling_safepoint()->unfinished);
}

void native_set_argument(unsigned number, uint64_t value)
{
    *usual_places[number] = value;
}
