/* Gives an object file's sections addresses, so that it can be read like a linked program. */
#include "core/explain/diff/object.h"

/* The plain absolute relocations, which are all that DWARF needs to be read. */
static unsigned relocated_size(unsigned machine, uint64_t type)
{
    static const struct {
        unsigned machine, four_bytes, eight_bytes;
    } types[] = {
        {EM_ARM, R_ARM_ABS32, 0},
        {EM_AARCH64, R_AARCH64_ABS32, R_AARCH64_ABS64},
        {EM_386, R_386_32, 0},
        {EM_X86_64, R_X86_64_32, R_X86_64_64},
        {EM_RISCV, R_RISCV_32, R_RISCV_64},
        {EM_PPC, R_PPC_ADDR32, 0},
        {EM_PPC64, R_PPC64_ADDR32, R_PPC64_ADDR64},
        {EM_S390, R_390_32, R_390_64},
        {EM_MIPS, R_MIPS_32, 0},
    };
    for (size_t i = 0; type && i < COUNT_OF(types); i++) {
        if (types[i].machine == machine)
            return type == types[i].four_bytes ? 4 : type == types[i].eight_bytes ? 8 : 0;
    }
    return 0;
}

static void add_in_place(uint8_t *place, unsigned size, bool big_endian, uint64_t amount)
{
    unsigned carry = 0;
    for (unsigned i = 0; i < size; i++, amount >>= 8, carry >>= 8) {
        uint8_t *byte = &place[big_endian ? size - 1 - i : i];
        carry += *byte + (uint8_t)amount;
        *byte = (uint8_t)carry;
    }
}

static void relocate(const ElfSymbols *symbols, const GElf_Ehdr *file, Elf_Data *relocations,
                     Bytes target)
{
    GElf_Rela entry;
    for (size_t i = 0; elf_relocation_get(relocations, i, &entry); i++) {
        unsigned size = relocated_size(file->e_machine, GELF_R_TYPE(entry.r_info));
        GElf_Sym symbol;
        if (size && size <= target.size && entry.r_offset <= target.size - size &&
            elf_symbols_get(symbols, GELF_R_SYM(entry.r_info), &symbol, NULL)) {
            add_in_place((uint8_t *)target.data + entry.r_offset, size,
                         file->e_ident[EI_DATA] == ELFDATA2MSB,
                         symbol.st_value + (uint64_t)entry.r_addend);
        }
    }
}

void object_lay_out(Elf *elf)
{
    GElf_Ehdr file;
    if (!gelf_getehdr(elf, &file) || file.e_type != ET_REL)
        return;
    GElf_Shdr header;
    GuestAddr next = 0x10000;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_ALLOC) {
            header.sh_addr = next;
            gelf_update_shdr(section, &header);
            next = align_up(next + header.sh_size + 1, 16);
        }
    }
    ElfSymbols symbols;
    elf_symbols_open(elf, SHT_SYMTAB, &symbols);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        Elf_Scn *target = elf_relocation_target(elf, section, &header);
        if (target && !(header.sh_flags & SHF_ALLOC) && header.sh_type == SHT_PROGBITS)
            relocate(&symbols, &file, elf_getdata(section, NULL), elf_section_bytes(target));
    }
}
