/* A function that gives its result through a pointer may have a path on which it does not. */
#include "core/debug/origin/causes/output_arguments.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/null_checks.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/slice/assignments.h"
#include "core/debug/origin/slice/returns.h"

enum {
    SPARE_BUDGET = 1 << 26,
    MOST_CALLS = 3, /* that pass the address on */
};

/* A variable, or a parameter that has been given its address. */
typedef struct Output {
    GuestAddr address;
    const char *name;
    unsigned depth;
} Output;

/* The register that has the address at a call, if the statement takes that address too; or -1. */
static int argument_with(Past *past, const Site *call, const Output *output)
{
    const Token *name = clause_find(statement_of_row(call, call->row).clause, output->name);
    const int count = past->machine->target.arch == ARCH_ARM ? 4 : CALL_ARGUMENTS;
    for (int i = 0; name && token_argument_list(name) && i < count && past_go(past, call->moment);
         i++) {
        if (past_thread(past)->regs.r[i] == output->address)
            return i;
    }
    return -1;
}

static Clause body_of(const Site *end)
{
    const Token *place = statement_of_row(end, end->row).token;
    return token_function_body(token_is(place, "}") ? place->partner : place);
}

/* NULL unless it is a pointer. */
static const char *parameter_of(Clause body, int index)
{
    const Token *list = body.first && token_is(body.first - 1, ")") ? body.first[-1].partner : NULL;
    const Clause parameter =
        list ? argument_of((Clause){list - 1, body.first}, list[-1].text, index) : (Clause){0};
    return parameter.end - parameter.first > 2 && token_is(parameter.end - 2, "*")
               ? parameter.end[-1].text
               : NULL;
}

/* As in `result = value`, where `*result = value` was meant. */
static bool describe_assignment_to(Explanation *explanation, const Site *end, const char *parameter)
{
    const Clause body = body_of(end);
    FOR_EACH_TOKEN (token, body) {
        if (!token_is(token, parameter) || !token_is_variable(token) || !token_is_assigned(token))
            continue;
        const Site site = site_on_line(end, token->line);
        explanation_add(
            explanation, &site,
            "the statement at %s assigns to the pointer %s, and not to what that points to",
            site_line(&site).text, parameter);
        return true;
    }
    return false;
}

// NOLINTBEGIN(misc-no-recursion): MOST_CALLS bounds it

static bool describe_last_call(Explanation *explanation, uint64_t moment, const Output *output);

static bool describe_call(Explanation *explanation, const Site *call, const Output *output)
{
    Past *past = explanation->past;
    const int index = argument_with(past, call, output);
    uint64_t returned;
    if (index < 0 || !find_return(past, call->moment, &returned))
        return false;
    const Site last = site_at(past, returned - 1, 0);
    Site end = last;
    Statement statement;
    const bool has_line = find_return_statement(past, returned, &end, &statement);
    const bool is_own = site_is_in_program(&last);
    const Phrase callee = is_own ? site_function(&last) : site_library_function(&last);
    explanation_add(
        explanation, call,
        "its address had been passed%s to %s at %s, which returned%s%s without setting it",
        output->depth ? " on" : "", callee.text[0] ? callee.text : "a function",
        site_line(call).text, has_line ? " at " : "", has_line ? site_line(&end).text : "");
    const Output inner = {output->address, is_own ? parameter_of(body_of(&last), index) : NULL,
                          output->depth + 1};
    Guard guard;
    if (!(inner.name &&
          (describe_assignment_to(explanation, &last, inner.name) ||
           (inner.depth < MOST_CALLS && describe_last_call(explanation, last.moment, &inner)))) &&
        has_line && find_guard(past, &end, &guard))
        describe_guard(explanation, &guard, "that return");
    return true;
}

static bool describe_last_call(Explanation *explanation, uint64_t moment, const Output *output)
{
    Past *past = explanation->past;
    CallWalk walk;
    if (!call_walk_begin(past, moment, &walk))
        return false;
    for (const Executed *executed; (executed = call_walk_back(past, &walk));) {
        if (executed->calls &&
            describe_call(explanation, (Site[]){site_at(past, walk.moment, 0)}, output))
            return true;
    }
    return false;
}

// NOLINTEND(misc-no-recursion)

void describe_unused_output(Explanation *explanation, const Object *variable, uint64_t since,
                            const SliceStep *load)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    uint64_t moment = load->site.moment;
    if (variable->thread == load->site.thread &&
        (!variable->outward || find_call(past, moment, variable->outward - 1, since, &moment)))
        describe_last_call(explanation, moment,
                           &(Output){variable->start, .name = variable->name.text});
    past->budget = budget;
}
