/* Creates a machine, keeps its threads, and runs one of them at a time on the engine. */
#include "core/machine/execution.h"

#include "core/base/containers.h"
#include "core/machine/findings/findings.h"

enum {
    INSTRUCTIONS_BETWEEN_FLUSHES = 1 << 24
};

static void on_code_left(void *context)
{
    const Machine *machine = context;
    stacks_reset_host_returns(machine->stacks);
}

/* One tick an instruction, so that a replay reads the same values. */
static uint64_t on_counter(void *context)
{
    return machine_running_instructions(context);
}

static void count_executed(Machine *machine, ThreadTracking *tracking)
{
    const uint64_t executed = engine_executed();
    machine->instructions = machine->execution->instructions_before + executed;
    tracking->instructions += executed;
}

static bool tools_allow_call_in_run(const Machine *machine)
{
    const ToolSet follow_runs = LISTENERS(machine, before_run) | LISTENERS(machine, after_run);
    return !(follow_runs & ~LISTENERS(machine, before_call_in_run)) && !LISTENERS(machine, flush) &&
           !LISTENERS(machine, synchronised_in_kernel) && machine->tool_changes == CHANGES_AT_ONCE;
}

static bool on_system_call(void *context, const Stop *stop)
{
    const Machine *machine = context;
    const CallServer *server = &machine->call_server;
    return server->serve && tools_allow_call_in_run(machine) &&
           server->serve(server->context, stop);
}

void machine_begin_call(Machine *machine)
{
    Execution *execution = machine->execution;
    const uint64_t instructions = engine_restart_count();
    execution->thread->tracking->instructions += instructions;
    execution->instructions_before += instructions;
    machine->instructions = execution->instructions_before;
    execution->running = false;
    execution->serves_call = true;
    NOTIFY(machine, before_call_in_run, execution->thread);
}

void machine_end_call(Machine *machine)
{
    Execution *execution = machine->execution;
    NOTIFY(machine, after_call_in_run, execution->thread);
    execution->serves_call = false;
    execution->running = true;
}

/* Some of what a tool can ask for changes all generated code, so the engine must know at once. */
static void configure_for_tool(EngineConfig *config, Tool *tool)
{
    config->every_call |= tool->type->events.calling != NULL;
    if (tool->type->counts_by_stack) {
        config->profile = *tool->type->counts_by_stack;
        config->profile.context = tool;
        tool->machine->execution->counts_by_stack = true;
    }
}

Machine *machine_create(const Target *target, const MachineOptions *options)
{
    Machine *machine = NEW(Machine);
    machine->target = *target;
    machine->options = *options;
    machine->execution = NEW(Execution);
    bool portable = options->engine == ENGINE_PORTABLE;
    if (!target->page_size)
        machine->target.page_size = GUEST_PAGE_SIZE;
    if (!target->address_bits)
        machine->target.address_bits =
            target->arch == ARCH_AARCH64 ? FEWEST_ADDRESS_BITS_AARCH64 : ADDRESS_BITS_ARM;
    machine->memory = mem_create((MemoryOptions){machine->target.address_bits, !portable,
                                                 target->lowest_address, target->maps_first_page});
    machine->symbols = symbols_create();
    machine->findings = findings_create();
    EngineConfig config = {
        .arch = target->arch,
        .cpu = target->cpu,
        .memory = machine->memory,
        .portable = portable,
        .may_be_shared = target->platform->has_processes,
        .hooks = {machine, on_translation, has_probes, on_probe, on_sp_falls, on_sp_moves, on_call,
                  on_return, on_any_call, on_code_left, on_system_call, on_bad_access, on_unaligned,
                  on_access, on_counter},
    };
    Tool *tools[MAX_TOOLS];
    for (size_t i = 0; i < options->tool_count; i++) {
        tools[i] = tools_add(machine, options->tools[i].type, options->tools[i].argument);
        configure_for_tool(&config, tools[i]);
    }
    engine_start(&config);
    if (options->engine == ENGINE_NATIVE && !engine_is_native())
        fatal("--engine native cannot be used here: it needs an x86-64 host with AVX2, BMI2, FMA "
              "and 4 KiB pages, and address space that `ulimit -v` does not cap");
    machine->stacks = stacks_create(target->arch, machine->memory, engine_default_host_return());
    if (machine->execution->counts_by_stack)
        stacks_keep_counters(machine->stacks);
    events_start(machine);
    for (size_t i = 0; i < options->tool_count; i++)
        tools_start(tools[i]);
    return machine;
}

void machine_destroy(Machine *machine)
{
    Execution *execution = machine->execution;
    for (size_t i = MAX_TOOLS; i-- > 0;) {
        if (execution->tools.slots[i].tool)
            machine_detach(execution->tools.slots[i].tool);
    }
    while (arrlenu(machine->threads))
        machine_remove_thread(machine, arrlast(machine->threads));
    arrfree(machine->threads);
    stacks_destroy(machine->stacks);
    findings_destroy(machine->findings);
    symbols_destroy(machine->symbols);
    mem_destroy(machine->memory);
    engine_end();
    arrfree(machine->extra_features);
    hmfree(execution->hook_sites);
    hmfree(execution->breakpoints);
    hmfree(execution->derives_sp);
    free(execution);
    free(machine);
}

GuestThread *machine_add_thread(Machine *machine)
{
    GuestThread *thread = NEW(GuestThread);
    thread->id = ++machine->execution->next_thread_id;
    thread->tracking = NEW(ThreadTracking);
    if (machine->target.arch == ARCH_ARM)
        thread->regs.status = CPSR_USER_MODE;
    thread->tracking->references = 1;
    arrput(machine->threads, thread);
    NOTIFY(machine, thread_created, thread);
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
    NOTIFY(machine, thread_ended, thread);
    NOTIFY(machine, thread_removed, thread);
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
    if (--thread->tracking->references)
        return;
    free(thread->tracking->mismatch.chain.frames);
    arrfree(thread->tracking->tool_states);
    arrfree(thread->tracking->awaited);
    free(thread->tracking);
    free(thread);
}

static Stop run_thread(Machine *machine, GuestThread *thread, uint64_t budget)
{
    Execution *execution = machine->execution;
    ThreadTracking *tracking = thread->tracking;
    NOTIFY(machine, before_run, thread, &budget);
    if (execution->thread != thread)
        execution->monitor.address = MONITOR_CLEAR;
    execution->thread = thread;
    if (!tracking->has_run)
        NOTIFY(machine, thread_starting, thread);
    tracking->has_run = true;
    follow_system_changes(machine, thread);
    execution->engine_thread =
        (EngineThread){&thread->regs, &execution->monitor, stack_shadow(tracking->stack)};
    execution->instructions_before = machine->instructions;

    execution->running = true;
    Stop stop = engine_run(&execution->engine_thread, budget);
    execution->running = false;

    count_executed(machine, tracking);
    tracking->sp = thread->regs.sp;
    tracking->pc = thread->regs.pc;
    if (stop.kind == STOP_SVC)
        execution->monitor.address = MONITOR_CLEAR;
    /* A data access was traced when it was judged. */
    if (stop.kind == STOP_FAULT && !(stop.fault.access & (ACCESS_READ | ACCESS_WRITE)))
        trace_fault(machine, thread, &stop.fault);
    if (execution->pending.has_stopped_run)
        stop.kind = STOP_BUDGET;
    NOTIFY(machine, after_run, thread, &stop);
    if (machine->tool_changes != CHANGES_AT_ONCE)
        tool_changes_after_run(machine, thread, stop.kind);
    NOTIFY(machine, flush, FLUSH_AT_STOP);
    return stop;
}

Stop machine_run(Machine *machine, GuestThread *thread, uint64_t budget)
{
    uint64_t longest = LISTENERS(machine, flush) ? INSTRUCTIONS_BETWEEN_FLUSHES : UINT64_MAX;
    for (;;) {
        uint64_t before = machine->instructions;
        Stop stop = run_thread(machine, thread, min_u64(budget, longest));
        budget -= machine->instructions - before;
        if (stop.kind != STOP_BUDGET || !budget)
            return stop;
    }
}

GuestThread *machine_current_thread(Machine *machine)
{
    Execution *execution = machine->execution;
    if (execution->running) {
        engine_sync();
        machine->instructions = execution->instructions_before + engine_executed();
    }
    return execution->thread;
}

uint32_t machine_running_thread_id(const Machine *machine)
{
    return machine->execution->thread->id;
}

uint64_t machine_running_instructions(const Machine *machine)
{
    return machine->execution->instructions_before + engine_executed();
}

Stack *machine_running_stack(const Machine *machine)
{
    return machine->execution->thread->tracking->stack;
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

void machine_interrupt_after(Machine *machine, uint64_t instructions)
{
    (void)machine;
    engine_interrupt_after(instructions);
}

void machine_interrupt(Machine *machine)
{
    (void)machine;
    engine_interrupt();
}
