/* Reads the last statements that a call ran. */
#include "core/debug/origin/slice/returns.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/slice/source_text.h"
#include "core/program/symbols/source.h"

#include <string.h>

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
static bool is_in_function_of(const Site *site, const SourcePlace *statement)
{
    const SourcePlace *own = &site->backtrace.frames[site->row].place;
    SourcePlace place = *statement;
    bool is_within = own->file && strcmp(own->file, statement->file) == 0;
    for (place.line = min_u64(own->line, statement->line);
         is_within && place.line < max_u64(own->line, statement->line); place.line++) {
        char *line = source_line(&place);
        is_within = line && line[0] != '}';
        free(line);
    }
    return is_within;
}

bool find_return_statement(Past *past, uint64_t use, Site *site)
{
    const AddressRange moments = end_of_last_call(past, use);
    PastStatement *statements =
        moments.end ? statements_between(past, moments.start, moments.end - 1) : NULL;
    bool is_last = true;
    bool is_found = false;
    for (size_t i = 0; i < arrlenu(statements) && is_last; i++) {
        char *line = source_line(&statements[i].place);
        /* A `return` that any other statement followed was not taken. */
        is_last = line && !line[strspn(line, " \t}")];
        if (statement_returns(&statements[i].place)) {
            const Site last = site_at(past, moments.end - 1, 0);
            is_found = site_is_in_program(&last) && is_in_function_of(&last, &statements[i].place);
            *site = site_on_line(&last, statements[i].place.line);
            site->moment = statements[i].moment;
        }
        free(line);
    }
    arrfree(statements);
    return is_found;
}
