/*
 * Passes the guest's prefetches on to the host, where the decoder drops them. Hash tables and
 * compressors count on them to hide their cache misses.
 *
 * A prefetch changes nothing and never faults on either machine, so its address needs no test.
 */
#include "core/engine/lift/lifter.h"

enum {
    A64_ZERO = 31,
    ARM_PC = 15,
};

static Ref a64_index(uint32_t encoding)
{
    const unsigned number = extract32(encoding, 16, 5);
    const bool is_wide = extract32(encoding, 13, 1), is_signed = extract32(encoding, 15, 1);
    const Ref value = number == A64_ZERO ? ir_constant(0) : get_register(number);
    const Ref index = is_wide ? value : is_signed ? ir_extend(true, value, 4) : ir_low_half(value);
    return ir_with_constant(IR_SHIFT_LEFT, true, index, extract32(encoding, 12, 1) ? 3 : 0);
}

/* Each of these gives what is added to the base register, or 0 if this is no prefetch of data. */
static Ref a64_offset(uint32_t encoding)
{
    if ((encoding & 0xffc00008) == 0xf9800000)
        return ir_constant((uint64_t)extract32(encoding, 10, 12) * 8);
    if ((encoding & 0xffe00c08) == 0xf8800000)
        return ir_constant((uint64_t)(int64_t)sextract32(encoding, 12, 9));
    return (encoding & 0xffe04c08) == 0xf8a04800 ? a64_index(encoding) : 0;
}

static Ref arm_index(uint32_t encoding, unsigned shift)
{
    const unsigned number = extract32(encoding, 0, 4);
    return number == ARM_PC ? 0
                            : ir_with_constant(IR_SHIFT_LEFT, false, get_register(number), shift);
}

static Ref arm_offset(uint32_t encoding)
{
    const uint32_t distance = extract32(encoding, 0, 12);
    if ((encoding & 0xff30f000) == 0xf510f000)
        return ir_constant(extract32(encoding, 23, 1) ? distance : -distance);
    return (encoding & 0xffb0f070) == 0xf790f000 ? arm_index(encoding, extract32(encoding, 7, 5))
                                                 : 0;
}

static Ref thumb_offset(uint32_t encoding)
{
    if ((encoding & 0xffd0f000) == 0xf890f000)
        return ir_constant(extract32(encoding, 0, 12));
    if ((encoding & 0xffd0ff00) == 0xf810fc00)
        return ir_constant(-extract32(encoding, 0, 8));
    return (encoding & 0xffd0ffc0) == 0xf810f000 ? arm_index(encoding, extract32(encoding, 4, 2))
                                                 : 0;
}

static void prefetch_a64(uint32_t encoding)
{
    const Ref offset = a64_offset(encoding);
    if (!offset)
        return;
    const Ref address = ir_sum(true, get_register(extract32(encoding, 5, 5)), offset);
    ir_add((Node){IR_PREFETCH, GUEST_MEMORY_BY_OFFSET, .wide = true,
                  .a = ir_binary(IR_AND, true, address, read_state(&windows.mask, 8))});
}

void lift_prefetch(InstructionSet isa, uint32_t encoding)
{
    const unsigned base = extract32(encoding, 16, 4);
    if (encoding >> 28 != 15) /* the quick answer for nearly all */
        return;
    if (isa == ISA_A64) {
        prefetch_a64(encoding);
    } else if (base != ARM_PC) {
        const Ref offset = isa == ISA_ARM ? arm_offset(encoding) : thumb_offset(encoding);
        if (offset)
            ir_add((Node){IR_PREFETCH, .a = ir_sum(false, get_register(base), offset)});
    }
}
