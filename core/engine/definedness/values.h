/*
 * The values of one instruction while it is evaluated: the registers, and then TCG's temporaries.
 */
#pragma once

#include "core/engine/definedness/bits.h"
#include "core/engine/definedness/shadow_registers.h"

typedef struct Value {
    Bits bits;
    UndefinedOrigin origin; /* if any bit is undefined */
    /*
     * One more than the register that this is an unchanged copy of, or 0. It shows that x - x is 0.
     */
    unsigned copy_of;
} Value;

static inline Value defined_value(uint64_t value)
{
    return (Value){.bits = {value, 0}};
}

/* A result, which takes the origin of its first undefined operand. */
static inline Value derived(Bits bits, const Value *a, const Value *b)
{
    return (Value){bits, .origin = a->bits.undefined ? a->origin : b->origin};
}

/* Sets the flags from bits 28 to 31 of a value. */
static inline void set_flag_regs(Value *regs, Value nzcv)
{
    for (unsigned reg = REG_V; reg <= REG_N; reg++) {
        Bits flag = bits_field(nzcv.bits, 28 + reg - REG_V, 1);
        flag.value ^= reg == REG_Z;
        if (reg == REG_V || reg == REG_N)
            flag = (Bits){flag.value << 31, flag.undefined << 31};
        regs[reg] = derived(flag, &nzcv, &nzcv);
    }
}
