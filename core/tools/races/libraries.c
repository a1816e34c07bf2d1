/* What the check knows of the system's libraries by name. It works without names, but finds less.
 */
#include "core/tools/races/internal.h"

#include "core/base/containers.h"
#include "core/program/elf/elf_open.h"

#include <string.h>

static bool matches_any(const char *const *patterns, const char *name)
{
    for (; name && *patterns; patterns++) {
        if (symbol_matches(*patterns, name))
            return true;
    }
    return false;
}

static const LibraryCall *library_call_named(const char *name)
{
    static const LibraryCall output = CALL_OUTPUT, creation = CALL_CREATION;
    static const char *const printers[] = {
        "printf", "fprintf", "vprintf",      "vfprintf",      "iprintf",        "fiprintf",
        "puts",   "fputs",   "putchar",      "putc",          "fputc",          "fwrite",
        "fflush", "perror",  "__printf_chk", "__fprintf_chk", "__vfprintf_chk", NULL,
    };
    if (strcmp(name, "pthread_create") == 0)
        return &creation;
    for (const char *const *printer = printers; *printer; printer++) {
        if (**printer == *name && strcmp(*printer, name) == 0)
            return &output;
    }
    return NULL;
}

FunctionRows *library_calls_search(Module *module, bool is_program)
{
    (void)is_program;
    FunctionRows *rows = NULL;
    ElfSymbols symbols;
    if (!elf_symbols_open(module_elf(module), SHT_SYMTAB, &symbols))
        elf_symbols_open(module_elf(module), SHT_DYNSYM, &symbols);
    GElf_Sym symbol;
    const char *name;
    for (size_t i = 0; elf_symbols_get(&symbols, i, &symbol, &name); i++) {
        const bool is_function =
            name && symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC;
        const LibraryCall *library_call = is_function ? library_call_named(name) : NULL;
        const GuestAddr address = align_down(symbol.st_value, 2);
        if (library_call)
            hmput(rows, address, library_call);
    }
    return rows;
}

bool program_is_in_go(const Machine *machine)
{
    GuestAddr address, bias;
    Module *module = symbols_module_address(machine->symbols, 0, &address)
                         ? symbols_module_at(machine->symbols, address, &bias)
                         : NULL;
    return module && elf_section_named(module_elf(module), ".gopclntab");
}

bool code_is_in_loader(const Machine *machine, GuestAddr pc)
{
    const Region *region = mem_region_at(machine->memory, pc);
    const char *name = region && region->name ? strrchr(region->name, '/') : NULL;
    return name && (symbol_matches("/ld-linux*", name) || symbol_matches("/ld-2.*", name));
}

bool frame_is_in_library(const BacktraceFrame *frame)
{
    static const char *const modules[] = {
        "ld-*",         "libc.so*",    "libc-2.*",      "libpthread[.-]*",
        "libgcc_s.so*", "libc++*.so*", "libstdc++.so*", "libatomic.so*",
        "libgomp.so*",  "libdl[.-]*",  "librt[.-]*so*", NULL,
    };
    static const char *const paths[] = {
        "*/libctru/source/*", "*/libctru/include/*", "*/newlib/*",       "*/libgloss/*",
        "*/libgcc/*",         "*/sysdeps/*",         "*/libstdc++-v3/*", NULL};
    /* A static program's libraries have names but no lines. The C standard reserves the first. */
    static const char *const functions[] = {
        "_*",      "pthread_*",     "sem_*",           "mtx_*",     "cnd_*",     "mem???",
        "str???",  "str????",       "start_thread",    "std::*",    "core::*",   "alloc::*",
        "<std::*", "Light[A-Z]*_*", "RecursiveLock_*", "CondVar_*", "svc[A-Z]*", NULL,
    };
    const SourcePlace *place = &frame->place;
    if (!place->module && !place->function)
        return frame->pc >> 16 == 0xffff; /* the kernel's helpers */
    return matches_any(modules, place->module) || frame_is_in_toolchain(frame) ||
           (place->line ? matches_any(paths, place->path)
                        : matches_any(functions, place->function));
}

size_t backtrace_own_row(const Backtrace *backtrace)
{
    for (size_t i = 0; i < arrlenu(backtrace->frames); i++) {
        if (!frame_is_in_library(&backtrace->frames[i]))
            return i;
    }
    return 0;
}
