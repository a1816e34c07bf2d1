/* Each rule of definedness, against every value that the undefined bits of two bytes could hold. */
#include "core/engine/definedness/bits.h"

#include "core/base/random.h"

#include <criterion/criterion.h>

typedef struct Case {
    BitRule *rule;
    bool is_exact; /* it calls no bit undefined that cannot change */
} Case;

static const Case cases[] = {
    {bits_and, true},
    {bits_and_not, true},
    {bits_or, true},
    {bits_xor, true},
    {bits_add, true},
    {bits_subtract, true},
    {bits_negate, true},
    {bits_equal, true},
    {bits_above, true},
    {bits_not_below, true},
    {bits_greater, true},
    {bits_not_less, true},
    {bits_overlap, true},
    {bits_multiply, false},
    {bits_shift_left, false},
    {bits_shift_right, false},
    {bits_shift_signed, false},
    {bits_rotate_right, false},
    {bits_minimum, false},
    {bits_maximum, false},
    {bits_signed_minimum, false},
    {bits_count_ones, false},
    {bits_leading_zeros, false},
    {bits_signed_maximum, false},
};

static Bits random_byte(uint64_t *seed)
{
    const uint64_t bits = random_next(seed);
    return (Bits){bits & UINT8_MAX, bits >> 8 & bits >> 16 & UINT8_MAX};
}

static uint64_t bits_that_can_change(BitRule *rule, Bits a, Bits b)
{
    const uint64_t actual = rule(a, b, 8).value;
    const uint64_t undefined = a.undefined << 8 | b.undefined;
    uint64_t changed = 0;
    for (uint64_t flips = undefined; flips; flips = (flips - 1) & undefined) {
        const Bits other_a = {a.value ^ flips >> 8, 0};
        const Bits other_b = {b.value ^ (flips & UINT8_MAX), 0};
        changed |= rule(other_a, other_b, 8).value ^ actual;
    }
    return changed & UINT8_MAX;
}

Test(bits, a_defined_bit_cannot_change)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (unsigned round = 0; round < 2000; round++) {
            const Bits a = random_byte(&seed);
            const Bits b = random_byte(&seed);
            const uint64_t undefined = cases[i].rule(a, b, 8).undefined & UINT8_MAX;
            const uint64_t changed = bits_that_can_change(cases[i].rule, a, b);
            if ((changed & ~undefined) || (cases[i].is_exact && changed != undefined))
                cr_assert_fail("rule %zu fails in round %u", i, round);
        }
    }
}
