/*
 * The pointer that was freed and the one that was used afterwards have a common past. Where their
 * slices part, the block got a second owner.
 */
#include "core/debug/origin/causes/owners.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/unseen_steps.h"
#include "core/debug/origin/history/moved_code.h"
#include "core/debug/origin/slice/named_values.h"
#include "core/debug/origin/slice/source_text.h"
#include "core/debug/origin/source/actions.h"

enum {
    SPARE_BUDGET = 1 << 26,
    LONGEST_UPDATE = 32, /* instructions from a free to the stores that follow it up */
};

static bool is_in_own_frame(const SliceStep *access)
{
    const CallChain *chain = &access->site.chain;
    return access->is_slot || (chain->count > 1 && access->address >= chain->frames[0].sp &&
                               access->address < chain->frames[1].sp);
}

/* A store to a member, a global or through a pointer, and not to a function's own variable. */
static bool keeps_pointer(const SliceStep *step)
{
    return step->kind == STEP_STORE &&
           (!is_in_own_frame(step) || (step[-1].kind == STEP_LOAD && !is_in_own_frame(step - 1)));
}

static bool is_told(const Explanation *explanation, const Site *store)
{
    return explanation_mentions(explanation, phrase("stored at %s", site_line(store).text).text) ||
           explanation_mentions(explanation, phrase("stored by %s", site_place(store).text).text);
}

/* A function that only keeps what it is given did not choose the pointer. Its caller did. */
static Phrase phrase_keeper(Past *past, const Slice *slice, const SliceStep *store, Phrase name)
{
    const SliceStep *end = slice->steps + arrlenu(slice->steps);
    const SliceStep *source = store + 1;
    while (source < end && source->is_slot)
        source++;
    return site_place_and_callers((Site[]){site_of_store(past, *store, name)},
                                  source < end && source->kind == STEP_ARGUMENT);
}

static void describe_local_holder(Explanation *explanation, uint64_t freed, const Slice *stale)
{
    for (const SliceStep *load = stale->steps; load + 1 < stale->steps + arrlenu(stale->steps);
         load++) {
        const Site *store = &load[1].site;
        if (load->kind != STEP_LOAD || load[1].kind != STEP_STORE || store->moment > freed)
            continue;
        const Phrase holder = name_of_access(explanation->past, *load);
        char *line = site_source_line(store);
        const bool is_assigned = holder.text[0] && line_has(line, holder.text, MENTION_ASSIGNS);
        free(line);
        if (is_assigned && load->site.moment > freed && site_is_in_program(store) &&
            !explanation_mentions(explanation, site_line(store).text))
            explanation_add(explanation, store, "%s still pointed to it, as set in %s", holder.text,
                            site_place(store).text);
        return;
    }
}

/* The code that follows a free often mends the other members of the structure that held the block.
 */
static void describe_other_member(Explanation *explanation, const HeapCall *freed,
                                  const SliceStep *read, Phrase holder)
{
    Past *past = explanation->past;
    if (read->site.moment < freed->returned || !strpbrk(holder.text, ".>") ||
        strchr(holder.text, '\0')[-1] == ']')
        return;
    const Site release = heap_call_site(past, freed);
    const Object whole = object_at(past, read->address, freed->returned);
    for (uint64_t moment = freed->returned;
         moment < min_u64(freed->returned + LONGEST_UPDATE, read->site.moment); moment++) {
        const Executed *executed = past_executed(past, moment);
        if (!executed || executed->thread != freed->thread || executed->calls)
            return;
        const GuestAddr address = executed->stored.start;
        if (!executed->stored.end || !object_holds(&whole, address, 1) ||
            whole.kind == OBJECT_FRAME)
            continue;
        const SliceStep store = {STEP_STORE, site_at(past, moment, 0), address,
                                 .size = past_word_size(past),
                                 .is_wide = executed->stored.end - address > past_word_size(past)};
        const Phrase name = name_of_access(past, store);
        const Site site = site_of_store(past, store, name);
        /* An allocator's wrapper only keeps its own accounts. */
        if (name.text[0] && site_is_in_open_call(&site, &release) && site_is_in_program(&site) &&
            !is_named_as_heap_wrapper(site_function(&site).text) &&
            !explanation_mentions(explanation, site_line(&site).text))
            explanation_add(explanation, &site,
                            "just after that call to %s, %s had set %s at %s, but not %s",
                            freed->function->name, site_function(&site).text, name.text,
                            site_line(&site).text, holder.text);
        return;
    }
}

/* The place that still held a pointer to the block is the one that should have been changed. */
static void describe_holder(Explanation *explanation, const HeapCall *release, const Slice *stale)
{
    const uint64_t freed = release->entered;
    const SliceStep *store = stale->steps;
    const SliceStep *end = store + arrlenu(stale->steps);
    while (store < end && !(keeps_pointer(store) && store->site.moment < freed))
        store++;
    if (store == end)
        return describe_local_holder(explanation, freed, stale);
    const SliceStep *read = store[-1].kind == STEP_LOAD ? store - 1 : store;
    /* What an earlier block left in the same memory was not stored in the holder. */
    const Object container = object_at(explanation->past, read->address, read->site.moment);
    if (container.kind == OBJECT_BLOCK && !container.block.made.block &&
        container.block.made.entered > store->site.moment)
        return;
    const Phrase holder = name_of_access(explanation->past, *read);
    explanation->stale_read =
        (Location){true, read->address, read->size, read->site.thread, read->site.moment};
    const Site use = {stale->first_moment, .thread = stale->steps->site.thread};
    const Phrase line = site_line((Site[]){site_of_load(explanation->past, *read, holder)});
    /* An optimised load may have the line of a neighbour. */
    const Token *token =
        site_may_have_moved(&read->site) ? statement_of_row(&read->site, 0).token : NULL;
    const bool is_own_line = !token || clause_mentions(token_surroundings(token),
                                                       (NamePart[]){last_part_of(holder.text)});
    if (holder.text[0] && !is_told(explanation, &store->site))
        explanation_add(explanation, &store->site, "%s %s to it%s, as stored by %s%s", holder.text,
                        read->site.moment > freed ? "still pointed" : "had pointed",
                        !is_own_line || explanation_mentions(explanation, line.text)
                            ? ""
                            : phrase(" at %s", line.text).text,
                        phrase_keeper(explanation->past, stale, store, holder).text,
                        phrase_earlier(&store->site, &use).text);
    describe_other_member(explanation, release, read, holder);
}

static bool is_on_slice(const Slice *slice, const SliceStep *step)
{
    for (size_t i = 0; i < arrlenu(slice->steps); i++) {
        if (slice->steps[i].kind == step->kind && slice->steps[i].site.moment == step->site.moment)
            return true;
    }
    return false;
}

/* The first store that only this slice has, before the block was freed; or NULL. */
static const SliceStep *first_own_store(const Slice *slice, const Slice *other, uint64_t freed)
{
    const SliceStep *first = NULL;
    for (const SliceStep *step = slice->steps;
         step < slice->steps + arrlenu(slice->steps) &&
         !(step->kind == STEP_STORE && is_on_slice(other, step));
         step++) {
        if (keeps_pointer(step) && step->site.moment < freed)
            first = step;
    }
    return first;
}

/* The last assignment to a local variable before one of the steps, on a line that none names. */
static Assignment last_assignment(const Explanation *explanation, const Slice *pointer,
                                  size_t count)
{
    Assignment found = {0};
    for (size_t i = 0; i <= count && !found.site.thread; i++) {
        Assignment *assignments = unseen_assignments(explanation->past, pointer, i);
        const SliceStep *load = &pointer->steps[i];
        if (i + 1 < count && load->kind == STEP_LOAD && load[1].kind == STEP_STORE) {
            const Phrase name = name_of_access(explanation->past, *load);
            char *line = site_source_line(&load[1].site);
            if (name.text[0] && line_has(line, name.text, MENTION_ASSIGNS))
                arrput(assignments, ((Assignment){load[1].site, .variable = name}));
            free(line);
        }
        for (size_t j = arrlenu(assignments); j-- > 0;) {
            if (!assignments[j].callee.text[0] &&
                !explanation_mentions(explanation, site_line(&assignments[j].site).text))
                found = assignments[j];
        }
        arrfree(assignments);
    }
    return found;
}

/* The lines that picked a pointer, out of a structure or among variables, may have picked wrongly.
 */
static void describe_source(Explanation *explanation, const Slice *pointer, const char *subject)
{
    const SliceStep *load = pointer->steps;
    const SliceStep *end = load + arrlenu(pointer->steps);
    while (load < end && (load->kind != STEP_LOAD || is_in_own_frame(load)))
        load++;
    const Phrase name = load < end ? name_of_access(explanation->past, *load) : (Phrase){""};
    const Site read = load < end ? site_of_load(explanation->past, *load, name) : (Site){0};
    const bool is_read = load < end && site_is_in_program(&read) &&
                         (site_has_lines(&read) || !site_has_lines(&pointer->steps->site)) &&
                         !explanation_mentions(explanation, site_line(&read).text);
    const Assignment assigned =
        last_assignment(explanation, pointer, (size_t)(load - pointer->steps));
    const Phrase assignment =
        assigned.site.thread && !(is_read && sites_share_line(&assigned.site, &read))
            ? phrase("assigned to %s in %s", assigned.variable.text,
                     site_place(&assigned.site).text)
            : (Phrase){""};
    if (is_read)
        explanation_add(explanation, &read, "%s had been read%s%s in %s%s%s", subject,
                        name.text[0] ? " from " : "", name.text, site_place(&read).text,
                        assignment.text[0] ? ", and " : "", assignment.text);
    else if (assignment.text[0])
        explanation_add(explanation, &assigned.site, "%s had been %s", subject, assignment.text);
}

static void describe_copy(Explanation *explanation, uint64_t freed, const Slice *given,
                          const Slice *stale)
{
    Past *past = explanation->past;
    const SliceStep *one = first_own_store(given, stale, freed);
    const SliceStep *other = first_own_store(stale, given, freed);
    const SliceStep *copy = !one || (other && other->site.moment > one->site.moment) ? other : one;
    if (!copy ||
        (copy == other && copy->address == explanation->stale_read.place &&
         explanation_mentions(explanation, "pointed to it")) ||
        explanation_mentions(explanation, site_line(&copy->site).text))
        return;
    const Phrase name = copy->site.library_calls ? (Phrase){""} : name_of_access(past, *copy);
    const Phrase keeper =
        copy->site.library_calls
            ? phrase("%s at %s", site_actor(&copy->site).text, site_line(&copy->site).text)
            : phrase_keeper(explanation->past, copy == one ? given : stale, copy, name);
    explanation_add(explanation, &copy->site, "%s a copy of its pointer, stored%s%s by %s",
                    copy == one ? "the block had been freed through"
                                : "the block was then reached through",
                    name.text[0] ? " in " : "", name.text, keeper.text);
}

static void describe_second_owner(Explanation *explanation, const HeapCall *freed,
                                  const Slice *stale)
{
    Past *past = explanation->past;
    if (freed->allocates || stale->end != END_ALLOCATOR)
        return;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const Slice given =
        slice_from_location(past, heap_call_argument(past, freed, 'p'), FOLLOW_POINTER);
    past->budget = budget;
    if (given.end != END_ALLOCATOR || given.site.moment != stale->site.moment)
        return;
    describe_copy(explanation, freed->entered, &given, stale);
    describe_source(explanation, &given,
                    phrase("the pointer that %s was given at %s", freed->function->name,
                           site_line((Site[]){heap_call_site(past, freed)}).text)
                        .text);
}

void describe_stale_pointer(Explanation *explanation, const HeapCall *freed, const Slice *stale)
{
    describe_holder(explanation, freed, stale);
    describe_second_owner(explanation, freed, stale);
    describe_source(explanation, stale, "the stale pointer");
}

void describe_escape(Explanation *explanation, const Slice *pointer)
{
    const SliceStep *first = first_own_store(pointer, &(Slice){0}, UINT64_MAX);
    if (!first || first->site.library_calls || is_told(explanation, &first->site))
        return;
    const Phrase name = name_of_access(explanation->past, *first);
    explanation_add(explanation, &first->site, "that address was stored%s%s by %s",
                    name.text[0] ? " in " : "", name.text,
                    phrase_keeper(explanation->past, pointer, first, name).text);
}
