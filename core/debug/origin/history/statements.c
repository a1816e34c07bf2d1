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

Statement *statements_at(Symbols *symbols, GuestAddr pc)
{
    GuestAddr address = pc;
    SourceMap *sources = sources_at(symbols, &address);
    SourcePlace *places = sources ? source_map_statements(sources, address) : NULL;
    Statement *statements = NULL;
    for (size_t i = 0; i < arrlenu(places); i++) {
        if (places[i].file)
            arrput(statements, statement_at(symbols, pc, &places[i]));
    }
    arrfree(places);
    return statements;
}

Statement statement_of_row(const Site *site, size_t row)
{
    const BacktraceFrame *frame =
        row < arrlenu(site->backtrace.frames) ? &site->backtrace.frames[row] : NULL;
    return frame ? statement_at(site->symbols, frame->pc, &frame->place) : (Statement){0};
}

/* Whether the instruction that it shares its address with belongs to the same branch. */
static bool shares_branch_with_code(const Statement *statement)
{
    const Clause clause = statement->clause;
    const Token *block = clause.first->parent;
    Clause branch = {clause.first,
                     block && !clause_is_body(clause) ? block->partner + 1 : clause.end + 1};
    /* Each path that goes on passes the outermost block, but all returns may share their code. */
    if (block == token_function_body(block).first && !clause_is_body(clause) &&
        !token_is(clause.first, "return"))
        return true;
    if (token_is(block, "("))
        branch = scope_of_declaration(clause.first);
    FOR_EACH_TOKEN (token, branch) {
        if (token->parent == block && token_is_any(token, "case default"))
            branch.end = token;
    }
    SourcePlace places[MOST_INLINED];
    bool shares = false;
    for (size_t i = symbols_locate(statement->symbols, statement->pc, places, MOST_INLINED);
         i-- > 0;)
        shares |=
            clause_holds(branch, statement_at(statement->symbols, statement->pc, &places[i]).token);
    return shares;
}

bool statement_ran(Past *past, const Statement *statement, uint64_t moment)
{
    const Executed *found = past_executed(past, moment);
    const Executed own = found ? *found : (Executed){0};
    const Executed *before = moment ? past_executed(past, moment - 1) : NULL;
    if (!before || !statement_is_known(statement))
        return before != NULL;
    /* An instruction whose condition fails is passed over as if by a jump. */
    if (own.tests && !own.registers && !own.stored.end &&
        !statement_begins_with(statement, "if while switch") && past_go(past, moment) &&
        clause_holds(statement->clause, statement_of_row((Site[]){site_here(past, 0)}, 0).token))
        return false;
    before = past_executed(past, moment - 1);
    return (before && (statement->pc - before->pc - 1 < sizeof(uint32_t) ||
                       (found && before->depth.calls != own.depth.calls))) ||
           shares_branch_with_code(statement);
}

PastStatement *statements_between(Past *past, uint64_t first, uint64_t last)
{
    if (!past_go(past, last))
        return NULL;
    const uint32_t thread = past_thread(past)->id;
    GuestAddr pc = past_thread(past)->regs.pc;
    PastStatement *statements = NULL;
    for (uint64_t moment = last;;) {
        Statement *here = statements_at(past->machine->symbols, pc);
        while (arrlenu(here))
            arrput(statements, ((PastStatement){arrpop(here), moment}));
        arrfree(here);
        const Executed *executed = moment > first ? past_executed(past, --moment) : NULL;
        if (!executed || executed->thread != thread)
            return statements;
        pc = executed->pc;
    }
}

Phrase statement_line(const Statement *statement)
{
    return phrase_line(&(BacktraceFrame){.place = statement->place});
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

bool is_unoptimised_at(Symbols *symbols, GuestAddr pc)
{
    Dwarf_Die function;
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    const char *producer =
        scopes_at(symbols, pc, &function, 1) && dwarf_diecu(&function, &unit, NULL, NULL)
            ? dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute))
            : NULL;
    return producer && strncmp(producer, "GNU", 3) == 0 && strstr(producer, " -g") &&
           (!strstr(producer, " -O") || strstr(producer, " -O0"));
}

Statement statement_of_code(Symbols *symbols, GuestAddr pc)
{
    SourcePlace places[MOST_INLINED];
    const size_t count = symbols_locate(symbols, pc, places, MOST_INLINED);
    size_t own = 0;
    while (own + 1 < count && frame_is_in_toolchain(&(BacktraceFrame){.place = places[own]}))
        own++;
    return statement_at(symbols, pc, &places[own]);
}

GuestAddr *code_of_statement(const Statement *statement, AddressRange range, unsigned step)
{
    GuestAddr start = range.start;
    SourceMap *sources = sources_at(statement->symbols, &start);
    size_t count = 0;
    Dwarf_Lines *rows = sources ? source_map_rows(sources, start, &count) : NULL;
    GuestAddr *code = NULL;
    for (size_t i = 0; rows && i + 1 < count; i++) {
        int line = 0;
        Dwarf_Addr first = 0;
        Dwarf_Addr end = 0;
        dwarf_lineno(dwarf_onesrcline(rows, i), &line);
        dwarf_lineaddr(dwarf_onesrcline(rows, i), &first);
        dwarf_lineaddr(dwarf_onesrcline(rows, i + 1), &end);
        if ((unsigned)line < statement->clause.first->line ||
            (unsigned)line > statement->clause.end->line)
            continue;
        for (GuestAddr pc = first + range.start - start;
             first >= start && pc < min_u64(end + range.start - start, range.end); pc += step) {
            if (clause_holds(statement->clause, statement_of_code(statement->symbols, pc).token))
                arrput(code, pc);
        }
    }
    return code;
}
