/* The rules of bits.h. Most compare the least and the most that their operands could be. */
#include "core/engine/definedness/bits.h"

static uint64_t least(Bits a)
{
    return a.value & ~a.undefined;
}

static uint64_t most(Bits a)
{
    return a.value | a.undefined;
}

/* All the bits from the highest one down. */
static uint64_t smear_down(uint64_t mask)
{
    return mask ? UINT64_MAX >> __builtin_clzll(mask) : 0;
}

Bits bits_same(Bits a, Bits b, unsigned width)
{
    (void)b, (void)width;
    return a;
}

Bits bits_mixed(Bits a, Bits b, unsigned width)
{
    return (Bits){0, a.undefined | b.undefined ? low_mask(width) : 0};
}

Bits bits_not(Bits a, Bits b, unsigned width)
{
    (void)b;
    return (Bits){a.value ^ low_mask(width), a.undefined};
}

Bits bits_and(Bits a, Bits b, unsigned width)
{
    (void)width;
    return (Bits){a.value & b.value, (a.undefined | b.undefined) & most(a) & most(b)};
}

Bits bits_or(Bits a, Bits b, unsigned width)
{
    (void)width;
    return (Bits){a.value | b.value, (a.undefined | b.undefined) & ~least(a) & ~least(b)};
}

Bits bits_xor(Bits a, Bits b, unsigned width)
{
    (void)width;
    return (Bits){a.value ^ b.value, a.undefined | b.undefined};
}

Bits bits_and_not(Bits a, Bits b, unsigned width)
{
    return bits_and(a, bits_not(b, b, width), width);
}

Bits bits_or_not(Bits a, Bits b, unsigned width)
{
    return bits_or(a, bits_not(b, b, width), width);
}

Bits bits_xor_not(Bits a, Bits b, unsigned width)
{
    return bits_xor(a, bits_not(b, b, width), width);
}

Bits bits_add_with_carry(Bits a, Bits b, Bits carry)
{
    uint64_t carries = (least(a) + least(b) + least(carry)) ^ (most(a) + most(b) + most(carry));
    return (Bits){a.value + b.value + carry.value, a.undefined | b.undefined | carries};
}

Bits bits_add(Bits a, Bits b, unsigned width)
{
    (void)width;
    return bits_add_with_carry(a, b, (Bits){0, 0});
}

Bits bits_subtract(Bits a, Bits b, unsigned width)
{
    return bits_add_with_carry(a, bits_not(b, b, width), (Bits){1, 0});
}

Bits bits_negate(Bits a, Bits b, unsigned width)
{
    (void)b;
    return bits_subtract((Bits){0, 0}, a, width);
}

/* The lowest bit of a product that the undefined bits of `a` can reach, or 0. */
static uint64_t lowest_reached(Bits a, Bits b)
{
    return (a.undefined & -a.undefined) * (most(b) & -most(b));
}

Bits bits_multiply(Bits a, Bits b, unsigned width)
{
    (void)width;
    uint64_t largest = 0;
    bool overflows = __builtin_mul_overflow(most(a), most(b), &largest);
    uint64_t reached = -lowest_reached(a, b) | -lowest_reached(b, a);
    return (Bits){a.value * b.value, reached & (overflows ? UINT64_MAX : smear_down(largest))};
}

/* A shift by an undefined count can give anything, unless there is nothing to shift. */
static Bits shifted(Bits result, Bits a, Bits count)
{
    result.undefined = count.undefined && most(a) ? UINT64_MAX : result.undefined;
    return result;
}

Bits bits_shift_left(Bits a, Bits b, unsigned width)
{
    unsigned by = b.value % width;
    return shifted((Bits){a.value << by, a.undefined << by}, a, b);
}

Bits bits_shift_right(Bits a, Bits b, unsigned width)
{
    return shifted(bits_field(a, b.value % width, width), a, b);
}

Bits bits_extend_sign(Bits a, unsigned width)
{
    unsigned spare = 64 - width;
    return (Bits){(uint64_t)((int64_t)(a.value << spare) >> spare),
                  (uint64_t)((int64_t)(a.undefined << spare) >> spare)};
}

Bits bits_shift_signed(Bits a, Bits b, unsigned width)
{
    unsigned by = b.value % width;
    return shifted(bits_extend_sign(bits_field(a, by, width), width - by), a, b);
}

Bits bits_rotate_right(Bits a, Bits b, unsigned width)
{
    Bits back = {-b.value, b.undefined};
    return bits_or(bits_shift_right(a, b, width), bits_shift_left(a, back, width), width);
}

Bits bits_rotate_left(Bits a, Bits b, unsigned width)
{
    return bits_rotate_right(a, (Bits){-b.value, b.undefined}, width);
}

Bits bits_insert(Bits a, Bits field, unsigned position, unsigned width)
{
    uint64_t kept = ~(low_mask(width) << position);
    field = bits_field(field, 0, width);
    return (Bits){(a.value & kept) | field.value << position,
                  (a.undefined & kept) | field.undefined << position};
}

Bits bits_swap_bytes(Bits a, Bits b, unsigned width)
{
    (void)b;
    Bits swapped = {__builtin_bswap64(a.value), __builtin_bswap64(a.undefined)};
    return bits_field(swapped, 64 - width, width);
}

static uint64_t leading_zeros(uint64_t value, unsigned width)
{
    return value ? (unsigned)__builtin_clzll(value) - (64 - width) : width;
}

Bits bits_leading_zeros(Bits a, Bits b, unsigned width)
{
    (void)b;
    return (Bits){leading_zeros(a.value, width),
                  smear_down(leading_zeros(least(a), width) ^ leading_zeros(most(a), width))};
}

Bits bits_count_ones(Bits a, Bits b, unsigned width)
{
    (void)b, (void)width;
    unsigned range = (unsigned)(__builtin_popcountll(least(a)) ^ __builtin_popcountll(most(a)));
    return (Bits){(unsigned)__builtin_popcountll(a.value), smear_down(range)};
}

static Bits truth(bool holds, bool is_certain)
{
    return (Bits){holds ? UINT64_MAX : 0, is_certain ? 0 : UINT64_MAX};
}

Bits bits_equal(Bits a, Bits b, unsigned width)
{
    Bits difference = bits_xor(a, b, width);
    return truth(!difference.value, least(difference) || !difference.undefined);
}

Bits bits_overlap(Bits a, Bits b, unsigned width)
{
    return bits_not(bits_equal(bits_and(a, b, width), (Bits){0, 0}, width), b, 64);
}

Bits bits_above(Bits a, Bits b, unsigned width)
{
    (void)width;
    return truth(a.value > b.value, least(a) > most(b) || most(a) <= least(b));
}

Bits bits_not_below(Bits a, Bits b, unsigned width)
{
    return bits_not(bits_above(b, a, width), a, 64);
}

/* With its sign bit inverted, a signed number compares as an unsigned one. */
static Bits biased(Bits a, unsigned width)
{
    return (Bits){a.value ^ (uint64_t)1 << (width - 1), a.undefined};
}

Bits bits_greater(Bits a, Bits b, unsigned width)
{
    return bits_above(biased(a, width), biased(b, width), width);
}

Bits bits_not_less(Bits a, Bits b, unsigned width)
{
    return bits_not_below(biased(a, width), biased(b, width), width);
}

Bits bits_either(Bits actual, Bits other)
{
    actual.undefined |= other.undefined | (actual.value ^ other.value);
    return actual;
}

Bits bits_select(Bits condition, Bits if_true, Bits if_false)
{
    Bits actual = condition.value ? if_true : if_false;
    bool is_certain = least(condition) || !condition.undefined;
    return is_certain ? actual : bits_either(actual, condition.value ? if_false : if_true);
}

Bits bits_minimum(Bits a, Bits b, unsigned width)
{
    return most(b) <= least(a) ? b : bits_select(bits_above(a, b, width), b, a);
}

Bits bits_maximum(Bits a, Bits b, unsigned width)
{
    return most(b) <= least(a) ? a : bits_select(bits_above(a, b, width), a, b);
}

Bits bits_signed_minimum(Bits a, Bits b, unsigned width)
{
    return biased(bits_minimum(biased(a, width), biased(b, width), width), width);
}

Bits bits_signed_maximum(Bits a, Bits b, unsigned width)
{
    return biased(bits_maximum(biased(a, width), biased(b, width), width), width);
}

Bits bits_by_lane(BitRule *rule, Bits a, Bits b, unsigned lane_width)
{
    Bits result = {0, 0};
    for (unsigned at = 0; at < 64; at += lane_width) {
        Bits lane = rule(bits_field(a, at, lane_width), bits_field(b, at, lane_width), lane_width);
        result = bits_insert(result, lane, at, lane_width);
    }
    return result;
}
