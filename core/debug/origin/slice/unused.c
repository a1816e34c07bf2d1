/* Reads a statement, and what its function does next with the same variable. */
#include "core/debug/origin/slice/unused.h"

#include <dwarf.h>

enum {
    MOST_STATEMENTS_BETWEEN = 12
};

const char *find_unused_pointer(const Statement *statement)
{
    const Token *name = clause_bare_call(statement->clause);
    Dwarf_Die function;
    if (!name || statement_local(statement, name).declared)
        return NULL;
    /* The debug info need not declare a function whose call was removed. */
    return token_is_any(
               name, "malloc calloc realloc reallocarray strdup strndup aligned_alloc memalign") ||
                   (!library_arguments(name->text) &&
                    source_unit_function(statement->unit, name->text, &function) &&
                    tag_of_type(&function) == DW_TAG_pointer_type)
               ? name->text
               : NULL;
}

/* As in `a->b[i].c`. */
static bool is_place_in_memory(Clause clause)
{
    bool is_indirect = false;
    FOR_EACH_TOKEN (token, clause) {
        if (token->kind == TOKEN_UNKNOWN ||
            (token->kind == TOKEN_SYMBOL && !token_is_any(token, "-> . [ ] * ( ) + -")) ||
            (token_is(token, "(") && !token_is_prefix(token)) ||
            (token_is_any(token, "* + -") && token->parent == clause.first->parent &&
             token != clause.first))
            return false;
        is_indirect |= token_is_any(token, "-> . [ *");
    }
    return is_indirect;
}

/* Whether the first mention of a variable in a stretch of code replaces its value, or there is
 * none. */
static bool is_unused_in(Clause code, const Token *variable)
{
    const Token *next = clause_find(code, variable->text);
    if (!next)
        return true;
    const Clause clause = clause_around(next);
    return token_is_assigned(next) && !clause_find((Clause){next + 1, clause.end}, next->text) &&
           !clause_is_body(clause) && token_is(next->parent, "{") &&
           (next < variable ||
            clause_holds((Clause){next->parent, next->parent->partner}, variable));
}

Clause find_pointless_copy(const Statement *statement)
{
    const Clause clause = statement->clause;
    const Token *variable = clause.first;
    if (!statement_is_known(statement) || !token_is(variable + 1, "=") ||
        !token_is(variable->parent, "{"))
        return (Clause){0};
    const Clause place = clause_unwrapped((Clause){variable + 2, clause.end});
    Local local = is_place_in_memory(place) && !clause_find(place, variable->text)
                      ? statement_local(statement, variable)
                      : (Local){0};
    if (!local.declared)
        return (Clause){0};
    const Clause scope = scope_of_declaration(local.declared);
    const Clause after = {clause.end, scope.end};
    const Token *loop = token_outermost_loop(variable, scope.first);
    const bool replaces_argument =
        dwarf_tag(&local.entry.die) == DW_TAG_formal_parameter &&
        clause_find((Clause){scope.first + 1, scope.end}, variable->text) == variable;
    const bool is_unused =
        is_unused_in(after, variable) && (!loop || clause_find(after, variable->text) ||
                                          is_unused_in((Clause){loop, variable}, variable));
    return replaces_argument || is_unused ? place : (Clause){0};
}

Clause assigned_member(Clause statement)
{
    FOR_EACH_TOKEN (token, statement) {
        const Clause place = {statement.first, token};
        if (token_is(token, "="))
            return token->parent == statement.first->parent && token_is_any(token - 2, ". ->") &&
                           is_place_in_memory(place)
                       ? place
                       : (Clause){0};
    }
    return (Clause){0};
}

static bool are_alike(Clause one, Clause other)
{
    bool is_alike = one.end - one.first == other.end - other.first;
    for (ptrdiff_t i = 0; is_alike && i < one.end - one.first; i++)
        is_alike = token_is(one.first + i, other.first[i].text);
    return is_alike;
}

/* Whether the code reads the place by its name, or changes where it is. */
static bool may_use(Clause code, Clause place)
{
    FOR_EACH_TOKEN (token, code) {
        const bool is_whole =
            !token_is_any(token_with_parentheses(token).end, "-> . [") && !token_is(token - 1, "*");
        if (token->kind == TOKEN_UNKNOWN ||
            (token_is(token, place.end[-1].text) && token_is_any(token - 1, ". ->") &&
             !token_is(token->parent - 1, "sizeof")))
            return true;
        FOR_EACH_TOKEN (part, place) {
            if (token_is_variable(part) && token_is_variable(token) &&
                token_is(token, part->text) &&
                (token_is_any(token + 1, "= += -= ++ --") || token_is_any(token - 1, "++ --") ||
                 (is_whole && token_argument_list(token) && part == place.first)))
                return true;
        }
    }
    return false;
}

Clause find_overwrite(const Statement *statement)
{
    Clause clause = statement->clause;
    const Clause place = assigned_member(clause);
    if (!place.first || clause_is_body(clause) || !token_is(clause.first->parent, "{") ||
        may_use((Clause){place.end, clause.end}, place))
        return (Clause){0};
    for (unsigned i = 0; i <= MOST_STATEMENTS_BETWEEN && token_is(clause.end, ";"); i++) {
        const Token *next = clause.end + 1;
        clause = clause_around(next);
        const Clause other = assigned_member(clause);
        if (clause.first != next || next->follows_directive ||
            !(token_is_variable(next) || token_is_any(next, "( *")))
            break;
        if (other.first && are_alike(place, other) &&
            !may_use((Clause){other.end, clause.end}, place))
            return clause;
        if (may_use(clause, place))
            break;
    }
    return (Clause){0};
}
