/* Opens files with libelf, and reads their sections, symbols and relocations. */
#include "core/program/elf/elf_open.h"

#include "core/base/containers.h"

#include <ar.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_FILE_GIB = 16
};

static bool check_length(Elf *elf, const char *path, uint64_t size, Failure *failure)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header))
        return fail(failure, STATUS_CANNOT_LOAD, "%s: damaged ELF header", path);
    const uint64_t tables[][2] = {
        {header.e_phoff, (uint64_t)header.e_phnum * header.e_phentsize},
        {header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize},
    };
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        if (tables[i][1] && (tables[i][0] > size || tables[i][1] > size - tables[i][0])) {
            return fail(failure, STATUS_CANNOT_LOAD,
                        "%s: truncated: the file ends after %" PRIu64 " bytes, before its %s", path,
                        size, i == 0 ? "program headers do" : "section headers do");
        }
    }
    return true;
}

static bool check_kind(int fd, const char *path, uint64_t *size, Failure *failure)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode))
        return fail(failure, STATUS_CANNOT_LOAD, "%s: is a directory", path);
    if (!S_ISREG(status.st_mode))
        return fail(failure, STATUS_CANNOT_LOAD, "%s: not a regular file", path);
    *size = (uint64_t)status.st_size;
    if (*size == 0)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: the file is empty", path);
    if (*size > (uint64_t)MAX_FILE_GIB << 30)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: larger than the limit of %d GiB", path,
                    MAX_FILE_GIB);

    char head[EI_NIDENT] = {0};
    if (pread(fd, head, sizeof head, 0) < 0)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: %s", path, strerror(errno));
    if (memcmp(head, ARMAG, SARMAG) == 0)
        return true;
    if (memcmp(head, ELFMAG, SELFMAG) != 0)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: not an ELF file", path);
    if (*size < (head[EI_CLASS] == ELFCLASS64 ? sizeof(Elf64_Ehdr) : sizeof(Elf32_Ehdr)))
        return fail(failure, STATUS_CANNOT_LOAD, "%s: truncated inside its ELF header", path);
    return true;
}

Elf *elf_open_descriptor(int fd, const char *path, Failure *failure)
{
    uint64_t size = 0;
    if (!check_kind(fd, path, &size, failure))
        return NULL;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    if (!elf) {
        fail(failure, STATUS_CANNOT_LOAD, "%s: damaged ELF file: %s", path, elf_errmsg(-1));
    } else if (elf_kind(elf) != ELF_K_AR && !check_length(elf, path, size, failure)) {
        elf_end(elf);
        elf = NULL;
    }
    return elf;
}

Elf *elf_open(const char *path, int *fd, Failure *failure)
{
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int opened = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (opened < 0) {
        if (errno == ENOENT || errno == ENOTDIR)
            fail(failure, STATUS_NO_SUCH_FILE, "%s: no such file", path);
        else
            fail(failure, STATUS_CANNOT_LOAD, "%s: %s", path, strerror(errno));
        return NULL;
    }
    Elf *elf = elf_open_descriptor(opened, path, failure);
    if (elf && fd) {
        *fd = opened;
        return elf;
    }
    if (elf)
        elf_cntl(elf, ELF_C_FDREAD);
    close(opened);
    return elf;
}

const char *elf_machine_name(unsigned machine)
{
    static const struct {
        unsigned machine;
        const char *name;
    } names[] = {
        {EM_ARM, "ARM"},      {EM_AARCH64, "AArch64"}, {EM_386, "x86"},     {EM_X86_64, "x86-64"},
        {EM_RISCV, "RISC-V"}, {EM_MIPS, "MIPS"},       {EM_PPC, "PowerPC"}, {EM_PPC64, "PowerPC"},
        {EM_S390, "s390"},    {EM_SPARCV9, "SPARC"},   {EM_68K, "m68k"},    {EM_AVR, "AVR"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i].machine == machine)
            return names[i].name;
    }
    return NULL;
}

const char *elf_section_name(Elf *elf, const GElf_Shdr *header)
{
    size_t names;
    const char *name =
        elf_getshdrstrndx(elf, &names) == 0 ? elf_strptr(elf, names, header->sh_name) : NULL;
    return name ? name : "";
}

Elf_Scn *elf_section_named(Elf *elf, const char *name)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
            strcmp(elf_section_name(elf, &header), name) == 0)
            return section;
    }
    return NULL;
}

Elf_Scn *elf_section_of_type(Elf *elf, unsigned type)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_type == type)
            return section;
    }
    return NULL;
}

Bytes elf_section_bytes(Elf_Scn *section)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) ||
        (header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) < 0))
        return (Bytes){0};
    const Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf ? (Bytes){data->d_buf, data->d_size} : (Bytes){0};
}

const char **elf_dynamic_strings(Elf *elf, int64_t tag)
{
    Elf_Scn *section = elf_section_of_type(elf, SHT_DYNAMIC);
    GElf_Shdr header = {0};
    gelf_getshdr(section, &header);
    Elf_Data *data = elf_getdata(section, NULL);
    const char **names = NULL;
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(data, i, &entry) && entry.d_tag != DT_NULL; i++) {
        const char *name =
            entry.d_tag == tag ? elf_strptr(elf, header.sh_link, entry.d_un.d_val) : NULL;
        if (name)
            arrput(names, name);
    }
    return names;
}

Bytes elf_bytes_at(Elf *elf, GuestAddr address)
{
    size_t size;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &size);
    GElf_Phdr segment;
    for (int i = 0; file && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t into = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && into < segment.p_filesz && segment.p_offset <= size &&
            segment.p_filesz <= size - segment.p_offset)
            return (Bytes){file + segment.p_offset + into, segment.p_filesz - into};
    }
    return (Bytes){0};
}

bool elf_symbols_open(Elf *elf, unsigned type, ElfSymbols *symbols)
{
    GElf_Ehdr file;
    GElf_Shdr header;
    Elf_Scn *section = elf_section_of_type(elf, type);
    *symbols = (ElfSymbols){.elf = elf};
    if (!gelf_getshdr(section, &header) || !gelf_getehdr(elf, &file))
        return false;
    symbols->entries = elf_getdata(section, NULL);
    symbols->names = header.sh_link;
    symbols->in_object = file.e_type == ET_REL;
    if (symbols->in_object)
        symbols->large_indices = elf_getdata(elf_section_of_type(elf, SHT_SYMTAB_SHNDX), NULL);
    return true;
}

bool elf_symbols_get(const ElfSymbols *symbols, size_t index, GElf_Sym *symbol, const char **name)
{
    Elf32_Word section = 0;
    if (!gelf_getsymshndx(symbols->entries, symbols->large_indices, (int)index, symbol, &section))
        return false;
    if (symbol->st_shndx < SHN_LORESERVE)
        section = symbol->st_shndx;
    GElf_Shdr header;
    if (symbols->in_object && gelf_getshdr(elf_getscn(symbols->elf, section), &header))
        symbol->st_value += header.sh_addr;
    const char *found = name ? elf_strptr(symbols->elf, symbols->names, symbol->st_name) : NULL;
    if (name)
        *name = found ? found : "";
    return true;
}

bool elf_relocation_get(Elf_Data *data, size_t index, GElf_Rela *relocation)
{
    if (data && data->d_type == ELF_T_RELA)
        return gelf_getrela(data, (int)index, relocation);
    GElf_Rel plain;
    if (!gelf_getrel(data, (int)index, &plain))
        return false;
    *relocation = (GElf_Rela){plain.r_offset, plain.r_info, 0};
    return true;
}

Elf_Scn *elf_relocation_target(Elf *elf, Elf_Scn *section, GElf_Shdr *target)
{
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) ||
        (header.sh_type != SHT_REL && header.sh_type != SHT_RELA))
        return NULL;
    Elf_Scn *found = elf_getscn(elf, header.sh_info);
    return gelf_getshdr(found, target) ? found : NULL;
}
