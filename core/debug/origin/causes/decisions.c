/*
 * Follows a run back through its decisions. A program aborts, or returns an error, because a branch
 * sent it there. The value that the branch tested is often an error that another branch decided on.
 */
#include "core/debug/origin/causes/decisions.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/dropped_blocks.h"
#include "core/debug/origin/causes/misuse.h"

#include <inttypes.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): side searches are counted

enum {
    MOST_NESTED_TESTS = 3, /* in one call, as for `a || b` or an `if` within another */
    LONGEST_COMPARED = 4096,
    LONGEST_EARLY_LOAD = 32, /* instructions from loading a result to returning it */

    SPARE_BUDGET = 1 << 26, /* for looking further once there is an answer */
};

typedef const DataNode *ComparisonFinder(Past *past, uint64_t moment);

/* Gives the moment of the comparison. Constants are left out. */
static uint64_t add_operands(Past *past, ComparisonFinder *find, uint64_t test, Slice **operands)
{
    uint64_t compared = test;
    for (unsigned side = 0; side < 2; side++) {
        const DataNode *node = find(past, test);
        if (!node)
            break;
        compared = past->machine->instructions;
        if (node->op == DATA_SUBTRACT || node->op == DATA_ADD)
            node = side ? node->b : node->a;
        else if (side)
            break;
        const Slice slice = slice_from_node(past, node, FOLLOW_BAD_VALUE);
        /* Unoptimised code makes a 0 or a 1 of a comparison, and then tests that. */
        if (find == go_to_comparison && slice.comparison.thread &&
            strcmp(site_line(&slice.comparison).text,
                   site_line((Site[]){site_at(past, test, 0)}).text) == 0)
            add_operands(past, comparison_at, slice.comparison.moment, operands);
        /* A test of alignment looks at half of a pointer, and loses nothing. */
        else if (slice.steps && slice.end != END_TRUNCATED)
            arrput(*operands, slice);
    }
    return compared;
}

/* A conditional comparison joins two tests into one branch, so the one before it counts too. */
static Slice *tested_operands(Past *past, uint64_t test)
{
    Slice *operands = NULL;
    const uint64_t compared = add_operands(past, go_to_comparison, test, &operands);
    if (compared != test && is_conditional_at(past, compared))
        add_operands(past, go_to_comparison, compared, &operands);
    return operands;
}

/* The return that carried the constant out of the function that chose it, or NULL. */
static const SliceStep *return_of_constant(const Slice *slice)
{
    const SliceStep *last = NULL;
    for (size_t i = 0; slice->end == END_CONSTANT && i < arrlenu(slice->steps); i++) {
        const SliceStep *step = &slice->steps[i];
        if (step->kind == STEP_RETURN)
            last = step;
        else if (!step->is_slot)
            return NULL;
    }
    return slice->site.library_calls ? NULL : last;
}

/* For the result of strcmp and its kin, the values that count are the first bytes that differ. */
static bool describe_misuse_in_strings(Explanation *explanation, const Slice *slice)
{
    Past *past = explanation->past;
    const SliceStep *result = slice->steps;
    while (result < &arrlast(slice->steps) && result->is_slot)
        result++;
    if (result->kind != STEP_RETURN || !strstr(site_library_function(&result->site).text, "cmp"))
        return false;
    const PastCall call = library_call_around(past, &result->site);
    if (!call.letters || !past_go(past, call.site.moment))
        return false;
    uint8_t bytes[2] = {0};
    uint64_t offset = 0;
    while (offset < LONGEST_COMPARED &&
           mem_peek(past->machine->memory, call.arguments[0] + offset, &bytes[0], 1) &&
           mem_peek(past->machine->memory, call.arguments[1] + offset, &bytes[1], 1) &&
           bytes[0] == bytes[1] && (bytes[0] || call.letters[0] != 's'))
        offset++;
    if (bytes[0] == bytes[1] || (call.letters[2] && offset >= call.arguments[2]))
        return false;
    for (size_t i = 0; i < COUNT_OF(bytes); i++) {
        Slice byte = slice_from_location(
            past,
            (Location){true, call.arguments[i] + offset, 1, call.site.thread, call.site.moment},
            FOLLOW_BAD_VALUE);
        if (!byte.steps)
            continue;
        byte.steps[0].site = result->site; /* it was the library that read it */
        Explanation trial = explanation_fork(explanation);
        explanation_add(&trial, &call.site, "it came from byte %" PRIu64 " of argument %zu of %s",
                        offset, i + 1, call.text.text);
        if (describe_misuse_on_slice(&trial, &byte, NULL)) {
            *explanation = trial;
            return true;
        }
    }
    return false;
}

/* `lead` starts the sentence, up to the value. */
static Evidence describe_operand(Explanation *explanation, const Site *test, const Slice *slice,
                                 const char *lead)
{
    Past *past = explanation->past;
    /* The branch itself often tests only a flag or a bit that was computed from the value. */
    const uint64_t value = slice->steps[0].value;
    explanation->has_tested_zero |= !explanation->is_about_test && !value;
    explanation->is_about_test = true;
    explanation->has_failure = explanation->has_misuse = false;
    explanation->is_about_number = value != 0;
    if (return_of_constant(slice)) {
        explanation_add(explanation, test, "%s the %s that %s gave at %s", lead,
                        phrase_value(past, slice->value, false).text,
                        site_function(&slice->site).text, site_line(&slice->site).text);
        Explanation request = explanation_fork(explanation);
        const Evidence found = describe_choice_of_constant(explanation, slice, EVIDENCE_VALUE);
        if (found >= EVIDENCE_FAILURE || !describe_failure_beneath(&request, slice))
            return found;
        *explanation = request;
        return EVIDENCE_FAILURE;
    }
    explanation_add(explanation, test, "%s the value %s", lead,
                    phrase_value(past, value, false).text);
    if (explanation->seeks_only_failure || !describe_misuse_in_strings(explanation, slice))
        describe_value(explanation, slice);
    return explanation->has_misuse    ? EVIDENCE_MISUSE
           : explanation->has_failure ? EVIDENCE_FAILURE
                                      : EVIDENCE_VALUE;
}

static bool is_constant_on_line(const Slice *slice, const Site *site)
{
    return slice->end == END_CONSTANT &&
           strcmp(site_line(&slice->site).text, site_line(site).text) == 0 &&
           strcmp(site_line(&slice->steps[0].site).text, site_line(site).text) == 0 &&
           strcmp(site_line(&arrlast(slice->steps).site).text, site_line(site).text) == 0;
}

/* Replaces `*best` if one of the test's operands gives at least the evidence that is `needed`. */
static Evidence describe_test(const Explanation *start, uint64_t test, const char *outcome,
                              Evidence needed, Explanation *best)
{
    Past *past = start->past;
    const Site site = site_at(past, test, 0);
    Slice *operands = tested_operands(past, test);
    Evidence most = EVIDENCE_NONE;
    for (size_t i = 0; i < arrlenu(operands) && most < EVIDENCE_FAILURE; i++) {
        if (most && is_constant_on_line(&operands[i], &site))
            continue;
        Explanation trial = explanation_fork(most ? best : start);
        const Phrase lead = most ? phrase("the test at %s also took", site_line(&site).text)
                                 : phrase("%s %s by a test at %s, of", site_actor(&site).text,
                                          outcome, site_line(&site).text);
        const Evidence found = describe_operand(&trial, &site, &operands[i], lead.text);
        /* Both sides may have come the same way, which is told only once. */
        if (found >= needed && (!most || arrlenu(trial.steps) > arrlenu(best->steps) + 1)) {
            most = found;
            *best = trial;
            past->budget = min_u64(past->budget, SPARE_BUDGET);
        }
    }
    arrfree(operands);
    return most;
}

/*
 * A test further out is described only if the nearer ones say nothing, or if it tested a misused
 * value. A call that failed further out may well be one that the program has dealt with.
 */
static Evidence describe_tests(Explanation *explanation, uint64_t moment, BranchTarget target,
                               const char *outcome, Evidence needed)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    const bool is_conditional = is_conditional_at(past, moment);
    Explanation best = *explanation;
    Evidence most = EVIDENCE_NONE;
    uint64_t outer_test = 0;
    for (unsigned i = 0; i < MOST_NESTED_TESTS && most < EVIDENCE_FAILURE; i++) {
        if (past->side_searches++ >= MOST_SIDE_SEARCHES ||
            (!(is_conditional && !i) && !find_deciding_branch(past, moment, target, &moment)))
            break;
        outer_test = most && !outer_test ? moment : outer_test;
        const Evidence found =
            describe_test(explanation, moment, outcome, most ? EVIDENCE_MISUSE : needed, &best);
        most = found ? found : most;
        target = TARGET_ORDINARY;
    }
    *explanation = best;
    past->budget = budget;
    if (most == EVIDENCE_VALUE && outer_test && !explanation->has_outer_test) {
        const Site site = site_at(past, outer_test, 0);
        if (!explanation_mentions(explanation, site_line(&site).text))
            explanation_add(explanation, &site, "%s had come to that test by another at %s",
                            site_function(&site).text, site_line(&site).text);
    }
    explanation->has_outer_test |= most != EVIDENCE_NONE;
    return most;
}

Evidence describe_decision(Explanation *explanation, uint64_t moment, BranchTarget target)
{
    return describe_tests(explanation, moment, target, "got here", EVIDENCE_VALUE);
}

/* Whether the step that gave `tested` its value is one of the other slice's too. */
static bool joins_slice(const Slice *tested, const Slice *slice)
{
    const SliceStep *source = tested->steps + (tested->steps[0].kind == STEP_LOAD);
    for (size_t i = 0; source <= &arrlast(tested->steps) && i < arrlenu(slice->steps); i++) {
        const SliceStep *step = &slice->steps[i];
        if (step->kind == source->kind && step->site.moment == source->site.moment &&
            step->address == source->address)
            return true;
    }
    return false;
}

/* Describes the test if it looked at the very null that the slice follows. */
static bool describe_if_tests_same_value(Explanation *explanation, uint64_t test,
                                         const Slice *slice)
{
    Past *past = explanation->past;
    Slice *operands = slice->steps ? tested_operands(past, test) : NULL;
    const Slice *same = NULL;
    const Slice *limit = NULL;
    for (const Slice *tested = operands; tested < operands + arrlenu(operands); tested++) {
        if (!tested->steps[0].value && !tested->is_computed && joins_slice(tested, slice))
            same = tested;
        else if (past_is_pointer(past, tested->steps[0].value))
            limit = tested;
    }
    const Site site = same ? site_at(past, test, 0) : (Site){0};
    if (same && limit) {
        explanation_add(explanation, &site, "a test in %s had compared it only with %s",
                        site_place(&site).text, phrase_hex(limit->steps[0].value).text);
        describe_slice_briefly(explanation, limit);
    } else if (same) {
        explanation_add(explanation, &site, "it was used although a test in %s had found it null",
                        site_place(&site).text);
    }
    arrfree(operands);
    return same != NULL;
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
static void describe_tests_of_null(Explanation *explanation, const Slice *slice, uint64_t use)
{
    Past *past = explanation->past;
    const uint64_t made = slice->site.thread ? slice->site.moment : 0;
    uint64_t nearest = 0;
    uint64_t test = use;
    for (unsigned i = 0; i < MOST_NESTED_TESTS &&
                         find_deciding_branch(past, test, TARGET_ORDINARY, &test) && test > made;
         i++) {
        nearest = nearest ?: test;
        if (describe_if_tests_same_value(explanation, test, slice))
            return;
    }
    /* A test that decided nothing may still have been meant to, as with `||` for `&&`. */
    if ((find_preceding_branch(past, use, &test) && test != nearest &&
         describe_if_tests_same_value(explanation, test, slice)) ||
        explanation->has_failure)
        return;
    if (nearest) {
        const Site site = site_at(past, nearest, 0);
        explanation_add(explanation, &site, "its use was decided by a test in %s",
                        site_place(&site).text);
    } else {
        describe_preceding_test(explanation, use);
    }
}

bool describe_skipped_store(Explanation *explanation, const SliceStep *load, uint64_t use)
{
    Past *past = explanation->past;
    SkippedStore skipped;
    if (load->is_slot || load->site.library_calls ||
        !find_skipped_store(past, load->site.moment, use, &skipped))
        return false;
    const Site test = site_at(past, skipped.branch, 0);
    BacktraceFrame store = {.pc = skipped.store};
    symbols_locate(past->machine->symbols, store.pc, &store.place, 1);
    explanation_add(explanation, &test, "by a test at %s, %s had skipped the store to %s at %s",
                    site_line(&test).text, site_function(&test).text, phrase_read_place(load).text,
                    phrase_line(&store).text);
    return true;
}

void describe_test_before_null_use(Explanation *explanation, const Slice *slice, const Site *use)
{
    Past *past = explanation->past;
    const SliceStep *load = slice->steps;
    while (load < slice->steps + arrlenu(slice->steps) &&
           (load->kind != STEP_LOAD || load->is_slot))
        load++;
    if (load < slice->steps + arrlenu(slice->steps) && !explanation->has_failure &&
        (describe_skipped_store(explanation, load, use->moment) ||
         describe_dropped_block(explanation, load)))
        return;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    uint64_t moment = use->moment;
    if (!use->library_calls || find_call(past, moment, use->library_calls - 1, 0, &moment))
        describe_tests_of_null(explanation, slice, moment);
    past->budget = budget;
}

/* The return of the call that a constant is made in, if a branch came between the two; or 0. */
static uint64_t return_after_branch(Past *past, const Slice *slice)
{
    uint64_t call;
    uint64_t after;
    uint64_t branch;
    if (!return_of_constant(slice) || !find_call(past, slice->site.moment, 0, 0, &call) ||
        !find_return(past, call, &after))
        return 0;
    return is_conditional_at(past, after - 1) ||
                   (find_deciding_branch(past, after - 1, TARGET_RETURN, &branch) &&
                    branch > slice->site.moment)
               ? after - 1
               : 0;
}

/* Optimised code loads its error early, and then tests whether to return it. Both are tried. */
Evidence describe_choice_of_constant(Explanation *explanation, const Slice *slice, Evidence needed)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    if (!explanation->is_about_test)
        past->budget = min_u64(budget, SPARE_BUDGET);
    const bool seeks_only_failure = explanation->seeks_only_failure;
    explanation->seeks_only_failure |= needed == EVIDENCE_FAILURE && !explanation->is_about_test;
    Explanation late = explanation_fork(explanation);
    const uint64_t returned = return_after_branch(past, slice);
    Evidence found =
        describe_tests(explanation, slice->site.moment, TARGET_ORDINARY, "chose that", needed);
    const bool is_close = returned - slice->site.moment < LONGEST_EARLY_LOAD;
    const Evidence found_late = returned && (found < EVIDENCE_FAILURE)
                                    ? describe_tests(&late, returned, TARGET_RETURN, "chose that",
                                                     found && !is_close ? EVIDENCE_FAILURE : needed)
                                    : EVIDENCE_NONE;
    if (found_late) {
        *explanation = late;
        found = found_late;
    }
    explanation->seeks_only_failure = seeks_only_failure;
    past->budget = budget;
    return found;
}

// NOLINTEND(misc-no-recursion)
