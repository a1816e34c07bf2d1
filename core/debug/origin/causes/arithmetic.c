/* Picks from a number's slice the lines that changed it, and passes over those that copied it. */
#include "core/debug/origin/causes/arithmetic.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/folded_nulls.h"
#include "core/debug/origin/causes/unseen_steps.h"
#include "core/debug/origin/history/moved_code.h"
#include "core/debug/origin/slice/guards.h"
#include "core/debug/origin/slice/source_text.h"
#include "core/debug/origin/source/actions.h"
#include "core/program/symbols/module.h"

#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

enum {
    SPARE_BUDGET = 1 << 26,
    MOST_SCOPES = 64,
    MOST_UNSEEN = 8,    /* steps, between which the source is read */
    LONGEST_GUARD = 16, /* instructions from a test to the call that it guards */
};

static bool is_assignment(const SliceStep *step)
{
    return step->kind == STEP_STORE &&
           (!step->is_slot || (step[-1].name.text[0] && !step[-1].is_parameter));
}

/* Whether the step made a new number, kept one in a member, or stored a constant or a library's
 * result. */
static bool changes_number(const Slice *slice, const SliceStep *step)
{
    if (step->kind == STEP_COMPUTE || step->kind == STEP_INDUCTION ||
        (step->kind == STEP_STORE && !step->is_slot && step < &arrlast(slice->steps)))
        return true;
    return is_assignment(step) &&
           (step < &arrlast(slice->steps)
                ? step[1].value != step->value ||
                      (step[1].kind == STEP_RETURN && step[1].site.library_calls)
                : slice->end == END_CONSTANT && !is_counted(slice));
}

static bool is_new_line(const Explanation *explanation, const Site *site)
{
    return site_is_in_program(site) && site->backtrace.frames[site->row].place.line &&
           !explanation_mentions(explanation, site_line(site).text);
}

static void add_change(const Explanation *explanation, Site **changes, const Site *site)
{
    bool is_new = is_new_line(explanation, site);
    for (size_t i = 0; is_new && i < arrlenu(*changes); i++)
        is_new = !sites_share_line(&(*changes)[i], site);
    if (is_new)
        arrput(*changes, *site);
}

/* Up to about so many of the latest, on lines that no step names; an stb_ds array. */
static Site *last_changes(const Explanation *explanation, const Slice *slice, size_t most)
{
    Site *changes = NULL;
    for (size_t i = 0; i <= arrlenu(slice->steps) && arrlenu(changes) < most; i++) {
        const SliceStep *step = i < arrlenu(slice->steps) ? &slice->steps[i] : NULL;
        /* Optimised code may have no store on the line that worked the number out. */
        Assignment *unseen =
            i < MOST_UNSEEN ? unseen_assignments(explanation->past, slice, i) : NULL;
        for (size_t j = 0; j < arrlenu(unseen); j++) {
            if (!unseen[j].is_copy)
                add_change(explanation, &changes, &unseen[j].site);
        }
        arrfree(unseen);
        if (slice->addend && (!step || slice->addition.moment > step->site.moment))
            add_change(explanation, &changes, &slice->addition);
        if (step && changes_number(slice, step))
            add_change(explanation, &changes, &step->site);
    }
    return changes;
}

/* The variable of that size which the line names, as "`size`, declared at image.c:9"; or empty. */
static Phrase phrase_narrow_variable(const Site *site, unsigned size)
{
    Dwarf_Die scopes[MOST_SCOPES];
    char *line = site_source_line(site);
    Phrase text = {""};
    for (size_t i = scopes_at(site->symbols, site->chain.frames[0].pc, scopes, MOST_SCOPES);
         i-- > 0 && !text.text[0];) {
        FOR_EACH_CHILD (die, &scopes[i]) {
            Dwarf_Attribute attribute;
            Dwarf_Die type;
            Dwarf_Word bytes;
            int declared;
            const char *name = dwarf_diename(&die);
            if (name && line_has(line, name, MENTION_ASSIGNS) &&
                dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &type) &&
                dwarf_aggregate_size(&type, &bytes) == 0 && bytes == size &&
                dwarf_decl_line(&die, &declared) == 0)
                text = phrase(" for %s, which is declared at %s", name,
                              site_line((Site[]){site_on_line(site, declared)}).text);
        }
    }
    free(line);
    return text;
}

bool describe_narrowing(Explanation *explanation, const Slice *slice, const char *subject)
{
    const Narrowing *cut = &slice->narrowing;
    /* A number is also cut on purpose, by a mask or a cast. */
    Phrase variable = cut->size ? phrase_narrow_variable(&cut->site, cut->size) : (Phrase){""};
    const Site *site = &cut->site;
    /* Optimised code may cut it only where the variable is used. */
    for (size_t i = 0; cut->size && !variable.text[0] && i < arrlenu(slice->steps); i++) {
        if (slice->steps[i].site.moment >= cut->site.moment)
            continue;
        site = &slice->steps[i].site;
        if (slice->steps[i].kind == STEP_COMPUTE)
            variable = phrase_narrow_variable(site, cut->size);
        break;
    }
    if (variable.text[0])
        explanation_add(explanation, site, "%s came from %" PRId64 ", which %s cut to %u bits%s",
                        subject, cut->whole, site_place(site).text, 8 * cut->size, variable.text);
    return variable.text[0];
}

static bool has_alternative(const Site *site)
{
    const Token *keyword = enclosing_keyword(site, "if for while");
    return token_is(keyword, "if") && token_has_else(keyword);
}

/* A size that never varies was chosen only by the test that preferred this call to another. */
static void describe_choice_of_size(Explanation *explanation, const HeapCall *made)
{
    Past *past = explanation->past;
    const Site call = heap_call_site(past, made);
    Site own;
    Guard guard;
    if (find_own_site(past, &call, &own) && has_alternative(&own) &&
        find_guard(past, &own, &guard) && own.moment - guard.site.moment <= LONGEST_GUARD &&
        !is_named_as_heap_wrapper(site_function(&own).text) &&
        !explanation_mentions(explanation, site_line(&guard.site).text))
        explanation_add(explanation, &guard.site, "that call was chosen by a test in %s",
                        site_place(&guard.site).text);
}

void describe_size_of_block(Explanation *explanation, const HeapCall *made)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const Slice slice =
        slice_from_location(past, heap_call_argument(past, made, 's'), FOLLOW_NUMBER);
    if (slice.end == END_CONSTANT && arrlenu(slice.steps) <= 1 && !slice.is_computed)
        describe_choice_of_size(explanation, made);
    past->budget = budget;
    if ((!made->size && describe_assignment_in_condition(explanation, made->entered)) ||
        describe_narrowing(explanation, &slice, "its size"))
        return;
    /* The compiler may take a size of zero from any null that it has at hand. */
    Site *changes =
        made->size || slice.is_computed || !slice.steps || !site_may_have_moved(&slice.site)
            ? last_changes(explanation, &slice, 2)
            : NULL;
    if (changes)
        explanation_add(explanation, changes, "its size came from a value that was set in %s%s%s",
                        site_place(changes).text,
                        arrlenu(changes) > 1 ? ", and before that in " : "",
                        arrlenu(changes) > 1 ? site_place(&changes[1]).text : "");
    arrfree(changes);
}

/* Whether the first's statement assigns to a name that the second's has, where there is source. */
static bool changes_part_of(const Site *change, const Site *use)
{
    const Statement changing = statement_of_row(change, change->row);
    const Statement using = statement_of_row(use, use->row);
    bool changes = !changing.token || !using.token;
    const Clause code = changes ? (Clause){0} : token_surroundings(changing.token);
    FOR_EACH_TOKEN (token, using.clause)
        changes |= token->kind == TOKEN_NAME &&
                   clause_assigns(code, (NamePart[]){last_part_of(token->text)});
    return changes;
}

void describe_index_of_read(Explanation *explanation, const SliceStep *load)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const Slice index = index_of_access(past, load);
    past->budget = budget;
    Site *last = last_changes(explanation, &index, 1);
    if (last && !load->site.library_calls && changes_part_of(last, &load->site) &&
        strcmp(site_function(last).text, site_function(&load->site).text) == 0)
        explanation_add(explanation, last, "the index of the read at %s was last changed in %s",
                        site_line(&load->site).text, site_place(last).text);
    arrfree(last);
}
