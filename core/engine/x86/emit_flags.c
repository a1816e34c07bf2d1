/* The nodes that set the guest's flags, and the conditions that test them or a value. */
#include "core/engine/x86/emitter.h"

/* For the even one of a pair of ARM conditions. */
static unsigned test_stored_flags(unsigned pair)
{
    static const Flag single[] = {FLAG_Z, FLAG_C, FLAG_N, FLAG_V};
    enum {
        HIGHER = 4,
        GREATER_OR_EQUAL
    };
    if (pair < COUNT_OF(single)) {
        encode1(CMP_IMMEDIATE8, flag_place(single[pair]));
        put8(0);
        return IF_NOT_EQUAL;
    }
    HostRegister flag = temporary();
    load_bytes(flag, flag_home(pair == HIGHER ? FLAG_C : FLAG_N), 1);
    if (pair == HIGHER) {
        encode(CMP8, flag, flag_home(FLAG_Z));
        return IF_ABOVE;
    }
    encode(XOR8, flag, flag_home(FLAG_V));
    if (pair != GREATER_OR_EQUAL)
        encode(OR8, flag, flag_home(FLAG_Z));
    return IF_EQUAL;
}

static unsigned test_arm_condition(unsigned condition)
{
    static const unsigned after_subtraction[] = {IF_EQUAL, IF_NOT_BELOW, IF_SIGN,   IF_OVERFLOW,
                                                 IF_ABOVE, IF_NOT_LESS,  IF_GREATER};
    FlagSet needed = condition_reads(condition);
    if (!flags_fetch(needed))
        return test_stored_flags(condition / 2) ^ (condition & 1);
    if (needed == SET_C)
        return flag_host_condition(FLAG_C) ^ (condition & 1);
    if (needed & SET_C)
        flags_set_borrow(true);
    return after_subtraction[condition / 2] ^ (condition & 1);
}

Operand place_of_bits(uint64_t bits)
{
    if (bits == native.invalid_address_bits)
        return state_at(&native.invalid_address_bits);
    return bits == native.upper_bits ? state_at(&native.upper_bits)
                                     : buffer_constant((VectorConstant){bits, 0});
}

void emit_test_bits(Operand value, uint64_t bits)
{
    flags_clobber();
    if (bits <= UINT8_MAX) {
        encode1(TEST_IMMEDIATE8, value);
        put8((unsigned)bits);
    } else if (bits <= UINT32_MAX) {
        encode1(TEST_IMMEDIATE, value);
        put32((uint32_t)bits);
    } else {
        encode(TEST | WIDE, value.base, place_of_bits(bits));
    }
}

static bool is_absorbed_and(Ref value, bool wide)
{
    return node(value)->op == IR_AND && can_absorb(value) && node(value)->wide <= wide;
}

static void prepare_zero_test(Ref value, bool wide)
{
    if (is_absorbed_and(value, wide)) {
        prepare(node(value)->a);
        prepare(node(value)->b);
    } else {
        prepare(value);
    }
}

/* Sets the host's sign and zero flags from a value, and `in_full` clears carry and overflow. */
static void test_value(Ref value, bool wide, bool in_full)
{
    const Node *n = node(value);
    if (is_absorbed_and(value, wide)) {
        Operand right = use(n->b, n->wide);
        Operand left =
            right.kind == IMMEDIATE ? use_place(n->a, n->wide) : in_register(use_register(n->a));
        flags_clobber();
        if (right.kind == IMMEDIATE && (n->wide == wide || right.value >= 0)) {
            encode1(TEST_IMMEDIATE | width(n->wide), left);
            put32((uint32_t)right.value);
        } else if (n->wide == wide) {
            encode(TEST | width(wide), left.base, right);
        } else {
            /* A 32-bit result's top bit is not its sign as a 64-bit one. */
            HostRegister result = temporary();
            move(false, result, left);
            alu(ALU_AND, false, in_register(result), right);
            encode(TEST | WIDE, result, in_register(result));
        }
        return;
    }
    bool described = host_flags_reflect(n) && n->wide == wide && !(in_full && is_shift(n->op));
    Operand place = use_place(value, wide);
    if (described)
        return;
    flags_clobber();
    if (place.kind == IN_REGISTER)
        encode(TEST | width(wide), place.base, place);
    else
        alu(ALU_CMP, wide, place, immediate(0));
}

static bool is_zero_test(const Node *compare)
{
    return is_constant(compare->b) && node(compare->b)->imm == 0;
}

static bool is_absorbed_compare(Ref condition)
{
    return node(condition)->op == IR_COMPARE && can_absorb(condition);
}

static void prepare_compare(const Node *compare)
{
    if (is_zero_test(compare))
        prepare_zero_test(compare->a, compare->wide);
    else
        prepare(compare->a);
    prepare(compare->b);
}

void prepare_condition(Ref condition)
{
    if (is_absorbed_compare(condition))
        prepare_compare(node(condition));
    else if (node(condition)->op != IR_CONDITION)
        prepare_zero_test(condition, false);
}

/* `arithmetic` is the node, if these are to be the guest's flags. */
static FlagOp compare(Ref a, Ref b, bool wide, const Node *arithmetic)
{
    Operand right = use(b, wide);
    Operand left = right.kind == IN_MEMORY ? in_register(use_register(a)) : use_place(a, wide);
    flags_clobber();
    const FlagOp flag_op = arithmetic ? flags_make_flag_op(arithmetic, left, right) : (FlagOp){0};
    alu(ALU_CMP, wide, left, right);
    return flag_op;
}

static unsigned emit_compare(const Node *n)
{
    if (is_zero_test(n))
        test_value(n->a, n->wide, true);
    else
        compare(n->a, n->b, n->wide, NULL);
    return n->kind < LESS ? IF_BELOW + (n->kind - BELOW) : IF_LESS + (n->kind - LESS);
}

unsigned emit_condition(Ref condition)
{
    const Node *n = node(condition);
    unsigned holds = IF_NOT_EQUAL;
    /* A condition is tested afresh for each user, unless one has needed it as a number. */
    if (n->op == IR_CONDITION && !is_computed(condition))
        holds = test_arm_condition(n->kind);
    else if (is_absorbed_compare(condition))
        holds = emit_compare(n);
    else
        test_value(condition, false, false);
    if (n->op == IR_CONDITION && !is_computed(condition))
        node(condition)->uses--;
    unlock_registers();
    return holds;
}

static void set_from_condition(const Node *n, HostRegister wanted, unsigned holds)
{
    HostRegister result = define(n, wanted, 0);
    move(false, result, immediate(0)); /* which need not wait for the flags */
    encode1(SETCC | holds, in_register(result));
}

void emit_boolean(const Node *n, HostRegister wanted)
{
    if (n->op == IR_COMPARE)
        prepare_compare(n);
    set_from_condition(n, wanted,
                       n->op == IR_COMPARE ? emit_compare(n) : test_arm_condition(n->kind));
}

static void load_flag(const Node *n, HostRegister wanted)
{
    Operand place = flag_place(n->kind);
    load_bytes(define(n, wanted, 0), place, 1);
}

void emit_get_flag(const Node *n, HostRegister wanted)
{
    if (flags_fetch((FlagSet)(1 << n->kind)))
        set_from_condition(n, wanted, flag_host_condition(n->kind));
    else
        load_flag(n, wanted);
}

/* The operand and number of the one bit that a value is, or 0. */
static Ref single_bit_of(Ref value, unsigned *number)
{
    const Node *n = node(value);
    if (n->op == IR_AND && can_absorb(value) && is_constant(n->b) && node(n->b)->imm == 1)
        n = node(value = n->a);
    else if (n->ones != 1)
        return 0;
    if (n->op != IR_SHIFT_RIGHT || !can_absorb(value) || !is_constant(n->b) || n->wide)
        return 0;
    *number = (unsigned)node(n->b)->imm;
    return n->a;
}

void emit_set_flag(const Node *n, HostRegister wanted)
{
    (void)wanted;
    FlagSet changed = (FlagSet)(1 << n->kind);
    unsigned number = 0;
    Ref word = single_bit_of(n->a, &number);
    if (is_constant(n->a)) {
        flags_lazy()->in_host &= ~changed;
        flags_now_constant(changed, node(n->a)->imm ? SET_ALL : 0);
        return;
    }
    if (!word && !is_absorbed_compare(n->a)) {
        prepare(n->a);
        flags_now_at_home(changed);
        write_home(&native.flags[n->kind], 1, n->a, false);
        return;
    }
    unsigned holds = IF_BELOW;
    if (word) {
        prepare(word);
        HostRegister host = use_register(word);
        flags_clobber();
        encode1(BT_IMMEDIATE, in_register(host));
        put8(number);
    } else {
        prepare_condition(n->a);
        holds = emit_condition(n->a);
    }
    flags_now_at_home(changed);
    flag_store(n->kind, holds, next_in_order(n)->tested & changed);
}

void emit_test(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare_zero_test(n->a, n->wide);
    test_value(n->a, n->wide, n->kind & (SET_C | SET_V));
    flags_now_in_host(n->kind, false);
    flags_now_constant(n->kind & (SET_C | SET_V), 0);
    if ((node(n->a)->ones & width_mask(n->wide)) <= width_mask(n->wide) >> 1)
        flags_now_constant(SET_N, 0);
}

void emit_set_nzcv(const Node *n, HostRegister wanted)
{
    (void)wanted;
    prepare(n->a);
    Operand word = use_place(n->a, false);
    HostRegister bytes = temporary();
    encode(RORX, bytes, word);
    put8(28);
    encode3(PDEP, bytes, bytes, buffer_constant((VectorConstant){0x01010101, 0}));
    store_bytes(flag_home(FLAG_V), in_register(bytes), 4);
    flags_now_at_home(SET_ALL);
}

static void load_carry(bool borrow)
{
    if (!(flags_lazy()->in_host & SET_C)) {
        encode1(CMP_IMMEDIATE8, flag_place(FLAG_C));
        put8(1);
        flags_lazy()->borrow = true;
    }
    flags_set_borrow(borrow);
}

/* Picks between the comparison's flags and fixed ones in AH and AL, to avoid a branch. */
static void emit_conditional_compare(const Node *n, bool borrow)
{
    unsigned nzcv = (unsigned)n->imm;
    unsigned fixed = (nzcv & SET_N) << 12 | (nzcv & SET_Z) << 12 |
                     (unsigned)(!!(nzcv & SET_C) != borrow) << 8 | (nzcv & SET_V);
    unsigned holds = emit_condition(n->c);
    claim(RAX);
    HostRegister held = temporary();
    encode1(SETCC | holds, in_register(held));
    move(n->wide, RAX, use(n->a, n->wide));
    alu(borrow ? ALU_CMP : ALU_ADD, n->wide, in_register(RAX), use(n->b, n->wide));
    put8(BYTE_LAHF);
    encode1(SETCC | IF_OVERFLOW, in_register(RAX));
    encode1(TEST_IMMEDIATE8, in_register(held));
    put8(1);
    encode(CMOV | IF_EQUAL, RAX, buffer_constant((VectorConstant){fixed, 0}));
    encode1(ADD_IMMEDIATE8, in_register(RAX));
    put8(INT8_MAX);
    put8(BYTE_SAHF);
}

void emit_arithmetic(const Node *n, HostRegister wanted)
{
    static const Alu operations[] = {ALU_ADD, ALU_ADC, ALU_SUB, ALU_SBB};
    bool borrow = n->kind >= ARITHMETIC_SUBTRACT;
    bool compares = n->kind == ARITHMETIC_SUBTRACT && !n->uses;
    bool with_zero = n->kind == ARITHMETIC_SUBTRACT && is_zero_test(n) && !n->c;
    if (compares && !n->c && flags_put_off_comparison(n)) {
        skip_use(n->a);
        skip_use(n->b);
        return;
    }
    prepare(n->a);
    prepare(n->b);
    FlagOp flag_op = {0};
    if (n->c) {
        emit_conditional_compare(n, borrow);
    } else if (compares) {
        flag_op = compare(n->a, n->b, n->wide, n);
    } else {
        if (n->kind & ARITHMETIC_ADD_CARRY)
            flags_fetch(SET_C);
        Operand left = use(n->a, n->wide);
        Operand right = use(n->b, n->wide);
        flag_op = flags_make_flag_op(n, left, right);
        HostRegister result = define_from(n, wanted, left, registers_of(right));
        if (n->kind & ARITHMETIC_ADD_CARRY)
            load_carry(borrow);
        alu(operations[n->kind], n->wide, in_register(result), right);
    }
    flags_now_in_host(SET_ALL, borrow);
    flags_describe(NULL);
    flags_lazy()->flag_op = flag_op;
    /* Constants are cheaper to store. */
    if (!flag_op.flags && with_zero)
        flags_now_constant(SET_C | SET_V, SET_C);
}
