/*
 * The register allocator. Guest state is written home as soon as it changes, so a scratch register
 * is only ever a value of the current instruction, or a copy that can be forgotten.
 */
#include "core/engine/x86/emitter.h"

#include <string.h>

#define SCRATCH_INTEGERS emitter.scratch
#define SCRATCH_VECTORS (0xffffU << XMM0)
#define SCRATCH (SCRATCH_INTEGERS | SCRATCH_VECTORS)

#define FOR_EACH_REGISTER(host, set)                                                               \
    for (uint32_t left_ = (set); left_ && ((host) = __builtin_ctz(left_), 1); left_ &= left_ - 1)

typedef struct Value {
    const uint8_t *home; /* or NULL */
    uint8_t home_size;
    HostRegister host : 8;
    bool computed;
} Value;

static struct {
    Value values[MAX_NODES];
    Ref holder[HOST_REGISTERS];
    Copies copies;
    Ref next_reads[GUEST_REGISTERS];
    unsigned last_used[HOST_REGISTERS], clock;
    uint32_t locked;
    uint64_t used_slots;
    uint64_t spent_slots; /* an operand may still name these until the registers are unlocked */
} state;

void allocator_start(void)
{
    for (Ref i = 0; i < ir.count; i++)
        state.values[i] = (Value){.host = NO_REGISTER};
    memset(state.holder, 0, sizeof state.holder);
    state.copies.registers = 0;
    state.locked = 0;
    state.used_slots = engine.debugging & DEBUG_NO_SPILLS ? UINT64_MAX : 0;
    state.spent_slots = 0;
}

Copies *current_copies(void)
{
    return &state.copies;
}

void unlock_registers(void)
{
    state.used_slots &= ~state.spent_slots;
    state.spent_slots = 0;
    state.locked = 0;
}

void prepare_into(Ref value, HostRegister wanted)
{
    const Node *n = node(value);
    if (!is_pure(n) || n->op <= IR_CONSTANT || n->op == IR_VECTOR_CONSTANT ||
        state.values[value].computed)
        return;
    state.values[value].computed = true;
    emit_node(n, wanted);
}

bool is_computed(Ref value)
{
    return state.values[value].computed;
}

bool is_in(Ref value, HostRegister host)
{
    return host != NO_REGISTER && state.values[value].host == host;
}

bool can_absorb(Ref value)
{
    return is_pure(node(value)) && node(value)->uses == 1 && !state.values[value].computed;
}

/* How many of a value's low bytes can be other than zero. */
static unsigned value_size(Ref value)
{
    const Node *n = node(value);
    if (n->size == 16)
        return 16;
    return n->ones <= UINT32_MAX ? 4 : 8;
}

static void hold(HostRegister host, Ref value)
{
    Value *v = &state.values[value];
    if (v->host != NO_REGISTER)
        state.holder[v->host] = 0;
    v->host = host;
    state.holder[host] = value;
}

static void let_go(Ref value)
{
    Value *v = &state.values[value];
    if (v->host != NO_REGISTER)
        state.holder[v->host] = 0;
    v->host = NO_REGISTER;
}

static bool is_spilled(const Value *v)
{
    return (uintptr_t)v->home - (uintptr_t)native.spills < sizeof native.spills;
}

static void release_home(Value *v)
{
    if (is_spilled(v))
        state.spent_slots |= (uint64_t)1 << ((const VectorConstant *)v->home - native.spills);
    v->home = NULL;
}

static void spill(Ref value)
{
    Value *v = &state.values[value];
    if (!v->home) {
        if (state.used_slots == UINT64_MAX)
            give_up_block();
        int slot = __builtin_ctzll(~state.used_slots);
        state.used_slots |= (uint64_t)1 << slot;
        v->home = (const uint8_t *)&native.spills[slot];
        v->home_size = value_size(value) == 16 ? 16 : 8;
        store_bytes(state_at(v->home), in_register(v->host), v->home_size);
    }
    let_go(value);
}

static HostRegister lock(HostRegister host)
{
    state.locked |= 1U << host;
    state.last_used[host] = ++state.clock;
    return host;
}

void claim(HostRegister host)
{
    if (state.holder[host])
        spill(state.holder[host]);
    state.copies.registers &= ~(1U << host);
    lock(host);
}

void note_next_read(const Node *n)
{
    state.next_reads[n->kind] = n->next_read;
}

/*
 * How much an integer register's copy is worth keeping: more if it is read sooner, and 0 if never.
 */
static unsigned worth_of_copy(HostRegister host)
{
    const size_t number =
        ((uintptr_t)state.copies.in[host].home - (uintptr_t)native.registers) / sizeof(uint64_t);
    if (!(state.copies.registers >> host & 1))
        return 0;
    if (number < GUEST_REGISTERS)
        return state.next_reads[number] ? MAX_NODES - state.next_reads[number] : 0;
    return emitter.root->tested ? MAX_NODES : 0; /* most likely a flag */
}

/* An empty one if there is any, then one with only a copy, then one that must be given up. */
static HostRegister take(uint32_t candidates)
{
    HostRegister best = NO_REGISTER;
    uint64_t best_cost = UINT64_MAX;
    HostRegister host;
    FOR_EACH_REGISTER(host, candidates)
    {
        Ref holder = state.holder[host];
        uint64_t rank =
            holder ? 2 + !state.values[holder].home : state.copies.registers >> host & 1;
        uint64_t worth = rank == 1 && host < XMM0 ? worth_of_copy(host) : 0;
        uint64_t cost = rank << 56 | worth << 32 | state.last_used[host];
        if (cost < best_cost) {
            best = host;
            best_cost = cost;
        }
        if (rank == 0)
            break;
    }
    if (best == NO_REGISTER)
        give_up_block();
    claim(best);
    return best;
}

HostRegister temporary(void)
{
    return take(SCRATCH_INTEGERS & ~state.locked);
}

HostRegister temporary_beside(HostRegister kept)
{
    unlock_registers();
    lock(kept);
    return temporary();
}

HostRegister temporary_vector(void)
{
    return take(SCRATCH_VECTORS & ~state.locked);
}

static void note_copy(HostRegister host, const uint8_t *home, unsigned size, unsigned width)
{
    if (!(SCRATCH >> host & 1))
        return;
    state.copies.in[host] = (Copy){home, (uint8_t)size, (uint8_t)width};
    state.copies.registers |= 1U << host;
}

HostRegister spare_for_copy(const uint8_t *home)
{
    uint32_t free = 0;
    HostRegister host;
    FOR_EACH_REGISTER(host, SCRATCH_INTEGERS & ~state.locked)
    {
        free |= (uint32_t)!state.holder[host] << host;
    }
    if (!free)
        return NO_REGISTER;
    const uint32_t locked = state.locked;
    host = take(free);
    state.locked = locked;
    note_copy(host, home, 1, 8);
    return host;
}

Operand place_of_byte(const uint8_t *home)
{
    HostRegister host;
    FOR_EACH_REGISTER(host, SCRATCH_INTEGERS & state.copies.registers)
    {
        if (state.copies.in[host].home == home)
            return in_register(lock(host));
    }
    return state_at(home);
}

HostRegister load_guest_register(unsigned number)
{
    const uint8_t *home = (const uint8_t *)&native.registers[number];
    unsigned size = engine_is_64_bit() ? 8 : 4;
    HostRegister host = emitter.pinned[number];
    if (host != NO_REGISTER)
        return host;
    FOR_EACH_REGISTER(host, SCRATCH_INTEGERS & state.copies.registers)
    {
        if (state.copies.in[host].home == home && state.copies.in[host].size >= size)
            return lock(host);
    }
    host = temporary();
    load_bytes(host, state_at(home), size);
    note_copy(host, home, size, size);
    return host;
}

/* Puts a value in a register that still has a copy of its home, if there is one. */
static void adopt_copy(Ref value, uint32_t candidates)
{
    const Value *v = &state.values[value];
    HostRegister host;
    if (v->host != NO_REGISTER || !v->home)
        return;
    FOR_EACH_REGISTER(host, candidates & state.copies.registers)
    {
        const Copy *copy = &state.copies.in[host];
        if (copy->home == v->home && copy->size >= v->home_size && copy->width <= v->home_size &&
            !state.holder[host]) {
            hold(host, value);
            return;
        }
    }
}

static Operand consume(Ref value, Operand operand)
{
    if (operand.kind == IN_REGISTER)
        lock(operand.base);
    if (--node(value)->uses == 0) {
        let_go(value);
        release_home(&state.values[value]);
    }
    return operand;
}

void skip_use(Ref value)
{
    consume(value, immediate(0));
}

static Operand constant_place(Ref value)
{
    const Node *n = node(value);
    return buffer_constant(n->op == IR_CONSTANT ? (VectorConstant){(uint64_t)n->imm, 0}
                                                : ir.vector_constants[n->imm]);
}

static void load_constant(HostRegister host, Ref value)
{
    const Node *n = node(value);
    if (host < XMM0)
        move(true, host,
             immediate(n->op == IR_CONSTANT ? n->imm : (int64_t)ir.vector_constants[n->imm].low));
    else if (n->op == IR_CONSTANT && n->imm == 0)
        encode3(VPXOR, host, host, in_register(host));
    else
        load_bytes(host, constant_place(value), 16);
}

static bool is_any_constant(Ref value)
{
    return is_constant(value) || node(value)->op == IR_VECTOR_CONSTANT;
}

/* Brings a value into a register of one kind, without using it up. */
static HostRegister bring(Ref value, bool vector)
{
    Value *v = &state.values[value];
    uint32_t kind = vector ? SCRATCH_VECTORS : SCRATCH_INTEGERS;
    adopt_copy(value, kind);
    if (v->host != NO_REGISTER && (v->host >= XMM0) == vector)
        return lock(v->host);
    if (vector && v->host == NO_REGISTER && v->home && v->home_size < 4)
        bring(value, false);

    HostRegister from = v->host;
    HostRegister host = take(kind & ~state.locked);
    if (is_any_constant(value)) {
        load_constant(host, value);
        return host;
    }
    if (from != NO_REGISTER) {
        load_bytes(host, in_register(from), (unsigned)min_u64(value_size(value), 8));
        /* The vector may be larger than what was taken from it, so it stays where it is. */
        return host;
    }
    unsigned size = vector ? v->home_size : (unsigned)min_u64(v->home_size, 8);
    load_bytes(host, state_at(v->home), size);
    if (size == v->home_size) {
        hold(host, value);
        if (!is_spilled(v))
            note_copy(host, v->home, size, size);
    }
    return host;
}

HostRegister use_register(Ref value)
{
    return consume(value, in_register(bring(value, false))).base;
}

HostRegister use_vector(Ref value)
{
    return consume(value, in_register(bring(value, true))).base;
}

Operand use_place(Ref value, bool wide)
{
    const Value *v = &state.values[value];
    adopt_copy(value, SCRATCH_INTEGERS);
    bool in_integer = v->host != NO_REGISTER && v->host < XMM0;
    if (!in_integer && v->home && v->home_size >= (wide ? 8 : 4))
        return consume(value, state_at(v->home));
    return in_register(use_register(value));
}

Operand use(Ref value, bool wide)
{
    const Node *n = node(value);
    if (is_constant(value) && (!wide || n->imm == (int32_t)n->imm))
        return consume(value, immediate((int32_t)n->imm));
    return use_place(value, wide);
}

Operand use_vector_place(Ref value, unsigned size)
{
    const Value *v = &state.values[value];
    adopt_copy(value, SCRATCH_VECTORS);
    if (is_any_constant(value))
        return consume(value, constant_place(value));
    if (v->host < XMM0 && v->home && v->home_size >= size)
        return consume(value, state_at(v->home));
    return in_register(use_vector(value));
}

Operand use_to_store(Ref value, unsigned size)
{
    const Node *n = node(value);
    const Value *v = &state.values[value];
    if (size <= 8 && is_constant(value) && (size < 8 || n->imm == (int32_t)n->imm))
        return consume(value, immediate((int32_t)n->imm));
    adopt_copy(value, size >= 4 ? SCRATCH : SCRATCH_INTEGERS);
    bool vector = size == 16 || (size >= 4 && v->host >= XMM0);
    /* A vector register's lanes are most likely wanted as vectors again. */
    vector |= size >= 4 && v->host == NO_REGISTER && n->op == IR_READ && n->size >= 4;
    return in_register(vector ? use_vector(value) : use_register(value));
}

void define_in(const Node *n, HostRegister host)
{
    state.copies.registers &= ~(1U << host);
    lock(host);
    if (n->uses)
        hold(host, ref_of(n));
}

static HostRegister define_among(const Node *n, uint32_t kind, uint32_t avoid)
{
    uint32_t candidates = 0;
    HostRegister host;
    FOR_EACH_REGISTER(host, kind & ~avoid)
    {
        if (!state.holder[host] || !(state.locked >> host & 1))
            candidates |= 1U << host;
    }
    /* If every register holds an operand that is needed again, one is copied out first. */
    host = take(candidates ?: kind & ~avoid);
    define_in(n, host);
    return host;
}

static bool is_free(HostRegister host, uint32_t avoid)
{
    return host != NO_REGISTER && !state.holder[host] && !(avoid >> host & 1);
}

HostRegister define(const Node *n, HostRegister wanted, uint32_t avoid)
{
    if (!is_free(wanted, avoid))
        return define_among(n, SCRATCH_INTEGERS, avoid);
    define_in(n, wanted);
    return wanted;
}

HostRegister define_vector(const Node *n, uint32_t avoid)
{
    return define_among(n, SCRATCH_VECTORS, avoid);
}

HostRegister define_from(const Node *n, HostRegister wanted, Operand first, uint32_t avoid)
{
    if (first.kind == IN_REGISTER)
        avoid &= ~registers_of(first);
    if (!is_free(wanted, avoid) && first.kind == IN_REGISTER && (SCRATCH & registers_of(first)) &&
        (first.base >= XMM0 || !worth_of_copy(first.base)))
        wanted = first.base;
    HostRegister host = define(n, wanted, avoid);
    move(n->wide, host, first);
    return host;
}

void bind_home(const Node *n, const void *home, HostRegister host)
{
    if (host != NO_REGISTER)
        hold(host, ref_of(n));
    else
        state.values[ref_of(n)] = (Value){home, n->size, NO_REGISTER, true};
    /* Or the copy could be given up between here and its use. */
    if (n->op == IR_GET && n->uses)
        adopt_copy(ref_of(n), SCRATCH_INTEGERS);
}

static bool overlap(const uint8_t *a, unsigned a_size, const uint8_t *b, unsigned b_size)
{
    return (uintptr_t)a < (uintptr_t)b + b_size && (uintptr_t)b < (uintptr_t)a + a_size;
}

void forget_copies(const void *home, unsigned size)
{
    HostRegister host;
    FOR_EACH_REGISTER(host, state.copies.registers)
    {
        if (overlap(state.copies.in[host].home, state.copies.in[host].size, home, size))
            state.copies.registers &= ~(1U << host);
    }
}

/* Values of this instruction that were read from here, and are still needed, must move out. */
static void vacate(const uint8_t *start, unsigned size)
{
    for (Ref value = emitter.first_node; value < ref_of(emitter.root); value++) {
        Value *v = &state.values[value];
        if (!v->home || is_spilled(v) || (start && !overlap(v->home, v->home_size, start, size)))
            continue;
        uint32_t locked = state.locked;
        if (v->host == NO_REGISTER)
            bring(value, v->home_size == 16 || (node(value)->op == IR_READ && v->home_size >= 4));
        state.locked = locked;
        release_home(v);
    }
}

void write_home(const void *home, unsigned size, Ref value, bool low_half_only)
{
    unsigned width = value_size(value);
    Operand from = use_to_store(value, size);
    if (low_half_only) {
        HostRegister low = temporary_vector();
        load_bytes(low, from, width = 8);
        from = in_register(low);
    }
    vacate(home, size);
    store_bytes(state_at(home), from, size);
    forget_copies(home, size);
    if (from.kind == IN_REGISTER)
        note_copy(from.base, home, size, width);
}

void write_pinned(HostRegister host, Ref value)
{
    const Value *v = &state.values[value];
    if (v->host == host) {
        consume(value, in_register(host));
        return;
    }
    Ref old = state.holder[host];
    if (old) {
        if (v->host != NO_REGISTER)
            lock(v->host);
        HostRegister copy = temporary();
        move(true, copy, in_register(host));
        hold(copy, old);
    }
    adopt_copy(value, SCRATCH);
    if (is_any_constant(value))
        load_constant(host, value);
    else if (v->host != NO_REGISTER)
        load_bytes(host, in_register(v->host), (unsigned)min_u64(value_size(value), 8));
    else
        load_bytes(host, state_at(v->home), (unsigned)min_u64(v->home_size, 8));
    skip_use(value);
}

void save_values(void)
{
    HostRegister host;
    vacate(NULL, 0);
    FOR_EACH_REGISTER(host, SCRATCH)
    {
        if (state.holder[host])
            spill(state.holder[host]);
    }
    state.copies.registers = 0;
}
