/*
 * Finds the statements by which optimised code handed a value from one variable to another. They
 * have no instruction, so no slice passes them.
 */
#pragma once

#include "core/debug/origin/history/statements.h"

typedef enum UseKind {
    USE_OPERAND, /* of any statement; it may also be the pointer that the statement goes through */
    USE_STORE,
    USE_ARGUMENT,
} UseKind;

/* An instruction of the program's own that took the value. */
typedef struct Use {
    UseKind kind;
    Site site;
    uint64_t value;
    uint64_t source; /* from which it had been computed, or else the same */
    uint64_t floor;  /* no assignment before this moment can have had it */
    bool is_constant;
    bool is_unset; /* so the debug info may give its variable any value */
    Phrase callee;
    size_t argument;
} Use;

typedef struct Assignment {
    Site site; /* on the statement's line */
    Phrase variable;
    Phrase callee; /* if the variable is a parameter of a call that was inlined; or empty */
    bool is_constant;
    bool is_result; /* of a call */
    bool is_copy;   /* of one other variable */
} Assignment;

/* An stb_ds array, latest first. */
Assignment *assignments_before(Past *past, const Use *use);

/* The one variable from which the use's statement took the value, if there is such a one. */
Local variable_of_use(Past *past, const Use *use);

/* Whether it is a parameter that its function never changes. */
bool keeps_argument(Local *variable);

/* `mask` has a bit for each of its bits. False if the debug info does not give it. */
bool read_variable(Past *past, Local *variable, uint64_t moment, uint64_t *number, uint64_t *mask);

/* Empty unless the clause has exactly one call to that function. */
Clause argument_of(Clause clause, const char *function, size_t index);

/* The same site, on the line where the argument begins if the call takes several lines. */
Site site_of_argument(const Site *call, const char *callee, size_t argument);
