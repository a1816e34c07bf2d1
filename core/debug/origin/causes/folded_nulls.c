/*
 * An assignment of null often leaves no instruction in optimised code. The debug info still gives
 * the variable's value, and GCC's line table marks the address at which each statement would have
 * run.
 */
#include "core/debug/origin/causes/folded_nulls.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/slice/assignments.h"

#include <dwarf.h>
#include <string.h>

enum {
    MOST_INSTRUCTIONS = 1024, /* of the function's own, from the assignment to the use */
    RECENT_STORE = 64,
    RECENT_CONDITION = 512,
    ADJACENT_STATEMENT = 8,
};

typedef bool ClauseTest(Clause clause);

/* The latest statement of that kind within so many instructions up to `moment`; or else no token.
 */
static PastStatement find_statement(Past *past, uint64_t moment, uint64_t reach, ClauseTest *test)
{
    PastStatement *statements = statements_between(past, moment - min_u64(moment, reach), moment);
    PastStatement found = {0};
    for (size_t i = 0; i < arrlenu(statements) && !found.source.token; i++) {
        const Statement *statement = &statements[i].source;
        if (statement_is_known(statement) && test(statement->clause) &&
            statement_ran(past, statement, statements[i].moment))
            found = statements[i];
    }
    arrfree(statements);
    return found;
}

/* `what` follows the statement's place in the step. */
static bool describe_statement(Explanation *explanation, const PastStatement *statement,
                               const char *kind, const char *what)
{
    const Phrase place = statement_line(&statement->source);
    if (statement->source.token && !explanation_mentions(explanation, place.text))
        explanation_add(explanation, (Site[]){site_at(explanation->past, statement->moment, 0)},
                        "just before, the %s at %s had %s", kind, place.text, what);
    return statement->source.token;
}

/* Where both paths give null, GCC 14 drops the test and keeps the mark of one path's `return`. */
static bool follows_test(Past *past, uint64_t moment)
{
    CallWalk walk;
    Symbol function;
    if (!call_walk_begin(past, moment, &walk) ||
        !symbols_at(past->machine->symbols, past_thread(past)->regs.pc, &function))
        return false;
    for (const Executed *executed;
         walk.instructions < ADJACENT_STATEMENT && (executed = call_walk_back(past, &walk));) {
        if (executed->tests)
            return executed->pc - function.address < function.size;
    }
    return false;
}

static bool is_only_return(const Statement *statement)
{
    const Clause body = token_function_body(statement->token);
    unsigned count = 0;
    FOR_EACH_TOKEN (token, body)
        count += token_is(token, "return");
    return count == 1 && statement->clause.first->parent == body.first;
}

static bool describe_return(Explanation *explanation, const PastStatement *statement)
{
    return (is_only_return(&statement->source) ||
            follows_test(explanation->past, statement->moment)) &&
           describe_statement(explanation, statement, "statement", "returned null");
}

typedef enum KnownValue {
    KNOWN_NOTHING,
    KNOWN_NULL, /* as a constant */
    KNOWN_OTHER,
} KnownValue;

static KnownValue value_at_pc(Local *variable, GuestAddr pc)
{
    Dwarf_Attribute attribute;
    Dwarf_Word constant;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_formudata(dwarf_attr(&variable->entry.die, DW_AT_const_value, &attribute),
                        &constant) == 0)
        return constant ? KNOWN_OTHER : KNOWN_NULL;
    if (dwarf_getlocation_addr(dwarf_attr(&variable->entry.die, DW_AT_location, &attribute),
                               pc - variable->entry.bias, &ops, &count, 1) <= 0)
        return KNOWN_NOTHING;
    return count == 2 && ops[0].atom == DW_OP_lit0 && ops[1].atom == DW_OP_stack_value
               ? KNOWN_NULL
               : KNOWN_OTHER;
}

static bool assigns_to(const Statement *statement, Local *variable)
{
    /* A macro may hold several statements, so it counts only if the variable became null there. */
    Clause code = statement->clause;
    if (statement->token && !statement_is_known(statement) &&
        value_at_pc(variable, statement->pc - 1) != KNOWN_NULL)
        code = token_expansion(statement->token);
    FOR_EACH_TOKEN (token, code) {
        if (token == variable->declared
                ? token_is(token + 1, "=")
                : token_is(token, variable->declared->text) && token_is_assigned(token) &&
                      statement_local(statement, token).declared == variable->declared)
            return true;
    }
    return false;
}

/* The last statement at `pc` that assigns to the variable, other than its use. */
static Statement assignment_at(const Statement *use, Local *variable, GuestAddr pc)
{
    Statement *statements = statements_at(use->symbols, pc);
    Statement found = {0};
    for (size_t i = 0; i < arrlenu(statements); i++) {
        if (statements[i].token < use->clause.first && assigns_to(&statements[i], variable))
            found = statements[i];
    }
    arrfree(statements);
    return found;
}

/* Goes back through one call for as long as the variable can have been null. */
static PastStatement find_assignment(Past *past, const Statement *use, Local *variable,
                                     uint64_t moment)
{
    CallWalk walk;
    if (!call_walk_begin(past, moment, &walk))
        return (PastStatement){0};
    bool is_null = false;
    for (GuestAddr pc = past_thread(past)->regs.pc; walk.instructions < MOST_INSTRUCTIONS;) {
        const KnownValue value = value_at_pc(variable, pc);
        if (value == KNOWN_OTHER)
            break;
        is_null |= value == KNOWN_NULL;
        const Statement assignment = assignment_at(use, variable, pc);
        if (assignment.token && is_null && statement_ran(past, &assignment, walk.moment))
            return (PastStatement){assignment, walk.moment};
        const Executed *executed = assignment.token ? NULL : call_walk_back(past, &walk);
        if (!executed)
            break;
        pc = executed->pc;
    }
    return (PastStatement){0};
}

static bool describe_if_null(Explanation *explanation, const Statement *use, Local *variable,
                             uint64_t moment)
{
    const PastStatement assignment = find_assignment(explanation->past, use, variable, moment);
    const Phrase line = statement_line(&assignment.source);
    if (!assignment.source.token || explanation_mentions(explanation, line.text))
        return false;
    explanation_add(explanation, (Site[]){site_at(explanation->past, assignment.moment, 0)},
                    "the compiler knew %s to be null after its assignment at %s",
                    variable->declared->text, line.text);
    const PastStatement result =
        find_statement(explanation->past, moment, min_u64(moment - assignment.moment, RECENT_STORE),
                       clause_returns_zero);
    if (result.source.token &&
        clause_calls(assignment.source.clause, statement_function(&result.source)))
        describe_return(explanation, &result);
    return true;
}

static Local pointer_named_by(const Statement *use, const Token *token, bool is_dereferenced)
{
    Local variable =
        is_dereferenced && !token_is_dereferenced(token) ? (Local){0} : statement_local(use, token);
    return variable.declared && tag_of_type(&variable.entry.die) == DW_TAG_pointer_type
               ? variable
               : (Local){0};
}

/* With more than one, there is no telling which gave the value. */
static unsigned count_null_pointers(const Statement *use, bool is_dereferenced)
{
    unsigned count = 0;
    FOR_EACH_TOKEN (token, use->clause) {
        Local variable = pointer_named_by(use, token, is_dereferenced);
        count += variable.declared && clause_find(use->clause, token->text) == token &&
                 value_at_pc(&variable, use->pc) == KNOWN_NULL;
    }
    return count;
}

static bool describe_variable(Explanation *explanation, uint64_t moment, bool is_dereferenced)
{
    const Site site = site_at(explanation->past, moment, 0);
    if (!site_is_in_program(&site))
        return false;
    const BacktraceFrame *rows = site.backtrace.frames;
    /* A function that was inlined or cloned may have the null from its caller. */
    for (size_t row = site.row; row < arrlenu(rows); is_dereferenced = false) {
        const Statement use = statement_of_row(&site, row);
        const char *parameter = NULL;
        if (count_null_pointers(&use, is_dereferenced) > 1)
            break;
        FOR_EACH_TOKEN (token, use.clause) {
            Local variable = pointer_named_by(&use, token, is_dereferenced);
            if (!variable.declared)
                continue;
            if (use.pc == site.chain.frames[0].pc &&
                describe_if_null(explanation, &use, &variable, moment))
                return true;
            if (value_at_pc(&variable, use.pc) == KNOWN_NULL && keeps_argument(&variable))
                parameter = token->text;
        }
        const Phrase callee = phrase_function(&rows[row]);
        row = site_row_of_call(&site, row);
        if (!parameter || row == arrlenu(rows) || !rows[row].place.line ||
            !clause_calls(statement_of_row(&site, row).clause, statement_function(&use)))
            break;
        if (!explanation_mentions(explanation, phrase_line(&rows[row]).text))
            explanation_add(explanation, &site, "it was passed to %s, as %s, by %s at %s",
                            callee.text, parameter, phrase_function(&rows[row]).text,
                            phrase_line(&rows[row]).text);
    }
    return false;
}

bool describe_null_variable(Explanation *explanation, uint64_t moment)
{
    return describe_variable(explanation, moment, true);
}

bool describe_folded_null(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    const SliceStep *last = slice->steps ? &arrlast(slice->steps) : NULL;
    uint64_t use = last ? last->site.moment : slice->first_moment;
    if (last && last->kind == STEP_ARGUMENT && !find_call(past, use, last->calls - 1, 0, &use))
        return false;
    const Statement source = statement_of_row(&slice->site, slice->site.row);
    const Site user = site_at(past, use, 0);
    /* Another statement has written the null out, so no variable needs to be asked for it. */
    const bool is_written = !slice->is_folded && clause_has_zero(source.clause);
    if (is_written && source.clause.first != statement_of_row(&user, user.row).clause.first)
        return false;
    return describe_variable(explanation, use, !last) ||
           (source.token && !is_written &&
            (describe_assignment_in_condition(explanation, use) ||
             ((!last || last->kind != STEP_RETURN) && describe_inlined_return(explanation, use))));
}

/* The name of the place, if the instruction at `moment` stores a null there; or else empty. */
static SliceStep null_store_at(Past *past, uint64_t moment, AddressRange stored)
{
    SliceStep store = {STEP_STORE, .address = stored.start, .size = past_word_size(past)};
    if (stored.end - stored.start < store.size || stored.end - stored.start > 2 * store.size ||
        !past_go(past, moment + 1) || machine_word_at(past->machine, stored.start))
        return store;
    store.site = site_at(past, moment, 0);
    const DataNode *address = address_node(past, stored.start, true);
    if (address)
        name_access(past, &store, address);
    store.is_wide = stored.end - stored.start > store.size;
    store.site = site_of_store(past, store, store.name);
    return store;
}

/* The debug info and the slice follow a local pointer better. */
static bool is_number_or_local(Past *past, const SliceStep *store)
{
    const Object variable = variable_at(past, store->address, store->site.moment);
    return variable.is_scalar && (variable.kind == OBJECT_LOCAL || !variable.is_pointer);
}

/* For a place such as `list.head`, the statement may reach the same member in any way. */
static const Token *find_place(const Statement *statement, const char *place, bool is_assigned)
{
    const char *member = place + strlen(place);
    while (member > place && !strchr(".>", member[-1]))
        member--;
    FOR_EACH_TOKEN (token, statement->clause) {
        if (token_is(token, member) && token_is_any(token - 1, ". ->") == (member != place) &&
            token_is(token + 1, "=") == is_assigned)
            return token;
    }
    return NULL;
}

/* One instruction may make the stores of two lines, and has the number of only one. */
static bool is_named_on_own_line(const SliceStep *store)
{
    return find_place((Statement[]){statement_of_row(&store->site, store->site.row)},
                      store->name.text, true);
}

bool describe_null_store_before(Explanation *explanation, const Site *use)
{
    Past *past = explanation->past;
    uint64_t moment = use->moment;
    CallWalk walk;
    if ((use->library_calls && !find_call(past, moment, use->library_calls - 1, 0, &moment)) ||
        !call_walk_begin(past, moment, &walk))
        return false;
    const Statement statement = statement_of_row(use, use->row);
    bool is_described = false;
    for (const Executed *executed; !is_described && walk.instructions < RECENT_STORE &&
                                   (executed = call_walk_back(past, &walk));) {
        const SliceStep store = null_store_at(past, walk.moment, executed->stored);
        is_described = store.name.text[0] && find_place(&statement, store.name.text, false) &&
                       is_named_on_own_line(&store) && past_go(past, moment) &&
                       !machine_word_at(past->machine, store.address) &&
                       !is_number_or_local(past, &store);
        if (is_described && !explanation_mentions(explanation, site_line(&store.site).text))
            explanation_add(explanation, &store.site, "just before, %s had stored null in %s at %s",
                            site_function(&store.site).text, store.name.text,
                            site_line(&store.site).text);
    }
    return is_described;
}

static bool assigns_zero_in_condition(Clause clause)
{
    return clause_zero_in_condition(clause) != NULL;
}

const char *phrase_zero_in_condition(const Statement *condition)
{
    return token_may_be_skipped(clause_zero_in_condition(condition->clause))
               ? "been tested, and one of its parts assigns a zero with `=`"
               : "assigned a zero with `=`";
}

bool describe_assignment_in_condition(Explanation *explanation, uint64_t moment)
{
    const PastStatement statement =
        find_statement(explanation->past, moment, RECENT_CONDITION, assigns_zero_in_condition);
    return statement.source.token &&
           describe_statement(explanation, &statement, "condition",
                              phrase_zero_in_condition(&statement.source));
}

bool describe_inlined_return(Explanation *explanation, uint64_t moment)
{
    const PastStatement statement =
        find_statement(explanation->past, moment, ADJACENT_STATEMENT, clause_returns_zero);
    return statement.source.token && describe_return(explanation, &statement);
}

static bool is_condition(Clause clause)
{
    return token_is_any(clause.first, "if while");
}

bool describe_folded_test(Explanation *explanation, const Site *use)
{
    const PastStatement test =
        find_statement(explanation->past, use->moment, ADJACENT_STATEMENT, is_condition);
    const Statement used = statement_of_row(use, use->row);
    FOR_EACH_TOKEN (token, used.clause) {
        const Token *tested =
            token_is_dereferenced(token) ? clause_find(test.source.clause, token->text) : NULL;
        if (!tested || token_is_dereferenced(tested) || token_may_be_skipped(tested))
            continue;
        Local variable = statement_local(&used, token);
        if (variable.declared &&
            variable.declared == statement_local(&test.source, tested).declared &&
            tag_of_type(&variable.entry.die) == DW_TAG_pointer_type)
            return describe_statement(explanation, &test, "condition",
                                      phrase("tested %s", token->text).text);
    }
    return false;
}
