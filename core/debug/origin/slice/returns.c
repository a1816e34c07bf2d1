/* Reads the last statements that a call ran. */
#include "core/debug/origin/slice/returns.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/moved_code.h"

enum {
    LONGEST_GAP = 32, /* instructions from the statement to the return, and from there to the use */
};

/* The moments that a call ran last without a call of its own, or an empty range. */
static AddressRange end_of_last_call(Past *past, uint64_t use)
{
    if (!use || !past_go(past, use))
        return (AddressRange){0};
    const uint32_t thread = past_thread(past)->id;
    size_t calls = call_depth_of(past->debugger, past_thread(past)).calls;
    AddressRange moments = {0};
    for (uint64_t moment = use; moment && (moments.end ?: use) - moment < LONGEST_GAP;) {
        const Executed *executed = past_executed(past, --moment);
        if (!executed || executed->thread != thread ||
            (moments.end && executed->depth.calls != calls))
            break;
        if (executed->depth.calls > calls)
            moments.end = moment + 1;
        calls = executed->depth.calls;
        moments.start = moment;
    }
    return moments.end ? moments : (AddressRange){0};
}

/* A statement of a function that was inlined may begin at an instruction of another's. */
static bool is_in_function_of(const Site *site, const Statement *statement)
{
    const Statement own = statement_of_row(site, site->row);
    const char *function = statement_function(&own);
    return function && function == statement_function(statement);
}

bool find_return_statement(Past *past, uint64_t use, Site *site, Statement *statement)
{
    const AddressRange moments = end_of_last_call(past, use);
    PastStatement *statements =
        moments.end ? statements_between(past, moments.start, moments.end - 1) : NULL;
    /* A `return` that any other statement followed was not taken. */
    size_t i = 0;
    while (i < arrlenu(statements) && token_is(statements[i].source.token, "}"))
        i++;
    const PastStatement found = i < arrlenu(statements) ? statements[i] : (PastStatement){0};
    arrfree(statements);
    if (!statement_begins_with(&found.source, "return") ||
        !statement_ran(past, &found.source, found.moment))
        return false;
    *statement = statement_before_merging(past, found.moment, &found.source);
    if (!statement->token)
        return false;
    const Site last = site_at(past, moments.end - 1, 0);
    *site = site_on_line(&last, statement->place.line);
    site->moment = found.moment;
    return site_is_in_program(&last) && is_in_function_of(&last, statement);
}
