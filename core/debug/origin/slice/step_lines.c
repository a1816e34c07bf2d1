/*
 * Checks each step in optimised code against the source. One instruction may do the work of two
 * statements, and one that the compiler made up has the line of whatever came before it.
 */
#include "core/debug/origin/slice/slicer.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/moved_code.h"
#include "core/debug/origin/slice/objects.h"
#include "core/debug/origin/source/actions.h"

#include <ctype.h>
#include <dwarf.h>

/* All that the line of a row of the site's may have done. Empty if that is not known. */
static Clause code_of_row(const Site *site, size_t row)
{
    const Token *token = statement_of_row(site, row).token;
    return token ? token_surroundings(token) : (Clause){0};
}

static Clause code_of(const Site *site)
{
    return code_of_row(site, site->row);
}

typedef struct SoughtPart {
    NamePart part;
    const Token *body; /* of the function that it must be in */
} SoughtPart;

static bool mentions(const Statement *statement, const void *context)
{
    const SoughtPart *sought = context;
    return clause_mentions(statement->clause, &sought->part) &&
           token_function_body(statement->token).first == sought->body;
}

static bool assigns(const Statement *statement, const void *part)
{
    return clause_assigns(statement->clause, part);
}

static bool move_near(Past *past, Site *site, StatementTest *test, const void *context)
{
    Statement statement;
    if (!find_statement_near(past, site, test, context, &statement))
        return false;
    *site = site_on_statement(site, &statement);
    return true;
}

static void doubt_unless(Site *site, bool (*is_possible)(Clause clause))
{
    const Statement statement = statement_of_row(site, site->row);
    /* C++ runs code that its source does not show. */
    if (statement.token &&
        (source_unit_is_c(statement.unit) ||
         statement_begins_with(&statement, "if while switch")) &&
        (!token_function_body(statement.token).first || !is_possible(code_of(site))))
        site->line = LINE_NEAR;
}

static bool may_load(Clause clause)
{
    return clause_has_any(clause, "* [ =") || clause_has_call(clause);
}

/* Whether the clause reaches memory by no name of that memory's own, as `*p` does. */
static bool has_nameless_access(Clause clause)
{
    FOR_EACH_TOKEN (token, clause) {
        if ((token_is(token, "*") && token_is_prefix(token) && !token_is(token + 1, ")")) ||
            token->kind == TOKEN_UNKNOWN)
            return true;
    }
    return false;
}

static NamePart without_owner(NamePart part)
{
    part.owner[0] = '\0';
    return part;
}

static void check_load(Past *past, SliceStep *load)
{
    const Clause own = code_of(&load->site);
    const SoughtPart sought = {last_part_of(load->name.text), token_function_body(own.first).first};
    const bool is_named = clause_mentions(own, (NamePart[]){without_owner(sought.part)});
    /* The line may reach the same memory through another pointer. */
    if (!sought.part.is_member || load->is_slot ||
        (is_named && !clause_mentions(own, &sought.part)) ||
        (!load->is_wide && !is_named && has_nameless_access(own)))
        return;
    if (!move_near(past, &load->site, mentions, &sought) && !is_named)
        doubt_unless(&load->site, may_load);
}

/* A spill is no assignment. */
static void check_store_to_local(Past *past, Site *site, const SliceStep *load)
{
    const char *name = load->name.text;
    const NamePart part = without_owner(last_part_of(name));
    const NamePart whole = last_part_of(phrase("%.*s", (int)strcspn(name, ".["), name).text);
    if (name[0] && !load->is_parameter && !move_near(past, site, assigns, &part) &&
        !clause_mentions(code_of(site), &whole))
        doubt_unless(site, load->is_slot ? has_nameless_access : clause_may_store);
}

static Phrase name_of_store(Past *past, SliceStep store)
{
    const DataNode *address =
        past_go(past, store.site.moment) ? address_node(past, store.address, true) : NULL;
    if (address)
        name_access(past, &store, address);
    return store.name;
}

/* Where the one other statement of the same block assigns the member, that store was joined. */
static bool move_to_neighbour(Site *site, const NamePart *part)
{
    const Statement own = statement_of_row(site, site->row);
    const Token *block = statement_is_known(&own) ? own.clause.first->parent : NULL;
    Clause found = {0};
    for (const Token *token = block; block && token < block->partner; token++) {
        const Clause clause = token_is(token, part->text) ? clause_around(token) : (Clause){0};
        if (clause.first == found.first || !clause_assigns(clause, part))
            continue;
        if (found.first || clause.first->parent != block || clause_is_body(clause))
            return false;
        found = clause;
    }
    if (found.first)
        *site = site_on_statement(site, (Statement[]){statement_with_clause(&own, found)});
    return found.first;
}

static void check_store(Past *past, SliceStep *store, const SliceStep *load)
{
    Site *site = &store->site;
    const Clause own = code_of(site);
    Phrase name = load->name;
    NamePart part = without_owner(last_part_of(name.text));
    const bool may_store = clause_may_store(own);
    const bool is_named = clause_assigns(own, &part);
    if (!is_named && may_store && !store->is_wide)
        return;
    const Phrase stored = is_named ? name : name_of_store(past, *store);
    if (last_part_of(stored.text).is_member)
        part = without_owner(last_part_of((name = stored).text));
    if (!is_named && may_store && !part.is_member)
        return;
    /* Stores are joined only within one structure. */
    const Token *member = clause_assigned_member(own);
    if (member && part.is_member && member[-2].kind == TOKEN_NAME)
        (void)snprintf(part.owner, sizeof part.owner, "%s", member[-2].text);
    if (move_near(past, site, assigns, &part) || is_named)
        return;
    if (!member || !store->is_wide || strstr(name.text, member->text))
        doubt_unless(site, clause_may_store);
    else if (!move_to_neighbour(site, &part))
        site->line = LINE_NEAR;
}

static const Token *outermost_loop(const Token *token)
{
    const Token *body = token_function_body(token).first;
    return body ? token_outermost_loop(token, body) : NULL;
}

static bool advances_variable_of(const Statement *statement, const void *context)
{
    const Statement *user = context;
    const Clause clause = statement->clause;
    for (const Token *name = clause.first; (name = clause_advanced_name(clause, name)); name++) {
        FOR_EACH_TOKEN (use, user->clause) {
            if (token_is(use, name->text) && use->line == user->place.line &&
                (token_is_dereferenced(use) || token_is(use->parent, "[")) &&
                outermost_loop(name) == outermost_loop(use))
                return true;
        }
    }
    return false;
}

/* A load or a store may advance its own pointer, for a later statement. */
static void check_update(Past *past, Site *site)
{
    const Statement own = statement_of_row(site, site->row);
    const Clause code = code_of(site);
    if (own.token && !clause_has_any(code, "++ -- += -=") &&
        !clause_advanced_name(code, code.first) &&
        !move_near(past, site, advances_variable_of, &own) && !clause_has_any(code, "+ -"))
        site->line = LINE_NEAR;
}

static bool may_add_constant(Clause clause)
{
    bool has_constant = false;
    FOR_EACH_TOKEN (token, clause)
        has_constant |= token->kind == TOKEN_LITERAL || token_is(token, "sizeof") ||
                        isupper((unsigned char)token->text[0]);
    return clause_has_any(clause, "++ -- [ &") ||
           (has_constant && clause_has_any(clause, "+ - += -=")) ||
           (clause_has_any(clause, "-> .") && !clause_has_any(clause, "if + - += -="));
}

static void check_return(Site *site)
{
    const Clause code = code_of(site);
    if (code.first && !clause_has_any(code, "return"))
        site->line = LINE_UNKNOWN;
}

static void check_taken_address(Site *site)
{
    const Statement statement = statement_of_row(site, site->row);
    if (!statement.token || !source_unit_is_c(statement.unit))
        return;
    const Clause code = code_of(site);
    FOR_EACH_TOKEN (token, code) {
        Local local = statement_local(&statement, token);
        const int tag = local.declared ? tag_of_type(&local.entry.die) : 0;
        if (token_is(token, "&") || token->kind == TOKEN_UNKNOWN || strstr(token->text, "alloca") ||
            tag == DW_TAG_array_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type)
            return;
    }
    site->line = LINE_UNKNOWN;
}

static void check_step(Past *past, SliceStep *step)
{
    if (step->kind == STEP_LOAD)
        check_load(past, step);
    else if (step->kind == STEP_STORE && step->is_slot)
        check_store_to_local(past, &step->site, step - 1);
    else if (step->kind == STEP_STORE)
        check_store(past, step, step - 1);
    else if (step->kind == STEP_INDUCTION)
        check_update(past, &step->site);
    else if (step->kind == STEP_RETURN)
        check_return(&step->site);
    else if (step->kind != STEP_ARGUMENT)
        doubt_unless(&step->site, clause_may_compute);
}

void check_lines(Slicer *slicer)
{
    Past *past = slicer->past;
    Slice *slice = &slicer->slice;
    const SearchLimit limit = past->limit;
    const bool is_described = slicer->purpose != FOLLOW_POINTER;
    for (SliceStep *step = slice->steps; step < slice->steps + arrlenu(slice->steps); step++) {
        if ((is_described || step->kind == STEP_INDUCTION) && site_may_have_moved(&step->site))
            check_step(past, step);
    }
    if (is_described && slice->addend && site_may_have_moved(&slice->addition))
        doubt_unless(&slice->addition, may_add_constant);
    if (slice->end == END_STACK && site_may_have_moved(&slice->taken))
        check_taken_address(&slice->taken);
    if (is_described && slice->end == END_CONSTANT && site_may_have_moved(&slice->site))
        check_line_of_constant(slicer);
    past->limit = limit;
}
