/*
 * The source says which variables a statement uses, and the debug info says which of them held the
 * value. The line table then shows which assignment to that variable ran last.
 */
#include "core/debug/origin/slice/assignments.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/source/actions.h"
#include "core/explain/inspect/location.h"

#include <dwarf.h>

enum {
    MOST_ASSIGNMENTS = 4,
    LONGEST_WALK = 64, /* instructions that are read one by one, and not replayed */
    LONGEST_INLINED = 512,
    LONGEST_STATEMENT = 12, /* from its start to its use of a variable */
    LARGEST_OFFSET = 4096,  /* of a member */
    SPARE_BUDGET = 1 << 24,
};

typedef struct Cursor {
    Past *past;
    const Use *use;
    Site site; /* its row is the function that is being read */
    Statement statement;
    Clause expression; /* the part of that which gave the value */
    uint64_t moment;
    uint64_t value;
    unsigned reach;   /* instructions before the moment, at most, at which the statement began */
    bool may_be_base; /* so a variable may hold the value less a member's offset */
} Cursor;

/* Where a macro holds several statements, that is all of them. */
static Clause code_of(const Statement *statement)
{
    return statement->token && !statement_is_known(statement) ? token_expansion(statement->token)
                                                              : statement->clause;
}

/* The name that the source has for "Image::load(int)". */
static Phrase unqualified(const char *function)
{
    const Phrase name = phrase("%.*s", (int)strcspn(function, "("), function);
    const char *colon = strrchr(name.text, ':');
    return colon ? phrase("%s", colon + 1) : name;
}

Clause argument_of(Clause clause, const char *function, size_t index)
{
    const Token *open = NULL;
    FOR_EACH_TOKEN (token, clause) {
        if (!token_is(token, function) || !token_is(token + 1, "("))
            continue;
        if (open)
            return (Clause){0};
        open = token + 1;
    }
    const Clause list = open ? (Clause){open + 1, open->partner + 1} : (Clause){0};
    const Token *first = list.first;
    FOR_EACH_TOKEN (token, list) {
        if (token != open->partner && (token->parent != open || !token_is(token, ",")))
            continue;
        if (!index--)
            return (Clause){first, token};
        first = token + 1;
    }
    return (Clause){0};
}

/* A C++ method has `this` before the arguments that the source shows. */
static Clause argument_in(const Statement *call, const char *callee, size_t index)
{
    return strstr(callee, "::") ? (Clause){0}
                                : argument_of(call->clause, unqualified(callee).text, index);
}

Site site_of_argument(const Site *call, const char *callee, size_t argument)
{
    const Statement statement = statement_of_row(call, call->row);
    const Clause text = argument_in(&statement, callee, argument);
    return text.first < text.end && text.first->line != statement.place.line
               ? site_on_line(call, text.first->line)
               : *call;
}

static Clause expression_of(const Use *use, const Statement *statement)
{
    const Clause clause = statement->clause;
    if (use->kind == USE_ARGUMENT) {
        const Clause argument = argument_in(statement, use->callee.text, use->argument);
        return argument.first || (!use->value && !token_is(clause.first, "delete")) ? argument
                                                                                    : clause;
    }
    const Token *sign = NULL;
    FOR_EACH_TOKEN (token, clause)
        sign = use->kind == USE_STORE && token_is(token, "=") ? token : sign;
    return sign ? value_assigned_by(sign, clause) : clause;
}

bool read_variable(Past *past, Local *variable, uint64_t moment, uint64_t *number, uint64_t *mask)
{
    if (!past_go(past, moment))
        return false;
    Scope scope = scope_open(past->machine, past->debugger->names, past_thread(past), NULL);
    const Value value = location_value(&scope, &variable->entry);
    const uint64_t size = scope.failed ? 0 : value.type->size;
    *number = 0;
    const bool is_read = size && size <= sizeof *number && type_is_scalar(value.type) &&
                         value.type->kind != TYPE_FLOAT && value_read(&scope, &value, number, size);
    *mask = is_read ? UINT64_MAX >> 8 * (sizeof *number - size) : 0;
    scope_close(&scope);
    return is_read;
}

static bool holds_value(const Cursor *cursor, const Token *name, Local *variable, uint64_t moment,
                        uint64_t *number)
{
    uint64_t mask;
    if (!read_variable(cursor->past, variable, moment, number, &mask))
        return false;
    if (token_is_dereferenced(name))
        return cursor->may_be_base && cursor->value - *number < LARGEST_OFFSET &&
               *number >= cursor->use->source;
    return *number == (cursor->value & mask) ||
           (*number && *number == (cursor->use->source & mask));
}

/* The one variable of the expression that has the value at that moment. */
static Local variable_with_value(Cursor *cursor, uint64_t moment)
{
    Local found = {0};
    uint64_t value = cursor->value;
    FOR_EACH_TOKEN (token, cursor->expression) {
        Local variable = token_is_assigned(token) || token_is(token - 1, "&")
                             ? (Local){0}
                             : statement_local(&cursor->statement, token);
        uint64_t number;
        if (!variable.declared || variable.declared == found.declared ||
            !holds_value(cursor, token, &variable, moment, &number))
            continue;
        if (found.declared)
            return (Local){0};
        found = variable;
        value = number;
    }
    cursor->value = value;
    return found;
}

/* Where the debug info has lost the values, the source may leave only one variable to choose. */
static Local only_variable(const Cursor *cursor)
{
    Clause whole = cursor->expression;
    whole.first += whole.first < whole.end && token_is_any(whole.first, "return delete");
    whole.first += 2 * (whole.first < whole.end && token_is(whole.first, "["));
    whole = clause_unwrapped(whole);
    const Token *name = whole.first + 1 == whole.end ? whole.first : NULL;
    unsigned accesses = 0;
    FOR_EACH_TOKEN (token, whole) {
        accesses += token_is_any(token, "-> [") || (token_is(token, "*") && token_is_prefix(token));
        name = cursor->may_be_base && token_is_dereferenced(token) && token_is_variable(token)
                   ? token
                   : name;
    }
    Local variable = name && accesses <= 1 ? statement_local(&cursor->statement, name) : (Local){0};
    uint64_t number;
    uint64_t mask;
    return variable.declared &&
                   (cursor->use->is_unset ||
                    !read_variable(cursor->past, &variable, cursor->moment, &number, &mask)) &&
                   (!accesses || (cursor->use->is_constant &&
                                  tag_of_type(&variable.entry.die) == DW_TAG_pointer_type))
               ? variable
               : (Local){0};
}

/* A variable's last use may be over before the instruction that shows it. */
static Local find_variable(Cursor *cursor)
{
    if (!cursor->value && clause_has_zero(cursor->expression))
        return (Local){0};
    Local variable = variable_with_value(cursor, cursor->moment);
    if (variable.declared)
        return variable;
    PastStatement *recent = statements_between(
        cursor->past, cursor->moment - min_u64(cursor->moment, LONGEST_STATEMENT), cursor->moment);
    uint64_t start = cursor->moment;
    for (size_t i = arrlenu(recent); i-- > 0;)
        start = recent[i].source.clause.first == cursor->statement.clause.first ? recent[i].moment
                                                                                : start;
    arrfree(recent);
    variable = start < cursor->moment ? variable_with_value(cursor, start) : variable;
    return variable.declared ? variable : only_variable(cursor);
}

/* Whether a use of a name may change its variable. */
static bool may_change(const Token *name)
{
    const Clause operand = token_with_parentheses(name);
    return token_is_assigned(name) || token_is_any(operand.end, "++ --") ||
           (!token_is_dereferenced(name) &&
            (token_is_any(operand.end, "+= -= *= /= %= &= |= ^= <<= >>=") ||
             token_is_any(operand.first - 1, "++ -- &")));
}

/* The last name in the code that may change the variable; or NULL. */
static const Token *change_in(Clause code, const Local *variable)
{
    const Token *found = NULL;
    const Clause scope = scope_of_declaration(variable->declared);
    FOR_EACH_TOKEN (token, code) {
        if (token == variable->declared
                ? token_is(token + 1, "=")
                : clause_holds(scope, token) && token_is(token, variable->declared->text) &&
                      token_is_variable(token) && may_change(token))
            found = token;
    }
    return found;
}

/* The last statement at `pc` that changes the variable. With `use`, it must come before that one.
 */
static Statement change_at(Symbols *symbols, GuestAddr pc, const Local *variable, const Token *use)
{
    Statement *here = statements_at(symbols, pc);
    Statement found = {0};
    for (size_t i = 0; i < arrlenu(here) && !(use && here[i].clause.first == use); i++) {
        if (change_in(code_of(&here[i]), variable))
            found = here[i];
    }
    arrfree(here);
    return found;
}

static bool begins_at(const Statement *statement, GuestAddr pc)
{
    Statement *here = statements_at(statement->symbols, pc);
    bool found = false;
    for (size_t i = 0; i < arrlenu(here); i++)
        found |= here[i].clause.first == statement->clause.first;
    arrfree(here);
    return found;
}

typedef struct ChangeSearch {
    Past *past;
    const Local *variable;
    CallWalk walk;
} ChangeSearch;

static bool has_change(Query *query, const Instruction *instruction)
{
    const ChangeSearch *search = query->context;
    return change_at(search->past->machine->symbols, instruction->address, search->variable, NULL)
        .token;
}

/* An earlier question may have left probes on other instructions. */
static bool is_change_in_call(Query *query, GuestThread *thread)
{
    const ChangeSearch *search = query->context;
    return thread->id == search->walk.thread &&
           call_depth_of(search->past->debugger, thread).calls == search->walk.depth.calls &&
           has_change(query, &(Instruction){.address = thread->regs.pc});
}

/* Before the point that a walk has reached, in the same call. */
static PastStatement find_distant_change(ChangeSearch *search, GuestAddr pc, uint64_t floor)
{
    Past *past = search->past;
    Symbols *symbols = past->machine->symbols;
    Symbol function;
    uint64_t call;
    if (!symbols_at(symbols, pc, &function))
        return (PastStatement){0};
    Query query = {search, .code = {function.address, function.address + function.size},
                   .wants = has_change, .visit = is_change_in_call};
    if (!past_search(past, floor, search->walk.moment, &query) ||
        find_call(past, search->walk.moment, 0, query.moment, &call) ||
        !past_go(past, query.moment))
        return (PastStatement){0};
    return (PastStatement){change_at(symbols, past_thread(past)->regs.pc, search->variable, NULL),
                           query.moment};
}

/* The statement that last changed the variable before that of its use began. */
static PastStatement find_change(const Cursor *cursor, const Local *variable)
{
    Past *past = cursor->past;
    ChangeSearch search = {past, .variable = variable};
    CallWalk *walk = &search.walk;
    if (!call_walk_begin(past, cursor->moment, walk))
        return (PastStatement){0};
    GuestAddr pc = past_thread(past)->regs.pc;
    for (unsigned since_start = 0; walk->moment >= cursor->use->floor;) {
        if (since_start || begins_at(&cursor->statement, pc)) {
            const Statement change = change_at(cursor->site.symbols, pc, variable,
                                               since_start ? NULL : cursor->statement.clause.first);
            if (change.token)
                return (PastStatement){change, walk->moment};
            if (++since_start > LONGEST_WALK)
                return find_distant_change(&search, pc, cursor->use->floor);
        }
        const Executed *executed =
            since_start || walk->instructions < cursor->reach ? call_walk_back(past, walk) : NULL;
        if (!executed)
            break;
        pc = executed->pc;
    }
    return (PastStatement){0};
}

static bool is_marked(const Statement *near, const Symbol *function, const Token *token)
{
    bool found = false;
    for (GuestAddr pc = function->address; !found && pc < function->address + function->size;
         pc += 2) {
        Statement *here = statements_at(near->symbols, pc);
        for (size_t i = 0; i < arrlenu(here); i++)
            found |= clause_holds(code_of(&here[i]), token);
        arrfree(here);
    }
    return found;
}

/* The compiler may drop a statement's mark too, and nothing then shows whether that one ran later.
 */
static bool has_unmarked_change(const Statement *change, const Local *variable)
{
    const Clause scope = scope_of_declaration(variable->declared);
    const Clause later = {token_outermost_loop(change->token, scope.first) ?: change->clause.end,
                          scope.end};
    Symbol function;
    if (!symbols_at(change->symbols, change->pc, &function))
        return true;
    FOR_EACH_TOKEN (token, later) {
        if (change_in((Clause){token, token + 1}, variable) && !token_is(token - 1, "&") &&
            !is_marked(change, &function, token))
            return true;
    }
    return false;
}

static bool is_literal(Clause expression)
{
    FOR_EACH_TOKEN (token, expression) {
        if (token->kind != TOKEN_LITERAL && token->kind != TOKEN_SYMBOL &&
            !token_is_any(token, "NULL nullptr"))
            return false;
    }
    return true;
}

static bool move_to_assignment(Cursor *cursor, const Local *variable, Assignment *assignment)
{
    const PastStatement change = find_change(cursor, variable);
    const Token *name = change_in(change.source.clause, variable);
    if (!name || !token_is(token_with_parentheses(name).end, "=") || token_may_be_skipped(name) ||
        clause_zero_in_condition(change.source.clause) ||
        !statement_ran(cursor->past, &change.source, change.moment) ||
        statement_local(&change.source, name).declared != variable->declared ||
        clause_has_any(change.source.clause, "static") ||
        has_unmarked_change(&change.source, variable))
        return false;
    const Clause source = value_assigned_by(token_with_parentheses(name).end, change.source.clause);
    if (is_literal(source) && clause_is_zero(source) != !cursor->value)
        return false;
    cursor->statement = change.source;
    cursor->expression = source;
    cursor->moment = change.moment;
    *assignment =
        (Assignment){site_on_line(&cursor->site, name->line), .variable = phrase("%s", name->text)};
    assignment->site.moment = change.moment;
    assignment->is_result = (token_is_variable(source.first) && token_is(source.first + 1, "(") &&
                             source.first[1].partner + 1 == source.end);
    assignment->is_constant =
        is_literal(source) &&
        (!cursor->value || (cursor->use->is_constant && cursor->value == cursor->use->source));
    return true;
}

static bool move_to_inlined_call(Cursor *cursor, const Local *parameter, Assignment *assignment)
{
    const BacktraceFrame *rows = cursor->site.backtrace.frames;
    const Token *list = parameter->declared->parent;
    const Phrase callee = phrase_function(&rows[cursor->site.row]);
    const size_t row = site_row_of_call(&cursor->site, cursor->site.row);
    const bool is_inlined = rows[row - 1].place.inlined;
    if (!token_is(list, "(") || (!is_inlined && !cursor->use->is_constant) || row == arrlenu(rows))
        return false;
    size_t index = 0;
    for (const Token *token = list; token < parameter->declared; token++)
        index += token->parent == list && token_is(token, ",");
    cursor->site.row = row;
    cursor->reach = LONGEST_INLINED;
    cursor->statement = statement_of_row(&cursor->site, row);
    cursor->expression = argument_of(code_of(&cursor->statement), list[-1].text, index);
    if (cursor->expression.first == cursor->expression.end)
        return false;
    *assignment = (Assignment){site_on_line(&cursor->site, cursor->expression.first->line),
                               phrase("%s", parameter->declared->text), .callee = callee};
    /* A copy of the function for one constant has a frame of its own, which hides the caller's. */
    cursor->expression = is_inlined ? cursor->expression : (Clause){0};
    return true;
}

bool keeps_argument(Local *variable)
{
    return dwarf_tag(&variable->entry.die) == DW_TAG_formal_parameter &&
           !change_in(scope_of_declaration(variable->declared), variable);
}

static Cursor cursor_at(Past *past, const Use *use)
{
    Cursor cursor = {past, use, use->site,
                     .statement = statement_of_row(&use->site, use->site.row)};
    cursor.expression = expression_of(use, &cursor.statement);
    cursor.moment = use->site.moment;
    cursor.value = use->value;
    cursor.reach = 2 * LONGEST_STATEMENT;
    cursor.may_be_base = use->kind == USE_OPERAND;
    return cursor;
}

Local variable_of_use(Past *past, const Use *use)
{
    Cursor cursor = cursor_at(past, use);
    Local variable = find_variable(&cursor);
    for (Assignment call; variable.declared && keeps_argument(&variable) &&
                          move_to_inlined_call(&cursor, &variable, &call);)
        variable = find_variable(&cursor);
    return variable;
}

Assignment *assignments_before(Past *past, const Use *use)
{
    Cursor cursor = cursor_at(past, use);
    const SearchLimit limit = past->limit;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    Assignment *assignments = NULL;
    while (arrlenu(assignments) < MOST_ASSIGNMENTS) {
        Local variable = find_variable(&cursor);
        if (!variable.declared)
            break;
        Assignment assignment;
        if (!(keeps_argument(&variable) ? move_to_inlined_call
                                        : move_to_assignment)(&cursor, &variable, &assignment))
            break;
        const Clause source = clause_unwrapped(cursor.expression);
        assignment.is_copy = source.first + 1 >= source.end && !assignment.is_constant &&
                             (!source.first || source.first->kind == TOKEN_NAME);
        arrput(assignments, assignment);
        cursor.may_be_base = false;
    }
    past->budget = budget;
    past->limit = limit;
    return assignments;
}
