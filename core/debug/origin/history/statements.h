/*
 * Finds the statements of the source that a run passed. The line table marks where each begins,
 * even if the compiler has left it no instruction.
 */
#pragma once

#include "core/debug/origin/history/sites.h"
#include "core/debug/origin/source/statement.h"

#include <elfutils/libdw.h>

/* Those that begin at `pc`, in order; an stb_ds array. */
Statement *statements_at(Symbols *symbols, GuestAddr pc);

/* That of the program's own code in one of the rows of a site's backtrace. */
Statement statement_of_row(const Site *site, size_t row);

/*
 * Whether a statement ran whose address is reached at `moment`. One that has no instruction may end
 * a branch that was jumped over.
 */
bool statement_ran(Past *past, const Statement *statement, uint64_t moment);

typedef struct PastStatement {
    Statement source;
    uint64_t moment;
} PastStatement;

/* Those whose addresses a thread reached from `last` back to `first`; an stb_ds array. */
PastStatement *statements_between(Past *past, uint64_t first, uint64_t last);

/* "level.c:8". */
Phrase statement_line(const Statement *statement);

/* As source_map_scopes, for a guest's address. */
size_t scopes_at(Symbols *symbols, GuestAddr pc, Dwarf_Die *scopes, size_t capacity);

/* The tag of a variable's type or a function's result, past typedefs and qualifiers; or 0. */
int tag_of_type(Dwarf_Die *die);

/* Only then is every statement that ran certain to be in the line table, with its own code. */
bool is_unoptimised_at(Symbols *symbols, GuestAddr pc);

/* That of the instruction itself, in the innermost function that was inlined there. */
Statement statement_of_code(Symbols *symbols, GuestAddr pc);

/* Each address in a range, `step` bytes apart, whose code is the statement's; an stb_ds array. */
GuestAddr *code_of_statement(const Statement *statement, AddressRange range, unsigned step);
