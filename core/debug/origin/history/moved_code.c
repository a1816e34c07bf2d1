/* Compares the statements that a run passed with the order that they have in the source. */
#include "core/debug/origin/history/moved_code.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/source/actions.h"
#include "core/memory/fetch.h"
#include "core/program/code/effect.h"

enum {
    /* Instructions from one that was moved to its statement: */
    FARTHEST_BACK = 48,
    FARTHEST_ON = 24,
    MOST_MERGED = 4,        /* statements */
    LONGEST_CALL = 1 << 16, /* that is passed, in instructions */
    OLDEST_CALL = 1 << 22,  /* that is looked for in a short run */
    MOST_CALLERS = 2,
    MOST_TWINS = 8,
    MOST_INLINED = 32,
};

bool site_may_have_moved(const Site *site)
{
    return !site->row && site_is_in_program(site) && site->backtrace.frames[0].place.line &&
           !is_unoptimised_at(site->symbols, site->backtrace.frames[0].pc) &&
           source_unit_at(site->symbols, site->backtrace.frames[0].pc);
}

typedef struct NearSearch {
    StatementTest *test;
    const void *context;
    Statement own, found;
    uint64_t distance; /* of `found` */
    bool has_own;
} NearSearch;

static void search_near(Past *past, const Site *site, int step, unsigned farthest,
                        NearSearch *search)
{
    const Executed *at = past_executed(past, site->moment - (site->moment == past->end));
    const Executed start = at ? *at : (Executed){0};
    for (unsigned i = step > 0; at && i <= farthest && !search->has_own; i++) {
        const uint64_t moment = site->moment + (int64_t)step * i;
        const Executed *executed = moment == past->end && !i ? &start : past_executed(past, moment);
        if (!executed || executed->thread != site->thread || (step > 0 && start.calls))
            break;
        const GuestAddr pc = i ? executed->pc : site->chain.frames[0].pc;
        if (i && executed->depth.calls != start.depth.calls) {
            /* A statement that makes a call began before that call. */
            search->has_own = step < 0 && clause_has_call(search->own.clause);
            break;
        }
        Statement *here = statements_at(site->symbols, pc);
        for (size_t j = 0; j < arrlenu(here); j++) {
            search->has_own |=
                here[j].clause.first && here[j].clause.first == search->own.clause.first;
            if (i <= search->distance && search->test(&here[j], search->context) &&
                statement_ran(past, &here[j], moment)) {
                search->found = here[j];
                search->distance = i;
            }
        }
        arrfree(here);
    }
}

bool find_statement_near(Past *past, const Site *site, StatementTest *test, const void *context,
                         Statement *found)
{
    const Statement own = statement_of_row(site, site->row);
    NearSearch search = {test, context, .distance = UINT64_MAX};
    if (test(&own, context))
        search.own = own;
    search_near(past, site, -1, FARTHEST_BACK, &search);
    search_near(past, site, 1, FARTHEST_ON, &search);
    *found = search.has_own || !search.found.token ? search.own : search.found;
    return found->token;
}

/* The places of the code at `pc`, from that of the statement's function outward; an stb_ds array.
 */
static SourcePlace *places_from_function(const Statement *statement, GuestAddr pc)
{
    SourcePlace all[MOST_INLINED];
    SourcePlace *places = NULL;
    const size_t count = symbols_locate(statement->symbols, pc, all, MOST_INLINED);
    const char *function = statement_function(statement);
    for (size_t i = 0; i < count; i++) {
        const Statement other = statement_at(statement->symbols, pc, &all[i]);
        if (places || (function && name_is_function(all[i].function, function)) ||
            (all[i].function && strchr(all[i].function, '(') &&
             token_function_body(other.token).first == token_function_body(statement->token).first))
            arrput(places, all[i]);
    }
    return places;
}

Site site_on_statement(const Site *site, const Statement *statement)
{
    const BacktraceFrame *rows = site->backtrace.frames;
    const BacktraceFrame own = rows[site->row];
    if (!statement->token)
        return site_with_line(site, LINE_UNKNOWN);
    if (statement->token == statement_of_row(site, site->row).token)
        return *site;
    SourcePlace *places =
        places_from_function(statement, own.pc) ?: places_from_function(statement, statement->pc);
    if (!places)
        return site_with_line(site, LINE_UNKNOWN);
    places[0].file = statement->place.file;
    places[0].path = statement->place.path;
    places[0].line = statement->place.line;
    places[0].column = statement->place.column;
    Site moved = site_with_line(site, LINE_EXACT);
    moved.backtrace.frames = NULL;
    size_t real = site->row;
    while (real + 1 < arrlenu(rows) && rows[real].place.inlined)
        real++;
    for (size_t i = 0; i < arrlenu(rows); i++) {
        for (size_t j = 0; i == real && j < arrlenu(places); j++) {
            BacktraceFrame row =
                j + 1 < arrlenu(places) ? (BacktraceFrame){own.pc, .repeat = 1} : rows[i];
            row.place = places[j];
            arrput(moved.backtrace.frames, row);
        }
        if (i < site->row || i > real)
            arrput(moved.backtrace.frames, rows[i]);
    }
    arrfree(places);
    return moved;
}

static bool has_twin(Clause clause)
{
    const Clause body = token_function_body(clause.first);
    FOR_EACH_TOKEN (token, body) {
        if (token != clause.first && token_is(token, clause.first->text) &&
            !clause_has_call(clause) && clauses_are_alike(clause_around(token), clause))
            return true;
    }
    return false;
}

/* Whether an instruction of the function has the statement's place; with `is_call`, a call. */
static bool has_own_code(Past *past, const Statement *statement, bool is_call)
{
    Symbol function;
    if (!symbols_at(statement->symbols, statement->pc, &function))
        return true;
    const InstructionSet isa = past->machine->target.arch == ARCH_AARCH64 ? ISA_A64
                               : function.is_thumb                        ? ISA_THUMB
                                                                          : ISA_ARM;
    GuestAddr *code = code_of_statement(
        statement, (AddressRange){function.address, function.address + function.size},
        function.is_thumb ? sizeof(uint16_t) : sizeof(uint32_t));
    bool found = false;
    for (size_t i = 0; i < arrlenu(code); i++) {
        Instruction instruction;
        const Effect effect = instruction_fetch(past->machine->memory, isa, code[i], &instruction)
                                  ? instruction_effect(&instruction)
                                  : (Effect){0};
        const bool leaves = effect.control == CONTROL_JUMP && effect.target &&
                            effect.target - function.address >= function.size;
        found |=
            is_call ? effect.control == CONTROL_CALL || leaves : effect.control != CONTROL_JUMP;
    }
    arrfree(code);
    return found;
}

/* How a run came to the statement that the debug info gives. */
typedef struct Approach {
    Clause entered;   /* the first of the statements that led straight to it; or empty */
    unsigned between; /* how many those are, without itself */
    Statement before; /* the one before them */
    unsigned calls;
    bool has_jumped;
} Approach;

static void add_mark(Past *past, Approach *approach, const Statement *mark, uint64_t moment,
                     Clause given)
{
    const Token *next = approach->entered.first ?: given.first;
    if (!statement_is_known(mark) || mark->clause.first == approach->entered.first)
        return;
    if (mark->clause.first == given.first) {
        approach->entered = approach->entered.first ? approach->entered : given;
    } else if (!statement_begins_with(mark, "if") && approach->between < MOST_MERGED &&
               clause_after(mark->clause, true).first == next) {
        approach->entered = mark->clause;
        approach->between++;
    } else if (statement_ran(past, mark, moment)) {
        approach->before = *mark;
    }
}

static Approach find_approach(Past *past, uint64_t moment, const Statement *given)
{
    Approach approach = {0};
    CallWalk walk;
    if (!call_walk_begin(past, moment, &walk))
        return approach;
    for (GuestAddr pc = past_thread(past)->regs.pc; walk.instructions < FARTHEST_BACK;) {
        Statement *marks = statements_at(given->symbols, pc);
        for (size_t i = arrlenu(marks); i-- > 0 && !approach.before.token;)
            add_mark(past, &approach, &marks[i], walk.moment, given->clause);
        arrfree(marks);
        const Executed *executed = approach.before.token ? NULL : call_walk_back(past, &walk);
        if (!executed)
            break;
        approach.has_jumped |= pc - executed->pc > sizeof(uint32_t);
        approach.calls = walk.calls;
        pc = executed->pc;
    }
    return approach;
}

/* If the source has no such way to `given`, what it has in the place of `given` is what ran. */
static Statement statement_after(const Approach *approach, const Statement *given)
{
    const Statement *before = &approach->before;
    const Token *entered = approach->entered.first ?: given->clause.first;
    Clause alike = {0};
    for (int is_true = 1; is_true >= 0; is_true--) {
        Clause clause = clause_after(before->clause, is_true);
        if (token_is(clause.first, "goto"))
            clause = clause_after(clause, true);
        if (clause.first == entered)
            return *given;
        for (unsigned i = 0; i < approach->between; i++)
            clause = clause_after(clause, true);
        if (!alike.first && clause.first < clause.end && clauses_are_alike(clause, given->clause))
            alike = clause;
    }
    if (alike.first)
        return statement_with_clause(before, alike);
    return !approach->entered.first && statement_begins_with(given, "return") &&
                   has_twin(given->clause)
               ? (Statement){0}
               : *given;
}

static Statement statement_of_approach(const Approach *approach, const Statement *given)
{
    const Statement *before = &approach->before;
    const bool is_call = clause_has_call(given->clause);
    /* A call that was passed belongs to a statement that was not shared. */
    if (!before->token || (is_call && approach->calls > approach->between))
        return *given;
    /* Only the end of a statement, such as its call, may have been shared. */
    if (!approach->entered.first &&
        (is_call ? approach->has_jumped : statement_begins_with(given, "return")) &&
        clauses_are_alike(before->clause, given->clause))
        return *before;
    return approach->has_jumped || statement_begins_with(before, "if")
               ? statement_after(approach, given)
               : *given;
}

/* Like cases of a `switch` share their code, and a case may share the end of a longer one. */
static Statement statement_of_case(Past *past, const Approach *approach, const Statement *given)
{
    const Token *body = approach->before.clause.end;
    if (!token_is(body, "{") || !clause_holds((Clause){body, body->partner}, given->token))
        return *given;
    Statement found = *given;
    unsigned count = 0;
    for (const Token *token = body; token < body->partner && count < 2; token++) {
        if (!token_is(token, ":") || token->parent != body ||
            token_is_any(token + 1, "case default"))
            continue;
        Clause clause = clause_around(token + 1 + token_is(token + 1, "{"));
        for (unsigned i = 0; i < approach->between; i++)
            clause = clause_after(clause, true);
        if (clause.first == clause.end || !clauses_are_alike(clause, given->clause))
            continue;
        const bool is_given = clause.first == given->clause.first;
        const Statement other = is_given ? *given : statement_with_clause(given, clause);
        if (is_given || !has_own_code(past, &other, clause_has_call(clause))) {
            found = other;
            count++;
        }
    }
    return count < 2 ? found : (Statement){0};
}

Statement statement_before_merging(Past *past, uint64_t moment, const Statement *given)
{
    if (!statement_is_known(given) || statement_begins_with(given, "if while switch") ||
        is_unoptimised_at(given->symbols, given->pc))
        return *given;
    const uint64_t budget = past->budget;
    const SearchLimit limit = past->limit;
    past->budget = min_u64(budget, LONGEST_CALL);
    const Approach approach = find_approach(past, moment, given);
    past->budget = budget;
    past->limit = limit;
    if (statement_begins_with(&approach.before, "switch"))
        return statement_of_case(past, &approach, given);
    const Statement statement = statement_of_approach(&approach, given);
    /* The other copy is gone if the two were merged. */
    if (!statement.token || statement.token == given->token ||
        !has_own_code(past, &statement, clause_has_call(given->clause)))
        return statement;
    return statement_begins_with(given, "return") && !approach.entered.first &&
                   !clause_has_call(given->clause)
               ? statement
               : *given;
}

/* Whether the function has a like call that has no instruction of its own. */
static bool may_share_call(Past *past, const Statement *given)
{
    static struct {
        GuestAddr key;
        bool value;
    } * known;
    if (hmgeti(known, given->pc) >= 0)
        return hmget(known, given->pc);
    const Clause body = token_function_body(given->token);
    unsigned tried = 0;
    bool found = false;
    for (const Token *token = body.first; token < body.end && !found; token++) {
        const Clause other =
            token != given->clause.first && token_is(token, given->clause.first->text)
                ? clause_around(token)
                : (Clause){0};
        if (other.first == token && clauses_are_alike(other, given->clause))
            found = ++tried > MOST_TWINS ||
                    !has_own_code(past, (Statement[]){statement_with_clause(given, other)}, true);
    }
    hmput(known, given->pc, found);
    return found;
}

/* For the call that is so many calls out from a site's innermost. */
static void correct_call(Past *past, Site *site, size_t calls)
{
    const Site outer = site_outward(site, calls);
    const BacktraceFrame *row = &outer.backtrace.frames[outer.row];
    if (!outer.row || !site_has_own_frame(&outer) || row[-1].pc == row->pc || row->repeat > 1 ||
        !row->place.line || is_unoptimised_at(site->symbols, row->pc))
        return;
    const Statement given = statement_of_row(&outer, outer.row);
    const bool is_own = calls == site->library_calls;
    uint64_t call = outer.tail_moment;
    if (!clause_has_call(given.clause) || !(is_own || may_share_call(past, &given)) ||
        !(outer.tail_pc || find_call(past, site->moment, calls - 1, 0, &call)))
        return;
    const Site moved =
        site_on_statement(&outer, (Statement[]){statement_before_merging(past, call, &given)});
    site->backtrace = moved.backtrace;
    site->line = is_own ? moved.line : site->line;
}

Site site_before_merging(Past *past, const Site *site)
{
    Site corrected = *site;
    const SearchLimit limit = past->limit;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, past_is_short(past) ? OLDEST_CALL : LONGEST_CALL);
    for (size_t calls = max_u64(site->library_calls, 1);
         calls < min_u64(site->chain.count, site->library_calls + MOST_CALLERS + 1); calls++)
        correct_call(past, &corrected, calls);
    past->budget = budget;
    past->limit = limit;
    return corrected;
}
