/* The cores and boards of --cpu, and what each can execute. */
#pragma once

#include "core/arch/registers.h"

/* Bit numbers in a FeatureSet. */
typedef enum Feature {
    FEATURE_V5TE,
    FEATURE_SWP, /* the only one that later cores have lost */
    FEATURE_V6,
    FEATURE_V6K,
    FEATURE_THUMB2,
    FEATURE_V7,
    FEATURE_V7MP,
    FEATURE_DIVIDE,
    FEATURE_GENERIC_TIMER,
    FEATURE_VFP2,
    FEATURE_VFP3,
    FEATURE_VFP_D32,
    FEATURE_VFP_HALF, /* conversions to and from half precision */
    FEATURE_VFP4,
    FEATURE_NEON,
    FEATURE_V8,
    FEATURE_AARCH64,
    FEATURE_CRC,
    FEATURE_AES,
    FEATURE_PMULL,
    FEATURE_SHA1,
    FEATURE_SHA2,
    FEATURE_LSE,
    FEATURE_RDM,
    FEATURE_FP16,
    FEATURE_DOTPROD,
    FEATURE_RCPC,
    FEATURE_DCPOP,
    FEATURE_RCPC2,
    FEATURE_JSCVT,
    FEATURE_FCMA,
    FEATURE_FHM,
    FEATURE_SHA3,
    FEATURE_SHA512,
    FEATURE_SM3,
    FEATURE_SM4,
    FEATURE_FLAGM,
    FEATURE_FLAGM2,
    FEATURE_FRINTTS,
    FEATURE_SB,
    FEATURE_PAUTH,
    FEATURE_BTI,
    /* No model has the rest; they are here to be named. */
    FEATURE_SVE,
    FEATURE_SVE2,
    FEATURE_SME,
    FEATURE_BF16,
    FEATURE_I8MM,
    FEATURE_MTE,
    FEATURE_MOPS,
    FEATURE_RNG,
    FEATURE_DIT,
    FEATURE_COUNT,
} Feature;

typedef uint64_t FeatureSet;
#define FEATURE_BIT(feature) ((FeatureSet)1 << (feature))

typedef struct CpuModel {
    const char *name;         /* as --cpu takes it */
    const char *core;         /* "ARM926EJ-S" */
    const char *architecture; /* "ARMv5TEJ" */
    uint32_t midr;
    FeatureSet features;
    /* Of the Linux kernel that a board comes with. Both are 0 for a core that is no board. */
    unsigned page_size, address_bits;
    bool has_first_semantics; /* see cpu_model_as_first_released */
} CpuModel;

/* Cores from oldest to newest, then boards. */
extern const CpuModel cpu_models[];
extern const size_t cpu_model_count;

/* Ignores letter case. NULL if there is none. */
const CpuModel *cpu_model_named(const char *name);

/* The first core that has all of `needed`, or NULL. ARMv8 wins over SWP, as no core has both. */
const CpuModel *cpu_model_oldest_with(FeatureSet needed);

/*
 * The core as faultline's first release emulated it, wrong results included, so that recordings
 * from that release replay. The result lasts until the next call.
 */
const CpuModel *cpu_model_as_first_released(const CpuModel *model);

/* Lets the code in a range use the instructions of another core as well. */
typedef struct ExtraFeatures {
    GuestAddr start, end;
    const CpuModel *model;
} ExtraFeatures;

/* What any code may use, and what the code at `pc` may. */
FeatureSet features_anywhere(const CpuModel *cpu, const ExtraFeatures *extra_features,
                             size_t count);
FeatureSet features_at(const CpuModel *cpu, const ExtraFeatures *extra_features, size_t count,
                       GuestAddr pc);

static inline bool cpu_model_has(const CpuModel *model, Feature feature)
{
    return (model->features & FEATURE_BIT(feature)) != 0;
}
