/*
 * Looks for a test of the very null that was used, before its use and before each store that passed
 * it on. Such a test is often the wrong way round.
 */
#include "core/debug/origin/causes/null_checks.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/dropped_blocks.h"
#include "core/debug/origin/causes/folded_nulls.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/causes/neighbours.h"
#include "core/debug/origin/causes/skipped_stores.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/slice/conditions.h"
#include "core/debug/origin/slice/guards.h"
#include "core/debug/origin/slice/source_text.h"

enum {
    MOST_TESTS = 24, /* before one use or store */
    MOST_STORES = 3,
    MOST_HAND_OVERS = 6,
    MOST_NESTED_TESTS = 2,
    LONGEST_CHOICE = 32, /* instructions from a test to a constant that it has made known */
    LONGEST_TEST = 12,   /* instructions */
    SPARE_BUDGET = 1 << 26,
};

static void describe_test_of_null(Explanation *explanation, uint64_t test, const TestedValue *null)
{
    Past *past = explanation->past;
    const Site site = site_of_test(past, test);
    if (!null->other) {
        explanation_add(explanation, &site, "it was used although a test in %s had found it null",
                        site_place(&site).text);
        return;
    }
    const bool is_pointer = past_is_pointer(past, null->other);
    explanation_add(explanation, &site, "a test in %s had compared it only with %s",
                    site_place(&site).text, phrase_value(past, null->other, false).text);
    TestedValue *values = tested_values(past, test, false);
    for (size_t i = 0; i < arrlenu(values); i++) {
        if (values[i].value == null->other && !describe_if_misused(explanation, &values[i].slice) &&
            is_pointer)
            describe_slice_briefly(explanation, &values[i].slice);
    }
    arrfree(values);
}

/* False unless the test at `moment` took the slice's own null. */
static bool find_tested_null(Past *past, uint64_t moment, const Slice *slice, TestedValue *null)
{
    TestedValue *zeroes = tested_values(past, moment, true);
    /* Two pointers that are compared with each other are not being checked. */
    const bool is_pair =
        arrlenu(zeroes) == 2 && zeroes[0].slice.first_moment == zeroes[1].slice.first_moment;
    bool is_found = false;
    for (size_t i = 0; !is_pair && i < arrlenu(zeroes) && !is_found; i++) {
        is_found = joins_slice(&zeroes[i].slice, slice);
        *null = zeroes[i];
    }
    arrfree(zeroes);
    return is_found;
}

/* Where the program itself passed or stored the value at this step. */
static bool find_hand_over(Past *past, const SliceStep *step, Site *site)
{
    if (step->kind == STEP_ARGUMENT) {
        const Site caller = site_outward(&step->site, step->calls);
        return step->calls >= step->site.library_calls && find_own_site(past, &caller, site);
    }
    *site = step->site;
    return step->kind == STEP_STORE && site_is_in_program(site) &&
           (!step->is_slot || (step[-1].name.text[0] && !step[-1].is_parameter));
}

/* A test that found the null, and for that reason ran the instruction at `moment`. */
static bool find_choosing_test(Past *past, const Slice *slice, uint64_t moment, uint64_t *test)
{
    *test = moment;
    for (unsigned i = 0; i < MOST_NESTED_TESTS; i++) {
        TestedValue null;
        if ((i || !is_conditional_at(past, moment)) &&
            !find_deciding_branch(past, *test, TARGET_ORDINARY, test))
            break;
        if (slice->site.thread && *test <= slice->site.moment)
            break;
        if (find_tested_null(past, *test, slice, &null) && !null.other)
            return true;
    }
    return false;
}

/* Such a test tells more than a later one that the null has merely passed. */
static bool describe_choosing_test(Explanation *explanation, const Slice *slice, uint64_t use)
{
    Past *past = explanation->past;
    uint64_t test;
    if (!slice->steps)
        return false;
    if (find_choosing_test(past, slice, use, &test)) {
        describe_test_of_null(explanation, test, &(TestedValue){.other = 0});
        return true;
    }
    unsigned tried = 0;
    for (size_t i = 0; i < arrlenu(slice->steps) && tried < MOST_HAND_OVERS; i++) {
        Site handed;
        if (!find_hand_over(past, &slice->steps[i], &handed))
            continue;
        tried++;
        if (!find_choosing_test(past, slice, handed.moment, &test))
            continue;
        const Site site = site_of_test(past, test);
        explanation_add(explanation, &site,
                        "it was %s at %s although a test in %s had found it null",
                        slice->steps[i].kind == STEP_STORE ? "stored" : "passed on",
                        site_line(&handed).text, site_place(&site).text);
        return true;
    }
    return false;
}

/* Goes back from a moment through the calls that were open then. */
static bool describe_check_before(Explanation *explanation, const Slice *slice, uint64_t moment)
{
    Past *past = explanation->past;
    const uint64_t made = slice->site.thread ? slice->site.moment : 0;
    CallWalk walk;
    if (!slice->steps || !call_walk_begin(past, moment, &walk))
        return false;
    walk.enters_callers = true;
    GuestAddr *tried = NULL;
    bool is_described = false;
    for (const Executed *executed; !is_described && arrlenu(tried) < MOST_TESTS &&
                                   (executed = call_walk_back(past, &walk)) &&
                                   walk.moment > made;) {
        if (!executed->tests || is_among(tried, executed->pc))
            continue;
        arrput(tried, executed->pc);
        TestedValue null;
        is_described =
            is_test_at(past, walk.moment) && find_tested_null(past, walk.moment, slice, &null);
        if (is_described)
            describe_test_of_null(explanation, walk.moment, &null);
    }
    arrfree(tried);
    return is_described;
}

/* A value is often stored first, and tested next. */
static uint64_t moment_after_store(Past *past, uint64_t store, uint64_t use)
{
    const Executed *executed = past_executed(past, store);
    const Executed first = executed ? *executed : (Executed){0};
    uint64_t moment = store;
    while (moment < min_u64(use, store + LONGEST_TEST) &&
           (executed = past_executed(past, moment + 1)) && executed->thread == first.thread &&
           executed->depth.calls == first.depth.calls)
        moment++;
    return moment;
}

static bool describe_check(Explanation *explanation, const Slice *slice, uint64_t use)
{
    if (describe_choosing_test(explanation, slice, use) ||
        describe_check_before(explanation, slice, use))
        return true;
    unsigned stores = 0;
    for (size_t i = 0; i < arrlenu(slice->steps) && stores < MOST_STORES; i++) {
        const SliceStep *step = &slice->steps[i];
        if (step->kind != STEP_STORE || step->is_slot || step->site.library_calls)
            continue;
        stores++;
        if (describe_check_before(explanation, slice,
                                  moment_after_store(explanation->past, step->site.moment, use)))
            return true;
    }
    return false;
}

static bool may_share_name(const Site *test, const Site *use)
{
    const Clause tested = statement_of_row(test, test->row).clause;
    const Clause used = statement_of_row(use, use->row).clause;
    FOR_EACH_TOKEN (token, used) {
        if (token_is_variable(token) && clause_find(tested, token->text))
            return true;
    }
    return !tested.first || !used.first;
}

void describe_preceding_test(Explanation *explanation, uint64_t moment)
{
    uint64_t branch;
    if (!find_preceding_branch(explanation->past, moment, &branch) ||
        !branch_tested(explanation->past, branch, 0))
        return;
    const Site test = site_at(explanation->past, branch, 0);
    if (!explanation_mentions(explanation, site_line(&test).text) &&
        may_share_name(&test, (Site[]){site_at(explanation->past, moment, 0)}))
        explanation_add(explanation, &test,
                        "just before its use, a test in %s had looked at a zero",
                        site_place(&test).text);
}

void describe_guard(Explanation *explanation, const Guard *guard, const char *what)
{
    if (!explanation_mentions(explanation, site_line(&guard->site).text))
        explanation_add(explanation, &guard->site, "%s was decided by a test in %s", what,
                        site_place(&guard->site).text);
}

/* The null may have been read from the wrong place, by a function that returned it or by a loop. */
static void describe_guard_of_read(Explanation *explanation, const Slice *slice, bool in_loops)
{
    const SliceStep *end = slice->steps + arrlenu(slice->steps);
    const SliceStep *load = slice->steps;
    bool is_returned = false;
    for (; load < end && (load->kind != STEP_LOAD || load->is_slot); load++)
        is_returned = load->kind == STEP_RETURN || (is_returned && load->kind != STEP_ARGUMENT);
    if (load == end || !site_is_in_program(&load->site))
        return;
    Guard guard = {.has_branch = false};
    if (is_returned
            ? find_guard(explanation->past, &load->site, &guard)
            : in_loops && find_loop_in_source(explanation->past, &load->site, &guard.site) &&
                  uses_loop_counter(&load->site))
        describe_guard(explanation, &guard,
                       phrase("the read at %s", site_line(&load->site).text).text);
}

/* `use` is in the program's own code. */
static bool describe_guard_of_use(Explanation *explanation, const Slice *slice, const Site *use)
{
    Guard guard;
    const bool has_guard =
        find_guard(explanation->past, use, &guard) &&
        (!guard.has_branch || !slice->site.thread || guard.site.moment > slice->site.moment);
    if (has_guard)
        describe_guard(explanation, &guard, "its use");
    else
        describe_preceding_test(explanation, use->moment);
    return has_guard;
}

bool describe_folded_guard(Explanation *explanation, const Site *use)
{
    Guard guard;
    if (!site_is_in_program(use) || !find_guard(explanation->past, use, &guard) || guard.has_branch)
        return false;
    describe_guard(explanation, &guard, "its use");
    return true;
}

/* The test that chose the constant that is made at `moment`, if it has just found a zero. */
static void describe_test_of_zero(Explanation *explanation, uint64_t moment)
{
    Past *past = explanation->past;
    uint64_t test = moment;
    if ((!is_conditional_at(past, moment) &&
         !find_deciding_branch(past, moment, TARGET_ORDINARY, &test)) ||
        moment - test > LONGEST_CHOICE || !branch_tested(past, test, 0))
        return;
    const Site site = site_of_test(past, test);
    if (!explanation_mentions(explanation, site_line(&site).text))
        explanation_add(explanation, &site, "it was chosen because a test in %s had found a zero",
                        site_place(&site).text);
}

static void describe_folding_test(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    Site handed;
    if (!slice->steps || !find_hand_over(past, &arrlast(slice->steps), &handed))
        return;
    char *line = site_source_line(&handed);
    const bool is_folded = line && (slice->value || !line_has_zero(line));
    free(line);
    if (!is_folded)
        return;
    const Phrase what = phrase("its use at %s", site_line(&handed).text);
    if (slice->value || sites_share_line(&slice->site, &handed))
        describe_test_of_zero(explanation, slice->site.moment);
    Guard guard;
    if (!slice->value && find_guard(past, &handed, &guard) && !guard.has_branch)
        describe_guard(explanation, &guard, what.text);
}

void describe_test_behind_constant(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    describe_folding_test(explanation, slice);
    past->budget = budget;
}

/* For an element that still has the zero which it was given, perhaps with its whole array. */
static bool describe_gap_in_array(Explanation *explanation, const Slice *slice,
                                  const SliceStep *load)
{
    const SliceStep *store = load < &arrlast(slice->steps) ? load + 1 : NULL;
    const bool is_cleared = store && store->kind == STEP_STORE &&
                            (store->site.library_calls ||
                             (store == &arrlast(slice->steps) && slice->end == END_CONSTANT));
    return load->name.text[0] && (!store || is_cleared) &&
           describe_filling_of_neighbours(explanation, load, store ? store->site.moment : 0);
}

static bool describe_missing_store(Explanation *explanation, const Slice *slice, uint64_t use)
{
    const SliceStep *end = slice->steps + arrlenu(slice->steps);
    const SliceStep *load = slice->steps;
    while (load < end && (load->kind != STEP_LOAD || load->is_slot))
        load++;
    if (load < end)
        return describe_skipped_store(explanation, slice, load, use) ||
               describe_kept_default(explanation, slice) ||
               describe_gap_in_array(explanation, slice, load) ||
               describe_dropped_block(explanation, &load->site, true);
    if (explanation->has_outer_test)
        return false;
    /* A variable that still has its first null may have been meant to take a new block. */
    const SliceStep *read =
        arrlenu(slice->steps) > 1 && end[-1].kind == STEP_STORE ? end - 2 : NULL;
    return describe_skipped_assignment(explanation, slice) ||
           (read && describe_dropped_block(explanation, &read->site, false));
}

void describe_test_before_null_use(Explanation *explanation, const Slice *slice, const Site *use)
{
    Past *past = explanation->past;
    const bool is_missing =
        !explanation->has_failure && (describe_missing_store(explanation, slice, use->moment) ||
                                      describe_assignment_in_condition(explanation, use->moment));
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const bool wants_guard = !is_missing && !explanation->has_failure;
    Site own;
    const bool has_test = find_own_site(past, use, &own) &&
                          (describe_check(explanation, slice, own.moment) ||
                           (wants_guard && describe_guard_of_use(explanation, slice, &own)));
    if (wants_guard)
        describe_guard_of_read(explanation, slice, !has_test);
    past->budget = budget;
}
