/* An access that goes too far is seldom at fault itself. The loop around it has the wrong limit. */
#include "core/debug/origin/causes/explanation.h"

#include "core/base/containers.h"

enum {
    LONGEST_ITERATION = 2048,
    TEST_BUDGET = 1 << 24,
};

/* The moment at which the program was at the site's own instruction the time before, or 0. */
static uint64_t previous_iteration(Past *past, const Site *site, uint64_t moment, size_t calls)
{
    const Executed *now = past_executed(past, moment);
    const GuestAddr pc = now ? now->pc : site->chain.frames[0].pc;
    for (uint64_t earlier = moment; earlier-- > moment - min_u64(moment, LONGEST_ITERATION);) {
        const Executed *executed = past_executed(past, earlier);
        if (!executed || executed->thread != site->thread || executed->depth.calls < calls)
            break;
        if (executed->pc == pc && executed->depth.calls == calls)
            return earlier;
    }
    return 0;
}

/* Goes to the instruction that compares two values for the test at `moment`, and gives that. */
static const DataNode *comparison_for(Past *past, uint64_t moment)
{
    if (!past_go(past, moment))
        return NULL;
    const DataNode *node = past_flow(past)->condition;
    while (node->a && node->op != DATA_LOAD)
        node = node->a;
    const Location flags = {false, offsetof(Registers, status), sizeof(uint32_t),
                            past_thread(past)->id, moment};
    if (node->op != DATA_REGISTER || node->place != flags.place)
        return past->flow.condition;
    const Writer writer = find_register_writer(past, flags, NULL, false);
    if (writer.kind != WRITER_INSTRUCTION || !past_go(past, writer.moment))
        return NULL;
    const DataFlow *flow = past_flow(past);
    for (node = flow->nodes; node < flow->nodes + flow->node_count; node++) {
        if (node->op == DATA_SUBTRACT || node->op == DATA_ADD)
            return node;
    }
    return NULL;
}

static bool is_counter(const Slice *slice, uint64_t iteration_start)
{
    for (size_t i = 0; i < arrlenu(slice->steps); i++) {
        if (slice->steps[i].kind == STEP_INDUCTION)
            return slice->steps[i].site.moment + LONGEST_ITERATION >= iteration_start;
        if (slice->steps[i].kind != STEP_LOAD && slice->steps[i].kind != STEP_STORE)
            break;
    }
    return false;
}

static void describe_loop_test(Explanation *explanation, uint64_t test, uint64_t iteration_start,
                               const char *what)
{
    Past *past = explanation->past;
    Slice sides[2] = {0};
    Site site = site_at(past, test, 0);
    uint64_t values[2] = {0};
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const DataNode *comparison = comparison_for(past, test);
        if (!comparison || !comparison->b)
            break;
        const DataNode *side = i ? comparison->b : comparison->a;
        values[i] = side->value;
        sides[i] = slice_from_node(past, side, FOLLOW_BAD_VALUE);
    }
    const size_t limit = is_counter(&sides[0], iteration_start);
    const bool has_limit = limit != is_counter(&sides[1], iteration_start) &&
                           sides[limit].site.thread && past_go(past, site.moment) &&
                           !past_is_pointer(past, values[limit]);
    explanation_add(explanation, &site, "the loop that repeats %s is tested in %s%s%s", what,
                    site_place(&site).text, has_limit ? ", against " : "",
                    has_limit ? phrase_value(past, values[limit], false).text : "");
    explanation->is_about_number = true;
    if (has_limit && sides[limit].steps && sides[limit].end != END_UNKNOWN)
        describe_slice(explanation, &sides[limit]);
}

/* The test that makes the iteration's longest jump back, or else the first test after that jump. */
static bool find_loop_test(Past *past, uint64_t start, uint64_t end, size_t calls, uint64_t *test)
{
    GuestAddr previous = 0;
    uint64_t previous_moment = 0;
    uint64_t longest = 0;
    for (uint64_t moment = start; moment <= end; moment++) {
        const Executed *executed = past_executed(past, moment < end ? moment : start);
        if (!executed || executed->depth.calls != calls)
            continue;
        if (previous > executed->pc + longest) {
            longest = previous - executed->pc;
            *test = previous_moment;
        }
        previous = executed->pc;
        previous_moment = moment;
    }
    for (uint64_t step = 0; longest && step < end - start; step++) {
        const uint64_t moment = start + (*test - start + step) % (end - start);
        const Executed *executed = past_executed(past, moment);
        if (executed && executed->depth.calls == calls && executed->tests) {
            *test = moment;
            return true;
        }
    }
    return false;
}

bool describe_enclosing_loop(Explanation *explanation, const Site *access, const char *what)
{
    Past *past = explanation->past;
    uint64_t moment = access->moment;
    if (!access->chain.count ||
        (access->library_calls &&
         !find_call(past, moment, access->library_calls - 1, 0, &moment)) ||
        !past_go(past, moment))
        return false;
    const size_t calls = call_depth_of(past->debugger, past_thread(past)).calls;
    const uint64_t start = previous_iteration(past, access, moment, calls);
    uint64_t test;
    if (!start || !find_loop_test(past, start, moment, calls, &test))
        return false;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, TEST_BUDGET);
    describe_loop_test(explanation, test, start, what);
    past->budget = budget;
    return true;
}
