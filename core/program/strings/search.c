/* The table of string functions, and the search for them in a file. */
#include "core/program/strings/strings.h"

#include "core/base/containers.h"
#include "core/program/code/walk.h"

#include <string.h>

enum {
    LARGEST_RESOLVER = 1024
};

/* Where two names share their code, the earlier row counts, so `memmove` comes before `memcpy`. */
static const StringFunction functions[] = {
    {"memmove", BYTES_MOVE, 2},
    {"memcpy", BYTES_COPY, 2},
    {"mempcpy", BYTES_COPY, 2},
    {"memset", BYTES_FILL, 2},
    {"memchr", BYTES_FIND, 2},
    {"rawmemchr", BYTES_FIND, -1},
    {"memrchr", BYTES_READ, 2},
    {"memcmp", BYTES_COMPARE, 2},
    {"bcmp", BYTES_COMPARE, 2},
    {"strlen", STRING_LENGTH, -1},
    {"strnlen", STRING_LENGTH, 1},
    {"strrchr", STRING_LENGTH, -1},
    {"strchr", STRING_FIND, -1},
    {"strchrnul", STRING_FIND, -1},
    {"strcmp", STRING_COMPARE, -1},
    {"strncmp", STRING_COMPARE, 2},
    {"strcasecmp", STRING_COMPARE_CASELESS, -1},
    {"strncasecmp", STRING_COMPARE_CASELESS, 2},
    {"strspn", STRING_SEARCH, -1},
    {"strcspn", STRING_SEARCH, -1},
    {"strpbrk", STRING_SEARCH, -1},
    {"strstr", STRING_SEARCH, -1},
    {"strcpy", STRING_COPY, -1},
    {"stpcpy", STRING_COPY, -1},
    {"strncpy", STRING_COPY, 2},
    {"stpncpy", STRING_COPY, 2},
    {"strcat", STRING_APPEND, -1},
    {"strncat", STRING_APPEND, 2},
};

/* What glibc appends to the name of each version that an ifunc may choose. */
static const char *const version_suffixes[] = {
    "",        "_generic", "_asimd", "_simd",      "_advsimd", "_neon",   "_vfp",
    "_arm",    "_sve",     "_a64fx", "_thunderx*", "_falkor",  "_emag",   "_kunpeng",
    "_nosimd", "_mte",     "_mops",  "_zva64",     "_oryon1",  "_noneon",
};

static const StringFunction *function_named(const char *symbol)
{
    const bool is_internal = symbol[0] == '_' && symbol[1] == '_';
    const char *name = is_internal ? symbol + 2 : symbol;
    if (!*name || !strchr("bmrs", *name))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        const size_t length = strlen(functions[i].name);
        if (strncmp(name, functions[i].name, length) != 0)
            continue;
        for (size_t j = 0; j < (is_internal ? COUNT_OF(version_suffixes) : 1); j++) {
            if (symbol_matches(version_suffixes[j], name + length))
                return &functions[i];
        }
    }
    return NULL;
}

static void add(FunctionRows **rows, GuestAddr address, const StringFunction *function)
{
    address = align_down(address, 2);
    const StringFunction *earlier = hmget(*rows, address);
    if (!earlier || function < earlier)
        hmput(*rows, address, function);
}

/* An ifunc's resolver computes the address of each version, and returns one of them. */
static void add_versions(FunctionRows **rows, Module *module, const GElf_Sym *resolver,
                         const StringFunction *function)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(module_elf(module), &header) || resolver->st_size > LARGEST_RESOLVER)
        return;
    const bool is_64_bit = header.e_machine == EM_AARCH64;
    const GuestAddr start = align_down(resolver->st_value, 2);
    const Function code = {start, start + resolver->st_size, NULL};
    const InstructionSet isa = is_64_bit ? ISA_A64 : resolver->st_value & 1 ? ISA_THUMB : ISA_ARM;
    Listing listing = {module, module_symbols(module), true,
                       .arch = is_64_bit ? ARCH_AARCH64 : ARCH_ARM};
    arrput(listing.code, ((Span){code.start, code.end, .value = isa}));
    Walk walk = {0};
    for (walk_start(&walk, &listing, &code); walk_next(&walk);) {
        /* An address is made in two steps, of which the second adds to a register. */
        const Effect *effect = &walk.effect;
        if (effect->operation != OP_ADD || !walk.has_operand ||
            (effect->rn == REG_NONE && effect->rm == REG_NONE))
            continue;
        const Span *section = spans_find(symbol_table_sections(listing.symbols), walk.operand);
        if (section && section->value & 1 && walk.operand - code.start >= resolver->st_size)
            add(rows, walk.operand, function);
    }
    walk_release(&walk);
    arrfree(listing.code);
}

FunctionRows *string_functions_search(Module *module, bool is_program)
{
    (void)is_program;
    FunctionRows *rows = NULL;
    ElfSymbols symbols;
    const bool has_all_names = elf_symbols_open(module_debug_elf(module), SHT_SYMTAB, &symbols);
    if (!has_all_names)
        elf_symbols_open(module_elf(module), SHT_DYNSYM, &symbols);
    GElf_Sym symbol;
    const char *name;
    for (size_t i = 0; elf_symbols_get(&symbols, i, &symbol, &name); i++) {
        const StringFunction *function =
            name && symbol.st_shndx != SHN_UNDEF ? function_named(name) : NULL;
        if (function && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
            add(&rows, symbol.st_value, function);
        else if (function && GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC && !has_all_names)
            add_versions(&rows, module, &symbol, function);
    }
    return rows;
}
