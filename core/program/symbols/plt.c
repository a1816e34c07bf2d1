/* Names the stubs in a procedure linkage table after the functions that they reach. */
#include "core/program/symbols/plt.h"

#include "core/base/containers.h"
#include "core/base/reader.h"

typedef struct Slot {
    GuestAddr key; /* its address in the GOT */
    PltEntry value;
} Slot;

static void read_relocations(const ElfSymbols *symbols, Elf_Data *data, Slot **slots)
{
    GElf_Rela entry;
    for (size_t i = 0; elf_relocation_get(data, i, &entry); i++) {
        PltEntry target = {0};
        GElf_Sym symbol;
        uint64_t type = GELF_R_TYPE(entry.r_info);
        if (type == R_AARCH64_IRELATIVE) {
            target.resolver = (GuestAddr)entry.r_addend;
        } else if (type == R_ARM_IRELATIVE) {
            Bytes slot = elf_bytes_at(symbols->elf, entry.r_offset);
            Reader reader = reader_of(slot.data, slot.size);
            target.resolver = read_unsigned(&reader, 4) & ~(GuestAddr)1;
        } else if (type == R_ARM_JUMP_SLOT || type == R_AARCH64_JUMP_SLOT) {
            elf_symbols_get(symbols, GELF_R_SYM(entry.r_info), &symbol, &target.name);
        }
        if (target.name || target.resolver)
            hmput(*slots, entry.r_offset, target);
    }
}

static Slot *read_slots(Elf *elf)
{
    Slot *slots = NULL;
    ElfSymbols symbols;
    elf_symbols_open(elf, SHT_DYNSYM, &symbols);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_ALLOC &&
            (header.sh_type == SHT_REL || header.sh_type == SHT_RELA))
            read_relocations(&symbols, elf_getdata(section, NULL), &slots);
    }
    return slots;
}

/* `add ip, pc, #a`, any number of `add ip, ip, #b`, then `ldr pc, [ip, #c]!`. */
static GuestAddr arm_slot(Reader *code, GuestAddr address)
{
    uint32_t slot = (uint32_t)address + 8;
    uint32_t word = (uint32_t)read_unsigned(code, 4);
    for (uint32_t add = 0xe28fc; word >> 12 == add; add = 0xe28cc) {
        unsigned rotation = (word >> 8 & 15) * 2;
        slot += (word & 0xff) >> rotation | (word & 0xff) << (-rotation & 31);
        word = (uint32_t)read_unsigned(code, 4);
    }
    return word >> 12 == 0xe5bcf ? slot + (word & 0xfff) : 0;
}

/* `adrp x16, page`, `ldr x17, [x16, #offset]`, and two or three more up to `br x17`. */
static GuestAddr a64_slot(Reader *code, GuestAddr address)
{
    uint64_t adrp = read_unsigned(code, 4);
    if ((adrp & 0x9f00001f) != 0x90000010)
        return 0;
    uint64_t ldr = read_unsigned(code, 4);
    while (reader_left(code) && read_unsigned(code, 4) != 0xd61f0220)
        continue;
    int64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
    return align_down(address, 4096) + (uint64_t)pages * 4096 + (ldr >> 10 & 0xfff) * 8;
}

static void read_stubs(Bytes bytes, GuestAddr base, bool is_a64, Slot *slots, PltEntry **entries)
{
    /* What may come first: Thumb's `bx pc` with any padding, or `bti c`. */
    const uint32_t prefix = is_a64 ? 0xd503245f : 0x4778;
    const uint32_t prefix_mask = is_a64 ? UINT32_MAX : 0xffff;
    Reader code = reader_of(bytes.data, bytes.size);
    while (slots && reader_left(&code)) {
        GuestAddr start = base + (GuestAddr)(code.at - bytes.data);
        Reader after_prefix = code;
        if ((read_unsigned(&after_prefix, 4) & prefix_mask) == prefix)
            code = after_prefix;
        GuestAddr address = base + (GuestAddr)(code.at - bytes.data);
        GuestAddr slot = is_a64 ? a64_slot(&code, address) : arm_slot(&code, address);
        const Slot *known = hmgetp_null(slots, slot);
        if (known) {
            PltEntry entry = known->value;
            entry.start = start;
            entry.end = base + (GuestAddr)(code.at - bytes.data);
            arrput(*entries, entry);
        }
    }
}

PltEntry *plt_entries(Elf *elf)
{
    Slot *slots = read_slots(elf);
    GElf_Shdr header;
    PltEntry *entries = NULL;
    static const char *const names[] = {".plt", ".iplt"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Elf_Scn *section = elf_section_named(elf, names[i]);
        if (gelf_getshdr(section, &header)) {
            read_stubs(elf_section_bytes(section), header.sh_addr, gelf_getclass(elf) == ELFCLASS64,
                       slots, &entries);
        }
    }
    hmfree(slots);
    return entries;
}

GuestAddr *ifunc_resolvers(Elf *elf)
{
    GuestAddr *resolvers = NULL;
    Slot *slots = read_slots(elf);
    for (size_t i = 0; i < hmlenu(slots); i++) {
        if (slots[i].value.resolver)
            arrput(resolvers, slots[i].value.resolver);
    }
    hmfree(slots);
    ElfSymbols symbols;
    GElf_Sym symbol;
    const char *name;
    elf_symbols_open(elf, SHT_DYNSYM, &symbols);
    for (size_t i = 1; elf_symbols_get(&symbols, i, &symbol, &name); i++) {
        if (GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC && symbol.st_shndx != SHN_UNDEF)
            arrput(resolvers, symbol.st_value & ~(GuestAddr)1);
    }
    return resolvers;
}
