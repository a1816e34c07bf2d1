/* Functions and source lines as places to stop. */
#include "core/debug/internal.h"

#include "core/base/containers.h"
#include "core/explain/inspect/copies.h"
#include "core/program/symbols/module.h"

#include <string.h>

enum {
    MAX_INLINED = 32,
    FURTHEST_MARK = 64, /* in rows */
};

/* The line table around a guest address. */
typedef struct Rows {
    Dwarf_Lines *all;
    size_t count;
    size_t next; /* the first that lies beyond the address */
    GuestAddr bias;
} Rows;

typedef struct Row {
    GuestAddr address;
    int line; /* 0 at the end of a sequence */
    bool is_statement, ends_prologue;
} Row;

static Row row_numbered(const Rows *rows, size_t index)
{
    Dwarf_Line *line = dwarf_onesrcline(rows->all, index);
    Row row = {0};
    bool is_end = true;
    dwarf_lineaddr(line, &row.address);
    row.address += rows->bias;
    if (dwarf_lineendsequence(line, &is_end) == 0 && !is_end) {
        dwarf_lineno(line, &row.line);
        dwarf_linebeginstatement(line, &row.is_statement);
        dwarf_lineprologueend(line, &row.ends_prologue);
    }
    return row;
}

static Rows rows_around(Symbols *symbols, GuestAddr address)
{
    Rows rows = {0};
    Module *module = symbols_module_at(symbols, address, &rows.bias);
    SourceMap *sources = module ? module_sources(module) : NULL;
    rows.all = sources ? source_map_rows(sources, address - rows.bias, &rows.count) : NULL;
    for (size_t end = rows.all ? rows.count : 0; rows.next < end;) {
        size_t middle = (rows.next + end) / 2;
        if (row_numbered(&rows, middle).address <= address)
            rows.next = middle + 1;
        else
            end = middle;
    }
    return rows;
}

/* As GDB has it: the row that ends the prologue, or else the function's second statement. */
GuestAddr place_after_prologue(Symbols *symbols, const Symbol *function)
{
    Rows rows = rows_around(symbols, function->address);
    GuestAddr second = function->address;
    size_t first = rows.next;
    while (first && row_numbered(&rows, first - 1).address == function->address)
        first--;
    for (size_t i = first, statements = 0; rows.all && i < rows.count; i++) {
        Row row = row_numbered(&rows, i);
        if (row.address - function->address >= function->size)
            break;
        if (row.ends_prologue)
            return row.address;
        if (row.is_statement && ++statements == 2)
            second = row.address;
    }
    return second;
}

/*
 * Optimised code mixes the instructions of several lines, and marks where each statement begins.
 * GCC may put that mark before another line's instruction, so it counts for the next of its own.
 */
bool begins_statement(Symbols *symbols, GuestAddr pc)
{
    Rows rows = rows_around(symbols, pc);
    if (!rows.next)
        return false;
    const Row own = row_numbered(&rows, rows.next - 1);
    GuestAddr end = pc;
    for (size_t i = 1; own.address == pc && i <= min_u64(rows.next, FURTHEST_MARK); i++) {
        Row row = row_numbered(&rows, rows.next - i);
        if (row.line == own.line && (row.address < end || row.is_statement))
            return row.address == end;
        end = row.address;
    }
    return false;
}

static GuestAddr past_any_prologue(Symbols *symbols, GuestAddr address)
{
    Symbol function;
    return symbols_at(symbols, address, &function) && function.address == address
               ? place_after_prologue(symbols, &function)
               : address;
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
        if (!copies[i].is_inlined)
            place.key = past_any_prologue(symbols, place.key);
        if (hmgeti(seen, place.key) < 0) {
            hmputs(seen, place);
            arrput(addresses, place.key);
        }
    }
    hmfree(seen);
    arrfree(copies);
    return addresses;
}

GuestAddr *places_of_breakpoint(Symbols *symbols, Breakpoint *breakpoint)
{
    const BreakpointSpec *spec = &breakpoint->spec;
    GuestAddr *addresses = NULL;
    if (spec->kind == BREAKPOINT_ADDRESS) {
        arrput(addresses, spec->address & ~(GuestAddr)1);
    } else if (spec->kind == BREAKPOINT_LINE) {
        breakpoint->found_line = spec->line;
        addresses = symbols_line_addresses(symbols, spec->name, &breakpoint->found_line);
        for (size_t i = 0; i < arrlenu(addresses); i++)
            addresses[i] = past_any_prologue(symbols, addresses[i]);
    } else if (spec->kind == BREAKPOINT_FUNCTION) {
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

size_t inlined_below(Symbols *symbols, GuestAddr pc, size_t inlined)
{
    size_t depth = line_at(symbols, pc, SIZE_MAX).inlined;
    return depth - min_u64(depth, inlined);
}

Line line_of_move(Symbols *symbols, GuestAddr pc, const Move *move)
{
    return line_at(symbols, pc, inlined_below(symbols, pc, move->frame));
}

bool lines_equal(Line a, Line b)
{
    return a.number == b.number && (a.number == 0 || strcmp(a.file, b.file) == 0);
}
