/* The .ARM.attributes section: what the toolchain was allowed to use. */
#pragma once

#include "core/cpu/models.h"
#include "core/loader/elf_open.h"

typedef struct ArmAttributes {
    FeatureSet features;
    char summary[64]; /* "ARMv7 with VFPv3 and NEON" */
} ArmAttributes;

/* False if the section names no architecture. */
bool arm_attributes_parse(Bytes section, ArmAttributes *attributes);
