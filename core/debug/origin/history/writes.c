/*
 * Searches the past for the last write. Each search first reads the latest instructions one by one,
 * and then replays at full speed.
 */
#include "core/debug/origin/history/writes.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    LARGEST_FUNCTION = 1 << 20,
    /* How many instructions are read one by one. */
    RECENT = 256,
    RECENT_FOR_VECTORS = 1 << 14, /* for which there is no faster search */
    /* After so many visits in calls that are being passed, an instruction loses its probe. */
    MOST_MISSED_VISITS = 64,
    SPARE_CALLS = 64, /* since some of a chain's calls turn out to be far jumps */
};

static uint64_t recent_floor(const Past *past, uint64_t moment, uint64_t count)
{
    return max_u64(moment - min_u64(moment, count), past_first(past));
}

static bool is_same_depth(CallDepth a, CallDepth b)
{
    return a.stack == b.stack && a.calls == b.calls;
}

/* Memory. */

typedef struct MemorySearch {
    AddressRange range;
    const GuestAddr *ignored;
    Writer writer;
} MemorySearch;

static bool on_store(Query *query, GuestThread *thread, AddressRange range)
{
    (void)range;
    MemorySearch *search = query->context;
    if (is_among(search->ignored, thread->regs.pc))
        return false;
    search->writer.kind = WRITER_INSTRUCTION;
    return true;
}

static bool on_change(Query *query, const MemoryChange *change)
{
    MemorySearch *search = query->context;
    const Region *region = &change->region;
    if (change->kind == CHANGE_PROTECT || change->kind == CHANGE_UNMAP ||
        !ranges_overlap(search->range, (AddressRange){region->start, region->end}))
        return false;
    const uint64_t offset = search->range.start - region->start;
    const bool is_kept = change->kind == CHANGE_ALIAS ||
                         (change->kind == CHANGE_REMAP && offset < change->source_size);
    if (is_kept && change->source == region->start)
        return false;
    search->writer = (Writer){is_kept                        ? WRITER_REMAP
                              : change->kind == CHANGE_WRITE ? WRITER_SYSTEM
                                                             : WRITER_MAPPING,
                              .source = change->source + offset};
    return true;
}

bool may_have_written_ranges(Query *query, const Checkpoint *checkpoint)
{
    for (size_t i = 0; i < arrlenu(query->ranges); i++) {
        if (mem_snapshot_may_have_written(checkpoint->memory, query->ranges[i].start,
                                          query->ranges[i].end))
            return true;
    }
    return false;
}

static uint64_t hash_of_addresses(const GuestAddr *addresses)
{
    return arrlenu(addresses)
               ? stbds_hash_bytes((void *)addresses, arrlenu(addresses) * sizeof *addresses, 0)
               : 0;
}

/* The last write to a range before a moment. */
typedef struct KnownStore {
    AddressRange range;
    uint64_t ignored_hash, before;
    Writer writer;
    SearchLimit limit; /* if there was none */
} KnownStore;

/* Of the answers about a range whose writes lie before a moment, the one that reaches furthest. */
static KnownStore known_store(const Past *past, KnownStore question)
{
    KnownStore best = {0};
    for (const KnownStore *known = past->known_stores;
         known < past->known_stores + arrlenu(past->known_stores); known++) {
        if (known->range.start == question.range.start && known->range.end == question.range.end &&
            known->ignored_hash == question.ignored_hash && known->before > best.before &&
            (known->writer.moment < question.before || known->before == question.before))
            best = *known;
    }
    return best;
}

/* Several questions often follow one pointer, so it searches only what no earlier one has. */
static Writer search_for_store(Past *past, MemorySearch *search, uint64_t before)
{
    KnownStore answer = {search->range, hash_of_addresses(search->ignored), .before = before};
    const KnownStore known = known_store(past, answer);
    if (known.before >= before) {
        past->limit = known.limit;
        return known.writer;
    }
    WatchedRange *ranges = NULL;
    arrput(ranges, ((WatchedRange){search->range.start, search->range.end, ACCESS_WRITE}));
    Query query = {search, ranges, on_store, on_change, .may_hit = may_have_written_ranges};
    const bool found = past_search(past, known.before, before, &query);
    arrfree(ranges);
    if (!found && past->limit != SEARCH_LIMIT_NONE && past->limit != SEARCH_LIMIT_START)
        return (Writer){.kind = WRITER_NONE};
    if (found) {
        answer.writer = search->writer;
        answer.writer.moment = query.moment;
    } else if (known.before) {
        answer.writer = known.writer;
        answer.limit = past->limit = known.limit;
    } else {
        answer.limit = past->limit;
    }
    arrput(past->known_stores, answer);
    return answer.writer;
}

Writer find_memory_writer(Past *past, Location location, const GuestAddr *ignored)
{
    MemorySearch search = {{location.place, location.place + location.size}, ignored, {0}};
    uint64_t before = location.moment;
    for (uint64_t floor = recent_floor(past, before, RECENT); before > floor; before--) {
        const Executed *executed = past_executed(past, before - 1);
        if (!executed)
            return search.writer;
        /* The system can write at a system call, and whenever it changes threads. */
        if (executed->traps || executed->thread != location.thread)
            break;
        if (ranges_overlap(executed->stored, search.range) && !is_among(ignored, executed->pc))
            return (Writer){WRITER_INSTRUCTION, .moment = before - 1};
    }
    return search_for_store(past, &search, location.moment);
}

/* Calls. */

typedef struct CallSearch {
    Past *past;
    uint32_t thread;
    CallDepth depth; /* at which the call is made */
} CallSearch;

static bool is_at_depth(Query *query, GuestThread *thread)
{
    const CallSearch *search = query->context;
    return thread->id == search->thread &&
           is_same_depth(call_depth_of(search->past->debugger, thread), search->depth);
}

/* Each checkpoint knows how few calls were open during the interval that it ends. */
static bool may_have_run_at_depth(Query *query, const Checkpoint *checkpoint)
{
    const CallSearch *search = query->context;
    if (checkpoint == &arrlast(search->past->debugger->checkpoints))
        return true;
    MinDepth *min_depths = checkpoint[1].min_depths;
    return !min_depths || hmget(min_depths, search->depth.stack) <= search->depth.calls;
}

/* The address of the call instruction that is so far out from the innermost, or 0. */
static GuestAddr call_site(Past *past, size_t outward)
{
    CallChain chain =
        machine_innermost_calls(past->machine, past_thread(past), outward + SPARE_CALLS);
    bool is_call = outward + 1 < chain.count;
    for (size_t i = 1; is_call && i <= outward + 1; i++)
        is_call = !chain.frames[i].interrupted;
    GuestAddr pc = is_call ? chain.frames[outward + 1].pc : 0;
    free(chain.frames);
    return pc;
}

bool find_call(Past *past, uint64_t moment, size_t outward, uint64_t floor, uint64_t *call)
{
    if (!past_go(past, moment))
        return false;
    const GuestThread *thread = past_thread(past);
    CallSearch search = {past, thread->id, .depth = call_depth_of(past->debugger, thread)};
    Query query = {&search, .pc = call_site(past, outward), .visit = is_at_depth,
                   .may_hit = may_have_run_at_depth};
    past->limit = SEARCH_LIMIT_NONE;
    if (!query.pc || search.depth.calls <= outward)
        return false;
    search.depth.calls -= outward + 1;
    for (*call = moment; *call > max_u64(floor, recent_floor(past, moment, RECENT));) {
        const Executed *executed = past_executed(past, --*call);
        if (!executed)
            return false;
        if (executed->thread == search.thread && is_same_depth(executed->depth, search.depth))
            return true;
    }
    bool found = past_search(past, floor, *call, &query);
    *call = query.moment;
    return found;
}

static bool wants_all(Query *query, const Instruction *instruction)
{
    (void)query, (void)instruction;
    return true;
}

bool find_last_in(Past *past, uint64_t moment, size_t outward, AddressRange code, uint64_t *last)
{
    if (!past_go(past, moment))
        return false;
    const GuestThread *thread = past_thread(past);
    CallSearch search = {past, thread->id, .depth = call_depth_of(past->debugger, thread)};
    search.depth.calls -= outward;
    Query query = {&search, .code = code, .wants = wants_all, .visit = is_at_depth,
                   .may_hit = may_have_run_at_depth};
    const bool found = past_search(past, 0, moment, &query);
    *last = query.moment;
    return found;
}

static bool is_in_thread(Query *query, GuestThread *thread)
{
    const uint32_t *wanted = query->context;
    return !*wanted || thread->id == *wanted;
}

bool find_last_run(Past *past, GuestAddr pc, uint32_t thread, uint64_t floor, uint64_t before,
                   uint64_t *moment)
{
    Query query = {&thread, .pc = pc, .visit = is_in_thread};
    const bool found = past_search(past, floor, before, &query);
    *moment = query.moment;
    return found;
}

bool find_first_run(Past *past, GuestAddr pc, uint32_t thread, uint64_t from, uint64_t to,
                    uint64_t *moment)
{
    Query query = {&thread, .pc = pc, .visit = is_in_thread, .stops_at_hit = true};
    const bool found = past_scan(past, from, to, &query) && query.found;
    *moment = query.moment;
    return found;
}

static bool is_any_access(Query *query, GuestThread *thread, AddressRange range)
{
    (void)query, (void)thread, (void)range;
    return true;
}

bool find_first_access(Past *past, WatchedRange range, uint64_t from, uint64_t to, uint64_t *moment)
{
    WatchedRange *ranges = NULL;
    arrput(ranges, range);
    Query query = {.ranges = ranges, .stored = is_any_access, .stops_at_hit = true};
    const bool found = past_scan(past, from, to, &query) && query.found;
    arrfree(ranges);
    *moment = query.moment;
    return found;
}

bool find_last_access(Past *past, WatchedRange range, uint64_t before, uint64_t *moment)
{
    WatchedRange *ranges = NULL;
    arrput(ranges, range);
    Query query = {.ranges = ranges, .stored = is_any_access};
    const bool found = past_search(past, 0, before, &query);
    arrfree(ranges);
    *moment = query.moment;
    return found;
}

bool find_return(Past *past, uint64_t call, uint64_t *returned)
{
    if (!past_go(past, call))
        return false;
    const GuestThread *thread = past_thread(past);
    CallSearch search = {past, thread->id, .depth = call_depth_of(past->debugger, thread)};
    Query query = {&search, .pc = thread->regs.pc + past_flow(past)->size, .visit = is_at_depth,
                   .stops_at_hit = true};
    if (!past_scan(past, call, past->end, &query))
        return false;
    *returned = query.found ? query.moment : past->end;
    return query.found ||
           (past_thread(past)->regs.pc == query.pc && is_at_depth(&query, past_thread(past)));
}

/* Registers. */

typedef struct RegisterSearch {
    CallSearch frame; /* first, for may_have_run_at_depth. Its depth is that of the open call */
    Location location;
    const GuestAddr *ignored;
    bool passes_calls;
    bool hit_is_call; /* and not a write */
    struct {
        GuestAddr key;
        unsigned value;
    } * missed_visits;
} RegisterSearch;

static bool flow_writes(const DataFlow *flow, Location location)
{
    const AddressRange wanted = {location.place, location.place + location.size};
    for (const DataWrite *write = flow->writes; write < flow->writes + flow->write_count; write++) {
        if (!write->address &&
            ranges_overlap(wanted, (AddressRange){write->place, write->place + write->size}))
            return true;
    }
    return flow->traps && location.place < sizeof(uint64_t);
}

/* Errs towards true: whether the register's number is in a field that can name a result. */
static bool may_name_register(const Instruction *instruction, unsigned number)
{
    const uint32_t word = instruction->encoding;
    if (instruction->isa == ISA_A64) {
        const bool accesses = (word & 0x0a000000) == 0x08000000;
        const bool branches = (word & 0x1c000000) == 0x14000000;
        return (word & 31) == number || (branches && (number == 0 || number == A64_LR)) ||
               (accesses && ((word >> 5 & 31) == number || (word >> 10 & 31) == number ||
                             (word >> 16 & 31) == number));
    }
    if (instruction->size == 2)
        return (word & 7) == (number & 7) || (word >> 8 & 7) == number || word >> number & 1 ||
               number == 0 || number == ARM_LR;
    return (word >> 12 & 14) == (number & 14) || (word >> 16 & 15) == number ||
           (word >> 8 & 15) == number || word >> number & 1 || number == 0 || number == ARM_LR;
}

static bool wants_writer(Query *query, const Instruction *instruction)
{
    RegisterSearch *search = query->context;
    return may_name_register(instruction, search->location.place / sizeof(uint64_t)) &&
           !is_among(search->ignored, instruction->address) &&
           hmget(search->missed_visits, instruction->address) < MOST_MISSED_VISITS;
}

static bool visit_writer(Query *query, GuestThread *thread)
{
    RegisterSearch *search = query->context;
    Past *past = search->frame.past;
    const GuestAddr pc = thread->regs.pc;
    const CallDepth depth = call_depth_of(past->debugger, thread);
    const CallDepth open = search->frame.depth;
    if (thread->id != search->frame.thread ||
        (pc != query->pc && hmget(search->missed_visits, pc) >= MOST_MISSED_VISITS))
        return false;
    const bool is_passed =
        search->passes_calls && (depth.stack != open.stack || depth.calls > open.calls);
    const bool is_call = !is_passed && pc == query->pc && depth.calls + 1 == open.calls;
    if (!is_passed && !is_call)
        engine_data_flow(&thread->regs, &past->flow);
    if (is_call || (!is_passed && flow_writes(&past->flow, search->location) &&
                    !is_among(search->ignored, pc))) {
        search->hit_is_call = is_call;
        return true;
    }
    /* An instruction with a condition may write the register next time. */
    const unsigned visits = hmget(search->missed_visits, pc) + 1;
    if (is_passed || !past->flow.condition)
        hmput(search->missed_visits, pc, is_passed ? visits : MOST_MISSED_VISITS);
    if (pc != query->pc && hmget(search->missed_visits, pc) >= MOST_MISSED_VISITS)
        past_drop_probe(past, pc);
    return false;
}

/*
 * The function that an open call is in, if it has a symbol. One that ended by jumping there had
 * first restored the registers that its caller relies on, so it need not be searched.
 */
static AddressRange code_of_open_call(Past *past, size_t outward)
{
    const GuestAddr pc = outward ? call_site(past, outward - 1) : past_thread(past)->regs.pc;
    Symbol function;
    return symbols_at(past->machine->symbols, pc, &function) &&
                   pc - function.address < function.size && function.size <= LARGEST_FUNCTION &&
                   !strstr(function.name, ".cold")
               ? (AddressRange){function.address, function.address + function.size}
               : (AddressRange){0};
}

/* Searches the open call, then its caller up to that call, and so on outward. */
static Writer search_for_writer(RegisterSearch *search, uint64_t before, size_t closed_calls)
{
    Past *past = search->frame.past;
    for (uint64_t inside = search->location.moment; past_go(past, inside); closed_calls = 0) {
        Query query = {search, .wants = wants_writer, .visit = visit_writer};
        if (search->passes_calls) {
            query.pc = call_site(past, closed_calls);
            query.may_hit = may_have_run_at_depth;
            query.code = query.pc ? code_of_open_call(past, closed_calls) : query.code;
        }
        const bool found = past_search(past, 0, before, &query);
        hmfree(search->missed_visits);
        if (!found)
            break;
        if (!search->hit_is_call)
            return (Writer){WRITER_INSTRUCTION, .moment = query.moment};
        inside = before = query.moment;
        search->frame.depth.calls--;
    }
    return (Writer){.kind = WRITER_NONE};
}

typedef struct KnownWriter {
    struct WriterQuestion {
        uint64_t moment, place, size, thread, passes_calls, ignored_hash;
    } key;
    Writer writer;
    uint64_t budget; /* that was too small, if there is none */
} KnownWriter;

/* A search translates all code again, and the slices from several tests often pass the same way. */
static Writer recall_or_search(RegisterSearch *search, uint64_t before, size_t closed_calls)
{
    Past *past = search->frame.past;
    const Location *at = &search->location;
    const struct WriterQuestion question = {at->moment,
                                            at->place,
                                            at->size,
                                            at->thread,
                                            search->passes_calls,
                                            hash_of_addresses(search->ignored)};
    const KnownWriter *known = hmgetp_null(past->known_writers, question);
    const uint64_t budget = past->budget;
    if (known && (known->writer.kind != WRITER_NONE || budget <= known->budget))
        return known->writer;
    const Writer writer = search_for_writer(search, before, closed_calls);
    if (writer.kind != WRITER_NONE || (past->limit == SEARCH_LIMIT_BUDGET && budget != UINT64_MAX))
        hmputs(past->known_writers, ((KnownWriter){question, writer, budget}));
    return writer;
}

static bool has_written(Past *past, uint64_t moment, const Executed *executed, Location location)
{
    const uint64_t vectors = offsetof(Registers, vector);
    if (location.place < vectors)
        return executed->registers & register_bit(location.place) ||
               (executed->traps && location.place < sizeof(uint64_t));
    /* Half of a word can be a register of its own. */
    return executed->vectors & register_bit(location.place - vectors) && past_go(past, moment) &&
           flow_writes(past_flow(past), location);
}

Writer find_register_writer(Past *past, Location location, const GuestAddr *ignored,
                            bool passes_calls)
{
    if (!past_go(past, location.moment))
        return (Writer){.kind = WRITER_NONE};
    const GuestThread *thread = machine_thread_with_id(past->machine, location.thread);
    RegisterSearch search = {
        {past, location.thread, .depth = call_depth_of(past->debugger, thread)},
        location,
        ignored,
        .passes_calls = passes_calls};
    CallDepth *open = &search.frame.depth;
    const size_t calls_at_use = open->calls;
    const bool is_integer = location.place < offsetof(Registers, sp);
    uint64_t before = location.moment;
    for (uint64_t left = is_integer ? RECENT : RECENT_FOR_VECTORS; left; left--, before--) {
        const Executed *executed =
            before > past_first(past) ? past_executed(past, before - 1) : NULL;
        if (executed && executed->thread != location.thread) {
            before = history_last_ran(past->debugger, location.thread, before);
            executed = before ? past_executed(past, before - 1) : NULL;
        }
        if (!executed) {
            if (before <= past_first(past))
                past->limit = past_first(past) ? SEARCH_LIMIT_START : SEARCH_LIMIT_NONE;
            return (Writer){.kind = WRITER_NONE};
        }
        if (passes_calls &&
            (executed->depth.stack != open->stack || executed->depth.calls > open->calls))
            continue;
        open->calls = executed->depth.calls;
        if (!is_among(ignored, executed->pc) && has_written(past, before - 1, executed, location))
            return (Writer){WRITER_INSTRUCTION, .moment = before - 1};
    }
    past->limit = SEARCH_LIMIT_BUDGET;
    return is_integer ? recall_or_search(&search, before, calls_at_use - open->calls)
                      : (Writer){.kind = WRITER_NONE};
}
