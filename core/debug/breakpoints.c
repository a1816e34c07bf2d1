/* Breakpoints and watchpoints: setting them in the machine, and judging a hit. */
#include "core/debug/internal.h"

#include "core/arch/classify.h"
#include "core/base/containers.h"
#include "core/explain/inspect/expression.h"
#include "core/explain/inspect/operators.h"
#include "core/memory/fetch.h"

#include <string.h>

void set_breakpoints(Debugger *debugger, const GuestAddr *addresses, bool on)
{
    for (size_t i = 0; i < arrlenu(addresses); i++)
        (on ? machine_add_breakpoint : machine_remove_breakpoint)(debugger->machine, addresses[i]);
}

bool is_among(const GuestAddr *addresses, GuestAddr address)
{
    for (size_t i = 0; i < arrlenu(addresses); i++)
        if (addresses[i] == address)
            return true;
    return false;
}

static BreakpointState *state_of(Breakpoint *breakpoint)
{
    return (BreakpointState *)breakpoint;
}

static bool counts(const Debugger *debugger, const Breakpoint *breakpoint)
{
    return breakpoint->enabled && !debugger->ignores_breakpoints &&
           (!debugger->only || debugger->only == breakpoint);
}

static bool is_active_watch(const Breakpoint *breakpoint)
{
    return breakpoint->enabled && breakpoint->spec.kind == BREAKPOINT_WATCH;
}

static GuestAddr watch_end(const BreakpointSpec *spec)
{
    return spec->address + min_u64(spec->size, UINT64_MAX - spec->address);
}

static bool watch_overlaps(const Breakpoint *breakpoint, GuestAddr start, uint64_t size)
{
    const BreakpointSpec *spec = &breakpoint->spec;
    return is_active_watch(breakpoint) && start < watch_end(spec) && spec->address < start + size;
}

static bool note_access(Debugger *debugger, Access access, GuestAddr address, uint64_t size,
                        bool by_system)
{
    for (size_t i = 0; i < arrlenu(debugger->breakpoints); i++) {
        Breakpoint *breakpoint = debugger->breakpoints[i];
        BreakpointState *state = state_of(breakpoint);
        if (!(breakpoint->spec.accesses & access) || !watch_overlaps(breakpoint, address, size) ||
            !counts(debugger, breakpoint) || (state->accessed && state->access == ACCESS_WRITE))
            continue;
        debugger->accessed = state->accessed = true;
        state->by_system = by_system;
        state->access = access;
        state->address = max_u64(address, breakpoint->spec.address);
    }
    return debugger->accessed;
}

static Debugger *debugger_of(const Tool *tool)
{
    return (Debugger *)tool->argument;
}

static bool on_guest_access(Tool *tool, Access access, GuestAddr address, unsigned size)
{
    return note_access(debugger_of(tool), access, address, size, false);
}

static void on_memory_change(Tool *tool, const MemoryChange *change)
{
    Debugger *debugger = debugger_of(tool);
    const Region *range = &change->region;
    if (machine_is_running(debugger->machine))
        return;
    history_note_change(debugger, change);
    if ((change->kind == CHANGE_WRITE || change->kind == CHANGE_DISCARD) &&
        note_access(debugger, ACCESS_WRITE, range->start, range->end - range->start, true))
        history_pause(debugger);
}

static void read_value(Debugger *debugger, BreakpointState *state)
{
    const BreakpointSpec *spec = &state->breakpoint.spec;
    if (!mem_peek(debugger->machine->memory, spec->address, state->value,
                  min_u64(spec->size, sizeof state->value)))
        memset(state->value, 0, sizeof state->value);
}

void breakpoints_refresh(Debugger *debugger)
{
    debugger->accessed = false;
    for (size_t i = 0; i < arrlenu(debugger->breakpoints); i++) {
        state_of(debugger->breakpoints[i])->accessed = false;
        if (is_active_watch(debugger->breakpoints[i]))
            read_value(debugger, state_of(debugger->breakpoints[i]));
    }
}

static void update_watched_ranges(Debugger *debugger)
{
    WatchedRange *ranges = NULL;
    for (size_t i = 0; i < arrlenu(debugger->breakpoints); i++) {
        const BreakpointSpec *spec = &debugger->breakpoints[i]->spec;
        if (is_active_watch(debugger->breakpoints[i]))
            arrput(ranges, ((WatchedRange){spec->address, watch_end(spec), spec->accesses}));
    }
    tool_watch(debugger->tool, ranges, arrlenu(ranges));
    arrfree(ranges);
}

static void break_at_svc(Tool *tool, const Instruction *instruction, Probes *probes)
{
    (void)tool;
    if (encoding_is_svc(instruction->isa, instruction->encoding))
        tool_break_at_instruction(probes);
}

static const ToolType system_calls_tool = {"system calls", .events.translating = break_at_svc};

unsigned debugger_system_call_ahead(const Debugger *debugger, const GuestThread *thread)
{
    const Machine *machine = debugger->machine;
    const InstructionSet isa = registers_isa(&thread->regs, machine->target.arch);
    Instruction next;
    return instruction_fetch(machine->memory, isa, thread->regs.pc, &next) &&
                   encoding_is_svc(isa, next.encoding)
               ? next.size
               : 0;
}

void debugger_enable_breakpoint(Debugger *debugger, Breakpoint *breakpoint, bool enabled)
{
    if (breakpoint->enabled == enabled)
        return;
    breakpoint->enabled = enabled;
    set_breakpoints(debugger, breakpoint->addresses, enabled);
    if (breakpoint->spec.kind == BREAKPOINT_SYSTEM_CALL && enabled)
        state_of(breakpoint)->breaks_at_svc =
            machine_attach(debugger->machine, &system_calls_tool, NULL);
    else if (breakpoint->spec.kind == BREAKPOINT_SYSTEM_CALL)
        machine_detach(state_of(breakpoint)->breaks_at_svc);
    if (breakpoint->spec.kind == BREAKPOINT_WATCH)
        update_watched_ranges(debugger);
}

static void place_breakpoint(Debugger *debugger, Breakpoint *breakpoint, bool enabled)
{
    debugger_enable_breakpoint(debugger, breakpoint, false);
    arrfree(breakpoint->addresses);
    breakpoint->addresses = places_of_breakpoint(debugger->machine->symbols, breakpoint);
    debugger_enable_breakpoint(debugger, breakpoint, enabled);
}

static void on_symbols_change(Tool *tool, const SymbolsChange *change)
{
    Debugger *debugger = debugger_of(tool);
    for (size_t i = 0; change->path && i < arrlenu(debugger->breakpoints); i++) {
        Breakpoint *breakpoint = debugger->breakpoints[i];
        bool stale = arrlenu(breakpoint->addresses) == 0;
        for (size_t j = 0; j < arrlenu(breakpoint->addresses); j++)
            stale |= breakpoint->addresses[j] - change->start < change->end - change->start;
        if (stale && breakpoint->spec.name)
            place_breakpoint(debugger, breakpoint, breakpoint->enabled);
    }
}

Breakpoint *debugger_add_breakpoint(Debugger *debugger, const BreakpointSpec *spec)
{
    Breakpoint *breakpoint = &NEW(BreakpointState)->breakpoint;
    breakpoint->id = ++debugger->last_id;
    breakpoint->spec = *spec;
    breakpoint->spec.name = spec->name ? alloc_string(spec->name) : NULL;
    arrput(debugger->breakpoints, breakpoint);
    place_breakpoint(debugger, breakpoint, true);
    return breakpoint;
}

void debugger_delete_breakpoint(Debugger *debugger, Breakpoint *breakpoint)
{
    debugger_enable_breakpoint(debugger, breakpoint, false);
    size_t index = arrlenu(debugger->breakpoints) - 1;
    while (debugger->breakpoints[index] != breakpoint)
        index--;
    arrdel(debugger->breakpoints, index);
    arrfree(breakpoint->addresses);
    free((char *)breakpoint->spec.name);
    free(breakpoint->condition);
    free(breakpoint->problem);
    free(state_of(breakpoint));
}

Breakpoint *const *debugger_breakpoints(const Debugger *debugger)
{
    return debugger->breakpoints;
}

static const ToolType breakpoints_tool = {
    "watchpoints",
    .events = {.accessed = on_guest_access,
               .memory_changed = on_memory_change,
               .symbols_changed = on_symbols_change},
};

void breakpoints_start(Debugger *debugger)
{
    debugger->tool = machine_attach(debugger->machine, &breakpoints_tool, debugger);
}

void breakpoints_end(Debugger *debugger)
{
    while (arrlenu(debugger->breakpoints))
        debugger_delete_breakpoint(debugger, arrlast(debugger->breakpoints));
    arrfree(debugger->breakpoints);
    machine_detach(debugger->tool);
}

void debugger_set_condition(Breakpoint *breakpoint, const char *text, Scope *scope)
{
    if (*text && (breakpoint->spec.kind == BREAKPOINT_WATCH || arrlenu(breakpoint->addresses))) {
        if (breakpoint->spec.kind != BREAKPOINT_WATCH)
            scope->frame = (Frame){.regs.pc = breakpoint->addresses[0]};
        scope->unevaluated++;
        value_is_true(scope, expression_value(scope, text));
        scope->unevaluated--;
        if (scope->failed)
            return;
    }
    free(breakpoint->condition);
    breakpoint->condition = *text ? alloc_string(text) : NULL;
}

/* One that cannot be evaluated counts as true, so that the guest stops and the user hears why. */
static bool condition_holds(Debugger *debugger, Breakpoint *breakpoint, const GuestThread *thread)
{
    Scope scope = scope_open(debugger->machine, debugger->names, thread, NULL);
    bool holds = value_is_true(&scope, expression_value(&scope, breakpoint->condition));
    free(breakpoint->problem);
    breakpoint->problem = scope.failed ? alloc_string(scope.error) : NULL;
    scope_close(&scope);
    return holds || scope.failed;
}

static bool accepts(Debugger *debugger, Breakpoint *breakpoint, const GuestThread *thread)
{
    const BreakpointSpec *spec = &breakpoint->spec;
    if (!thread || (spec->thread && spec->thread != thread->id))
        return !thread && !spec->thread && !breakpoint->condition;
    return !breakpoint->condition || condition_holds(debugger, breakpoint, thread);
}

static bool watch_hit(Debugger *debugger, const GuestThread *thread, DebugStop *stop)
{
    bool hit = false;
    for (size_t i = 0; !hit && i < arrlenu(debugger->breakpoints); i++) {
        BreakpointState *state = state_of(debugger->breakpoints[i]);
        if (!(hit = state->accessed && accepts(debugger, &state->breakpoint, thread)))
            continue;
        *stop = stop_of_kind(debugger, DEBUG_WATCHPOINT);
        stop->breakpoint = &state->breakpoint;
        stop->access = state->access;
        stop->address = state->address;
        stop->by_system = state->by_system;
        memcpy(stop->before, state->value, sizeof stop->before);
        read_value(debugger, state);
        memcpy(stop->after, state->value, sizeof stop->after);
    }
    breakpoints_refresh(debugger);
    return hit;
}

bool breakpoints_hit(Debugger *debugger, RunResult ran, DebugStop *stop)
{
    const GuestThread *thread = debugger_current_thread(debugger);
    if (ran == RUN_HIT_WATCHPOINT)
        return watch_hit(debugger, thread, stop);
    for (size_t i = 0; i < arrlenu(debugger->breakpoints); i++) {
        Breakpoint *breakpoint = debugger->breakpoints[i];
        bool is_here = breakpoint->spec.kind == BREAKPOINT_SYSTEM_CALL
                           ? debugger_system_call_ahead(debugger, thread) != 0
                           : is_among(breakpoint->addresses, thread->regs.pc);
        if (is_here && counts(debugger, breakpoint) && accepts(debugger, breakpoint, thread)) {
            *stop = stop_of_kind(debugger, DEBUG_BREAKPOINT);
            stop->breakpoint = breakpoint;
            return true;
        }
    }
    return false;
}

bool breakpoints_may_hit(const Debugger *debugger, const Checkpoint *checkpoint)
{
    for (size_t i = 0; i < arrlenu(debugger->breakpoints); i++) {
        const BreakpointSpec *spec = &debugger->breakpoints[i]->spec;
        if (counts(debugger, debugger->breakpoints[i]) &&
            (spec->kind != BREAKPOINT_WATCH || spec->accesses & ACCESS_READ ||
             debugger->searches_everywhere ||
             mem_snapshot_may_have_written(checkpoint->memory, spec->address, watch_end(spec))))
            return true;
    }
    return false;
}
