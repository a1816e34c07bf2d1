/* What is recognised by its code must be what the symbol table names. */
#include "core/base/containers.h"
#include "core/program/allocators/allocators.h"
#include "core/program/allocators/stripped.h"

#include <criterion/criterion.h>
#include <string.h>

static Symbols *load(const char *path)
{
    Symbols *symbols = symbols_create();
    symbols_add_image(symbols, path, GUEST_PAGE_SIZE, 1U << 30, 0);
    return symbols;
}

static const AllocatorFunction *function_at(const AllocatorEntry *entries, GuestAddr address)
{
    for (size_t i = 0; i < arrlenu(entries); i++) {
        if (entries[i].address == address)
            return entries[i].function;
    }
    return NULL;
}

static void check_program(const char *program, Arch arch, bool is_newlib)
{
    char *path = alloc_printf(ROM_DIR "/%s", program);
    Symbols *symbols = load(path);
    AllocatorEntry *named = allocators_find(symbols, NULL, arch);
    cr_assert_not_null(named, "%s", program);
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, named->address, &bias);
    GElf_Shdr text;
    Elf_Scn *section = elf_section_named(module_elf(module), ".text");
    gelf_getshdr(section, &text);
    RecognisedFunction *found = is_newlib
                                    ? recognise_newlib(elf_section_bytes(section), text.sh_addr)
                                    : recognise_glibc_or_musl(module);
    bool allocates = false;
    bool frees = false;
    for (size_t i = 0; i < arrlenu(found); i++) {
        const AllocatorFunction *function = function_at(named, found[i].address);
        /* In newlib, this name stands for any function that only works on the heap's records. */
        bool is_bookkeeping = strcmp(found[i].symbol, "_mallinfo_r") == 0;
        allocates |= function && strcmp(function->name, "malloc") == 0;
        frees |= function && strcmp(function->name, "free") == 0;
        cr_expect(function && (is_bookkeeping ? !strpbrk(function->arguments, "spm")
                                              : strstr(found[i].symbol, function->name) != NULL),
                  "%s at 0x%llx in %s", found[i].symbol, (unsigned long long)found[i].address,
                  program);
    }
    cr_expect(allocates && frees, "%s", program);
    arrfree(found);
    arrfree(named);
    symbols_destroy(symbols);
    free(path);
}

Test(allocators, code_is_recognised_where_its_name_is)
{
    check_program("armel/hello", ARCH_ARM, false);
    check_program("armhf/hello", ARCH_ARM, false);
    check_program("arm64/hello", ARCH_AARCH64, false);
    check_program("armhf/deep_stacks-musl", ARCH_ARM, false);
    check_program("arm64/deep_stacks-musl", ARCH_AARCH64, false);
    check_program("3ds/hello", ARCH_ARM, true);
}

Test(allocators, a_request_is_read_from_the_arguments)
{
    const AllocatorFunction resize = {.name = "reallocarray", .arguments = "pns"};
    AllocatorRequest request = allocator_request(&resize, &(Registers){.r = {0x1000, 3, 5}});
    cr_expect(request.allocates && request.frees);
    cr_expect_eq(request.block, 0x1000);
    cr_expect_eq(request.size, 15);
    request = allocator_request(&resize, &(Registers){.r = {0, 1ULL << 40, 1ULL << 40}});
    cr_expect_eq(request.size, UINT64_MAX);
}
