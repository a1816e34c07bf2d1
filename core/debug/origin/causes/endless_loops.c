/* Says whether the loop that a limit has stopped could ever have ended, and what it repeats. */
#include "core/debug/origin/causes/causes.h"

#include "core/base/containers.h"
#include "core/debug/origin/causes/cyclic_data.h"

#include <inttypes.h>
#include <string.h>

enum {
    EXAMINED_INSTRUCTIONS = 1 << 14, /* instructions, in which two iterations must fit */
    MOST_JOINED = 4,                 /* where iterations take turns, as with a flag that flips */
    COMPARED_INSTRUCTIONS = 256,
    MOST_CALLS_LISTED = 4,
    NARROWED_WITHIN = 6, /* instructions after a call */
};

/* Its head is the rarest instruction that repeats in the outermost call that runs at all. */
static uint64_t *moments_at_head(Past *past, uint32_t thread, uint64_t end)
{
    struct {
        GuestAddr key;
        uint64_t *value;
    } *visits = NULL;
    size_t fewest_calls = SIZE_MAX;
    GuestAddr head = 0;
    for (uint64_t moment = max_u64(end - min_u64(end, EXAMINED_INSTRUCTIONS), past_first(past));
         moment < end; moment++) {
        const Executed *executed = past_executed(past, moment);
        if (!executed)
            break;
        if (executed->thread != thread || executed->depth.calls > fewest_calls)
            continue;
        uint64_t *moments = hmget(visits, executed->pc);
        arrput(moments, moment);
        hmput(visits, executed->pc, moments);
        if (arrlenu(moments) > 2 && (executed->depth.calls < fewest_calls ||
                                     arrlenu(moments) <= arrlenu(hmget(visits, head)))) {
            fewest_calls = executed->depth.calls;
            head = executed->pc;
        }
    }
    uint64_t *found = NULL;
    for (size_t i = 0; i < hmlenu(visits); i++) {
        if (visits[i].key == head)
            found = visits[i].value;
        else
            arrfree(visits[i].value);
    }
    hmfree(visits);
    return found;
}

/* How many iterations back the same places were last read, as after a lap of a list. */
static size_t likeliest_period(Past *past, const uint64_t *heads)
{
    const size_t last = arrlenu(heads) - 1;
    const uint64_t length = min_u64(heads[last] - heads[last - 1], COMPARED_INSTRUCTIONS);
    GuestAddr loaded[COMPARED_INSTRUCTIONS];
    size_t period = 1;
    size_t most = 0;
    for (size_t back = 0; back < last; back++) {
        size_t same = 0;
        for (uint64_t i = 0; i < length; i++) {
            const Executed *executed = past_executed(past, heads[last - back] - 1 - i);
            const GuestAddr address = executed ? executed->loaded.start : 0;
            loaded[i] = back ? loaded[i] : address;
            same += back && address && address == loaded[i];
        }
        period = same > most ? back : period;
        most = max_u64(most, same);
    }
    return period;
}

/* Joins as many of the last iterations as it takes. If that fails, it gives the last one. */
static bool find_endless_iteration(Past *past, const uint64_t *heads, Iteration *iteration)
{
    const size_t last = arrlenu(heads) - 1;
    for (size_t i = 1; i <= min_u64(last, MOST_JOINED + 1); i++) {
        const size_t joined = i <= MOST_JOINED ? i : likeliest_period(past, heads);
        if (joined < i)
            break;
        *iteration = iteration_between(past, heads[last - joined], heads[last]);
        if (iteration_repeats(past, iteration))
            return true;
    }
    *iteration = iteration_between(past, heads[last - 1], heads[last]);
    return false;
}

/* Code that is right where `char` is signed waits for a -1 that it has turned into 255. */
static void describe_if_narrowed(Explanation *explanation, uint64_t returned)
{
    Past *past = explanation->past;
    for (uint64_t moment = returned;
         moment < min_u64(returned + NARROWED_WITHIN, past->end) && past_go(past, moment);
         moment++) {
        const DataFlow *flow = past_flow(past);
        for (const DataWrite *write = flow->writes; write < flow->writes + flow->write_count;
             write++) {
            const DataNode *source = write->value;
            while (source->a && source->op != DATA_LOAD)
                source = source->a;
            if ((uint32_t)source->value == UINT32_MAX && source->op == DATA_REGISTER &&
                (write->size == 1 || write->value->value == UINT8_MAX)) {
                const Site site = site_here(past, 0);
                explanation_add(explanation, &site,
                                "%s keeps only 8 bits of that, which makes it 255: plain `char` is "
                                "unsigned on ARM",
                                site_place(&site).text);
                return;
            }
        }
    }
}

static void describe_calls(Explanation *explanation, const Iteration *loop, uint32_t thread)
{
    Past *past = explanation->past;
    const size_t first_step = arrlenu(explanation->steps);
    for (uint64_t moment = loop->start;
         moment + 1 < past->end && moment < loop->end &&
         arrlenu(explanation->steps) < first_step + MOST_CALLS_LISTED;
         moment++) {
        const Executed *executed = past_executed(past, moment);
        if (!executed || executed->thread != thread || !executed->calls ||
            executed->depth.calls != loop->depth.calls)
            continue;
        const Site inside = site_at(past, moment + 1, 0);
        const PastCall call = inside.chain.count > executed->depth.calls || inside.backtrace.omitted
                                  ? call_around(past, &inside, 0)
                                  : (PastCall){0};
        uint64_t returned;
        if (!call.is_known)
            continue;
        const PastFailure request = failed_request_in(past, &call);
        const bool fails = call.letters && find_return(past, moment, &returned) &&
                           past_go(past, returned) &&
                           (uint32_t)past_thread(past)->regs.r[0] == UINT32_MAX;
        explanation_add(
            explanation, &call.site, "each iteration calls %s at %s%s%s", call.text.text,
            site_line(&call.site).text, fails ? ", which returns -1" : "",
            request.is_known ? phrase("; %s fails: %s", request.text.text, request.reason.text).text
                             : "");
        if (fails)
            describe_if_narrowed(explanation, returned);
    }
}

/* What a loop with no calls is waiting for. */
static void describe_variables(Explanation *explanation, const Iteration *loop)
{
    Past *past = explanation->past;
    const size_t first_step = arrlenu(explanation->steps);
    for (uint64_t moment = loop->start;
         moment < loop->end && arrlenu(explanation->steps) < first_step + 2; moment++) {
        const Executed *executed = past_executed(past, moment);
        if (!executed || !executed->tests || executed->depth.calls != loop->depth.calls ||
            !past_go(past, moment))
            continue;
        const uint64_t budget = past->budget;
        past->budget = 0;
        const Slice slice = slice_from_node(past, past_flow(past)->condition, FOLLOW_BAD_VALUE);
        past->budget = budget;
        const SliceStep *load = slice.steps;
        if (load && load->kind == STEP_LOAD && load->name.text[0] &&
            load->site.moment + EXAMINED_INSTRUCTIONS > moment)
            explanation_add(explanation, &load->site, "each iteration tests %s at %s, which is %s",
                            load->name.text, site_line(&load->site).text,
                            phrase_value(past, load->value, false).text);
    }
}

void explain_endless_loop(Explanation *explanation, const Finding *finding)
{
    Past *past = explanation->past;
    const uint32_t thread = finding->thread;
    const bool is_alone = arrlenu(past->machine->threads) == 1;
    const uint64_t end = history_last_ran(past->debugger, thread, finding->instructions);
    uint64_t *heads = end ? moments_at_head(past, thread, end) : NULL;
    const size_t count = arrlenu(heads);
    /* A loop that the thread has left is of no interest. */
    if (!count || end - heads[count - 1] > 2 * (heads[count - 1] - heads[count - 2])) {
        arrfree(heads);
        return;
    }
    Iteration loop;
    const bool is_endless = find_endless_iteration(past, heads, &loop);
    arrfree(heads);
    const Site site = site_at(past, loop.start, 0);
    const char *outcome = !is_endless  ? "changes what it tests as it goes, so it may yet end"
                          : loop.traps ? "cannot end unless a system call gives another answer"
                          : is_alone   ? "can never end: nothing that it tests changes"
                                       : "cannot end unless another thread changes what it tests";
    explanation_add(explanation, &site, "the loop in %s%s%s %s", site_library_function(&site).text,
                    site.library_calls ? " in " : "", site_place(&site).text,
                    loop.is_interleaved ? "takes turns with other threads" : outcome);
    if (is_endless && !loop.traps && is_alone)
        explanation->headline = phrase("%s, in a loop in %s that can never end", finding->message,
                                       site_actor(&site).text);
    if (is_endless && !loop.traps && describe_cyclic_data(explanation, &loop))
        return;
    describe_calls(explanation, &loop, thread);
    if (is_endless)
        describe_variables(explanation, &loop);
    if (is_endless && !explanation->has_failure)
        describe_last_failed_path(explanation, 0, loop.start);
}
