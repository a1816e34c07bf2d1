/* Finds the comparison behind a test, and makes a slice of each of its sides. */
#include "core/debug/origin/slice/conditions.h"

#include "core/base/containers.h"
#include "core/base/reader.h"
#include "core/debug/origin/history/branches.h"

#include <string.h>

typedef const DataNode *ComparisonFinder(Past *past, uint64_t moment);

enum {
    LONGEST_JOIN = 4, /* instructions from setting the result of `a || b` to testing it */
    MOST_TESTS = 6,
    MOST_INSTRUCTIONS = 256,
};

/* Finds the conditional move, or else the branch just before, that made a tested value 0 or 1. */
static bool find_choice_of_truth(Past *past, const Slice *slice, uint64_t *choice)
{
    *choice = slice->site.moment;
    return !slice->steps && slice->end == END_CONSTANT && slice->value <= 1 &&
           *choice < slice->first_moment &&
           (is_conditional_at(past, *choice) || (slice->first_moment - *choice <= LONGEST_JOIN &&
                                                 find_preceding_branch(past, *choice, choice)));
}

/* A finder of its own, so that it leads to no third. */
static const DataNode *go_to_earlier_comparison(Past *past, uint64_t moment)
{
    return go_to_comparison(past, moment);
}

/* Gives the moment of the comparison. */
// NOLINTNEXTLINE(misc-no-recursion): only the first finder leads to the second
static uint64_t add_sides(Past *past, ComparisonFinder *find, uint64_t test, bool only_zeroes,
                          TestedValue **values)
{
    uint64_t compared = test;
    for (unsigned side = 0; side < 2; side++) {
        const DataNode *node = find(past, test);
        if (!node)
            break;
        compared = past->machine->instructions;
        uint64_t other = 0;
        if (node->op == DATA_SUBTRACT || node->op == DATA_ADD) {
            other = sign_extend((side ? node->a : node->b)->value, 8 * node->size);
            other = node->op == DATA_ADD ? -other : other;
            other = node->size < sizeof other ? (uint32_t)other : other;
            node = side ? node->b : node->a;
        } else if (side) {
            break;
        }
        const uint64_t value = node->value;
        /* Unoptimised code makes a 0 or a 1 of a comparison, and then tests that. */
        if (only_zeroes && value > 1)
            continue;
        const Slice slice = slice_from_node(past, node, FOLLOW_BAD_VALUE);
        uint64_t choice;
        if (find == go_to_comparison && slice.comparison.thread &&
            sites_share_line(&slice.comparison, (Site[]){site_at(past, test, 0)}))
            add_sides(past, comparison_at, slice.comparison.moment, only_zeroes, values);
        /* Or it chooses between them by a condition, as with `movne` or `csinc`, or by a branch. */
        else if (find == go_to_comparison && find_choice_of_truth(past, &slice, &choice))
            add_sides(past, go_to_earlier_comparison, choice, only_zeroes, values);
        /* A test of alignment looks at half of a pointer, and loses nothing. */
        else if (slice.steps && slice.end != END_TRUNCATED &&
                 !(only_zeroes && (slice.steps[0].value || slice.is_computed)))
            arrput(*values, ((TestedValue){slice, slice.steps[0].value, other}));
    }
    return compared;
}

/* A conditional comparison joins two tests into one branch, so the one before it counts too. */
TestedValue *tested_values(Past *past, uint64_t test, bool only_zeroes)
{
    TestedValue *values = NULL;
    const uint64_t compared = add_sides(past, go_to_comparison, test, only_zeroes, &values);
    if (compared != test && is_conditional_at(past, compared))
        add_sides(past, go_to_comparison, compared, only_zeroes, &values);
    return values;
}

bool joins_slice(const Slice *tested, const Slice *slice)
{
    if (tested->end == END_UNWRITTEN && slice->end == END_UNWRITTEN)
        return tested->read.in_memory && slice->read.in_memory &&
               tested->read.place == slice->read.place;
    const SliceStep *source = tested->steps + (tested->steps[0].kind == STEP_LOAD);
    for (size_t i = 0; source <= &arrlast(tested->steps) && i < arrlenu(slice->steps); i++) {
        const SliceStep *step = &slice->steps[i];
        if (step->kind == source->kind && step->site.moment == source->site.moment &&
            step->address == source->address)
            return true;
    }
    return false;
}

/* The step of an argument has the site of its use, so two uses have only their past in common. */
static bool are_same_argument(const Slice *tested, const Slice *slice)
{
    bool is_same = false;
    for (size_t i = 0; tested->steps[0].kind == STEP_ARGUMENT && i < arrlenu(slice->steps); i++)
        is_same |= slice->steps[i].kind == STEP_ARGUMENT &&
                   slice->steps[i].address == tested->steps[0].address;
    return is_same && tested->end == slice->end && tested->site.moment == slice->site.moment;
}

bool find_test_of(Past *past, const Slice *slice, uint64_t before, uint64_t *test,
                  TestedValue *tested)
{
    CallWalk walk;
    if (!call_walk_begin(past, before, &walk))
        return false;
    walk.enters_callers = true;
    bool is_found = false;
    unsigned tried = 0;
    for (const Executed *executed; !is_found && tried < MOST_TESTS &&
                                   walk.instructions < MOST_INSTRUCTIONS &&
                                   (executed = call_walk_back(past, &walk));) {
        if (!executed->tests || !is_test_at(past, walk.moment))
            continue;
        tried++;
        TestedValue *values = tested_values(past, walk.moment, false);
        for (size_t i = 0; i < arrlenu(values) && !is_found; i++) {
            *tested = values[i];
            is_found =
                joins_slice(&values[i].slice, slice) || are_same_argument(&values[i].slice, slice);
        }
        arrfree(values);
    }
    *test = walk.moment;
    return is_found;
}
