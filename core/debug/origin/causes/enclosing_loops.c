/*
 * Finds the loops around an access, and their limits. An access that goes too far is seldom at
 * fault itself. A loop around it has the wrong limit.
 */
#include "core/debug/origin/causes/enclosing_loops.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/access_check.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/slice/guards.h"

enum {
    MOST_LOOPS = 2,
    MOST_BRANCHES = 512, /* that are passed, most of them the same few of an inner loop */
    MOST_TESTS = 8,
    MOST_CALLERS = 3,
    LONGEST_LOOP_END = 24, /* instructions from a call to the test of the loop around it */
    TEST_BUDGET = 1 << 26,
};

/* The step that updates the value, if it is an induction variable; or NULL. */
static const SliceStep *counter_update(const Slice *slice)
{
    for (size_t i = 0; i < arrlenu(slice->steps); i++) {
        if (slice->steps[i].kind == STEP_INDUCTION)
            return &slice->steps[i];
        if (slice->steps[i].kind != STEP_LOAD && slice->steps[i].kind != STEP_STORE)
            break;
    }
    return NULL;
}

typedef struct LoopTest {
    Site site;
    Slice counter, limit;
    uint64_t limit_value;
    uint64_t start; /* when the counter was first set, or else the moment of the test */
    CountedLoop code;
    bool has_limit; /* that is a fixed number */
} LoopTest;

/* A loop's body may test the counter too, only to choose what to do in this iteration. */
static bool only_chooses(const Site *test)
{
    const Statement statement = statement_of_row(test, test->row);
    return statement_begins_with(&statement, "if") &&
           !token_controls_jump(statement.clause.first, true);
}

/* False unless the branch compares a counter, and can stop the loop from updating it again. */
static bool read_loop_test(Past *past, uint64_t branch, GuestAddr body, LoopTest *test)
{
    Slice sides[2] = {0};
    uint64_t values[2] = {0};
    GuestAddr compared_at = 0;
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const DataNode *comparison = go_to_comparison(past, branch);
        if (!comparison || !comparison->b)
            return false;
        const DataNode *side = i ? comparison->b : comparison->a;
        values[i] = side->value;
        compared_at = past_thread(past)->regs.pc;
        sides[i] = slice_from_node(past, side, FOLLOW_NUMBER);
    }
    const size_t limit = counter_update(&sides[0]) != NULL;
    const SliceStep *update = counter_update(&sides[!limit]);
    *test = (LoopTest){site_at(past, branch, 0), sides[!limit], sides[limit],
                       .limit_value = values[limit]};
    /*
     * Optimised code may count down to 0, or count bytes, and its limit is then not the source's.
     */
    test->has_limit = update && abs(update->stride) <= 1 && values[limit] &&
                      update->site.chain.frames[0].pc != compared_at &&
                      !counter_update(&sides[limit]) && !past_is_pointer(past, values[limit]) &&
                      !past_is_pointer(past, values[!limit]);
    if (!update || update->site.chain.count != test->site.chain.count)
        return false;
    const Site *first = &test->counter.site;
    const bool has_start =
        test->counter.end == END_CONSTANT && first->chain.count == test->site.chain.count;
    test->start = has_start ? first->moment : branch;
    test->code = (CountedLoop){has_start ? first->chain.frames[0].pc : 0,
                               update->site.chain.frames[0].pc, body};
    return branch_ends_loop(past, branch, &test->code);
}

/* Tells a misuse behind the limit, or behind the first value of a counter that runs down to it. */
static bool describe_misused_count(Explanation *explanation, const LoopTest *test,
                                   const char *tested)
{
    const bool counts_down = !test->limit.steps && test->limit.end == END_CONSTANT;
    Explanation trial = explanation_fork(explanation);
    explanation_add(&trial, &test->site, "%s, and its %s was itself bad:", tested,
                    counts_down ? "counter" : "limit");
    if (!describe_if_misused(&trial, counts_down ? &test->counter : &test->limit))
        return false;
    *explanation = trial;
    return true;
}

static void describe_loop(Explanation *explanation, const LoopTest *test, const char *loop)
{
    const Phrase tested = phrase("%s is tested in %s", loop, site_place(&test->site).text);
    explanation->is_about_number = true;
    if (describe_misused_count(explanation, test, tested.text))
        return;
    explanation_add(
        explanation, &test->site, "%s%s%s", tested.text, test->has_limit ? ", against " : "",
        test->has_limit ? phrase_value(explanation->past, test->limit_value, false).text : "");
    describe_narrow_variable(explanation, &test->limit);
    describe_narrow_variable(explanation, &test->counter);
    /* Without a misuse, nothing has shown that the loop went too far. */
    if (explanation->has_misuse && test->has_limit && test->limit.steps &&
        test->limit.end != END_UNKNOWN)
        describe_slice_briefly(explanation, &test->limit);
}

/* Goes outward through the branches that the site depends on. False if none tests a counter. */
static bool describe_loops_around(Explanation *explanation, const Site *site, const char *what)
{
    Past *past = explanation->past;
    uint64_t moment = site->moment;
    if (site->library_calls && !find_call(past, moment, site->library_calls - 1, 0, &moment))
        return false;
    GuestAddr *tried = NULL;
    unsigned loops = 0;
    for (unsigned i = 0; i < MOST_BRANCHES && loops < MOST_LOOPS && arrlenu(tried) < MOST_TESTS &&
                         find_deciding_branch(past, moment, TARGET_ORDINARY, &moment);
         i++) {
        const Executed *branch = past_executed(past, moment);
        LoopTest test;
        if (!branch || is_among(tried, branch->pc))
            continue;
        arrput(tried, branch->pc);
        if (!read_loop_test(past, moment, site->chain.frames[site->library_calls].pc, &test) ||
            only_chooses(&test.site) ||
            explanation_mentions(explanation,
                                 phrase("tested in %s", site_place(&test.site).text).text))
            continue;
        describe_loop(explanation, &test,
                      loops++ ? "a loop around that"
                              : phrase("the loop that repeats %s", what).text);
        moment = min_u64(moment, test.start); /* which passes all of its earlier iterations */
    }
    arrfree(tried);
    return loops;
}

/* The compiler may have unrolled the loop, or have dropped a test that a valid program cannot fail.
 */
static void describe_loop_in_source(Explanation *explanation, const SliceStep *access,
                                    const SliceStep *update, const char *what)
{
    Site own;
    Site loop;
    if (!find_own_site(explanation->past, &access->site, &own) ||
        !find_loop_in_source(explanation->past, &own, &loop) ||
        explanation_mentions(explanation, site_line(&loop).text))
        return;
    if (uses_loop_counter(&own) || (update && is_within_loop(&update->site, &loop)))
        explanation_add(explanation, &loop, "%s is in the loop in %s", what,
                        site_place(&loop).text);
}

/* An allocator advances every address, and a call that has returned is no part of this loop. */
static bool is_telling_update(const Explanation *explanation, const SliceStep *update,
                              const SliceStep *access)
{
    return site_is_in_open_call(&update->site, &access->site) ||
           (explanation->has_misuse &&
            !is_named_as_heap_wrapper(site_function(&update->site).text));
}

bool describe_enclosing_loops(Explanation *explanation, const SliceStep *access, const char *what)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, TEST_BUDGET);
    const bool is_described =
        access->site.chain.count && describe_loops_around(explanation, &access->site, what);
    const SliceStep *update = address_update(past, access);
    if (!is_described && access->site.chain.count)
        describe_loop_in_source(explanation, access, update, what);
    /* The loop may be a caller's. */
    if (update && is_telling_update(explanation, update, access) &&
        !explanation_mentions(explanation, site_line(&update->site).text)) {
        explanation_add(explanation, &update->site, "the address of %s was last advanced in %s",
                        what, site_place(&update->site).text);
        if (update->site.chain.count < access->site.chain.count - access->site.library_calls)
            describe_loops_around(explanation, &update->site, "that");
    }
    past->budget = budget;
    return is_described;
}

/* The test of a counter that follows the instruction at a site, if it then ended their loop. */
static bool find_loop_exit(Past *past, const Site *site, LoopTest *test)
{
    const GuestAddr body = site->chain.frames[0].pc;
    uint64_t moment = site->moment;
    const Executed *executed = past_executed(past, moment);
    const size_t calls = executed ? executed->depth.calls : 0;
    for (unsigned i = 0; i < LONGEST_LOOP_END && executed && executed->thread == site->thread &&
                         executed->depth.calls == calls;
         i++) {
        const bool is_call = executed->calls;
        if (executed->tests && is_test_at(past, moment) && read_loop_test(past, moment, body, test))
            return test->code.update != body && has_left_loop(past, moment + 1, &test->code);
        if (!is_call)
            moment++;
        else if (!find_return(past, moment, &moment))
            break;
        executed = past_executed(past, moment);
    }
    return false;
}

bool describe_last_iteration(Explanation *explanation, const Site *event, const char *what)
{
    Past *past = explanation->past;
    for (size_t i = 0; i <= MOST_CALLERS && event->library_calls + i < event->chain.count; i++) {
        const size_t calls = event->library_calls + i;
        uint64_t moment = event->moment;
        if (calls && !find_call(past, moment, calls - 1, 0, &moment))
            break;
        const Site site = site_at(past, moment, 0);
        LoopTest test;
        if (!site_is_in_program(&site) || !find_loop_exit(past, &site, &test))
            continue;
        explanation_add(explanation, &test.site,
                        "%s was in the last iteration of the loop that is tested in %s", what,
                        site_place(&test.site).text);
        return true;
    }
    return false;
}
