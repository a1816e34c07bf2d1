/*
 * Collects past calls to the allocators. The log holds those spans of the run that have been asked
 * about, and the epochs' index tells which spans can concern a block.
 */
#include "core/debug/origin/history/heap_log.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/epochs.h"

#include <string.h>

enum {
    CALL_MARGIN = 1 << 20, /* a call that is open at some moment is looked for this far back */
    COVER_STEP = 1 << 15,
    PIECES_PER_EPOCH = 8,
    LONGEST_SPAN = 1 << 25,
    RECENT_PAST = 1 << 26, /* in which the latest allocations are looked for */
    MOST_CALLS = 1 << 21,  /* past this, the log starts again */
    MOST_OPEN_CALLS = 64,
    LONGEST_CENSUS = 1 << 30, /* in which the blocks that are still held are looked for */
};

typedef struct LoggedSpan {
    uint64_t start, end;
    HeapCall *calls; /* that were entered then, in that order */
} LoggedSpan;

typedef struct HeapLog {
    LoggedSpan *spans; /* in order, and none overlaps another */
    size_t calls;
} HeapLog;

static HeapLog *log_of(Past *past)
{
    if (!past->heap)
        past->heap = NEW(HeapLog);
    return past->heap;
}

/* The index of the first span that ends after a moment. */
static size_t span_from(const HeapLog *log, uint64_t moment)
{
    size_t index = 0;
    while (index < arrlenu(log->spans) && log->spans[index].end <= moment)
        index++;
    return index;
}

static void add_call(void *context, const HeapCall *call)
{
    LoggedSpan *span = context;
    size_t index = arrlenu(span->calls);
    while (index && span->calls[index - 1].entered > call->entered)
        index--;
    arrins(span->calls, index, *call);
}

/* A span begins inside the calls that are open then, and takes their inner calls for outer ones. */
static void drop_inner_calls(const LoggedSpan *earlier, LoggedSpan *later)
{
    const size_t count = earlier->end == later->start ? arrlenu(earlier->calls) : 0;
    for (size_t i = count - min_u64(count, MOST_OPEN_CALLS); i < count; i++) {
        const HeapCall *outer = &earlier->calls[i];
        for (size_t j = min_u64(arrlenu(later->calls), MOST_OPEN_CALLS); j-- > 0;) {
            if (later->calls[j].thread == outer->thread &&
                later->calls[j].entered < outer->returned)
                arrdel(later->calls, j);
        }
    }
}

static bool collect(Past *past, LoggedSpan *span)
{
    if (!allocator_calls_exist(past) || !past_spend(past, span->end - span->start) ||
        !past_go_directly(past, span->start))
        return false;
    machine_rearm_breakpoints(past->machine);
    allocator_calls_listen(past, span->end, HEAR_CALLS, add_call, span);
    const bool has_run = past_run_on(past, span->end);
    return allocator_calls_stop(past) && has_run;
}

/* The span that holds a moment, or NULL. A new one starts there, and reaches to `end` at most. */
static const LoggedSpan *span_at(Past *past, uint64_t moment, uint64_t end)
{
    HeapLog *log = log_of(past);
    size_t index = span_from(log, moment);
    if (index < arrlenu(log->spans) && log->spans[index].start <= moment)
        return &log->spans[index];
    LoggedSpan span = {moment, .end = min_u64(end, moment + LONGEST_SPAN)};
    /* A short run is always logged whole, so that an allocator with no name is known too. */
    if (past_is_short(past))
        span = (LoggedSpan){past_first(past), .end = past->end};
    else if (index < arrlenu(log->spans))
        span.end = min_u64(span.end, log->spans[index].start);
    if (!collect(past, &span)) {
        arrfree(span.calls);
        return NULL;
    }
    if (index)
        drop_inner_calls(&log->spans[index - 1], &span);
    if (index < arrlenu(log->spans))
        drop_inner_calls(&span, &log->spans[index]);
    if (log->calls > MOST_CALLS) {
        for (index = arrlenu(log->spans); index; index--)
            arrfree(log->spans[index - 1].calls);
        arrfree(log->spans);
        log->calls = 0;
    }
    log->calls += arrlenu(span.calls);
    arrins(log->spans, index, span);
    return &log->spans[index];
}

/* How many calls were entered before a moment. */
static size_t calls_before(const HeapCall *calls, uint64_t moment)
{
    size_t low = 0;
    for (size_t high = arrlenu(calls); low < high;) {
        const size_t middle = (low + high) / 2;
        if (calls[middle].entered < moment)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* It gives true to hear of no more. */
typedef bool CallVisitor(void *context, const HeapCall *call);

/* Visits the calls that were entered in [from, to), in order. False if they cannot all be found. */
static bool visit_calls(Past *past, uint64_t from, uint64_t to, CallVisitor *visit, void *context)
{
    to = min_u64(to, past->end);
    for (from = max_u64(from, past_first(past)); from < to;) {
        const LoggedSpan *span = span_at(past, from, to);
        if (!span)
            return false;
        const size_t end = visit ? calls_before(span->calls, to) : 0;
        for (size_t i = calls_before(span->calls, from); i < end; i++) {
            if (visit(context, &span->calls[i]))
                return true;
        }
        from = span->end;
    }
    return true;
}

bool heap_log_cover(Past *past, uint64_t moment)
{
    const uint64_t start = align_down(moment, CALL_MARGIN);
    return visit_calls(past, start - min_u64(start, CALL_MARGIN), align_up(moment + 1, COVER_STEP),
                       NULL, NULL);
}

const HeapCall *heap_logged_call_at(Past *past, uint64_t moment, uint32_t thread)
{
    const HeapLog *log = log_of(past);
    uint64_t reached = min_u64(moment + 1, past->end);
    for (size_t index = min_u64(span_from(log, reached - 1) + 1, arrlenu(log->spans));
         index-- > 0 && log->spans[index].start < reached && log->spans[index].end >= reached;
         reached = log->spans[index].start) {
        const HeapCall *calls = log->spans[index].calls;
        for (size_t i = calls_before(calls, moment + 1); i-- > 0;) {
            if (calls[i].thread == thread)
                return calls[i].returned > moment ? &calls[i] : NULL;
        }
    }
    return NULL;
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
    return rows && !rows[0].place.function && past->end - site->moment <= RECENT_PAST;
}

const HeapCall *heap_call_at(Past *past, const Site *site)
{
    if (may_be_in_allocator(past, site))
        heap_log_cover(past, site->moment);
    const HeapCall *call = heap_logged_call_at(past, site->moment, site->thread);
    bool is_open = call && !call->has_thrown;
    for (size_t i = 1; call && !is_open && i < site->chain.count; i++)
        is_open = call->return_address - site->chain.frames[i].pc <= sizeof(uint32_t) + 1;
    return is_open ? call : NULL;
}

static bool keep_allocation(void *context, const HeapCall *call)
{
    if (call->result)
        arrput(*(HeapCall **)context, *call);
    return false;
}

HeapCall *heap_latest_allocations(Past *past, uint64_t earliest, uint64_t moment, size_t most)
{
    HeapCall *calls = NULL;
    earliest = max_u64(earliest, moment - min_u64(moment, RECENT_PAST));
    bool is_whole = true;
    for (uint64_t to = moment + 1, length = CALL_MARGIN;
         is_whole && to > earliest && arrlenu(calls) < most; length *= 4) {
        const uint64_t from = to - min_u64(length, to - earliest);
        HeapCall *found = NULL;
        is_whole = visit_calls(past, from, to, keep_allocation, &found);
        while (is_whole && arrlenu(found) && arrlenu(calls) < most)
            arrput(calls, arrpop(found));
        arrfree(found);
        to = from;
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

typedef struct CallSearch {
    AddressRange range;
    bool is_found;
    HeapCall found;
} CallSearch;

static bool keep_if(bool matches, CallSearch *search, const HeapCall *call)
{
    if (matches) {
        search->is_found = true;
        search->found = *call;
    }
    return matches;
}

static bool find_first_allocation(void *context, const HeapCall *call)
{
    CallSearch *search = context;
    const AddressRange block = {call->result, call->result + max_u64(call->size, 1)};
    return keep_if(call->result && ranges_overlap(search->range, block), search, call);
}

static bool find_last_allocation(void *context, const HeapCall *call)
{
    find_first_allocation(context, call);
    return false;
}

static bool find_first_release(void *context, const HeapCall *call)
{
    CallSearch *search = context;
    return keep_if(frees(call, search->range.start), search, call);
}

/* False if it could not search as far as it had to. */
static bool search_forward(Past *past, uint64_t from, uint64_t to, CallVisitor *visit,
                           CallSearch *search)
{
    for (uint64_t end; !search->is_found && from < min_u64(to, past->end); from = end) {
        /* The replay can go on where it stopped, so little is logged beyond what is found. */
        const AddressRange epoch = epoch_around(past, from);
        const uint64_t piece = max_u64((epoch.end - epoch.start) / PIECES_PER_EPOCH, CALL_MARGIN);
        end = min_u64(min_u64(epoch.end, from + piece), to);
        if (epoch_may_have(past, from, EPOCH_HEAP_CALL, search->range) &&
            !visit_calls(past, from, end, visit, search))
            return false;
    }
    return true;
}

/* The same backwards, for an allocation. */
static bool search_backward(Past *past, uint64_t before, CallSearch *search)
{
    before = min_u64(before, past->end);
    for (uint64_t start; !search->is_found && before > past_first(past); before = start) {
        start = epoch_around(past, before - 1).start;
        if (epoch_may_have(past, start, EPOCH_HEAP_CALL, search->range) &&
            !visit_calls(past, start, before, find_last_allocation, search))
            return false;
    }
    return true;
}

/* The call that was found may be an inner one at the start of a span, with its outer one before. */
static HeapCall outermost(Past *past, const HeapCall *call)
{
    const HeapLog *log = log_of(past);
    const size_t index = span_from(log, call->entered);
    const LoggedSpan *span = index < arrlenu(log->spans) ? &log->spans[index] : NULL;
    for (size_t i = span ? calls_before(span->calls, call->entered) : 0; i-- > 0;) {
        if (span->calls[i].thread == call->thread)
            return *call;
    }
    const GuestAddr block = call->result ?: call->block;
    const uint64_t start = span ? span->start : call->entered;
    const HeapCall *outer =
        start > past_first(past) &&
                epoch_may_have(past, start - 1, EPOCH_HEAP_CALL,
                               (AddressRange){block, block + 1}) &&
                visit_calls(past, start - min_u64(start, CALL_MARGIN), start, NULL, NULL)
            ? heap_logged_call_at(past, call->entered, call->thread)
            : NULL;
    return outer && outer->result == call->result && outer->block == call->block ? *outer : *call;
}

BlockLifetime heap_block_at(Past *past, GuestAddr address, uint64_t moment)
{
    CallSearch made = {.range = {address, address + 1}};
    if (!search_backward(past, moment + 1, &made))
        return (BlockLifetime){0};
    if (!made.is_found) {
        past->limit = SEARCH_LIMIT_START;
        return (BlockLifetime){.never_was = past_first(past) == 0};
    }
    BlockLifetime block = {.is_known = true, .made = outermost(past, &made.found)};
    const GuestAddr start = block.made.result;
    CallSearch freed = {.range = {start, start + 1}};
    if (!search_forward(past, made.found.entered + 1, past->end, find_first_release, &freed))
        return (BlockLifetime){0};
    if (!freed.is_found)
        return block;
    block.is_freed = true;
    block.freed = outermost(past, &freed.found);
    /* If part of it was handed out again, the address lies between newer blocks. */
    CallSearch reused = {.range = {start, start + block.made.size}};
    return address == start || (search_forward(past, block.freed.entered, moment + 1,
                                               find_first_allocation, &reused) &&
                                !reused.is_found)
               ? block
               : (BlockLifetime){.never_was = reused.is_found};
}

static int by_falling_bytes(const void *a, const void *b)
{
    return compare_u64(((const HeapHolder *)b)->bytes, ((const HeapHolder *)a)->bytes);
}

typedef struct LiveBlock {
    GuestAddr key;
    GuestAddr return_address;
    uint64_t size, entered;
} LiveBlock;

static bool track_live_blocks(void *context, const HeapCall *call)
{
    LiveBlock **live = context;
    if (call->block && frees(call, call->block))
        (void)hmdel(*live, call->block);
    if (call->result)
        hmputs(*live, ((LiveBlock){call->result, call->return_address, call->size, call->entered}));
    return false;
}

HeapHolder *heap_holders(Past *past, uint64_t moment, bool *is_whole)
{
    const uint64_t from = past_is_short(past)
                              ? 0
                              : moment - min_u64(moment, min_u64(past->budget / 2, LONGEST_CENSUS));
    *is_whole = from == 0 && past_first(past) == 0;
    LiveBlock *live = NULL;
    if (!visit_calls(past, from, moment + 1, track_live_blocks, &live))
        hmfree(live);
    struct {
        GuestAddr key;
        HeapHolder value;
    } *by_place = NULL;
    for (size_t i = 0; i < hmlenu(live); i++) {
        const LiveBlock *call = &live[i];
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
