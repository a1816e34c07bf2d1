/* One ELF file, whose symbols, lines and unwind tables are each read on first use. */
#include "core/program/symbols/module.h"

#include "core/base/alloc.h"
#include "core/program/symbols/debug_file.h"
#include "core/program/unwind/tables.h"

#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <string.h>

struct Module {
    char *path, *sysroot;
    Elf *elf, *debug;
    SymbolTable *symbols;
    UnwindTables *unwind_tables;
    bool dwarf_tried, knows_runtime;
    Language runtime;
    Dwarf *dwarf;
    Dwarf *supplement; /* what dwz moved into a file that several share */
    SourceMap *sources;
};

Module *module_create(Elf *elf, const char *path, const char *sysroot)
{
    Module *module = NEW(Module);
    module->elf = elf;
    module->path = alloc_string(path);
    module->sysroot = sysroot ? alloc_string(sysroot) : NULL;
    return module;
}

void module_destroy(Module *module)
{
    if (!module)
        return;
    unwind_tables_destroy(module->unwind_tables);
    source_map_destroy(module->sources);
    symbol_table_destroy(module->symbols);
    Elf *supplement = dwarf_getelf(module->supplement);
    dwarf_end(module->dwarf);
    dwarf_end(module->supplement);
    elf_end(supplement);
    if (module->debug != module->elf)
        elf_end(module->debug);
    elf_end(module->elf);
    free(module->path);
    free(module->sysroot);
    free(module);
}

Elf *module_elf(const Module *module)
{
    return module->elf;
}

const char *module_path(const Module *module)
{
    return module->path;
}

const char *module_name(const Module *module)
{
    return basename(module->path);
}

Elf *module_debug_elf(Module *module)
{
    if (!module->debug && !elf_section_named(module->elf, ".debug_info"))
        module->debug = debug_file_for(module->elf, module->path, module->sysroot);
    if (!module->debug)
        module->debug = module->elf;
    return module->debug;
}

SymbolTable *module_symbols(Module *module)
{
    if (!module->symbols) {
        bool is_stripped = !elf_section_of_type(module->elf, SHT_SYMTAB);
        module->symbols =
            symbol_table_create(module->elf, is_stripped ? module_debug_elf(module) : NULL);
    }
    return module->symbols;
}

UnwindTables *module_unwind_tables(Module *module)
{
    if (!module->unwind_tables)
        module->unwind_tables = unwind_tables_create(module->elf, module_debug_elf(module));
    return module->unwind_tables;
}

static void attach_supplement(Module *module)
{
    const char *name;
    const void *id;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(module->dwarf, &name, &id);
    Elf *elf = size > 0 ? debug_file_by_id((Bytes){id, (size_t)size}, module->sysroot) : NULL;
    module->supplement = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    if (module->supplement)
        dwarf_setalt(module->dwarf, module->supplement);
    else
        elf_end(elf);
}

Dwarf *module_dwarf(Module *module)
{
    if (!module->dwarf_tried) {
        module->dwarf_tried = true;
        module->dwarf = dwarf_begin_elf(module_debug_elf(module), DWARF_C_READ, NULL);
        if (module->dwarf)
            attach_supplement(module);
    }
    return module->dwarf;
}

SourceMap *module_sources(Module *module)
{
    if (!module->sources && module_dwarf(module))
        module->sources = source_map_create(module->dwarf);
    return module->sources;
}

size_t module_locate(Module *module, GuestAddr pc, SourcePlace *places, size_t capacity)
{
    memset(places, 0, capacity * sizeof *places);
    SourceMap *sources = module_sources(module);
    size_t count = sources ? source_map_locate(sources, pc, places, capacity) : 1;
    /* So that a function has one name in traces, reports and options. */
    Symbol symbol;
    if (symbol_table_at(module_symbols(module), pc, &symbol) && symbol.is_function)
        places[count - 1].function = symbol.name;
    for (size_t i = 0; i < count; i++) {
        places[i].module = module_name(module);
        places[i].module_offset = pc;
    }
    return count;
}

/* Each runtime reads an environment variable of its own, whose name outlasts `strip`. */
static const struct {
    const char *text;
    Language language;
} runtimes[] = {
    {"GOTRACEBACK", LANGUAGE_GO},
    {"RUST_BACKTRACE", LANGUAGE_RUST},
    {"OCAMLRUNPARAM", LANGUAGE_OCAML},
};

static Language language_of_runtime(Elf *elf)
{
    const Bytes constants = elf_section_bytes(elf_section_named(elf, ".rodata"));
    for (size_t i = 0; constants.size && i < COUNT_OF(runtimes); i++) {
        if (memmem(constants.data, constants.size, runtimes[i].text, strlen(runtimes[i].text)))
            return runtimes[i].language;
    }
    return LANGUAGE_UNKNOWN;
}

Language module_runtime(Module *module)
{
    if (!module->knows_runtime)
        module->runtime = language_of_runtime(module->elf);
    module->knows_runtime = true;
    return module->runtime;
}
