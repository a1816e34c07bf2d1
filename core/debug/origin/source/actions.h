/* What a clause can have done, as far as its tokens show. A macro that was not read can do
 * anything.
 */
#pragma once

#include "core/debug/origin/source/syntax.h"

/* `texts` are separated by single spaces. */
bool clause_has_any(Clause clause, const char *texts);
bool clause_has_call(Clause clause);

/* The last part of a name such as "table->rows[2]". */
typedef struct NamePart {
    char text[64];
    char owner[64]; /* the name before its `->` or `.`, if it has one and that matters */
    bool is_member;
    long index; /* or -1 */
} NamePart;

NamePart last_part_of(const char *name);

bool clause_mentions(Clause clause, const NamePart *part);
/* With `=`, or with an operator such as `+=` or `++`. */
bool clause_assigns(Clause clause, const NamePart *part);

/* The first member that the clause assigns with `=`, or NULL. */
const Token *clause_assigned_member(Clause clause);

bool clause_may_store(Clause clause);
bool clause_may_compute(Clause clause);
/* The variable or member that the first `++`, `+=` or `n = n + 1` from a token on changes; or NULL.
 */
const Token *clause_advanced_name(Clause clause, const Token *from);

/* What is assigned or returned. For any other clause, all of it. */
Clause clause_value(Clause clause);
/* What follows one `=`. */
Clause value_assigned_by(const Token *sign, Clause clause);
/* Whether it has the number itself, or an enumerator, a `sizeof` or the like that may stand for it.
 */
bool clause_may_give(Clause clause, uint64_t value, bool with_arguments);

/* Whether two clauses are the same, or the same up to the arguments of a call. */
bool clauses_are_alike(Clause one, Clause other);
