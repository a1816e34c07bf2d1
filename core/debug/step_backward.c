/*
 * Steps backwards. A step back first finds its moment, by reading backwards through a list of the
 * thread's recent instructions. It then looks for breakpoints on the way there.
 */
#include "core/debug/internal.h"

#include "core/base/containers.h"

enum {
    FIRST_BATCH = 64,
    LARGEST_BATCH = 1 << 16,
};

/* The thread about to execute an instruction. */
typedef struct Position {
    uint64_t moment;
    GuestAddr pc;
    CallDepth level;
} Position;

typedef struct Walker {
    Debugger *debugger;
    uint32_t id;
    Position at;
    Position *earlier; /* what came before, oldest first */
    uint64_t length;
    DebugStop stop; /* DEBUG_STEPPED unless the walk was cut short */
} Walker;

static Position position_of(Debugger *debugger, const GuestThread *thread)
{
    return (Position){debugger->machine->instructions, thread->regs.pc,
                      call_depth_of(debugger, thread)};
}

static bool seek(Walker *walker, uint64_t moment)
{
    if (!history_seek(walker->debugger, moment))
        walker->stop = history_stop_reason(walker->debugger);
    return walker->stop.kind == DEBUG_STEPPED;
}

static bool collect_positions(Walker *walker)
{
    Debugger *debugger = walker->debugger;
    uint64_t end = history_last_ran(debugger, walker->id, walker->at.moment);
    if (!end) {
        walker->stop.kind = DEBUG_HISTORY_START;
        return false;
    }
    for (uint64_t moment = end - min_u64(walker->length, end - history_first(debugger));
         moment < end; moment++) {
        if (!seek(walker, moment))
            return false;
        const GuestThread *thread = debugger_current_thread(debugger);
        if (thread->id == walker->id)
            arrput(walker->earlier, position_of(debugger, thread));
    }
    walker->length = min_u64(4 * walker->length, LARGEST_BATCH);
    return arrlenu(walker->earlier) > 0;
}

static bool back_one(Walker *walker)
{
    if (arrlenu(walker->earlier) == 0 && !collect_positions(walker))
        return false;
    walker->at = arrpop(walker->earlier);
    return true;
}

static bool is_deeper(const Walker *walker, CallDepth level)
{
    return walker->at.level.stack == level.stack && walker->at.level.calls > level.calls;
}

/* A signal adds two frames that made no call: the one it interrupted, and its way back. */
static bool is_call(const CallChain *chain, size_t index)
{
    return index < chain->count && !chain->frames[index].interrupted &&
           !(index + 1 < chain->count && chain->frames[index + 1].interrupted);
}

/*
 * Goes at full speed to the call that left `level`. A signal handler has none, so its own code is
 * walked, and only the calls that it makes are skipped.
 */
static bool skip_to_call(Walker *walker, CallDepth level)
{
    Debugger *debugger = walker->debugger;
    if (!seek(walker, walker->at.moment))
        return false;
    CallChain chain = machine_call_chain(debugger->machine, debugger_thread(debugger, walker->id));
    size_t index = 0;
    while (index < chain.count && chain.frames[index].depth > level.calls)
        index++;
    while (index && !is_call(&chain, index))
        index--;
    if (index)
        level.calls = chain.frames[index - 1].depth - 1;
    Goal goal = {walker->id, .level = level};
    if (index)
        arrput(goal.addresses, chain.frames[index].pc);
    free(chain.frames);
    if (!goal.addresses)
        return back_one(walker);
    walker->stop = approach_call(debugger, level)
                       ? run_backward(debugger, history_first(debugger),
                                      debugger->machine->instructions, &goal)
                       : history_stop_reason(debugger);
    arrfree(goal.addresses);
    walker->at.moment = debugger->machine->instructions;
    walker->length = FIRST_BATCH;
    if (walker->stop.kind == DEBUG_STEPPED)
        walker->at = position_of(debugger, debugger_current_thread(debugger));
    return walker->stop.kind == DEBUG_STEPPED;
}

static bool back_out(Walker *walker, CallDepth level)
{
    while (is_deeper(walker, level))
        if (!(arrlenu(walker->earlier) ? back_one(walker) : skip_to_call(walker, level)))
            return false;
    return true;
}

/* Goes to the start of the line that the previous instruction belongs to. */
static void back_line(Walker *walker, const Move *move)
{
    Symbols *symbols = walker->debugger->machine->symbols;
    const bool over = move->kind == MOVE_OVER_LINE;
    size_t inlined = over ? line_of_move(symbols, walker->at.pc, move).inlined : SIZE_MAX;
    Line line = {0};
    Position start = walker->at;
    for (CallDepth level = start.level; back_one(walker); level = walker->at.level) {
        bool enters =
            is_deeper(walker, level) && !over && line_at(symbols, walker->at.pc, 0).number;
        if (!enters && !back_out(walker, level))
            return;
        Line now = line_at(symbols, walker->at.pc, inlined);
        bool leaves = walker->at.level.stack != level.stack || walker->at.level.calls < level.calls;
        if (line.number && !enters && (leaves || (now.number && !lines_equal(now, line)))) {
            walker->at = start;
            walker->stop.skipped_inlined = inlined_below(symbols, start.pc, inlined);
            return;
        }
        if (leaves && !now.number)
            return; /* code without lines is left one function at a time */
        if (enters)
            line = (Line){0};
        if (now.number && begins_statement(symbols, walker->at.pc)) {
            line = now;
            start = walker->at;
        }
    }
}

DebugStop step_backward(Debugger *debugger, const Move *move)
{
    Walker walker = {
        debugger, move->thread, position_of(debugger, debugger_thread(debugger, move->thread)),
        .length = move->kind == MOVE_INSTRUCTION ? 1 : FIRST_BATCH, .stop.kind = DEBUG_STEPPED};
    CallDepth level = walker.at.level;
    if (move->kind == MOVE_OUT)
        depth_of_caller(debugger, move->thread, move->frame, &level);
    debugger->ignores_breakpoints = true;
    if (move->kind == MOVE_LINE || move->kind == MOVE_OVER_LINE)
        back_line(&walker, move);
    else if (move->kind == MOVE_OUT || (back_one(&walker) && move->kind == MOVE_OVER_INSTRUCTION))
        back_out(&walker, level);
    debugger->ignores_breakpoints = false;
    arrfree(walker.earlier);
    if (walker.stop.kind != DEBUG_STEPPED && walker.stop.kind != DEBUG_HISTORY_START)
        return walker.stop;

    /* The checkpoints after here are gone, and with them the record of which pages were written. */
    debugger->searches_everywhere = true;
    DebugStop stop = run_backward(debugger, walker.at.moment, debugger->move_start, NULL);
    debugger->searches_everywhere = false;
    if (stop.kind == DEBUG_HISTORY_START) {
        stop.kind = walker.stop.kind;
        stop.skipped_inlined = walker.stop.skipped_inlined;
    }
    return stop;
}
