/* Reads the line table for the statements at an address. */
#include "core/debug/origin/history/statements.h"

#include "core/base/containers.h"
#include "core/program/symbols/module.h"

#include <dwarf.h>
#include <string.h>

enum {
    MOST_INLINED = 32
};

static SourceMap *sources_at(Symbols *symbols, GuestAddr *pc)
{
    GuestAddr bias = 0;
    Module *module = symbols_module_at(symbols, *pc, &bias);
    *pc -= bias;
    return module ? module_sources(module) : NULL;
}

static Dwarf_Addr row_address(Dwarf_Lines *rows, size_t index)
{
    Dwarf_Addr address = 0;
    dwarf_lineaddr(dwarf_onesrcline(rows, index), &address);
    return address;
}

SourcePlace *statements_at(Symbols *symbols, GuestAddr pc)
{
    GuestAddr address = pc;
    SourceMap *sources = sources_at(symbols, &address);
    size_t count = 0;
    Dwarf_Lines *rows = sources ? source_map_rows(sources, address, &count) : NULL;
    if (!rows)
        return NULL;
    size_t first = 0;
    for (size_t end = count; first < end;) {
        const size_t middle = (first + end) / 2;
        if (row_address(rows, middle) < address)
            first = middle + 1;
        else
            end = middle;
    }
    if (first == count || row_address(rows, first) != address)
        return NULL;
    /* The calls at the address know where their files are. */
    SourcePlace calls[MOST_INLINED];
    const size_t depth = symbols_locate(symbols, pc, calls, MOST_INLINED);
    SourcePlace *statements = NULL;
    for (size_t i = first; i < count && row_address(rows, i) == address; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        const SourcePlace *call = calls;
        while (
            call < calls + depth &&
            !(call->file && path_ends_with(dwarf_linesrc(row, NULL, NULL), basename(call->file))))
            call++;
        bool is_statement;
        bool is_end;
        int line;
        int column;
        if (call < calls + depth && dwarf_linebeginstatement(row, &is_statement) == 0 &&
            is_statement && dwarf_lineendsequence(row, &is_end) == 0 && !is_end &&
            dwarf_lineno(row, &line) == 0 && dwarf_linecol(row, &column) == 0)
            arrput(statements,
                   ((SourcePlace){
                       .file = call->file, .path = call->path, .line = line, .column = column}));
    }
    return statements;
}

PastStatement *statements_between(Past *past, uint64_t first, uint64_t last)
{
    if (!past_go(past, last))
        return NULL;
    const uint32_t thread = past_thread(past)->id;
    GuestAddr pc = past_thread(past)->regs.pc;
    PastStatement *statements = NULL;
    for (uint64_t moment = last;;) {
        SourcePlace *places = statements_at(past->machine->symbols, pc);
        while (arrlenu(places))
            arrput(statements, ((PastStatement){arrpop(places), moment}));
        arrfree(places);
        const Executed *executed = moment > first ? past_executed(past, --moment) : NULL;
        if (!executed || executed->thread != thread)
            return statements;
        pc = executed->pc;
    }
}

size_t scopes_at(Symbols *symbols, GuestAddr pc, Dwarf_Die *scopes, size_t capacity)
{
    SourceMap *sources = sources_at(symbols, &pc);
    return sources ? source_map_scopes(sources, pc, scopes, capacity) : 0;
}

int tag_of_type(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &type) &&
                   dwarf_peel_type(&type, &type) == 0
               ? dwarf_tag(&type)
               : 0;
}
