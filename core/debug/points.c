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

static PointState *state_of(Point *point)
{
    return (PointState *)point;
}

static bool counts(const Debugger *debugger, const Point *point)
{
    return point->enabled && !debugger->ignores_points &&
           (!debugger->only || debugger->only == point);
}

static bool is_active_watch(const Point *point)
{
    return point->enabled && point->spec.kind == POINT_WATCH;
}

static GuestAddr watch_end(const PointSpec *spec)
{
    return spec->address + min_u64(spec->size, UINT64_MAX - spec->address);
}

static bool watch_overlaps(const Point *point, GuestAddr start, uint64_t size)
{
    const PointSpec *spec = &point->spec;
    return is_active_watch(point) && start < watch_end(spec) && spec->address < start + size;
}

static bool note_access(Debugger *debugger, Access access, GuestAddr address, uint64_t size,
                        bool by_system)
{
    for (size_t i = 0; i < arrlenu(debugger->points); i++) {
        Point *point = debugger->points[i];
        PointState *state = state_of(point);
        if (!(point->spec.accesses & access) || !watch_overlaps(point, address, size) ||
            !counts(debugger, point) || (state->accessed && state->access == ACCESS_WRITE))
            continue;
        debugger->accessed = state->accessed = true;
        state->by_system = by_system;
        state->access = access;
        state->address = max_u64(address, point->spec.address);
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

static void read_value(Debugger *debugger, PointState *state)
{
    const PointSpec *spec = &state->point.spec;
    if (!mem_peek(debugger->machine->memory, spec->address, state->value,
                  min_u64(spec->size, sizeof state->value)))
        memset(state->value, 0, sizeof state->value);
}

void points_refresh(Debugger *debugger)
{
    debugger->accessed = false;
    for (size_t i = 0; i < arrlenu(debugger->points); i++) {
        state_of(debugger->points[i])->accessed = false;
        if (is_active_watch(debugger->points[i]))
            read_value(debugger, state_of(debugger->points[i]));
    }
}

static void update_watched_ranges(Debugger *debugger)
{
    WatchedRange *ranges = NULL;
    for (size_t i = 0; i < arrlenu(debugger->points); i++) {
        const PointSpec *spec = &debugger->points[i]->spec;
        if (is_active_watch(debugger->points[i]))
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

void debugger_enable_point(Debugger *debugger, Point *point, bool enabled)
{
    if (point->enabled == enabled)
        return;
    point->enabled = enabled;
    set_breakpoints(debugger, point->addresses, enabled);
    if (point->spec.kind == POINT_SYSTEM_CALL && enabled)
        state_of(point)->breaks_at_svc =
            machine_attach(debugger->machine, &system_calls_tool, NULL);
    else if (point->spec.kind == POINT_SYSTEM_CALL)
        machine_detach(state_of(point)->breaks_at_svc);
    if (point->spec.kind == POINT_WATCH)
        update_watched_ranges(debugger);
}

static void place_point(Debugger *debugger, Point *point, bool enabled)
{
    debugger_enable_point(debugger, point, false);
    arrfree(point->addresses);
    point->addresses = places_of_point(debugger->machine->symbols, point);
    debugger_enable_point(debugger, point, enabled);
}

static void on_symbols_change(Tool *tool, const SymbolsChange *change)
{
    Debugger *debugger = debugger_of(tool);
    for (size_t i = 0; change->path && i < arrlenu(debugger->points); i++) {
        Point *point = debugger->points[i];
        bool stale = arrlenu(point->addresses) == 0;
        for (size_t j = 0; j < arrlenu(point->addresses); j++)
            stale |= point->addresses[j] - change->start < change->end - change->start;
        if (stale && point->spec.name)
            place_point(debugger, point, point->enabled);
    }
}

Point *debugger_add_point(Debugger *debugger, const PointSpec *spec)
{
    Point *point = &NEW(PointState)->point;
    point->id = ++debugger->last_id;
    point->spec = *spec;
    point->spec.name = spec->name ? alloc_string(spec->name) : NULL;
    arrput(debugger->points, point);
    place_point(debugger, point, true);
    return point;
}

void debugger_delete_point(Debugger *debugger, Point *point)
{
    debugger_enable_point(debugger, point, false);
    size_t index = arrlenu(debugger->points) - 1;
    while (debugger->points[index] != point)
        index--;
    arrdel(debugger->points, index);
    arrfree(point->addresses);
    free((char *)point->spec.name);
    free(point->condition);
    free(point->problem);
    free(state_of(point));
}

Point *const *debugger_points(const Debugger *debugger)
{
    return debugger->points;
}

static const ToolType points_tool = {
    "watchpoints",
    .events = {.accessed = on_guest_access,
               .memory_changed = on_memory_change,
               .symbols_changed = on_symbols_change},
};

void points_start(Debugger *debugger)
{
    debugger->tool = machine_attach(debugger->machine, &points_tool, debugger);
}

void points_end(Debugger *debugger)
{
    while (arrlenu(debugger->points))
        debugger_delete_point(debugger, arrlast(debugger->points));
    arrfree(debugger->points);
    machine_detach(debugger->tool);
}

void debugger_set_condition(Point *point, const char *text, Scope *scope)
{
    if (*text && (point->spec.kind == POINT_WATCH || arrlenu(point->addresses))) {
        if (point->spec.kind != POINT_WATCH)
            scope->frame = (Frame){.regs.pc = point->addresses[0]};
        scope->unevaluated++;
        value_is_true(scope, expression_value(scope, text));
        scope->unevaluated--;
        if (scope->failed)
            return;
    }
    free(point->condition);
    point->condition = *text ? alloc_string(text) : NULL;
}

/* One that cannot be evaluated counts as true, so that the guest stops and the user hears why. */
static bool condition_holds(Debugger *debugger, Point *point, const GuestThread *thread)
{
    Scope scope = scope_open(debugger->machine, debugger->names, thread, NULL);
    bool holds = value_is_true(&scope, expression_value(&scope, point->condition));
    free(point->problem);
    point->problem = scope.failed ? alloc_string(scope.error) : NULL;
    scope_close(&scope);
    return holds || scope.failed;
}

static bool accepts(Debugger *debugger, Point *point, const GuestThread *thread)
{
    const PointSpec *spec = &point->spec;
    if (!thread || (spec->thread && spec->thread != thread->id))
        return !thread && !spec->thread && !point->condition;
    return !point->condition || condition_holds(debugger, point, thread);
}

static bool watch_hit(Debugger *debugger, const GuestThread *thread, DebugStop *stop)
{
    bool hit = false;
    for (size_t i = 0; !hit && i < arrlenu(debugger->points); i++) {
        PointState *state = state_of(debugger->points[i]);
        if (!(hit = state->accessed && accepts(debugger, &state->point, thread)))
            continue;
        *stop = stop_of_kind(debugger, DEBUG_WATCHPOINT);
        stop->point = &state->point;
        stop->access = state->access;
        stop->address = state->address;
        stop->by_system = state->by_system;
        memcpy(stop->before, state->value, sizeof stop->before);
        read_value(debugger, state);
        memcpy(stop->after, state->value, sizeof stop->after);
    }
    points_refresh(debugger);
    return hit;
}

bool points_hit(Debugger *debugger, RunResult ran, DebugStop *stop)
{
    const GuestThread *thread = debugger_current_thread(debugger);
    if (ran == RUN_HIT_WATCHPOINT)
        return watch_hit(debugger, thread, stop);
    for (size_t i = 0; i < arrlenu(debugger->points); i++) {
        Point *point = debugger->points[i];
        bool is_here = point->spec.kind == POINT_SYSTEM_CALL
                           ? debugger_system_call_ahead(debugger, thread) != 0
                           : is_among(point->addresses, thread->regs.pc);
        if (is_here && counts(debugger, point) && accepts(debugger, point, thread)) {
            *stop = stop_of_kind(debugger, DEBUG_BREAKPOINT);
            stop->point = point;
            return true;
        }
    }
    return false;
}

bool points_may_hit(const Debugger *debugger, const Checkpoint *checkpoint)
{
    for (size_t i = 0; i < arrlenu(debugger->points); i++) {
        const PointSpec *spec = &debugger->points[i]->spec;
        if (counts(debugger, debugger->points[i]) &&
            (spec->kind != POINT_WATCH || spec->accesses & ACCESS_READ ||
             debugger->searches_everywhere ||
             mem_snapshot_may_have_written(checkpoint->memory, spec->address, watch_end(spec))))
            return true;
    }
    return false;
}
