/* Recognises statements whose result nothing uses, and that a compiler may therefore remove. */
#pragma once

#include "core/debug/origin/history/statements.h"

/* The function's name, if the statement only calls one that returns a pointer; or NULL. */
const char *find_unused_pointer(const Statement *statement);

/*
 * For `variable = place;`, gives the place if it is in memory, and either the copy or the argument
 * that it replaces seems to go unused. Otherwise the clause is empty.
 */
Clause find_pointless_copy(const Statement *statement);

/*
 * For `place = value;`, where the place is a member and one of the next few statements assigns to
 * it again with no use between, gives that statement. Otherwise the clause is empty.
 */
Clause find_overwrite(const Statement *statement);

/* In `a->b.c = d`, that is `a->b.c`. The clause is empty if a statement does not begin that way. */
Clause assigned_member(Clause statement);
