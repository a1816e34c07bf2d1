/*
 * A step back first finds its moment, by reading backwards through a trail of the thread's recent
 * instructions. It then looks for points on the way there.
 */
#include "core/debug/internal.h"

#include "core/base/containers.h"

enum {
    FIRST_TRAIL = 64,
    LONGEST_TRAIL = 1 << 16,
};

/* The thread about to execute an instruction. */
typedef struct Footprint {
    uint64_t moment;
    GuestAddr pc;
    Level level;
} Footprint;

typedef struct Walker {
    Debugger *debugger;
    uint32_t id;
    Footprint at;
    Footprint *trail; /* what came before, oldest first */
    uint64_t length;
    DebugStop stop; /* DEBUG_STEPPED unless the walk was cut short */
} Walker;

static Footprint footprint_of(Debugger *debugger, const GuestThread *thread)
{
    return (Footprint){debugger->machine->instructions, thread->regs.pc,
                       level_of(debugger, thread)};
}

static bool seek(Walker *walker, uint64_t moment)
{
    if (!timeline_seek(walker->debugger, moment))
        walker->stop = timeline_stop(walker->debugger);
    return walker->stop.kind == DEBUG_STEPPED;
}

static bool lay_trail(Walker *walker)
{
    Debugger *debugger = walker->debugger;
    uint64_t end = timeline_last_ran(debugger, walker->id, walker->at.moment);
    if (!end) {
        walker->stop.kind = DEBUG_HISTORY_START;
        return false;
    }
    for (uint64_t moment = end - min_u64(walker->length, end - timeline_first(debugger));
         moment < end; moment++) {
        if (!seek(walker, moment))
            return false;
        const GuestThread *thread = debugger_current_thread(debugger);
        if (thread->id == walker->id)
            arrput(walker->trail, footprint_of(debugger, thread));
    }
    walker->length = min_u64(4 * walker->length, LONGEST_TRAIL);
    return arrlenu(walker->trail) > 0;
}

static bool back_one(Walker *walker)
{
    if (arrlenu(walker->trail) == 0 && !lay_trail(walker))
        return false;
    walker->at = arrpop(walker->trail);
    return true;
}

static bool is_deeper(const Walker *walker, Level level)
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
 * walked, and only the calls that it makes are leapt.
 */
static bool leap_to_call(Walker *walker, Level level)
{
    Debugger *debugger = walker->debugger;
    if (!seek(walker, walker->at.moment))
        return false;
    CallChain chain = machine_call_chain(debugger->machine, debugger_thread(debugger, walker->id));
    size_t index = walker->at.level.calls - level.calls;
    for (; index && !is_call(&chain, index); index--)
        level.calls++;
    Goal goal = {walker->id, .level = level};
    if (index)
        arrput(goal.addresses, chain.frames[index].pc);
    free(chain.frames);
    if (!goal.addresses)
        return back_one(walker);
    walker->stop = lasting_approach_call(debugger, level)
                       ? run_backward(debugger, timeline_first(debugger),
                                      debugger->machine->instructions, &goal)
                       : timeline_stop(debugger);
    arrfree(goal.addresses);
    walker->at.moment = debugger->machine->instructions;
    walker->length = FIRST_TRAIL;
    if (walker->stop.kind == DEBUG_STEPPED)
        walker->at = footprint_of(debugger, debugger_current_thread(debugger));
    return walker->stop.kind == DEBUG_STEPPED;
}

static bool back_out(Walker *walker, Level level)
{
    while (is_deeper(walker, level))
        if (!(arrlenu(walker->trail) ? back_one(walker) : leap_to_call(walker, level)))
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
    Footprint start = walker->at;
    for (Level level = start.level; back_one(walker); level = walker->at.level) {
        bool enters =
            is_deeper(walker, level) && !over && line_at(symbols, walker->at.pc, 0).number;
        if (!enters && !back_out(walker, level))
            return;
        Line now = line_at(symbols, walker->at.pc, inlined);
        bool leaves = walker->at.level.stack != level.stack || walker->at.level.calls < level.calls;
        if (line.number && !enters && (leaves || (now.number && !lines_equal(now, line)))) {
            walker->at = start;
            walker->stop.unentered = inlined_below(symbols, start.pc, inlined);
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
        debugger, move->thread, footprint_of(debugger, debugger_thread(debugger, move->thread)),
        .length = move->kind == MOVE_INSTRUCTION ? 1 : FIRST_TRAIL, .stop.kind = DEBUG_STEPPED};
    Level level = walker.at.level;
    debugger->passing = true;
    if (move->kind == MOVE_LINE || move->kind == MOVE_OVER_LINE)
        back_line(&walker, move);
    else if (move->kind == MOVE_OUT)
        back_out(&walker, (Level){level.stack, level.calls - move->frame - 1});
    else if (back_one(&walker) && move->kind == MOVE_OVER_INSTRUCTION)
        back_out(&walker, level);
    debugger->passing = false;
    arrfree(walker.trail);
    if (walker.stop.kind != DEBUG_STEPPED && walker.stop.kind != DEBUG_HISTORY_START)
        return walker.stop;

    /* The checkpoints after here are gone, and with them the record of which pages were written. */
    debugger->searches_everywhere = true;
    DebugStop stop = run_backward(debugger, walker.at.moment, debugger->origin, NULL);
    debugger->searches_everywhere = false;
    if (stop.kind == DEBUG_HISTORY_START) {
        stop.kind = walker.stop.kind;
        stop.unentered = walker.stop.unentered;
    }
    return stop;
}
