/* The names of features, and the search of the encoding tables for what an instruction needs. */
#include "core/arch/features.h"

#include "core/arch/encodings.h"
#include "core/arch/instruction.h"
#include "core/arch/system_registers.h"

static const FeatureInfo features[FEATURE_COUNT] = {
    [FEATURE_V5TE] = {"ARMv5TE", "DSP multiplies and doubleword transfers", "ARMv5TE"},
    [FEATURE_SWP] = {"SWP", "the swap instructions", "before ARMv8"},
    [FEATURE_V6] = {"ARMv6", "media, byte-reversal and exclusive instructions", "ARMv6"},
    [FEATURE_V6K] = {"ARMv6K", "thread registers and exclusives of every size", "ARMv6K"},
    [FEATURE_THUMB2] = {"Thumb-2", "32-bit Thumb, movw and bit-field instructions", "ARMv6T2"},
    [FEATURE_V7] = {"ARMv7", "barrier instructions", "ARMv7"},
    [FEATURE_V7MP] = {"ARMv7 MP", "the multiprocessing extensions", "ARMv7"},
    [FEATURE_DIVIDE] = {"hardware divide", "sdiv and udiv", "ARMv7VE"},
    [FEATURE_GENERIC_TIMER] = {"the generic timer", "a counter that user code can read", "ARMv7VE"},
    [FEATURE_VFP2] = {"VFP", "hardware floating point", "ARMv5TE"},
    [FEATURE_VFP3] = {"VFPv3", "floating-point constants and fixed-point conversions", "ARMv7"},
    [FEATURE_VFP_D32] = {"VFPv3-D32", "registers d16 to d31", "ARMv7"},
    [FEATURE_VFP_HALF] = {"VFPv3-FP16", "half-precision conversions", "ARMv7"},
    [FEATURE_VFP4] = {"VFPv4", "fused multiply-add", "ARMv7"},
    [FEATURE_NEON] = {"NEON", "Advanced SIMD", "ARMv7"},
    [FEATURE_V8] = {"ARMv8", "acquire, release and rounding instructions", "ARMv8.0"},
    [FEATURE_AARCH64] = {"AArch64", "the 64-bit instruction set", "ARMv8.0"},
    [FEATURE_CRC] = {"CRC", "CRC-32 instructions", "ARMv8.0"},
    [FEATURE_AES] = {"AES", "the optional cryptography extension", "ARMv8.0"},
    [FEATURE_PMULL] = {"PMULL", "the optional cryptography extension", "ARMv8.0"},
    [FEATURE_SHA1] = {"SHA-1", "the optional cryptography extension", "ARMv8.0"},
    [FEATURE_SHA2] = {"SHA-256", "the optional cryptography extension", "ARMv8.0"},
    [FEATURE_LSE] = {"LSE", "atomic instructions", "ARMv8.1"},
    [FEATURE_RDM] = {"RDM", "rounding doubling multiply-accumulate", "ARMv8.1"},
    [FEATURE_FP16] = {"FP16", "half-precision arithmetic", "ARMv8.2"},
    [FEATURE_DOTPROD] = {"dot product", "sdot and udot", "ARMv8.2"},
    [FEATURE_RCPC] = {"RCpc", "weaker load-acquire instructions", "ARMv8.2"},
    [FEATURE_DCPOP] = {"DPB", "cache cleaning to the point of persistence", "ARMv8.2"},
    [FEATURE_RCPC2] = {"RCpc2", "acquire and release with an offset", "ARMv8.4"},
    [FEATURE_JSCVT] = {"JSCVT", "JavaScript's conversion to integer", "ARMv8.3"},
    [FEATURE_FCMA] = {"FCMA", "complex-number arithmetic", "ARMv8.3"},
    [FEATURE_FHM] = {"FHM", "widening half-precision multiply-add", "ARMv8.2"},
    [FEATURE_SHA3] = {"SHA-3", "an optional cryptography extension", "ARMv8.2"},
    [FEATURE_SHA512] = {"SHA-512", "an optional cryptography extension", "ARMv8.2"},
    [FEATURE_SM3] = {"SM3", "an optional cryptography extension", "ARMv8.2"},
    [FEATURE_SM4] = {"SM4", "an optional cryptography extension", "ARMv8.2"},
    [FEATURE_FLAGM] = {"FlagM", "flag manipulation", "ARMv8.4"},
    [FEATURE_FLAGM2] = {"FlagM2", "flag conversion", "ARMv8.5"},
    [FEATURE_FRINTTS] = {"FRINTTS", "rounding to 32-bit and 64-bit integers", "ARMv8.5"},
    [FEATURE_SB] = {"SB", "the speculation barrier", "ARMv8.5"},
    [FEATURE_PAUTH] = {"PAuth", "pointer authentication", "ARMv8.3"},
    [FEATURE_BTI] = {"BTI", "landing pads for indirect branches", "ARMv8.5"},
    [FEATURE_SVE] = {"SVE", "scalable vectors", "ARMv8.2"},
    [FEATURE_SVE2] = {"SVE2", "scalable vectors, version 2", "ARMv9.0"},
    [FEATURE_SME] = {"SME", "scalable matrices", "ARMv9.2"},
    [FEATURE_BF16] = {"BF16", "bfloat16 arithmetic", "ARMv8.6"},
    [FEATURE_I8MM] = {"I8MM", "8-bit matrix multiplication", "ARMv8.6"},
    [FEATURE_MTE] = {"MTE", "memory tagging", "ARMv8.5"},
    [FEATURE_MOPS] = {"MOPS", "memory copy and set instructions", "ARMv8.8"},
    [FEATURE_DIT] = {"DIT", "data-independent timing", "ARMv8.4"},
    [FEATURE_RNG] = {"RNG", "the random number registers", "ARMv8.5"},
};

const FeatureInfo *feature_info(Feature feature)
{
    return &features[feature];
}

Feature feature_most_telling(FeatureSet set)
{
    /* Features are numbered from the basic to the advanced. */
    return (Feature)(63 - __builtin_clzll(set));
}

enum {
    KEY_BITS = 10
};

/* The rows that can match each value of the bits that best tell rows apart. Filled on demand. */
typedef struct Index {
    struct {
        uint8_t first, end;
        bool known;
    } rows[1 << KEY_BITS];
} Index;

static void fill_index(const EncodingTable *table, Index *index, unsigned shift, uint32_t key)
{
    uint32_t key_mask = ((1U << KEY_BITS) - 1) << shift;
    index->rows[key].known = true;
    for (size_t i = 0; i < table->count; i++) {
        if ((key << shift ^ table->rows[i].value) & table->rows[i].mask & key_mask)
            continue;
        if (!index->rows[key].end)
            index->rows[key].first = (uint8_t)i;
        index->rows[key].end = (uint8_t)(i + 1);
    }
}

static inline Encoding search(const EncodingTable *table, Index *index, unsigned shift,
                              uint32_t encoding)
{
    uint32_t key = encoding >> shift & ((1U << KEY_BITS) - 1);
    if (!index->rows[key].known)
        fill_index(table, index, shift, key);
    for (size_t i = index->rows[key].first; i < index->rows[key].end; i++) {
        if ((encoding & table->rows[i].mask) == table->rows[i].value)
            return table->rows[i];
    }
    return (Encoding){0};
}

static bool uses_upper_doubles(uint32_t encoding)
{
    enum {
        D = 1 << 22,
        N = 1 << 7,
        M = 1 << 5
    };
    /* Which of the three top register bits belong to doubles. */
    static const struct {
        uint32_t mask, value, bits;
    } forms[] = {
        {0x0fbf0fd0, 0x0eb70ac0, D},         /* vcvt.f64.f32 */
        {0x00000100, 0x00000000, 0},         /* other single precision */
        {0x0fe00000, 0x0c400000, M},         /* vmov with two core registers */
        {0x0e000000, 0x0c000000, D},         /* loads and stores */
        {0x00000010, 0x00000010, N},         /* vmov of a scalar */
        {0x00bf00c0, 0x00b700c0, M},         /* vcvt.f32.f64 */
        {0x00be0040, 0x00bc0040, M},         /* vcvt to an integer */
        {0x00bf0040, 0x00b90040, M},         /* vjcvt */
        {0x00b80040, 0x00b80040, D},         /* other conversions */
        {0x00be0040, 0x00b20040, 0},         /* vcvtb and vcvtt, which imply ARMv8 */
        {0x00b00000, 0x00b00000, D | M},     /* one or two operands */
        {0x00000000, 0x00000000, D | N | M}, /* three operands */
    };
    bool is_multiple = (encoding & 0x0e000100) == 0x0c000100 &&
                       (encoding & 0x01200000) != 0x01000000 && encoding & 0x01800000;
    if (is_multiple && (encoding >> 12 & 15) + (encoding & 0xff) / 2 > 16)
        return true;
    size_t i = 0;
    while ((encoding & forms[i].mask) != forms[i].value)
        i++;
    return encoding & forms[i].bits;
}

static Encoding with_system_access(Encoding found, InstructionSet isa, uint32_t encoding)
{
    SystemAccess access;
    if (!system_access_decode(isa, encoding, &access))
        return found;
    found.needs |= access.needs;
    if (access.user == USER_DENIED && access.purpose)
        found.kind = INSTRUCTION_PRIVILEGED;
    return found;
}

static Encoding classify_arm(uint32_t encoding)
{
    static Index conditional;
    static Index unconditional;
    if (encoding >> 28 == 15)
        return search(&arm_unconditional_encodings, &unconditional, 18, encoding);
    Encoding found = search(&arm_encodings, &conditional, 18, encoding);
    if ((encoding & 0x0c000000) != 0x0c000000 || found.kind != INSTRUCTION_ORDINARY)
        return found;
    if ((encoding & 0xe00) == 0xa00 && found.needs && uses_upper_doubles(encoding))
        found.needs |= BIT(VFP_D32);
    return with_system_access(found, ISA_ARM, encoding);
}

static Encoding classify_thumb32(uint32_t encoding)
{
    static Index index;
    uint32_t arm;
    if (!thumb_has_arm_form(encoding, &arm))
        return search(&thumb32_encodings, &index, 20, encoding);
    Encoding found = classify_arm(arm);
    if (found.kind != INSTRUCTION_INVALID)
        found.needs |= BIT(THUMB2);
    return found;
}

static inline Encoding classify(InstructionSet isa, uint32_t encoding)
{
    static Index a64;
    static Index thumb16;
    if (isa == ISA_ARM)
        return classify_arm(encoding);
    if (isa == ISA_THUMB) {
        return encoding >> 16 ? classify_thumb32(encoding)
                              : search(&thumb16_encodings, &thumb16, 6, encoding);
    }
    Encoding found = search(&a64_encodings, &a64, 22, encoding);
    bool is_system = (encoding & 0xffc00000) == 0xd5000000 && !found.needs;
    return is_system ? with_system_access(found, isa, encoding) : found;
}

FeatureSet instruction_needs(InstructionSet isa, uint32_t encoding)
{
    return classify(isa, encoding).needs;
}

InstructionKind instruction_kind(InstructionSet isa, uint32_t encoding)
{
    return classify(isa, encoding).kind;
}
