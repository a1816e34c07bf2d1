/* Works flags out from their flag operation, when something does read them. */
#include "core/engine/x86/runtime.h"

/* Generated code calls flag_op_resolve_tags without saving its vector registers. */
#define NO_VECTORS __attribute__((target("general-regs-only")))

NO_VECTORS static inline FlagSet evaluate(unsigned kind, uint64_t left, uint64_t right)
{
    /* At the top of 64 bits, both widths carry and overflow alike. */
    unsigned shift = kind & FLAG_OP_WIDE ? 0 : 32;
    bool adds = kind & FLAG_OP_ADDS;
    left <<= shift;
    right <<= shift;
    uint64_t step = adds ? right : -right;
    if (kind & FLAG_OP_FROM_RESULT)
        left -= step;
    uint64_t result = left + step;
    uint64_t overflow = (result ^ left) & (adds ? ~(left ^ right) : left ^ right);
    bool carry = adds ? result < left : left >= right;
    return (FlagSet)(result >> 63 << FLAG_N | (result == 0) << FLAG_Z | carry << FLAG_C |
                     overflow >> 63 << FLAG_V);
}

static uint64_t operand_value(const FlagOp *flag_op, unsigned index)
{
    unsigned operand = flag_op->operands[index];
    if (operand == OPERAND_CONSTANT)
        return (uint64_t)flag_op->constant;
    return operand == OPERAND_SAVED ? native.flag_operands[index] : native.registers[operand];
}

FlagSet flag_op_value(const FlagOp *flag_op)
{
    return evaluate(flag_op->kind, operand_value(flag_op, 0), operand_value(flag_op, 1));
}

NO_VECTORS void flag_op_resolve_tags(void)
{
    volatile uint8_t *flags = native.flags; /* a wider read would stall on recent writes */
    unsigned known = 0;
    FlagSet values = 0;
    for (Flag flag = 0; flag < FLAG_COUNT; flag++) {
        /* The byte of a flag that is elsewhere for now may still hold an older tag. */
        unsigned tag = flags[flag];
        if (tag <= 1)
            continue;
        unsigned right = (tag >> TAG_OPERAND_SHIFT) - 1;
        if (tag != known)
            values = evaluate(tag >> 1, native.flag_operands[0],
                              right == TAG_CONSTANTS ? native.flag_operands[1] : right);
        known = tag;
        flags[flag] = values >> flag & 1;
    }
}

unsigned flag_op_current_tag(void)
{
    const uint8_t *flags = native.flags;
    bool same = flags[0] == flags[1] && flags[0] == flags[2] && flags[0] == flags[3];
    return same && flags[0] > 1 ? flags[0] : 0;
}
