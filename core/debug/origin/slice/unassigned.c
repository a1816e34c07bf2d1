/*
 * An optimising compiler puts a zero, or any register, in place of a variable that has no value,
 * and its debug info does not say so. Only the source shows it. Whatever might be an assignment
 * counts as one.
 */
#include "core/debug/origin/slice/unassigned.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"

#include <dwarf.h>

enum {
    MOST_INLINED = 32,
    LONGEST_LOOK_BACK = 4096, /* tokens */
};

typedef enum Assignment {
    ASSIGNMENT_BEFORE, /* one may have come before the use */
    ASSIGNMENT_LATER,  /* only if a loop or a jump has led back to the use */
    ASSIGNMENT_NONE,   /* none, at least the first time that the use is reached */
} Assignment;

static bool is_in_one_register(Dwarf_Attribute *location)
{
    Dwarf_Op *ops;
    size_t count;
    return dwarf_getlocation(location, &ops, &count) == 0 && count == 1 &&
           ops[0].atom >= DW_OP_reg0 && ops[0].atom <= DW_OP_reg31;
}

static bool was_compiled_with(Dwarf_Die *die, const char *option)
{
    Dwarf_Attribute attribute;
    Dwarf_Die unit;
    const char *producer = dwarf_diecu(die, &unit, NULL, NULL)
                               ? dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute))
                               : NULL;
    return producer && strstr(producer, option);
}

static bool has_assembly(const Site *site)
{
    const Clause body = token_function_body(statement_of_row(site, site->row).token);
    FOR_EACH_TOKEN (token, body) {
        if (token_is_any(token, "asm __asm __asm__"))
            return true;
    }
    return false;
}

bool may_reserve_register(const Site *site)
{
    Dwarf_Die function;
    Dwarf_Die unit;
    if (!scopes_at(site->symbols, site->chain.frames[0].pc, &function, 1) ||
        !dwarf_diecu(&function, &unit, NULL, NULL))
        return false;
    bool found = was_compiled_with(&unit, "-ffixed-") || has_assembly(site);
    FOR_EACH_CHILD (die, &unit) {
        Dwarf_Attribute location;
        found |= dwarf_tag(&die) == DW_TAG_variable &&
                 dwarf_attr(&die, DW_AT_location, &location) && is_in_one_register(&location);
    }
    return found;
}

/* What the debug info says of the variable at the statement: its operations, or none. */
static size_t locate(const Statement *statement, Local *local, Dwarf_Op **ops)
{
    Dwarf_Attribute attribute;
    size_t count;
    return dwarf_getlocation_addr(dwarf_attr(&local->entry.die, DW_AT_location, &attribute),
                                  statement->pc - local->entry.bias, ops, &count, 1) > 0
               ? count
               : 0;
}

/* The compiler knows a value only from an assignment, however well the source hides that. */
static bool has_known_value(const Statement *statement, Local *local)
{
    Dwarf_Op *ops;
    const size_t count = locate(statement, local, &ops);
    return dwarf_hasattr(&local->entry.die, DW_AT_const_value) ||
           (count && ops[count - 1].atom == DW_OP_stack_value);
}

static bool is_declared_without_value(Local *local)
{
    Dwarf_Die *die = &local->entry.die;
    if (!local->declared || dwarf_tag(die) != DW_TAG_variable ||
        !token_is_any(local->declared + 1, ", ;") || dwarf_hasattr_integrate(die, DW_AT_external))
        return false;
    Dwarf_Attribute location;
    Dwarf_Op *ops;
    size_t count;
    bool is_static = dwarf_getlocation(dwarf_attr_integrate(die, DW_AT_location, &location), &ops,
                                       &count) == 0 &&
                     count && (ops[0].atom == DW_OP_addr || ops[0].atom == DW_OP_addrx);
    FOR_EACH_TOKEN (token, clause_around(local->declared)) {
        is_static |= token->kind == TOKEN_UNKNOWN ||
                     token_is_any(token, "static extern thread_local _Thread_local __thread");
    }
    const int tag = tag_of_type(die);
    return !is_static && (tag == DW_TAG_pointer_type || tag == DW_TAG_base_type ||
                          tag == DW_TAG_enumeration_type);
}

static bool is_in_unknown_macro(const Statement *statement, const Token *token)
{
    for (const Token *list = token_argument_list(token); list; list = token_argument_list(list)) {
        if (list[-1].kind == TOKEN_UNKNOWN ||
            (!token_is_any(list - 2, ". ->") &&
             !source_unit_knows_function(statement->unit, list[-1].text)))
            return true;
    }
    return false;
}

static bool is_cast_to_void(const Token *token)
{
    while (token_is(token - 1, "("))
        token--;
    return token_is(token - 1, ")") && token_is(token - 2, "void");
}

/* Whether this use of a variable can only take its value. */
static bool only_reads(const Statement *statement, const Token *token)
{
    static const char *const operators =
        "+ - * / % < > <= >= == != && || ! ~ ^ | << ++ -- += -= *= /= |= &= ^= <<= >>=";
    if (token->parent && token->parent[-1].kind == TOKEN_UNKNOWN)
        return false;
    if (token_is_dereferenced(token))
        return true;
    const Clause operand = token_with_parentheses(token);
    const Token *before = operand.first - 1;
    if (token_is(operand.end, "=") || (token_is(before, "&") && !token_is(before - 1, "]") &&
                                       (token_is_prefix(before) || token_is(before - 1, ")"))))
        return false;
    if (token_is_any(before, operators) || token_is_any(operand.end, operators) ||
        token_is(before, "[") || (token_is(before, ")") && token_is(before - 1, "*")) ||
        (token_is(before, "(") && token_is_any(before - 1, "if while switch")))
        return true;
    /* In C++, anything else may take a reference. A cast to void is how a use is pretended. */
    return source_unit_is_c(statement->unit) && !is_in_unknown_macro(statement, token) &&
           !is_cast_to_void(token) &&
           (before->kind == TOKEN_SYMBOL || token_is(before, "return")) &&
           !(token_is(before, "(") && before[-1].kind == TOKEN_LITERAL);
}

/* A statement that is only an unknown name or a call of one may assign to what it does not name. */
static bool may_be_unread_macro(const Statement *statement, const Token *token)
{
    return token_is_variable(token) && token_is_any(token + 1, "( ;") &&
           clause_around(token).first == token &&
           !source_unit_knows_function(statement->unit, token->text);
}

/* Whether the debug info leaves it possible that a macro which was not read gave it a value. */
static bool may_have_hidden_values(Local *local)
{
    Dwarf_Attribute attribute;
    return was_compiled_with(&local->entry.die, "-fno-var-tracking") ||
           (dwarf_attr(&local->entry.die, DW_AT_location, &attribute) &&
            !is_in_one_register(&attribute));
}

static bool is_label(const Token *token)
{
    return token_is_variable(token) && token_is(token + 1, ":") &&
           token_is_any(token - 1, "; { } : ) else") && clause_around(token).first == token;
}

/* As the first `p` in `p = next(p)`, but not in `p = first, q = p`. */
static bool is_assigned_after(const Token *token, Clause clause, const Token *use)
{
    for (const Token *between = token; between < use; between++) {
        if (token_is(between, ",") && between->parent == token->parent)
            return false;
    }
    return token == clause.first && token_is(token + 1, "=");
}

static Assignment find_assignment(const Statement *statement, const Token *use, Local *local)
{
    if (!is_declared_without_value(local) || has_known_value(statement, local))
        return ASSIGNMENT_BEFORE;
    const Clause scope = scope_of_declaration(local->declared);
    const Clause own = statement->clause;
    const bool hides_values = may_have_hidden_values(local);
    bool is_assigned_later = false;
    bool has_label = false;
    for (const Token *token = scope.first + 1; token < scope.end; token++) {
        /* A lambda may run at any time, and so may the code after `setjmp`. */
        if (strstr(token->text, "setjmp") ||
            (token_is(token, "[") && token_is(token + 1, "&") && token_is_prefix(token)))
            return ASSIGNMENT_BEFORE;
        has_label |= token < use && is_label(token);
        const bool is_named = token_is(token, use->text) && token_is_variable(token);
        if (is_named ? only_reads(statement, token) || token_is(token - 1, "sizeof")
                     : !token_is(token, "#include") &&
                           !(hides_values && may_be_unread_macro(statement, token)))
            continue;
        if (token < own.end && !is_assigned_after(token, own, use) &&
            !tokens_are_alternatives(token, use))
            return ASSIGNMENT_BEFORE;
        is_assigned_later = true;
    }
    /* The first pass of a loop need not reach what is in its body. */
    const Token *loop = token_outermost_loop(use, scope.first);
    const bool is_first_in_loop = loop && !token_is(loop, "do") && use < loop[1].partner &&
                                  !(token_is(loop, "for") && own.end == loop[1].partner);
    return is_assigned_later && (has_label || (loop && !is_first_in_loop)) ? ASSIGNMENT_LATER
                                                                           : ASSIGNMENT_NONE;
}

/* Whether this call has run any code of the variable's scope from further down, or from a branch
 * above. */
static bool may_have_passed(Past *past, const Site *site, const Statement *statement,
                            const Local *local)
{
    const Clause scope = scope_of_declaration(local->declared);
    CallWalk walk;
    if (!call_walk_begin(past, site->moment, &walk))
        return true;
    for (const Executed *executed; (executed = call_walk_back(past, &walk));) {
        SourcePlace places[MOST_INLINED];
        for (size_t i = symbols_locate(site->symbols, executed->pc, places, MOST_INLINED);
             i-- > 0;) {
            const Token *token = statement_at(site->symbols, executed->pc, &places[i]).token;
            if (clause_holds(scope, token) &&
                (token > statement->clause.end || tokens_are_alternatives(token, statement->token)))
                return true;
        }
    }
    const Executed *before = past_executed(past, walk.moment);
    return !before || before->depth.calls >= walk.depth.calls;
}

static UnassignedUse use_of(const Statement *statement, const Local *local)
{
    Statement declaration = *statement;
    declaration.place.line = local->declared->line;
    return (UnassignedUse){phrase("%s", local->declared->text), statement_line(&declaration),
                           phrase("%s", statement_function(statement) ?: "a function"),
                           statement_line(statement)};
}

static bool is_read(const Statement *statement, const Token *token)
{
    return token_is_variable(token) && !token_is(token + 1, "(") && only_reads(statement, token);
}

/* Whether it may have been declared without a value, and no plain assignment to it is in sight. */
static bool follows_bare_mention(const Token *use)
{
    for (const Token *token = use - 1; token->parent && use - token < LONGEST_LOOK_BACK; token--) {
        if (token->parent == use->parent && token_is(token, use->text) &&
            token_is(token + 1, "=") && token_is(token - 1, ";") &&
            token != clause_around(use).first)
            return false;
        if (token_is(token, use->text) && token_is_any(token + 1, ", ;") &&
            token_is(token->parent, "{"))
            return true;
    }
    return false;
}

UnassignedUse find_always_unassigned(const Statement *statement)
{
    FOR_EACH_TOKEN (token, statement->clause) {
        /* Looking the variable up takes far longer than seeing that it has a value. */
        if (!token_is_variable(token) || !follows_bare_mention(token) ||
            !is_read(statement, token) || token_may_be_skipped(token) ||
            is_in_unknown_macro(statement, token))
            continue;
        Local local = statement_local(statement, token);
        if (local.declared && local.declared < statement->clause.first &&
            find_assignment(statement, token, &local) == ASSIGNMENT_NONE)
            return use_of(statement, &local);
    }
    return (UnassignedUse){0};
}

/* As in `first ? NULL : previous`, or `link(NULL, previous)`. */
static bool may_be_another_value(const Statement *statement, const Token *token)
{
    bool is_chosen = false;
    for (const Token *before = statement->clause.first; before < token; before++)
        is_chosen |= token_is_any(before, "? sizeof");
    const Token *list = token_argument_list(token);
    return is_chosen || (!token_is_dereferenced(token) &&
                         clause_has_zero(list ? (Clause){list, list->partner} : statement->clause));
}

UnassignedUse find_unassigned_in(Past *past, const Site *site, const Statement *statement,
                                 bool reads_unwritten)
{
    Local candidate = {0};
    bool are_many = false;
    FOR_EACH_TOKEN (token, statement->clause) {
        if (!token_is_variable(token) || token_is_assigned(token) ||
            (!reads_unwritten &&
             (!is_read(statement, token) || may_be_another_value(statement, token))))
            continue;
        Local local = statement_local(statement, token);
        if (!local.declared || local.declared >= statement->clause.first)
            continue;
        const Assignment assignment = is_read(statement, token)
                                          ? find_assignment(statement, token, &local)
                                          : ASSIGNMENT_BEFORE;
        if (assignment == ASSIGNMENT_NONE ||
            (assignment == ASSIGNMENT_LATER && !may_have_passed(past, site, statement, &local)))
            return use_of(statement, &local);
        Dwarf_Op *ops;
        if (reads_unwritten && is_declared_without_value(&local) &&
            !has_known_value(statement, &local) && !locate(statement, &local, &ops)) {
            are_many |= candidate.declared && candidate.declared != local.declared;
            candidate = local;
        }
    }
    return candidate.declared && !are_many ? use_of(statement, &candidate) : (UnassignedUse){0};
}

UnassignedUse find_unassigned_use(Past *past, const Site *site, bool reads_unwritten)
{
    UnassignedUse found = {0};
    if (!site_is_in_program(site))
        return found;
    /* A function that was inlined may have the variable as an argument. */
    const BacktraceFrame *rows = site->backtrace.frames;
    for (size_t i = site->row;
         !found.name.text[0] && i < arrlenu(rows) && (i == site->row || rows[i - 1].place.inlined);
         i++)
        found = find_unassigned_in(past, site, (Statement[]){statement_of_row(site, i)},
                                   reads_unwritten && i == site->row);
    Statement *statements = statements_at(site->symbols, site->chain.frames[0].pc);
    for (size_t i = arrlenu(statements); i-- > 0 && !found.name.text[0];) {
        if (statement_ran(past, &statements[i], site->moment))
            found = find_unassigned_in(past, site, &statements[i], false);
    }
    arrfree(statements);
    return found;
}
