/* Functions and source lines as places to stop. */
#include "core/debug/internal.h"

#include "core/base/containers.h"
#include "core/inspect/copies.h"
#include "core/symbols/module.h"

#include <string.h>

enum {
    MAX_INLINED = 32
};

/* As GDB has it: the row that ends the prologue, or else the function's second statement. */
GuestAddr place_after_prologue(Symbols *symbols, const Symbol *function)
{
    GuestAddr bias;
    Module *module = symbols_module_at(symbols, function->address, &bias);
    Dwarf *dwarf = module ? module_dwarf(module) : NULL;
    Dwarf_Die unit;
    Dwarf_Lines *lines;
    size_t count;
    if (!dwarf || !dwarf_addrdie(dwarf, function->address - bias, &unit) ||
        dwarf_getsrclines(&unit, &lines, &count))
        return function->address;
    GuestAddr second = function->address;
    for (size_t i = 0, statements = 0; i < count; i++) {
        Dwarf_Line *line = dwarf_onesrcline(lines, i);
        Dwarf_Addr address;
        bool flag;
        if (dwarf_lineaddr(line, &address) ||
            address + bias - function->address >= function->size ||
            dwarf_lineendsequence(line, &flag) || flag)
            continue;
        if (dwarf_lineprologueend(line, &flag) == 0 && flag)
            return address + bias;
        if (dwarf_linebeginstatement(line, &flag) == 0 && flag && ++statements == 2)
            second = address + bias;
    }
    return second;
}

static GuestAddr *places_of_function(Symbols *symbols, const char *name)
{
    FunctionCopy *copies = function_copies(symbols, name);
    Symbol symbol;
    if (symbols_find(symbols, name, &symbol) && symbol.is_function)
        arrput(copies, ((FunctionCopy){.entry = symbol.address}));
    struct {
        GuestAddr key;
    } *seen = NULL;
    GuestAddr *addresses = NULL;
    for (size_t i = 0; i < arrlenu(copies); i++) {
        __typeof__(*seen) place = {copies[i].entry};
        if (!copies[i].is_inlined && symbols_at(symbols, place.key, &symbol) &&
            symbol.address == place.key)
            place.key = place_after_prologue(symbols, &symbol);
        if (hmgeti(seen, place.key) < 0) {
            hmputs(seen, place);
            arrput(addresses, place.key);
        }
    }
    hmfree(seen);
    arrfree(copies);
    return addresses;
}

GuestAddr *places_of_point(Symbols *symbols, Point *point)
{
    const PointSpec *spec = &point->spec;
    GuestAddr *addresses = NULL;
    if (spec->kind == POINT_ADDRESS) {
        arrput(addresses, spec->address & ~(GuestAddr)1);
    } else if (spec->kind == POINT_LINE) {
        point->found_line = spec->line;
        addresses = symbols_line_addresses(symbols, spec->name, &point->found_line);
    } else if (spec->kind == POINT_FUNCTION) {
        addresses = places_of_function(symbols, spec->name);
    }
    return addresses;
}

Line line_at(Symbols *symbols, GuestAddr pc, size_t inlined)
{
    SourcePlace places[MAX_INLINED];
    size_t depth = symbols_locate(symbols, pc, places, MAX_INLINED) - 1;
    inlined = min_u64(inlined, depth);
    const SourcePlace *place = &places[depth - inlined];
    return (Line){place->file, place->file ? place->line : 0, inlined};
}

bool lines_equal(Line a, Line b)
{
    return a.number == b.number && (a.number == 0 || strcmp(a.file, b.file) == 0);
}
