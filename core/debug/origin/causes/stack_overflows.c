/* The causes of a stack overflow: a recursion that can never end, or a size that was computed. */
#include "core/debug/origin/causes/causes.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/cyclic_data.h"
#include "core/debug/origin/causes/misuse.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/slice/conditions.h"
#include "core/explain/inspect/names.h"

#include <string.h>

enum {
    FEWEST_CALLS = 16,
    MOST_OTHER_CALLS = 4,
    MOST_BRANCHES = 8,
    MOST_WAYS_OUT = 2,
    HUGE_FRAME = 1 << 14,
    EXAMINED_CALLS = 768,
    EXAMINED_INSTRUCTIONS = 1 << 15, /* in which two rounds must begin */
};

static bool has_huge_frame(const Finding *finding)
{
    const BacktraceFrame *frame = backtrace_real_frame(&finding->backtrace);
    return frame && frame->frame_bytes >= HUGE_FRAME &&
           frame->frame_bytes > backtrace_bytes(&finding->backtrace) / 2;
}

/*
 * If a thread's innermost calls repeat in a fixed order, this gives the rarest of them, which comes
 * least often in a round; or else 0.
 */
static GuestAddr head_of_recursion(Machine *machine, const GuestThread *thread)
{
    CallChain chain = machine_innermost_calls(machine, thread, EXAMINED_CALLS);
    const CallFrame *calls = chain.frames;
    /* The calls at either end may belong to what led to the recursion, or to what it calls. */
    const size_t first = chain.count / 3;
    const size_t end = chain.count - chain.count / 3;
    size_t period = 1;
    for (size_t i = first; i + period < end;) {
        const bool repeats = calls[i].pc == calls[i + period].pc;
        i = repeats ? i + 1 : first;
        period += !repeats;
    }
    GuestAddr head = 0;
    size_t fewest = SIZE_MAX;
    for (size_t i = first;
         chain.count >= FEWEST_CALLS && first + 2 * period <= end && i < first + period; i++) {
        size_t count = 0;
        for (size_t j = first; j < first + period; j++)
            count += calls[j].pc == calls[i].pc;
        head = count < fewest ? calls[i].pc : head;
        fewest = min_u64(fewest, count);
    }
    free(chain.frames);
    return head;
}

bool may_overflow_have_cause(const Machine *machine, const Finding *finding)
{
    const GuestThread *thread = machine_thread_with_id((Machine *)machine, finding->thread);
    const Stack *stack = thread ? machine_thread_stack((Machine *)machine, thread) : NULL;
    /* A stack is enlarged in order to be measured, and the report then has its verdict. */
    return stack && !stack_spec(stack)->enlarged_size &&
           (has_huge_frame(finding) || head_of_recursion((Machine *)machine, thread));
}

typedef struct HeadCall {
    uint64_t moment;
    size_t depth;
    uint64_t arguments[CALL_ARGUMENTS];
} HeadCall;

typedef struct OpenCalls {
    Past *past;
    uint32_t thread;
    HeadCall *calls;
} OpenCalls;

static void drop_returned_calls(OpenCalls *open, size_t depth)
{
    while (arrlenu(open->calls) && arrlast(open->calls).depth >= depth)
        (void)arrpop(open->calls);
}

static bool note_call(Query *query, GuestThread *thread)
{
    OpenCalls *open = query->context;
    HeadCall call = {open->past->machine->instructions,
                     .depth = call_depth_of(open->past->debugger, thread).calls};
    if (thread->id == open->thread) {
        memcpy(call.arguments, thread->regs.r, sizeof call.arguments);
        drop_returned_calls(open, call.depth);
        arrput(open->calls, call);
    }
    return false;
}

/* The last of that call's instances that are open; an stb_ds array. */
static HeadCall *open_head_calls(Past *past, const Finding *finding)
{
    const uint64_t end = finding->instructions;
    OpenCalls open = {past, .thread = finding->thread};
    if (!past_go(past, end) || past_thread(past)->id != finding->thread)
        return NULL;
    Query query = {&open, .pc = head_of_recursion(past->machine, past_thread(past)),
                   .visit = note_call};
    if (query.pc &&
        past_scan(past, max_u64(end - min_u64(end, EXAMINED_INSTRUCTIONS), past_first(past)), end,
                  &query))
        drop_returned_calls(&open, call_depth_of(past->debugger, past_thread(past)).calls);
    else
        arrfree(open.calls);
    return open.calls;
}

/* How many calls back the arguments were most like the last one's, as after a lap of a cycle. */
static size_t likeliest_period(const HeadCall *calls)
{
    const HeadCall *last = &arrlast(calls);
    size_t period = 1;
    size_t most = 0;
    for (size_t back = 1; back < arrlenu(calls); back++) {
        size_t same = 0;
        for (size_t i = 0; i < CALL_ARGUMENTS; i++)
            same += (last - back)->arguments[i] == last->arguments[i];
        period = same > most ? back : period;
        most = max_u64(most, same);
    }
    return period;
}

/* Each move back restores a stack of very many calls, so only two periods are tried. */
static bool find_endless_round(Past *past, const HeadCall *calls, Iteration *round)
{
    const HeadCall *last = &arrlast(calls);
    const size_t period = likeliest_period(calls);
    *round = iteration_between(past, (last - period)->moment, last->moment);
    if (iteration_repeats(past, round))
        return true;
    *round = period > 1 ? iteration_between(past, last[-1].moment, last->moment) : *round;
    return period > 1 && iteration_repeats(past, round);
}

static bool count_parameter(void *context, const char *name, const Value *value)
{
    (void)name;
    size_t *count = context;
    const Type *type = value->type;
    const bool is_word = (type_is_scalar(type) && type->kind != TYPE_FLOAT);
    /* Any other kind takes more registers, or others, and is not compared. */
    *count += is_word ? 1 + (type->size > sizeof(uint32_t) && type_is_integral(type))
                      : CALL_ARGUMENTS + 1;
    return true;
}

/* Whether the last call has the arguments of an earlier one that was made at `since` or later. */
static bool repeats_arguments(Past *past, const HeadCall *calls, uint64_t since)
{
    const HeadCall *last = &arrlast(calls);
    if (!past_go(past, last[-1].moment + 1))
        return false;
    /* A copy of a function, such as `f.isra.0`, has other parameters than the debug info says. */
    Symbol callee;
    if (symbols_at(past->machine->symbols, past_thread(past)->regs.pc, &callee) &&
        strchr(callee.name, '.'))
        return false;
    Scope scope = scope_open(past->machine, past->debugger->names, past_thread(past), NULL);
    size_t count = 0;
    names_visit_locals(&scope, true, count_parameter, &count);
    scope_close(&scope);
    bool repeats = false;
    for (const HeadCall *call = calls; count && count <= past_word_size(past) && call < last;
         call++)
        repeats |= call->moment >= since &&
                   memcmp(call->arguments, last->arguments, count * sizeof *last->arguments) == 0;
    return repeats;
}

static void describe_test(Explanation *explanation, uint64_t test)
{
    Past *past = explanation->past;
    const Site site = site_at(past, test, 0);
    TestedValue *values = tested_values(past, test, false);
    if (!values)
        return;
    const TestedValue tested = values[0];
    const Slice *slice = &tested.slice;
    arrfree(values);
    explanation_add(explanation, &site, "in one of those calls, a test in %s finds the value %s",
                    site_place(&site).text, phrase_value(past, tested.value, false).text);
    explanation->is_about_test = true;
    explanation->is_about_number = tested.value != 0;
    /* Where a sound pointer came from says nothing about why it is not null. */
    const bool is_pointer = past_is_pointer(past, tested.value);
    if (describe_if_misused(explanation, slice))
        return;
    if (is_pointer)
        describe_steps(explanation, slice, 1);
    else
        describe_slice_briefly(explanation, slice);
}

static void describe_ways_out(Explanation *explanation, const Iteration *round)
{
    Past *past = explanation->past;
    uint64_t branch = round->end;
    const size_t first = arrlenu(explanation->steps);
    for (unsigned i = 0; i < MOST_BRANCHES && arrlenu(explanation->steps) < first + MOST_WAYS_OUT &&
                         find_deciding_branch(past, branch, TARGET_ORDINARY, &branch);
         i++) {
        const Site site = site_at(past, branch, 0);
        if (!explanation_mentions(explanation, site_line(&site).text))
            explanation_add(explanation, &site, "%s that could have avoided the call is in %s",
                            !i                                    ? "the last test"
                            : arrlenu(explanation->steps) > first ? "an earlier test"
                                                                  : "a test",
                            site_place(&site).text);
    }
}

/* The last tests of the calls that stay open are those that let the recursion go on. */
static void describe_tests(Explanation *explanation, const Iteration *round)
{
    Past *past = explanation->past;
    CallWalk walk;
    if (!call_walk_begin(past, round->end, &walk))
        return;
    walk.enters_callers = true;
    const Executed *executed;
    while ((executed = call_walk_back(past, &walk)) && walk.moment > round->start) {
        if (!executed->tests || !is_test_at(past, walk.moment))
            continue;
        describe_test(explanation, walk.moment);
        return describe_ways_out(explanation, round);
    }
    const Site site = site_at(past, round->end, 0);
    if (executed)
        explanation_add(explanation, &site,
                        "its own code makes no test between one call and the next");
}

/* The first value of the count is the one that has missed the end. */
static void describe_receding_test(Explanation *explanation, uint64_t test)
{
    Past *past = explanation->past;
    const DataNode *comparison = go_to_comparison(past, test);
    const Phrase first = phrase_value(past, comparison ? comparison->a->value : 0, false);
    const Phrase second = phrase_value(past,
                                       !comparison                  ? 0
                                       : comparison->op == DATA_ADD ? -comparison->b->value
                                                                    : comparison->b->value,
                                       false);
    const Site site = site_at(past, test, 0);
    if (comparison)
        explanation_add(explanation, &site,
                        "a test in %s compares %s with %s, and each call takes them further apart",
                        site_place(&site).text, first.text, second.text);
}

/* As for an array of variable length, or `alloca`. */
static bool describe_computed_size(Explanation *explanation, const Site *site)
{
    Past *past = explanation->past;
    const DataFlow *flow = past_flow(past);
    for (size_t i = 0; i < flow->write_count; i++) {
        const DataNode *sp = flow->writes[i].value;
        if (flow->writes[i].address || flow->writes[i].place != offsetof(Registers, sp) ||
            sp->op != DATA_SUBTRACT || sp->b->op == DATA_CONSTANT)
            continue;
        const uint64_t size = sp->b->value;
        const Slice slice = slice_from_node(past, sp->b, FOLLOW_NUMBER);
        if (!slice.steps)
            break;
        explanation_add(explanation, site, "%s asked for %s of stack, a size that it had computed",
                        site_place(site).text, phrase_bytes(size).text);
        explanation->is_about_number = true;
        describe_slice(explanation, &slice);
        return true;
    }
    return false;
}

static void describe_huge_frame(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    const Site site = site_at(past, finding->instructions, 0);
    if (site.thread != finding->thread || describe_computed_size(explanation, &site) ||
        !past_go(past, site.moment))
        return;
    const Object largest = largest_local(past);
    const Stack *stack = machine_thread_stack(past->machine, past_thread(past));
    if (stack && largest.size > stack_spec(stack)->size / 2 && largest.declared.text[0])
        explanation_add(explanation, &site, "the frame holds %s, which is declared at %s",
                        phrase_object(&largest).text, largest.declared.text);
}

/* Where functions call each other in turn, the mistake may be in any of them. */
static void describe_other_calls(Explanation *explanation, const Site *head)
{
    const CallFrame *calls = head->chain.frames;
    size_t period = 1;
    while (period < head->chain.count && calls[period].pc != calls[0].pc)
        period++;
    const BacktraceFrame *rows = head->backtrace.frames;
    const size_t first = arrlenu(explanation->steps);
    for (size_t i = period < head->chain.count ? period : 0; i-- > 0;) {
        for (size_t row = arrlenu(rows);
             row-- > head->row + 1 && arrlenu(explanation->steps) < first + MOST_OTHER_CALLS;) {
            if (rows[row].pc == calls[i].pc && frame_is_in_own_source(&rows[row]) &&
                !site_calls_own_part(head, row) &&
                !explanation_mentions(explanation, phrase_line(&rows[row]).text))
                explanation_add(explanation, head, "each round also makes the call in %s at %s",
                                phrase_function(&rows[row]).text, phrase_line(&rows[row]).text);
        }
    }
}

void explain_stack_overflow(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    if (has_huge_frame(finding))
        return describe_huge_frame(explanation, finding);
    const bool is_alone =
        past_go(past, finding->instructions) && arrlenu(past->machine->threads) == 1;
    HeadCall *heads = open_head_calls(past, finding);
    Iteration round;
    const bool has_round = arrlenu(heads) > 1;
    const bool is_endless = has_round && find_endless_round(past, heads, &round);
    const bool is_same = has_round && repeats_arguments(past, heads, is_endless ? round.start : 0);
    arrfree(heads);
    if (!is_endless && !is_same)
        return;
    const Site site = site_past_own_part((Site[]){site_at(past, round.end, 0)});
    explanation_add(explanation, &site, "the call in %s keeps recurring%s%s",
                    site_place(&site).text, is_same ? " with the same arguments" : "",
                    is_endless ? ", and each of its tests turns out the same"
                               : ", though the recursion could not be shown to be endless");
    describe_other_calls(explanation, &site);
    if (!is_endless)
        return describe_ways_out(explanation, &round);
    const bool is_cyclic = describe_cyclic_data(explanation, &round);
    if (!is_cyclic && round.receding_test)
        describe_receding_test(explanation, round.receding_test);
    else if (!is_cyclic)
        describe_tests(explanation, &round);
    explanation->headline = phrase(
        "%s, in a recursion that %s", finding->message,
        is_alone ? "can never end" : "cannot end unless another thread changes what it tests");
}
