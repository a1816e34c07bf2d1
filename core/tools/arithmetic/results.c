/* What ARM and x86-64 each make of an operation's operands. */
#include "core/tools/arithmetic/operations.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static uint64_t sign_bit(unsigned size)
{
    return UINT64_C(1) << (8 * size - 1);
}

static uint64_t all_bits(unsigned size)
{
    return 2 * sign_bit(size) - 1;
}

static uint64_t bits_of_float(double value, unsigned size)
{
    const float single = (float)value;
    uint64_t bits = 0;
    memcpy(&bits, size == sizeof single ? (const void *)&single : &value, size);
    return bits;
}

static double float_of_bits(uint64_t bits, unsigned size)
{
    float single;
    double value;
    memcpy(&single, &bits, sizeof single);
    memcpy(&value, &bits, sizeof value);
    return size == sizeof single ? single : value;
}

/* The least value that is too large for the result. */
static double limit_of(const Arithmetic *operation)
{
    return ldexp(1, (int)(8 * operation->result_size - operation->is_signed));
}

/* Of a pair of registers, only the high one is tested. */
static RegisterTest test_between(const Arithmetic *operation, unsigned place, uint64_t first,
                                 uint64_t last)
{
    const unsigned vectors = offsetof(Registers, vector), size = operation->source_size;
    const bool is_vector = place >= vectors, is_pair = operation->is_helper && size == 8;
    const unsigned shift = is_pair ? 32 : 0;
    return (RegisterTest){.is_vector = is_vector,
                          .place = is_vector ? place - vectors : place / 8 + is_pair,
                          .lane_size = size,
                          .lanes = operation->lanes,
                          .mask = all_bits(size),
                          .start = first >> shift,
                          .count = (last >> shift) - (first >> shift) + 1};
}

void arithmetic_tests(const Arithmetic *operation, RegisterTest tests[2])
{
    const unsigned size = operation->source_size;
    if (operation->divides) {
        tests[0] = test_between(operation, operation->divisor, 0, 0);
        /* The high half of a divisor is usually 0, and the low half seldom. */
        tests[0].place = operation->divisor / 8;
        tests[1] = test_between(operation, operation->source, sign_bit(size), sign_bit(size));
        tests[1].count = operation->is_signed;
        return;
    }
    static const double first_negative[] = {[ROUND_TO_EVEN] = -0.5,
                                            [ROUND_UP] = -1,
                                            [ROUND_DOWN] = -FLT_MIN,
                                            [ROUND_TO_ZERO] = -1,
                                            [ROUND_AWAY] = -0.5};
    const int scale = -(int)operation->fraction_bits;
    const double high = ldexp(limit_of(operation) - 1, scale);
    const double low =
        operation->is_signed ? -INFINITY : ldexp(first_negative[operation->rounding], scale);
    /* A float's bits rise with its magnitude, and end with the NaNs. */
    tests[0] =
        test_between(operation, operation->source, bits_of_float(high, size), sign_bit(size) - 1);
    tests[1] = test_between(operation, operation->source, bits_of_float(low, size), all_bits(size));
}

static uint64_t operand(const Arithmetic *operation, const Registers *regs, unsigned place)
{
    if (operation->is_helper && operation->source_size == 8)
        return (uint32_t)regs->r[place / 8] | regs->r[place / 8 + 1] << 32;
    uint64_t value = 0;
    memcpy(&value, (const uint8_t *)regs + place, operation->source_size);
    return value;
}

static Phrase phrase_integer(const Arithmetic *operation, uint64_t value)
{
    if (!operation->is_signed)
        return phrase("%" PRIu64, value);
    return phrase("%" PRId64, operation->result_size == 4 ? (int32_t)value : (int64_t)value);
}

static bool division_differs(const Arithmetic *operation, const Registers *regs,
                             Difference *difference)
{
    const unsigned size = operation->source_size;
    const uint64_t dividend = operand(operation, regs, operation->source);
    const uint64_t divisor = operand(operation, regs, operation->divisor);
    const bool overflows =
        operation->is_signed && dividend == sign_bit(size) && divisor == all_bits(size);
    if (!overflows && (divisor || operation->traps_on_zero))
        return false;
    const Phrase quotient = phrase_integer(operation, overflows ? dividend : 0);
    const bool is_known = overflows || !operation->is_helper;
    *difference = (Difference){
        .what = phrase("divides %s by %s, which %s%s on ARM and raises SIGFPE on x86",
                       phrase_integer(operation, dividend).text, overflows ? "-1" : "zero",
                       is_known ? "gives " : "goes on", is_known ? quotient.text : ""),
        .help = "test the divisor first"};
    return true;
}

/* x86-64 converts to a signed integer, and gives the lowest one for whatever does not fit. */
static uint64_t x86_result(const Arithmetic *operation, double value)
{
    const unsigned size = operation->is_signed ? operation->result_size : 8;
    const bool fits = fabs(value) < (double)sign_bit(size);
    return (fits ? (uint64_t)(int64_t)value : sign_bit(size)) & all_bits(operation->result_size);
}

static bool conversion_differs(const Arithmetic *operation, double source, Difference *difference)
{
    static double (*const roundings[])(double) = {nearbyint, ceil, floor, trunc, round};
    const unsigned size = operation->result_size;
    const double scaled = ldexp(source, (int)operation->fraction_bits);
    const double value = roundings[operation->rounding](scaled);
    const bool is_too_large = value >= limit_of(operation);
    const bool is_negative = !operation->is_signed && value < 0;
    const uint64_t arm = is_too_large ? all_bits(size) >> operation->is_signed : 0;
    const uint64_t x86 = x86_result(operation, value);
    if ((!is_too_large && !is_negative && !isnan(value)) || arm == x86)
        return false;
    /* For these, compilers and their helpers each do something of their own. */
    const bool varies = size == 8 && (operation->is_signed ? operation->is_helper : !is_negative);
    const Phrase results =
        varies ? phrase("has another result on ARM than on x86-64")
               : phrase("gives %s on ARM and %s on x86-64", phrase_integer(operation, arm).text,
                        phrase_integer(operation, x86).text);
    difference->what =
        phrase("converts %s to %s %u-bit integer, which %s",
               isnan(value) ? "NaN" : phrase("%.12g", scaled).text,
               operation->is_signed ? "a signed" : "an unsigned", 8 * size, results.text);
    difference->help = is_negative ? "to make it wrap round, convert it to a signed integer first"
                                   : "test that the value is in range before converting it";
    return true;
}

bool arithmetic_differs(const Arithmetic *operation, const Registers *regs, Difference *difference)
{
    if (operation->divides)
        return division_differs(operation, regs, difference);
    const unsigned size = operation->source_size;
    for (difference->lane = 0; difference->lane < operation->lanes; difference->lane++) {
        const uint64_t bits = operand(operation, regs, operation->source + difference->lane * size);
        if (conversion_differs(operation, float_of_bits(bits, size), difference))
            return true;
    }
    return false;
}
