/* Reads types, inlined functions and source lines for signs of an atomic. */
#include "core/tools/races/declarations.h"

#include "core/base/containers.h"
#include "core/explain/inspect/names.h"
#include "core/program/symbols/function_index.h"
#include "core/program/symbols/source.h"

#include <ctype.h>
#include <dwarf.h>
#include <string.h>

static bool find_member(Dwarf_Die *structure, uint64_t *offset, Dwarf_Die *found)
{
    FOR_EACH_CHILD (child, structure) {
        const uint64_t start = die_number(&child, DW_AT_data_member_location, 0);
        const int tag = dwarf_tag(&child);
        Dwarf_Word size;
        if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
            !dwarf_hasattr(&child, DW_AT_declaration) && die_reference(&child, DW_AT_type, found) &&
            dwarf_aggregate_size(found, &size) == 0 && *offset - start < size) {
            *offset -= start;
            return true;
        }
    }
    return false;
}

static Declared type_declared(Dwarf_Die type, uint64_t offset)
{
    Declared declared = DECLARED_PLAIN;
    for (unsigned depth = 0; depth < DEEPEST_NESTING; depth++) {
        const int tag = dwarf_tag(&type);
        const char *name = dwarf_diename(&type) ?: "";
        Dwarf_Die inner;
        Dwarf_Word size;
        /* C++ has `atomic<int>`, Rust `AtomicU32`, and C has `atomic_int` before DWARF 5. */
        if (tag == DW_TAG_atomic_type || strncasecmp(name, "atomic", strlen("atomic")) == 0)
            return DECLARED_ATOMIC;
        if (tag == DW_TAG_volatile_type)
            declared = DECLARED_VOLATILE;
        if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type) {
            if (!find_member(&type, &offset, &inner))
                return DECLARED_UNKNOWN;
        } else if (tag == DW_TAG_union_type) {
            return DECLARED_UNKNOWN;
        } else if (tag == DW_TAG_pointer_type || !die_reference(&type, DW_AT_type, &inner)) {
            return declared;
        } else if (tag == DW_TAG_array_type && dwarf_aggregate_size(&inner, &size) == 0 && size) {
            offset %= size;
        }
        type = inner;
    }
    return DECLARED_UNKNOWN;
}

Declared variable_declared(Machine *machine, NameIndex *names, GuestAddr address)
{
    Symbol symbol;
    if (!symbols_at(machine->symbols, address, &symbol))
        return DECLARED_UNKNOWN;
    Scope scope = scope_open(machine, names, NULL, NULL);
    Entry entry;
    Dwarf_Die type;
    const bool is_known = names_find_global(&scope, NAME_OBJECT, symbol.name, &entry) &&
                          die_reference(&entry.die, DW_AT_type, &type);
    scope_close(&scope);
    return is_known ? type_declared(type, address - symbol.address) : DECLARED_UNKNOWN;
}

static bool is_atomic_function(const SourcePlace *place)
{
    static const char *const functions[] = {"std::atomic*",  "std::__atomic*", "*::sync::atomic::*",
                                            "__atomic_*",    "__cxx_atomic_*", "*atomic_load*",
                                            "*atomic_store*"};
    static const char *const paths[] = {"*/atomic_base.h", "*/atomic", "*/__atomic/*",
                                        "*/sync/atomic.rs", "*/atomic.h"};
    for (size_t i = 0; place->function && i < COUNT_OF(functions); i++) {
        if (symbol_matches(functions[i], place->function))
            return true;
    }
    for (size_t i = 0; place->path && i < COUNT_OF(paths); i++) {
        if (symbol_matches(paths[i], place->path))
            return true;
    }
    return false;
}

/* Whether a name stands before a parenthesis, other than a keyword of C. */
static bool has_call(const char *line)
{
    static const char *const keywords[] = {"if", "while", "for", "switch", "return", "sizeof"};
    for (const char *open = strchr(line, '('); open; open = strchr(open + 1, '(')) {
        const char *end = open, *start;
        while (end > line && isspace((unsigned char)end[-1]))
            end--;
        for (start = end; start > line && (isalnum((unsigned char)start[-1]) || start[-1] == '_');)
            start--;
        bool is_name = start < end;
        for (size_t i = 0; i < COUNT_OF(keywords); i++)
            is_name &= strlen(keywords[i]) != (size_t)(end - start) ||
                       strncmp(start, keywords[i], end - start) != 0;
        if (is_name)
            return true;
    }
    return false;
}

/* In C an atomic operation is a macro or a builtin, which leaves nothing in the debug info. */
Declared access_declared(const Backtrace *backtrace, bool *may_use_macro)
{
    static const char *const words[] = {
        "_relaxed",   "atomic_load", "atomic_store", "atomic_read", "atomic_set",
        "atomic_get", "READ_ONCE",   "WRITE_ONCE",   "omp atomic",
    };
    const SourcePlace *place = &backtrace->frames[0].place;
    if (is_atomic_function(place))
        return DECLARED_ATOMIC;
    char *line = source_line(place);
    Declared declared = line ? DECLARED_PLAIN : DECLARED_UNKNOWN;
    if (line) {
        *(strstr(line, "//") ?: strchr(line, '\0')) = '\0';
        *(strstr(line, "/*") ?: strchr(line, '\0')) = '\0';
        *may_use_macro = has_call(line);
    }
    for (size_t i = 0; line && i < COUNT_OF(words); i++) {
        if (strcasestr(line, words[i]))
            declared = DECLARED_ATOMIC;
    }
    free(line);
    return declared;
}
