/* Tells a bare-metal program from a Linux one. No header says which it is, so its layout must. */
#include "hle/semihosting/traps.h"

#include "core/program/elf/attributes.h"

#include <string.h>

static const Instruction traps[] = {
    {ISA_A64, .encoding = 0xd45e0000, .size = 4}, /* hlt 0xf000 */
    {ISA_ARM, .encoding = 0xef123456, .size = 4}, /* svc 0x123456 */
    {ISA_ARM, .encoding = 0xe10f0070, .size = 4}, /* hlt 0xf000 */
    {ISA_THUMB, .encoding = 0xdfab, .size = 2},   /* svc 0xab */
    {ISA_THUMB, .encoding = 0xbabc, .size = 2},   /* hlt 0x3c */
    {ISA_THUMB, .encoding = 0xbeab, .size = 2},   /* bkpt 0xab */
};

bool instruction_is_semihosting_trap(const Instruction *instruction)
{
    const uint32_t condition = 0xf0000000;
    const uint32_t ignored = instruction->isa == ISA_ARM ? condition : 0;
    for (size_t i = 0; i < COUNT_OF(traps); i++) {
        if (traps[i].isa == instruction->isa &&
            ((traps[i].encoding ^ instruction->encoding) & ~ignored) == 0)
            return true;
    }
    return false;
}

/* A Linux program has its own headers in memory, and a board's linker script leaves them out. */
static bool loads_its_headers(const ElfFile *elf)
{
    return elf->program_headers >= GUEST_PAGE_SIZE ||
           (elf->program_headers && elf->position_independent);
}

static bool has_stack_header(const ElfFile *elf)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf->elf, i, &header); i++) {
        if (header.p_type == PT_GNU_STACK)
            return true;
    }
    return false;
}

/* This spares the programs of glibc, musl and Go a search of their code. */
static bool is_laid_out_for_linux(const ElfFile *elf)
{
    return elf->interpreter ||
           (loads_its_headers(elf) &&
            (has_stack_header(elf) || elf_section_named(elf->elf, ".note.ABI-tag")));
}

static bool holds_trap(const ElfFile *elf, const ElfSegment *segment, const Instruction *trap)
{
    const Bytes code = elf_bytes_at(elf->elf, segment->address);
    for (size_t at = -segment->address % trap->size; at + trap->size <= code.size;
         at += trap->size) {
        if (memcmp(code.data + at, &trap->encoding, trap->size) == 0)
            return true;
    }
    return false;
}

bool file_uses_semihosting(const ElfFile *elf)
{
    if (is_laid_out_for_linux(elf))
        return false;
    for (const Instruction *trap = traps; trap < traps + COUNT_OF(traps); trap++) {
        /* Two bytes match by chance in any large program, so they need the layout's support. */
        if ((trap->isa == ISA_A64) != (elf->arch == ARCH_AARCH64) ||
            (trap->isa == ISA_THUMB && loads_its_headers(elf) && !(elf->entry & 1)))
            continue;
        for (size_t i = 0; i < elf->segment_count; i++) {
            if (elf->segments[i].permissions & ACCESS_FETCH &&
                holds_trap(elf, &elf->segments[i], trap))
                return true;
        }
    }
    return false;
}

bool file_is_for_cortex_m(const ElfFile *elf)
{
    ArmAttributes attributes;
    return elf->arch == ARCH_ARM && !is_laid_out_for_linux(elf) &&
           arm_attributes_read(elf->elf, &attributes) && attributes.is_m_profile;
}
