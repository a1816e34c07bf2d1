/* Even unoptimised code has no instruction and no mark for one, so only the source is read. */
#include "core/debug/origin/causes/idle_statements.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/statements.h"

enum {
    NEAREST_CALLS = 3,
};

/* A macro may well expand to nothing of use, so each token must have a place of its own. */
static bool has_no_effect(Clause clause)
{
    unsigned operators = 0;
    FOR_EACH_TOKEN (token, clause) {
        const bool is_operator = token_is_any(token, "== + -");
        if (token->kind == TOKEN_UNKNOWN || token->follows_directive ||
            (token > clause.first && token->kind != TOKEN_SYMBOL &&
             token[-1].kind != TOKEN_SYMBOL) ||
            (token_is(token, "(") && !token_is_prefix(token)) ||
            (token->kind == TOKEN_SYMBOL && !is_operator &&
             !token_is_any(token, "-> . [ ] ( ) * &")) ||
            (is_operator && token_expansion(token - 1).end != token))
            return false;
        operators += is_operator && token->parent == clause.first->parent;
    }
    return operators == 1 &&
           (token_is_variable(clause.first) || token_is_any(clause.first, "* (")) &&
           !token_is(clause.first->parent - 1, "(");
}

/* Whether it names a variable or a member that a step names too. */
static bool names_part_of_trail(const Explanation *explanation, Clause clause)
{
    const Token *last = clause.first;
    while (last + 1 < clause.end && !token_is_any(last + 1, "== + -"))
        last++;
    return last->kind == TOKEN_NAME &&
           (explanation_mentions(explanation, phrase("->%s", last->text).text) ||
            explanation_mentions(explanation, phrase(".%s", last->text).text));
}

/* One in the statement's function if that `is_close`, or one in its file that names part of the
 * trail. */
static Clause find_idle_clause(const Explanation *explanation, const Statement *near, bool is_close,
                               const Token ***files)
{
    const Clause body = is_close ? token_function_body(near->token) : (Clause){0};
    const Token *first = near->token;
    while (first[-1].kind)
        first--;
    bool is_new = true;
    for (size_t i = 0; i < arrlenu(*files); i++)
        is_new &= (*files)[i] != first;
    if (is_new)
        arrput(*files, first);
    for (const Token *token = is_new ? first : body.first;
         token && token->kind && (is_new || token < body.end); token++) {
        if (!token_is_any(token, "== + -") || !token_is(token->parent, "{"))
            continue;
        const Clause clause = clause_around(token);
        if (token_is(clause.end, ";") && has_no_effect(clause) &&
            token_function_body(token).first &&
            (clause_holds(body, token) || names_part_of_trail(explanation, clause)))
            return clause;
        token = clause.end > token ? clause.end : token;
    }
    return (Clause){0};
}

static bool describe_if_near(Explanation *explanation, const OriginStep *step, const Token ***files)
{
    const Site site = {step->instructions, step->thread, explanation->past->machine->symbols,
                       .backtrace = step->backtrace};
    unsigned calls = 0;
    for (size_t row = 0; row < arrlenu(site.backtrace.frames); row++) {
        const Statement near = statement_of_row(&site, row);
        const Clause idle = near.token
                                ? find_idle_clause(explanation, &near, calls < NEAREST_CALLS, files)
                                : (Clause){0};
        calls += near.token != NULL;
        if (!idle.first)
            continue;
        char *text = clause_text(idle);
        arrput(explanation->appendix,
               ((OriginStep){
                   alloc_printf(
                       "the statement `%s` at %s has no effect", text,
                       statement_line((Statement[]){statement_with_clause(&near, idle)}).text),
                   step->thread, step->instructions, step->backtrace}));
        free(text);
        return true;
    }
    return false;
}

void describe_idle_statement(Explanation *explanation)
{
    const Token **files = NULL;
    bool is_described = false;
    for (size_t i = 0; i < arrlenu(explanation->steps) && !is_described; i++)
        is_described = describe_if_near(explanation, &explanation->steps[i].origin, &files);
    for (size_t i = 0; i < arrlenu(explanation->appendix) && !is_described; i++)
        is_described =
            describe_if_near(explanation, (OriginStep[]){explanation->appendix[i]}, &files);
    arrfree(files);
}
