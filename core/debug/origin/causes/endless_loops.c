/*
 * Whether the loop that a limit has stopped could ever have ended. Two iterations are compared, and
 * whatever differs between them is marked as changing, along with all that is computed from it. If
 * no test, address or jump in the iteration depends on anything marked, every later iteration is
 * the same.
 */
#include "core/debug/origin/causes/causes.h"

#include "core/base/containers.h"

#include <inttypes.h>
#include <string.h>

enum {
    EXAMINED_INSTRUCTIONS = 1 << 14, /* instructions, in which two iterations must fit */
    MOST_ITERATIONS_JOINED = 4,      /* where iterations take turns, as with a flag that flips */
    MOST_PASSES = 4,
    MOST_CALLS_LISTED = 4,
    NARROWED_WITHIN = 6, /* instructions after a call */
};

/* A byte of memory, or with REGISTER_KEY a byte of Registers. An stb_ds map. */
typedef struct Byte {
    uint64_t key;
    uint8_t value;
} Byte;

#define REGISTER_KEY ((uint64_t)1 << 63)

typedef struct Loop {
    uint64_t start, end; /* of one iteration */
    CallDepth depth;
    bool traps, is_interleaved;
} Loop;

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

static void mark(Byte **changing, uint64_t key, unsigned size, bool on)
{
    for (unsigned i = 0; i < size; i++) {
        if (on)
            hmput(*changing, key + i, 1);
        else
            (void)hmdel(*changing, key + i);
    }
}

static bool is_marked(Byte **changing, uint64_t key, unsigned size)
{
    bool marked = false;
    for (unsigned i = 0; i < size; i++)
        marked |= hmgeti(*changing, key + i) >= 0;
    return marked;
}

/* The bytes that an iteration leaves other than it found them. */
static bool find_changes(Past *past, const Loop *loop, Byte **changing)
{
    Byte *before = NULL;
    for (uint64_t moment = loop->start; moment < loop->end; moment++) {
        const Executed *executed = past_executed(past, moment);
        for (GuestAddr at = executed ? executed->stored.start : 0;
             executed && at < executed->stored.end; at++)
            hmput(before, at, 0);
    }
    bool whole = past_go(past, loop->start);
    const Registers regs = past_thread(past)->regs;
    for (size_t i = 0; i < hmlenu(before); i++)
        whole &= mem_peek(past->machine->memory, before[i].key, &before[i].value, 1);
    whole &= past_go(past, loop->end);
    for (size_t i = 0; whole && i < hmlenu(before); i++) {
        uint8_t now;
        whole = mem_peek(past->machine->memory, before[i].key, &now, 1);
        if (now != before[i].value)
            mark(changing, before[i].key, 1, true);
    }
    for (size_t i = 0; whole && i < sizeof regs; i++) {
        if (((const uint8_t *)&regs)[i] != ((const uint8_t *)&past_thread(past)->regs)[i])
            mark(changing, REGISTER_KEY + i, 1, true);
    }
    hmfree(before);
    return whole;
}

/* False if what the instruction does, as opposed to what it computes, depends on a marked byte. */
static bool propagate_taint(const DataFlow *flow, Byte **changing)
{
    bool marks[MOST_DATA_NODES];
#define MARKED(node)                                                                               \
    ((node) && ((size_t)((node)-flow->nodes) >= flow->node_count || marks[(node)-flow->nodes]))
    bool is_invariant = true;
    for (size_t i = 0; i < flow->node_count; i++) {
        const DataNode *node = &flow->nodes[i];
        const bool is_read = node->op == DATA_LOAD || node->op == DATA_REGISTER;
        const uint64_t key = node->place + (node->op == DATA_REGISTER ? REGISTER_KEY : 0);
        /* A routine that takes no operand reads something else, such as the clock. */
        marks[i] = MARKED(node->a) || MARKED(node->b) ||
                   (is_read && is_marked(changing, key, node->size)) ||
                   (!node->is_known && node->op == DATA_OTHER);
        is_invariant &= node->op != DATA_LOAD || !MARKED(node->a);
    }
    is_invariant &= !MARKED(flow->condition);
    for (const DataWrite *write = flow->writes; write < flow->writes + flow->write_count; write++) {
        const bool is_register = !write->address;
        is_invariant &=
            !MARKED(write->address) &&
            !(is_register && write->place == offsetof(Registers, pc) && MARKED(write->value));
        mark(changing, write->place + (is_register ? REGISTER_KEY : 0), write->size,
             MARKED(write->value));
    }
#undef MARKED
    return is_invariant;
}

static bool repeats_for_ever(Past *past, const Loop *loop)
{
    Byte *changing = NULL;
    bool is_invariant = find_changes(past, loop, &changing);
    size_t known = SIZE_MAX;
    for (unsigned pass = 0; is_invariant && hmlenu(changing) && hmlenu(changing) != known; pass++) {
        known = hmlenu(changing);
        Byte *marked = NULL;
        for (size_t i = 0; i < known; i++)
            hmputs(marked, changing[i]);
        is_invariant = pass < MOST_PASSES;
        for (uint64_t moment = loop->start; is_invariant && moment < loop->end; moment++)
            is_invariant = past_go(past, moment) && propagate_taint(past_flow(past), &marked);
        for (size_t i = 0; i < hmlenu(marked); i++)
            hmputs(changing, marked[i]);
        hmfree(marked);
    }
    hmfree(changing);
    return is_invariant;
}

static Loop loop_between(Past *past, uint64_t start, uint64_t end, uint32_t thread)
{
    Loop loop = {start, .end = end};
    for (uint64_t moment = end; moment-- > start;) {
        const Executed *executed = past_executed(past, moment);
        loop.is_interleaved |= !executed || executed->thread != thread;
        loop.traps |= executed && executed->traps;
        loop.depth = executed ? executed->depth : loop.depth;
    }
    return loop;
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

static void describe_calls(Explanation *explanation, const Loop *loop, uint32_t thread)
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
static void describe_variables(Explanation *explanation, const Loop *loop)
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
    Loop loop;
    bool is_endless = false;
    for (size_t iterations = 1;
         !is_endless && iterations < min_u64(count, MOST_ITERATIONS_JOINED + 1); iterations++) {
        loop = loop_between(past, heads[count - 1 - iterations], heads[count - 1], thread);
        is_endless = !loop.is_interleaved && repeats_for_ever(past, &loop);
    }
    if (!is_endless)
        loop = loop_between(past, heads[count - 2], heads[count - 1], thread);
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
    describe_calls(explanation, &loop, thread);
    if (is_endless)
        describe_variables(explanation, &loop);
    if (is_endless && !explanation->has_failure)
        describe_last_failed_path(explanation, 0, loop.start);
}
