/* What the text of a source line says, where optimised code no longer shows it. */
#pragma once

#include "core/debug/origin/history/sites.h"

typedef enum Mention {
    MENTION_ANY,
    MENTION_ASSIGNS,
    MENTION_DEREFERENCES,
} Mention;

/* A member of that name does not count. `line` may be NULL. */
bool line_has(const char *line, const char *name, Mention wanted);

/* For a place such as `list.head`, the line may reach the same member in any way. */
bool line_names_place(const char *line, const char *place);

/* The program's own line at a site, to be freed; or NULL. */
char *site_source_line(const Site *site);

/* Whether that line is one statement, which assigns a literal zero or null. */
bool line_assigns_zero(const Site *site);
