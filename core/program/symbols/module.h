/* One ELF file with its debug info, at the file's own addresses. Each part is read on first use. */
#pragma once

#include "core/program/symbols/language.h"
#include "core/program/symbols/source_map.h"
#include "core/program/symbols/symbol_table.h"

typedef struct Module Module;
typedef struct UnwindTables UnwindTables;

/* Takes `elf`, which was opened from `path`. `sysroot` may be NULL. */
Module *module_create(Elf *elf, const char *path, const char *sysroot);
void module_destroy(Module *module);

Elf *module_elf(const Module *module);
const char *module_path(const Module *module);
const char *module_name(const Module *module);

/* The file that holds its debug info: a separate one, or else its own. */
Elf *module_debug_elf(Module *module);
SymbolTable *module_symbols(Module *module);
UnwindTables *module_unwind_tables(Module *module);

/* The language whose runtime it contains, other than C. */
Language module_runtime(Module *module);

/* Each is NULL without debug info. */
Dwarf *module_dwarf(Module *module);
SourceMap *module_sources(Module *module);

/* As symbols_locate. */
size_t module_locate(Module *module, GuestAddr pc, SourcePlace *places, size_t capacity);

/* The module at a guest address, or NULL. Guest addresses are its own plus `*bias`. */
Module *symbols_module_at(Symbols *symbols, GuestAddr address, GuestAddr *bias);
