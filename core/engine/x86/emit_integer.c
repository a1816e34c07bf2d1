/* Integer arithmetic. It prefers instructions that leave the host's flags alone. */
#include "core/engine/x86/emitter.h"

static void prepare_operands(const Node *n)
{
    prepare(n->a);
    prepare(n->b);
}

/* For an instruction that overwrites an operand, which had best be where the result is wanted. */
static void prepare_operands_into(const Node *n, HostRegister wanted)
{
    const bool commutes =
        n->op == IR_MULTIPLY || n->op == IR_AND || n->op == IR_OR || n->op == IR_XOR;
    prepare_into(n->a, can_absorb(n->a) ? wanted : NO_REGISTER);
    prepare_into(n->b, commutes && can_absorb(n->b) ? wanted : NO_REGISTER);
}

/* An address with no base. */
static Operand use_scaled(Ref value, unsigned shift, int64_t displacement)
{
    Operand scaled = at(NO_REGISTER, displacement);
    scaled.index = use_register(value);
    scaled.shift = (uint8_t)shift;
    return scaled;
}

Operand use_sum(const Node *n)
{
    const Node *first = node(n->a);
    if (!n->b && first->op == IR_SHIFT_LEFT && first->wide >= n->wide && can_absorb(n->a) &&
        is_constant(first->b) && node(first->b)->imm <= 3) {
        prepare(first->a);
        return use_scaled(first->a, (unsigned)node(first->b)->imm, n->imm);
    }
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
    return sum;
}

void emit_sum(const Node *n, HostRegister wanted)
{
    const Operand sum = use_sum(n);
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

/* Before a mask that clears the bits in which the two differ. The host's rotation needs no copy. */
static void turn_instead_of_shifting(const Node *mask)
{
    Node *shift = node(mask->a);
    if (shift->op == IR_SHIFT_RIGHT && can_absorb(mask->a) && is_constant(shift->b) &&
        (uint64_t)node(mask->b)->imm <= width_mask(shift->wide) >> node(shift->b)->imm) {
        shift->op = IR_ROTATE_RIGHT;
        shift->ones = width_mask(shift->wide);
    }
}

void emit_binary(const Node *n, HostRegister wanted)
{
    static const Alu operations[IR_OP_COUNT] = {
        [IR_SUBTRACT] = ALU_SUB, [IR_AND] = ALU_AND, [IR_OR] = ALU_OR, [IR_XOR] = ALU_XOR};
    if (n->op == IR_AND && is_constant(n->b))
        turn_instead_of_shifting(n);
    prepare_operands_into(n, wanted);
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
    prepare_operands_into(n, wanted);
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
    const Opcode opcode = n->op == IR_SHIFT_LEFT ? SHLX : n->op == IR_SHIFT_RIGHT ? SHRX : SARX;
    Operand from = use_place(n->a, n->wide);
    HostRegister count = use_register(n->b);
    encode3(opcode | width(n->wide), define(n, wanted, 0), count, from);
}

static void emit_constant_shift(const Node *n, HostRegister wanted)
{
    const Opcode rightward = n->op == IR_SHIFT_RIGHT ? SHR_IMMEDIATE : SAR_IMMEDIATE;
    const unsigned count = (unsigned)node(n->b)->imm;
    const bool is_left = n->op == IR_SHIFT_LEFT;
    if (is_left && count == 1) {
        Operand doubled = at(use_register(n->a), 0);
        doubled.index = doubled.base;
        encode(LEA | width(n->wide), define(n, wanted, 0), doubled);
    } else if (n->op == IR_ROTATE_RIGHT || n->kind == SHIFT_LOSES_NOTHING) {
        Operand from = use_place(n->a, n->wide);
        encode(RORX | width(n->wide), define(n, wanted, 0), from);
        put8(is_left ? (n->wide ? 64 : 32) - count : count);
    } else if (is_left && count <= 3 && (host_flags_are_needed() || !is_in(n->a, wanted))) {
        const Operand scaled = use_scaled(n->a, count, 0);
        encode(LEA | width(n->wide), define(n, wanted, 0), scaled);
    } else if (host_flags_are_needed()) {
        emit_variable_shift(n, wanted);
    } else {
        HostRegister result = define_from(n, wanted, use(n->a, n->wide), 0);
        flags_clobber();
        encode1((is_left ? SHL_IMMEDIATE : rightward) | width(n->wide), in_register(result));
        put8(count);
        flags_describe(n);
    }
}

void emit_shift(const Node *n, HostRegister wanted)
{
    prepare_operands_into(n, is_constant(n->b) ? wanted : NO_REGISTER);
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
    prepare_operands_into(n, wanted);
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

void emit_low_ones(const Node *n, HostRegister wanted)
{
    prepare(n->a);
    const HostRegister count = use_register(n->a);
    flags_clobber();
    encode3(BZHI | width(n->wide), define(n, wanted, 0), count, place_of_bits(UINT64_MAX));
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

static Operand use_to_select(Ref value, bool wide)
{
    if (!is_constant(value))
        return use_place(value, wide);
    skip_use(value);
    return place_of_bits((uint64_t)node(value)->imm);
}

void emit_select(const Node *n, HostRegister wanted)
{
    prepare(n->b);
    prepare(n->c);
    prepare_condition(n->a);
    unsigned holds = emit_condition(n->a);
    /* Nothing from here on changes the host's flags. */
    Operand moved = use_to_select(n->b, n->wide);
    Operand kept = is_register(moved, wanted) ? use_to_select(n->c, n->wide) : use(n->c, n->wide);
    if (is_register(moved, wanted)) {
        moved = kept;
        kept = in_register(wanted);
        holds ^= 1;
    }
    encode(CMOV | holds | width(n->wide), define_from(n, wanted, kept, registers_of(moved)), moved);
}
