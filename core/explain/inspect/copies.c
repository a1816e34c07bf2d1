/* Searches the debug info for every function and inlined call that matches a name. */
#include "core/explain/inspect/copies.h"

#include "core/base/containers.h"
#include "core/explain/inspect/scope.h"
#include "core/program/symbols/demangle.h"
#include "core/program/symbols/module.h"

#include <dwarf.h>
#include <string.h>

typedef struct Search {
    Symbols *symbols;
    const char *name;
    char *file; /* or NULL */
    GuestAddr bias;
    FunctionCopy *copies;
} Search;

/* Whether `name` has `part` from the start of one of its scopes to the end of a word. */
static bool has_part(const char *name, const char *part, size_t length)
{
    for (const char *at = name; (at = memmem(at, strlen(at), part, length)); at++) {
        if ((at == name || strchr(": ", at[-1])) && strchr("(<[ ", at[length]))
            return true;
    }
    return false;
}

static bool is_wanted(Dwarf_Die *die, const char *wanted)
{
    const char *name = dwarf_diename(die);
    size_t bare = name ? strcspn(name, strstr(name, "operator") == name ? "" : "<") : 0;
    if (!bare || !has_part(wanted, name, bare))
        return false;
    if (!wanted[bare] || strcmp(name, wanted) == 0)
        return true;
    Dwarf_Attribute attribute;
    const char *linker_name =
        dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    char *whole = linker_name ? demangle(linker_name) : NULL;
    bool matches = whole && has_part(whole, wanted, strlen(wanted));
    free(whole);
    return matches;
}

/* By its lines, as libdw cannot tell where Clang's DWARF 5 declares a function. */
static bool is_in_file(const Search *search, GuestAddr entry)
{
    SourcePlace places[DEEPEST_NESTING];
    size_t count =
        search->file ? symbols_locate(search->symbols, entry, places, COUNT_OF(places)) : 0;
    while (count && !path_ends_with(places[count - 1].path, search->file))
        count--;
    return count || !search->file;
}

/* Linkers move code that they have discarded to 0 or 1. */
static bool entry_of(Dwarf_Die *die, Dwarf_Addr *entry)
{
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    if (dwarf_ranges(die, 0, &base, &start, &end) <= 0 || start <= 1)
        return false;
    if (dwarf_entrypc(die, entry) != 0)
        *entry = start;
    *entry &= ~(Dwarf_Addr)1;
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_NESTING bounds it
static void search_children(Search *search, Dwarf_Die *parent, unsigned depth)
{
    FOR_EACH_CHILD (die, parent) {
        int tag = dwarf_tag(&die);
        bool is_inlined = tag == DW_TAG_inlined_subroutine;
        Dwarf_Addr entry;
        if ((is_inlined || tag == DW_TAG_subprogram) && entry_of(&die, &entry)) {
            /* What lies within a copy is not searched: GCC inlines parts of a function into it. */
            if (is_wanted(&die, search->name) && is_in_file(search, entry + search->bias)) {
                arrput(search->copies, ((FunctionCopy){entry + search->bias, is_inlined}));
                continue;
            }
        } else if (tag != DW_TAG_lexical_block && tag != DW_TAG_namespace) {
            continue;
        }
        if (depth < DEEPEST_NESTING)
            search_children(search, &die, depth + 1);
    }
}

FunctionCopy *function_copies(Symbols *symbols, const char *name)
{
    Search search = {symbols, .name = name};
    const char *colon = strchr(name, ':');
    if (colon && colon[1] != ':' && !memchr(name, '[', colon - name))
        search =
            (Search){symbols, colon + 1, .file = alloc_printf("%.*s", (int)(colon - name), name)};
    GuestAddr address;
    for (size_t i = 0; symbols_module_address(symbols, i, &address); i++) {
        Module *module = symbols_module_at(symbols, address, &search.bias);
        Dwarf_Die unit;
        for (Dwarf_CU *cu = NULL; module && next_unit(module_dwarf(module), &cu, &unit);)
            search_children(&search, &unit, 0);
    }
    free(search.file);
    return search.copies;
}
