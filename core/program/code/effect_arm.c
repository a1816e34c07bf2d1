/* ARM and Thumb. The decoders use the architecture's register numbers; `finish` makes them ours. */
#include "core/program/code/effect.h"

#include "core/base/reader.h"

enum {
    SP = 13,
    PC = 15
};

static uint8_t renumbered(uint8_t number)
{
    return number == SP ? REG_SP : number == PC ? REG_NONE : number;
}

static Effect finish(Effect effect, GuestAddr pc_value)
{
    if (effect.rd == PC)
        effect.control = CONTROL_JUMP;
    if (effect.rn == PC || effect.rm == PC)
        effect.immediate += (int64_t)pc_value;
    effect.rd = renumbered(effect.rd);
    effect.rn = renumbered(effect.rn);
    effect.rm = renumbered(effect.rm);
    return effect;
}

static Effect add(unsigned rd, unsigned rn, int64_t immediate)
{
    return effect_of(OP_ADD, rd, rn, REG_NONE, immediate, 0);
}

static Effect branch(GuestAddr base, uint32_t offset, unsigned bits, bool conditional)
{
    return effect_jumping((uint32_t)(base + (uint64_t)sign_extend(offset, bits)), conditional);
}

static Effect access(bool is_load, unsigned rt, unsigned rn, int64_t offset, unsigned size)
{
    Effect effect = effect_of(is_load ? OP_LOAD : OP_STORE, is_load ? rt : REG_NONE, rn, REG_NONE,
                              offset, size);
    effect.saves_link = !is_load && rt == ARM_LR && rn == SP;
    return effect;
}

static Effect indexed(Effect effect, bool before, bool writes_back)
{
    if (writes_back && effect.rn == SP)
        effect.sp_change = (int32_t)effect.immediate;
    if (!before)
        effect.immediate = 0;
    return effect;
}

static int64_t signed_by(uint32_t word, uint32_t offset)
{
    return word >> 23 & 1 ? offset : -(int64_t)offset;
}

/* ldm and stm, whose fields are the same in ARM and Thumb-2. */
static Effect multiple(uint32_t word)
{
    bool is_load = word >> 20 & 1;
    bool on_stack = bits_of(word, 19, 16) == SP;
    Effect effect = effect_writing(REG_NONE);
    if (on_stack && word >> 21 & 1)
        effect.sp_change =
            (int32_t)signed_by(word, 4 * (uint32_t)__builtin_popcount(word & 0xffff));
    effect.saves_link = on_stack && !is_load && word >> ARM_LR & 1;
    effect.control = is_load && word >> PC & 1 ? CONTROL_JUMP : CONTROL_NEXT;
    return effect;
}

/* vldr, vpush and their kin, likewise. */
static Effect coprocessor_transfer(uint32_t word)
{
    if ((word & 0x0fe00000) == 0x0c400000)
        return effect_writing(REG_NONE);
    Effect effect = access(word >> 20 & 1, REG_NONE, bits_of(word, 19, 16),
                           signed_by(word, 4 * (word & 0xff)), word >> 8 & 1 ? 8 : 4);
    return indexed(effect, word >> 24 & 1, word >> 21 & 1);
}

static uint32_t rotated(uint32_t value, unsigned amount)
{
    return value >> amount | value << (-amount & 31);
}

static Effect arm_data_processing(uint32_t word)
{
    enum {
        AND,
        SUB = 2,
        ADD = 4,
        TST = 8,
        CMP = 10,
        ORR = 12,
        MOV,
        BIC,
        MVN
    };
    unsigned opcode = bits_of(word, 24, 21);
    unsigned rd = bits_of(word, 15, 12);
    unsigned rn = bits_of(word, 19, 16);
    bool has_immediate = word >> 25 & 1;
    uint32_t value = has_immediate ? rotated(word & 0xff, 2 * bits_of(word, 11, 8)) : 0;
    unsigned rm = has_immediate ? REG_NONE : word & 15;
    bool only_sets_flags = opcode >= TST && opcode < ORR;
    if (!has_immediate && bits_of(word, 11, 4))
        return effect_writing(only_sets_flags ? REG_NONE : rd);
    if (opcode == ADD)
        return effect_of(OP_ADD, rd, rn, rm, value, 0);
    if (opcode == SUB)
        return has_immediate ? add(rd, rn, -(int64_t)value)
                             : effect_of(OP_SUBTRACT, rd, rn, rm, 0, 0);
    if (opcode == MOV || (opcode == MVN && has_immediate))
        return add(rd, rm, opcode == MVN ? ~value : value);
    if (opcode == CMP)
        return effect_of(OP_COMPARE, REG_NONE, rn, rm, value, 0);
    if ((opcode == BIC || opcode == AND) && rn == SP)
        return effect_of(OP_ALIGN, rd, rn, REG_NONE, 0, 0);
    return effect_writing(only_sets_flags ? REG_NONE : rd);
}

static Effect arm_conditional(uint32_t word, GuestAddr pc)
{
    unsigned rd = bits_of(word, 15, 12);
    unsigned rn = bits_of(word, 19, 16);
    bool is_load = word >> 20 & 1;
    bool before = word >> 24 & 1;
    bool writes_back = !before || word >> 21 & 1;
    if ((word & 0x0e000000) == 0x0a000000)
        return branch(pc, word << 2, 26, false);
    if ((word & 0x0e000000) == 0x04000000)
        return indexed(
            access(is_load, rd, rn, signed_by(word, word & 0xfff), word >> 22 & 1 ? 1 : 4), before,
            writes_back);
    if ((word & 0x0fb00ff0) == 0x07900000)
        return effect_of(OP_LOAD, rd, rn, word & 15, 0, word >> 22 & 1 ? 1 : 4);
    if ((word & 0x0e000000) == 0x06000000)
        return effect_writing(word & 0x10 ? (rd == PC ? rn : rd) : is_load ? rd : REG_NONE);
    if ((word & 0x0e000000) == 0x08000000)
        return multiple(word);
    if ((word & 0x0e000000) == 0x0c000000)
        return coprocessor_transfer(word);
    if ((word & 0x0e000000) == 0x0e000000)
        return effect_writing((word & 0x01100010) == 0x00100010 && rd != PC ? rd : REG_NONE);
    if ((word & 0x0fffffd0) == 0x012fff10)
        return effect_jumping(0, false);
    if ((word & 0x0ff00000) == 0x03000000)
        return add(rd, REG_NONE, rn << 12 | (word & 0xfff));
    if ((word & 0x0ff00000) == 0x03400000)
        return effect_of(OP_INSERT, rd, REG_NONE, REG_NONE, rn << 12 | (word & 0xfff), 16);
    if ((word & 0x0f0000f0) == 0x00000090)
        return effect_writing(rn);                          /* a multiply */
    if ((word & 0x0e400090) == 0x00400090 && word & 0x60) { /* halfwords and doublewords */
        bool is_double = !is_load && word & 0x40;
        int64_t offset = signed_by(word, bits_of(word, 11, 8) << 4 | (word & 15));
        return indexed(
            access(is_double ? !(word & 0x20) : is_load, rd, rn, offset, is_double ? 8 : 2), before,
            writes_back);
    }
    if ((word & 0x0e000090) == 0x00000090 || (word & 0x0d900000) == 0x01000000)
        return effect_writing(is_load ? rd : REG_NONE);
    return arm_data_processing(word);
}

Effect arm_effect(uint32_t encoding, GuestAddr address)
{
    GuestAddr pc = address + 8;
    if (encoding >> 25 == 0x7d) /* blx */
        return branch(pc | 1, encoding << 2 | (encoding >> 23 & 2), 26, false);
    if (encoding >> 28 == 15 || (encoding & 0x0ff000f0) == 0x07f000f0)
        return effect_writing(REG_NONE);
    Effect effect = finish(arm_conditional(encoding, pc), pc);
    effect.conditional = encoding >> 28 != 14;
    return effect;
}

static Effect thumb_miscellaneous(uint32_t half, GuestAddr pc)
{
    if ((half & 0xff00) == 0xb000)
        return add(SP, SP, (half & 0x80 ? -4 : 4) * (int64_t)(half & 0x7f));
    if ((half & 0xf500) == 0xb100)
        return effect_jumping((pc | 1) + (half >> 3 & 0x40) + (half >> 2 & 0x3e), true);
    if ((half & 0xfe00) == 0xb400)
        return multiple(0x092d0000 | (half & 0x100) << 6 | (half & 0xff));
    if ((half & 0xfe00) == 0xbc00)
        return multiple(0x08bd0000 | (half & 0x100) << 7 | (half & 0xff));
    Effect effect = effect_writing((half & 0xf700) == 0xb200 ? half & 7 : REG_NONE);
    if ((half & 0xff00) == 0xbf00 && half & 15)
        effect.it_length = (uint8_t)(4 - __builtin_ctz(half));
    return effect;
}

static Effect thumb_with_registers(uint32_t half)
{
    unsigned rd = (half >> 4 & 8) | (half & 7);
    unsigned rm = bits_of(half, 6, 3);
    switch (half >> 8) {
    case 0x44:
        return effect_of(OP_ADD, rd, rd, rm, 0, 0);
    case 0x45:
        return effect_of(OP_COMPARE, REG_NONE, rd, rm, 0, 0);
    case 0x46:
        return add(rd, rm, 0);
    case 0x47:
        return effect_jumping(0, false);
    default:
        return effect_writing(half >> 8 == 0x42 && half >> 6 != 0x109 ? REG_NONE : half & 7);
    }
}

static Effect thumb16(uint32_t half, GuestAddr pc)
{
    unsigned rd = half & 7;
    unsigned rn = bits_of(half, 5, 3);
    unsigned third = bits_of(half, 8, 6);
    unsigned upper = bits_of(half, 10, 8);
    int64_t byte = half & 0xff;
    int64_t literal = (int64_t)align_down(pc, 4) + 4 * byte;
    bool is_load = half >> 11 & 1;
    switch (half >> 12) {
    case 0x0:
        return effect_writing(rd);
    case 0x1:
        if (!is_load)
            return effect_writing(rd);
        if (half & 0x400)
            return add(rd, rn, half & 0x200 ? -(int64_t)third : third);
        return effect_of(half & 0x200 ? OP_SUBTRACT : OP_ADD, rd, rn, third, 0, 0);
    case 0x2:
        return is_load ? effect_writing(REG_NONE) : add(upper, REG_NONE, byte);
    case 0x3:
        return add(upper, upper, is_load ? -byte : byte);
    case 0x4:
        return is_load ? access(true, upper, REG_NONE, literal, 4) : thumb_with_registers(half);
    case 0x5:
        return half >> 9 == 0x2c ? effect_of(OP_LOAD, rd, rn, third, 0, 4)
                                 : effect_writing(half >= 0x5600 ? rd : REG_NONE);
    case 0x6:
    case 0x7:
    case 0x8: {
        unsigned size = half >> 12 == 6 ? 4 : (half >> 12) - 6;
        return access(is_load, rd, rn, (int64_t)bits_of(half, 10, 6) * size, size);
    }
    case 0x9:
        return access(is_load, upper, SP, 4 * byte, 4);
    case 0xa:
        return is_load ? add(upper, SP, 4 * byte) : add(upper, REG_NONE, literal);
    case 0xb:
        return thumb_miscellaneous(half, pc);
    case 0xd:
        return half >= 0xde00 ? effect_writing(REG_NONE) : branch(pc | 1, half << 1, 9, true);
    case 0xe:
        return branch(pc | 1, half << 1, 12, false);
    default:
        return effect_writing(upper);
    }
}

static Effect thumb_branch(uint32_t word, GuestAddr pc)
{
    uint32_t sign = word >> 26 & 1;
    uint32_t j1 = word >> 13 & 1;
    uint32_t j2 = word >> 11 & 1;
    uint32_t low = (word & 0x7ff) << 1;
    if (!(word & 0x5000)) {
        if (bits_of(word, 25, 23) == 7)
            return effect_writing(REG_NONE);
        uint32_t offset = sign << 20 | j2 << 19 | j1 << 18 | bits_of(word, 21, 16) << 12 | low;
        return branch(pc | 1, offset, 21, true);
    }
    uint32_t offset = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 |
                      bits_of(word, 25, 16) << 12 | low;
    return branch(word & 0x1000 ? pc | 1 : align_down(pc, 4), offset, 25, false);
}

static Effect thumb_data_processing(uint32_t word, GuestAddr pc)
{
    enum {
        ORR = 2,
        ORN,
        ADD = 8,
        SUB = 13
    };
    unsigned opcode = bits_of(word, 24, 21);
    unsigned rn = bits_of(word, 19, 16);
    unsigned rd = bits_of(word, 11, 8) == PC ? REG_NONE : bits_of(word, 11, 8);
    uint32_t plain = (word >> 26 & 1) << 11 | bits_of(word, 14, 12) << 8 | (word & 0xff);
    if (word >> 28 == 14) {
        if (word & 0x70f0 || (opcode != ADD && opcode != SUB))
            return effect_writing(rd);
        Operation operation = opcode == ADD ? OP_ADD : rd == REG_NONE ? OP_COMPARE : OP_SUBTRACT;
        return effect_of(operation, rd, rn, word & 15, 0, 0);
    }
    if (word >> 25 & 1) {
        if (opcode == 2)
            return add(rd, REG_NONE, rn << 12 | plain);
        if (opcode == 6)
            return effect_of(OP_INSERT, rd, REG_NONE, REG_NONE, rn << 12 | plain, 16);
        int64_t offset = opcode ? -(int64_t)plain : plain;
        return opcode == 0 || opcode == 5 ? add(rd, rn, offset - (rn == PC ? (int64_t)pc & 2 : 0))
                                          : effect_writing(rd);
    }
    static const uint32_t repeats[] = {1, 0x00010001, 0x01000100, 0x01010101};
    uint32_t value = plain < 0x400 ? (plain & 0xff) * repeats[plain >> 8]
                                   : rotated(0x80 | (plain & 0x7f), plain >> 7);
    if (opcode == ADD || opcode == SUB)
        return add(rd, rn, opcode == SUB ? -(int64_t)value : value);
    if ((opcode == ORR || opcode == ORN) && rn == PC)
        return add(rd, REG_NONE, opcode == ORN ? ~value : value);
    return effect_writing(rd);
}

static Effect thumb_transfer(uint32_t word)
{
    unsigned rn = bits_of(word, 19, 16);
    unsigned rt = bits_of(word, 15, 12);
    unsigned size = 1U << bits_of(word, 22, 21);
    bool is_load = word >> 20 & 1;
    if ((rt == PC && size < 4) || (word & 0x01100000) == 0x01000000) /* a hint, or NEON */
        return effect_writing(REG_NONE);
    if (word >> 23 & 1 || rn == PC)
        return access(is_load, rt, rn, signed_by(word, word & 0xfff), size);
    if (word & 0x800) {
        int64_t offset = word & 0x200 ? word & 0xff : -(int64_t)(word & 0xff);
        return indexed(access(is_load, rt, rn, offset, size), word & 0x400, word & 0x100);
    }
    if (is_load && !(word & 0x30))
        return effect_of(OP_LOAD, rt, rn, word & 15, 0, size);
    return effect_writing(is_load ? rt : REG_NONE);
}

static Effect thumb32(uint32_t word, GuestAddr pc)
{
    if ((word & 0xf8008000) == 0xf0008000)
        return thumb_branch(word, pc);
    if ((word & 0xf8000000) == 0xf0000000 || (word & 0xfe000000) == 0xea000000)
        return thumb_data_processing(word, pc);
    if ((word & 0xfe400000) == 0xe8000000)
        return multiple(word);
    if ((word & 0xfff0ffe0) == 0xe8d0f000) /* tbb, tbh */
        return effect_jumping(0, false);

    Effect effect = effect_writing(word >> 25 == 0x7d ? bits_of(word, 11, 8) : REG_NONE);
    if ((word & 0xfe000000) == 0xf8000000) {
        effect = thumb_transfer(word);
    } else if ((word & 0xfe000000) == 0xec000000) {
        effect = coprocessor_transfer(word);
    } else if ((word & 0xfe400000) == 0xe8400000 && word & 0x01200000) { /* ldrd, strd */
        effect = access(word >> 20 & 1, bits_of(word, 15, 12), bits_of(word, 19, 16),
                        signed_by(word, 4 * (word & 0xff)), 8);
        effect = indexed(effect, word >> 24 & 1, word >> 21 & 1);
    }
    if (effect.rn == PC) /* which reads as a multiple of 4 here */
        effect.immediate -= (int64_t)pc & 2;
    return effect;
}

Effect thumb_effect(uint32_t encoding, GuestAddr address)
{
    GuestAddr pc = address + 4;
    return finish(encoding >> 16 ? thumb32(encoding, pc) : thumb16(encoding, pc), pc);
}
