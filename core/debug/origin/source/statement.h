/* A statement of the source at one address of the program, and what its names mean there. */
#pragma once

#include "core/debug/origin/source/syntax.h"
#include "core/debug/origin/source/units.h"
#include "core/explain/inspect/value.h"

typedef struct Statement {
    Clause clause;      /* empty if the source cannot be read or trusted */
    const Token *token; /* at the place, which may lie outside any clause; or NULL */
    SourcePlace place;
    SourceUnit *unit;
    Symbols *symbols;
    GuestAddr pc;
} Statement;

/* The statement that holds a place, which is that of the code at `pc` or of a mark there. */
Statement statement_at(Symbols *symbols, GuestAddr pc, const SourcePlace *place);

/* Another statement of the same function. */
Statement statement_with_clause(const Statement *neighbour, Clause clause);

static inline bool statement_is_known(const Statement *statement)
{
    return statement->clause.first < statement->clause.end;
}

static inline bool statement_begins_with(const Statement *statement, const char *keywords)
{
    return statement_is_known(statement) && token_is_any(statement->clause.first, keywords);
}

/* The name of the function that it was written in, which may since have been inlined; or NULL. */
const char *statement_function(const Statement *statement);

typedef struct Local {
    Entry entry;
    const Token *declared; /* NULL if there is no such variable */
} Local;

/* The local variable or parameter that a name in the statement's function refers to. */
Local statement_local(const Statement *statement, const Token *name);

/* The local variables that a clause of that function names; an stb_ds array for Scope.locals. */
Entry *statement_locals(const Statement *statement, Clause clause);
