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

static const Token *body_around(const Token *token)
{
    return token_function_body(token && token_is(token, "}") ? token->partner : token).first;
}

/* A member or a variable, as opposed to what a pointer points to. */
static bool has_own_name(const char *name)
{
    return last_part_of(name).is_member || (name[0] && !strpbrk(name, "*["));
}

typedef struct SoughtPart {
    NamePart part;
    const Token *body; /* of the function that it must be in */
} SoughtPart;

static bool mentions(const Statement *statement, const void *context)
{
    const SoughtPart *sought = context;
    return clause_mentions(statement->clause, &sought->part) &&
           body_around(statement->token) == sought->body;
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

/* Without naming it, as a copy of a whole structure does. */
static bool may_load_member(Clause clause)
{
    return has_nameless_access(clause) || clause_has_any(clause, "[") || clause_has_call(clause);
}

static NamePart without_owner(NamePart part)
{
    part.owner[0] = '\0';
    return part;
}

/* The load of an argument may be given to the inlined function that first uses it. */
static bool move_to_caller(Site *site, const NamePart *part)
{
    const BacktraceFrame *rows = site->backtrace.frames;
    for (size_t row = site->row + 1; row < arrlenu(rows) && rows[row - 1].place.inlined; row++) {
        const Clause call = code_of_row(site, row);
        if (clause_mentions(call, part) && !clause_has_any(call, "&")) {
            site->row = row;
            return true;
        }
    }
    return false;
}

static void check_load(Past *past, SliceStep *load)
{
    const Clause own = code_of(&load->site);
    const SoughtPart sought = {last_part_of(load->name.text), body_around(own.first)};
    const bool is_named = clause_mentions(own, (NamePart[]){without_owner(sought.part)});
    if (sought.part.is_member && !is_named && move_to_caller(&load->site, &sought.part))
        return;
    /* The line may reach the same memory through another pointer. */
    const bool is_at_end = token_is(own.first, "}") && own.first + 1 == own.end;
    if (((!has_own_name(load->name.text) || load->is_slot) && !is_at_end) || !load->name.text[0] ||
        (is_named && !clause_mentions(own, &sought.part)) ||
        (!load->is_wide && !is_named && has_nameless_access(own)))
        return;
    if (!move_near(past, &load->site, mentions, &sought) && !is_named &&
        !move_to_caller(&load->site, &sought.part))
        doubt_unless(&load->site, sought.part.is_member ? may_load_member : may_load);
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

/* Whether the site's line may assign to anything but its function's own variables. */
static bool may_store_in_memory(const Site *site)
{
    const Statement statement = statement_of_row(site, site->row);
    const Clause code = code_of(site);
    if (!statement_is_known(&statement) || has_nameless_access(code) ||
        (!source_unit_is_c(statement.unit) && !statement_begins_with(&statement, "if while") &&
         !token_is(statement.clause.first->parent, "(")))
        return clause_may_store(code) || !source_unit_is_c(statement.unit);
    FOR_EACH_TOKEN (token, code) {
        if (token->kind != TOKEN_NAME)
            continue;
        Local local = statement_local(&statement, token);
        const bool is_plain = local.declared && !token_is_any(token + 1, "[ .") &&
                              !dwarf_hasattr(&local.entry.die, DW_AT_external) &&
                              !clause_has_any(clause_around(local.declared), "static &") &&
                              (tag_of_type(&local.entry.die) == DW_TAG_pointer_type ||
                               tag_of_type(&local.entry.die) == DW_TAG_base_type);
        /* The compiler writes out a short `memcpy` or the like. */
        if ((!is_plain && clause_assigns((Clause){code.first, code.end},
                                         (NamePart[]){last_part_of(token->text)})) ||
            (token_is(token + 1, "(") && (library_arguments(token->text) || token->text[0] == '_' ||
                                          strncmp(token->text, "va_", 3) == 0)))
            return true;
    }
    /* A structure is returned in the caller's memory. */
    return statement_begins_with(&statement, "return") &&
           statement.clause.first[1].kind == TOKEN_NAME;
}

/* The name in `list[2] = ...`, or NULL. */
static const Token *assigned_array(Clause clause)
{
    FOR_EACH_TOKEN (token, clause) {
        if (token_is(token + 1, "[") && token[1].partner == token + 3 &&
            isdigit((unsigned char)token[2].text[0]) && token_is(token + 4, "="))
            return token;
    }
    return NULL;
}

/* Of two elements that one instruction stores, the one with the lower index has the lower address.
 */
static bool move_to_element(Past *past, SliceStep *store)
{
    const Token *array = assigned_array(code_of(&store->site));
    const Phrase name = array ? name_of_access(past, *store) : (Phrase){""};
    const NamePart element = without_owner(last_part_of(name.text));
    /* A store of the same value as its neighbour may have no line of its own. */
    if (element.index >= 0 && token_is(array, element.text))
        return clause_assigns(code_of(&store->site), &element) ||
               move_to_neighbour(&store->site, &element);
    const Executed *executed = array ? past_executed(past, store->site.moment) : NULL;
    if (!executed || executed->stored.end - executed->stored.start != (uint64_t)2 * store->size)
        return false;
    const bool is_upper = store->address > executed->stored.start;
    const long own = strtol(array[2].text, NULL, 0);
    NamePart other = last_part_of(array->text);
    /* Where the site's own element is the one in question, the neighbour lies on its other side. */
    other.index = is_upper ? own - 1 : own + 1;
    const bool may_be_own = other.index >= 0 && move_to_neighbour((Site[]){store->site}, &other);
    other.index = is_upper ? own + 1 : own - 1;
    Site moved = store->site;
    const bool may_be_other = other.index >= 0 && move_to_neighbour(&moved, &other);
    if (may_be_other)
        store->site = may_be_own ? site_with_line(&store->site, LINE_NEAR) : moved;
    return may_be_own || may_be_other;
}

/* As in `*p++ = a; *p++ = b;`, where nothing tells which statement a half of the store is from. */
static bool has_like_neighbour(Clause clause)
{
    if (clause.first == clause.end || clause_assigned_member(clause) ||
        !token_is(clause.end, ";") ||
        !(token_is(clause.first, "*") || token_is(clause.first + 1, "[")))
        return false;
    const Clause others[] = {clause_around(clause.first - 1), clause_around(clause.end + 1)};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        found |= others[i].first < others[i].end && token_is(others[i].first, clause.first->text) &&
                 token_is(others[i].first + 1, clause.first[1].text);
    return found;
}

static void check_store(Past *past, SliceStep *store, Phrase name)
{
    if (move_to_element(past, store))
        return;
    Site *site = &store->site;
    if (store->is_wide && has_like_neighbour(statement_of_row(site, site->row).clause)) {
        site->line = LINE_NEAR;
        return;
    }
    const Clause own = code_of(site);
    NamePart part = without_owner(last_part_of(name.text));
    const bool is_named = clause_assigns(own, &part);
    const bool may_store = is_named || !own.first || may_store_in_memory(site);
    const Token *member = clause_assigned_member(own);
    if (!is_named && may_store && !store->is_wide && !member)
        return;
    const Phrase stored = is_named ? name : name_of_access(past, *store);
    /* A store may also have no line of its own. Only its own name, in the same structure, shows
     * that. */
    if (!is_named && may_store && !store->is_wide &&
        (strstr(stored.text, member->text) ||
         !token_is(member - 2, last_part_of(stored.text).owner)))
        return;
    if (has_own_name(stored.text))
        part = without_owner(last_part_of((name = stored).text));
    if (!is_named && may_store && !has_own_name(name.text))
        return;
    /* Stores are joined only within one structure. */
    if (member && part.is_member && member[-2].kind == TOKEN_NAME)
        (void)snprintf(part.owner, sizeof part.owner, "%s", member[-2].text);
    if (move_near(past, site, assigns, &part) || is_named)
        return;
    const bool is_other = member && store->is_wide && !strstr(name.text, member->text);
    if ((is_other || !may_store) && !move_to_neighbour(site, &part))
        site->line = LINE_NEAR;
}

Site site_of_load(Past *past, SliceStep load, Phrase name)
{
    load.name = name;
    if (site_may_have_moved(&load.site))
        check_load(past, &load);
    return load.site;
}

Site site_of_store(Past *past, SliceStep store, Phrase name)
{
    if (site_may_have_moved(&store.site))
        check_store(past, &store, name);
    return store.site;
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

/* As in `next = p + 1`, where both variables share a register. */
static bool assigns_sum(Clause code)
{
    FOR_EACH_TOKEN (token, clause_value(code)) {
        if (token->kind == TOKEN_UNKNOWN ||
            (token_is_any(token, "+ -") && !token_is(token->parent, "[")))
            return true;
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
        !move_near(past, site, advances_variable_of, &own) && !assigns_sum(code))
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

bool site_may_take_address(const Site *site)
{
    const Statement statement = statement_of_row(site, site->row);
    if (!statement.token || !source_unit_is_c(statement.unit))
        return true;
    const Clause code = code_of(site);
    FOR_EACH_TOKEN (token, code) {
        Local local = statement_local(&statement, token);
        const int tag = local.declared ? tag_of_type(&local.entry.die) : 0;
        if (token_is(token, "&") || token->kind == TOKEN_UNKNOWN || strstr(token->text, "alloca") ||
            tag == DW_TAG_array_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type)
            return true;
    }
    return false;
}

/* The addresses of two variables may be computed from one register. */
static void check_taken_address(Past *past, Slice *slice)
{
    Site *site = &slice->taken;
    const Clause code = code_of(site);
    const Object variable = code.first && slice->steps && !slice->has_index
                                ? variable_at(past, arrlast(slice->steps).value, site->moment)
                                : (Object){0};
    if (!site_may_take_address(site) ||
        (variable.kind == OBJECT_LOCAL && source_unit_is_c(statement_of_row(site, 0).unit) &&
         !clause_find(code, variable.name.text)))
        site->line = LINE_UNKNOWN;
}

/* A load with no name was joined with its neighbour, as the store that it feeds was. */
static void check_copy(SliceStep *load, const Site *given)
{
    if (load->kind == STEP_LOAD && load->is_wide && !load->name.text[0] &&
        site_may_have_moved(&load->site) && sites_share_line(&load->site, given))
        load->site =
            site_on_statement(&load->site, (Statement[]){statement_of_row(&load[-1].site, 0)});
}

static bool may_convert(Clause clause)
{
    return clause_may_store(clause) || clause_has_any(clause, "& * [ ->");
}

/* The conversion of a result may have the line of the function's end. */
static void check_cut(Slice *slice)
{
    const SliceStep *last = slice->steps ? &arrlast(slice->steps) : NULL;
    if (!token_is(statement_of_row(&slice->site, 0).token, "}"))
        return doubt_unless(&slice->site, may_convert);
    const bool is_result = last && last->kind == STEP_RETURN && last->site.line == LINE_EXACT &&
                           last->site.chain.count == slice->site.chain.count;
    slice->site =
        is_result ? site_on_statement(&slice->site,
                                      (Statement[]){statement_of_row(&last->site, last->site.row)})
                  : site_with_line(&slice->site, LINE_UNKNOWN);
    if (is_result && !clause_has_any(code_of(&slice->site), "("))
        slice->site.line = LINE_NEAR;
}

static void check_step(Past *past, SliceStep *step)
{
    if (step->kind == STEP_LOAD)
        check_load(past, step);
    else if (step->kind == STEP_STORE && step->is_slot)
        check_store_to_local(past, &step->site, step - 1);
    else if (step->kind == STEP_STORE)
        check_store(past, step, step[-1].name);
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
        if (slicer->purpose != FOLLOW_POINTER && !step->is_slot &&
            (step->kind == STEP_ARGUMENT || step->kind == STEP_STORE))
            step->site = site_before_merging(past, &step->site);
        const Site given = step->site;
        if (!(is_described || step->kind == STEP_INDUCTION) || !site_may_have_moved(&given))
            continue;
        check_step(past, step);
        /* Without a name, nothing tells which statement a half of a joined load is for. */
        if (step->kind == STEP_LOAD && step->is_wide && !step->name.text[0] && !step->is_slot &&
            step->site.line == LINE_EXACT &&
            !sites_share_line(&step->site, step == slice->steps ? &slicer->start : &step[-1].site))
            step->site.line = LINE_NEAR;
        if (step->kind == STEP_STORE && step < &arrlast(slice->steps) &&
            step->site.line == LINE_EXACT)
            check_copy(step + 1, &given);
    }
    if (is_described && slice->addend && site_may_have_moved(&slice->addition))
        doubt_unless(&slice->addition, may_add_constant);
    if (slice->end == END_STACK && site_may_have_moved(&slice->taken))
        check_taken_address(past, slice);
    if (slice->end == END_TRUNCATED && site_may_have_moved(&slice->site))
        check_cut(slice);
    if (slicer->purpose == FOLLOW_BAD_VALUE)
        end_at_zero_argument(slicer);
    if (is_described && slice->end == END_CONSTANT && site_may_have_moved(&slice->site))
        check_line_of_constant(slicer);
    past->limit = limit;
}
