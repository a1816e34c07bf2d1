/* Recognises, from source in C or C++, the use of a local variable to which nothing can have
 * assigned. */
#pragma once

#include "core/debug/origin/history/statements.h"

typedef struct UnassignedUse {
    Phrase name, declared; /* empty if there is none */
    Phrase function, line; /* of the use */
} UnassignedUse;

/*
 * For the line of a site, and for any other statement that begins at its instruction. With
 * `reads_unwritten`, the run has shown that the instruction reads what its function never wrote, so
 * an assignment that may have been passed over does not count.
 */
UnassignedUse find_unassigned_use(Past *past, const Site *site, bool reads_unwritten);

/* The same for one statement, which runs at the site. */
UnassignedUse find_unassigned_in(Past *past, const Site *site, const Statement *statement,
                                 bool reads_unwritten);

/* A variable that the statement reads before any assignment, whatever path leads to it. */
UnassignedUse find_always_unassigned(const Statement *statement);

/* Some interpreters keep their state in a register, which each function may then read at once. */
bool may_reserve_register(const Site *site);
