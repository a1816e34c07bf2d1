/*
 * Follows the latest allocation's result forwards, out through any functions that return it. It was
 * dropped if it was stored only in frames that have gone, and a caller then left it unread.
 */
#include "core/debug/origin/causes/dropped_blocks.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/branches.h"
#include "core/debug/origin/slice/unused.h"

#include <dwarf.h>
#include <string.h>

enum {
    LONGEST_GAP = 512, /* instructions from the allocation to the load */
    LONGEST_DELAY = 4, /* by which a compiler may put off the use of a result */
    LARGEST_PUSH = 512,
    MOST_SCOPES = 64,
    MOST_WRAPPERS = 6,
    LONGEST_LOOK_BACK = 1 << 16,
    MOST_ALLOCATIONS = 48,
    SPARE_BUDGET = 1 << 26,
};

/* Before ARMv6K, that is `mov r0, r0`. */
static bool is_nop(const DataFlow *flow)
{
    const DataNode *value = flow->write_count == 1 ? flow->writes[0].value : NULL;
    return value && !flow->writes[0].address && value->op == DATA_REGISTER &&
           value->place == flow->writes[0].place;
}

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
        if (is_nop(past_flow(past)))
            continue;
        if (reads_result(past_flow(past)))
            returned = 0;
        else if (returned && overwrites)
            return returned;
    }
    return before - returned > LONGEST_DELAY ? returned : 0;
}

static bool returns_pointer(Symbols *symbols, GuestAddr pc, const char *function)
{
    Dwarf_Die scopes[MOST_SCOPES];
    for (size_t i = scopes_at(symbols, pc, scopes, MOST_SCOPES); i-- > 0;) {
        if (dwarf_diename(&scopes[i]) && strcmp(dwarf_diename(&scopes[i]), function) == 0)
            return tag_of_type(&scopes[i]) == DW_TAG_pointer_type;
    }
    return false;
}

/* A call of the function of `use` that led to the allocation, and whose pointer it did not take. */
static bool describe_bare_call(Explanation *explanation, const HeapCall *made, const Site *use)
{
    const Site site = heap_call_site(explanation->past, made);
    for (size_t i = site.row; i < min_u64(arrlenu(site.backtrace.frames), site.row + MOST_WRAPPERS);
         i++) {
        const Statement statement = statement_of_row(&site, i);
        const char *callee = find_unused_pointer(&statement);
        if (!callee ||
            strcmp(phrase_function(&site.backtrace.frames[i]).text, site_function(use).text) != 0)
            continue;
        explanation_add(
            explanation, &site,
            "just before, %s had made no use of the result of a call at %s: a pointer from %s",
            site_function(use).text, statement_line(&statement).text, callee);
        return true;
    }
    return false;
}

static bool describe_if_dropped(Explanation *explanation, const HeapCall *made, const Site *use)
{
    Past *past = explanation->past;
    const bool is_recent = made->returned + LONGEST_GAP > use->moment;
    const uint64_t returned =
        find_drop(past, made, min_u64(made->returned + 2 * LONGEST_GAP, past->end));
    uint64_t call;
    const bool is_dropped =
        returned && returned <= use->moment && find_call(past, returned - 1, 0, 0, &call);
    const Site site = is_dropped ? site_at(past, call, 0) : *use;
    if (!is_dropped)
        return is_recent && describe_bare_call(explanation, made, use);
    if (!is_recent && !site_is_in_open_call(&site, use))
        return false;
    explanation_add(explanation, &site,
                    "%s, %s had made no use of the result of a call at %s: a block of %s from %s",
                    is_recent ? "just before" : "earlier", site_function(&site).text,
                    site_line(&site).text, phrase_bytes(made->size).text, made->function->name);
    return true;
}

/* A program's own allocator is known only by its name, and by returning a pointer. */
static bool describe_dropped_by_own_allocator(Explanation *explanation, const Site *use)
{
    Past *past = explanation->past;
    CallWalk walk;
    if (!call_walk_begin(past, use->moment, &walk))
        return false;
    uint64_t returned = use->moment;
    const Executed *executed;
    while ((executed = call_walk_back(past, &walk)) && !executed->calls &&
           walk.instructions < LONGEST_GAP)
        returned = walk.moment;
    if (!executed || !executed->calls)
        return false;
    const Site callee = site_at(past, walk.moment + 1, 0);
    const Phrase name = site_function(&callee);
    if (!site_is_in_program(&callee) || !is_named_as_heap_wrapper(name.text) ||
        !returns_pointer(callee.symbols, callee.chain.frames[0].pc, name.text) ||
        !past_go(past, returned))
        return false;
    const HeapCall made = {
        .returned = returned, .result = past_thread(past)->regs.r[0], .thread = use->thread};
    if (!made.result ||
        find_drop(past, &made, min_u64(returned + LONGEST_GAP, past->end)) != returned)
        return false;
    const Site site = site_at(past, walk.moment, 0);
    explanation_add(
        explanation, &site,
        "just before, %s had made no use of the result of a call at %s: a pointer from %s",
        site_function(&site).text, site_line(&site).text, name.text);
    return true;
}

bool describe_dropped_block(Explanation *explanation, const Site *use, bool looks_back)
{
    Past *past = explanation->past;
    const uint64_t budget = past->budget;
    past->budget = min_u64(budget, SPARE_BUDGET);
    const uint64_t earliest =
        use->moment - min_u64(use->moment, looks_back ? LONGEST_LOOK_BACK : LONGEST_GAP);
    HeapCall *latest =
        heap_latest_allocations(past, earliest, use->moment, looks_back ? MOST_ALLOCATIONS : 1);
    bool is_described = false;
    for (size_t i = 0; i < arrlenu(latest) && !is_described && latest[i].returned > earliest; i++)
        is_described = latest[i].result && latest[i].returned <= use->moment &&
                       describe_if_dropped(explanation, &latest[i], use);
    arrfree(latest);
    is_described = is_described || describe_dropped_by_own_allocator(explanation, use);
    past->budget = budget;
    return is_described;
}
