/* The engine's shared state, and how a key or a stop is made from it. */
#include "core/engine/shared/state.h"

enum {
    IT_LOW_SHIFT = 25,
    IT_HIGH_SHIFT = 8,
};

Engine engine;
Vcpu vcpu;

CodeKey key_of_registers(const Registers *regs)
{
    if (engine_is_64_bit())
        return regs->pc;
    CodeKey it = (regs->status >> IT_LOW_SHIFT & 3) | (regs->status >> IT_HIGH_SHIFT & 0xfc);
    CodeKey thumb = regs->status & CPSR_THUMB ? 1 | it << KEY_IT_SHIFT : 0;
    return regs->pc | thumb | (regs->status & CPSR_BIG_ENDIAN ? KEY_BIG_ENDIAN : 0);
}

void registers_set_key(Registers *regs, CodeKey key)
{
    uint32_t it = key_it_state(key);
    registers_jump(regs, engine.config.arch, key_pc(key) | (key & 1));
    regs->status |= (it & 3) << IT_LOW_SHIFT | (it & 0xfc) << IT_HIGH_SHIFT;
}

RunResult stop_with(StopKind kind, GuestAddr pc)
{
    vcpu.stop.kind = kind;
    vcpu.stop.pc = pc;
    return RUN_STOPPED;
}

RunResult stop_with_fault(const Fault *fault)
{
    vcpu.stop.fault = *fault;
    return stop_with(STOP_FAULT, fault->pc);
}

void classify_bad_access(Fault *fault)
{
    GuestMemory *memory = engine.config.memory;
    uint64_t good = mem_accessible(memory, fault->address, fault->size, fault->access);
    if (good == fault->size) {
        fault->kind = FAULT_PAST_FILE_END;
        return;
    }
    fault->address += good;
    const Region *region = mem_region_at(memory, fault->address);
    fault->kind = region && region->kind != REGION_GUARD ? FAULT_PROTECTION : FAULT_UNMAPPED;
}
