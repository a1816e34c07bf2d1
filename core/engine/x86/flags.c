/*
 * Where the guest's flags are. They stay in the host's, as constants or as a formula for as long as
 * they can, and go home only when the block ends or nothing else has them. Each site records where
 * they are, so a fault finds them exact.
 */
#include "core/engine/x86/emitter.h"

#include <string.h>

static struct {
    LazyFlags lazy;
    unsigned likely_tag; /* in all four bytes, until the block changes a flag; or 0 */
    const Node *described;
    const Node *result_write; /* which completes a formula that is FORMULA_FROM_RESULT */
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

/* Reading a byte that has just been stored is slow, so one that will be read stays in a register.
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
static void store_plainly(FlagSet wanted)
{
    FlagSet missing = wanted & ~flags.lazy.stored;
    if (!missing)
        return;
    flags.lazy.stored |= missing;
    flags.lazy.resolved |= missing;
    store_bytes_of(missing & flags.lazy.constant, flags.lazy.values * 0x00204081U & 0x01010101);
    for (Flag flag = 0; flag < FLAG_COUNT; flag++) {
        if ((missing & ~flags.lazy.constant) >> flag & 1)
            flag_store(flag, flag_host_condition(flag), emitter.root->tested >> flag & 1);
    }
}

static Operand formula_operand(unsigned index)
{
    const Formula *formula = &flags.lazy.formula;
    unsigned operand = formula->operands[index];
    if (operand == OPERAND_CONSTANT)
        return immediate(formula->constant);
    return operand == OPERAND_SAVED ? state_at(&native.flag_operands[index])
                                    : in_register(load_guest_register(operand));
}

/* Any tag that is at home now is older than the formula, and so stands for no flag. */
static void save_operand(unsigned index)
{
    Formula *formula = &flags.lazy.formula;
    if (formula->operands[index] == OPERAND_SAVED || fits_in_tag(formula, index))
        return;
    store_bytes(state_at(&native.flag_operands[index]), formula_operand(index),
                formula->kind & FORMULA_WIDE ? 8 : 4);
    unlock_registers();
    formula->operands[index] = OPERAND_SAVED;
}

static void store(FlagSet wanted)
{
    const Formula *formula = &flags.lazy.formula;
    FlagSet derived = formula->flags & ~flags.lazy.stored;
    FlagSet missing = derived & wanted;
    if ((missing & ~flags.lazy.in_host) || count_flags(missing) > 2) {
        save_operand(0);
        save_operand(1);
        store_bytes_of(derived, formula_tag(formula) * 0x01010101U);
        flags.lazy.stored |= derived;
    }
    store_plainly(wanted & (flags.lazy.in_host | flags.lazy.constant));
}

void flags_flush(void)
{
    store(emitter.root->live);
}

void flags_clobber(void)
{
    store_plainly(emitter.root->live & flags.lazy.in_host &
                  ~(flags.lazy.constant | flags.lazy.formula.flags));
    flags.lazy.in_host = 0;
    flags.described = NULL;
}

void flags_before_write(unsigned number)
{
    Formula *formula = &flags.lazy.formula;
    for (unsigned i = 0; i < 2 && formula->flags; i++) {
        if (formula->operands[i] != number || emitter.root == flags.result_write)
            continue;
        if (formula->flags & emitter.root->live & ~flags.lazy.stored)
            save_operand(i);
        else
            *formula = (Formula){0};
    }
}

void flags_restore(const LazyFlags *earlier)
{
    flags_start(0);
    flags.lazy = *earlier;
}

void flags_merge(const LazyFlags *other)
{
    LazyFlags *lazy = &flags.lazy;
    FlagSet in_host = lazy->in_host & other->in_host;
    if (lazy->borrow != other->borrow)
        in_host &= ~SET_C;
    bool same = memcmp(&lazy->formula, &other->formula, sizeof(Formula)) == 0;
    *lazy = (LazyFlags){same ? other->formula : (Formula){0}, in_host, .borrow = other->borrow,
                        .stored = SET_ALL, .resolved = lazy->resolved & other->resolved};
    flags.described = NULL;
}

void flags_describe(const Node *n)
{
    flags.described = n;
}

bool flags_tell_of(const Node *n)
{
    return flags.described == n;
}

bool host_flags_are_needed(void)
{
    const Node *root = emitter.root;
    return root->op != IR_EXIT &&
           ((next_in_order(root)->tested | root->reads) & flags.lazy.in_host);
}

static void compute_formula(void)
{
    const Formula *formula = &flags.lazy.formula;
    bool wide = formula->kind & FORMULA_WIDE;
    bool adds = formula->kind & FORMULA_ADDS;
    flags_clobber();
    Operand left = formula_operand(0);
    Operand right = formula_operand(1);
    if (formula->kind & ~FORMULA_WIDE || left.kind == IMMEDIATE ||
        (left.kind == IN_MEMORY && right.kind == IN_MEMORY)) {
        HostRegister copy = temporary();
        move(wide, copy, left);
        left = in_register(copy);
    }
    if (formula->kind & FORMULA_FROM_RESULT)
        alu(adds ? ALU_SUB : ALU_ADD, wide, left, right);
    alu(adds ? ALU_ADD : ALU_CMP, wide, left, right);
    unlock_registers();
    flags.lazy.in_host = formula->flags;
    flags.lazy.borrow = !adds;
}

/* As in `cmp; b.eq; b.hi`, a block that reads another's flags nearly always finds the same tag. */
static void compute_likely_tag(void)
{
    flags_clobber();
    flags.lazy.formula = formula_of_tag(flags.likely_tag);
    claim(RAX); /* so that nothing is spilled on one path only */
    unlock_registers();
    alu(ALU_CMP, false, flag_home(0), immediate((int32_t)(flags.likely_tag * 0x01010101U)));
    uint8_t *differs = jump_if(IF_NOT_EQUAL, NULL);
    compute_formula();
    flags.lazy.formula = (Formula){0};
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
    if (!(needed & ~flags.lazy.formula.flags)) {
        compute_formula();
        return true;
    }
    if (flags.likely_tag) {
        compute_likely_tag();
        return true;
    }
    store(needed);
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
    lazy->formula.flags &= ~changed;
    if (!lazy->formula.flags)
        lazy->formula = (Formula){0};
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

void flags_now_at_home(FlagSet changed)
{
    replace(changed);
    flags.lazy.in_host &= ~changed;
    flags.lazy.stored |= changed;
    flags.lazy.resolved |= changed;
}

static bool find_operand(Formula *formula, unsigned index, Ref value)
{
    const Node *n = node(value);
    const bool fits =
        is_constant(value) && (!(formula->kind & FORMULA_WIDE) || n->imm == (int32_t)n->imm);
    formula->operands[index] = n->op == IR_GET ? n->kind : fits ? OPERAND_CONSTANT : OPERAND_SAVED;
    if (fits)
        formula->constant = (int32_t)n->imm;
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

Formula flags_make_formula(const Node *n, Operand left, Operand right)
{
    Formula formula = {.flags = SET_ALL};
    formula.kind = (n->wide ? FORMULA_WIDE : 0) | (n->kind == ARITHMETIC_ADD ? FORMULA_ADDS : 0);
    flags.result_write = NULL;
    if ((n->kind & ARITHMETIC_ADD_CARRY) || follows_a_write(n))
        return (Formula){0};
    const Node *write = write_of_result(n);
    const unsigned replaced = write ? write->kind : n->target;
    bool is_lost[2] = {!find_operand(&formula, 0, n->a), !find_operand(&formula, 1, n->b)};
    is_lost[0] |= replaced == formula.operands[0] && !write;
    is_lost[1] |= replaced == formula.operands[1] || formula.operands[0] == formula.operands[1];
    if (is_constant(n->a) && is_constant(n->b))
        return (Formula){0};

    /* Saving an operand pays only if more than a flag or two would have to be stored. */
    const Operand places[] = {left, right};
    for (unsigned i = 0; i < COUNT_OF(places); i++) {
        if (is_lost[i] && (places[i].kind != IN_REGISTER || next_in_order(n)->live != SET_ALL))
            return (Formula){0};
    }
    for (unsigned i = 0; i < COUNT_OF(places); i++) {
        if (!is_lost[i])
            continue;
        store_bytes(state_at(&native.flag_operands[i]), places[i], n->wide ? 8 : 4);
        formula.operands[i] = OPERAND_SAVED;
    }
    if (replaced == formula.operands[0]) {
        flags.result_write = write;
        formula.kind |= FORMULA_FROM_RESULT;
    }
    return formula;
}
