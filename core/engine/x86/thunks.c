/* The ways between generated code and C. */
#include "core/engine/x86/runtime.h"

static const HostRegister preserved[] = {RBX, RBP, R12, R13, R14, R15};
static const HostRegister argument_registers[] = {RDI, RSI, RDX, RCX, R8, R9};

static void transfer(HostRegister host, const void *field, unsigned size, bool saving)
{
    if (saving)
        store_bytes(state_at(field), in_register(host), size);
    else
        load_bytes(host, state_at(field), size);
}

static void transfer_pinned(size_t first, bool saving)
{
    for (size_t pin = first; pin < PINNED_REGISTERS; pin++)
        transfer(pin_register(pin), &native.pins[pin], 8, saving);
}

static void transfer_scratch(bool saving)
{
    for (HostRegister host = RAX; host <= RDX; host++)
        transfer(host, &native.scratch[host], 8, saving);
    transfer(RSP, &native.innermost, 8, saving);
}

static void transfer_all(bool saving)
{
    transfer_pinned(0, saving);
    transfer_scratch(saving);
    transfer((HostRegister)BUDGET_REGISTER, &native.budget, 8, saving);
}

static void transfer_vectors(bool saving)
{
    for (size_t i = 0; i < COUNT_OF(native.vectors); i++)
        transfer((HostRegister)(XMM0 + i), &native.vectors[i], 16, saving);
}

/* Returns the place to jump to when `native.continuation` needs no setting. */
static const uint8_t *emit_request_thunk(void (*serve)(void), bool whole)
{
    encode1(POP, state_at(&native.continuation));
    const uint8_t *popped = code;
    transfer_all(true);
    if (whole)
        transfer_vectors(true);
    move(true, RSP, state_at(&native.host_stack));
    move(true, RAX, immediate((intptr_t)serve));
    encode1(CALL_INDIRECT, in_register(RAX));
    if (whole)
        transfer_vectors(false);
    transfer_all(false);
    /* A return, not a jump, keeps the host's prediction of returns in step. */
    encode1(PUSH, state_at(&native.continuation));
    put8(BYTE_RET);
    return popped;
}

static void emit_enter_and_leave(void)
{
    buffer.thunks.enter = (void (*)(void))code;
    for (size_t i = 0; i < COUNT_OF(preserved); i++)
        encode1(PUSH, in_register(preserved[i]));
    encode1(PUSH, in_register(RAX)); /* aligns the stack */
    move(true, (HostRegister)STATE_REGISTER, immediate((intptr_t)&native + STATE_BIAS));
    store_bytes(state_at(&native.host_stack), in_register(RSP), 8);
    transfer_all(false);
    encode1(JMP_INDIRECT, state_at(&native.continuation));

    buffer.thunks.leave = code;
    move(true, RSP, state_at(&native.host_stack));
    encode1(POP, in_register(RAX));
    for (size_t i = COUNT_OF(preserved); i-- > 0;)
        encode1(POP, in_register(preserved[i]));
    put8(BYTE_RET);
}

static void emit_helper_call(void)
{
    buffer.thunks.call_helper = code;
    transfer_pinned(PRESERVED_PINNED, true);
    for (size_t i = 0; i < COUNT_OF(argument_registers); i++)
        transfer(argument_registers[i], &native.arguments[i], 8, false);
    transfer(RSP, &native.innermost, 8, true);
    move(true, RSP, state_at(&native.host_stack));
    encode1(CALL_INDIRECT, in_register(RAX));
    transfer(RSP, &native.innermost, 8, false);
    transfer_pinned(PRESERVED_PINNED, false);
    put8(BYTE_RET);
}

/* It saves enough that the callback can ask where it is, and restores only what C may change. */
static void emit_probe_call(void)
{
    buffer.thunks.call_probe = code;
    transfer_pinned(0, true);
    transfer((HostRegister)BUDGET_REGISTER, &native.budget, 8, true);
    transfer(RSP, &native.innermost, 8, true);
    move(true, RAX, state_at(&native.shadow_stack));
    encode(LEA | WIDE, RDX, at(RSP, sizeof(uintptr_t)));
    store_bytes(at(RAX, offsetof(ShadowStack, innermost)), in_register(RDX), 8);
    move(true, RSP, state_at(&native.host_stack));
    move(true, RAX, at(RCX, offsetof(AccessCall, callback)));
    move(true, RDI, at(RCX, offsetof(AccessCall, context)));
    move(true, RSI, state_at(native.arguments));
    move(false, RDX, at(RCX, offsetof(AccessCall, size)));
    move(false, RCX, at(RCX, offsetof(AccessCall, access)));
    encode1(CALL_INDIRECT, in_register(RAX));
    move(true, RAX, state_at(&native.shadow_stack));
    move(true, RAX, at(RAX, offsetof(ShadowStack, low)));
    transfer(RAX, &native.low, 8, true);
    transfer(RSP, &native.innermost, 8, false);
    transfer_pinned(PRESERVED_PINNED, false);
    put8(BYTE_RET);
}

static void transfer_two_scratch(bool saving)
{
    transfer(RAX, &native.scratch[RAX], 8, saving);
    transfer(RCX, &native.scratch[RCX], 8, saving);
}

/*
 * Most often all four flags have the tag of one 32-bit comparison. This then repeats it and returns
 * by way of `finish`, and otherwise runs on. Either way it changes only the host's flags.
 */
static void emit_usual_tag(void (*finish)(void))
{
    uint8_t *unusual[3];
    transfer_two_scratch(true);
    move(false, RAX, state_at(native.flags));
    encode(RORX, RCX, in_register(RAX));
    put8(8);
    alu(ALU_CMP, false, in_register(RAX), in_register(RCX));
    unusual[0] = jump_if(IF_NOT_EQUAL, NULL);
    encode1(TEST_IMMEDIATE8, in_register(RAX));
    put8((1 << TAG_OPERAND_SHIFT) - 1);
    unusual[1] = jump_if(IF_NOT_EQUAL, NULL);
    encode1(SHR_IMMEDIATE, in_register(RAX));
    put8(24 + TAG_OPERAND_SHIFT);
    alu(ALU_SUB, false, in_register(RAX), immediate(1));
    unusual[2] = jump_if(IF_BELOW, NULL);
    alu(ALU_CMP, false, in_register(RAX), immediate(TAG_CONSTANTS));
    encode(CMOV | IF_EQUAL, RAX, state_at(&native.flag_operands[1]));
    alu(ALU_CMP, false, state_at(&native.flag_operands[0]), in_register(RAX));
    finish();
    transfer_two_scratch(false);
    put8(BYTE_RET);
    for (size_t i = 0; i < COUNT_OF(unusual); i++)
        patch_jump(unusual[i], code);
    transfer_two_scratch(false);
}

static void store_host_flags(void)
{
    static const unsigned conditions[FLAG_COUNT] = {IF_OVERFLOW, IF_NOT_BELOW, IF_EQUAL, IF_SIGN};
    for (Flag flag = 0; flag < FLAG_COUNT; flag++)
        encode1(SETCC | conditions[flag], state_at(&native.flags[flag]));
}

static void turn_borrow_into_carry(void)
{
    put8(BYTE_CMC);
}

static void emit_tag_resolver(void)
{
    buffer.thunks.resolve_tags = code;
    emit_usual_tag(store_host_flags);
    transfer_pinned(PRESERVED_PINNED, true);
    transfer_scratch(true);
    move(true, RSP, state_at(&native.host_stack));
    move(true, RAX, immediate((intptr_t)flag_op_resolve_tags));
    encode1(CALL_INDIRECT, in_register(RAX));
    transfer_scratch(false);
    transfer_pinned(PRESERVED_PINNED, false);
    put8(BYTE_RET);
}

static void emit_flag_loader(void)
{
    const int32_t for_sahf = 0xc101; /* V in AL; and C, Z and N where AH has them */
    buffer.thunks.load_flags = code;
    emit_usual_tag(turn_borrow_into_carry);
    call(buffer.thunks.resolve_tags);
    move(false, RAX, state_at(native.flags));
    move(false, RCX, immediate(0x01010101));
    encode3(PEXT, RAX, RAX, in_register(RCX));
    move(false, RCX, immediate(for_sahf));
    encode3(PDEP, RAX, RAX, in_register(RCX));
    encode1(ADD_IMMEDIATE8, in_register(RAX));
    put8(INT8_MAX);
    put8(BYTE_SAHF);
    transfer_two_scratch(false);
    put8(BYTE_RET);
}

void emit_request(NativeRequest request, size_t index)
{
    store_bytes(state_at(&native.request), immediate((int64_t)(index << REQUEST_BITS | request)),
                4);
    call(request == REQUEST_CALLBACK      ? buffer.thunks.request_callback
         : request == REQUEST_GUARD       ? buffer.thunks.request_guard
         : request >= REQUEST_STACK_GROWS ? buffer.thunks.request_whole
                                          : buffer.thunks.request);
}

static void emit_unknown_target(void)
{
    _Static_assert(sizeof(JumpCacheEntry) == 16, "an index is doubled, and then scaled by 8");
    Operand victim = state_at(buffer.victims);
    victim.index = RCX;
    victim.shift = 3;
    buffer.thunks.unknown_target = code;
    encode(IMUL_IMMEDIATE, RCX, in_register(RAX));
    put32(VICTIM_MULTIPLIER);
    encode1(SHR_IMMEDIATE, in_register(RCX));
    put8(32 - VICTIM_BITS);
    alu(ALU_ADD, false, in_register(RCX), in_register(RCX));
    alu(ALU_CMP, true, in_register(RAX), victim);
    uint8_t *differs = jump_if(IF_NOT_EQUAL, NULL);
    victim.value += offsetof(JumpCacheEntry, entry);
    encode1(JMP_INDIRECT, victim);
    patch_jump(differs, code);
    emit_request(REQUEST_JUMP, 0);
}

void thunks_generate(void (*serve)(void), void (*serve_callback)(void), void (*serve_guard)(void))
{
    code = section_start(SECTION_THUNKS);
    emit_enter_and_leave();
    emit_helper_call();
    emit_probe_call();
    emit_tag_resolver();
    emit_flag_loader();
    buffer.thunks.request = code;
    buffer.thunks.request_from_fault = emit_request_thunk(serve, false);
    buffer.thunks.request_whole = code;
    emit_request_thunk(serve, true);
    buffer.thunks.request_callback = code;
    emit_request_thunk(serve_callback, false);
    buffer.thunks.request_guard = code;
    emit_request_thunk(serve_guard, true);
    emit_unknown_target();

    /* A return has popped a frame that has no code of its own. Put it back, and let C do it. */
    buffer.thunks.default_host_return = code;
    *code++ = BYTE_NOP; /* so that the next address serves too */
    encode(LEA | WIDE, RSP, at(RSP, -(int)sizeof(ShadowFrame)));
    move(true, RAX, at(RSP, offsetof(ShadowFrame, return_address)));
    emit_request(REQUEST_RETURN, 0);
}
