/*
 * A value that should have been replaced depends on the branch that avoided replacing it, though no
 * data flows from there. This is known as potential dependence.
 */
#include "core/debug/origin/causes/skipped_stores.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/slice/conditions.h"
#include "core/debug/origin/slice/source_text.h"
#include "core/debug/origin/slice/unused.h"
#include "core/debug/origin/source/actions.h"

#include <string.h>

enum {
    SPARE_BUDGET = 1 << 24,
};

/* The moment at which what the load read had been written, or 0. */
static uint64_t written_at(const Slice *slice, const SliceStep *load)
{
    return slice->steps && load < &arrlast(slice->steps) && load[1].kind == STEP_STORE
               ? load[1].site.moment
               : 0;
}

/* The load of the slot in which the slice's constant was first kept, or NULL. */
static const SliceStep *load_of_constant(const Slice *slice)
{
    const size_t count = arrlenu(slice->steps);
    const SliceStep *load = count >= 2 ? &slice->steps[count - 2] : NULL;
    return load && load->is_slot && load[1].kind == STEP_STORE && load[1].is_slot ? load : NULL;
}

bool find_skipped_assignment(Past *past, const Slice *slice, SkippedStore *skipped)
{
    if ((slice->end != END_CONSTANT && slice->end != END_UNSET) || slice->site.library_calls)
        return false;
    const SliceStep *load = load_of_constant(slice);
    return (load && find_skipped_store(past, written_at(slice, load), load->site.moment,
                                       load->site.moment, skipped)) ||
           find_skipped_write(past, slice->site.moment, slice->read, skipped);
}

/* Says in one step where a value that the test took was last set, unless it was itself bad. */
static void describe_source_of_test(Explanation *explanation, const Site *test)
{
    TestedValue *values = tested_values(explanation->past, test->moment, false);
    if (!values)
        return;
    const Slice slice = values[0].slice;
    arrfree(values);
    Explanation trial = explanation_fork(explanation);
    trial.is_about_test = true;
    explanation_add(&trial, test, "that test took a value that was itself bad:");
    const Site *set = site_of_assignment(&slice);
    const bool is_direct =
        arrlenu(slice.steps) > 1 && set == &slice.steps[1].site && slice.steps[0].name.text[0];
    if (describe_if_misused(&trial, &slice))
        *explanation = trial;
    else if (set && !explanation_mentions(explanation, site_line(set).text))
        explanation_add(explanation, set, "that test took %s, which %s in %s",
                        is_direct ? slice.steps[0].name.text : "a value",
                        is_direct ? "was last set" : "came from one that was set",
                        site_place(set).text);
}

static void describe_skip(Explanation *explanation, const SkippedStore *skipped, const char *what)
{
    Past *past = explanation->past;
    const Site test = site_at(past, skipped->branch, 0);
    const BacktraceFrame store = {skipped->store,
                                  .place = statement_of_code(test.symbols, skipped->store).place};
    explanation_add(explanation, &test, "by a test at %s, %s had skipped %s at %s",
                    site_line(&test).text, site_function(&test).text, what,
                    phrase_line(&store).text);
    describe_source_of_test(explanation, &test);
}

bool describe_skipped_assignment(Explanation *explanation, const Slice *slice)
{
    SkippedStore skipped;
    if (!find_skipped_assignment(explanation->past, slice, &skipped))
        return false;
    /* Another variable, or the function's own end, may write the same register. */
    char *line = source_line_at(explanation->past->machine->symbols, skipped.store);
    const bool assigns =
        !line || (slice->end == END_UNSET ? line_has(line, slice->unset.name.text, MENTION_ASSIGNS)
                                          : strchr(line, '=') != NULL);
    free(line);
    if (!assigns)
        return false;
    describe_skip(explanation, &skipped,
                  slice->end == END_UNSET ? "an assignment to it" : "the code that replaces it");
    return true;
}

bool find_kept_default(Past *past, const Slice *slice, SkippedStore *skipped)
{
    const SliceStep *store = arrlenu(slice->steps) >= 2 ? &arrlast(slice->steps) : NULL;
    uint64_t call;
    uint64_t returned;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const bool is_found = store && slice->end == END_CONSTANT && store->kind == STEP_STORE &&
                          !store->is_slot && site_is_in_program(&store->site) &&
                          !site_is_in_open_call(&store->site, &store[-1].site) &&
                          find_call(past, store->site.moment, 0, 0, &call) &&
                          find_return(past, call, &returned) && returned <= store[-1].site.moment &&
                          find_skipped_replacement(past, store->site.moment, returned - 1, skipped);
    past->budget = budget;
    return is_found;
}

bool describe_kept_default(Explanation *explanation, const Slice *slice)
{
    SkippedStore skipped;
    if (!find_kept_default(explanation->past, slice, &skipped))
        return false;
    describe_skip(explanation, &skipped, "the code that replaces it");
    return true;
}

/* Code may make an address anew for each access, so such stores are known by their statements. */
static bool is_store_by_name(void *context, GuestAddr pc)
{
    const SliceStep *load = context;
    SourcePlace place;
    symbols_locate(load->site.symbols, pc, &place, 1);
    char *member =
        clause_text(assigned_member(statement_at(load->site.symbols, pc, &place).clause));
    char *line = source_line_at(load->site.symbols, pc);
    const bool assigns =
        strcmp(member, load->name.text) == 0 || line_has(line, load->name.text, MENTION_ASSIGNS);
    free(line);
    free(member);
    return assigns;
}

static bool find_skipped_store_by_name(Past *past, uint64_t since, const SliceStep *load,
                                       SkippedStore *skipped)
{
    const Object global = variable_at(past, load->address, load->site.moment);
    /* Optimised code may have been given the name of another pointer to the same member. */
    const bool is_member = strpbrk(load->name.text, ".>") &&
                           clause_mentions(statement_of_row(&load->site, load->site.row).clause,
                                           (NamePart[]){last_part_of(load->name.text)});
    return ((global.kind == OBJECT_GLOBAL && global.is_scalar) || is_member) &&
           find_skipped_store_with(past, since, load->site.moment, is_store_by_name, (void *)load,
                                   skipped);
}

/* Optimised code uses one slot for several variables, and one base for several globals. */
static bool source_has_skipped_store(const SliceStep *load, GuestAddr pc)
{
    const Statement store = statement_of_code(load->site.symbols, pc);
    const Statement read = statement_of_row(&load->site, load->site.row);
    if (!store.token || !read.token)
        return true;
    const Clause code = token_surroundings(store.token);
    NamePart part = last_part_of(load->name.text);
    part.owner[0] = '\0';
    const bool is_inlined = load->site.backtrace.frames[load->site.row].place.inlined;
    if ((load->is_slot || is_inlined) &&
        clause_holds(token_function_body(read.token), store.token) && store.token > read.token)
        return false;
    /* An update would not have replaced the value. */
    if (clause_has_any(code, "+= -= ++ --") && !clause_has_any(code, "="))
        return false;
    return load->name.text[0] ? clause_mentions(code, &part) || clause_has_any(code, "*")
                              : !load->is_slot;
}

static bool find_store_before(Past *past, const Slice *slice, const SliceStep *load, uint64_t use,
                              SkippedStore *skipped)
{
    const bool may_load_early =
        !load->is_slot && load->site.chain.count &&
        !is_unoptimised_at(load->site.symbols, load->site.chain.frames[0].pc);
    return !load->site.library_calls &&
           (find_skipped_store(past, written_at(slice, load), load->site.moment,
                               may_load_early ? use : load->site.moment, skipped) ||
            find_skipped_store_by_name(past, written_at(slice, load), load, skipped)) &&
           source_has_skipped_store(load, skipped->store);
}

static void describe_skip_of(Explanation *explanation, const SkippedStore *skipped,
                             const SliceStep *load)
{
    describe_skip(explanation, skipped,
                  phrase("the store to %s", phrase_read_place(load).text).text);
}

bool describe_skipped_store(Explanation *explanation, const Slice *slice, const SliceStep *load,
                            uint64_t use)
{
    SkippedStore skipped;
    const bool is_found = find_store_before(explanation->past, slice, load, use, &skipped);
    if (is_found)
        describe_skip_of(explanation, &skipped, load);
    return is_found;
}

void describe_skipped_growth(Explanation *explanation, const SliceStep *load)
{
    Past *past = explanation->past;
    SkippedStore skipped;
    if (!find_store_before(past, &(Slice){0}, load, load->site.moment, &skipped))
        return;
    const Site test = site_at(past, skipped.branch, 0);
    const Statement store = statement_of_code(load->site.symbols, skipped.store);
    const Token *keyword = statement_is_known(&store) ? token_controller(store.token) : NULL;
    /* Either branch of an `if` with an `else` may have set the pointer. */
    if (token_is(keyword, "if") && !token_has_else(keyword) &&
        statement_of_row(&test, test.row).clause.first == keyword)
        describe_skip_of(explanation, &skipped, load);
}
