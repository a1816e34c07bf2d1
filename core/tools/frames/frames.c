/*
 * Estimates each frame's cost. Generated code counts the instructions of each function by their
 * cost in cycles. The profile counts instructions by call stack, and each stack is charged at its
 * function's average cost.
 */
#include "core/tools/frames/frames.h"

#include "core/arch/arm11_cycles.h"
#include "core/base/containers.h"
#include "core/explain/report/frame_costs.h"
#include "core/explain/report/report.h"
#include "core/tools/profile/profile.h"

#include "core/base/clock.h"
#include "core/explain/diagnose/diagnose.h"
#include <inttypes.h>
#include <string.h>

typedef struct Work {
    uint64_t instructions, cycles;
} Work;

/* The instructions of one function that have the same weight. */
typedef struct Counter {
    uint64_t count;
    Work weight;
    size_t function; /* an index of Frames.functions */
} Counter;

/* The frames over the budget that spent most of their time in the same calls. */
typedef struct Overrun {
    WorstFrame worst;
    uint32_t hottest; /* a node of the profile */
    uint64_t count;
} Overrun;

typedef struct Frames {
    FrameCosts costs;
    uint64_t number;  /* of the frame that is under way */
    bool is_left_out; /* the thread that ran last */
    struct {
        char *key;  /* empty for code that has no symbol */
        Work value; /* in this frame */
    } * functions;
    struct {
        uint64_t key;
        Counter *value;
    } * counters;
    /* By node of the profile: its count when it was last read, and its share of this frame. */
    uint64_t *last_read, *in_frame;
    Overrun *overruns;
} Frames;

static void start(Tool *tool)
{
    Frames *frames = tool->data;
    frames->costs.budget_ns = *(const uint64_t *)tool->argument;
    sh_new_arena(frames->functions);
}

static void stop(Tool *tool)
{
    Frames *frames = tool->data;
    for (size_t i = 0; i < hmlenu(frames->counters); i++)
        free(frames->counters[i].value);
    for (size_t i = 0; i < WORST_FRAMES; i++)
        arrfree(frames->costs.worst[i].calls);
    for (size_t i = 0; i < arrlenu(frames->overruns); i++)
        arrfree(frames->overruns[i].worst.calls);
    hmfree(frames->counters);
    shfree(frames->functions);
    arrfree(frames->last_read);
    arrfree(frames->in_frame);
    arrfree(frames->overruns);
    arrfree(frames->costs.list);
}

/* Counting. */

static uint64_t *counter_for(Frames *frames, const char *name, Work weight)
{
    if (shgeti(frames->functions, name) < 0)
        shput(frames->functions, name, (Work){0});
    size_t function = (size_t)shgeti(frames->functions, name);
    uint64_t key = (uint64_t)function << 32 | weight.cycles << 1 | weight.instructions;
    Counter *counter = hmget(frames->counters, key);
    if (!counter) {
        counter = NEW(Counter);
        *counter = (Counter){.weight = weight, .function = function};
        hmput(frames->counters, key, counter);
    }
    return &counter->count;
}

static void translating(Tool *tool, const Instruction *instruction, Probes *probes)
{
    const unsigned always = 14;
    Symbol symbol;
    const char *name =
        symbols_at(tool->machine->symbols, instruction->address, &symbol) ? symbol.name : "";
    unsigned cycles = arm11_cycles(instruction);
    bool may_be_skipped =
        cycles > 1 && instruction->isa == ISA_ARM && instruction->encoding >> 28 < always;
    probes_count(probes, counter_for(tool->data, name, (Work){1, may_be_skipped ? 1 : cycles}));
    if (may_be_skipped)
        probes_count_taken(probes, counter_for(tool->data, name, (Work){0, cycles - 1}));
}

/* Takes what has been counted since the last time into the frame, or drops it. */
static void collect(Tool *tool)
{
    Frames *frames = tool->data;
    const uint64_t kept = !frames->is_left_out;
    engine_update_counters();
    for (size_t i = 0; i < hmlenu(frames->counters); i++) {
        Counter *counter = frames->counters[i].value;
        Work *work = &frames->functions[counter->function].value;
        work->instructions += kept * counter->count * counter->weight.instructions;
        work->cycles += kept * counter->count * counter->weight.cycles;
        counter->count = 0;
    }
    const size_t nodes = arrlenu(profile_call_stacks(tool->machine));
    while (arrlenu(frames->last_read) < nodes) {
        arrput(frames->last_read, 0);
        arrput(frames->in_frame, 0);
    }
    const uint64_t *counts = profile_counters();
    for (size_t i = 0; i < nodes; i++) {
        frames->in_frame[i] += kept * (counts[i] - frames->last_read[i]);
        frames->last_read[i] = counts[i];
    }
}

void frames_tool_leave_out(Tool *tool, const GuestThread *thread)
{
    *(bool *)tool_thread_state(tool, thread) = true;
}

static void before_run(Tool *tool, GuestThread *thread, uint64_t *budget)
{
    (void)budget;
    Frames *frames = tool->data;
    bool is_left_out = *(const bool *)tool_thread_state(tool, thread);
    if (is_left_out != frames->is_left_out)
        collect(tool);
    frames->is_left_out = is_left_out;
}

/* The end of a frame. */

/* The profile's tree, with the cycles of this frame. */
static CallNode *calls_in_frame(Tool *tool)
{
    Frames *frames = tool->data;
    const CallNode *stacks = profile_call_stacks(tool->machine);
    CallNode *calls = NULL;
    for (size_t i = 0; i < arrlenu(frames->in_frame); i++) {
        arrput(calls, stacks[i]);
        calls[i].own = frames->in_frame[i];
        if (!calls[i].own)
            continue;
        Work work = shget(frames->functions, stacks[i].name);
        if (!work.instructions)
            work = shget(frames->functions, "");
        if (work.instructions)
            calls[i].own =
                (uint64_t)((unsigned __int128)calls[i].own * work.cycles / work.instructions);
    }
    call_tree_add_up(calls);
    return calls;
}

/* The deepest call that has at least half of the frame's cycles. */
static uint32_t hottest_call(const CallNode *calls)
{
    uint32_t hottest = 0;
    for (uint32_t i = 1; i < arrlenu(calls); i++) {
        if (calls[i].depth > calls[hottest].depth && 2 * calls[i].total >= calls->total)
            hottest = i;
    }
    return hottest;
}

static void note_overrun(Tool *tool, FrameCost cost)
{
    Frames *frames = tool->data;
    CallNode *calls = calls_in_frame(tool);
    uint32_t hottest = hottest_call(calls);
    size_t index = 0;
    while (index < arrlenu(frames->overruns) && frames->overruns[index].hottest != hottest)
        index++;
    index = min_u64(index, MAX_FINDINGS_ALIKE - 1);
    if (index == arrlenu(frames->overruns))
        arrput(frames->overruns, (Overrun){0});
    Overrun *overrun = &frames->overruns[index];
    overrun->count++;
    if (cost.ns <= overrun->worst.cost.ns) {
        arrfree(calls);
        return;
    }
    arrfree(overrun->worst.calls);
    overrun->worst = (WorstFrame){cost, calls};
    overrun->hottest = hottest;
}

static void note_frame(Tool *tool, FrameCost cost)
{
    FrameCosts *costs = &((Frames *)tool->data)->costs;
    if (arrlenu(costs->list) < MAX_LISTED_FRAMES)
        arrput(costs->list, cost);
    if (costs->budget_ns && cost.ns > costs->budget_ns)
        note_overrun(tool, cost);
    size_t rank = WORST_FRAMES - 1;
    if (cost.ns <= costs->worst[rank].cost.ns)
        return;
    arrfree(costs->worst[rank].calls);
    for (; rank > 0 && cost.ns > costs->worst[rank - 1].cost.ns; rank--)
        costs->worst[rank] = costs->worst[rank - 1];
    costs->worst[rank] = (WorstFrame){cost, calls_in_frame(tool)};
}

void frames_tool_end_frame(Tool *tool, uint64_t next_number, uint64_t cycles_per_second,
                           bool counts)
{
    Frames *frames = tool->data;
    FrameCost cost = {.number = frames->number};
    collect(tool);
    for (size_t i = 0; i < shlenu(frames->functions); i++)
        cost.cycles += frames->functions[i].value.cycles;
    cost.ns = (uint64_t)((unsigned __int128)cost.cycles * SECOND_NS / cycles_per_second);
    if (counts)
        note_frame(tool, cost);
    for (size_t i = 0; i < shlenu(frames->functions); i++)
        frames->functions[i].value = (Work){0};
    memset(frames->in_frame, 0, arrlenu(frames->in_frame) * sizeof *frames->in_frame);
    frames->number = next_number;
}

/* The report. */

static void report_overrun(Tool *tool, const Overrun *overrun)
{
    const size_t most_functions = 3;
    const CallNode *calls = overrun->worst.calls;
    Finding *finding = finding_create(FINDING_FRAME_BUDGET);
    finding_message(finding,
                    "frame %" PRIu64 " takes an estimated %.2f ms, and the budget is %g ms",
                    overrun->worst.cost.number, (double)overrun->worst.cost.ns / 1e6,
                    (double)((Frames *)tool->data)->costs.budget_ns / 1e6);
    if (overrun->count > 1)
        finding_note(finding, "it is the worst of %" PRIu64 " frames that go over in these calls",
                     overrun->count);
    FunctionShare *shares = call_tree_functions(calls);
    for (size_t i = 0;
         i < min_u64(arrlenu(shares), most_functions) && 20 * shares[i].own > calls->total; i++)
        finding_note(finding, "%.0f%% of it is in %s",
                     100.0 * (double)shares[i].own / (double)calls->total, shares[i].name);
    arrfree(shares);
    for (uint32_t node = overrun->hottest; node; node = calls[node].parent) {
        Symbol symbol;
        BacktraceFrame row = {.repeat = 1};
        if (symbols_find(tool->machine->symbols, calls[node].name, &symbol))
            symbols_locate(tool->machine->symbols, row.pc = symbol.address, &row.place, 1);
        row.place.function = calls[node].name;
        row.place.inlined = false;
        backtrace_append(&finding->backtrace, row);
    }
    finding->pc = finding->backtrace.frames ? finding->backtrace.frames->pc : 0;
    findings_add(tool->machine, finding);
}

static void finished(Tool *tool)
{
    Frames *frames = tool->data;
    for (size_t i = 0; i < arrlenu(frames->overruns); i++) {
        report_overrun(tool, &frames->overruns[i]);
        arrfree(frames->overruns[i].worst.calls);
    }
    arrfree(frames->overruns);
}

static void add_to_report(Tool *tool, Report *report)
{
    const FrameCosts *costs = &((Frames *)tool->data)->costs;
    report->frames = costs->list ? costs : NULL;
}

const ToolType frames_tool = {
    "frames",
    .data_size = sizeof(Frames),
    .thread_state_size = sizeof(bool),
    .events = {.start = start,
               .stop = stop,
               .translating = translating,
               .before_run = before_run,
               .finished = finished,
               .add_to_report = add_to_report},
};
