#include "core/machine/execution.h"

#include "core/base/containers.h"
#include "core/explain/diagnose/thread_locals.h"
#include "core/machine/findings/findings.h"
#include "core/tools/profile/profile.h"
#include "core/tools/profile/timeline.h"
#include "core/tools/recorder/recorder.h"
#include "core/tools/unwinding/checks.h"

enum {
    INSTRUCTIONS_BETWEEN_STOPS = 1 << 24
};

static void on_code_freed(void *context)
{
    const Machine *machine = context;
    stacks_reset_resumes(machine->stacks);
}

/* One tick an instruction, so that a replay reads the same values. */
static uint64_t on_counter(void *context)
{
    const Machine *machine = context;
    return machine->execution->instructions_before + engine_executed();
}

Machine *machine_create(const Target *target, const MachineOptions *options)
{
    Machine *machine = NEW(Machine);
    machine->target = *target;
    machine->options = *options;
    machine->execution = NEW(Execution);
    /* Only the portable path can watch a range for --trace tls. */
    bool portable = options->portable || machine_traces(machine, EVENT_TLS);
    machine->memory = mem_create(
        target->lowest_address,
        target->arch == ARCH_AARCH64 ? ADDRESS_BITS_AARCH64 : ADDRESS_BITS_ARM, !portable);
    machine->symbols = symbols_create();
    machine->findings = findings_create();
    machine->profile = options->profile ? profile_create(machine->symbols) : NULL;
    machine->timeline = options->timeline ? timeline_create() : NULL;
    engine_start(&(EngineConfig){
        .arch = target->arch,
        .cpu = target->cpu,
        .memory = machine->memory,
        .portable = portable,
        .every_call = machine_traces(machine, EVENT_CALL),
        .may_be_shared = target->system == SYSTEM_LINUX,
        .profile = machine->profile ? profile_hooks(machine->profile) : (ProfileHooks){0},
        .hooks = {machine, on_translation, on_attention, on_sp_falls, on_sp_moves, on_call,
                  on_return, trace_guest_call, on_code_freed, on_bad_access, on_unaligned,
                  on_page_lookup, on_access, on_counter},
    });
    machine->stacks = stacks_create(target->arch, machine->memory, engine_default_resume());
    if (machine->profile)
        stacks_keep_counters(machine->stacks);
    tracing_start(machine);
    function_watch_start(machine);
    machine->execution->checks = checks_start(machine);
    return machine;
}

void machine_destroy(Machine *machine)
{
    recorder_stop(machine);
    machine->execution->tls.at_risk = false;
    hmfree(machine->execution->tls.unwatched);
    thread_locals_destroy(machine->execution->tls.locals);
    while (arrlenu(machine->threads))
        machine_remove_thread(machine, arrlast(machine->threads));
    arrfree(machine->threads);
    profile_destroy(machine->profile);
    timeline_destroy(machine->timeline);
    stacks_destroy(machine->stacks);
    checks_destroy(machine->execution->checks);
    findings_destroy(machine->findings);
    symbols_destroy(machine->symbols);
    mem_destroy(machine->memory);
    engine_end();
    hmfree(machine->execution->breakpoints);
    hmfree(machine->execution->derives_sp);
    free(machine->execution);
    free(machine);
}

GuestThread *machine_add_thread(Machine *machine)
{
    GuestThread *thread = NEW(GuestThread);
    thread->id = ++machine->execution->next_thread_id;
    thread->tracking = NEW(ThreadTracking);
    if (machine->target.arch == ARCH_ARM)
        thread->regs.status = CPSR_USER_MODE;
    thread->tracking->keepers = 1;
    arrput(machine->threads, thread);
    if (machine->recorder)
        recorder_thread_added(machine->recorder, thread);
    return thread;
}

GuestThread *machine_thread_with_id(const Machine *machine, uint64_t id)
{
    for (size_t low = 0, high = arrlenu(machine->threads); low < high;) {
        size_t middle = (low + high) / 2;
        if (machine->threads[middle]->id == id)
            return machine->threads[middle];
        if (machine->threads[middle]->id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

void machine_remove_thread(Machine *machine, GuestThread *thread)
{
    machine_thread_ends(machine, thread);
    if (machine->recorder)
        recorder_thread_removed(machine->recorder, thread);
    size_t index = arrlenu(machine->threads) - 1;
    while (machine->threads[index] != thread)
        index--;
    arrdel(machine->threads, index);
    if (machine->execution->thread == thread)
        machine->execution->thread = NULL;
    thread_release(thread);
}

void thread_release(GuestThread *thread)
{
    if (--thread->tracking->keepers)
        return;
    free(thread->tracking->stray.chain.frames);
    arrfree(thread->tracking->blocks);
    free(thread->tracking);
    free(thread);
}

static Stop run_thread(Machine *machine, GuestThread *thread, uint64_t budget)
{
    Execution *execution = machine->execution;
    ThreadTracking *tracking = thread->tracking;
    if (machine->recorder)
        budget = recorder_before_run(machine->recorder, thread, budget);
    if (execution->thread != thread)
        execution->monitor.address = MONITOR_CLEAR;
    execution->thread = thread;
    if (!tracking->has_run)
        tls_watch_thread_starts(machine, thread);
    tracking->has_run = true;
    follow_system_changes(machine, thread);
    execution->engine_thread =
        (EngineThread){&thread->regs, &execution->monitor, stack_cursor(tracking->stack)};
    execution->instructions_before = machine->instructions;

    execution->running = true;
    Stop stop = engine_run(&execution->engine_thread, budget);
    execution->running = false;

    machine->instructions = execution->instructions_before + engine_executed();
    tracking->instructions += engine_executed();
    tracking->sp = thread->regs.sp;
    tracking->pc = thread->regs.pc;
    if (stop.kind == STOP_SVC)
        execution->monitor.address = MONITOR_CLEAR;
    /* A data access was traced when it was judged. */
    if (stop.kind == STOP_FAULT && !(stop.fault.access & (ACCESS_READ | ACCESS_WRITE)))
        trace_fault(machine, thread, &stop.fault);
    if (machine->recorder)
        recorder_after_run(machine->recorder, thread, &stop);
    return stop;
}

/* Stops at the end of each period, which the caller does not notice. */
static Stop run_in_periods(Machine *machine, GuestThread *thread, uint64_t budget)
{
    for (;;) {
        uint64_t before = machine->instructions;
        uint64_t end = timeline_period_end(machine->timeline);
        Stop stop = run_thread(machine, thread, min_u64(budget, end - before));
        if (machine->instructions < end)
            return stop;
        timeline_end_period(machine->timeline, machine);
        budget -= end - before;
        if (stop.kind != STOP_BUDGET || !budget)
            return stop;
    }
}

Stop machine_run(Machine *machine, GuestThread *thread, uint64_t budget)
{
    const MachineOptions *options = &machine->options;
    if (options->on_stop)
        budget = min_u64(budget, INSTRUCTIONS_BETWEEN_STOPS);
    Stop stop = machine->timeline ? run_in_periods(machine, thread, budget)
                                  : run_thread(machine, thread, budget);
    if (options->on_stop)
        options->on_stop(options->context);
    return stop;
}

GuestThread *machine_sync(Machine *machine)
{
    Execution *execution = machine->execution;
    if (execution->running) {
        engine_sync();
        machine->instructions = execution->instructions_before + engine_executed();
    }
    return execution->thread;
}

uint64_t machine_thread_instructions(const Machine *machine, const GuestThread *thread)
{
    const Execution *execution = machine->execution;
    bool running = execution->running && execution->thread == thread;
    return thread->tracking->instructions + (running ? engine_executed() : 0);
}

bool machine_is_running(const Machine *machine)
{
    return machine->execution->running;
}

void machine_interrupt(Machine *machine)
{
    (void)machine;
    engine_interrupt();
}
