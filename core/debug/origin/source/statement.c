/*
 * A statement that has no instruction lies in none of the debug info's ranges of addresses. So its
 * names are looked for in all of the function that holds it, by where they are declared.
 */
#include "core/debug/origin/source/statement.h"

#include "core/base/containers.h"

#include <dwarf.h>

/* Without a column, a line is of use only if it has one statement. */
static bool is_alone_on_line(Clause clause, unsigned line)
{
    const Token *next = clause.end;
    while (token_is_any(next, "; { }"))
        next++;
    return next->line != line;
}

Statement statement_at(Symbols *symbols, GuestAddr pc, const SourcePlace *place)
{
    Statement statement = {.place = *place, source_unit_at(symbols, pc), symbols, pc};
    const Token *token =
        statement.unit ? source_unit_token(statement.unit, place->path, place->line, place->column)
                       : NULL;
    statement.token = token;
    if (!token)
        return statement;
    const Clause clause = clause_around(token);
    const bool is_shared =
        clause_holds(token_expansion(token), clause.end + token_is(clause.end, ";"));
    if (!is_shared && (place->column || is_alone_on_line(clause, place->line)))
        statement.clause = clause;
    return statement;
}

typedef struct Search {
    const Statement *statement;
    const Token *use; /* of the variable that is sought; or NULL for the function */
    Local found;
    int rank;
} Search;

/* A function may be inlined many times. The copy that has values here is the one that runs. */
static int rank_of(const Search *search, Dwarf_Die *die, Dwarf_Die *parent)
{
    const GuestAddr pc = search->statement->pc - search->found.entry.bias;
    Dwarf_Attribute location;
    Dwarf_Op *ops;
    size_t count;
    const bool has_place = dwarf_attr(die, DW_AT_location, &location);
    return 4 * (has_place && dwarf_getlocation_addr(&location, pc, &ops, &count, 1) > 0) +
           2 * (dwarf_haspc(parent, pc) > 0) + dwarf_hasattr(die, DW_AT_abstract_origin);
}

static void consider(Search *search, Dwarf_Die *die, Dwarf_Die *parent)
{
    const Token *use = search->use ?: search->statement->token;
    const Token *declared = source_unit_declaration(search->statement->unit, die);
    /* A function's scope is that of its parameters. */
    const Clause scope =
        declared ? scope_of_declaration(search->use ? declared : declared + 2) : (Clause){0};
    if (!declared || use < scope.first || use > scope.end)
        return;
    const int rank = rank_of(search, die, parent);
    if (!search->found.declared || declared > search->found.declared ||
        (declared == search->found.declared && rank > search->rank)) {
        search->found.entry.die = *die;
        search->found.declared = declared;
        search->rank = rank;
    }
}

// NOLINTNEXTLINE(misc-no-recursion): DEEPEST_NESTING bounds it
static void search_block(Search *search, Dwarf_Die *block, unsigned depth, bool is_abstract)
{
    if (!search->use && dwarf_tag(block) != DW_TAG_lexical_block)
        consider(search, block, block);
    FOR_EACH_CHILD (die, block) {
        const int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
            depth < DEEPEST_NESTING)
            search_block(search, &die, depth + 1, is_abstract);
        else if (search->use && (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) &&
                 token_is(search->use, dwarf_diename(&die) ?: ""))
            consider(search, &die, block);
    }
    /* A variable of which nothing is left is listed only there. */
    Dwarf_Die origin;
    if (search->use && !is_abstract && dwarf_tag(block) != DW_TAG_lexical_block &&
        die_reference(block, DW_AT_abstract_origin, &origin))
        search_block(search, &origin, depth, true);
}

static Local search_function(const Statement *statement, const Token *use)
{
    Search search = {statement, .use = use};
    Module *module = symbols_module_at(statement->symbols, statement->pc, &search.found.entry.bias);
    Dwarf_Die function;
    if (statement->token &&
        source_map_scopes(module_sources(module), statement->pc - search.found.entry.bias,
                          &function, 1))
        search_block(&search, &function, 0, false);
    return search.found;
}

const char *statement_function(const Statement *statement)
{
    const Token *name = search_function(statement, NULL).declared;
    return name ? name->text : NULL;
}

Local statement_local(const Statement *statement, const Token *name)
{
    return token_is_variable(name) ? search_function(statement, name) : (Local){0};
}

Entry *statement_locals(const Statement *statement, Clause clause)
{
    Entry *entries = NULL;
    arrsetcap(entries, 1);
    FOR_EACH_TOKEN (token, clause) {
        const Local local = statement_local(statement, token);
        if (local.declared)
            arrput(entries, local.entry);
    }
    return entries;
}

Statement statement_with_clause(const Statement *neighbour, Clause clause)
{
    Statement statement = *neighbour;
    statement.clause = clause;
    statement.token = clause.first;
    statement.place.line = clause.first->line;
    statement.place.column = clause.first->column;
    return statement;
}
