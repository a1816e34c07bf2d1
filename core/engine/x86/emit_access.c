/* Guest registers, the CPU's other state, guest memory, and calls to helpers. */
#include "core/engine/x86/emitter.h"

#include "core/engine/shared/windows.h"

enum {
    /* A 32-bit address this close to either end of memory still lands in the margin. */
    SMALL_DISPLACEMENT = 1 << 16
};

void emit_address(const Node *n, HostRegister wanted)
{
    encode(LEA | WIDE, define(n, wanted, 0), state_at((const void *)(intptr_t)n->imm));
}

void emit_get(const Node *n, HostRegister wanted)
{
    (void)wanted;
    note_next_read(n);
    bind_home(n, &native.registers[n->kind], emitter.pinned[n->kind]);
}

void emit_set(const Node *n, HostRegister wanted)
{
    (void)wanted;
    HostRegister host = emitter.pinned[n->kind];
    prepare_into(n->a, host);
    note_next_read(n);
    if (host == NO_REGISTER)
        write_home(&native.registers[n->kind], n->size, n->a, false);
    else
        write_pinned(host, n->a);
}

void emit_read(const Node *n, HostRegister wanted)
{
    (void)wanted;
    const void *home = (const void *)(intptr_t)n->imm;
    bind_home(n, home == &windows.mask ? &native.mask : home,
              home == &windows.upper_offset ? pin_register(OFFSET_PIN) : NO_REGISTER);
}

void emit_write(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare(n->a);
    write_home((const void *)(intptr_t)n->imm, n->size, n->a, n->kind == WRITE_LOW_HALF);
}

static Operand use_address(const Node *n)
{
    /* Only a static variable of ours has a fixed host address. */
    const bool is_static = n->kind == HOST_MEMORY && !n->a;
    bool stays_near = n->a && !n->b && node(n->a)->ones <= UINT32_MAX &&
                      (uint64_t)(n->imm + SMALL_DISPLACEMENT) < (uint64_t)2 * SMALL_DISPLACEMENT;
    Operand address = is_static ? state_at((const void *)(intptr_t)n->imm)
                                : at(n->a ? use_register(n->a) : NO_REGISTER, n->imm);
    if (n->b) {
        address.index = use_register(n->b);
        address.shift = n->shift;
    }
    address.address32 = !n->wide && !stays_near;
    address.through_gs = buffer.through_gs && !n->kind;
    return address;
}

void emit_load(const Node *n, HostRegister wanted)
{
    prepare(n->a);
    prepare(n->b);
    Operand address = use_address(n);
    HostRegister result =
        n->in_vector || n->size == 16 ? define_vector(n, 0) : define(n, wanted, 0);
    current_safepoint();
    if (n->is_signed)
        encode(sign_extension(n->size, n->wide), result, address);
    else
        load_bytes(result, address, n->size);
}

void emit_store(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare(n->a);
    prepare(n->b);
    prepare(n->c);
    Operand value = use_to_store(n->c, n->size);
    Operand address = use_address(n);
    current_safepoint();
    store_bytes(address, value, n->size);
}

void emit_prefetch(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare(n->a);
    encode1(PREFETCH, use_address(n));
}

void emit_check(const Node *n, HostRegister wanted)
{
    (void)wanted;
    if (node(n->a)->op == IR_COMPARE) {
        prepare_condition(n->a);
        leave_if(emit_condition(n->a), REQUEST_BAILOUT);
        return;
    }
    prepare(n->a);
    const NativeRequest request =
        n->kind & CHECK_OF_WINDOW ? REQUEST_OTHER_WINDOW : REQUEST_BAILOUT;
    const HostRegister value = use_register(n->a);
    if (!(n->kind & CHECK_FOR_MISSING_BITS) || !(n->imm & (n->imm - 1))) {
        emit_test_bits(in_register(value), (uint64_t)n->imm);
        leave_if(n->kind & CHECK_FOR_MISSING_BITS ? IF_EQUAL : IF_NOT_EQUAL, request);
        return;
    }
    const HostRegister missing = temporary();
    flags_clobber();
    encode3(ANDN | WIDE, missing, value, place_of_bits((uint64_t)n->imm));
    leave_if(IF_NOT_EQUAL, request);
}

void emit_argument(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare(n->a);
    store_bytes(state_at(&native.arguments[n->kind]), use_to_store(n->a, 8), 8);
}

void emit_call(const Node *n, HostRegister wanted)
{
    (void)wanted;
    flags_clobber();
    save_values();
    if (is_near_state(n->imm))
        encode(LEA | WIDE, RAX, state_at((const void *)(intptr_t)n->imm));
    else
        move(true, RAX, immediate(n->imm));
    call(buffer.thunks.call_helper);
    if (n->uses && !n->wide)
        load_bytes(RAX, in_register(RAX), 4);
    define_in(n, RAX);
}
