/*
 * Follows the latest allocation's result forwards, out through any functions that return it. It was
 * dropped if it was stored only in frames that have gone, and a caller then left it unread.
 */
#include "core/debug/origin/causes/dropped_blocks.h"

#include "core/base/containers.h"

enum {
    LONGEST_GAP = 512, /* instructions from the allocation to the load */
    LONGEST_DELAY = 4, /* by which a compiler may put off the use of a result */
    LARGEST_PUSH = 512,
    SPARE_BUDGET = 1 << 26,
};

static bool reads_result(const DataFlow *flow)
{
    for (size_t i = 0; i < flow->node_count; i++) {
        if (flow->nodes[i].op == DATA_REGISTER && flow->nodes[i].place == 0)
            return true;
    }
    return flow->flow == FLOW_CALL; /* which may take it as an argument */
}

/*
 * The highest place that the instruction stores the block in; UINT64_MAX if it is below the stack.
 */
static GuestAddr place_stored(Past *past, GuestAddr block)
{
    const DataFlow *flow = past_flow(past);
    const GuestAddr sp = past_thread(past)->regs.sp;
    GuestAddr highest = 0;
    for (const DataWrite *write = flow->writes; write < flow->writes + flow->write_count; write++) {
        if (write->address && write->value->value == block)
            highest =
                write->place + LARGEST_PUSH < sp ? UINT64_MAX : max_u64(highest, write->place);
    }
    return highest;
}

/* The moment at which the call returned whose result was dropped, or 0. */
static uint64_t find_drop(Past *past, const HeapCall *made, uint64_t before)
{
    uint64_t returned = 0;
    GuestAddr stored = 0;
    size_t fewest_calls = SIZE_MAX;
    for (uint64_t moment = made->returned; moment <= before; moment++) {
        const Executed *executed = past_executed(past, moment);
        const bool overwrites = executed && executed->registers & register_bit(0);
        if (!past_go(past, moment) || past_thread(past)->id != made->thread)
            return 0;
        stored = max_u64(stored, place_stored(past, made->result));
        const size_t calls = call_depth_of(past->debugger, past_thread(past)).calls;
        if (calls < fewest_calls) {
            fewest_calls = calls;
            if (past_thread(past)->regs.r[0] != made->result)
                return 0;
            returned = stored < past_thread(past)->regs.sp ? moment : 0;
        }
        if (reads_result(past_flow(past)))
            returned = 0;
        else if (returned && overwrites)
            return returned;
    }
    return before - returned > LONGEST_DELAY ? returned : 0;
}

bool describe_dropped_block(Explanation *explanation, const SliceStep *load)
{
    Past *past = explanation->past;
    const uint64_t moment = load->site.moment;
    const uint64_t earliest = moment - min_u64(moment, LONGEST_GAP);
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    HeapCall *latest = heap_latest_allocations(past, earliest, moment, 1);
    const HeapCall made = latest ? latest[0] : (HeapCall){0};
    arrfree(latest);
    const uint64_t returned = made.result && made.returned > earliest && made.returned <= moment
                                  ? find_drop(past, &made, min_u64(moment + LONGEST_GAP, past->end))
                                  : 0;
    uint64_t call;
    const bool is_dropped =
        returned && returned <= moment && find_call(past, returned - 1, 0, 0, &call);
    past->budget = budget;
    if (!is_dropped)
        return false;
    const Site site = site_at(past, call, 0);
    explanation_add(
        explanation, &site,
        "just before, %s had made no use of the result of a call at %s: a block of %s from %s",
        site_function(&site).text, site_line(&site).text, phrase_bytes(made.size).text,
        made.function->name);
    return true;
}
