#include "core/base/containers.h"
#include "core/program/elf/elf.h"
#include "core/program/symbols/demangle.h"
#include "core/program/symbols/symbols.h"

#include <criterion/criterion.h>
#include <string.h>
#include <unistd.h>

static const char *const programs[] = {"armel/names",       "armhf/names",
                                       "arm64/names",       "armel/names-clang",
                                       "armhf/names-clang", "arm64/names-clang"};

enum {
    BIAS = 0x40000000,
    INLINED_LINE = 19,
    CALLER_LINE = 24
};

/* Maps it as a dynamic loader would, by a relative path, and then leaves the directory. */
static Symbols *load(const char *program)
{
    cr_assert_eq(chdir(ROM_DIR), 0);
    Failure failure;
    ElfFile *file = elf_file_open(program, &failure);
    cr_assert_not_null(file, "%s", failure.message);
    Symbols *symbols = symbols_create();
    symbols_add_mapping(symbols, program, BIAS + file->start, BIAS + file->end, 0);
    for (const ElfSegment *s = file->segments; s < file->segments + file->segment_count; s++) {
        GuestAddr data_end = BIAS + align_up(s->address + s->file_size, GUEST_PAGE_SIZE);
        symbols_add_mapping(symbols, program, BIAS + align_down(s->address, GUEST_PAGE_SIZE),
                            data_end, align_down(s->file_offset, GUEST_PAGE_SIZE));
        if (s->memory_size > s->file_size)
            symbols_remove_range(symbols, data_end, BIAS + file->end);
    }
    elf_file_close(file);
    cr_assert_eq(chdir("/"), 0);
    return symbols;
}

static Symbol named(Symbols *symbols, const char *name)
{
    Symbol symbol;
    cr_assert(symbols_find(symbols, name, &symbol), "%s", name);
    return symbol;
}

static void for_each_program(void (*check)(Symbols *symbols, const char *program))
{
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        Symbols *symbols = load(programs[i]);
        check(symbols, programs[i]);
        symbols_destroy(symbols);
    }
}

static void check_names(Symbols *symbols, const char *program)
{
    Symbol area = named(symbols, "_ZNK6shapes3Box4areaEi");
    cr_expect_str_eq(area.name, "shapes::Box::area(int) const");
    cr_expect_eq(named(symbols, area.name).address, area.address);
    cr_expect_eq(named(symbols, "shapes::Box::area").address, area.address);
    cr_expect_eq(area.is_thumb, strcmp(program, "armhf/names") == 0);
    Content code = strstr(program, "64") ? CONTENT_A64
                   : area.is_thumb       ? CONTENT_THUMB
                                         : CONTENT_ARM;
    cr_expect_eq(symbols_content_at(symbols, area.address), code);

    Symbol found;
    cr_expect_not(symbols_find(symbols, "area", &found));
    cr_assert(symbols_at(symbols, area.address + area.size - 1, &found));
    cr_expect(found.is_function && found.address == area.address);
    GuestAddr in_bss = named(symbols, "zeroed").address + 99999;
    cr_assert(symbols_at(symbols, in_bss, &found), "%s", program);
    cr_expect_str_eq(found.name, "zeroed");
    cr_expect_eq(symbols_content_at(symbols, in_bss), CONTENT_DATA);

    bool has_stub = false;
    for (GuestAddr address = BIAS; address < area.address; address += 4)
        has_stub |= symbols_at(symbols, address, &found) && strcmp(found.name, "puts@plt") == 0;
    cr_expect(has_stub, "%s", program);

    symbols_remove_range(symbols, BIAS, BIAS + 0x1000);
    cr_expect_not(symbols_at(symbols, area.address, &found));
}

Test(symbols, by_name_and_by_address)
{
    for_each_program(check_names);
}

static void check_lines(Symbols *symbols, const char *program)
{
    unsigned line = INLINED_LINE;
    GuestAddr *copies = symbols_line_addresses(symbols, "tools/names.cpp", &line);
    cr_assert_eq(arrlenu(copies), 2, "%s", program);
    Symbol area = named(symbols, "shapes::Box::area");
    GuestAddr in_area = copies[copies[1] - area.address < area.size];
    arrfree(copies);

    SourcePlace places[4];
    cr_assert_eq(symbols_locate(symbols, in_area, places, 4), 2, "%s", program);
    cr_expect(strstr(places[0].function, "squared") && places[0].inlined);
    cr_expect_eq(places[0].line, INLINED_LINE);
    cr_expect_eq(access(places[0].path, R_OK), 0);
    cr_expect_str_eq(places[1].function, area.name);
    cr_expect(places[1].line == CALLER_LINE && !places[1].inlined);
    cr_expect_str_eq(places[1].module, strchr(program, '/') + 1);
    cr_expect_eq(places[1].module_offset, in_area - BIAS);
    cr_assert_eq(symbols_locate(symbols, in_area, places, 1), 1);
    cr_expect_eq(places[0].line, CALLER_LINE);

    cr_expect_null(symbols_line_addresses(symbols, "ames.cpp", &line));
}

Test(symbols, lines_and_inlined_calls)
{
    for_each_program(check_lines);
}

static void check_tls(Symbols *symbols, const char *program)
{
    TlsLayout layout;
    cr_assert(symbols_tls_layout(symbols, BIAS, &layout), "%s", program);
    cr_expect(layout.image_size == 4 && layout.zeroed_offset == 32 && layout.alignment == 32);
    cr_expect_eq(arrlenu(layout.variables), 2);
    arrfree(layout.variables);
    Symbol variable;
    cr_assert(symbols_tls_at(symbols, BIAS, 36, &variable));
    cr_expect_str_eq(variable.name, "wide_local");
    cr_expect_not(symbols_tls_at(symbols, BIAS, 8, &variable));
}

Test(symbols, thread_locals)
{
    for_each_program(check_tls);
}

Test(symbols, a_file_that_is_no_elf_gives_its_name_and_offsets)
{
    Symbols *symbols = symbols_create();
    symbols_add_mapping(symbols, "/dev/null", 0x1000, 0x4000, 0x8000);
    symbols_remove_range(symbols, 0x2000, 0x3000);
    SourcePlace place;
    cr_assert_eq(symbols_locate(symbols, 0x3004, &place, 1), 1);
    cr_expect(!place.function && place.module_offset == 0xa004);
    cr_expect_str_eq(place.module, "null");
    symbols_locate(symbols, 0x2004, &place, 1);
    cr_expect_null(place.module);
    symbols_destroy(symbols);
}

Test(demangle, languages_and_suffixes)
{
    static const char *const cases[][2] = {
        {"_Z5parsePKc.constprop.0", "parse(char const*)"},
        {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"},
        {"_RNvNtCs1234_5regex7compile5group", "regex::compile::group"},
        {"parse.part.0.cold", "parse"},
        {"memcpy@@GLIBC_2.4", "memcpy"},
        {"_ZdlPv@plt", "operator delete(void*)@plt"},
        {"runtime.coldstart", "runtime.coldstart"},
        {"_Znonsense", "_Znonsense"},
        {"_RNvNCNKNvCs8ssWnQhFEKO_1t4MASK0s_023___RUST_STD_INTERNAL_VAL", "t::MASK"},
        {"_ZN1t4MASK7__getit5__KEY17h0123456789abcdefE", "t::MASK"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = demangle(cases[i][0]);
        cr_expect_str_eq(text, cases[i][1]);
        cr_expect(demangles_to(cases[i][0], text), "%s", text);
        free(text);
    }
}
