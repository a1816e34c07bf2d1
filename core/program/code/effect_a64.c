/* What an AArch64 instruction does to control flow, SP and the saved registers. */
#include "core/program/code/effect.h"

#include "core/base/reader.h"

/* Register 31 is SP in some places, and zero in others. */
static unsigned or_zero(unsigned number)
{
    return number == 31 ? REG_NONE : number;
}

static GuestAddr relative(uint32_t word, GuestAddr address, unsigned high, unsigned low)
{
    return address + (uint64_t)sign_extend(bits_of(word, high, low), high - low + 1) * 4;
}

static Effect branch(uint32_t word, GuestAddr address)
{
    if ((word & 0x7c000000) == 0x14000000)
        return effect_jumping(relative(word, address, 25, 0), false);
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
        return effect_jumping(relative(word, address, 23, 5), true);
    if ((word & 0x7e000000) == 0x36000000)
        return effect_jumping(relative(word, address, 18, 5), true);
    if ((word & 0xfe000000) == 0xd6000000)
        return effect_jumping(0, false);
    return effect_writing((word & 0xffe00000) == 0xd5200000 ? or_zero(word & 31) : REG_NONE);
}

static Effect with_immediate(uint32_t word, GuestAddr address)
{
    unsigned rd = word & 31;
    unsigned rn = bits_of(word, 9, 5);
    if ((word & 0x1f000000) == 0x10000000) { /* adr, adrp */
        int64_t offset = sign_extend(bits_of(word, 23, 5) << 2 | bits_of(word, 30, 29), 21);
        GuestAddr value = word >> 31 ? align_down(address, 4096) + (uint64_t)offset * 4096
                                     : address + (uint64_t)offset;
        return effect_of(OP_ADD, or_zero(rd), REG_NONE, REG_NONE, (int64_t)value, 0);
    }
    if ((word & 0x1f800000) == 0x11000000) { /* add, sub */
        int64_t value = (int64_t)bits_of(word, 21, 10) << 12 * bits_of(word, 22, 22);
        return effect_of(OP_ADD, word >> 29 & 1 ? or_zero(rd) : rd, rn, REG_NONE,
                         word >> 30 & 1 ? -value : value, 0);
    }
    if ((word & 0x1f800000) == 0x12800000) { /* movn, movz, movk */
        unsigned shift = 16 * bits_of(word, 22, 21);
        uint64_t value = bits_of(word, 20, 5);
        if (bits_of(word, 30, 29) == 3)
            return effect_of(OP_INSERT, or_zero(rd), REG_NONE, REG_NONE, (int64_t)value, shift);
        value = word >> 30 & 1 ? value << shift : ~(value << shift);
        return effect_of(OP_ADD, or_zero(rd), REG_NONE, REG_NONE, (int64_t)value, 0);
    }
    if ((word & 0xff80001f) == 0x9200001f) /* and sp, xN, #-alignment */
        return effect_of(OP_ALIGN, REG_SP, or_zero(rn), REG_NONE, 0, 0);
    return effect_writing(or_zero(rd));
}

static Effect with_registers(uint32_t word)
{
    unsigned rd = word & 31;
    unsigned rn = bits_of(word, 9, 5);
    unsigned rm = or_zero(bits_of(word, 20, 16));
    Operation operation = word >> 30 & 1 ? OP_SUBTRACT : OP_ADD;
    if ((word & 0xffe01c1f) == 0xeb20001f)
        return effect_of(OP_COMPARE, REG_NONE, rn, rm, 0, 0);
    if ((word & 0xbfe01c00) == 0x8b200000) /* extended, which may name SP */
        return effect_of(operation, rd, rn, rm, 0, 0);
    if ((word & 0x9f20fc00) == 0x8b000000)
        return effect_of(operation, or_zero(rd), or_zero(rn), rm, 0, 0);
    if ((word & 0x7fe0ffe0) == 0x2a0003e0) /* mov */
        return effect_of(OP_ADD, or_zero(rd), rm, REG_NONE, 0, 0);
    bool only_sets_flags = (word & 0x1fe00000) == 0x1a400000;
    return effect_writing(only_sets_flags ? REG_NONE : or_zero(rd));
}

static Effect transfer(uint32_t word, GuestAddr address)
{
    bool is_vector = word >> 26 & 1;
    bool is_load = word >> 22 & 1;
    unsigned rt = is_vector ? REG_NONE : or_zero(word & 31);
    unsigned rn = bits_of(word, 9, 5);
    unsigned scale = word >> 30;
    if ((word & 0x3b000000) == 0x18000000) {
        unsigned size = is_vector ? 4U << scale : 4U << (scale & 1);
        return effect_of(OP_LOAD, rt, REG_NONE, REG_NONE, (int64_t)relative(word, address, 23, 5),
                         size);
    }
    Effect effect = effect_writing(is_load ? rt : REG_NONE);
    bool stores_link = rt == A64_LR;
    if ((word & 0x3b000000) == 0x39000000) {
        if (is_vector && word >> 23 & 1)
            scale = 4;
        is_load |= !is_vector && word >> 23 & 1;
        effect = effect_of(is_load ? OP_LOAD : OP_STORE, is_load ? rt : REG_NONE, rn, REG_NONE,
                           bits_of(word, 21, 10) << scale, 1U << scale);
    } else if ((word & 0x3a000000) == 0x28000000) { /* a pair */
        stores_link |= !is_vector && bits_of(word, 14, 10) == A64_LR;
        if (word >> 23 & 1 && rn == REG_SP)
            effect.sp_change = (int32_t)sign_extend(bits_of(word, 21, 15), 7) *
                               (4 << (is_vector ? scale : scale / 2));
    } else if ((word & 0x3b200400) == 0x38000400 && rn == REG_SP) {
        effect.sp_change = (int32_t)sign_extend(bits_of(word, 20, 12), 9);
    }
    effect.saves_link = stores_link && !is_load && rn == REG_SP;
    return effect;
}

Effect a64_effect(uint32_t encoding, GuestAddr address)
{
    if ((encoding & 0x0a000000) == 0x08000000)
        return transfer(encoding, address);
    if ((encoding & 0x1c000000) == 0x10000000)
        return with_immediate(encoding, address);
    if ((encoding & 0x1c000000) == 0x14000000)
        return branch(encoding, address);
    if ((encoding & 0x0e000000) == 0x0a000000)
        return with_registers(encoding);
    return effect_writing(REG_NONE);
}
