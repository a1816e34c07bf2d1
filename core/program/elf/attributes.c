/* Reads the tags of .ARM.attributes, and turns them into the features that a core needs. */
#include "core/program/elf/attributes.h"

#include "core/base/reader.h"

#include <stdio.h>

/* From the "Addenda to the ABI for the Arm Architecture". */
enum {
    TAG_FILE = 1,
    TAG_CPU_RAW_NAME = 4,
    TAG_CPU_NAME = 5,
    TAG_CPU_ARCH = 6,
    TAG_CPU_ARCH_PROFILE = 7,
    TAG_FP_ARCH = 10,
    TAG_ADVANCED_SIMD_ARCH = 12,
    TAG_COMPATIBILITY = 32,
    TAG_FP_HP_EXTENSION = 36,
    TAG_MP_EXTENSION_USE = 42,
    TAG_DIV_USE = 44,
    TAG_LIMIT,
};

typedef struct Level {
    const char *name;
    FeatureSet features;
} Level;

#define HAS(name) FEATURE_BIT(FEATURE_##name)
#define V6 (HAS(V5TE) | HAS(V6))
#define V7 (V6 | HAS(V6K) | HAS(THUMB2) | HAS(V7))
#define V8 (V7 | HAS(V7MP) | HAS(DIVIDE) | HAS(V8))
#define VFP3 (HAS(VFP2) | HAS(VFP3))
#define VFP4 (VFP3 | HAS(VFP_HALF) | HAS(VFP4))

static const Level architectures[] = {
    {"ARMv3", 0},
    {"ARMv4", 0},
    {"ARMv4T", 0},
    {"ARMv5T", 0},
    {"ARMv5TE", HAS(V5TE)},
    {"ARMv5TEJ", HAS(V5TE)},
    {"ARMv6", V6},
    {"ARMv6KZ", V6 | HAS(V6K)},
    {"ARMv6T2", V6 | HAS(THUMB2)},
    {"ARMv6K", V6 | HAS(V6K)},
    {"ARMv7", V7},
    {"ARMv6-M", V7}, /* it has ARMv7's barriers */
    {"ARMv6S-M", V7},
    {"ARMv7E-M", V7 | HAS(DIVIDE)},
    {"ARMv8", V8},
    {"ARMv8-R", V8},
    {"ARMv8-M", V8},
    {"ARMv8-M", V8},
    {"ARMv8.1", V8 | HAS(RDM)},
    {"ARMv8.2", V8 | HAS(RDM)},
    {"ARMv8.3", V8 | HAS(RDM) | HAS(JSCVT)},
    {"ARMv8.1-M", V8},
    {"ARMv9", V8 | HAS(SB)},
};

static const Level floating_point[] = {
    {NULL, 0},
    {"VFPv1", HAS(VFP2)},
    {"VFPv2", HAS(VFP2)},
    {"VFPv3", VFP3 | HAS(VFP_D32)},
    {"VFPv3-D16", VFP3},
    {"VFPv4", VFP4 | HAS(VFP_D32)},
    {"VFPv4-D16", VFP4},
    {"ARMv8 floating point", VFP4 | HAS(VFP_D32) | HAS(V8)},
    {"ARMv8 floating point", VFP4 | HAS(V8)},
};

static const Level simd[] = {
    {NULL, 0},
    {"NEON", HAS(NEON)},
    {"NEON", HAS(NEON) | VFP4},
    {"NEON", HAS(NEON) | VFP4 | HAS(V8)},
    {"ARMv8.1 NEON", HAS(NEON) | VFP4 | HAS(V8) | HAS(RDM)},
};

/* A value from after our time stands for the newest that we know. */
#define LEVEL(table, value) (&(table)[min_u64(value, COUNT_OF(table) - 1)])

static bool read_file_tags(Reader tags, uint64_t values[TAG_LIMIT])
{
    bool has_architecture = false;
    while (reader_left(&tags)) {
        uint64_t tag = read_uleb(&tags);
        bool is_text = tag == TAG_CPU_RAW_NAME || tag == TAG_CPU_NAME ||
                       (tag > TAG_COMPATIBILITY && tag % 2 == 1);
        uint64_t value = is_text ? 0 : read_uleb(&tags);
        if (is_text || tag == TAG_COMPATIBILITY)
            read_string(&tags);
        if (tag < TAG_LIMIT)
            values[tag] = value;
        has_architecture |= tag == TAG_CPU_ARCH && !tags.overrun;
    }
    return has_architecture;
}

static bool read_tags(Reader section, uint64_t values[TAG_LIMIT])
{
    if (read_unsigned(&section, 1) != 'A')
        return false;
    while (reader_left(&section)) {
        /* Each length counts its own header. */
        Reader vendor = read_part(&section, read_unsigned(&section, 4) - 4);
        if (strcmp(read_string(&vendor), "aeabi") != 0)
            continue;
        while (reader_left(&vendor)) {
            uint64_t scope = read_unsigned(&vendor, 1);
            Reader tags = read_part(&vendor, read_unsigned(&vendor, 4) - 5);
            if (scope == TAG_FILE)
                return read_file_tags(tags, values);
        }
    }
    return false;
}

static bool was_linked_by_lld(Elf *elf)
{
    Bytes comments = elf_section_bytes(elf_section_named(elf, ".comment"));
    return comments.size && memmem(comments.data, comments.size, " LLD ", strlen(" LLD "));
}

bool arm_attributes_parse(Bytes section, ArmAttributes *attributes)
{
    uint64_t values[TAG_LIMIT] = {0};
    if (!read_tags(reader_of(section.data, section.size), values))
        return false;

    const Level *architecture = LEVEL(architectures, values[TAG_CPU_ARCH]);
    const Level *fp = LEVEL(floating_point, values[TAG_FP_ARCH]);
    const Level *neon = LEVEL(simd, values[TAG_ADVANCED_SIMD_ARCH]);
    FeatureSet features = architecture->features | fp->features | neon->features;
    uint64_t profile = values[TAG_CPU_ARCH_PROFILE];
    bool divide_implied = architecture->features & HAS(V7) && (profile == 'R' || profile == 'M');
    if (values[TAG_DIV_USE] == 2 || (values[TAG_DIV_USE] == 0 && divide_implied))
        features |= HAS(DIVIDE);
    if (values[TAG_FP_HP_EXTENSION])
        features |= HAS(VFP_HALF) | (values[TAG_FP_HP_EXTENSION] == 2 ? HAS(FP16) : 0);
    if (values[TAG_MP_EXTENSION_USE])
        features |= HAS(V7MP);

    attributes->features = features;
    attributes->is_m_profile = profile == 'M';
    (void)snprintf(attributes->summary, sizeof attributes->summary, "%s%s%s%s%s",
                   architecture->name, fp->name ? " with " : "", fp->name ? fp->name : "",
                   neon->name ? " and " : "", neon->name ? neon->name : "");
    return true;
}

bool arm_attributes_read(Elf *elf, ArmAttributes *attributes)
{
    attributes->partial = was_linked_by_lld(elf);
    return arm_attributes_parse(elf_section_bytes(elf_section_of_type(elf, SHT_ARM_ATTRIBUTES)),
                                attributes);
}
