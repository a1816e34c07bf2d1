/* Integer arithmetic. It prefers instructions that leave the host's flags alone. */
#include "core/engine/x86/emitter.h"

static void prepare_operands(const Node *n)
{
    prepare(n->a);
    prepare(n->b);
}

void emit_sum(const Node *n, HostRegister wanted)
{
    prepare_operands(n);
    Operand sum = at(use_register(n->a), n->imm);
    if (n->b) {
        sum.index = use_register(n->b);
        sum.shift = n->shift;
    }
    /* As a base, R13 needs a displacement, and a sum of three terms takes a cycle longer. */
    if (n->b && !n->shift && sum.base == R13) {
        sum.base = sum.index;
        sum.index = R13;
    }
    encode(LEA | width(n->wide), define(n, wanted, 0), sum);
}

static bool emit_zero_extension(const Node *n, HostRegister wanted)
{
    uint64_t mask = is_constant(n->b) ? (uint64_t)node(n->b)->imm : 0;
    unsigned size = mask == UINT8_MAX ? 1 : mask == UINT16_MAX ? 2 : mask == UINT32_MAX ? 4 : 0;
    if (n->op != IR_AND || !size)
        return false;
    Operand from = use_place(n->a, false);
    load_bytes(define(n, wanted, 0), from, size);
    return true;
}

/* Uses both operands, and puts first the one whose register the result can take. */
static void use_commuting(const Node *n, HostRegister wanted, Operand *left, Operand *right)
{
    *left = use(n->a, n->wide);
    *right = use(n->b, n->wide);
    bool right_is_spent =
        right->kind == IN_REGISTER && (emitter.scratch >> right->base & 1) && !node(n->b)->uses;
    if (is_register(*right, wanted) || (right_is_spent && wanted == NO_REGISTER)) {
        Operand first = *right;
        *right = *left;
        *left = first;
    }
}

/* As a + ~b + 1. Conditional ARM code is full of subtractions between a test and its use. */
static void subtract_sparing_flags(const Node *n, HostRegister wanted)
{
    Operand right = use(n->b, n->wide);
    HostRegister inverse = temporary();
    move(n->wide, inverse, right);
    encode1(NOT | width(n->wide), in_register(inverse));
    Operand sum = at(use_register(n->a), 1);
    sum.index = inverse;
    encode(LEA | width(n->wide), define(n, wanted, 0), sum);
}

void emit_binary(const Node *n, HostRegister wanted)
{
    static const Alu operations[IR_OP_COUNT] = {
        [IR_SUBTRACT] = ALU_SUB, [IR_AND] = ALU_AND, [IR_OR] = ALU_OR, [IR_XOR] = ALU_XOR};
    prepare_operands(n);
    if (emit_zero_extension(n, wanted))
        return;
    if (n->op == IR_SUBTRACT && host_flags_are_needed()) {
        subtract_sparing_flags(n, wanted);
        return;
    }
    Operand left;
    Operand right;
    if (n->op == IR_SUBTRACT) {
        left = use(n->a, n->wide);
        right = use(n->b, n->wide);
    } else {
        use_commuting(n, wanted, &left, &right);
    }
    HostRegister result = define_from(n, wanted, left, registers_of(right));
    flags_clobber();
    alu(operations[n->op], n->wide, in_register(result), right);
    if (n->op != IR_SUBTRACT)
        flags_describe(n);
}

void emit_and_not(const Node *n, HostRegister wanted)
{
    prepare_operands(n);
    Operand kept = use_place(n->a, n->wide);
    HostRegister cleared = use_register(n->b);
    flags_clobber();
    encode3(ANDN | width(n->wide), define(n, wanted, 0), cleared, kept);
    flags_describe(n);
}

void emit_multiply(const Node *n, HostRegister wanted)
{
    prepare_operands(n);
    Operand left;
    Operand right;
    use_commuting(n, wanted, &left, &right);
    flags_clobber();
    if (right.kind == IMMEDIATE) {
        encode(IMUL_IMMEDIATE | width(n->wide), define(n, wanted, 0), left);
        put32((uint32_t)right.value);
    } else {
        encode(IMUL | width(n->wide), define_from(n, wanted, left, registers_of(right)), right);
    }
}

/* For the instructions that work on RDX:RAX. Returns the second operand. */
static HostRegister use_accumulator(const Node *n)
{
    prepare_operands(n);
    claim(RDX);
    claim(RAX);
    Operand left = use(n->a, n->wide);
    move(n->wide, RAX, left);
    unlock_registers();
    claim(RDX);
    claim(RAX);
    flags_clobber();
    return use_register(n->b);
}

void emit_multiply_high(const Node *n, HostRegister wanted)
{
    (void)wanted;
    encode1((n->is_signed ? IMUL_HIGH : MUL) | WIDE, in_register(use_accumulator(n)));
    define_in(n, RDX);
}

/* The host traps on two divisors that ARM takes in its stride: 0, and -1 for a signed division. */
void emit_divide(const Node *n, HostRegister wanted)
{
    (void)wanted;
    Operand divisor = in_register(use_accumulator(n));
    encode(LEA | width(n->wide), RDX, at(divisor.base, n->is_signed));
    alu(ALU_CMP, n->wide, in_register(RDX), immediate(n->is_signed));
    uint8_t *special = jump_if(IF_NOT_ABOVE, NULL);
    if (n->is_signed) {
        if (n->wide)
            put8(BYTE_REX_WIDE);
        put8(BYTE_SIGN_TO_RDX);
    } else {
        move(false, RDX, immediate(0));
    }
    encode1((n->is_signed ? IDIV : DIV) | width(n->wide), divisor);
    const uint8_t *done = code;

    /* Multiplying gives the answer for both. */
    patch_jump(special, start_cold());
    encode(IMUL | width(n->wide), RAX, divisor);
    jump(done);
    end_cold();
    define_in(n, RAX);
}

static void emit_variable_shift(const Node *n, HostRegister wanted)
{
    static const Opcode opcodes[] = {SHLX, SHRX, SARX};
    Operand from = use_place(n->a, n->wide);
    HostRegister count = use_register(n->b);
    encode3(opcodes[n->op - IR_SHIFT_LEFT] | width(n->wide), define(n, wanted, 0), count, from);
}

static void emit_constant_shift(const Node *n, HostRegister wanted)
{
    static const Opcode opcodes[] = {SHL_IMMEDIATE, SHR_IMMEDIATE, SAR_IMMEDIATE};
    unsigned count = (unsigned)node(n->b)->imm;
    if (n->op == IR_ROTATE_RIGHT) {
        Operand from = use_place(n->a, n->wide);
        encode(RORX | width(n->wide), define(n, wanted, 0), from);
    } else if (n->op == IR_SHIFT_LEFT && count == 1) {
        Operand doubled = at(use_register(n->a), 0);
        doubled.index = doubled.base;
        encode(LEA | width(n->wide), define(n, wanted, 0), doubled);
        return;
    } else if (host_flags_are_needed()) {
        emit_variable_shift(n, wanted);
        return;
    } else {
        HostRegister result = define_from(n, wanted, use(n->a, n->wide), 0);
        flags_clobber();
        encode1(opcodes[n->op - IR_SHIFT_LEFT] | width(n->wide), in_register(result));
    }
    put8(count);
}

void emit_shift(const Node *n, HostRegister wanted)
{
    prepare_operands(n);
    if (is_constant(n->b)) {
        emit_constant_shift(n, wanted);
    } else if (n->op == IR_ROTATE_RIGHT) {
        claim(RCX);
        move(false, RCX, use(n->b, false));
        HostRegister result = define_from(n, wanted, use(n->a, n->wide), register_bit(RCX));
        flags_clobber();
        encode1(ROR_CL | width(n->wide), in_register(result));
    } else {
        emit_variable_shift(n, wanted);
    }
}

void emit_unary(const Node *n, HostRegister wanted)
{
    prepare(n->a);
    if (n->op == IR_LEADING_ZEROS) {
        Operand from = use_place(n->a, n->wide);
        flags_clobber();
        encode(LZCNT | width(n->wide), define(n, wanted, 0), from);
        return;
    }
    HostRegister result = define_from(n, wanted, use(n->a, n->wide), 0);
    if (n->op == IR_NEGATE)
        flags_clobber();
    if (n->op == IR_SWAP_BYTES)
        swap_bytes(n->wide, result);
    else
        encode1((n->op == IR_NOT ? NOT : NEG) | width(n->wide), in_register(result));
}

Opcode sign_extension(unsigned size, bool wide)
{
    return (size == 1 ? MOVSX8 : size == 2 ? MOVSX16 : MOVSX32) | width(wide);
}

void emit_extend(const Node *n, HostRegister wanted)
{
    prepare(n->a);
    Operand from = use_place(n->a, false);
    encode(sign_extension(n->size, n->wide), define(n, wanted, 0), from);
}

void emit_select(const Node *n, HostRegister wanted)
{
    prepare(n->b);
    prepare(n->c);
    prepare_condition(n->a);
    unsigned holds = emit_condition(n->a);
    /* Nothing from here on changes the host's flags. */
    Operand moved = use_place(n->b, n->wide);
    Operand kept = is_register(moved, wanted) ? use_place(n->c, n->wide) : use(n->c, n->wide);
    if (is_register(moved, wanted)) {
        moved = kept;
        kept = in_register(wanted);
        holds ^= 1;
    }
    encode(CMOV | holds | width(n->wide), define_from(n, wanted, kept, registers_of(moved)), moved);
}
