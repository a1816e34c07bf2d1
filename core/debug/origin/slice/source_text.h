/* What the text of a source line says, where optimised code no longer shows it. */
#pragma once

#include "core/debug/origin/history/sites.h"

#include <elfutils/libdw.h>

typedef enum Mention {
    MENTION_ANY,
    MENTION_ASSIGNS,
    MENTION_DEREFERENCES,
} Mention;

/* A member or a tag of that name does not count, nor a word of text. `line` may be NULL. */
bool line_has(const char *line, const char *name, Mention wanted);

/* For a place such as `list.head`, the line may reach the same member in any way. */
bool line_names_place(const char *line, const char *place);

/* Whether it may be a macro that is a whole statement, which can assign to what it does not name.
 */
bool line_may_be_macro(const char *line, Dwarf_Die *unit);
/* Whether the line could give a variable its first value. With no unit, macros are not allowed for.
 */
bool line_may_assign(const char *line, const char *name, Dwarf_Die *unit);
/* For the line of a variable's declaration: whether it has no initialiser. */
bool line_only_declares(const char *line, const char *name);
/* Whether it has a literal zero or null, and whether it returns one. */
bool line_has_zero(const char *line);
bool line_returns_zero(const char *line);
/* On a line such as `if (x) return 0;`, only the column tells the return from the test. */
bool statement_returns(const SourcePlace *place);
bool line_begins_condition(const char *line);
/* As in `if (p = NULL)`. */
bool line_assigns_zero_in_condition(const char *line);
/* Whether it is a statement that calls the function and takes no result. */
bool line_only_calls(const SourcePlace *place, const char *function);

/* Whether it only writes that place, and does not go through it. */
bool line_assigns_to(const char *line, const char *place);

/* The program's own line at a site, to be freed; or NULL. */
char *site_source_line(const Site *site);

/* Whether that line is one statement, which assigns a literal zero or null. */
bool line_assigns_zero(const Site *site);
