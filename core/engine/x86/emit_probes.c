/* The code of probes: inline counts, and direct calls for accesses. */
#include "core/engine/x86/emitter.h"

#include "core/engine/shared/counters.h"

void emit_increment(CountId count)
{
    alu(ALU_ADD, true, state_at(counters_place_of(count)), immediate(1));
}

void emit_count(const Node *n, HostRegister wanted)
{
    (void)wanted;
    flags_clobber();
    emit_increment((CountId)n->imm);
}

void emit_accessed(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare(n->a);
    store_bytes(state_at(native.arguments), use_to_store(n->a, 8), 8);
    unlock_registers();
    save_values();
    flags_clobber();
    move(true, RCX, immediate(n->imm));
    store_bytes(state_at(&native.request), immediate((int64_t)(current_site() << REQUEST_BITS)), 4);
    call(buffer.thunks.call_probe);
}
