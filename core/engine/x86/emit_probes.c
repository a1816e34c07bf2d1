/* The code of probes: inline counts, and direct calls for accesses. */
#include "core/engine/x86/emitter.h"

#include "core/engine/shared/counters.h"

#include <string.h>

void emit_count(const Node *n, HostRegister wanted)
{
    (void)wanted;
    if (n->kind)
        emitter.count = (CountId)n->imm;
    if (!n->imm || n->kind == COUNT_DERIVED)
        return;
    const Operand count = state_at(counters_place_of((CountId)n->imm));
    if (!n->a && !(n->live & flags_lazy()->in_host & ~flags_lazy()->flag_op.flags) &&
        !host_flags_are_needed()) {
        flags_clobber();
        alu(ALU_ADD, true, count, immediate(1));
        return;
    }
    /* This way leaves the host's flags alone. */
    if (n->a)
        prepare(n->a);
    const HostRegister amount = n->a ? use_register(n->a) : NO_REGISTER;
    const HostRegister sum = temporary();
    Operand increased = at(sum, !n->a);
    increased.index = amount;
    move(true, sum, count);
    encode(LEA | width(true), sum, increased);
    store_bytes(count, in_register(sum), sizeof(uint64_t));
    unlock_registers();
}

/* For the address in `native.arguments`. The scratch registers must be free. */
static uint8_t *jump_if_in_window(const AccessWindow *window)
{
    move(true, RCX, immediate((intptr_t)window));
    move(true, RAX, state_at(native.arguments));
    alu(ALU_SUB, true, in_register(RAX), at(RCX, offsetof(AccessWindow, start)));
    alu(ALU_CMP, true, in_register(RAX), at(RCX, offsetof(AccessWindow, count)));
    return jump_if(IF_BELOW, NULL);
}

void emit_accessed(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare(n->a);
    store_bytes(state_at(native.arguments), use_to_store(n->a, 8), 8);
    unlock_registers();
    flags_clobber();
    save_values();
    const AccessWindow *ignored = ((const AccessCall *)(uintptr_t)n->imm)->ignored;
    uint8_t *skip = ignored ? jump_if_in_window(ignored) : NULL;
    move(true, RCX, immediate(n->imm));
    store_bytes(state_at(&native.request),
                immediate((int64_t)(current_safepoint() << REQUEST_BITS)), 4);
    call(buffer.thunks.call_probe);
    if (skip)
        patch_jump(skip, code);
}

void emit_guard(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare_condition(n->a);
    unsigned fails = emit_condition(n->a);
    flags_clobber();
    size_t safepoint = current_safepoint();
    uint8_t *branch = jump_if(fails, NULL);
    const uint8_t *done = code;
    patch_jump(branch, start_cold());
    emit_request(REQUEST_GUARD, safepoint);
    jump(done);
    code = mempcpy(code, &n->imm, sizeof n->imm);
    end_cold();
}
