/* Decodes additions, loads and stores. Forms that compilers do not use for arrays are left out. */
#include "core/tools/bounds/addressing.h"

#include "core/program/code/effect.h"

enum {
    ARM_PC = 15,
    A64_ZERO = 31,
};

static Addressing indexed(AddressingKind kind, unsigned rd, unsigned base, unsigned index,
                          unsigned shift)
{
    return (Addressing){kind, rd, base, index, .shift = shift};
}

static Addressing offset_from(AddressingKind kind, unsigned rd, unsigned base, int64_t offset)
{
    return (Addressing){kind, rd, base, .offset = offset};
}

static Addressing a64_extended(Addressing found, unsigned option)
{
    found.extension = option == 2   ? EXTEND_UNSIGNED_32
                      : option == 6 ? EXTEND_SIGNED_32
                                    : EXTEND_NONE;
    return option & 2 && found.index != A64_ZERO ? found : (Addressing){0};
}

static Addressing a64(uint32_t code)
{
    const unsigned rd = bits_of(code, 4, 0);
    const unsigned rn = bits_of(code, 9, 5);
    const unsigned rm = bits_of(code, 20, 16);
    const unsigned scale = (code & 0x04800000) == 0x04800000 ? 4 : code >> 30;
    if ((code & 0xffe00000) == 0x8b000000 && rn != A64_ZERO)
        return a64_extended(indexed(ADDS_INDEX, rd, rn, rm, bits_of(code, 15, 10)), 3);
    if ((code & 0xffe00000) == 0x8b200000)
        return a64_extended(indexed(ADDS_INDEX, rd, rn, rm, bits_of(code, 12, 10)),
                            bits_of(code, 15, 13));
    if ((code & 0xbf800000) == 0x91000000) {
        const int64_t amount = bits_of(code, 21, 10) << (code & 1 << 22 ? 12 : 0);
        return offset_from(ADDS_CONSTANT, rd, rn, code & 1 << 30 ? -amount : amount);
    }
    if ((code & 0x3b200c00) == 0x38200800)
        return a64_extended(indexed(ACCESS_INDEXED, rd, rn, rm, code & 1 << 12 ? scale : 0),
                            bits_of(code, 15, 13));
    if ((code & 0x3b000000) == 0x39000000)
        return offset_from(ACCESS_FIXED, rd, rn, bits_of(code, 21, 10) << scale);
    if ((code & 0x3b200000) == 0x38000000)
        return offset_from(code & 1 << 10 ? ACCESS_STEPPING : ACCESS_FIXED, rd, rn,
                           (int32_t)(code << 11) >> 23);
    return (Addressing){0};
}

static int64_t signed_by(uint32_t code, unsigned up_bit, uint32_t amount)
{
    return code >> up_bit & 1 ? (int64_t)amount : -(int64_t)amount;
}

/* VFP's loads and stores have one form in ARM and Thumb. */
static Addressing floating_point(uint32_t code)
{
    return (code & 0x0f200e00) == 0x0d000a00
               ? offset_from(ACCESS_FIXED, ARM_PC, bits_of(code, 19, 16),
                             signed_by(code, 23, 4 * (code & 0xff)))
               : (Addressing){0};
}

static Addressing arm(uint32_t code)
{
    const unsigned rd = bits_of(code, 15, 12);
    const unsigned rn = bits_of(code, 19, 16);
    const AddressingKind fixed = (code & 0x01200000) == 0x01000000 ? ACCESS_FIXED : ACCESS_STEPPING;
    const bool is_wide_or_half = (code & 0x0e000090) == 0x00000090 && code & 0x60;
    if (code >> 28 == 15)
        return (Addressing){0};
    if ((code & 0x0fe00070) == 0x00800000)
        return indexed(ADDS_INDEX, rd, rn, code & 15, bits_of(code, 11, 7));
    if ((code & 0x0fa00070) == 0x07800000)
        return indexed(ACCESS_INDEXED, rd, rn, code & 15, bits_of(code, 11, 7));
    if ((code & 0x0e000000) == 0x04000000)
        return offset_from(fixed, rd, rn, signed_by(code, 23, code & 0xfff));
    if (is_wide_or_half && code & 1 << 22)
        return offset_from(fixed, rd, rn, signed_by(code, 23, (code >> 4 & 0xf0) | (code & 15)));
    if (is_wide_or_half && (code & 0x01a00000) == 0x01800000)
        return indexed(ACCESS_INDEXED, rd, rn, code & 15, 0);
    return floating_point(code);
}

static Addressing narrow_thumb(uint32_t code)
{
    const unsigned rd = code & 7;
    const unsigned rn = bits_of(code, 5, 3);
    const unsigned any_rd = rd | (code >> 4 & 8);
    if ((code & 0xfe00) == 0x1800)
        return indexed(ADDS_INDEX, rd, rn, bits_of(code, 8, 6), 0);
    if ((code & 0xff00) == 0x4400)
        return indexed(ADDS_INDEX, any_rd, any_rd, bits_of(code, 6, 3), 0);
    if ((code & 0xf000) == 0x5000)
        return indexed(ACCESS_INDEXED, rd, rn, bits_of(code, 8, 6), 0);
    if ((code & 0xe000) == 0x6000 || (code & 0xf000) == 0x8000)
        return offset_from(ACCESS_FIXED, rd, rn,
                           bits_of(code, 10, 6) << (code >> 12 == 6 ? 2 : code >> 12 == 8));
    return (Addressing){0};
}

static Addressing wide_thumb(uint32_t code)
{
    const unsigned rn = bits_of(code, 19, 16);
    const unsigned rt = bits_of(code, 15, 12);
    if ((code & 0xffe08030) == 0xeb000000)
        return indexed(ADDS_INDEX, bits_of(code, 11, 8), rn, code & 15,
                       bits_of(code, 14, 12) << 2 | bits_of(code, 7, 6));
    if ((code & 0xfe800000) == 0xf8800000)
        return offset_from(ACCESS_FIXED, rt, rn, code & 0xfff);
    if ((code & 0xfe800fc0) == 0xf8000000)
        return indexed(ACCESS_INDEXED, rt, rn, code & 15, bits_of(code, 5, 4));
    if ((code & 0xfe800800) == 0xf8000800)
        return offset_from(code & 1 << 8 ? ACCESS_STEPPING : ACCESS_FIXED, rt, rn,
                           signed_by(code, 9, code & 0xff));
    if ((code & 0xff600000) == 0xe9400000)
        return offset_from(ACCESS_FIXED, rt, rn, signed_by(code, 23, 4 * (code & 0xff)));
    return code >> 28 == 14 ? floating_point(code) : (Addressing){0};
}

Addressing addressing_of(const Instruction *instruction)
{
    const uint32_t code = instruction->encoding;
    if (instruction->isa == ISA_A64)
        return a64(code);
    Addressing found = instruction->isa == ISA_ARM ? arm(code)
                       : instruction->size == 2    ? narrow_thumb(code)
                                                   : wide_thumb(code);
    if (found.kind == ADDRESSING_OTHER) {
        const Effect effect = instruction_effect(instruction);
        if (effect.operation == OP_ADD && effect.rm == REG_NONE && effect.rn < ARM_PC)
            found = offset_from(ADDS_CONSTANT, effect.rd, effect.rn, effect.immediate);
    }
    return found.base == ARM_PC || found.index == ARM_PC ? (Addressing){0} : found;
}
