/*
 * Steps forwards. Steps go one instruction at a time within a function, and at full speed through
 * its calls.
 */
#include "core/debug/internal.h"

#include "core/base/containers.h"

enum {
    /* A call may never return to its caller, so those further out are watched too. */
    OUTER_RETURNS = 32,
    LONGEST_JUMP = 4096, /* instructions, from the call of longjmp to its landing */
    LONGEST_PROLOGUE = 256,
    LONGEST_STUB = 8,
};

/* Control comes back through these when a longjmp or an exception leaves a call. */
static const char *const any_level[] = {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk",
                                        "__cxa_begin_catch"};

typedef struct Stepper {
    Debugger *debugger;
    uint32_t id;
    DebugStop stop;
    /* Where the thread is, while `stop` is DEBUG_STEPPED. */
    GuestAddr pc;
    CallDepth level;
} Stepper;

static bool look(Stepper *stepper)
{
    const GuestThread *thread = debugger_thread(stepper->debugger, stepper->id);
    if (stepper->stop.kind != DEBUG_STEPPED || !thread)
        return false;
    stepper->pc = thread->regs.pc;
    stepper->level = call_depth_of(stepper->debugger, thread);
    return true;
}

static bool run(Stepper *stepper, RunUntil until, const Goal *goal)
{
    stepper->stop = run_forward(stepper->debugger, until, goal);
    return look(stepper);
}

static bool await_turn(Stepper *stepper)
{
    const GuestThread *current = debugger_current_thread(stepper->debugger);
    return (current && current->id == stepper->id) ||
           run(stepper, (RunUntil){UINT64_MAX, stepper->id}, NULL);
}

static bool execute_one(Stepper *stepper)
{
    return await_turn(stepper) &&
           run(stepper, (RunUntil){.instructions = stepper->debugger->machine->instructions + 1},
               NULL);
}

static bool step_one(Stepper *stepper)
{
    return execute_one(stepper) && await_turn(stepper);
}

static bool is_deeper(const Stepper *stepper, CallDepth level)
{
    return stepper->level.stack == level.stack && stepper->level.calls > level.calls;
}

static bool run_to_return(Stepper *stepper, size_t calls)
{
    Machine *machine = stepper->debugger->machine;
    const GuestThread *thread = debugger_thread(stepper->debugger, stepper->id);
    const Stack *stack = machine_thread_stack(machine, thread);
    /* The caller's own far jumps lie between its depth and its call. */
    CallChain chain = machine_call_chain(machine, thread);
    size_t call = calls;
    for (size_t i = 0; i < chain.count && chain.frames[i].depth > calls; i++)
        call = chain.frames[i].depth - 1;
    free(chain.frames);
    Goal goal = {stepper->id, .level = {stepper->level.stack, calls}};
    for (size_t i = 0; i <= min_u64(call, OUTER_RETURNS); i++)
        arrput(goal.addresses, stack_return_address(stack, call - i));
    Symbol symbol;
    for (size_t i = 0; i < COUNT_OF(any_level); i++)
        if (symbols_find(machine->symbols, any_level[i], &symbol))
            arrput(goal.any_level, symbol.address);
    bool stepped = run(stepper, (RunUntil){.instructions = UINT64_MAX}, &goal);
    arrfree(goal.addresses);
    arrfree(goal.any_level);
    return stepped;
}

/* Runs until the thread is no deeper than `level`. */
static bool run_out(Stepper *stepper, CallDepth level)
{
    while (is_deeper(stepper, level)) {
        if (!run_to_return(stepper, level.calls))
            return false;
        /* If it is still deeper, it is at an escape: follow that to where it leads. */
        CallDepth inside = {level.stack, stepper->level.calls - 1};
        for (int i = 0; i < LONGEST_JUMP && is_deeper(stepper, level) && is_deeper(stepper, inside);
             i++)
            if (!step_one(stepper))
                return false;
    }
    return true;
}

/* Just after a call. True if the function has lines; the thread is then past its prologue. */
static bool enter(Stepper *stepper, CallDepth caller)
{
    Symbols *symbols = stepper->debugger->machine->symbols;
    for (int i = 0; !line_at(symbols, stepper->pc, 0).number; i++) /* through a PLT entry */
        if (i == LONGEST_STUB || !step_one(stepper) || !is_deeper(stepper, caller))
            return false;
    Symbol function;
    if (!symbols_at(symbols, stepper->pc, &function))
        return true;
    GuestAddr body = place_after_prologue(symbols, &function);
    for (int i = 0;
         i < LONGEST_PROLOGUE && stepper->pc - function.address < body - function.address; i++)
        if (!step_one(stepper))
            break;
    return true;
}

static void step_line(Stepper *stepper, const Move *move)
{
    Symbols *symbols = stepper->debugger->machine->symbols;
    const bool over = move->kind == MOVE_OVER_LINE;
    Line line = line_of_move(symbols, stepper->pc, move);
    CallDepth level = stepper->level;
    while (step_one(stepper)) {
        if (is_deeper(stepper, level) &&
            ((!over && enter(stepper, level)) || !look(stepper) || !run_out(stepper, level)))
            return;
        bool returned = stepper->level.stack == level.stack && stepper->level.calls < level.calls;
        level = stepper->level;
        /* A return lands within the line of the call, which has yet to finish. */
        if (returned)
            line = line_at(symbols, stepper->pc - 1, SIZE_MAX);
        if (returned && !line.number)
            return;
        if (!begins_statement(symbols, stepper->pc))
            continue;
        Line now = line_at(symbols, stepper->pc, over ? line.inlined : SIZE_MAX);
        if (now.number && !lines_equal(now, line)) {
            stepper->stop.skipped_inlined = inlined_below(symbols, stepper->pc, now.inlined);
            return;
        }
    }
}

DebugStop step_forward(Debugger *debugger, const Move *move)
{
    Stepper stepper = {debugger, move->thread, .stop = stop_of_kind(debugger, DEBUG_STEPPED)};
    look(&stepper);
    CallDepth level = stepper.level;
    if (move->kind == MOVE_OUT)
        depth_of_caller(debugger, move->thread, move->frame, &level);
    if (move->kind == MOVE_LINE || move->kind == MOVE_OVER_LINE)
        step_line(&stepper, move);
    else if (move->kind == MOVE_INSTRUCTION && move->stops_at_switch)
        stepper.stop.thread = execute_one(&stepper) ? move->thread : stepper.stop.thread;
    else if (move->kind == MOVE_OUT || (step_one(&stepper) && move->kind == MOVE_OVER_INSTRUCTION))
        run_out(&stepper, level);
    return stepper.stop;
}
