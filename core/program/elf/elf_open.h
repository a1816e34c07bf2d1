/* Opens an ELF file or an archive of them, for any architecture, with libelf. */
#pragma once

#include "core/base/failure.h"

#include <gelf.h>

/*
 * The file is mapped privately, so its data may be changed in memory. With `fd` NULL no
 * descriptor stays open. NULL if the file is missing, truncated or of another kind.
 */
Elf *elf_open(const char *path, int *fd, Failure *failure);

/* The same for a file that is open already. `path` is only for messages. */
Elf *elf_open_descriptor(int fd, const char *path, Failure *failure);

/* "x86-64", or NULL for a machine that we have no name for. */
const char *elf_machine_name(unsigned machine);

/* Never NULL. */
const char *elf_section_name(Elf *elf, const GElf_Shdr *header);

/* The first such section that has contents in the file, or NULL. */
Elf_Scn *elf_section_named(Elf *elf, const char *name);
Elf_Scn *elf_section_of_type(Elf *elf, unsigned type);

/* Decompressed if need be. Empty if `section` is NULL or damaged. */
Bytes elf_section_bytes(Elf_Scn *section);

/* The names in the dynamic section that have this tag, such as DT_NEEDED; an stb_ds array. */
const char **elf_dynamic_strings(Elf *elf, int64_t tag);

/* What is loaded from `address` to the end of its segment's part of the file. */
Bytes elf_bytes_at(Elf *elf, GuestAddr address);

typedef struct ElfSymbols {
    Elf *elf;
    Elf_Data *entries, *large_indices;
    size_t names;
    bool in_object;
} ElfSymbols;

/* `type` is SHT_SYMTAB or SHT_DYNSYM. False, and an empty table, if there is none. */
bool elf_symbols_open(Elf *elf, unsigned type, ElfSymbols *symbols);

/* In an object file, the value includes its section's address. `name` may be NULL. */
bool elf_symbols_get(const ElfSymbols *symbols, size_t index, GElf_Sym *symbol, const char **name);

/* From a section of either kind. The addend of a REL entry, which is in its place, reads as 0. */
bool elf_relocation_get(Elf_Data *data, size_t index, GElf_Rela *relocation);

/* The section that `section` relocates, with its header; NULL if it holds no relocations. */
Elf_Scn *elf_relocation_target(Elf *elf, Elf_Scn *section, GElf_Shdr *target);
