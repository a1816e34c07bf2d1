/* What the tokens around one token show of its part in a statement. */
#pragma once

#include "core/debug/origin/source/tokens.h"

/*
 * A statement with no other inside it: one that ends before a `;`, the head of an `if`, a `while`
 * or a `switch`, or one clause of a `for`. It may be empty.
 */
typedef struct Clause {
    const Token *first, *end;
} Clause;

#define FOR_EACH_TOKEN(token, clause)                                                              \
    for (const Token *token = (clause).first; token < (clause).end; token++)

Clause clause_around(const Token *token);

static inline bool clause_holds(Clause clause, const Token *token)
{
    return token >= clause.first && token < clause.end;
}

/* The first use of a variable with this name, or NULL. */
const Token *clause_find(Clause clause, const char *name);
/* Without the parentheses around it all, and the casts before it. */
Clause clause_unwrapped(Clause clause);
/* As in `0` or `(char *)NULL`. */
bool clause_is_zero(Clause clause);
bool clause_has_zero(Clause clause);
bool clause_returns_zero(Clause clause);
/* The name of the function, if the statement only calls it and takes no result; or NULL. */
const Token *clause_bare_call(Clause clause);
/* `function` may be NULL. */
bool clause_calls(Clause clause, const char *function);
/* The `=` of a condition such as `if (p = NULL)`, or NULL. */
const Token *clause_zero_in_condition(Clause clause);
/* Whether it is the whole body of an `if`, an `else` or a loop, without braces. */
bool clause_is_body(Clause clause);
/* To be freed. */
char *clause_text(Clause clause);

/*
 * The statement that runs next; for the head of an `if`, where its condition is true or false.
 * Empty where that is not certain, as at the end of a loop's body.
 */
Clause clause_after(Clause clause, bool is_true);

/* From a declared name to the end of its scope. Empty if that is not within a function. */
Clause scope_of_declaration(const Token *name);

/* The body of the function that holds the token, with its braces. Empty for NULL. */
Clause token_function_body(const Token *token);

/* The tokens of its line, and of the clause around it. */
Clause token_surroundings(const Token *token);

/* The tokens from this one on that have its place, as all those of one macro do. */
Clause token_expansion(const Token *token);

/* Not a keyword, a member, a tag or a label. */
bool token_is_variable(const Token *token);
/* The token, with the parentheses that a macro puts around its argument. */
Clause token_with_parentheses(const Token *token);
/* As in `p = q`, but not `*p = q`. */
bool token_is_assigned(const Token *token);
bool token_is_dereferenced(const Token *token);
/* Whether its clause may run without evaluating it, as after `&&` or in `sizeof`. */
bool token_may_be_skipped(const Token *token);
/* Whether it is a `*`, `&` or the like with no operand before it. */
bool token_is_prefix(const Token *token);
/* The innermost `(` around it that follows a name, or NULL. */
const Token *token_argument_list(const Token *token);

/*
 * The keyword of the innermost `if`, `switch` or loop whose body holds the token, or NULL. The body
 * of an `else` is its `if`'s.
 */
const Token *token_controller(const Token *token);
/* For the keyword of an `if`. */
bool token_has_else(const Token *keyword);
/* The same. Whether either branch may hold a `break`, a `return` or the like. With `directly`, one
 * that no further condition guards. */
bool token_controls_jump(const Token *keyword, bool directly);
/* False for the keyword of `for (;;)` or `while (1)`. */
bool token_has_condition(const Token *keyword);

/* Whether `one` is in the first branch of an `if`, and `other` in its `else`. */
bool tokens_are_alternatives(const Token *one, const Token *other);
/* Where the outermost loop around the token begins, if that is after `floor`; or NULL. */
const Token *token_outermost_loop(const Token *token, const Token *floor);
