/* Finds the bounds of statements by their brackets and keywords, without knowing any type. */
#include "core/debug/origin/source/syntax.h"

#include "core/base/alloc.h"

static const char *const heads = "if while for switch";
static const char *const keywords =
    "if else while for do switch case default return goto break continue sizeof throw new delete";

/* For a `(`. */
static bool opens_head(const Token *token)
{
    return token_is(token, "(") && token_is_any(token - 1, heads);
}

static bool closes_head(const Token *token)
{
    return token_is(token, ")") && opens_head(token->partner);
}

static bool opens_initialiser(const Token *token)
{
    while (token_is(token, "{") && token_is_any(token - 1, "{ ,") && token->parent)
        token = token->parent;
    return token_is(token, "{") && token_is_any(token - 1, "= return");
}

static bool opens_block(const Token *token)
{
    return token_is(token, "{") && !opens_initialiser(token);
}

static bool ends_statement(const Token *token)
{
    return !token->kind || token_is_any(token, "; else do") || opens_block(token) ||
           (token_is(token, "}") && opens_block(token->partner));
}

/* Of the `:` in `a ? b : c` and that of a label, only the second begins a clause. */
static const Token *start_of_clause(const Token *token)
{
    const Token *label = NULL;
    for (; token - 1 != token->parent && !ends_statement(token - 1) && !closes_head(token - 1);
         token = token_closes(token - 1) ? token[-1].partner : token - 1) {
        if (token_is(token - 1, "?"))
            label = NULL;
        else if (token_is(token - 1, ":") && !label)
            label = token;
    }
    return label ?: token;
}

Clause clause_around(const Token *token)
{
    if (token_closes(token))
        token = ends_statement(token) ? token : token->partner;
    while (token->parent && !opens_block(token->parent) &&
           !(opens_head(token->parent) && token_is(token->parent - 1, "for")))
        token = token->parent;
    token -= opens_head(token);
    if (opens_head(token + 1) && !token_is(token, "for"))
        return (Clause){token, token[1].partner + 1};
    if (opens_head(token + 1))
        token += 2;
    if (ends_statement(token) && !token_is(token, ";"))
        return (Clause){token, token};
    Clause clause = {token_closes(token) ? token : start_of_clause(token), token};
    while (!ends_statement(clause.end) && !token_closes(clause.end) && !opens_head(clause.end + 1))
        clause.end = token_opens(clause.end) ? clause.end->partner + 1 : clause.end + 1;
    return clause;
}

Clause token_function_body(const Token *token)
{
    Clause body = {0};
    for (; token; token = token->parent) {
        if (token_is(token, "{") && token_is_any(token - 1, ") ; const noexcept override"))
            body = (Clause){token, token->partner + 1};
    }
    return body;
}

Clause token_surroundings(const Token *token)
{
    Clause clause = clause_around(token);
    while (clause.first[-1].kind && clause.first[-1].line == token->line)
        clause.first--;
    while (clause.end->kind && clause.end->line == token->line)
        clause.end++;
    return clause;
}

Clause token_expansion(const Token *token)
{
    const Token *end = token;
    while (end->kind && end->line == token->line && end->column == token->column)
        end++;
    return (Clause){token, end};
}

bool token_is_variable(const Token *token)
{
    return token->kind == TOKEN_NAME && !token_is_any(token, keywords) &&
           !token_is_any(token - 1, ". -> :: struct union enum goto") && !token_is(token + 1, "::");
}

const Token *clause_find(Clause clause, const char *name)
{
    FOR_EACH_TOKEN (token, clause) {
        if (token_is(token, name) && token_is_variable(token))
            return token;
    }
    return NULL;
}

/* Only a cast to a pointer can be told from an expression. */
static bool opens_cast(const Token *token)
{
    return token_is(token, "(") && token_is(token->partner - 1, "*");
}

Clause clause_unwrapped(Clause clause)
{
    while (clause.first < clause.end && token_is(clause.first, "(")) {
        if (clause.first->partner + 1 == clause.end)
            clause = (Clause){clause.first + 1, clause.end - 1};
        else if (opens_cast(clause.first))
            clause.first = clause.first->partner + 1;
        else
            break;
    }
    return clause;
}

static bool is_zero(const Token *token)
{
    return token_is_any(token, "0 0L NULL nullptr false");
}

bool clause_is_zero(Clause clause)
{
    clause = clause_unwrapped(clause);
    return clause.first + 1 == clause.end && is_zero(clause.first);
}

bool clause_has_zero(Clause clause)
{
    FOR_EACH_TOKEN (token, clause) {
        if (is_zero(token) && !token_is(token - 1, "[") &&
            !token_is_any(token - 1, "== != < > <= >="))
            return true;
    }
    return false;
}

bool clause_returns_zero(Clause clause)
{
    return clause.first < clause.end && token_is(clause.first, "return") &&
           clause_is_zero((Clause){clause.first + 1, clause.end});
}

const Token *clause_bare_call(Clause clause)
{
    const Clause call = clause_unwrapped(clause);
    /* The last statement of `({ ... })` gives its value, and a loop's second clause is tested. */
    const bool is_statement = clause.first < clause.end && token_is(clause.end, ";") &&
                              !clause.first->follows_directive &&
                              token_is(clause.first->parent, "{") &&
                              !token_is(clause.first->parent - 1, "(");
    return is_statement && token_is_variable(call.first) && token_is(call.first + 1, "(") &&
                   call.first[1].partner + 1 == call.end
               ? call.first
               : NULL;
}

bool clause_calls(Clause clause, const char *function)
{
    FOR_EACH_TOKEN (token, clause) {
        if (function && token_is(token, function) && token_is_any(token + 1, "( <"))
            return true;
    }
    return false;
}

const Token *clause_zero_in_condition(Clause clause)
{
    if (clause.first == clause.end || !token_is_any(clause.first, "if while") ||
        !opens_head(clause.first + 1))
        return NULL;
    FOR_EACH_TOKEN (token, clause) {
        if (!token_is(token, "=") || !clause_is_zero((Clause){token + 1, token->parent->partner}))
            continue;
        /* The zero must be what is tested, as it is not in `if ((n = 0), ready())`. */
        const Token *open = token->parent;
        while (open != clause.first + 1 && token_is_any(open - 1, "( ! && ||") &&
               token_is_any(open->partner + 1, ") && ||"))
            open = open->parent;
        if (open == clause.first + 1)
            return token;
    }
    return NULL;
}

bool clause_is_body(Clause clause)
{
    return closes_head(clause.first - 1) || token_is_any(clause.first - 1, "else do");
}

char *clause_text(Clause clause)
{
    char *text;
    size_t size;
    FILE *stream = alloc_stream(&text, &size);
    FOR_EACH_TOKEN (token, clause) {
        const bool is_apart = token > clause.first &&
                              (token_is_any(token, "= == +") || token_is_any(token - 1, "= == +") ||
                               (token->kind != TOKEN_SYMBOL && token[-1].kind != TOKEN_SYMBOL));
        (void)fprintf(stream, "%s%s", is_apart ? " " : "", token->text);
    }
    alloc_stream_end(stream);
    return text;
}

/* Past the statement that begins here, with any `else` of its own or of one within it. */
static const Token *end_of_statement(const Token *token)
{
    for (;; token++) {
        const bool is_last = token_is(token, ";") || opens_block(token);
        if (!token->kind || token_closes(token))
            return token;
        token = token_opens(token) ? token->partner : token;
        if (is_last && !token_is(token + 1, "else"))
            return token + 1;
    }
}

bool token_has_condition(const Token *keyword)
{
    const Clause head = {keyword + 1, keyword[1].partner};
    FOR_EACH_TOKEN (token, head) {
        if (token_is(token, ";") && token_is(token + 1, ";"))
            return false;
    }
    return !token_is_any(keyword + 2, "1 true") || keyword + 3 != head.end;
}

bool token_controls_jump(const Token *keyword, bool directly)
{
    const Clause statement = {keyword, end_of_statement(keyword)};
    FOR_EACH_TOKEN (token, statement) {
        if (token->kind == TOKEN_UNKNOWN ||
            (token_is_any(token, "break continue goto return throw") &&
             (!directly || token_controller(token) == keyword)))
            return true;
    }
    return false;
}

Clause scope_of_declaration(const Token *name)
{
    const Token *open = name;
    while (open->parent && !token_is(open->parent, "{") && !opens_head(open->parent))
        open = open->parent;
    if (open->parent && opens_head(open->parent))
        return (Clause){name, end_of_statement(open->parent->partner + 1)};
    /* A parameter's is the body that follows its list, or in old C its declaration. */
    const Token *body = open;
    while (body->kind && !token_is_any(body, open->parent ? "{ } ; = ," : "{ }"))
        body = token_opens(body) ? body->partner + 1 : body + 1;
    if (token_is(body, "{") && (open != name || !open->parent))
        return (Clause){name, body->partner};
    return (Clause){name, open->parent ? open->parent->partner : name};
}

bool token_is_prefix(const Token *token)
{
    const Token *before = token - 1;
    if (token_is(before, ")"))
        return closes_head(before) || opens_cast(before->partner);
    return before->kind == TOKEN_SYMBOL ? !token_is_any(before, "] ++ --")
                                        : token_is_any(before, keywords);
}

Clause token_with_parentheses(const Token *token)
{
    Clause clause = {token, token + 1};
    while (token_is(clause.first - 1, "(") && clause.first[-1].partner == clause.end &&
           (token_is_prefix(clause.first - 1) && !opens_head(clause.first - 1)))
        clause = (Clause){clause.first - 1, clause.end + 1};
    return clause;
}

bool token_is_assigned(const Token *token)
{
    const Clause operand = token_with_parentheses(token);
    return token_is(operand.end, "=") && !token_is(operand.first - 1, "*");
}

bool token_is_dereferenced(const Token *token)
{
    const Clause operand = token_with_parentheses(token);
    return token_is_any(operand.end, "-> [") ||
           (token_is(operand.first - 1, "*") && token_is_prefix(operand.first - 1));
}

bool token_may_be_skipped(const Token *token)
{
    static const char *const unevaluated =
        "sizeof typeof __typeof __typeof__ decltype alignof _Alignof __alignof__ _Generic assert";
    const Token *first = clause_around(token).first;
    for (const Token *at = token; at > first; at = token_closes(at - 1) ? at[-1].partner : at - 1) {
        const bool is_inside = at - 1 == at->parent;
        if (token_is_any(at - 1, "? && ||") ||
            (token_is_any(at - 1, unevaluated) && (!token_is(at, "(") || at->partner > token)) ||
            (is_inside && (at[-2].kind == TOKEN_UNKNOWN ||
                           strncmp(at[-2].text, "__builtin", strlen("__builtin")) == 0)))
            return true;
    }
    return false;
}

const Token *token_argument_list(const Token *token)
{
    for (const Token *open = token->parent; token_is_any(open, "( ["); open = open->parent) {
        if (token_is(open, "(") &&
            (open[-1].kind == TOKEN_UNKNOWN ||
             (open[-1].kind == TOKEN_NAME && !token_is_any(open - 1, keywords))))
            return open;
    }
    return NULL;
}

/* Where the statement begins that ends just before `token`, if it is a block or a clause. */
static const Token *start_of_previous(const Token *token)
{
    return token_is(token - 1, "}") ? token[-1].partner : start_of_clause(token - 1);
}

const Token *token_controller(const Token *token)
{
    const Token *at = clause_around(token).first;
    if (opens_head(at->parent))
        at = at->parent - 1;
    for (; at; at = token_is(at->parent, "{") ? at->parent : NULL) {
        const Token *branch =
            token_is(at - 1, "else") && token_is_any(at - 2, "; }") && !at[-1].follows_directive
                ? start_of_previous(at - 1)
                : at;
        if (closes_head(branch - 1)) {
            const Token *keyword = branch[-1].partner - 1;
            return branch == at || token_is(keyword, "if") ? keyword : NULL;
        }
        if (token_is(at - 1, "do"))
            return at - 1;
        /* The body of a function or a lambda does not run where it stands. */
        if (token_is(at - 1, "else") || (token_is(at, "{") && !token_is_any(at - 1, "; { } : try")))
            break;
    }
    return NULL;
}

bool token_has_else(const Token *keyword)
{
    const Token *body = keyword[1].partner + 1;
    return token_is((token_is(body, "{") ? body->partner : clause_around(body).end) + 1, "else");
}

bool tokens_are_alternatives(const Token *one, const Token *other)
{
    for (const Token *at = clause_around(other).first; at; at = at->parent) {
        /* Each round passes one `if (...) ... else` of a chain. */
        const Token *start = closes_head(at - 1) ? at[-1].partner - 1 : at;
        while (token_is(start - 1, "else") && token_is_any(start - 2, "; }") &&
               !start[-1].follows_directive) {
            const Token *branch = start_of_previous(start - 1);
            if (!closes_head(branch - 1))
                break;
            if (one >= branch && one < start)
                return true;
            start = branch[-1].partner - 1;
        }
    }
    return false;
}

const Token *token_outermost_loop(const Token *token, const Token *floor)
{
    for (const Token *at = floor; at <= token; at++) {
        const Token *end = token_is_any(at, "for while") && token_is(at + 1, "(")
                               ? end_of_statement(at + 1)
                           : token_is(at, "do") ? end_of_statement(end_of_statement(at + 1))
                                                : at;
        if (end > token)
            return at;
    }
    return NULL;
}

/* The first clause that runs from a token on, which begins a statement or ends a block. */
static Clause first_clause_from(const Token *token)
{
    while (token_is_any(token, "{ } ; else") ||
           (token->kind == TOKEN_NAME && token_is(token + 1, ":"))) {
        const Token *before = token_is(token, "}") ? token->partner - 1 : NULL;
        if (before && !token_is_any(before, "else ; { } :") &&
            !(closes_head(before) && token_is(before->partner - 1, "if")))
            return (Clause){0};
        token = token_is(token, "else") ? end_of_statement(token + 1)
                                        : token + 1 + (token->kind == TOKEN_NAME);
    }
    return token->kind && !token_is_any(token, "do for case") ? clause_around(token) : (Clause){0};
}

Clause clause_after(Clause clause, bool is_true)
{
    if (clause.first == clause.end ||
        token_is_any(clause.first, "while switch return break continue throw") ||
        opens_head(clause.first->parent))
        return (Clause){0};
    if (token_is(clause.first, "goto")) {
        FOR_EACH_TOKEN (token, token_function_body(clause.first)) {
            if (token_is(token, clause.first[1].text) && token_is(token + 1, ":"))
                return first_clause_from(token);
        }
        return (Clause){0};
    }
    if (!token_is(clause.first, "if"))
        return closes_head(clause.first - 1) && !token_is(clause.first[-1].partner - 1, "if")
                   ? (Clause){0}
                   : first_clause_from(clause.end);
    if (is_true)
        return first_clause_from(clause.end);
    const Token *body = clause.end;
    if (token_is_any(body, heads) || token_is(body, "do"))
        return (Clause){0};
    const Token *end = (token_is(body, "{") ? body->partner : clause_around(body).end) + 1;
    return first_clause_from(end + token_is(end, "else"));
}
