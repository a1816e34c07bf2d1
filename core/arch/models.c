/* The table of cores and boards, and the ways to find one in it. */
#include "core/arch/models.h"

#include <strings.h>

#define HAS(name) FEATURE_BIT(FEATURE_##name)

#define ARM9 (HAS(V5TE) | HAS(SWP))
#define ARM11 (ARM9 | HAS(V6) | HAS(V6K) | HAS(VFP2))
#define CORTEX_A8 (ARM11 | HAS(THUMB2) | HAS(V7) | HAS(VFP3) | HAS(VFP_D32) | HAS(NEON))
#define CORTEX_A9 (CORTEX_A8 | HAS(V7MP) | HAS(VFP_HALF))
#define CORTEX_A7 (CORTEX_A9 | HAS(DIVIDE) | HAS(GENERIC_TIMER) | HAS(VFP4))
#define ARMV8 ((CORTEX_A7 & ~HAS(SWP)) | HAS(V8) | HAS(AARCH64) | HAS(CRC))
#define ARMV8_CRYPTO (ARMV8 | HAS(AES) | HAS(PMULL) | HAS(SHA1) | HAS(SHA2))
#define CORTEX_A76                                                                                 \
    (ARMV8_CRYPTO | HAS(LSE) | HAS(RDM) | HAS(FP16) | HAS(DOTPROD) | HAS(RCPC) | HAS(DCPOP))
#define ALL_EMULATED ((HAS(SVE) - 1) & ~HAS(SWP))

const CpuModel cpu_models[] = {
    {"arm926", "ARM926EJ-S", "ARMv5TEJ", 0x41069265, .features = ARM9},
    {"arm1176", "ARM1176JZF-S", "ARMv6KZ", 0x410fb767, .features = ARM11},
    {"arm11mpcore", "ARM11 MPCore", "ARMv6K", 0x410fb024, .features = ARM11},
    {"arm1136", "ARM1136JF-S", "ARMv6K", 0x4117b363, .features = ARM11},
    {"cortex-a8", "Cortex-A8", "ARMv7-A", 0x410fc080, .features = CORTEX_A8},
    {"cortex-a9", "Cortex-A9", "ARMv7-A", 0x410fc090, .features = CORTEX_A9},
    {"cortex-a7", "Cortex-A7", "ARMv7-A", 0x410fc075, .features = CORTEX_A7},
    {"cortex-a15", "Cortex-A15", "ARMv7-A", 0x412fc0f1, .features = CORTEX_A7},
    {"cortex-a53", "Cortex-A53", "ARMv8.0-A", 0x410fd034, .features = ARMV8_CRYPTO},
    {"cortex-a35", "Cortex-A35", "ARMv8.0-A", 0x411fd040, .features = ARMV8_CRYPTO},
    {"cortex-a57", "Cortex-A57", "ARMv8.0-A", 0x411fd070, .features = ARMV8_CRYPTO},
    {"cortex-a72", "Cortex-A72", "ARMv8.0-A", 0x410fd083, .features = ARMV8_CRYPTO},
    {"cortex-a76", "Cortex-A76", "ARMv8.2-A", 0x414fd0b1, .features = CORTEX_A76},
    {"cortex-a55", "Cortex-A55", "ARMv8.2-A", 0x412fd050, .features = CORTEX_A76},
    {"neoverse-n1", "Neoverse N1", "ARMv8.2-A", 0x414fd0c1, .features = CORTEX_A76},
    {"max", "generic core", "ARMv8.5-A", 0x000f0510, .features = ALL_EMULATED},
    {"max,pauth=off", "generic core", "ARMv8.5-A", 0x000f0510,
     .features = ALL_EMULATED & ~HAS(PAUTH)},
    {"3ds", "ARM11 MPCore", "ARMv6K", 0x410fb024, .features = ARM11},
    {"pi-zero", "ARM1176JZF-S", "ARMv6KZ", 0x410fb767, .features = ARM11},
    {"pi4", "Cortex-A72", "ARMv8.0-A", 0x410fd083, ARMV8, .page_size = 4096, .address_bits = 39},
    {"pi5", "Cortex-A76", "ARMv8.2-A", 0x414fd0b1, CORTEX_A76, .page_size = 16384,
     .address_bits = 47},
    {"graviton2", "Neoverse N1", "ARMv8.2-A", 0x413fd0c1, CORTEX_A76, .page_size = 4096,
     .address_bits = 48},
};
const size_t cpu_model_count = COUNT_OF(cpu_models);

const CpuModel *cpu_model_named(const char *name)
{
    for (size_t i = 0; i < cpu_model_count; i++) {
        if (strcasecmp(cpu_models[i].name, name) == 0)
            return &cpu_models[i];
    }
    return NULL;
}

const CpuModel *cpu_model_oldest_with(FeatureSet needed)
{
    if (needed & HAS(V8))
        needed &= ~HAS(SWP);
    for (size_t i = 0; i < cpu_model_count; i++) {
        if ((cpu_models[i].features & needed) == needed)
            return &cpu_models[i];
    }
    return NULL;
}

const CpuModel *cpu_model_as_first_released(const CpuModel *model)
{
    static CpuModel first;
    first = *model;
    first.features = (model->features | HAS(SWP)) & ~(HAS(PAUTH) | HAS(BTI));
    first.has_first_semantics = true;
    return &first;
}

FeatureSet features_anywhere(const CpuModel *cpu, const ExtraFeatures *extra_features, size_t count)
{
    FeatureSet features = cpu->features;
    for (size_t i = 0; i < count; i++)
        features |= extra_features[i].model->features;
    return features;
}

FeatureSet features_at(const CpuModel *cpu, const ExtraFeatures *extra_features, size_t count,
                       GuestAddr pc)
{
    FeatureSet features = cpu->features;
    for (size_t i = 0; i < count; i++) {
        if (pc >= extra_features[i].start && pc < extra_features[i].end)
            features |= extra_features[i].model->features;
    }
    return features;
}
