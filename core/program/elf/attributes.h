/* The .ARM.attributes section: what the toolchain was allowed to use. */
#pragma once

#include "core/arch/models.h"
#include "core/program/elf/elf_open.h"

typedef struct ArmAttributes {
    FeatureSet features;
    bool partial; /* LLD keeps only those of the first object, which is a start file */
    bool is_m_profile;
    char summary[64]; /* "ARMv7 with VFPv3 and NEON" */
} ArmAttributes;

/* Each is false if no architecture is named. Only the second sets `partial`. */
bool arm_attributes_parse(Bytes section, ArmAttributes *attributes);
bool arm_attributes_read(Elf *elf, ArmAttributes *attributes);
