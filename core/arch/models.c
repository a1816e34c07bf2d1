#include "core/arch/models.h"

#include <strings.h>

#define HAS(name) FEATURE_BIT(FEATURE_##name)

#define ARM11 (HAS(V5TE) | HAS(V6) | HAS(V6K) | HAS(VFP2))
#define CORTEX_A8 (ARM11 | HAS(THUMB2) | HAS(V7) | HAS(VFP3) | HAS(VFP_D32) | HAS(NEON))
#define CORTEX_A9 (CORTEX_A8 | HAS(V7MP) | HAS(VFP_HALF))
#define CORTEX_A7 (CORTEX_A9 | HAS(DIVIDE) | HAS(GENERIC_TIMER) | HAS(VFP4))
#define ARMV8 (CORTEX_A7 | HAS(V8) | HAS(AARCH64) | HAS(CRC))
#define ARMV8_CRYPTO (ARMV8 | HAS(AES) | HAS(PMULL) | HAS(SHA1) | HAS(SHA2))
#define CORTEX_A76                                                                                 \
    (ARMV8_CRYPTO | HAS(LSE) | HAS(RDM) | HAS(FP16) | HAS(DOTPROD) | HAS(RCPC) | HAS(DCPOP))
#define ALL_EMULATED (HAS(PAUTH) - 1)

const CpuModel cpu_models[] = {
    {"arm926", "ARM926EJ-S", "ARMv5TEJ", 0x41069265, HAS(V5TE)},
    {"arm1176", "ARM1176JZF-S", "ARMv6KZ", 0x410fb767, ARM11},
    {"arm11mpcore", "ARM11 MPCore", "ARMv6K", 0x410fb024, ARM11},
    {"arm1136", "ARM1136JF-S", "ARMv6K", 0x4117b363, ARM11},
    {"cortex-a8", "Cortex-A8", "ARMv7-A", 0x410fc080, CORTEX_A8},
    {"cortex-a9", "Cortex-A9", "ARMv7-A", 0x410fc090, CORTEX_A9},
    {"cortex-a7", "Cortex-A7", "ARMv7-A", 0x410fc075, CORTEX_A7},
    {"cortex-a15", "Cortex-A15", "ARMv7-A", 0x412fc0f1, CORTEX_A7},
    {"cortex-a53", "Cortex-A53", "ARMv8.0-A", 0x410fd034, ARMV8_CRYPTO},
    {"cortex-a35", "Cortex-A35", "ARMv8.0-A", 0x411fd040, ARMV8_CRYPTO},
    {"cortex-a57", "Cortex-A57", "ARMv8.0-A", 0x411fd070, ARMV8_CRYPTO},
    {"cortex-a72", "Cortex-A72", "ARMv8.0-A", 0x410fd083, ARMV8_CRYPTO},
    {"cortex-a76", "Cortex-A76", "ARMv8.2-A", 0x414fd0b1, CORTEX_A76},
    {"cortex-a55", "Cortex-A55", "ARMv8.2-A", 0x412fd050, CORTEX_A76},
    {"neoverse-n1", "Neoverse N1", "ARMv8.2-A", 0x414fd0c1, CORTEX_A76},
    {"max", "generic core", "ARMv8.5-A", 0x000f0510, ALL_EMULATED},
    {"3ds", "ARM11 MPCore", "ARMv6K", 0x410fb024, ARM11},
    {"pi-zero", "ARM1176JZF-S", "ARMv6KZ", 0x410fb767, ARM11},
    {"pi4", "Cortex-A72", "ARMv8.0-A", 0x410fd083, ARMV8},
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
    for (size_t i = 0; i < cpu_model_count; i++) {
        if ((cpu_models[i].features & needed) == needed)
            return &cpu_models[i];
    }
    return NULL;
}
