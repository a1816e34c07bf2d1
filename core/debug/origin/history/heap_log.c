/*
 * Collects past calls to the allocators. The log covers the end of the run, and grows backwards by
 * replaying ever longer intervals.
 */
#include "core/debug/origin/history/heap_log.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    FIRST_INTERVAL = 1 << 22,
    CALL_MARGIN = 1 << 20, /* a call that is open at some moment is looked for this far back */
    /* A run this short is always logged, so that an allocator with no name is known too. */
    SHORT_RUN = 1 << 26,
    LONGEST_PASS = 1 << 29,
    MOST_CALLS = 1 << 21,
    LONGEST_CALL = 1 << 24, /* a call that is open at the end of an interval is followed so far */
    MOST_OPEN_CALLS = 64,
};

typedef struct OpenHeapCall {
    uint32_t key; /* a thread */
    size_t index;
    FunctionCall call;
    AllocatorRequest request;
} OpenHeapCall;

typedef struct HeapLog {
    struct {
        GuestAddr key;
        const AllocatorFunction *value;
    } * functions;
    Tool *tool;
    HeapCall *calls; /* in the order of their entry */
    uint64_t start;  /* of the interval that they cover */
    /* The calls around one far earlier moment, which is asked about before the rest is needed. */
    HeapCall *distant_calls;
    AddressRange distant; /* the moments that they answer for */

    HeapCall *new_calls;
    uint64_t new_end;
    bool is_full; /* an interval had too many calls, and was given up */
    OpenHeapCall *open;
} HeapLog;

static bool wants_function(Tool *tool, GuestAddr pc)
{
    HeapLog *log = tool->data;
    return hmgeti(log->functions, pc) >= 0;
}

static void function_entered(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    HeapLog *log = tool->data;
    const uint64_t now = tool->machine->instructions;
    /* A call that an exception has ended is still listed as open, but lies deeper in the stack. */
    const OpenHeapCall *outer = hmgetp_null(log->open, thread->id);
    if (now >= log->new_end || (outer && (outer->call.sp > call->sp ||
                                          (outer->call.sp == call->sp &&
                                           outer->call.return_address == call->return_address &&
                                           outer->call.function != call->function))))
        return;
    if (arrlenu(log->new_calls) > MOST_CALLS) {
        log->is_full = true;
        return;
    }
    if (outer) {
        log->new_calls[outer->index].returned = now;
        log->new_calls[outer->index].has_thrown = true;
    }
    const AllocatorFunction *function = hmget(log->functions, call->function);
    const AllocatorRequest request = allocator_request(function, &thread->regs);
    hmputs(log->open, ((OpenHeapCall){thread->id, arrlenu(log->new_calls), *call, request}));
    arrput(log->new_calls,
           ((HeapCall){now, UINT64_MAX, function, request.block, 0, request.size,
                       call->return_address, thread->id, .allocates = request.allocates}));
}

static void function_returned(Tool *tool, GuestThread *thread, const FunctionCall *call)
{
    HeapLog *log = tool->data;
    const OpenHeapCall *open = hmgetp_null(log->open, thread->id);
    if (!open || open->call.sp != call->sp || open->call.return_address != call->return_address)
        return;
    HeapCall *logged = &log->new_calls[open->index];
    logged->returned = tool->machine->instructions;
    logged->result = allocator_result(&open->request, thread->regs.r[0], tool->machine->memory,
                                      tool->machine->target.arch);
    (void)hmdel(log->open, thread->id);
}

static const ToolType log_tool = {"heap log", sizeof(HeapLog),
                                  .events = {.wants_function = wants_function,
                                             .function_entered = function_entered,
                                             .function_returned = function_returned}};

static HeapLog *log_of(Past *past)
{
    if (past->heap)
        return past->heap;
    Machine *machine = past->machine;
    Tool *tool = machine_attach(machine, &log_tool, NULL);
    tool_mute(tool, true);
    HeapLog *log = past->heap = tool->data;
    *log = (HeapLog){.tool = tool, .start = past->end};
    AllocatorEntry *entries =
        allocators_find(machine->symbols, machine->memory, machine->target.arch);
    for (size_t i = 0; i < arrlenu(entries); i++)
        hmput(log->functions, entries[i].address, entries[i].function);
    arrfree(entries);
    return log;
}

/* The log began inside the calls that were open then, and took their inner calls for outer ones. */
static void join_new_calls(HeapLog *log)
{
    const size_t count = arrlenu(log->new_calls);
    for (const HeapCall *call = log->calls; call < log->calls + arrlenu(log->calls); call++) {
        bool is_inner = false;
        for (size_t i = count - min_u64(count, MOST_OPEN_CALLS);
             call < log->calls + MOST_OPEN_CALLS && i < count; i++)
            is_inner |= log->new_calls[i].thread == call->thread &&
                        log->new_calls[i].returned > call->entered;
        if (!is_inner)
            arrput(log->new_calls, *call);
    }
    arrfree(log->calls);
    log->calls = log->new_calls;
    log->new_calls = NULL;
}

/* Puts the calls that were entered from one moment up to another in `new_calls`. */
static bool collect(Past *past, HeapLog *log, uint64_t from, uint64_t to)
{
    if (!log->functions || to - from > past->budget || !past_go(past, from))
        return false;
    log->new_end = to;
    tool_mute(log->tool, false);
    bool whole = past_scan(past, from, to, NULL);
    for (uint64_t at = to, step = 256;
         whole && hmlenu(log->open) && at < past->end && step <= LONGEST_CALL;
         at += step, step *= 4)
        whole = past_scan(past, at, min_u64(at + step, past->end), NULL);
    /* The instruction after a call may be the one that crashed, so its probe has not run. */
    for (size_t i = hmlenu(log->open);
         whole && past->machine->instructions == past->end && i-- > 0;) {
        const FunctionCall call = log->open[i].call;
        GuestThread *thread = machine_thread_with_id(past->machine, log->open[i].key);
        if (thread && thread->regs.sp == call.sp &&
            thread->regs.pc == (call.return_address & ~(GuestAddr)1))
            function_returned(log->tool, thread, &call);
    }
    tool_mute(log->tool, true);
    hmfree(log->open);
    return whole;
}

/* Goes back at least as far as `needed`, in one pass if the budget allows it. */
static bool extend(Past *past, HeapLog *log, uint64_t needed)
{
    const uint64_t first = past_first(past);
    const uint64_t gap =
        log->start - needed <= min_u64(past->budget, LONGEST_PASS) ? log->start - needed : 0;
    const uint64_t wanted = past->end - first <= SHORT_RUN ? SHORT_RUN
                                                           : max_u64(max_u64(FIRST_INTERVAL, gap),
                                                                     2 * (past->end - log->start));
    const uint64_t from = log->start - min_u64(wanted, log->start - first);
    past->limit = from == log->start ? SEARCH_LIMIT_START : SEARCH_LIMIT_BUDGET;
    const bool whole = from != log->start && arrlenu(log->calls) <= MOST_CALLS && !log->is_full &&
                       collect(past, log, from, log->start) && !log->is_full;
    if (whole) {
        join_new_calls(log);
        log->start = from;
    }
    arrfree(log->new_calls);
    return whole;
}

bool heap_log_reach(Past *past, uint64_t moment)
{
    HeapLog *log = log_of(past);
    while (log->start > moment && extend(past, log, moment))
        continue;
    return log->start <= moment;
}

/* How many calls were entered up to a moment. */
static size_t calls_up_to(const HeapCall *calls, uint64_t moment)
{
    size_t low = 0;
    for (size_t high = arrlenu(calls); low < high;) {
        const size_t middle = (low + high) / 2;
        if (calls[middle].entered <= moment)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_in_distant_window(const HeapLog *log, uint64_t moment)
{
    return moment >= log->distant.start && moment < log->distant.end;
}

const HeapCall *heap_logged_call_at(Past *past, uint64_t moment, uint32_t thread)
{
    const HeapLog *log = log_of(past);
    const HeapCall *calls =
        moment < log->start && is_in_distant_window(log, moment) ? log->distant_calls : log->calls;
    for (size_t i = calls_up_to(calls, moment); i-- > 0;) {
        if (calls[i].thread == thread)
            return calls[i].returned > moment ? &calls[i] : NULL;
    }
    return NULL;
}

/*
 * Extending the log to a distant moment would replay all that follows, and leave the machine there.
 */
static void cover(Past *past, uint64_t moment)
{
    HeapLog *log = log_of(past);
    const uint64_t from = max_u64(moment - min_u64(moment, CALL_MARGIN), past_first(past));
    if (moment + SHORT_RUN >= log->start) {
        heap_log_reach(past, from);
    } else if (!is_in_distant_window(log, moment)) {
        const uint64_t earlier = max_u64(from - min_u64(from, CALL_MARGIN), past_first(past));
        const AddressRange window = {from, moment + CALL_MARGIN};
        if (collect(past, log, earlier, window.end)) {
            arrfree(log->distant_calls);
            log->distant_calls = log->new_calls;
            log->new_calls = NULL;
            log->distant = window;
        }
        arrfree(log->new_calls);
    }
}

/* Whether the log is worth collecting: a call chain with names shows if an allocator is open. */
static bool may_be_in_allocator(const Past *past, const Site *site)
{
    const BacktraceFrame *rows = site->backtrace.frames;
    for (size_t i = 0; i < site->row; i++) {
        const char *name = rows[i].place.function;
        if (name && (strstr(name, "alloc") || strstr(name, "free") || strstr(name, "operator") ||
                     strstr(name, "lign") || strstr(name, "linear") || strstr(name, "vram")))
            return true;
    }
    return rows && !rows[0].place.function && past->end - site->moment <= SHORT_RUN;
}

const HeapCall *heap_call_at(Past *past, const Site *site)
{
    if (may_be_in_allocator(past, site))
        cover(past, site->moment);
    const HeapCall *call =
        past->heap ? heap_logged_call_at(past, site->moment, site->thread) : NULL;
    bool is_open = call && !call->has_thrown;
    for (size_t i = 1; call && !is_open && i < site->chain.count; i++)
        is_open = call->return_address - site->chain.frames[i].pc <= sizeof(uint32_t) + 1;
    return is_open ? call : NULL;
}

HeapCall *heap_latest_allocations(Past *past, uint64_t moment, size_t most)
{
    const HeapLog *log = log_of(past);
    HeapCall *calls = NULL;
    for (size_t i = calls_up_to(log->calls, moment); i-- > 0 && arrlenu(calls) < most;) {
        if (log->calls[i].result)
            arrput(calls, log->calls[i]);
    }
    return calls;
}

bool heap_call_copies(const HeapCall *call, GuestAddr address)
{
    return call->block && call->result != call->block && address - call->result < call->size;
}

static bool frees(const HeapCall *call, GuestAddr block)
{
    return call->block == block &&
           (!call->allocates || call->result || !call->size || call->returned == UINT64_MAX);
}

/* Whether part of a freed block had been handed out again by a moment. */
static bool was_reused(const HeapLog *log, const BlockLifetime *block, uint64_t moment)
{
    const AddressRange old = {block->made.result, block->made.result + block->made.size};
    const HeapCall *end = log->calls + calls_up_to(log->calls, moment);
    for (const HeapCall *call = log->calls + calls_up_to(log->calls, block->freed.entered - 1);
         call < end; call++) {
        if (call->result &&
            ranges_overlap(old, (AddressRange){call->result, call->result + call->size}))
            return true;
    }
    return false;
}

BlockLifetime heap_block_at(Past *past, GuestAddr address, uint64_t moment)
{
    HeapLog *log = log_of(past);
    BlockLifetime block = {0};
    /*
     * The block is older than the moment, and going back a second time would cost a whole replay.
     */
    heap_log_reach(past, moment - min_u64(moment, CALL_MARGIN));
    for (uint64_t searched_from = moment; !block.is_known;) {
        for (size_t i = calls_up_to(log->calls, searched_from); i-- > 0 && !block.is_known;) {
            const HeapCall *call = &log->calls[i];
            if (call->result && address - call->result < max_u64(call->size, 1))
                block = (BlockLifetime){.is_known = true, .made = *call};
        }
        searched_from = min_u64(moment, log->start);
        if (!block.is_known && !extend(past, log, log->start))
            return block;
    }
    for (size_t i = calls_up_to(log->calls, block.made.entered); i < arrlenu(log->calls); i++) {
        if (frees(&log->calls[i], block.made.result)) {
            block.is_freed = true;
            block.freed = log->calls[i];
            break;
        }
    }
    /* The address then lies between newer blocks, and has nothing to do with the old one. */
    return block.is_freed && address != block.made.result && was_reused(log, &block, moment)
               ? (BlockLifetime){0}
               : block;
}

static int by_falling_bytes(const void *a, const void *b)
{
    return compare_u64(((const HeapHolder *)b)->bytes, ((const HeapHolder *)a)->bytes);
}

HeapHolder *heap_holders(Past *past, uint64_t moment)
{
    const HeapLog *log = log_of(past);
    heap_log_reach(past, past_first(past));
    struct {
        GuestAddr key;
        const HeapCall *value;
    } *live = NULL;
    for (const HeapCall *call = log->calls; call < log->calls + calls_up_to(log->calls, moment);
         call++) {
        if (call->block && frees(call, call->block))
            (void)hmdel(live, call->block);
        if (call->result)
            hmput(live, call->result, call);
    }
    struct {
        GuestAddr key;
        HeapHolder value;
    } *by_place = NULL;
    for (size_t i = 0; i < hmlenu(live); i++) {
        const HeapCall *call = live[i].value;
        const HeapHolder before = hmget(by_place, call->return_address);
        hmput(by_place, call->return_address,
              ((HeapHolder){before.bytes + call->size, before.blocks + 1,
                            max_u64(before.example, call->entered)}));
    }
    HeapHolder *holders = NULL;
    for (size_t i = 0; i < hmlenu(by_place); i++)
        arrput(holders, by_place[i].value);
    if (holders)
        qsort(holders, arrlenu(holders), sizeof *holders, by_falling_bytes);
    hmfree(live);
    hmfree(by_place);
    return holders;
}

Location heap_call_argument(const Past *past, const HeapCall *call, char letter)
{
    const char *letters = call->function->arguments;
    return argument_location(past, (size_t)(strchr(letters, letter) - letters), call->thread,
                             call->entered);
}

Site heap_call_site(Past *past, const HeapCall *call)
{
    return site_at(past, call->entered, 1);
}
