/* Moves through the debugger's history, one instruction at a time or with a query listening. */
#include "core/debug/origin/history/past.h"

#include "core/base/containers.h"
#include "core/debug/origin/history/epochs.h"
#include "core/engine/engine.h"

enum {
    TRACE_LENGTH = 128,
    MOST_TRACES = 4096,
    /* An interval with more callbacks than this is split, since only its last hit matters. */
    CALLBACKS_PER_INTERVAL = 1 << 14,
    INSTRUCTIONS_PER_CALLBACK = 128, /* that take as long */
    SHORTEST_SPLIT = 1 << 19,
    FREE_DISTANCE = 1 << 22, /* that can be gone whatever the budget */
    LONG_WAY = 1 << 24,
    LEAST_CHECK_WORK = 3 << 28,
    RUN_PER_CHECK_WORK = 2,
    INSTRUCTIONS_PER_STOP = 1 << 13, /* that take as long as stopping at one and decoding it */
    SCATTERED_SLOWNESS = 4,
    SCAN_MARGIN = 1 << 22,
    INSTRUCTIONS_PER_MOVED_PAGE = 1 << 9, /* that take as long, on the way past a checkpoint */
    SHORT_SCAN = 1 << 17,
    SHORTEST_JUMP = 1 << 12, /* to a checkpoint ahead; a nearer one is reached sooner by running */
};

static Past *past_of(const Tool *tool)
{
    return (Past *)tool->argument;
}

static void count_callback(Past *past, bool is_hit)
{
    Query *query = past->query;
    if (past->budget != UINT64_MAX)
        past->optional_work += INSTRUCTIONS_PER_CALLBACK;
    if (is_hit) {
        query->found = true;
        query->moment = past->machine->instructions;
    }
    if ((is_hit && query->stops_at_hit) || ++query->callbacks == query->most_callbacks) {
        past->query = NULL;
        debugger_interrupt(past->debugger);
    }
}

static bool may_want(const Query *query, GuestAddr pc)
{
    return query->wants &&
           (!query->code.end || ranges_overlap(query->code, (AddressRange){pc, pc + 1}));
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    Query *query = past_of(tool)->query;
    if (query && (instruction->address == query->pc ||
                  (may_want(query, instruction->address) && query->wants(query, instruction))))
        tool_probe_instruction(tool, probes);
}

void past_drop_probe(Past *past, GuestAddr pc)
{
    if (!past->keeps_probes)
        machine_retranslate(past->machine, pc);
}

/* The probes of earlier queries are taken away as they are met. */
static void before_instruction(Tool *tool, GuestThread *thread)
{
    Past *past = past_of(tool);
    Query *query = past->query;
    if (query && (may_want(query, thread->regs.pc) || query->pc == thread->regs.pc))
        count_callback(past, query->visit(query, thread));
    else
        past_drop_probe(past, thread->regs.pc);
}

static bool accessed(Tool *tool, Access access, GuestAddr address, unsigned size)
{
    (void)access;
    Past *past = past_of(tool);
    Query *query = past->query;
    if (query && query->stored)
        count_callback(past, query->stored(query, machine_current_thread(past->machine),
                                           (AddressRange){address, address + size}));
    return false;
}

static void memory_changed(Tool *tool, const MemoryChange *change)
{
    Past *past = past_of(tool);
    Query *query = past->query;
    if (query && query->changed && !machine_is_running(past->machine) &&
        query->changed(query, change))
        count_callback(past, true);
}

static const ToolType past_tool = {
    "origin",
    .retranslates = true,
    .events = {.translating = translating,
               .before_instruction = before_instruction,
               .accessed = accessed,
               .memory_changed = memory_changed},
};

static uint64_t work_on_pages(const Past *past)
{
    const GuestMemory *memory = past->machine->memory;
    return mem_pages_ever_saved(memory) * INSTRUCTIONS_PER_SAVED_PAGE +
           mem_pages_ever_moved(memory) * INSTRUCTIONS_PER_MOVED_PAGE;
}

Past *past_open(Debugger *debugger)
{
    Past *past = NEW(Past);
    past->debugger = debugger;
    past->machine = debugger->machine;
    past->end = past->machine->instructions;
    past->budget = UINT64_MAX;
    past->page_work = work_on_pages(past);
    while (arrlenu(debugger->breakpoints))
        debugger_delete_breakpoint(debugger, arrlast(debugger->breakpoints));
    history_serve_searches(debugger);
    past->tool = machine_attach(past->machine, &past_tool, past);
    return past;
}

static bool fail_with_limit(Past *past, SearchLimit limit)
{
    past->limit = limit;
    return false;
}

/* A program that writes all over a large heap misses the host's caches. */
static uint64_t work_to_run(const Past *past, uint64_t instructions)
{
    const bool is_slow = past->debugger->budget.is_scattered && !past_is_short(past);
    return instructions * (is_slow ? SCATTERED_SLOWNESS : 1);
}

static void count_work(Past *past, uint64_t instructions)
{
    const uint64_t page_work = work_on_pages(past);
    const uint64_t work = work_to_run(past, instructions) + page_work - past->page_work;
    if (past->budget != UINT64_MAX)
        past->optional_work += work;
    else if (past->open_checks)
        past->check_work += work + INSTRUCTIONS_PER_STOP;
    past->page_work = page_work;
}

/* A long run has had to be indexed, which leaves less of the second. */
static uint64_t most_optional_work(const Past *past)
{
    return past_is_short(past) ? MOST_OPTIONAL_WORK : MOST_OPTIONAL_WORK / 2;
}

/* Enough to follow a few pointers to anywhere in the run. An interpreter's would take hundreds. */
static bool checks_have_run_out(const Past *past)
{
    return past->open_checks && !past_is_short(past) &&
           past->check_work > LEAST_CHECK_WORK + work_to_run(past, past->end - past_first(past)) /
                                                     RUN_PER_CHECK_WORK;
}

static bool can_afford(const Past *past, uint64_t instructions)
{
    if (!instructions)
        return true;
    if (past->budget == UINT64_MAX)
        return !checks_have_run_out(past);
    return instructions <= past->budget && past->optional_work <= most_optional_work(past);
}

/* With `approaches`, it leaves checkpoints shortly before the moment, for going back from there. */
static bool seek(Past *past, uint64_t moment, bool approaches)
{
    Debugger *debugger = past->debugger;
    debugger->interrupted = false;
    if (debugger->is_out_of_time)
        return fail_with_limit(past, SEARCH_LIMIT_TIME);
    if (moment < past_first(past))
        return fail_with_limit(past, SEARCH_LIMIT_START);
    /* A replay that has diverged stays where it is until a checkpoint is restored. */
    if (replay_state(debugger->replay) == REPLAY_FAILED)
        history_restore(debugger, history_checkpoint_at(debugger, moment));
    const uint64_t from = moment < past->machine->instructions
                              ? history_checkpoint_at(debugger, moment)->instructions
                              : past->machine->instructions;
    debugger->pass_length = past->pass_length ?: moment - from;
    (approaches ? history_seek : history_seek_directly)(debugger, moment);
    count_work(past, past->machine->instructions - from);
    if (replay_state(debugger->replay) == REPLAY_FAILED)
        return fail_with_limit(past, SEARCH_LIMIT_DIVERGED);
    return (past->machine->instructions == moment && !debugger->interrupted) ||
           fail_with_limit(past, debugger->is_out_of_time ? SEARCH_LIMIT_TIME : SEARCH_LIMIT_NONE);
}

/* The moment from which the machine would run, to reach one that is kept. */
static uint64_t starting_point(const Past *past, uint64_t moment)
{
    const uint64_t now = past->machine->instructions;
    const uint64_t ahead = future_latest_up_to(past->debugger, moment);
    if (ahead > now + SHORTEST_JUMP)
        return ahead;
    return moment < now ? history_checkpoint_at(past->debugger, moment)->instructions : now;
}

/* An answer that was found just in time must still be described, so moving is allowed for longer.
 */
static bool can_afford_move(const Past *past, uint64_t from, uint64_t moment)
{
    const uint64_t now = past->machine->instructions;
    const bool is_far = max_u64(now, moment) - min_u64(now, moment) > FREE_DISTANCE;
    return past->budget == UINT64_MAX || (moment - from <= max_u64(past->budget, FREE_DISTANCE) &&
                                          (!is_far || past_is_short(past) ||
                                           past->optional_work + work_to_run(past, moment - from) <=
                                               most_optional_work(past) * 3 / 2));
}

static bool go(Past *past, uint64_t moment, bool approaches)
{
    Debugger *debugger = past->debugger;
    if (moment < past->machine->instructions)
        history_thin_out_future(debugger);
    const uint64_t from = moment >= past_first(past) ? starting_point(past, moment) : moment;
    const bool jumps = from > past->machine->instructions;
    if (!can_afford_move(past, from, moment))
        return fail_with_limit(past, SEARCH_LIMIT_BUDGET);
    if (jumps && !debugger->is_out_of_time)
        future_go_up_to(debugger, moment);
    return seek(past, moment, approaches) &&
           (past_thread(past) || fail_with_limit(past, SEARCH_LIMIT_DIVERGED));
}

bool past_go(Past *past, uint64_t moment)
{
    return go(past, moment, true);
}

bool past_go_directly(Past *past, uint64_t moment)
{
    return go(past, moment, false);
}

bool past_run_on(Past *past, uint64_t to)
{
    return seek(past, to, false);
}

static void charge(Past *past, uint64_t instructions)
{
    if (past->budget != UINT64_MAX)
        past->budget -= min_u64(instructions, past->budget);
}

bool past_spend(Past *past, uint64_t instructions)
{
    if (!can_afford(past, instructions))
        return fail_with_limit(past, SEARCH_LIMIT_BUDGET);
    charge(past, instructions);
    return true;
}

GuestThread *past_thread(const Past *past)
{
    return debugger_current_thread(past->debugger);
}

const DataFlow *past_flow(Past *past)
{
    engine_data_flow(&past_thread(past)->regs, &past->flow);
    return &past->flow;
}

static void widen(AddressRange *range, GuestAddr start, unsigned size)
{
    *range = (AddressRange){range->end ? min_u64(range->start, start) : start,
                            max_u64(range->end, start + size)};
}

static Executed summarise(Past *past)
{
    const GuestThread *thread = past_thread(past);
    const DataFlow *flow = past_flow(past);
    Executed executed = {thread->id, call_depth_of(past->debugger, thread), thread->regs.pc,
                         .tests = flow->condition != NULL, .traps = flow->traps};
    for (const DataWrite *write = flow->writes; write < flow->writes + flow->write_count; write++) {
        if (write->address)
            widen(&executed.stored, write->place, write->size);
        else if (write->place < offsetof(Registers, vector))
            executed.registers |= register_bit(write->place);
        else
            executed.vectors |= register_bit(write->place - offsetof(Registers, vector));
    }
    for (const DataNode *node = flow->nodes; node < flow->nodes + flow->node_count; node++) {
        if (node->op == DATA_LOAD)
            widen(&executed.loaded, node->place, node->size);
    }
    executed.calls = flow->flow == FLOW_CALL;
    return executed;
}

static void discard_traces(Past *past)
{
    for (size_t i = 0; i < hmlenu(past->traces); i++)
        arrfree(past->traces[i].value);
    hmfree(past->traces);
}

const Executed *past_executed(Past *past, uint64_t moment)
{
    if (moment >= past->end || moment < past_first(past)) {
        fail_with_limit(past, SEARCH_LIMIT_START);
        return NULL;
    }
    const uint64_t first = max_u64(align_down(moment, TRACE_LENGTH), past_first(past));
    Executed *trace = hmget(past->traces, first);
    if (trace)
        return &trace[moment - first];
    if (hmlenu(past->traces) == MOST_TRACES)
        discard_traces(past);
    for (uint64_t at = first; at < min_u64(align_up(moment + 1, TRACE_LENGTH), past->end); at++) {
        if (!past_go(past, at)) {
            arrfree(trace);
            return NULL;
        }
        arrput(trace, summarise(past));
    }
    hmput(past->traces, first, trace);
    return trace ? &trace[moment - first] : NULL;
}

/* Whoever asked will want to go to what is found, and to look a little further back from there. */
static bool go_to_scan(Past *past, uint64_t from, uint64_t to)
{
    const uint64_t way = from >= past_first(past) ? from - starting_point(past, from) : 0;
    if (!past->pass_length && way > max_u64(to - from, LONG_WAY)) {
        if (!past_go_directly(past, from - SCAN_MARGIN))
            return false;
        history_approach(past->debugger, to - from + SCAN_MARGIN);
    }
    return past_go_directly(past, from);
}

bool past_scan(Past *past, uint64_t from, uint64_t to, Query *query)
{
    if (!can_afford(past, to - from))
        return fail_with_limit(past, SEARCH_LIMIT_BUDGET);
    if (!go_to_scan(past, from, to))
        return false;
    machine_rearm_breakpoints(past->machine);
    past->query = query;
    if (query && query->ranges)
        tool_watch(past->tool, query->ranges, arrlenu(query->ranges));
    if (query && query->pc)
        machine_retranslate(past->machine, query->pc);
    if (query && query->code.end)
        engine_retranslate(query->code.start, query->code.end);
    const bool takes_detour = query && query->wants && !query->code.end;
    if (takes_detour)
        engine_set_detour(true);
    past->keeps_probes = takes_detour && to - from <= SHORT_SCAN;
    /* A search seldom stops where an interval ends, so it needs no checkpoints on the way there. */
    const bool reached = seek(past, to, to == past->end);
    const bool was_stopped = past->query != query;
    past->query = NULL;
    past->keeps_probes = false;
    if (takes_detour)
        engine_set_detour(false);
    if (query && query->ranges)
        tool_watch(past->tool, NULL, 0);
    charge(past, past->machine->instructions - from);
    return reached || (was_stopped && !past->debugger->is_out_of_time);
}

static bool epoch_may_hit(Past *past, uint64_t moment, const Query *query)
{
    for (const WatchedRange *range = query->ranges; range < query->ranges + arrlenu(query->ranges);
         range++) {
        if (range->accesses != ACCESS_WRITE ||
            epoch_may_have(past, moment, EPOCH_WRITE, (AddressRange){range->start, range->end}))
            return true;
    }
    return !query->ranges;
}

/*
 * Where to begin the next scan, at `floor` or later. A busy neighbour misleads in every epoch, and
 * the way to each is a replay too, so the more has been scanned in vain, the more is taken at once.
 */
static uint64_t start_of_scan(Past *past, uint64_t floor, uint64_t before, uint64_t missed,
                              const Query *query)
{
    const uint64_t last = max_u64(epoch_around(past, before - 1).start, floor);
    const uint64_t wanted = before - min_u64(missed, before - floor);
    uint64_t from = max_u64(epoch_around(past, min_u64(wanted, last)).start, floor);
    while (from < last && !epoch_may_hit(past, from, query))
        from = epoch_around(past, from).end;
    return from;
}

bool past_search(Past *past, uint64_t floor, uint64_t before, Query *query)
{
    const uint64_t lowest = max_u64(floor, past_first(past));
    /* A checkpoint knows which pages were written only up to the machine's own moment. */
    if (before > past->machine->instructions && !past_go(past, before))
        return false;
    query->found = false;
    uint64_t allowed = CALLBACKS_PER_INTERVAL;
    uint64_t missed = 0;
    for (bool was_split = false; !query->found && before > lowest;) {
        const Checkpoint *checkpoint = history_checkpoint_at(past->debugger, before - 1);
        uint64_t from = max_u64(checkpoint->instructions, lowest);
        bool may_hit = !query->may_hit || query->may_hit(query, checkpoint);
        if (may_hit && query->ranges) {
            may_hit = epoch_may_hit(past, before - 1, query);
            from = start_of_scan(past, from, before, may_hit ? missed : 0, query);
        }
        const bool may_split = before - from > SHORTEST_SPLIT;
        query->callbacks = 0;
        query->most_callbacks = may_split && !was_split ? allowed : 0;
        if (may_hit && !past_scan(past, from, before, query))
            return query->found = false;
        was_split = false;
        if (query->most_callbacks && query->callbacks >= query->most_callbacks) {
            /*
             * Where all are misses, as in a loop that is being passed, splitting only repeats work.
             */
            allowed *= query->found ? 1 : 8;
            /* Going there leaves checkpoints that lie ever closer to it. */
            query->found = false;
            if (!past_go(past, from) || !past_go(past, before))
                return false;
            was_split = history_checkpoint_at(past->debugger, before - 1)->instructions <= from;
        } else {
            missed += may_hit ? before - from : 0;
            before = query->searched_from = from;
        }
    }
    return query->found ||
           fail_with_limit(past, floor < lowest ? SEARCH_LIMIT_START : SEARCH_LIMIT_NONE);
}

void past_visit_records(Past *past, uint64_t from, uint64_t to, RecordVisitor *visit, void *context)
{
    const Checkpoint *checkpoint =
        history_checkpoint_at(past->debugger, max_u64(from, past_first(past)));
    JournalCursor cursor = checkpoint->position.cursor;
    uint64_t moment = checkpoint->instructions + checkpoint->position.left;
    Record record;
    while (moment <= to && !past->debugger->is_out_of_time &&
           journal_read(replay_journal(past->debugger->replay), &cursor, &record) ==
               JOURNAL_RECORD) {
        if (record.kind == RECORD_RUN)
            moment += record.numbers[1];
        else if (moment > from)
            visit(context, &record, moment);
    }
}

bool past_is_pointer(const Past *past, uint64_t value)
{
    const GuestMemory *memory = past->machine->memory;
    const Region *region = mem_region_at(memory, value);
    if (!region || region->permissions == PERM_NONE)
        region = mem_region_at(memory, value - 1);
    return region && region->permissions != PERM_NONE && region->kind != REGION_GUARD;
}
