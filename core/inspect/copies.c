#include "core/inspect/copies.h"

#include "core/base/containers.h"
#include "core/inspect/scope.h"
#include "core/symbols/demangle.h"
#include "core/symbols/module.h"

#include <dwarf.h>
#include <string.h>

typedef struct Search {
    const char *name;
    GuestAddr bias;
    FunctionCopy *copies;
} Search;

static bool is_wanted(Dwarf_Die *die, const char *wanted)
{
    const char *name = dwarf_diename(die);
    if (!name || !strstr(wanted, name))
        return false;
    Dwarf_Attribute attribute;
    const char *linker_name =
        dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    return strcmp(name, wanted) == 0 || (linker_name && demangles_to(linker_name, wanted));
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
            if (is_wanted(&die, search->name)) {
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
    Search search = {.name = name};
    GuestAddr address;
    for (size_t i = 0; symbols_module_address(symbols, i, &address); i++) {
        Module *module = symbols_module_at(symbols, address, &search.bias);
        Dwarf_Die unit;
        for (Dwarf_CU *cu = NULL; module && next_unit(module_dwarf(module), &cu, &unit);)
            search_children(&search, &unit, 0);
    }
    return search.copies;
}
