/*
 * Floating point.
 *
 * Both machines follow IEEE 754, so they differ only in which NaN they give, in what they call an
 * underflow, and in flushing to zero. Those cases go to Unicorn's exact routines. For the rest the
 * host's result is the guest's, and its exception flags gather in MXCSR until someone asks.
 */
#include "core/engine/x86/emitter.h"

#include "core/engine/ir/float.h"

/* What the host's VCMP tests. */
enum {
    ARE_EQUAL = 0,
    UNORDERED = 3,
    EQUAL_OR_UNORDERED = 8,
    IS_NOT_LESS = 13,
    IS_GREATER = 14,
};

typedef struct FloatEmitter {
    const Node *n;
    const FloatOperation *operation;
    bool is_double; /* the floating-point operand, or else the result */
    bool packed;    /* it has several lanes */
    HostRegister operands[3];
    size_t operand_count;
    uint32_t operand_set;
    HostRegister result, spare[2]; /* the second is an integer register unless `packed` */
    HostRegister rounded;          /* for a conversion that rounds first */
    uint8_t *to_exact[8];
    size_t exact_count;
} FloatEmitter;

static void exact_if(FloatEmitter *f, unsigned condition)
{
    f->to_exact[f->exact_count++] = jump_if(condition, NULL);
}

static Opcode one_lane(Opcode opcode, bool is_double)
{
    return opcode | (is_double ? PREFIX_F2 : PREFIX_F3);
}

static Opcode all_lanes(Opcode opcode, bool is_double)
{
    return opcode | (is_double ? PREFIX_66 : 0);
}

/* Goes to the exact path if the first spare register has any bit in the lanes that there are. */
static void exact_if_any(FloatEmitter *f)
{
    encode(VPTEST, f->spare[0],
           buffer_constant((VectorConstant){UINT64_MAX, f->n->size == 16 ? UINT64_MAX : 0}));
    exact_if(f, IF_NOT_EQUAL);
}

static void compare_lane(const FloatEmitter *f, HostRegister left, Operand right)
{
    encode(all_lanes(VUCOMIS, f->is_double), left, right);
}

static Operand in_each_lane(const FloatEmitter *f, uint64_t bits)
{
    uint64_t half = f->is_double ? bits : bits << 32 | (uint32_t)bits;
    return buffer_constant((VectorConstant){half, half});
}

static uint64_t power_of_two(const FloatEmitter *f, int exponent)
{
    return f->is_double ? (uint64_t)(1023 + exponent) << 52 : (uint64_t)(127 + exponent) << 23;
}

static uint64_t sign_bit(const FloatEmitter *f)
{
    return (uint64_t)1 << (f->is_double ? 63 : 31);
}

static int least_exponent(const FloatEmitter *f)
{
    return f->is_double ? -1022 : -126;
}

static HostRegister magnitude(const FloatEmitter *f, HostRegister value)
{
    encode3(VPAND, f->spare[0], value, in_each_lane(f, sign_bit(f) - 1));
    return f->spare[0];
}

static int tested_exponent(const FloatEmitter *f)
{
    return float_tested_exponent(f->operation, f->n->kind & FLOAT_LEAVES);
}

static void compare_bits(const FloatEmitter *f, HostRegister value, uint64_t bits)
{
    alu(ALU_CMP, f->is_double, in_register(value),
        f->is_double ? buffer_constant((VectorConstant){bits, 0}) : immediate((int32_t)bits));
}

/*
 * Checked beforehand, since the host would raise Inexact where a flush does not. Doubling drops the
 * sign, and taking one off makes zero the largest. The host's integer units have time to spare.
 */
static void leave_tiny_operands(FloatEmitter *f)
{
    const HostRegister bits = f->spare[1];
    Operand doubled_less_one = at(bits, -1);
    doubled_less_one.index = bits;
    for (size_t i = 0; i < f->operand_count; i++) {
        const bool is_safe =
            f->n->kind & FLOAT_FIRST_IS_SAFE << i || (i && f->operands[i] == f->operands[i - 1]);
        const bool is_divisor = i == 1 && f->operation->kind == FLOAT_DIVIDE;
        if (is_safe && !is_divisor)
            continue;
        load_bytes(bits, in_register(f->operands[i]), f->is_double ? 8 : 4);
        encode(LEA | width(f->is_double), bits, doubled_less_one);
        if (is_safe)
            continue;
        compare_bits(f, bits, 2 * power_of_two(f, tested_exponent(f)) - 1);
        if (f->n->kind & FLOAT_LEAVES)
            leave_if(IF_BELOW, REQUEST_TINY_OPERAND);
        else
            exact_if(f, IF_BELOW);
    }
    if (f->operation->kind == FLOAT_DIVIDE) {
        compare_bits(f, bits, 2 * power_of_two(f, -float_tested_exponent(f->operation, false)));
        exact_if(f, IF_ABOVE);
    }
}

static void leave_tiny_lanes(FloatEmitter *f)
{
    Opcode add = f->is_double ? VPADDQ : VPADDD;
    Opcode greater = f->is_double ? VPCMPGTQ : VPCMPGTD;
    /* The host compares lanes only as signed numbers. */
    uint64_t bias = sign_bit(f) - 1;
    Operand least = in_each_lane(f, 2 * power_of_two(f, tested_exponent(f)) + bias - 1);
    HostRegister one = f->spare[0];
    HostRegister all = f->spare[1];
    for (size_t i = 0; i < f->operand_count; i++) {
        HostRegister safe = i ? one : all;
        encode3(add, safe, f->operands[i], in_register(f->operands[i]));
        encode3(add, safe, safe, in_each_lane(f, bias));
        encode3(greater, safe, safe, least);
        if (i)
            encode3(VPAND, all, all, in_register(one));
    }
    if (f->operation->kind == FLOAT_DIVIDE) {
        encode3(greater, one, magnitude(f, f->operands[1]),
                in_each_lane(f, power_of_two(f, -tested_exponent(f))));
        encode3(VPANDN, all, one, in_register(all));
    }
    encode(VPTEST, all, in_each_lane(f, UINT64_MAX));
    exact_if(f, IF_NOT_BELOW);
}

/* A NaN; or the least normal number, which ARM, judging before it rounds, may call an underflow. */
static void leave_odd_result(FloatEmitter *f, bool can_underflow)
{
    can_underflow &= !(f->n->kind & FLOAT_FLUSHES); /* whose operands were large enough */
    HostRegister left = can_underflow ? magnitude(f, f->result) : f->result;
    Operand right =
        can_underflow ? in_each_lane(f, power_of_two(f, least_exponent(f))) : in_register(left);
    if (f->packed) {
        encode3(all_lanes(VCMP, f->is_double), f->spare[0], left, right);
        put8(can_underflow ? EQUAL_OR_UNORDERED : UNORDERED);
        exact_if_any(f);
    } else {
        compare_lane(f, left, right);
        exact_if(f, can_underflow ? IF_EQUAL : IF_UNORDERED);
    }
}

static HostRegister zeroed_result(FloatEmitter *f)
{
    encode3(VPXOR, f->result, f->result, in_register(f->result));
    return f->result;
}

static void emit_basic(FloatEmitter *f)
{
    static const Opcode opcodes[] = {VADD, VSUB, VMUL, VDIV, VSQRT};
    FloatKind kind = f->operation->kind;
    encode3((f->packed ? all_lanes : one_lane)(opcodes[kind], f->is_double), f->result,
            f->packed && f->operand_count == 1 ? NO_REGISTER : f->operands[0],
            in_register(f->operands[f->operand_count - 1]));
    if (f->packed && f->n->size == 8 && kind == FLOAT_DIVIDE)
        load_bytes(f->result, in_register(f->result), 8); /* the rest is 0 / 0 */
    leave_odd_result(f, kind == FLOAT_MULTIPLY || kind == FLOAT_DIVIDE);
}

static void emit_multiply_add(FloatEmitter *f)
{
    load_bytes(f->result, in_register(f->operands[2]), 16);
    encode3((f->packed ? VFMADD231P : VFMADD231S) | width(f->is_double), f->result, f->operands[0],
            in_register(f->operands[1]));
    leave_odd_result(f, true);
}

static void emit_compare(FloatEmitter *f)
{
    const unsigned shift = 28;
    compare_lane(f, f->operands[0], in_register(f->operands[1]));
    exact_if(f, IF_UNORDERED);
    move(false, f->result, immediate(SET_C << shift));
    encode(CMOV | IF_EQUAL, f->result,
           buffer_constant((VectorConstant){(SET_Z | SET_C) << shift, 0}));
    encode(CMOV | IF_BELOW, f->result,
           buffer_constant((VectorConstant){(uint64_t)SET_N << shift, 0}));
}

static void leave_unordered(FloatEmitter *f)
{
    const Operand last = in_register(f->operands[f->operand_count - 1]);
    if (f->packed) {
        encode3(all_lanes(VCMP, f->is_double), f->spare[0], f->operands[0], last);
        put8(UNORDERED);
        exact_if_any(f);
    } else {
        compare_lane(f, f->operands[0], last);
        exact_if(f, IF_UNORDERED);
    }
}

/* Of two zeros the host gives the second, so both orders together have the right sign. */
static void emit_extreme(FloatEmitter *f)
{
    const FloatKind kind = f->operation->kind;
    const bool is_least = kind == FLOAT_MINIMUM || kind == FLOAT_MINIMUM_NUMBER;
    const Opcode opcode = all_lanes(is_least ? VMIN : VMAX, f->is_double);
    leave_unordered(f);
    encode3(opcode, f->result, f->operands[0], in_register(f->operands[1]));
    encode3(opcode, f->spare[0], f->operands[1], in_register(f->operands[0]));
    encode3(is_least ? VPOR : VPAND, f->result, f->result, in_register(f->spare[0]));
}

static void emit_mask(FloatEmitter *f)
{
    const FloatKind kind = f->operation->kind;
    leave_unordered(f);
    encode3((f->packed ? all_lanes : one_lane)(VCMP, f->is_double), f->result, f->operands[0],
            in_register(f->operands[1]));
    put8(kind == FLOAT_EQUAL ? ARE_EQUAL : kind == FLOAT_GREATER ? IS_GREATER : IS_NOT_LESS);
    if (f->packed && f->n->size == 8)
        load_bytes(f->result, in_register(f->result), 8); /* the rest compares 0 with 0 */
}

/* Only the usual rounding raises Inexact. */
static void round_lane(const FloatEmitter *f, HostRegister to, HostRegister from,
                       FloatRounding rounding)
{
    static const uint8_t controls[] = {[ROUNDS_AS_USUAL] = 4,
                                       [ROUNDS_TO_NEAREST] = 8,
                                       [ROUNDS_DOWN] = 9,
                                       [ROUNDS_UP] = 10,
                                       [ROUNDS_TO_ZERO] = 11};
    encode(f->is_double ? VROUNDPD : VROUNDPS, to, in_register(from));
    put8(controls[rounding]);
}

/* The operand is finite. The host lacks ties away, so that adds the whole part of twice the rest.
 */
static void round_into(const FloatEmitter *f, HostRegister to)
{
    const HostRegister value = f->operands[0], rest = f->spare[0];
    if (f->operation->rounding != ROUNDS_TIES_AWAY) {
        round_lane(f, to, value, f->operation->rounding);
        return;
    }
    round_lane(f, to, value, ROUNDS_TO_ZERO);
    encode3(one_lane(VSUB, f->is_double), rest, value, in_register(to));
    encode3(one_lane(VADD, f->is_double), rest, rest, in_register(rest));
    round_lane(f, rest, rest, ROUNDS_TO_ZERO);
    encode3(one_lane(VADD, f->is_double), to, to, in_register(rest));
    encode3(VPAND, rest, value, in_each_lane(f, sign_bit(f)));
    encode3(VPOR, to, to, in_register(rest));
}

static void emit_round(FloatEmitter *f)
{
    /* Infinity is equal to this, and a NaN sets the same flag. */
    const int past_largest = 2 - least_exponent(f);
    compare_lane(f, magnitude(f, f->operands[0]), in_each_lane(f, power_of_two(f, past_largest)));
    exact_if(f, IF_EQUAL);
    round_into(f, f->result);
}

static void emit_resize(FloatEmitter *f)
{
    HostRegister result = zeroed_result(f);
    encode3(one_lane(VCVT_RESIZE, f->is_double), result, result, in_register(f->operands[0]));
    f->is_double = !f->is_double;
    leave_odd_result(f, !f->is_double);
}

static void emit_from_integer(FloatEmitter *f)
{
    const FloatOperation *operation = f->operation;
    Operand from = in_register(f->operands[0]);
    HostRegister result = zeroed_result(f);
    if (operation->is_unsigned && operation->operand_size == 8) {
        encode(TEST | WIDE, from.base, from);
        exact_if(f, IF_SIGN);
    }
    encode3(one_lane(VCVT_FROM_INTEGER, operation->result_size == 8) |
                width(operation->operand_size == 8 || operation->is_unsigned),
            result, result, from);
}

static bool rounds_first(const FloatOperation *operation)
{
    return operation->kind == FLOAT_TO_INTEGER && operation->rounding &&
           operation->rounding != ROUNDS_TO_ZERO;
}

static void emit_to_integer(FloatEmitter *f)
{
    const FloatOperation *operation = f->operation;
    const int bits =
        8 * operation->result_size - (!operation->is_unsigned || operation->result_size == 8);
    const Opcode truncate = one_lane(VCVT_TRUNCATE, f->is_double) | width(bits > 31);
    HostRegister value = f->operands[0];
    /* As an integer, a negative number or a NaN is larger than any that is in range. */
    load_bytes(f->result, in_register(operation->is_unsigned ? value : magnitude(f, value)), 8);
    alu(ALU_CMP, true, in_register(f->result),
        buffer_constant((VectorConstant){power_of_two(f, bits - rounds_first(operation)), 0}));
    exact_if(f, IF_NOT_BELOW);
    /* This also raises Inexact for the conversion that follows. */
    encode(truncate, f->result, in_register(value));
    if (rounds_first(operation)) {
        round_into(f, f->rounded);
        encode(truncate, f->result, in_register(f->rounded));
    }
}

/* Only signed 32-bit lanes. */
static void emit_packed_conversion(FloatEmitter *f)
{
    bool to_integer = f->operation->kind == FLOAT_TO_INTEGER;
    if (to_integer) {
        encode3(VPCMPGTD, f->spare[0], magnitude(f, f->operands[0]),
                in_each_lane(f, power_of_two(f, 31) - 1));
        exact_if_any(f);
    }
    encode(to_integer ? VCVTTPS2DQ : VCVTDQ2PS, f->result, in_register(f->operands[0]));
}

static void emit_exact_path(const FloatEmitter *f)
{
    const uint8_t *done = code;
    const uint8_t *stub = start_cold();
    for (size_t i = 0; i < f->exact_count; i++)
        patch_jump(f->to_exact[i], stub);
    for (size_t i = 0; i < f->operand_count; i++) {
        store_bytes(state_at(&native.float_operands[i]), in_register(f->operands[i]),
                    f->operands[i] >= XMM0 ? 16 : 8);
    }
    store_bytes(state_at(native.arguments), immediate(state_at(f->operation).value), 8);
    emit_request(REQUEST_FLOAT, (size_t)f->n->size << 1 | (f->n->kind & FLOAT_STANDARD));
    load_bytes(f->result, state_at(native.float_operands), f->n->size);
    jump(done);
    end_cold();
}

void emit_float(const Node *n, HostRegister wanted)
{
    static void (*const emitters[FLOAT_KIND_COUNT])(FloatEmitter *) = {
        [FLOAT_ADD... FLOAT_SQUARE_ROOT] = emit_basic,
        [FLOAT_MULTIPLY_ADD] = emit_multiply_add,
        [FLOAT_COMPARE] = emit_compare,
        [FLOAT_MINIMUM... FLOAT_MAXIMUM_NUMBER] = emit_extreme,
        [FLOAT_EQUAL... FLOAT_GREATER] = emit_mask,
        [FLOAT_ROUND] = emit_round,
        [FLOAT_RESIZE] = emit_resize,
        [FLOAT_FROM_INTEGER] = emit_from_integer,
        [FLOAT_TO_INTEGER] = emit_to_integer,
    };
    (void)wanted;
    FloatEmitter f = {n, (const FloatOperation *)(intptr_t)n->imm, .operand_count = 0};
    bool from_integer = f.operation->kind == FLOAT_FROM_INTEGER;
    f.is_double = f.operation->operand_size == 8;
    f.packed = n->size > f.operation->result_size;
    const Ref operands[] = {n->a, n->b, n->c};
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        prepare(operands[i]);
    for (; f.operand_count < COUNT_OF(operands) && operands[f.operand_count]; f.operand_count++) {
        Ref operand = operands[f.operand_count];
        f.operands[f.operand_count] =
            from_integer && !f.packed ? use_register(operand) : use_vector(operand);
        f.operand_set |= register_bit(f.operands[f.operand_count]);
    }
    buffer.has_floats = true;
    flags_clobber();
    /* Every register must be settled before the first jump to the exact path. */
    bool integer_result =
        f.operation->kind == FLOAT_COMPARE || (f.operation->kind == FLOAT_TO_INTEGER && !f.packed);
    f.result = integer_result ? define(n, NO_REGISTER, 0) : define_vector(n, f.operand_set);
    f.spare[0] = temporary_vector();
    f.rounded = rounds_first(f.operation) ? temporary_vector() : NO_REGISTER;
    if ((n->kind & FLOAT_FLUSHES) && !from_integer) {
        f.spare[1] = f.packed ? temporary_vector() : temporary();
        (f.packed ? leave_tiny_lanes : leave_tiny_operands)(&f);
    }
    if (f.packed && f.operation->kind >= FLOAT_FROM_INTEGER)
        emit_packed_conversion(&f);
    else
        emitters[f.operation->kind](&f);
    if (f.exact_count)
        emit_exact_path(&f);
}
