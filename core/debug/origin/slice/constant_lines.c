/*
 * Finds the statement that gave the constant in which a slice ends. In optimised code one register
 * serves all the statements that need a constant, and the debug info has the line of only one.
 */
#include "core/debug/origin/slice/slicer.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/moved_code.h"
#include "core/debug/origin/source/actions.h"

enum {
    LONGEST_EARLY_LOAD = 32, /* instructions from loading a result to returning it */
    MOST_COPIES = 2,         /* from one variable to another, which leave no instruction */
};

/* The first thing that the program did with the constant. */
typedef struct ConstantUse {
    Site site;
    uint64_t value;
    bool may_be_index;
    bool is_call, is_return;
} ConstantUse;

static ConstantUse first_use(const Slice *slice, const Site *start)
{
    ConstantUse use = {*start, .value = slice->value};
    for (size_t i = arrlenu(slice->steps); i-- > 0;) {
        const SliceStep *step = &slice->steps[i];
        const SliceStep *load = step->kind == STEP_STORE ? step - 1 : step;
        const bool is_spill = step->is_slot && load->is_slot &&
                              (!load->name.text[0] || step->site.line != LINE_EXACT);
        if (is_spill)
            continue;
        use.is_call = step->kind == STEP_ARGUMENT;
        use.is_return = step->kind == STEP_RETURN;
        use.may_be_index = step->kind >= STEP_INDEX;
        use.site = use.is_call
                       ? site_outward(&step->site, max_u64(step->calls, step->site.library_calls))
                       : step->site;
        break;
    }
    return use;
}

/* Whether the use's statement has the name, or that of a call that it was inlined in has. */
static bool takes_variable(const ConstantUse *use, const Token *name)
{
    const Site *site = &use->site;
    const BacktraceFrame *rows = site->backtrace.frames;
    for (size_t row = site->row; row < arrlenu(rows) && rows[row].pc == rows[site->row].pc; row++) {
        const Token *place = statement_of_row(site, row).token;
        const Clause code = place ? token_surroundings(place) : (Clause){0};
        FOR_EACH_TOKEN (token, code) {
            if (token_is(token, name->text) && (use->may_be_index || !token_is(token->parent, "[")))
                return true;
        }
    }
    return false;
}

// NOLINTNEXTLINE(misc-no-recursion): `copies` bounds it
static bool reaches_use(const ConstantUse *use, const Token *name, unsigned copies)
{
    if (takes_variable(use, name))
        return true;
    const Clause rest = {name + 1, token_function_body(name).end};
    FOR_EACH_TOKEN (token, rest) {
        if (copies && token->kind == TOKEN_NAME && token_is(token + 1, "=")) {
            const Clause value =
                clause_unwrapped(value_assigned_by(token + 1, clause_around(token)));
            if (token_is(value.first, name->text) && value.first + 1 == value.end &&
                reaches_use(use, token, copies - 1))
                return true;
        }
    }
    return false;
}

static bool assigns_constant(Clause clause, const ConstantUse *use, unsigned copies)
{
    FOR_EACH_TOKEN (token, clause) {
        if (token->kind == TOKEN_NAME && token_is_assigned(token) &&
            clause_may_give(value_assigned_by(token_with_parentheses(token).end, clause),
                            use->value, false) &&
            reaches_use(use, token, copies))
            return true;
    }
    return false;
}

static bool assigns_constant_directly(const Statement *statement, const void *use)
{
    /* A condition that assigns gets a step of its own. */
    return !clause_zero_in_condition(statement->clause) &&
           assigns_constant(statement->clause, use, 0);
}

static bool passes_constant(Clause clause, uint64_t value)
{
    FOR_EACH_TOKEN (token, clause) {
        const Clause argument =
            token_is_any(token, "( ,") && token_argument_list(token + 1) == token[1].parent
                ? clause_unwrapped(value_assigned_by(token, clause))
                : (Clause){0};
        if (argument.end - argument.first <= 2 && clause_may_give(argument, value, false))
            return true;
    }
    return false;
}

/* Whether the use is in a function that the statement calls, or the other way round. */
static bool crosses_inlined_call(const Site *constant, const Statement *own, const Site *use)
{
    if (statement_begins_with(own, "return") &&
        strcmp(site_function(constant).text, site_function(use).text) != 0)
        return true;
    const BacktraceFrame *rows = use->backtrace.frames;
    for (size_t row = use->row + 1; row < arrlenu(rows) && rows[row].pc == rows[use->row].pc;
         row++) {
        if (clause_holds(own->clause, statement_of_row(use, row).token))
            return true;
    }
    return false;
}

/* A result may be loaded before the test that chooses it. If the return is far, the site's moment.
 */
static uint64_t moment_of_return(Past *past, const Site *site)
{
    const Executed *executed = past_executed(past, site->moment);
    const size_t calls = executed ? executed->depth.calls : 0;
    for (uint64_t moment = site->moment;
         executed && !executed->calls && executed->thread == site->thread &&
         moment < site->moment + LONGEST_EARLY_LOAD;
         executed = past_executed(past, ++moment)) {
        if (executed->depth.calls < calls)
            return moment - 1;
    }
    return site->moment;
}

void check_line_of_constant(Slicer *slicer)
{
    Past *past = slicer->past;
    Slice *slice = &slicer->slice;
    Site *site = &slice->site;
    const ConstantUse use = first_use(slice, &slicer->start);
    const Statement own = statement_of_row(site, site->row);
    if (!own.token || !site_has_own_frame(&use.site) || past_is_pointer(past, slice->base) ||
        (slice->steps && arrlast(slice->steps).kind == STEP_LOAD))
        return;
    const Statement user = statement_of_row(&use.site, use.site.row);
    const Clause code = token_surroundings(own.token);
    const bool is_on_line = clause_holds(code, user.token);
    const bool may_give = clause_may_give(code, use.value, true);
    if (may_give && statement_begins_with(&own, "return") && use.is_return &&
        (is_on_line || use.site.line != LINE_EXACT)) {
        const Statement taken = statement_before_merging(past, moment_of_return(past, site), &own);
        *site = site_on_statement(site, &taken);
        return;
    }
    /* Arithmetic with a constant has no step, so the first use may lie on the constant's own line.
     */
    const bool is_operand = use.may_be_index && clause_has_any(own.clause, "<< >> / % |");
    if (may_give && (is_on_line || is_operand || crosses_inlined_call(site, &own, &use.site)))
        return;
    const Clause taken = clause_value(user.clause);
    const bool is_in_use = use.site.line == LINE_EXACT &&
                           use.site.chain.count - use.site.library_calls == site->chain.count &&
                           (use.is_call ? passes_constant(user.clause, use.value)
                                        : clause_may_give(taken, use.value, false));
    if (assigns_constant(code, &use, MOST_COPIES) && !(is_in_use && clause_is_zero(taken)))
        return;
    Statement giver = user;
    if (is_in_use || find_statement_near(past, site, assigns_constant_directly, &use, &giver)) {
        *site = site_on_statement(site, &giver);
        return;
    }
    slice->is_folded = true;
    site->line = is_on_line && use.site.line != LINE_UNKNOWN ? LINE_EXACT : LINE_UNKNOWN;
}

/* Whether the site's call has a null or a zero written out as that argument. */
static bool writes_zero_argument(const Site *call, size_t index)
{
    const Token *name = statement_of_row(call, call->row).token;
    const Token *separator =
        name && token_is(name + 1, "(") && source_unit_is_c(statement_of_row(call, call->row).unit)
            ? name + 1
            : NULL;
    if (!separator || token_expansion(name).end != name + 1)
        return false;
    const Clause list = {separator, separator->partner};
    for (; index && token_is_any(separator, "( ,"); index--)
        separator = value_assigned_by(separator, list).end;
    return token_is_any(separator, "( ,") && clause_is_zero(value_assigned_by(separator, list));
}

static void end_at_call(Slicer *slicer, size_t steps, const Site *call)
{
    Slice *slice = &slicer->slice;
    if (slice->end == END_CONSTANT && arrlenu(slice->steps) == steps)
        return;
    slice_shorten(slice, steps);
    *slice = (Slice){.steps = slice->steps,
                     .first_moment = slice->first_moment,
                     .first_value = slice->first_value,
                     .end = END_CONSTANT,
                     .site = *call,
                     .read = slice->read};
}

/* Optimised code passes any register that it has just found to be zero. */
void end_at_zero_argument(Slicer *slicer)
{
    const Slice *slice = &slicer->slice;
    const Location first = slicer->used_place;
    if (first.size && !first.in_memory && !slice->first_value &&
        site_may_have_moved(&slicer->start) &&
        writes_zero_argument(&slicer->start, first.place / sizeof(uint64_t)))
        return end_at_call(slicer, 0, &slicer->start);
    for (size_t i = 0; i < arrlenu(slice->steps) && !slice->steps[i].value; i++) {
        const SliceStep *step = &slice->steps[i];
        if (step->kind != STEP_ARGUMENT || step->calls < step->site.library_calls ||
            (slice->end == END_CONSTANT && i + 1 == arrlenu(slice->steps)))
            continue;
        Site call = site_outward(&step->site, step->calls);
        if (site_has_own_frame(&call) &&
            !is_unoptimised_at(call.symbols, call.backtrace.frames[call.row].pc) &&
            writes_zero_argument(&call, step->address) &&
            find_call(slicer->past, step->site.moment, step->calls - 1, 0, &call.moment))
            return end_at_call(slicer, i + 1, (Site[]){site_at(slicer->past, call.moment, 0)});
    }
}
