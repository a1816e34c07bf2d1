/*
 * The names on a line of source in any language. They only choose among steps that the run has
 * shown to be true. For what a statement does, see source/statement.h.
 */
#pragma once

#include "core/debug/origin/history/sites.h"

typedef enum Mention {
    MENTION_ANY,
    MENTION_ASSIGNS,
    MENTION_READS, /* or stores through it */
    MENTION_MEMBER,
} Mention;

/* A member or a tag of that name does not count, nor a word of text. `line` may be NULL. */
bool line_has(const char *line, const char *name, Mention wanted);

/* Whether it has a literal zero or null, other than one that it compares or indexes with. */
bool line_has_zero(const char *line);

/* The line of the code at `pc`, to be freed. NULL if its file has changed since the build. */
char *source_line_at(Symbols *symbols, GuestAddr pc);
/* The same for the program's own line at a site. */
char *site_source_line(const Site *site);
