/* A function that gives its result through a pointer may have a path on which it does not. */
#include "core/debug/origin/causes/output_arguments.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/null_checks.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/slice/assignments.h"
#include "core/debug/origin/slice/returns.h"

enum {
    SPARE_BUDGET = 1 << 26,
};

/* The register that has the address at a call, if the statement takes that address too; or -1. */
static int argument_with(Past *past, const Site *call, const Object *variable)
{
    const Token *name = clause_find(statement_of_row(call, call->row).clause, variable->name.text);
    const int count = past->machine->target.arch == ARCH_ARM ? 4 : CALL_ARGUMENTS;
    for (int i = 0; name && token_argument_list(name) && i < count && past_go(past, call->moment); i++) {
        if (past_thread(past)->regs.r[i] == variable->start)
            return i;
    }
    return -1;
}

/* As in `result = value`, where `*result = value` was meant. */
static void describe_assignment_to_parameter(Explanation *explanation, const Site *end, int index)
{
    const Token *place = statement_of_row(end, end->row).token;
    const Clause body = token_function_body(token_is(place, "}") ? place->partner : place);
    const Token *list = body.first && token_is(body.first - 1, ")") ? body.first[-1].partner : NULL;
    const Clause parameter = list ? argument_of((Clause){list - 1, body.first}, list[-1].text, index) : (Clause){0};
    if (parameter.end - parameter.first < 2 || !token_is(parameter.end - 2, "*"))
        return;
    FOR_EACH_TOKEN (token, body) {
        if (token_is(token, parameter.end[-1].text) && token_is_variable(token) &&
            token_is_assigned(token) && !clause_find((Clause){clause_around(token).end, body.end}, token->text))
            return explanation_add(explanation, end,
                                   "its statement at %s assigns to the pointer %s, and not to what that points to",
                                   site_line((Site[]){site_on_line(end, token->line)}).text, token->text);
    }
}

static bool describe_call(Explanation *explanation, const Site *call, const Object *variable)
{
    Past *past = explanation->past;
    const int index = argument_with(past, call, variable);
    uint64_t returned;
    if (index < 0 || !find_return(past, call->moment, &returned))
        return false;
    const Site last = site_at(past, returned - 1, 0);
    Site end = last;
    Statement statement;
    const bool has_line = find_return_statement(past, returned, &end, &statement);
    const Phrase callee = site_is_in_program(&last) ? site_function(&last) : site_library_function(&last);
    explanation_add(explanation, call, "its address had been passed to %s at %s, which returned%s%s without setting it",
                    callee.text[0] ? callee.text : "a function", site_line(call).text,
                    has_line ? " at " : "", has_line ? site_line(&end).text : "");
    if (!site_is_in_program(&last))
        return true;
    describe_assignment_to_parameter(explanation, &last, index);
    Guard guard;
    if (has_line && find_guard(past, &end, &guard))
        describe_guard(explanation, &guard, "that return");
    return true;
}

void describe_unused_output(Explanation *explanation, const Object *variable, uint64_t since,
                            const SliceStep *load)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    uint64_t moment = load->site.moment;
    CallWalk walk;
    const bool can_walk = variable->thread == load->site.thread &&
                          (!variable->outward || find_call(past, moment, variable->outward - 1, since, &moment)) &&
                          call_walk_begin(past, moment, &walk);
    bool is_described = false;
    for (const Executed *executed; can_walk && !is_described && (executed = call_walk_back(past, &walk));)
        is_described = executed->calls && describe_call(explanation, (Site[]){site_at(past, walk.moment, 0)}, variable);
    past->budget = budget;
}
