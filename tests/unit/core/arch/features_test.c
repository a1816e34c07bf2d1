#include "core/arch/disassemble.h"
#include "core/arch/features.h"
#include "core/arch/system_registers.h"

#include <criterion/criterion.h>

#define HAS(name) FEATURE_BIT(FEATURE_##name)

/* What the comparison with LLVM, in test_encodings.py, has to leave out. */
Test(features, old_cores_and_system_registers)
{
    static const struct {
        InstructionSet isa;
        uint32_t encoding;
        FeatureSet needs;
    } cases[] = {
        {ISA_ARM, 0xe0000291, 0},                         /* mul */
        {ISA_ARM, 0xe320f001, 0},                         /* yield */
        {ISA_ARM, 0xe1910f9f, HAS(V6)},                   /* ldrex */
        {ISA_ARM, 0xe1d10f9f, HAS(V6K)},                  /* ldrexb */
        {ISA_ARM, 0xe6510f92, HAS(V6)},                   /* uadd8 */
        {ISA_ARM, 0xeebe0ac8, HAS(VFP3)},                 /* vcvt.s32.f32 s0, s0, #16 */
        {ISA_ARM, 0xee1d3f70, HAS(V6K)},                  /* mrc p15, 0, r3, c13, c0, 3 */
        {ISA_ARM, 0xee070fba, HAS(V6)},                   /* mcr p15, 0, r0, c7, c10, 5 */
        {ISA_THUMB, 0xf000f800, 0},                       /* a near bl */
        {ISA_THUMB, 0xf000d800, HAS(THUMB2)},             /* a far one */
        {ISA_THUMB, 0xee300b01, HAS(THUMB2) | HAS(VFP2)}, /* vadd.f64 */
        {ISA_THUMB, 0xee1d3f70, HAS(THUMB2) | HAS(V6K)},  /* mrc */
        {ISA_A64, 0xd503233f, 0},                         /* paciasp */
        {ISA_A64, 0xd503245f, 0},                         /* bti c */
        {ISA_A64, 0xd53b2400, HAS(RNG)},                  /* mrs x0, rndr */
        {ISA_A64, 0xd50b7c20, HAS(DCPOP)},                /* dc cvap */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_expect_eq(instruction_needs(cases[i].isa, cases[i].encoding), cases[i].needs, "%08x",
                     cases[i].encoding);
    }
}

Test(features, kinds)
{
    cr_expect_eq(instruction_kind(ISA_ARM, 0xe7f000f0), INSTRUCTION_TRAP);
    cr_expect_eq(instruction_kind(ISA_THUMB, 0xdeff), INSTRUCTION_TRAP);
    cr_expect_eq(instruction_kind(ISA_A64, 0xd4207d00), INSTRUCTION_TRAP);
    cr_expect_eq(instruction_kind(ISA_A64, 0xd69f03e0), INSTRUCTION_PRIVILEGED);
    cr_expect_eq(instruction_kind(ISA_ARM, 0xee100f10), INSTRUCTION_PRIVILEGED);
    cr_expect_eq(instruction_kind(ISA_A64, 0xd5380000), INSTRUCTION_ORDINARY);
    for (InstructionSet isa = ISA_ARM; isa <= ISA_A64; isa += ISA_A64)
        cr_expect_eq(instruction_kind(isa, 0xffffffff), INSTRUCTION_INVALID);
}

Test(features, every_feature_has_a_name)
{
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++)
        cr_expect_not_null(feature_info(feature)->name, "feature %d", feature);
    cr_expect_eq(feature_most_telling(HAS(THUMB2) | HAS(NEON)), FEATURE_NEON);
}

Test(system_registers, names_and_rights)
{
    static const struct {
        InstructionSet isa;
        uint32_t encoding;
        const char *name;
        UserAccess user;
    } cases[] = {
        {ISA_ARM, 0xee1d3f70, "TPIDRURO", USER_ALLOWED},
        {ISA_ARM, 0xee0d3f70, "TPIDRURO", USER_DENIED},
        {ISA_ARM, 0xee070fba, "CP15DMB", USER_ALLOWED},
        {ISA_THUMB, 0xec510f1e, "CNTVCT", USER_ALLOWED},
        {ISA_ARM, 0xeef1fa10, "FPSCR", USER_ALLOWED},
        {ISA_ARM, 0xee190ff1, "p15, 0, c9, c1, 7", USER_DENIED},
        {ISA_A64, 0xd53bd040, "TPIDR_EL0", USER_ALLOWED},
        {ISA_A64, 0xd5380000, "MIDR_EL1", USER_EMULATED},
        {ISA_A64, 0xd53b9d00, "PMCCNTR_EL0", USER_DENIED},
        {ISA_A64, 0xd50b7420, "DC ZVA", USER_ALLOWED},
        {ISA_A64, 0xd50342df, "DAIFSet", USER_DENIED},
    };
    SystemAccess access;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert(system_access_decode(cases[i].isa, cases[i].encoding, &access));
        cr_expect_str_eq(access.name, cases[i].name);
        cr_expect_eq(access.user, cases[i].user, "%s", access.name);
    }
    cr_expect_not(system_access_decode(ISA_ARM, 0xee300b01, &access));
    cr_expect_not(system_access_decode(ISA_ARM, 0xef000000, &access));
    cr_expect_not(system_access_decode(ISA_A64, 0xd5033bbf, &access));
}

static Disassembly text_of(InstructionSet isa, const char *bytes)
{
    Instruction instruction;
    cr_assert(instruction_from_bytes(isa, 0x1000, (const uint8_t *)bytes, 4, &instruction));
    return disassemble(&instruction);
}

Test(disassemble, each_instruction_set)
{
    cr_expect_str_eq(text_of(ISA_ARM, "\x10\x40\x2d\xe9").text, "push {r4, lr}");
    cr_expect_str_eq(text_of(ISA_THUMB, "\x08\xbf--").text, "it eq");
    cr_expect_str_eq(text_of(ISA_THUMB, "\x10\xb5--").text, "push {r4, lr}");
    cr_expect_str_eq(text_of(ISA_THUMB, "\x91\xfb\xf2\xf0").text, "sdiv r0, r1, r2");
    cr_expect_str_eq(text_of(ISA_A64, "\xc0\x03\x5f\xd6").text, "ret");
    cr_expect_str_eq(text_of(ISA_A64, "\xff\xff\xff\xff").text, ".inst 0xffffffff");
}
