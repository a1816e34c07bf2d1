/*
 * Looks for a test of the very null that was used, before its use and before each store that passed
 * it on. Such a test is often the wrong way round.
 */
#include "core/debug/origin/causes/null_checks.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/dropped_blocks.h"
#include "core/debug/origin/causes/folded_nulls.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/causes/skipped_stores.h"
#include "core/debug/origin/slice/conditions.h"

enum {
    MOST_TESTS = 24, /* before one use or store */
    MOST_STORES = 3,
    LONGEST_TEST = 12, /* instructions */
    SPARE_BUDGET = 1 << 26,
};

static void describe_test_of_null(Explanation *explanation, uint64_t test, const TestedValue *null)
{
    Past *past = explanation->past;
    const Site site = site_at(past, test, 0);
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
        if (!is_test_at(past, walk.moment))
            continue;
        TestedValue *zeroes = tested_values(past, walk.moment, true);
        /* Two pointers that are compared with each other are not being checked. */
        const bool is_pair =
            arrlenu(zeroes) == 2 && zeroes[0].slice.first_moment == zeroes[1].slice.first_moment;
        for (size_t i = 0; !is_pair && i < arrlenu(zeroes) && !is_described; i++) {
            is_described = joins_slice(&zeroes[i].slice, slice);
            if (is_described)
                describe_test_of_null(explanation, walk.moment, &zeroes[i]);
        }
        arrfree(zeroes);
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
    if (describe_check_before(explanation, slice, use))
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

void describe_preceding_test(Explanation *explanation, uint64_t moment)
{
    uint64_t branch;
    const DataNode *tested = find_preceding_branch(explanation->past, moment, &branch)
                                 ? go_to_comparison(explanation->past, branch)
                                 : NULL;
    while (tested && tested->a && tested->op != DATA_LOAD)
        tested = tested->a;
    if (!tested || !tested->is_known || tested->value)
        return;
    const Site test = site_at(explanation->past, branch, 0);
    if (!explanation_mentions(explanation, site_line(&test).text))
        explanation_add(explanation, &test,
                        "just before its use, a test in %s had looked at a zero",
                        site_place(&test).text);
}

/* `use` is a moment in the program's own code. */
static void describe_guard(Explanation *explanation, const Slice *slice, uint64_t use)
{
    Past *past = explanation->past;
    uint64_t test;
    if (!find_deciding_branch(past, use, TARGET_ORDINARY, &test) ||
        (slice->site.thread && test <= slice->site.moment))
        return describe_preceding_test(explanation, use);
    const Site site = site_at(past, test, 0);
    if (!explanation_mentions(explanation, site_line(&site).text))
        explanation_add(explanation, &site, "its use was decided by a test in %s",
                        site_place(&site).text);
}

static bool describe_missing_store(Explanation *explanation, const Slice *slice, uint64_t use)
{
    const SliceStep *end = slice->steps + arrlenu(slice->steps);
    const SliceStep *load = slice->steps;
    while (load < end && (load->kind != STEP_LOAD || load->is_slot))
        load++;
    if (load < end)
        return describe_skipped_store(explanation, slice, load, use) ||
               describe_dropped_block(explanation, &load->site, true);
    return !explanation->has_outer_test && describe_skipped_assignment(explanation, slice);
}

void describe_test_before_null_use(Explanation *explanation, const Slice *slice, const Site *use)
{
    Past *past = explanation->past;
    const bool is_missing =
        !explanation->has_failure && (describe_missing_store(explanation, slice, use->moment) ||
                                      describe_assignment_in_condition(explanation, use->moment));
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    uint64_t moment = use->moment;
    if ((!use->library_calls || find_call(past, moment, use->library_calls - 1, 0, &moment)) &&
        !describe_check(explanation, slice, moment) && !is_missing && !explanation->has_failure)
        describe_guard(explanation, slice, moment);
    past->budget = budget;
}
