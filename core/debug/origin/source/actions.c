/* Looks among the tokens of a clause for assignments, arithmetic and constants. */
#include "core/debug/origin/source/actions.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

static const char *const updates = "++ -- += -= *= /= %= &= |= ^= <<= >>=";

bool clause_has_any(Clause clause, const char *texts)
{
    FOR_EACH_TOKEN (token, clause) {
        if (token_is_any(token, texts) || token->kind == TOKEN_UNKNOWN)
            return true;
    }
    return false;
}

static bool opens_call(const Token *token)
{
    return token_is(token, "(") && token[-1].kind == TOKEN_NAME &&
           !token_is_any(token - 1, "if while for switch return sizeof");
}

bool clause_has_call(Clause clause)
{
    FOR_EACH_TOKEN (token, clause) {
        if (opens_call(token) || token->kind == TOKEN_UNKNOWN)
            return true;
    }
    return false;
}

NamePart last_part_of(const char *name)
{
    NamePart part = {.index = -1};
    Token *tokens = tokens_of_text(name);
    for (const Token *token = tokens + TOKEN_MARGIN; token->kind; token++) {
        if (token->kind != TOKEN_NAME)
            continue;
        /* C++ need not write `this->`. */
        part.is_member = token_is_any(token - 1, ". ->") && !token_is(token - 2, "this");
        (void)snprintf(part.text, sizeof part.text, "%s", token->text);
        (void)snprintf(part.owner, sizeof part.owner, "%s",
                       part.is_member && token[-2].kind == TOKEN_NAME ? token[-2].text : "");
        part.index = token_is(token + 1, "[") ? strtol(token[2].text, NULL, 0) : -1;
    }
    tokens_free(tokens);
    return part;
}

static bool is_part(const Token *token, const NamePart *part)
{
    if (!token_is(token, part->text) || (part->is_member && !token_is_any(token - 1, ". ->")))
        return false;
    const bool has_other_index = part->index >= 0 && token_is(token + 1, "[") &&
                                 token[1].partner == token + 3 && isdigit(token[2].text[0]) &&
                                 strtol(token[2].text, NULL, 0) != part->index;
    return !has_other_index &&
           (!part->owner[0] || token[-2].kind != TOKEN_NAME || token_is(token - 2, part->owner));
}

bool clause_mentions(Clause clause, const NamePart *part)
{
    FOR_EACH_TOKEN (token, clause) {
        if (is_part(token, part))
            return true;
    }
    return false;
}

/* Whether the operand that ends in this name is changed by an operator before it. */
static bool follows_step(const Token *name, Clause clause)
{
    const Token *first = name;
    while (first > clause.first && (first[-1].kind == TOKEN_NAME || token_is(first - 1, "]") ||
                                    token_is_any(first - 1, ". -> (")))
        first = token_is(first - 1, "]") ? first[-1].partner : first - 1;
    return token_is_any(first - 1, "++ --") && !token_is_any(name + 1, ". ->");
}

/* The token after a name, its subscripts, its own members and the parentheses around them. */
static const Token *end_of_operand(const Token *name)
{
    const Token *end = name + 1;
    while (token_is_any(end, "[ ) .") || (token_is(end - 1, ".") && end->kind == TOKEN_NAME))
        end = token_is(end, "[") ? end->partner + 1 : end + 1;
    return end;
}

bool clause_assigns(Clause clause, const NamePart *part)
{
    FOR_EACH_TOKEN (token, clause) {
        const Token *sign = is_part(token, part) ? end_of_operand(token) : NULL;
        /* To change a pointer is not to assign to an element. */
        if (part->index >= 0 && !token_is(token + 1, "["))
            continue;
        if (sign && ((sign < clause.end && (token_is(sign, "=") || token_is_any(sign, updates))) ||
                     follows_step(token, clause)))
            return true;
    }
    return false;
}

const Token *clause_assigned_member(Clause clause)
{
    FOR_EACH_TOKEN (token, clause) {
        if (token_is_any(token - 1, ". ->") && token_is(token + 1, "="))
            return token;
    }
    return NULL;
}

bool clause_may_store(Clause clause)
{
    return clause_has_any(clause, "= return new") || clause_has_any(clause, updates) ||
           clause_has_call(clause);
}

bool clause_may_compute(Clause clause)
{
    const bool is_condition = clause.first < clause.end && token_is_any(clause.first, "if while") &&
                              !clause_has_any(clause, "= return");
    return clause_has_any(clause, "+ - * / % & | ^ ~ << >> [ ?") ||
           (!is_condition && clause_has_any(clause, "< > <= >= == != ! && ||")) ||
           clause_has_any(clause, updates) || clause_has_call(clause);
}

const Token *clause_advanced_name(Clause clause, const Token *from)
{
    FOR_EACH_TOKEN (token, ((Clause){from, clause.end})) {
        const Token *sign = token + 1;
        while (token_is(sign, ")"))
            sign++;
        if (token->kind != TOKEN_NAME)
            continue;

        if (follows_step(token, clause) || (sign < clause.end && token_is_any(sign, "++ -- += -=")))
            return token;
        const Clause value = token_is(sign, "=") ? value_assigned_by(sign, clause) : (Clause){0};
        if (clause_has_any(value, "+ -") &&
            clause_mentions(value, (NamePart[]){last_part_of(token->text)}))
            return token;
    }
    return NULL;
}

Clause value_assigned_by(const Token *sign, Clause clause)
{
    const Token *end = sign + 1;
    while (end < clause.end && !token_closes(end) && !token_is(end, ","))
        end = token_opens(end) ? end->partner + 1 : end + 1;
    return (Clause){sign + 1, end};
}

Clause clause_value(Clause clause)
{
    FOR_EACH_TOKEN (token, clause) {
        if (token_is_any(token, "= return"))
            return (Clause){token + 1, clause.end};
    }
    return clause;
}

static bool may_stand_for(const Token *token, uint64_t value)
{
    if (token_is_any(token, "NULL nullptr false '\\0'"))
        return !value;
    if (token->kind == TOKEN_LITERAL && isdigit(token->text[0])) {
        const uint32_t number = strtoull(token->text, NULL, 0);
        return number == (uint32_t)value ||
               (token_is(token - 1, "-") && -number == (uint32_t)value) ||
               (token_is(token - 1, "~") && ~number == (uint32_t)value);
    }
    if (token->kind == TOKEN_LITERAL || token_is_any(token, "sizeof true"))
        return value;
    const bool follows_head =
        token_is_any(token - 1, "else do") ||
        (token_is(token - 1, ")") && token_is_any(token[-1].partner - 1, "if while for switch"));
    /* An initialiser gives a zero to what it leaves out. */
    return token->kind == TOKEN_UNKNOWN || (token_is(token, "{") && !value && !follows_head) ||
           (token->kind == TOKEN_NAME && isupper((unsigned char)token->text[0]) &&
            !token_is_any(token - 1, ". ->") && !token_is_any(token + 1, "-> . ( [ * ::") &&
            (token[1].kind != TOKEN_NAME) && !islower((unsigned char)token->text[1]));
}

bool clause_may_give(Clause clause, uint64_t value, bool with_arguments)
{
    FOR_EACH_TOKEN (token, clause) {
        if (may_stand_for(token, value) && !token_is_any(token - 1, "[ == != <= >="))
            return true;
        if (token_is(token, "[") || (!with_arguments && opens_call(token)))
            token = token->partner;
    }
    return false;
}

bool clauses_are_alike(Clause one, Clause other)
{
    for (; one.first < one.end && other.first < other.end; one.first++, other.first++) {
        if (!token_is(one.first, other.first->text))
            return false;
        if (opens_call(one.first))
            return true;
    }
    return one.first == one.end && other.first == other.end;
}
