/* Finds conversions and divisions by their encodings, and libgcc's helpers by their names. */
#include "core/program/code/effect.h"
#include "core/tools/arithmetic/operations.h"

#include <string.h>

static unsigned integer_at(unsigned number)
{
    return number * (unsigned)sizeof(uint64_t);
}

static unsigned vector_at(unsigned number, unsigned size)
{
    return (unsigned)offsetof(Registers, vector) + number * size;
}

static bool bit(uint32_t encoding, unsigned number)
{
    return encoding >> number & 1;
}

static Arithmetic division(unsigned rd, unsigned rn, unsigned rm, unsigned size, bool is_signed)
{
    return (Arithmetic){.divides = true,
                        .is_signed = is_signed,
                        .source = integer_at(rn),
                        .divisor = integer_at(rm),
                        .result = integer_at(rd),
                        .source_size = size,
                        .result_size = size,
                        .lanes = 1};
}

static Arithmetic a64_division(uint32_t e)
{
    return division(bits_of(e, 4, 0), bits_of(e, 9, 5), bits_of(e, 20, 16), 4U << bit(e, 31),
                    bit(e, 10));
}

static Arithmetic arm_division(uint32_t e)
{
    return division(bits_of(e, 19, 16), bits_of(e, 3, 0), bits_of(e, 11, 8), 4, !bit(e, 21));
}

static Arithmetic thumb_division(uint32_t e)
{
    return division(bits_of(e, 11, 8), bits_of(e, 19, 16), bits_of(e, 3, 0), 4, !bit(e, 21));
}

static Arithmetic a64_to_register(uint32_t e)
{
    return (Arithmetic){.is_signed = !bit(e, 16),
                        .source = vector_at(bits_of(e, 9, 5), 16),
                        .result = integer_at(bits_of(e, 4, 0)),
                        .source_size = 4U << bit(e, 22),
                        .result_size = 4U << bit(e, 31),
                        .lanes = 1,
                        .fraction_bits = bit(e, 21) ? 0 : 64 - bits_of(e, 15, 10),
                        .rounding = bit(e, 18) ? ROUND_AWAY : (Rounding)bits_of(e, 20, 19)};
}

static Arithmetic a64_to_vector(uint32_t e)
{
    const unsigned size = 4U << bit(e, 22);
    const bool is_fixed_point = bit(e, 24);
    return (Arithmetic){.is_signed = !bit(e, 29),
                        .source = vector_at(bits_of(e, 9, 5), 16),
                        .result = vector_at(bits_of(e, 4, 0), 16),
                        .source_size = size,
                        .result_size = size,
                        .lanes = bit(e, 28) ? 1 : (8U << bit(e, 30)) / size,
                        .fraction_bits = is_fixed_point ? 16 * size - bits_of(e, 22, 16) : 0,
                        .rounding = is_fixed_point ? ROUND_TO_ZERO
                                    : bit(e, 14)   ? ROUND_AWAY
                                                   : (Rounding)(bit(e, 12) << 1 | bit(e, 23))};
}

/* A single register's extra bit is its lowest, and a double register's is its highest. */
static unsigned vfp_register(uint32_t e, unsigned low, unsigned extra, bool is_double)
{
    const unsigned field = bits_of(e, low + 3, low);
    return is_double ? vector_at(bit(e, extra) << 4 | field, 8)
                     : vector_at(field << 1 | bit(e, extra), 4);
}

static Arithmetic vfp_to_integer(uint32_t e)
{
    static const Rounding directed[] = {ROUND_AWAY, ROUND_TO_EVEN, ROUND_UP, ROUND_DOWN};
    const bool is_directed = e >> 28 == 15;
    return (Arithmetic){.is_signed = bit(e, is_directed ? 7 : 16),
                        .source = vfp_register(e, 0, 5, bit(e, 8)),
                        .result = vfp_register(e, 12, 22, false),
                        .source_size = 4U << bit(e, 8),
                        .result_size = 4,
                        .lanes = 1,
                        .rounding = is_directed ? directed[bits_of(e, 17, 16)] : ROUND_TO_ZERO};
}

static Arithmetic vfp_to_fixed_point(uint32_t e)
{
    const unsigned place = vfp_register(e, 12, 22, bit(e, 8));
    return (Arithmetic){.is_signed = !bit(e, 16),
                        .source = place,
                        .result = place,
                        .source_size = 4U << bit(e, 8),
                        .result_size = 4,
                        .lanes = 1,
                        .fraction_bits = 32 - (bits_of(e, 3, 0) << 1 | bit(e, 5)),
                        .rounding = ROUND_TO_ZERO};
}

static Arithmetic neon_to_integer(uint32_t e)
{
    const bool is_fixed_point = bit(e, 4);
    return (Arithmetic){.is_signed = !bit(e, is_fixed_point ? 24 : 7),
                        .source = vfp_register(e, 0, 5, true),
                        .result = vfp_register(e, 12, 22, true),
                        .source_size = 4,
                        .result_size = 4,
                        .lanes = 2U << bit(e, 6),
                        .fraction_bits = is_fixed_point ? 64 - bits_of(e, 21, 16) : 0,
                        .rounding = ROUND_TO_ZERO};
}

static const struct {
    InstructionSet isa;
    uint32_t mask, bits;
    Arithmetic (*decode)(uint32_t encoding); /* or NULL to rule out the rows after it */
} encodings[] = {
    {ISA_A64, 0x7fe0f800, 0x1ac00800, a64_division},
    {ISA_A64, 0x7fa6fc00, 0x1e200000, a64_to_register}, /* fcvt[npmz][su] */
    {ISA_A64, 0x7fbefc00, 0x1e240000, a64_to_register}, /* fcvta[su] */
    {ISA_A64, 0x7fbe0000, 0x1e180000, a64_to_register}, /* to fixed point */
    {ISA_A64, 0x9f3fec00, 0x0e21a800, a64_to_vector},   /* the same three, for vectors */
    {ISA_A64, 0x9fbffc00, 0x0e21c800, a64_to_vector},
    {ISA_A64, 0x9fe0fc00, 0x0f20fc00, a64_to_vector},
    {ISA_A64, 0x9fc0fc00, 0x0f40fc00, a64_to_vector},
    {ISA_A64, 0xdf3fec00, 0x5e21a800, a64_to_vector}, /* and for their first lane */
    {ISA_A64, 0xdfbffc00, 0x5e21c800, a64_to_vector},
    {ISA_A64, 0xdfe0fc00, 0x5f20fc00, a64_to_vector},
    {ISA_A64, 0xdfc0fc00, 0x5f40fc00, a64_to_vector},
    {ISA_THUMB, 0xffd0f0f0, 0xfb90f0f0, thumb_division},
    {ISA_ARM, 0xffbc0e50, 0xfebc0a40, vfp_to_integer}, /* vcvt[anpm] */
    {ISA_ARM, 0xffbf0f10, 0xf3bb0700, neon_to_integer},
    {ISA_ARM, 0xfea00f90, 0xf2a00f10, neon_to_integer}, /* to fixed point */
    {ISA_ARM, 0xf0000000, 0xf0000000, NULL},
    {ISA_ARM, 0x0fbe0ed0, 0x0ebc0ac0, vfp_to_integer},
    {ISA_ARM, 0x0fbe0ed0, 0x0ebe0ac0, vfp_to_fixed_point},
    {ISA_ARM, 0x0fd0f0f0, 0x0710f010, arm_division},
};

/* No compiler divides by SP or the PC, or converts into the zero register. */
static bool is_ordinary(unsigned place, InstructionSet isa)
{
    return isa == ISA_A64 ? place != integer_at(31)
                          : place != integer_at(13) && place != integer_at(15);
}

bool arithmetic_of_instruction(const Instruction *instruction, Arithmetic *operation)
{
    uint32_t encoding = instruction->encoding;
    InstructionSet isa = instruction->isa;
    if (isa == ISA_THUMB && thumb_has_arm_form(encoding, &encoding))
        isa = ISA_ARM;
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        if ((encoding & encodings[i].mask) != encodings[i].bits || encodings[i].isa != isa)
            continue;
        if (!encodings[i].decode)
            return false;
        *operation = encodings[i].decode(encoding);
        return is_ordinary(operation->source, isa) && is_ordinary(operation->divisor, isa) &&
               is_ordinary(operation->result, isa);
    }
    return false;
}

/* Each has the ABI's name and GCC's own. */
static const struct {
    const char *names[2];
    bool divides, is_signed;
    unsigned source_size, result_size;
} helpers[] = {
    {{"__aeabi_f2iz", "__fixsfsi"}, false, true, 4, 4},
    {{"__aeabi_f2uiz", "__fixunssfsi"}, false, false, 4, 4},
    {{"__aeabi_f2lz", "__fixsfdi"}, false, true, 4, 8},
    {{"__aeabi_f2ulz", "__fixunssfdi"}, false, false, 4, 8},
    {{"__aeabi_d2iz", "__fixdfsi"}, false, true, 8, 4},
    {{"__aeabi_d2uiz", "__fixunsdfsi"}, false, false, 8, 4},
    {{"__aeabi_d2lz", "__fixdfdi"}, false, true, 8, 8},
    {{"__aeabi_d2ulz", "__fixunsdfdi"}, false, false, 8, 8},
    {{"__aeabi_idiv", "__divsi3"}, true, true, 4, 4},
    {{"__aeabi_idivmod", "__modsi3"}, true, true, 4, 4},
    {{"__aeabi_uidiv", "__udivsi3"}, true, false, 4, 4},
    {{"__aeabi_uidivmod", "__umodsi3"}, true, false, 4, 4},
    {{"__aeabi_ldivmod", "__divdi3"}, true, true, 8, 8},
    {{"__aeabi_uldivmod", "__udivdi3"}, true, false, 8, 8},
};

bool arithmetic_of_helper(const char *name, Arithmetic *operation)
{
    for (size_t i = 0; name[0] == '_' && i < COUNT_OF(helpers); i++) {
        if (strcmp(name, helpers[i].names[0]) != 0 && strcmp(name, helpers[i].names[1]) != 0)
            continue;
        *operation = (Arithmetic){.divides = helpers[i].divides,
                                  .is_signed = helpers[i].is_signed,
                                  .is_helper = true,
                                  .divisor = integer_at(helpers[i].source_size / 4),
                                  .source_size = helpers[i].source_size,
                                  .result_size = helpers[i].result_size,
                                  .lanes = 1,
                                  .rounding = ROUND_TO_ZERO};
        return true;
    }
    return false;
}
