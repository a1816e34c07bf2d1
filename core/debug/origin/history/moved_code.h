/*
 * An optimiser moves instructions away from their statements, and keeps one copy of code that is
 * alike. The debug info then has a line that did not run. The run's own path shows which one did.
 */
#pragma once

#include "core/debug/origin/history/statements.h"

/* Whether the site's instruction is optimised code of the program's, whose source can be read. */
bool site_may_have_moved(const Site *site);

typedef bool StatementTest(const Statement *statement, const void *context);

/*
 * Finds the nearest statement that passes a test, of those that a site's call ran just before it or
 * just after. If the site's own statement is one of them, that is the answer.
 */
bool find_statement_near(Past *past, const Site *site, StatementTest *test, const void *context,
                         Statement *found);

/* The same site, in a statement that may be one of another inlined function. */
Site site_on_statement(const Site *site, const Statement *statement);

/*
 * The statement that ran at `moment`, where the debug info has `given`. They differ if the run came
 * from another branch, whose code was alike. It is empty for one of several like returns, if the
 * path does not show which.
 */
Statement statement_before_merging(Past *past, uint64_t moment, const Statement *given);

/* The same for the innermost few of the calls that a site is in. It moves the machine. */
Site site_before_merging(Past *past, const Site *site);
