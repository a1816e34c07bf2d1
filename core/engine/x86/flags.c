/*
 * Where the guest's flags are. They stay in the host's, as constants or as a flag operation for as
 * long as they can, and go home only when the block ends or nothing else has them. Each safepoint
 * records where they are, so a fault finds them exact.
 */
#include "core/engine/x86/emitter.h"

#include <string.h>

static struct {
    LazyFlags lazy;
    unsigned likely_tag; /* in all four bytes, until the block changes a flag; or 0 */
    const Node *described;
    const Node *result_write; /* which completes a flag operation that is FLAG_OP_FROM_RESULT */
} flags;

static unsigned count_flags(FlagSet set)
{
    return 0x4332322132212110 >> 4 * set & 15;
}

void flags_start(unsigned likely_tag)
{
    flags.likely_tag = likely_tag;
    flags.lazy = (LazyFlags){.stored = SET_ALL};
    flags.described = flags.result_write = NULL;
}

LazyFlags *flags_lazy(void)
{
    return &flags.lazy;
}

Operand flag_home(Flag flag)
{
    return state_at(&native.flags[flag]);
}

unsigned flag_host_condition(Flag flag)
{
    static const unsigned conditions[] = {IF_OVERFLOW, IF_BELOW, IF_EQUAL, IF_SIGN};
    return conditions[flag] ^ (flag == FLAG_C && flags.lazy.borrow);
}

Operand flag_place(Flag flag)
{
    return place_of_byte(&native.flags[flag]);
}

/*
 * Reading a byte that has just been stored is slow, so one that will be read stays in a register.
 */
void flag_store(Flag flag, unsigned host_condition, bool will_be_read)
{
    HostRegister copy = will_be_read ? spare_for_copy(&native.flags[flag]) : NO_REGISTER;
    encode1(SETCC | host_condition, copy == NO_REGISTER ? flag_home(flag) : in_register(copy));
    if (copy != NO_REGISTER)
        store_bytes(flag_home(flag), in_register(copy), 1);
}

/* Stores the same or different bytes for a set of flags, in as few instructions as it can. */
static void store_bytes_of(FlagSet set, uint32_t bytes)
{
    for (Flag flag = 0; flag < FLAG_COUNT; flag++) {
        unsigned size = set == SET_ALL ? 4 : (set >> flag & 3) == 3 ? 2 : set >> flag & 1;
        if (!size)
            continue;
        store_bytes(flag_home(flag), immediate((int32_t)(bytes >> 8 * flag)), size);
        flag += size - 1;
    }
}

/* Stores flags that are constants, or in the host's, as 0 or 1. */
static void store_plainly(FlagSet wanted, FlagSet will_be_read)
{
    FlagSet missing = wanted & ~flags.lazy.stored;
    if (!missing)
        return;
    flags.lazy.stored |= missing;
    flags.lazy.resolved |= missing;
    store_bytes_of(missing & flags.lazy.constant, flags.lazy.values * 0x00204081U & 0x01010101);
    for (Flag flag = 0; flag < FLAG_COUNT; flag++) {
        if ((missing & ~flags.lazy.constant) >> flag & 1)
            flag_store(flag, flag_host_condition(flag), will_be_read >> flag & 1);
    }
}

static Operand flag_op_operand(unsigned index)
{
    const FlagOp *flag_op = &flags.lazy.flag_op;
    unsigned operand = flag_op->operands[index];
    if (operand == OPERAND_CONSTANT)
        return immediate(flag_op->constant);
    return operand == OPERAND_SAVED ? state_at(&native.flag_operands[index])
                                    : in_register(load_guest_register(operand));
}

static bool is_saved(const LazyFlags *lazy, unsigned index)
{
    return lazy->flag_op.operands[index] == OPERAND_SAVED || lazy->saved >> index & 1;
}

/* Any tag that is at home now is older than the flag operation, and so stands for no flag. */
static void save_operand(unsigned index)
{
    const FlagOp *flag_op = &flags.lazy.flag_op;
    if (is_saved(&flags.lazy, index) || fits_in_tag(flag_op, index))
        return;
    store_bytes(state_at(&native.flag_operands[index]), flag_op_operand(index),
                flag_op->kind & FLAG_OP_WIDE ? 8 : 4);
    unlock_registers();
    flags.lazy.saved |= 1 << index;
}

static void store(FlagSet wanted, FlagSet will_be_read)
{
    const FlagOp *flag_op = &flags.lazy.flag_op;
    FlagSet derived = flag_op->flags & ~flags.lazy.stored;
    FlagSet missing = derived & wanted;
    if ((missing & ~flags.lazy.in_host) || count_flags(missing) > 2) {
        save_operand(0);
        save_operand(1);
        store_bytes_of(derived, flag_op_tag(flag_op) * 0x01010101U);
        flags.lazy.stored |= derived;
    }
    store_plainly(wanted & (flags.lazy.in_host | flags.lazy.constant), will_be_read);
}

void flags_flush(void)
{
    const Node *root = emitter.root;
    store(root->live, root->op == IR_EXIT ? 0 : next_in_order(root)->tested);
}

void flags_clobber(void)
{
    store_plainly(emitter.root->live & flags.lazy.in_host &
                      ~(flags.lazy.constant | flags.lazy.flag_op.flags),
                  emitter.root->tested);
    flags.lazy.in_host = 0;
    flags.described = NULL;
}

static void forget_flag_op(void)
{
    flags.lazy.flag_op = (FlagOp){0};
    flags.lazy.saved = 0;
}

void flags_before_write(unsigned number)
{
    FlagOp *flag_op = &flags.lazy.flag_op;
    for (unsigned i = 0; i < 2 && flag_op->flags; i++) {
        if (flag_op->operands[i] != number || emitter.root == flags.result_write)
            continue;
        if (flag_op->flags & emitter.root->live & ~flags.lazy.stored)
            save_operand(i);
        if (is_saved(&flags.lazy, i))
            flag_op->operands[i] = OPERAND_SAVED;
        else
            forget_flag_op();
    }
}

void flags_restore(const LazyFlags *earlier)
{
    flags_start(0);
    flags.lazy = *earlier;
}

/* One that is right on both paths, if there is any. */
static FlagOp common_flag_op(const LazyFlags *a, const LazyFlags *b)
{
    FlagOp common = a->flag_op;
    if (common.kind != b->flag_op.kind || common.flags != b->flag_op.flags)
        return (FlagOp){0};
    for (unsigned i = 0; i < COUNT_OF(common.operands); i++) {
        if (common.operands[i] == b->flag_op.operands[i] &&
            (common.operands[i] != OPERAND_CONSTANT || common.constant == b->flag_op.constant))
            continue;
        if (!is_saved(a, i) || !is_saved(b, i))
            return (FlagOp){0};
        common.operands[i] = OPERAND_SAVED;
    }
    return common;
}

void flags_merge(const LazyFlags *other)
{
    LazyFlags *lazy = &flags.lazy;
    FlagSet in_host = lazy->in_host & other->in_host;
    if (lazy->borrow != other->borrow)
        in_host &= ~SET_C;
    *lazy = (LazyFlags){common_flag_op(lazy, other),
                        in_host,
                        .borrow = other->borrow,
                        .stored = SET_ALL,
                        .resolved = lazy->resolved & other->resolved,
                        .saved = lazy->saved & other->saved};
    flags.described = NULL;
}

void flags_describe(const Node *n)
{
    flags.described = n;
}

bool host_flags_reflect(const Node *n)
{
    return flags.described == n;
}

bool host_flags_are_needed(void)
{
    const Node *root = emitter.root;
    return root->op != IR_EXIT &&
           ((next_in_order(root)->tested | root->reads) & flags.lazy.in_host);
}

static void compute_flag_op(void)
{
    const FlagOp *flag_op = &flags.lazy.flag_op;
    bool wide = flag_op->kind & FLAG_OP_WIDE;
    bool adds = flag_op->kind & FLAG_OP_ADDS;
    flags_clobber();
    Operand left = flag_op_operand(0);
    Operand right = flag_op_operand(1);
    if (flag_op->kind & ~FLAG_OP_WIDE || left.kind != IN_REGISTER) {
        HostRegister copy = temporary();
        move(wide, copy, left);
        left = in_register(copy);
    }
    if (flag_op->kind & FLAG_OP_FROM_RESULT)
        alu(adds ? ALU_SUB : ALU_ADD, wide, left, right);
    alu(adds ? ALU_ADD : ALU_CMP, wide, left, right);
    unlock_registers();
    flags.lazy.in_host = flag_op->flags;
    flags.lazy.borrow = !adds;
}

/* As in `cmp; b.eq; b.hi`, a block that reads another's flags nearly always finds the same tag. */
static void compute_likely_tag(void)
{
    flags_clobber();
    flags.lazy.flag_op = flag_op_of_tag(flags.likely_tag);
    claim(RAX); /* so that nothing is spilled on one path only */
    unlock_registers();
    alu(ALU_CMP, false, flag_home(0), immediate((int32_t)(flags.likely_tag * 0x01010101U)));
    uint8_t *differs = jump_if(IF_NOT_EQUAL, NULL);
    compute_flag_op();
    forget_flag_op();
    const uint8_t *done = code;
    patch_jump(differs, start_cold());
    call(buffer.thunks.load_flags);
    if (flags.lazy.borrow)
        put8(BYTE_CMC);
    jump(done);
    end_cold();
}

static void resolve_tag(Flag flag)
{
    encode1(CMP_IMMEDIATE8, flag_home(flag));
    put8(1);
    uint8_t *is_tag = jump_if(IF_ABOVE, NULL);
    const uint8_t *done = code;
    patch_jump(is_tag, start_cold());
    call(buffer.thunks.resolve_tags);
    jump(done);
    end_cold();
}

bool flags_fetch(FlagSet needed)
{
    if (!(needed & ~flags.lazy.in_host))
        return true;
    if (!(needed & ~flags.lazy.flag_op.flags)) {
        compute_flag_op();
        return true;
    }
    if (flags.likely_tag) {
        compute_likely_tag();
        return true;
    }
    store(needed, emitter.root->tested);
    flags_clobber();
    for (Flag flag = 0; flag < FLAG_COUNT; flag++) {
        if ((needed & ~flags.lazy.resolved) >> flag & 1)
            resolve_tag(flag);
    }
    flags.lazy.resolved |= needed;
    return false;
}

void flags_set_borrow(bool borrow)
{
    if (flags.lazy.borrow != borrow)
        put8(BYTE_CMC);
    flags.lazy.borrow = borrow;
}

static void replace(FlagSet changed)
{
    LazyFlags *lazy = &flags.lazy;
    if (!changed)
        return;
    flags.likely_tag = 0;
    /* The flags that change together lie side by side. */
    forget_copies(&native.flags[__builtin_ctz(changed)], count_flags(changed));
    lazy->constant &= ~changed;
    lazy->values &= ~changed;
    lazy->stored &= ~changed;
    lazy->resolved &= ~changed;
    lazy->flag_op.flags &= ~changed;
    if (!lazy->flag_op.flags)
        forget_flag_op();
}

void flags_now_in_host(FlagSet changed, bool borrow)
{
    replace(changed);
    flags.lazy.in_host = changed;
    flags.lazy.borrow = borrow;
}

void flags_now_constant(FlagSet changed, FlagSet values)
{
    replace(changed);
    flags.lazy.constant |= changed;
    flags.lazy.values |= values & changed;
}

void flags_assume(unsigned condition)
{
    const LazyFlags *lazy = &flags.lazy;
    const FlagSet read = condition_reads(condition);
    const bool is_set = condition % 2 == 0;
    if (read & lazy->stored)
        return;
    if (read == SET_Z && is_set && lazy->flag_op.flags == SET_ALL &&
        !(lazy->flag_op.kind & FLAG_OP_ADDS))
        flags_now_constant(SET_ALL, SET_Z | SET_C);
    else if (count_flags(read) == 1 && !(read & lazy->flag_op.flags))
        flags_now_constant(read, is_set ? SET_ALL : 0);
}

void flags_now_at_home(FlagSet changed)
{
    replace(changed);
    flags.lazy.in_host &= ~changed;
    flags.lazy.stored |= changed;
    flags.lazy.resolved |= changed;
}

static bool find_operand(FlagOp *flag_op, unsigned index, Ref value)
{
    const Node *n = node(value);
    const bool fits =
        is_constant(value) && (!(flag_op->kind & FLAG_OP_WIDE) || n->imm == (int32_t)n->imm);
    flag_op->operands[index] = n->op == IR_GET ? n->kind : fits ? OPERAND_CONSTANT : OPERAND_SAVED;
    if (fits)
        flag_op->constant = (int32_t)n->imm;
    return n->op == IR_GET || fits;
}

/* The write of a node's result to a register, if nothing can look in between. */
static const Node *write_of_result(const Node *n)
{
    const Node *next = next_in_order(n);
    return next->op == IR_SET && node(next->a) == n ? next : NULL;
}

/* Whether an operand that the instruction has read may no longer be in its register. */
static bool follows_a_write(const Node *n)
{
    for (const Node *earlier = node(emitter.first_node); earlier < n; earlier++) {
        if (earlier->op == IR_SET || earlier->target != NO_TARGET)
            return true;
    }
    return false;
}

/* Whether a flag operation could be done where its flags are first read, with no more work. */
static bool can_wait(const Node *n, const FlagOp *flag_op)
{
    for (n = next_in_order(n); n < node(ir.count); n = next_in_order(n)) {
        const unsigned written = n->op == IR_SET ? n->kind : n->target;
        /* Where two paths meet, flags that are in the host's on both are the cheapest to keep. */
        if (n->op == IR_LABEL && n->kind != LABEL_SIDE_EXIT)
            return false;
        if (!n->tested)
            return true;
        if (written == flag_op->operands[0] || written == flag_op->operands[1])
            return false;
        if (n->reads)
            return true;
    }
    return true;
}

bool flags_put_off_comparison(const Node *n)
{
    FlagOp flag_op = {.kind = n->wide ? FLAG_OP_WIDE : 0, .flags = SET_ALL};
    if (is_constant(n->a) || !find_operand(&flag_op, 0, n->a) || !find_operand(&flag_op, 1, n->b) ||
        follows_a_write(n) || !can_wait(n, &flag_op))
        return false;
    replace(SET_ALL);
    flags.lazy.in_host = 0;
    flags.lazy.flag_op = flag_op;
    flags.result_write = NULL;
    return true;
}

FlagOp flags_make_flag_op(const Node *n, Operand left, Operand right)
{
    FlagOp flag_op = {.flags = SET_ALL};
    flag_op.kind = (n->wide ? FLAG_OP_WIDE : 0) | (n->kind == ARITHMETIC_ADD ? FLAG_OP_ADDS : 0);
    flags.result_write = NULL;
    if ((n->kind & ARITHMETIC_ADD_CARRY) || follows_a_write(n))
        return (FlagOp){0};
    const Node *write = write_of_result(n);
    const unsigned replaced = write ? write->kind : n->target;
    bool is_lost[2] = {!find_operand(&flag_op, 0, n->a), !find_operand(&flag_op, 1, n->b)};
    is_lost[0] |= replaced == flag_op.operands[0] && !write;
    is_lost[1] |= replaced == flag_op.operands[1] || flag_op.operands[0] == flag_op.operands[1];
    if (is_constant(n->a) && is_constant(n->b))
        return (FlagOp){0};

    /* Saving an operand pays if more than a flag or two would be stored, or two be read back. */
    const Node *next = next_in_order(n);
    const bool pays = next->live == SET_ALL || count_flags(next->tested) > 1;
    const Operand places[] = {left, right};
    for (unsigned i = 0; i < COUNT_OF(places); i++) {
        if (is_lost[i] && (places[i].kind != IN_REGISTER || !pays))
            return (FlagOp){0};
    }
    for (unsigned i = 0; i < COUNT_OF(places); i++) {
        if (!is_lost[i])
            continue;
        store_bytes(state_at(&native.flag_operands[i]), places[i], n->wide ? 8 : 4);
        flag_op.operands[i] = OPERAND_SAVED;
    }
    if (replaced == flag_op.operands[0]) {
        flags.result_write = write;
        flag_op.kind |= FLAG_OP_FROM_RESULT;
    }
    return flag_op;
}
