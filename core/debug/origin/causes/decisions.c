/*
 * Follows a run back through its decisions. A program aborts, or returns an error, because a branch
 * sent it there. The value that the branch tested is often an error that another branch decided on.
 */
#include "core/debug/origin/causes/decisions.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/dropped_blocks.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/causes/skipped_stores.h"
#include "core/debug/origin/causes/summary.h"
#include "core/debug/origin/history/statements.h"
#include "core/debug/origin/slice/conditions.h"
#include "core/debug/origin/slice/guards.h"
#include "core/debug/origin/slice/source_text.h"

#include <inttypes.h>
#include <string.h>

// NOLINTBEGIN(misc-no-recursion): side searches are counted

enum {
    MOST_NESTED_TESTS = 3, /* in one call, as for `a || b` or an `if` within another */
    MOST_EARLIER_TESTS = 5,
    STEPS_OF_GOOD_POINTER = 2,
    STEPS_OF_FIRST_VALUE = 6,
    STEPS_OF_SECOND_VALUE = 4,
    LONGEST_COMPARED = 4096,
    LONGEST_EARLY_LOAD = 32, /* instructions from loading a result to returning it */

    SPARE_BUDGET = 1 << 26, /* for looking further once there is an answer */
};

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

Evidence describe_refusal(Explanation *explanation, const Slice *slice)
{
    Explanation request = explanation_fork(explanation);
    const Evidence found = describe_choice_of_constant(explanation, slice, EVIDENCE_VALUE);
    if (found >= EVIDENCE_FAILURE || !describe_failure_beneath(&request, slice))
        return found;
    *explanation = request;
    return EVIDENCE_FAILURE;
}

static bool follows_test_on_line(Past *past, const Site *test)
{
    uint64_t branch;
    return find_deciding_branch(past, test->moment, TARGET_ORDINARY, &branch) &&
           sites_share_line((Site[]){site_at(past, branch, 0)}, test);
}

/* As in `if (!done) return 0;`. */
static bool returns_zero_for_zero(const Site *test)
{
    const Statement head = statement_of_row(test, test->row);
    if (!statement_begins_with(&head, "if") || !token_is(head.clause.first + 2, "!"))
        return false;
    FOR_EACH_TOKEN (token, head.clause) {
        if (token_is_any(token, "&& ||"))
            return false;
    }
    return clause_returns_zero(clause_around(head.clause.end + token_is(head.clause.end, "{")));
}

/* For such a statement, optimised code may return any register that it knows to be zero. */
static bool find_test_of_borrowed_result(Past *past, const Slice *slice, uint64_t *test)
{
    const SliceStep *result = slice->steps;
    if (arrlenu(slice->steps) < 2 || result->kind != STEP_RETURN || result->value ||
        result[1].kind != STEP_LOAD || result[1].is_slot || !site_is_in_program(&result->site) ||
        !find_preceding_branch(past, result->site.moment, test) || *test < result[1].site.moment)
        return false;
    const Site site = site_at(past, *test, 0);
    return site_is_in_program(&site) && !sites_share_line(&site, &result[1].site) &&
           returns_zero_for_zero(&site) && branch_tested(past, *test, 0);
}

static Evidence describe_tests(Explanation *explanation, uint64_t moment, bool is_test,
                               BranchTarget target, const char *outcome, Evidence needed);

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
        explanation_add(explanation, test, "%s the %s that %s gave%s", lead,
                        phrase_value(past, slice->value, false).text,
                        site_function(&slice->site).text, site_at_line(&slice->site).text);
        /* A function that always fails may only report what the rest of the condition found. */
        return describe_refusal(explanation, slice)
                   ?: (follows_test_on_line(past, test) ? EVIDENCE_NONE : EVIDENCE_VALUE);
    }
    uint64_t refusal;
    if (find_test_of_borrowed_result(past, slice, &refusal)) {
        const Site site = site_at(past, refusal, 0);
        explanation_add(explanation, test, "%s the 0 that %s gave", lead,
                        site_function(&site).text);
        return describe_tests(explanation, refusal, true, TARGET_ORDINARY, "chose that",
                              EVIDENCE_VALUE)
                   ?: EVIDENCE_VALUE;
    }
    explanation_add(explanation, test, "%s the value %s", lead,
                    phrase_value(past, value, false).text);
    if (explanation->seeks_only_failure || !describe_misuse_in_strings(explanation, slice))
        describe_value(explanation, slice);
    if (!value && slice->end == END_CONSTANT && slice->steps[0].kind == STEP_LOAD &&
        slice->steps[0].size == past_word_size(past) && !explanation->seeks_only_failure)
        describe_dropped_block(explanation, &slice->steps[0].site, false);
    return explanation->has_misuse    ? EVIDENCE_MISUSE
           : explanation->has_failure ? EVIDENCE_FAILURE
                                      : EVIDENCE_VALUE;
}

static bool is_constant_on_line(const Slice *slice, const Site *site)
{
    return slice->end == END_CONSTANT && sites_share_line(&slice->site, site) &&
           sites_share_line(&slice->steps[0].site, site) &&
           sites_share_line(&arrlast(slice->steps).site, site);
}

static size_t steps_for(const Past *past, const TestedValue *tested, bool is_second)
{
    if (!tested->other && past_is_pointer(past, tested->value))
        return STEPS_OF_GOOD_POINTER;
    return is_second ? STEPS_OF_SECOND_VALUE : STEPS_OF_FIRST_VALUE;
}

/* Replaces `*best` if one of the test's operands gives at least the evidence that is `needed`. */
static Evidence describe_test(const Explanation *start, uint64_t test, const char *outcome,
                              Evidence needed, Explanation *best)
{
    Past *past = start->past;
    const Site site = site_of_test(past, test);
    TestedValue *operands = tested_values(past, test, false);
    Evidence most = EVIDENCE_NONE;
    for (size_t i = 0; i < arrlenu(operands) && most < EVIDENCE_FAILURE; i++) {
        /* That a function was given somewhere to put its result has decided nothing. */
        if ((most && is_constant_on_line(&operands[i].slice, &site)) ||
            (operands[i].slice.end == END_STACK && !operands[i].other &&
             !operands[i].slice.is_computed))
            continue;
        Explanation trial = explanation_fork(most ? best : start);
        const Phrase lead = most ? phrase("the test at %s also took", site_line(&site).text)
                                 : phrase("%s %s by a test at %s, of", site_actor(&site).text,
                                          outcome, site_line(&site).text);
        const size_t first = arrlenu(trial.steps) + 1;
        const Evidence found = describe_operand(&trial, &site, &operands[i].slice, lead.text);
        /* The call that gave the test its value may have given the wrong one. */
        if (first < arrlenu(trial.steps) && trial.steps[first].weight == WEIGHT_PLUMBING)
            trial.steps[first].weight = WEIGHT_FULL;
        /* The past of an ordinary number is seldom the point, and that of a second one less so. */
        if (found == EVIDENCE_VALUE && (operands[i].value || arrlenu(operands) > 1) &&
            !return_of_constant(&operands[i].slice) && !trial.has_outer_test)
            explanation_shorten(&trial, first, steps_for(past, &operands[i], most));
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
static Evidence describe_tests(Explanation *explanation, uint64_t moment, bool is_test,
                               BranchTarget target, const char *outcome, Evidence needed)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    const bool is_conditional = is_test || is_conditional_at(past, moment);
    Explanation best = *explanation;
    Evidence most = EVIDENCE_NONE;
    for (unsigned i = 0; i < MOST_NESTED_TESTS && most < EVIDENCE_FAILURE; i++) {
        if (past->side_searches++ >= MOST_SIDE_SEARCHES ||
            (!(is_conditional && !i) && !find_deciding_branch(past, moment, target, &moment)))
            break;
        const Evidence found =
            describe_test(explanation, moment, outcome, most ? EVIDENCE_MISUSE : needed, &best);
        most = found ? found : most;
        target = TARGET_ORDINARY;
    }
    *explanation = best;
    past->budget = budget;
    explanation->has_outer_test |= most != EVIDENCE_NONE;
    return most;
}

static bool tests_place_on_line(Past *past, uint64_t test, const char *line)
{
    TestedValue *values = tested_values(past, test, false);
    bool is_named = false;
    for (size_t i = 0; i < arrlenu(values); i++) {
        const char *name = values[i].slice.steps[0].name.text;
        is_named |=
            strpbrk(name, ".>") ? strstr(line, name) != NULL : line_has(line, name, MENTION_ANY);
    }
    arrfree(values);
    return is_named;
}

/* Optimised code leaves out an assertion's test where an earlier one has settled it. */
static bool find_earlier_test_of_assertion(Past *past, uint64_t call, uint64_t *test)
{
    const Site site = site_at(past, call, 0);
    if (!find_deciding_branch(past, call, TARGET_ASSERTION, test) ||
        sites_share_line((Site[]){site_at(past, *test, 0)}, &site))
        return false;
    char *line = site_source_line(&site);
    bool is_found = false;
    for (unsigned i = 0; line && i < MOST_EARLIER_TESTS && !is_found &&
                         (!i || find_deciding_branch(past, *test, TARGET_ABORT, test));
         i++)
        is_found = tests_place_on_line(past, *test, line);
    free(line);
    return is_found;
}

Evidence describe_decision(Explanation *explanation, uint64_t moment, BranchTarget target)
{
    uint64_t test;
    const bool is_earlier = target == TARGET_ASSERTION &&
                            find_earlier_test_of_assertion(explanation->past, moment, &test);
    return describe_tests(explanation, is_earlier ? test : moment, is_earlier, target, "got here",
                          EVIDENCE_VALUE);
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

/* A helper that notes an error always fails. The choice is that of a caller that returns its
 * result. */
static size_t count_returns(const Slice *slice)
{
    size_t count = 0;
    for (size_t i = arrlenu(slice->steps);
         i-- > 0 && (slice->steps[i].is_slot || slice->steps[i].kind == STEP_RETURN);)
        count += slice->steps[i].kind == STEP_RETURN ? slice->steps[i].calls : 0;
    return count;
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
    /* A variable keeps its first value because a test has passed over the one that would change it.
     */
    SkippedStore skipped;
    const bool is_default = find_skipped_assignment(past, slice, &skipped) ||
                            (needed == EVIDENCE_VALUE && find_kept_default(past, slice, &skipped));
    Evidence found = is_default ? describe_tests(explanation, skipped.branch, true, TARGET_ORDINARY,
                                                 "chose that", needed)
                                : EVIDENCE_NONE;
    const uint64_t returned = found ? 0 : return_after_branch(past, slice);
    if (!found)
        found = describe_tests(explanation, slice->site.moment, false, TARGET_ORDINARY,
                               "chose that", needed);
    for (uint64_t call = slice->site.moment, left = found ? 0 : count_returns(slice);
         !found && !returned && left-- > 1 && find_call(past, call, 0, 0, &call);)
        found = describe_tests(explanation, call, false, TARGET_ORDINARY, "chose that", needed);
    const bool is_close = returned - slice->site.moment < LONGEST_EARLY_LOAD;
    const Evidence found_late =
        returned && (found < EVIDENCE_FAILURE)
            ? describe_tests(&late, returned, false, TARGET_RETURN, "chose that",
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
