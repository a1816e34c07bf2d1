/* The table of allocators' functions, and the search for them by name. */
#include "core/program/allocators/allocators.h"

#include "core/base/containers.h"
#include "core/program/allocators/replacements.h"
#include "core/program/allocators/stripped.h"

#include <string.h>

enum {
    LARGEST_SEARCHED_CODE = 64 << 20
};

/* clang-format off */
#define C(name, arguments, zeroes) {#name, #name, FAMILY_MALLOC, arguments, zeroes}
#define NEWLIB(name, arguments, zeroes) {"_" #name "_r", #name, FAMILY_MALLOC, "-" arguments, zeroes}
#define RUST(name, arguments, zeroes)                                                              \
    {"__rust_" #name, "__rust_" #name, FAMILY_RUST, arguments, zeroes},                            \
    {"_R*___rust_" #name, "__rust_" #name, FAMILY_RUST, arguments, zeroes}
#define LIBCTRU(name, family, arguments) {#name, #name, family, arguments, false}

/* The first row that fits a symbol counts. */
static const AllocatorFunction functions[] = {
    C(malloc, "s", false), C(calloc, "ns", true), C(realloc, "ps", false), C(free, "p", false),
    C(reallocarray, "pns", false), C(memalign, "as", false), C(aligned_alloc, "as", false),
    C(posix_memalign, "oas", false), C(valloc, "s", false), C(pvalloc, "s", false),
    /* The C libraries' own calls go straight to these. */
    {"_mid_memalign*", "memalign", FAMILY_MALLOC, "as", false},
    {"__libc_malloc_impl", "malloc", FAMILY_MALLOC, "s", false},
    {"__libc_calloc", "calloc", FAMILY_MALLOC, "ns", true},
    {"__libc_realloc", "realloc", FAMILY_MALLOC, "ps", false},
    {"__libc_free", "free", FAMILY_MALLOC, "p", false},
    NEWLIB(malloc, "s", false), NEWLIB(calloc, "ns", true), NEWLIB(realloc, "ps", false),
    NEWLIB(free, "p", false), NEWLIB(memalign, "as", false),
    C(malloc_usable_size, "m", false), NEWLIB(malloc_usable_size, "m", false),
    C(mallinfo, "", false), C(mallinfo2, "", false), C(malloc_trim, "", false),
    C(mallopt, "", false), C(malloc_stats, "", false), C(__malloc_arena_thread_freeres, "", false),
    C(__malloc_fork_lock_parent, "", false), C(__malloc_fork_unlock_parent, "", false),
    C(__malloc_fork_unlock_child, "", false), C(malloc_info, "", false),
    NEWLIB(mallinfo, "", false), NEWLIB(malloc_trim, "", false), NEWLIB(malloc_stats, "", false),
    /* The forms that place an object in given memory allocate nothing, and are left out. */
    {"_Znw[jm]", "operator new", FAMILY_NEW, "s", false},
    {"_Znw[jm]RKSt9nothrow_t", "operator new", FAMILY_NEW, "s", false},
    {"_Znw[jm]St11align_val_t*", "operator new", FAMILY_NEW, "sa", false},
    {"_Zna[jm]", "operator new[]", FAMILY_NEW_ARRAY, "s", false},
    {"_Zna[jm]RKSt9nothrow_t", "operator new[]", FAMILY_NEW_ARRAY, "s", false},
    {"_Zna[jm]St11align_val_t*", "operator new[]", FAMILY_NEW_ARRAY, "sa", false},
    {"_ZdlPv", "operator delete", FAMILY_NEW, "p", false},
    {"_ZdlPv[jm]", "operator delete", FAMILY_NEW, "p", false},
    {"_ZdlPv*St[19]*_t", "operator delete", FAMILY_NEW, "p", false},
    {"_ZdaPv", "operator delete[]", FAMILY_NEW_ARRAY, "p", false},
    {"_ZdaPv[jm]", "operator delete[]", FAMILY_NEW_ARRAY, "p", false},
    {"_ZdaPv*St[19]*_t", "operator delete[]", FAMILY_NEW_ARRAY, "p", false},
    RUST(alloc, "sa", false), RUST(alloc_zeroed, "sa", true), RUST(realloc, "p-as", false),
    RUST(dealloc, "p", false),
    LIBCTRU(linearAlloc, FAMILY_LINEAR, "s"), LIBCTRU(linearMemAlign, FAMILY_LINEAR, "sa"),
    LIBCTRU(linearFree, FAMILY_LINEAR, "p"),
    LIBCTRU(vramAlloc, FAMILY_VRAM, "s"), LIBCTRU(vramAllocAt, FAMILY_VRAM, "s"),
    LIBCTRU(vramMemAlign, FAMILY_VRAM, "sa"), LIBCTRU(vramMemAlignAt, FAMILY_VRAM, "sa"),
    LIBCTRU(vramFree, FAMILY_VRAM, "p"),
    LIBCTRU(linearGetSize, FAMILY_LINEAR, "m"), LIBCTRU(linearSpaceFree, FAMILY_LINEAR, ""),
    LIBCTRU(vramGetSize, FAMILY_VRAM, "m"), LIBCTRU(vramSpaceFree, FAMILY_VRAM, ""),
};
/* clang-format on */

static const struct {
    const char *name, *releaser;
} families[] = {
    [FAMILY_MALLOC] = {"malloc", "free"},
    [FAMILY_NEW] = {"operator new", "operator delete"},
    [FAMILY_NEW_ARRAY] = {"operator new[]", "operator delete[]"},
    [FAMILY_RUST] = {"__rust_alloc", "__rust_dealloc"},
    [FAMILY_LINEAR] = {"linearAlloc", "linearFree"},
    [FAMILY_VRAM] = {"vramAlloc", "vramFree"},
    [FAMILY_POOL] = {"a pool", "the pool's own function"},
};

const char *allocator_family_name(AllocatorFamily family)
{
    return families[family].name;
}

const char *allocator_family_releaser(AllocatorFamily family)
{
    return families[family].releaser;
}

AllocatorRequest allocator_request(const AllocatorFunction *function, const Registers *regs)
{
    AllocatorRequest request = {0};
    uint64_t count = 1;
    for (size_t i = 0; function->arguments[i]; i++) {
        const char letter = function->arguments[i];
        request.allocates |= letter == 's';
        request.frees |= letter == 'p';
        request.measures |= letter == 'm';
        if (letter == 's')
            request.size = regs->r[i];
        else if (letter == 'p' || letter == 'm')
            request.block = regs->r[i];
        else if (letter == 'n')
            count = regs->r[i];
        else if (letter == 'a')
            request.alignment = regs->r[i];
        else if (letter == 'o')
            request.result_place = regs->r[i];
    }
    if (__builtin_mul_overflow(request.size, count, &request.size))
        request.size = UINT64_MAX;
    else if (function->name[0] == 'p' && strcmp(function->name, "pvalloc") == 0)
        request.size = max_u64(request.size, align_up(request.size, GUEST_PAGE_SIZE));
    return request;
}

GuestAddr allocator_result(const AllocatorRequest *request, uint64_t returned, GuestMemory *memory,
                           Arch arch)
{
    if (!request->result_place)
        return request->allocates ? returned : 0;
    GuestAddr block = 0;
    const bool has_failed = (uint32_t)returned != 0;
    return !has_failed && mem_peek(memory, request->result_place, &block, arch_word_size(arch))
               ? block
               : 0;
}

static const AllocatorFunction *function_named(const char *symbol)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        const char *pattern = functions[i].symbol;
        if (pattern[0] == symbol[0] && pattern[1] == symbol[1] && symbol_matches(pattern, symbol))
            return &functions[i];
    }
    return NULL;
}

/* Of two names for one address, the earlier row's is kept. */
static void add_row(FunctionRows **rows, GuestAddr address, const char *symbol)
{
    const AllocatorFunction *function = function_named(symbol);
    const AllocatorFunction *earlier = function ? hmget(*rows, address) : NULL;
    if (function && (!earlier || function < earlier))
        hmput(*rows, address, function);
}

/* False if the file has no such table. */
static bool add_named(FunctionRows **rows, Elf *elf, unsigned table)
{
    ElfSymbols symbols;
    GElf_Sym symbol;
    const char *name;
    bool has_table = elf_symbols_open(elf, table, &symbols);
    for (size_t i = 0; elf_symbols_get(&symbols, i, &symbol, &name); i++) {
        if (name && name[0] && GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
            symbol.st_shndx != SHN_UNDEF)
            add_row(rows, align_down(symbol.st_value, 2), name);
    }
    return has_table;
}

static void add_recognised(FunctionRows **rows, RecognisedFunction *found)
{
    for (size_t i = 0; i < arrlenu(found); i++)
        add_row(rows, found[i].address, found[i].symbol);
    arrfree(found);
}

static bool is_dynamic(Elf *elf)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_INTERP)
            return true;
    }
    return false;
}

static FunctionRows *search_file(Module *module, bool is_program)
{
    FunctionRows *rows = NULL;
    if (add_named(&rows, module_debug_elf(module), SHT_SYMTAB))
        return rows;
    add_named(&rows, module_elf(module), SHT_DYNSYM);
    /* musl's shared library makes its own calls to functions that it does not export. */
    Symbol symbol;
    const bool is_musl =
        rows && symbol_table_find(module_symbols(module), "__dls3", false, &symbol);
    if (is_musl || (is_program && !rows && !is_dynamic(module_elf(module))))
        add_recognised(&rows, recognise_glibc_or_musl(module));
    return rows;
}

/* A static program may have both glibc's `malloc` and another allocator for one of its parts. */
static const char *replacement_of_malloc(Module *module, const FunctionRows *rows)
{
    const AllocatorFunction *malloc_function = function_named("malloc");
    bool has_malloc = false;
    for (size_t i = 0; i < hmlenu(rows); i++)
        has_malloc |= rows[i].value == malloc_function;
    return has_malloc && !module_has_text(module, "free(): invalid next size")
               ? replacement_allocator_in(module)
               : NULL;
}

FunctionRows *allocators_search(Module *module, bool is_program)
{
    FunctionRows *rows = search_file(module, is_program);
    if (replacement_of_malloc(module, rows))
        hmfree(rows);
    return rows;
}

const char *allocators_replacement(Symbols *symbols)
{
    const char *name = NULL;
    GuestAddr address;
    GuestAddr bias;
    for (size_t i = 0; !name && symbols_module_address(symbols, i, &address); i++) {
        Module *module = address ? symbols_module_at(symbols, address, &bias) : NULL;
        FunctionRows *rows = module ? search_file(module, false) : NULL;
        name = replacement_of_malloc(module, rows);
        hmfree(rows);
    }
    return name;
}

static bool has_names(Symbols *symbols)
{
    GuestAddr address;
    GuestAddr bias;
    for (size_t i = 0; symbols_module_address(symbols, i, &address); i++) {
        Module *module = address ? symbols_module_at(symbols, address, &bias) : NULL;
        if (module && (is_dynamic(module_elf(module)) ||
                       elf_section_of_type(module_debug_elf(module), SHT_SYMTAB)))
            return true;
    }
    return false;
}

FunctionRows *allocators_search_memory(Symbols *symbols, GuestMemory *memory, Arch arch)
{
    FunctionRows *rows = NULL;
    if (arch != ARCH_ARM || has_names(symbols))
        return NULL;
    for (const Region *region = mem_region_at_or_after(memory, 0); region && !rows;
         region = mem_region_at_or_after(memory, region->end)) {
        size_t size = region->end - region->start;
        if (region->kind != REGION_IMAGE || !(region->permissions & ACCESS_FETCH) ||
            size > LARGEST_SEARCHED_CODE)
            continue;
        uint8_t *code = alloc_resize(NULL, size);
        if (mem_peek(memory, region->start, code, size))
            add_recognised(&rows, recognise_newlib((Bytes){code, size}, region->start));
        if (rows)
            add_recognised(&rows, recognise_libctru((Bytes){code, size}, region->start));
        free(code);
    }
    return rows;
}

static void add_entries(AllocatorEntry **entries, FunctionRows *rows, GuestAddr bias)
{
    for (size_t i = 0; i < hmlenu(rows); i++)
        arrput(*entries, ((AllocatorEntry){rows[i].key + bias, rows[i].value}));
    hmfree(rows);
}

AllocatorEntry *allocators_find(Symbols *symbols, GuestMemory *memory, Arch arch)
{
    AllocatorEntry *entries = NULL;
    GuestAddr address;
    GuestAddr bias;
    for (size_t i = 0; symbols_module_address(symbols, i, &address); i++) {
        Module *module = address ? symbols_module_at(symbols, address, &bias) : NULL;
        if (module)
            add_entries(&entries, allocators_search(module, i == 0), bias);
    }
    if (!entries)
        add_entries(&entries, allocators_search_memory(symbols, memory, arch), 0);
    return entries;
}
