/*
 * Accesses to the CPU's state and to guest memory.
 *
 * A guest access is one host instruction. A 32-bit address cannot leave the reserved range. A
 * 64-bit one is a base that has been tested in this block (addresses.c), plus terms that the
 * margin can absorb.
 */
#include "core/engine/lift/lifter.h"

#include "core/engine/shared/watches.h"
#include "core/memory/direct.h"

static bool is_vector_register(const void *field)
{
    return (uintptr_t)field - (uintptr_t)unicorn.env->vfp.zregs < sizeof unicorn.env->vfp.zregs;
}

static uint32_t vector_register_bit(const void *field)
{
    size_t offset = (uintptr_t)field - (uintptr_t)unicorn.env->vfp.zregs;
    return is_vector_register(field) ? 1U << offset / sizeof(ARMVectorReg) : 0;
}

Ref read_state(const void *field, unsigned size)
{
    /* The host stalls on a read that spans two recent writes. */
    if (size == 16 && (lifter.written_in_parts & vector_register_bit(field))) {
        Ref low = read_state(field, 8);
        return vector_join_halves(low, read_state((const uint8_t *)field + 8, 8));
    }
    return ir_add((Node){IR_READ, .size = (uint8_t)size, .wide = true, .imm = (intptr_t)field,
                         .ones = size_mask(size)});
}

/* The latest node before `after` in this instruction that is neither pure nor of kind `skipped`. */
static Node *effect_before(const Node *after, IrOp skipped)
{
    Node *n = node((Ref)(after - ir.nodes - 1));
    while (is_pure(n) || n->op == skipped)
        n--;
    return n;
}

/* Whether `other` is the same kind of access, this many bytes further on. */
static bool is_access_at(const Node *access, const Node *other, int64_t distance)
{
    return access->op == other->op && access->size == other->size && access->a == other->a &&
           access->b == other->b && access->shift == other->shift &&
           access->imm + distance == other->imm;
}

static bool is_upper_half(const Node *low, const Node *high)
{
    return low->size == 8 && is_access_at(low, high, 8);
}

static bool has_one_user(Ref value)
{
    unsigned users = 0;
    for (const Node *n = node(value); n < node(ir.count); n++)
        users += (n->a == value) + (n->b == value) + (n->c == value);
    return users == 1;
}

/*
 * TCG moves a vector as two halves. A whole read of what was written in halves stalls the host,
 * so the second half joins the first. True if it has.
 */
static bool join_write(const void *field, Ref value)
{
    Node *low = effect_before(node(ir.count), IR_LOAD);
    if (low->op != IR_WRITE || low->size != 8 || low->imm + 8 != (intptr_t)field)
        return false;
    Node *low_value = node(low->a);
    if (node(value)->op == IR_LOAD && is_upper_half(low_value, node(value)) &&
        has_one_user(low->a)) {
        low_value->size = 16;
        node(value)->op = IR_NOTHING;
    } else if (!is_constant(value) || node(value)->imm != 0 || !engine_is_64_bit()) {
        return false;
    } else if (low_value->size > 8) {
        low->kind = WRITE_LOW_HALF;
    }
    low->size = 16;
    return true;
}

void write_state(const void *field, unsigned size, Ref value)
{
    if (is_vector_register(field)) {
        Node *n = node(value);
        n->in_vector |= n->op == IR_LOAD && n->size >= 4 && size >= 4 && !n->is_signed;
        bool joined = size == 8 && join_write(field, value);
        lifter.written_in_parts &= ~vector_register_bit(field);
        if (joined)
            return;
        lifter.written_in_parts |= size < 16 ? vector_register_bit(field) : 0;
    }
    ir_add((Node){IR_WRITE, .size = (uint8_t)size, .a = value, .imm = (intptr_t)field});
}

static void check_alignment(Ref address, Node *access, uint64_t mask)
{
    uint64_t rest = node(access->b)->ones << access->shift | (uint64_t)access->imm;
    if (!(rest & mask)) {
        if (access->a)
            check_bits(access->a, mask);
        return;
    }
    check_bits(address, mask);
    *access = (Node){.a = address, .wide = access->wide};
}

static bool is_small_index(const Node *access)
{
    const Node *index = node(access->b);
    return !access->b || index->ones <= UINT32_MAX || index->op == IR_EXTEND;
}

static unsigned host_size_for(unsigned bytes)
{
    return bytes > 4 ? 8 : bytes > 2 ? 4 : bytes;
}

/* A rotation also picks the table, by the address's misalignment. A shift picks the first. */
static void set_marks(IrOp op, Ref address, unsigned count)
{
    const Ref index =
        ir_with_constant(op, false, ir_low_half(address), __builtin_ctz(BYTES_PER_WRITE_MARK));
    for (unsigned offset = 0; offset < count; offset += 8)
        ir_add((Node){IR_STORE, HOST_MEMORY, (uint8_t)host_size_for(count - offset), .wide = true,
                      .a = ir_constant((uintptr_t)engine.write_marks), .b = index,
                      .c = ir_constant(UINT64_MAX), .imm = offset});
}

static void mark_write(Ref address, unsigned size)
{
    if (size >= BYTES_PER_WRITE_MARK) {
        set_marks(IR_ROTATE_RIGHT, address,
                  align_up(size, BYTES_PER_WRITE_MARK) / BYTES_PER_WRITE_MARK);
        return;
    }
    set_marks(IR_SHIFT_RIGHT, address, 1);
    if (size > 1) /* it may not be aligned */
        set_marks(IR_SHIFT_RIGHT, ir_sum(engine_is_64_bit(), address, ir_constant(size - 1)), 1);
}

/* Leaves to the portable path if the filter has a mark on any of the bytes. */
static void check_watch(Access access, Ref address, unsigned size)
{
    const uint64_t each_byte = 0x0101010101010101;
    check_poison(address, size);
    if (engine.write_marks && access == ACCESS_WRITE)
        mark_write(address, size);
    if (!(watched_accesses() & access))
        return;
    Ref filter = ir_constant((uintptr_t)watch_filter());
    Ref index = ir_with_constant(IR_AND, true, address, WATCH_FILTER_SIZE - 1);
    for (unsigned offset = 0; offset < size; offset += 8) {
        unsigned part = host_size_for(size - offset);
        Ref marks = ir_add((Node){IR_LOAD, HOST_MEMORY, (uint8_t)part, .wide = true, .a = filter,
                                  .b = index, .imm = offset, .ones = size_mask(part)});
        check_bits(marks, each_byte * access & size_mask(part));
    }
}

/* The two halves of a vector share their base, so that it is checked once and they can join. */
static Node with_one_base(Ref address, Node access)
{
    for (Ref earlier = lifter.first_node; earlier < address; earlier++) {
        const Node *n = node(earlier);
        if (n->op == IR_SUM && n->wide && n->a == access.a && n->b == access.b &&
            n->shift == access.shift && !n->imm && earlier == lifter.checked_base.base)
            return (Node){.a = earlier, .imm = access.imm, .wide = true};
    }
    return (Node){.a = address, .wide = true};
}

static Node guest_access(IrOp op, Ref address, unsigned size, unsigned alignment)
{
    const Node *sum = node(address);
    Node access = {.a = address, .wide = engine_is_64_bit()};
    if (sum->op == IR_SUM && sum->wide == access.wide)
        access = (Node){
            .a = sum->a, .b = sum->b, .shift = sum->shift, .imm = sum->imm, .wide = sum->wide};
    else if (is_constant(address) && (uint64_t)sum->imm <= (access.wide ? INT32_MAX : UINT32_MAX))
        access = (Node){.imm = (int32_t)sum->imm, .wide = access.wide};

    if (access.wide && !is_small_index(&access))
        access = with_one_base(address, access);
    check_alignment(address, &access, alignment - 1);
    lifter.sp_was_used |=
        access.a && !access.b && access.a == lifter.registers[guest_sp_register()];
    if (access.wide && access.a)
        reach_host_memory(&access);
    access.op = op;
    access.size = (uint8_t)size;
    return access;
}

/* A literal that lies beside the code, in memory that only a change of mapping could alter. */
static bool read_literal(GuestAddr address, MemOp memop, uint64_t *value)
{
    GuestMemory *memory = engine.config.memory;
    GuestAddr page = align_down(key_pc(lifter.instruction->key), GUEST_PAGE_SIZE);
    unsigned size = memop_size(memop);
    *value = 0;
    return !lifter.block->compared && !(watched_accesses() & ACCESS_READ) &&
           align_down(address, GUEST_PAGE_SIZE) == page && address % size == 0 &&
           !(memop & MO_SIGN) && lifter.instruction->loads == 1 &&
           !mem_accessible(memory, address, 1, ACCESS_WRITE) &&
           mem_peek(memory, address, value, size);
}

static Ref load_guest(Ref address, MemOp memop)
{
    uint64_t literal = 0;
    if (is_constant(address) && read_literal((GuestAddr)node(address)->imm, memop, &literal))
        return ir_constant(literal);
    /* Once a register has changed, it is too late to leave. */
    if (lifter.loads == 0)
        check_watch(ACCESS_READ, address, lifter.instruction->loads * memop_size(memop));
    Node load = guest_access(IR_LOAD, address, memop_size(memop), memop_alignment(memop));
    load.is_signed = memop & MO_SIGN;
    load.ones = load.is_signed ? width_mask(load.wide) : size_mask(load.size);
    /* Loading the last word first leaves no way to fault once a register has changed. */
    if (lifter.loads++ == 0 && lifter.instruction->form == FORM_MULTIPLE &&
        lifter.instruction->loads > 1) {
        Node last = load;
        last.imm = (int32_t)(last.imm + (int64_t)4 * (lifter.instruction->loads - 1));
        lifter.last_word = ir_add(last);
    }
    if (lifter.last_word && load.size == 4 && is_access_at(node(lifter.last_word), &load, 0))
        return lifter.last_word;
    lifter.sources[ir.count] = address;
    return ir_add(load);
}

static void store_guest(Ref address, MemOp memop, Ref value)
{
    /* An instruction's stores rise from its first without a gap, but for NEON's. */
    if (lifter.instruction->form == FORM_VECTOR)
        check_watch(ACCESS_WRITE, address, memop_size(memop));
    else if (lifter.stores++ == 0)
        check_watch(ACCESS_WRITE, address, lifter.instruction->stores * memop_size(memop));
    Node store = guest_access(IR_STORE, address, memop_size(memop), memop_alignment(memop));
    Node *low = effect_before(node(ir.count), IR_READ);
    if (is_upper_half(low, &store) && node(value)->op == IR_READ &&
        is_upper_half(node(low->c), node(value)) && has_one_user(low->c)) {
        low->size = node(low->c)->size = 16;
        return;
    }
    store.c = store.size <= 4 ? ir_ignoring_high_half(value) : value;
    ir_add(store);
}

Ref load_vector(Ref address, unsigned size, unsigned alignment)
{
    check_watch(ACCESS_READ, address, size);
    Node load = guest_access(IR_LOAD, address, size, alignment);
    load.in_vector = true;
    load.ones = UINT64_MAX;
    lifter.sources[ir.count] = address;
    return ir_add(load);
}

void store_vector(Ref address, unsigned size, unsigned alignment, Ref value)
{
    check_watch(ACCESS_WRITE, address, size);
    Node store = guest_access(IR_STORE, address, size, alignment);
    store.c = value;
    ir_add(store);
}

typedef struct StateOp {
    uint8_t size;
    bool writes, is_signed, wide;
} StateOp;

static const StateOp state_ops[NB_OPS] = {
    [INDEX_op_ld8u_i32] = {.size = 1},
    [INDEX_op_ld8u_i64] = {.size = 1},
    [INDEX_op_ld16u_i32] = {.size = 2},
    [INDEX_op_ld16u_i64] = {.size = 2},
    [INDEX_op_ld_i32] = {.size = 4},
    [INDEX_op_ld32u_i64] = {.size = 4},
    [INDEX_op_ld_i64] = {.size = 8},
    [INDEX_op_ld8s_i32] = {1, .is_signed = true},
    [INDEX_op_ld16s_i32] = {2, .is_signed = true},
    [INDEX_op_ld8s_i64] = {1, .is_signed = true, .wide = true},
    [INDEX_op_ld16s_i64] = {2, .is_signed = true, .wide = true},
    [INDEX_op_ld32s_i64] = {4, .is_signed = true, .wide = true},
    [INDEX_op_st8_i32] = {1, .writes = true},
    [INDEX_op_st8_i64] = {1, .writes = true},
    [INDEX_op_st16_i32] = {2, .writes = true},
    [INDEX_op_st16_i64] = {2, .writes = true},
    [INDEX_op_st_i32] = {4, .writes = true},
    [INDEX_op_st32_i64] = {4, .writes = true},
    [INDEX_op_st_i64] = {8, .writes = true},
};

bool is_in_cpu(Ref address)
{
    return is_constant(address) &&
           (uintptr_t)node(address)->imm - (uintptr_t)unicorn.cpu < sizeof *unicorn.cpu;
}

/* What probes keep outside the CPU: a fuzzer's map, or shadow memory. */
static void lift_host_access(const TCGOp *op, const StateOp *row)
{
    Ref address = ir_sum(true, value_of(op->args[1]), ir_constant(op->args[2]));
    const Node *sum = node(address);
    Node access = {.a = address};
    if (sum->op == IR_SUM && sum->wide)
        access = (Node){.a = sum->a, .b = sum->b, .shift = sum->shift, .imm = sum->imm};
    else if (is_constant(address) && is_near_state(sum->imm))
        access = (Node){.imm = sum->imm}; /* a static variable */
    access.op = row->writes ? IR_STORE : IR_LOAD;
    access.kind = HOST_MEMORY;
    ir.can_be_saved = false;
    access.size = row->size;
    access.wide = true;
    access.c = row->writes ? value_of(op->args[0]) : 0;
    access.ones = size_mask(row->size);
    Ref value = ir_add(access);
    if (!row->writes)
        assign(op->args[0], value);
}

const void *state_field(const TCGOp *op)
{
    Ref base = value_of(op->args[1]);
    if (!is_in_cpu(base))
        lift_refuse();
    return (const uint8_t *)(intptr_t)node(base)->imm + (intptr_t)op->args[2];
}

static void lift_state_write(const void *field, unsigned size, Ref value)
{
    if (field == &unicorn.env->thumb)
        lifter.thumb = value;
    else if (field == &unicorn.env->condexec_bits)
        lifter.it_state = (uint8_t)node(value)->imm;
    else
        write_state(field, size, value);
}

bool lift_state_op(const TCGOp *op)
{
    const StateOp *row = &state_ops[op->opc];
    if (op_loads(op)) {
        Ref value = load_guest(value_of(op->args[1]), get_memop((TCGMemOpIdx)op->args[2]));
        assign(op->args[0], op->opc == INDEX_op_qemu_ld_i32 ? ir_low_half(value) : value);
    } else if (op_stores(op)) {
        Ref value = value_of(op->args[0]);
        store_guest(value_of(op->args[1]), get_memop((TCGMemOpIdx)op->args[2]), value);
    } else if (row->size && !is_in_cpu(value_of(op->args[1]))) {
        lift_host_access(op, row);
    } else if (row->writes) {
        lift_state_write(state_field(op), row->size, value_of(op->args[0]));
    } else if (row->size) {
        Ref value = read_state(state_field(op), row->size);
        assign(op->args[0], row->is_signed ? ir_extend(row->wide, value, row->size) : value);
    } else {
        return false;
    }
    return true;
}
