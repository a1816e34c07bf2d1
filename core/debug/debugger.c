/* The engine's entry points, and running to the next hit. */
#include "core/debug/internal.h"

#include "core/base/containers.h"
#include "core/machine/findings/call_sites.h"
#include "core/tools/recorder/recorder.h"

#include <stdio.h>

static Debugger *start(Debugger description)
{
    Debugger *debugger = NEW(Debugger);
    *debugger = description;
    debugger->names = name_index_create();
    history_open(debugger);
    breakpoints_start(debugger);
    return debugger;
}

Debugger *debugger_for_live(Machine *machine, LiveSystem system)
{
    Journal *journal = journal_create(NULL, NULL);
    return start((Debugger){machine, replay_of_machine(machine, journal), .live = system,
                            .journal = journal});
}

Debugger *debugger_for_replay(Replay *replay)
{
    return start((Debugger){replay_machine(replay), .replay = replay});
}

Debugger *debugger_in_background(Machine *machine, LiveSystem system)
{
    Journal *journal = journal_create_plain();
    return start((Debugger){machine, replay_of_machine(machine, journal), .live = system,
                            .journal = journal, .use = HISTORY_IN_BACKGROUND});
}

void debugger_run_on(Debugger *debugger)
{
    while (history_run(debugger, (RunUntil){.instructions = UINT64_MAX}) != RUN_HISTORY_ENDED)
        continue;
}

void debugger_destroy(Debugger *debugger)
{
    breakpoints_end(debugger);
    history_close(debugger);
    if (debugger->journal) {
        replay_close(debugger->replay);
        journal_destroy(debugger->journal);
    }
    name_index_destroy(debugger->names);
    free(debugger);
}

Machine *debugger_machine(const Debugger *debugger)
{
    return debugger->machine;
}

NameIndex *debugger_names(const Debugger *debugger)
{
    return debugger->names;
}

bool debugger_can_change(const Debugger *debugger)
{
    return debugger->journal && !debugger->present;
}

GuestThread *debugger_current_thread(const Debugger *debugger)
{
    return debugger_can_change(debugger) ? debugger->live.current(debugger->live.context)
                                         : replay_current(debugger->replay);
}

GuestThread *debugger_thread(const Debugger *debugger, uint32_t id)
{
    return machine_thread_with_id(debugger->machine, id);
}

DebugStop stop_of_kind(Debugger *debugger, DebugStopKind kind)
{
    const GuestThread *thread = debugger_current_thread(debugger);
    return (DebugStop){kind, .thread = thread ? thread->id : 0};
}

DebugStop stop_failed(Debugger *debugger, const char *message)
{
    if (message != debugger->message)
        (void)snprintf(debugger->message, sizeof debugger->message, "%s", message);
    DebugStop stop = stop_of_kind(debugger, DEBUG_FAILED);
    stop.message = debugger->message;
    return stop;
}

CallDepth call_depth_of(Debugger *debugger, const GuestThread *thread)
{
    const Stack *stack = machine_thread_stack(debugger->machine, thread);
    return (CallDepth){stack_spec(stack)->top, calls_leading_to(debugger->machine->symbols, stack,
                                                                thread->regs.pc, thread->regs.sp)};
}

bool depth_of_caller(Debugger *debugger, uint32_t id, size_t frame, CallDepth *depth)
{
    const GuestThread *thread = debugger_thread(debugger, id);
    CallChain chain = machine_call_chain(debugger->machine, thread);
    bool has_caller = frame < chain.count;
    for (size_t i = 0; has_caller && i <= frame; i++)
        has_caller = chain.frames[i].depth > 0;
    *depth = call_depth_of(debugger, thread);
    depth->calls = has_caller ? chain.frames[frame].depth - 1 : 0;
    free(chain.frames);
    return has_caller;
}

void set_goal(Debugger *debugger, const Goal *goal, bool on)
{
    if (goal) {
        set_breakpoints(debugger, goal->addresses, on);
        set_breakpoints(debugger, goal->any_level, on);
    }
}

static bool is_at_goal(Debugger *debugger, const Goal *goal)
{
    const GuestThread *thread = debugger_current_thread(debugger);
    if (!goal || thread->id != goal->thread)
        return false;
    CallDepth level = call_depth_of(debugger, thread);
    bool far_enough = level.stack == goal->level.stack && level.calls <= goal->level.calls;
    return (far_enough && is_among(goal->addresses, thread->regs.pc)) ||
           is_among(goal->any_level, thread->regs.pc);
}

bool run_to_hit(Debugger *debugger, RunUntil until, const Goal *goal, DebugStop *stop)
{
    for (;;) {
        RunResult ran = history_run(debugger, until);
        if (ran == RUN_HISTORY_ENDED || ran == RUN_REACHED_LIMIT) {
            *stop = ran == RUN_HISTORY_ENDED ? history_stop_reason(debugger)
                                             : stop_of_kind(debugger, DEBUG_STEPPED);
            return false;
        }
        bool breaks = ran == RUN_HIT_BREAKPOINT;
        bool at_move_start = breaks && debugger->machine->instructions == debugger->move_start &&
                             debugger_current_thread(debugger)->regs.pc == debugger->move_start_pc;
        if (!at_move_start && breakpoints_hit(debugger, ran, stop))
            return true;
        if (breaks && is_at_goal(debugger, goal)) {
            *stop = stop_of_kind(debugger, DEBUG_STEPPED);
            return true;
        }
    }
}

DebugStop run_forward(Debugger *debugger, RunUntil until, const Goal *goal)
{
    DebugStop stop;
    set_goal(debugger, goal, true);
    run_to_hit(debugger, until, goal, &stop);
    set_goal(debugger, goal, false);
    return stop;
}

DebugStop travel_to(Debugger *debugger, uint64_t moment, DebugStop stop)
{
    if (!history_seek(debugger, moment))
        return history_stop_reason(debugger);
    stop.thread = stop_of_kind(debugger, stop.kind).thread;
    return stop;
}

static bool begin_move(Debugger *debugger, Direction direction)
{
    const GuestThread *thread = debugger_current_thread(debugger);
    debugger->interrupted = false;
    debugger->move_start = debugger->machine->instructions;
    debugger->move_start_pc = thread ? thread->regs.pc : 0;
    breakpoints_refresh(debugger);
    return direction == FORWARD || history_can_go_back(debugger);
}

static DebugStop make_move(Debugger *debugger, Move move)
{
    if (!begin_move(debugger, move.direction))
        return stop_failed(debugger, debugger->message);
    if (move.kind == MOVE_CONTINUE && move.direction == FORWARD)
        return run_forward(debugger, (RunUntil){.instructions = UINT64_MAX}, NULL);
    if (move.kind == MOVE_CONTINUE)
        return run_backward(debugger, history_first(debugger), debugger->move_start, NULL);

    if (!move.thread)
        move.thread = stop_of_kind(debugger, DEBUG_STEPPED).thread;
    const GuestThread *thread = debugger_thread(debugger, move.thread);
    if (!thread)
        return stop_failed(debugger, "there is no such thread at this moment");
    CallDepth caller;
    if (move.kind == MOVE_OUT && !depth_of_caller(debugger, move.thread, move.frame, &caller))
        return stop_failed(debugger, "that frame is the outermost on its stack");
    /* Without a line to step through, leave the function at full speed, as GDB does. */
    if ((move.kind == MOVE_LINE || move.kind == MOVE_OVER_LINE) &&
        !line_at(debugger->machine->symbols, thread->regs.pc, 0).number) {
        move.kind = call_depth_of(debugger, thread).calls ? MOVE_OUT : MOVE_INSTRUCTION;
        move.frame = 0;
    }
    return (move.direction == FORWARD ? step_forward : step_backward)(debugger, &move);
}

DebugStop debugger_move(Debugger *debugger, Move move)
{
    DebugStop stop = make_move(debugger, move);
    if (stop.breakpoint)
        stop.breakpoint->hits++;
    return stop;
}

DebugStop debugger_last_write(Debugger *debugger, GuestAddr address, uint64_t size)
{
    if (!begin_move(debugger, BACKWARD))
        return stop_failed(debugger, debugger->message);
    bool had_ended = debugger->machine->outcome.kind != OUTCOME_RUNNING;
    debugger->only = debugger_add_breakpoint(
        debugger, &(BreakpointSpec){BREAKPOINT_WATCH, .address = address, .size = size,
                                    .accesses = ACCESS_WRITE});
    Search search = {NULL, history_first(debugger), .moment = debugger->move_start,
                     .stop.kind = DEBUG_HISTORY_START};
    bool whole = search_back(debugger, debugger->move_start, &search);
    debugger_delete_breakpoint(debugger, debugger->only);
    debugger->only = NULL;
    debugger->last_id--;
    search.stop.breakpoint = NULL;
    if (!whole)
        return search.stop;
    if (search.found || !had_ended)
        return travel_to(debugger, search.moment, search.stop);
    /* An outcome comes after the last moment. */
    history_seek(debugger, debugger->move_start + 1);
    return stop_of_kind(debugger, DEBUG_HISTORY_START);
}

uint64_t debugger_history_start(const Debugger *debugger)
{
    return history_first(debugger);
}

DebugStop debugger_go_to(Debugger *debugger, uint64_t instructions)
{
    if (!begin_move(debugger, instructions < debugger->machine->instructions ? BACKWARD : FORWARD))
        return stop_failed(debugger, debugger->message);
    uint64_t first = history_first(debugger);
    return travel_to(
        debugger, max_u64(instructions, first),
        (DebugStop){.kind = instructions < first ? DEBUG_HISTORY_START : DEBUG_STEPPED});
}

void debugger_interrupt(Debugger *debugger)
{
    debugger->interrupted = true;
    history_pause(debugger);
}

/* A run that has ended cannot go on from a change, which would only falsify its report. */
static bool takes_changes(const Debugger *debugger)
{
    return debugger_can_change(debugger) && debugger->machine->outcome.kind == OUTCOME_RUNNING;
}

bool debugger_write_memory(Debugger *debugger, GuestAddr address, const void *data, size_t size)
{
    return takes_changes(debugger) && mem_poke(debugger->machine->memory, address, data, size);
}

bool debugger_set_registers(Debugger *debugger, uint32_t thread, const Registers *regs)
{
    GuestThread *changed = takes_changes(debugger) ? debugger_thread(debugger, thread) : NULL;
    if (changed)
        changed->regs = *regs;
    return changed != NULL;
}
