/*
 * What core/engine/shared/profile.c does, inline. It comes at an exit, where RCX and RDX are free.
 */
#include "core/engine/x86/emitter.h"

#include "core/engine/shared/profile.h"

/* The slot of the innermost frame, or of the one that is about to be pushed. Takes RDX. */
static Operand slot(Transfer transfer)
{
    Operand place = at(RSP, transfer == TRANSFER_CALL ? -(int64_t)sizeof(ShadowFrame) : 0);
    place.index = RDX;
    move(true, RDX, state_at(&native.counter_offset));
    return place;
}

static Operand element(const void *array, HostRegister index)
{
    Operand place = state_at(array);
    place.index = index;
    place.shift = 3;
    return place;
}

/* Leaves the present counter in RCX. */
void emit_profile_charge(void)
{
    if (!is_profiling())
        return;
    Operand budget = in_register((HostRegister)BUDGET_REGISTER);
    flags_clobber();
    move(false, RCX, slot(TRANSFER_JUMP));
    move(true, RDX, state_at(&profiling.charged_at));
    alu(ALU_SUB, true, in_register(RDX), budget);
    alu(ALU_ADD, true, element(profiling.counts, RCX), in_register(RDX));
    store_bytes(state_at(&profiling.charged_at), budget, 8);
}

static void emit_transfer_to_rax(Transfer transfer)
{
    _Static_assert(sizeof(CounterStep) == 16, "an index of bits 1 and up is scaled by 8");
    const CounterStep *cache = profiling.cache[transfer];
    emit_profile_charge();
    const uint8_t *look_up = code;
    const uint8_t *miss = start_cold();
    emit_request(REQUEST_PROFILE, transfer);
    jump(look_up);
    end_cold();

    encode(IMUL_IMMEDIATE, RDX, in_register(RCX));
    put32(COUNTER_HASH_FACTOR);
    alu(ALU_ADD, false, in_register(RDX), in_register(RAX));
    alu(ALU_AND, false, in_register(RDX), immediate(COUNTER_HASH_MASK));
    alu(ALU_CMP, true, in_register(RAX), element(&cache->target, RDX));
    jump_if(IF_NOT_EQUAL, miss);
    alu(ALU_CMP, false, in_register(RCX), element(&cache->from, RDX));
    jump_if(IF_NOT_EQUAL, miss);
    move(false, RCX, element(&cache->to, RDX));
    store_bytes(slot(transfer), in_register(RCX), sizeof(CounterId));
}

void emit_profile_direct(CodeKey target, Transfer transfer)
{
    if (transfer == TRANSFER_CALL ? !is_profiling()
                                  : !profiling_crosses(key_pc(emitter.key), key_pc(target)))
        return;
    move(true, RAX, immediate((int64_t)key_pc(target)));
    emit_transfer_to_rax(transfer);
}

void emit_profile_indirect(Transfer transfer)
{
    if (!is_profiling())
        return;
    CodeRange own = profiling_function_at(key_pc(emitter.key));
    if (transfer == TRANSFER_CALL || !own.size || own.size > INT32_MAX) {
        emit_transfer_to_rax(transfer);
        return;
    }
    move(true, RDX, immediate(-(int64_t)own.start));
    alu(ALU_ADD, true, in_register(RDX), in_register(RAX));
    alu(ALU_CMP, true, in_register(RDX), immediate((int64_t)own.size));
    uint8_t *stays = jump_if(IF_BELOW, NULL);
    emit_transfer_to_rax(transfer);
    patch_jump(stays, code);
}
