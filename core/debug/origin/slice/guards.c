/* Takes the nesting of statements from the source, and checks it against the line table's marks. */
#include "core/debug/origin/slice/guards.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/history/statements.h"

#include <string.h>

static const char *const loops = "for while";

bool find_own_site(Past *past, const Site *site, Site *own)
{
    uint64_t moment = site->tail_moment;
    if (site->library_calls && !site->tail_pc &&
        !find_call(past, site->moment, site->library_calls - 1, 0, &moment))
        return false;
    *own = site->library_calls ? site_at(past, moment, 0) : *site;
    return own->row < arrlenu(own->backtrace.frames);
}

const Token *enclosing_keyword(const Site *own, const char *keywords)
{
    const Token *token = statement_of_row(own, own->row).token;
    do
        token = token ? token_controller(token) : NULL;
    while (token && !token_is_any(token, keywords));
    return token;
}

/* Whether one begins at `pc`, on a line from `first` to that of `last`. */
static bool begins_statement_within(Symbols *symbols, GuestAddr pc, const SourcePlace *last,
                                    unsigned first)
{
    Statement *statements = statements_at(symbols, pc);
    bool found = false;
    for (size_t i = 0; i < arrlenu(statements); i++)
        found |= statements[i].place.line >= first && statements[i].place.line <= last->line &&
                 strcmp(statements[i].place.file, last->file) == 0;
    arrfree(statements);
    return found;
}

static const SourcePlace *place_of(const Site *own)
{
    return &own->backtrace.frames[own->row].place;
}

/* An instruction may have been moved out of its statement, so the call must have begun one. */
static bool find_enclosing(Past *past, const Site *own, const char *keywords, Site *statement)
{
    const SourcePlace *place = place_of(own);
    const Token *keyword = enclosing_keyword(own, keywords);
    const unsigned line = keyword ? keyword->line : 0;
    CallWalk walk;
    if (!line || !call_walk_begin(past, own->moment, &walk))
        return false;
    for (GuestAddr pc = past_thread(past)->regs.pc;
         !begins_statement_within(own->symbols, pc, place, line);) {
        const Executed *executed = call_walk_back(past, &walk);
        if (!executed)
            return false;
        pc = executed->pc;
    }
    *statement = site_on_line(own, line);
    statement->moment = walk.moment;
    return true;
}

bool find_loop_in_source(Past *past, const Site *own, Site *loop)
{
    /* What is in the head of a loop is repeated by that loop, and not by the one around it. */
    const Token *token = statement_of_row(own, own->row).token;
    const Token *head = token ? clause_around(token).first->parent : NULL;
    return !(token_is(head, "(") && token_is(head - 1, "for")) &&
           find_enclosing(past, own, loops, loop);
}

bool is_within_loop(const Site *site, const Site *loop)
{
    if (!site_is_in_program(site) ||
        strcmp(site_function(site).text, site_function(loop).text) != 0)
        return false;
    const Token *keyword = enclosing_keyword(site, loops);
    return place_of(site)->line == place_of(loop)->line ||
           (keyword && keyword->line == place_of(loop)->line);
}

bool uses_loop_counter(const Site *own)
{
    const Token *keyword = enclosing_keyword(own, loops);
    if (!token_is(keyword, "for") || !keyword[1].partner)
        return false;
    const Clause use = statement_of_row(own, own->row).clause;
    const Clause head = {keyword + 1, keyword[1].partner};
    FOR_EACH_TOKEN (token, head) {
        if (token_is_variable(token) && token_is_assigned(token) && clause_find(use, token->text))
            return true;
    }
    return false;
}

bool find_guard(Past *past, const Site *own, Guard *guard)
{
    uint64_t branch;
    *guard =
        (Guard){.has_branch = find_deciding_branch(past, own->moment, TARGET_ORDINARY, &branch)};
    if (guard->has_branch)
        guard->site = site_at(past, branch, 0);
    /* A test of an inlined function's result is often merged with the one that chose it. */
    Site statement;
    static const char *const tests = "if for while";
    if (!find_enclosing(past, own, tests, &statement) ||
        !token_has_condition(enclosing_keyword(own, tests)) ||
        (guard->has_branch && guard->site.thread &&
         place_of(&guard->site)->line >= place_of(&statement)->line &&
         strcmp(site_function(&guard->site).text, site_function(own).text) == 0))
        return guard->has_branch;
    *guard = (Guard){statement, .has_branch = false};
    return true;
}

bool branch_tested(Past *past, uint64_t moment, uint64_t value)
{
    const DataNode *tested = go_to_comparison(past, moment);
    while (tested && tested->a && tested->op != DATA_LOAD)
        tested = tested->a;
    return tested && tested->is_known && tested->value == value;
}

Site site_of_test(Past *past, uint64_t moment)
{
    if (!is_conditional_at(past, moment) || is_jump_at(past, moment) ||
        !go_to_comparison(past, moment))
        return site_at(past, moment, 0);
    Site site = site_here(past, 0);
    /* The comparison may have the line of the one statement that it guards. */
    const Statement own = statement_of_row(&site, site.row);
    const Token *keyword = site_is_in_program(&site) && statement_is_known(&own) &&
                                   !statement_begins_with(&own, "if while")
                               ? token_controller(own.token)
                               : NULL;
    bool is_guarded = token_is(keyword, "if");
    FOR_EACH_TOKEN (token, own.clause)
        is_guarded &= !token_is(token, "?");
    SourcePlace condition = own.place;
    condition.line = keyword ? keyword->line : 0;
    if (is_guarded && begins_statement_within(site.symbols, own.pc, &condition, condition.line))
        site = site_on_line(&site, condition.line);
    site.moment = moment;
    return site;
}
