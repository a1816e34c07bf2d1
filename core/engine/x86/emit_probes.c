/* The code of probes: inline counts, and direct calls for accesses. */
#include "core/engine/x86/emitter.h"

#include "core/engine/shared/counters.h"

void emit_count(const Node *n, HostRegister wanted)
{
    (void)wanted;
    if (n->kind == COUNT_OF_BLOCK)
        emitter.count = (CountId)n->imm;
    if (!n->imm)
        return;
    flags_clobber();
    alu(ALU_ADD, true, state_at(counters_place_of((CountId)n->imm)), immediate(1));
}

void emit_accessed(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare(n->a);
    store_bytes(state_at(native.arguments), use_to_store(n->a, 8), 8);
    unlock_registers();
    flags_clobber();
    save_values();
    move(true, RCX, immediate(n->imm));
    store_bytes(state_at(&native.request), immediate((int64_t)(current_site() << REQUEST_BITS)), 4);
    call(buffer.thunks.call_probe);
}

void emit_guard(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare_condition(n->a);
    unsigned fails = emit_condition(n->a);
    flags_clobber();
    size_t site = current_site();
    uint8_t *branch = jump_if(fails, NULL);
    const uint8_t *done = code;
    patch_jump(branch, start_cold());
    uint8_t *halves = (uint8_t *)native.arguments;
    store_bytes(state_at(halves), immediate((int32_t)n->imm), 4);
    store_bytes(state_at(halves + 4), immediate((int32_t)(n->imm >> 32)), 4);
    emit_request(REQUEST_GUARD, site);
    jump(done);
    end_cold();
}
