/*
 * Linux as a guest system: starts the process, and serves the scheduler's calls.
 *
 * Each folder here uses only those below it in this list.
 *
 *   dispatch   the table of system calls, and the way from registers to a handler
 *   lifecycle  clone, fork, execve and exit
 *   loader     finds a program and lays it out in memory
 *   ipc, net   futexes, System V objects and message queues; sockets
 *   memory     mmap and the other calls on the address space
 *   files      descriptors, paths and /proc
 *   process    identity, limits and cores
 *   time       clocks and timers
 *   signals    signals, and the waits that they interrupt
 *   base       the records of the process, its threads and a call in progress
 */
#include "hle/linux/system.h"
#include "core/base/privilege.h"
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/base/limits.h"
#include "hle/linux/base/syscall.h"
#include "hle/linux/dispatch/dispatch.h"
#include "hle/linux/ipc/ipc.h"
#include "hle/linux/lifecycle/lifecycle.h"
#include "hle/linux/loader/loader.h"
#include "hle/linux/memory/memory.h"
#include "hle/linux/process/process.h"
#include "hle/linux/signals/signals.h"
#include "hle/linux/time/time.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void on_svc(void *system, Task *task, const Stop *stop)
{
    (void)system;
    call_begin(task->owner, stop);
}

static bool try_svc(void *system, Task *task, const Stop *stop)
{
    (void)system;
    return call_try_in_run(task->owner, stop);
}

static bool on_fault(void *system, Task *task, const Fault *fault)
{
    Process *process = system;
    Thread *thread = task->owner;
    if (fault->kind == FAULT_UNMAPPED && mapping_grow_down(process, fault->address))
        return true;
    if (fault->kind == FAULT_PAST_FILE_END && mapping_pad_file(process, fault->address))
        return true;
    if (thread_stack_enlarge(thread, fault))
        return true;
    limits_restore_host(process);
    if (fault_offer(thread, fault)) {
        limits_apply_to_host(process, false);
        return true;
    }
    if (fault_report_unsurvived(thread))
        scheduler_end(process->scheduler, OUTCOME_CRASH, fault_signal(fault));
    return false;
}

static void on_resuming(void *system, Task *task)
{
    Process *process = system;
    Thread *thread = task->owner;
    if (process->running != thread)
        clocks_switch_to(process, thread);
    mem_ignore_tags(process->memory, thread->passes_tagged_addresses);
    if (tracer_holds(thread))
        return;
    while (thread->call.parked && !task_is_waiting(task))
        call_retry(thread);
    if (!thread->call.parked && signals_due(thread))
        signals_deliver(thread);
}

static void on_notified(void *system)
{
    host_signals_collect(system, NULL);
}

static void end_grace_period(void *unused)
{
    (void)unused;
}

/*
 * Tests block a process on purpose and then kill it, so other processes get some time to do that.
 */
static bool is_in_grace_period(Process *process)
{
    const uint64_t duration = 5ULL * SECOND_NS;
    const uint64_t now = host_monotonic_ns(process->host);
    Timer *timer = &process->grace_period.timer;
    if (process->grace_period.instructions == process->machine->instructions)
        return now < timer->deadline;
    process->grace_period.instructions = process->machine->instructions;
    timer->expired = end_grace_period;
    timer->background = true;
    scheduler_start_timer(process->scheduler, timer, now + duration);
    return true;
}

static bool expects_external_event(void *system)
{
    /* Programs and libcs send these to themselves. */
    const SignalSet self_sent = FAULT_SIGNALS | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGPIPE) |
                                SIGNAL_BIT(32) | SIGNAL_BIT(33) | SIGNAL_BIT(34);
    Process *process = system;
    SignalSet handled = 0;
    for (int signal = 1; signal <= SIGNAL_COUNT; signal++)
        handled |= signal_is_handled(process, signal) ? SIGNAL_BIT(signal) : 0;
    for (const Thread *thread = TAILQ_FIRST(&process->threads); thread;
         thread = TAILQ_NEXT(thread, link)) {
        if (!thread->futex.queued || (handled & ~self_sent & ~thread->blocked))
            return true;
    }
    return process->has_other_processes && is_in_grace_period(process);
}

static void describe_wait(void *system, const Task *task, char *text, size_t capacity)
{
    (void)system;
    const Thread *thread = task->owner;
    const Call *call = &thread->call;
    const Syscall *row = call->row;
    if (thread->tracing.is_held)
        snprintf(text, capacity, "the tracer that has stopped it");
    else if (thread->futex.queued)
        futex_describe_wait(thread, text, capacity);
    else if (row->handler == sys_clock_nanosleep)
        snprintf(text, capacity, "time to pass, in %s", row->name);
    else if (row->handler == sys_wait4 || row->handler == sys_waitid || row->handler == sys_clone)
        snprintf(text, capacity, "a child process, in %s", row->name);
    else if (call->awaits_signal)
        snprintf(text, capacity, "a signal, in %s", row->name);
    else if (row->arguments[0].kind == ARG_DESCRIPTOR && call->arg[0] >= 0)
        snprintf(text, capacity, "descriptor %d, in %s", (int)call->arg[0], row->name);
    else
        snprintf(text, capacity, "%s to return", row->name);
}

static void on_finish(void *system)
{
    Process *process = system;
    limits_restore_host(process);
    for (Thread *thread = TAILQ_FIRST(&process->threads); thread;
         thread = TAILQ_NEXT(thread, link)) {
        futex_release_robust(thread);
        fault_forget(thread);
    }
    vfork_release_parent(process);
    refusals_report(process);
}

static void on_destroy(void *system)
{
    (void)system;
    host_signals_stop();
}

static const SystemHooks linux_calls = {
    .svc = on_svc,
    .try_svc = try_svc,
    .fault = on_fault,
    .resuming = on_resuming,
    .notified = on_notified,
    .expects_external_event = expects_external_event,
    .describe_wait = describe_wait,
    .finish = on_finish,
    .destroy = on_destroy,
    .instructions_per_second = SECOND_NS,
};

void linux_choose_kernel(const LinuxOptions *options, Target *target)
{
    target->page_size = options->page_size ?: target->cpu->page_size ?: GUEST_PAGE_SIZE;
    target->address_bits = target->arch == ARCH_ARM ? ADDRESS_BITS_ARM
        : options->address_bits ?: target->cpu->address_bits ?: ADDRESS_BITS_AARCH64;
}

static bool choose_target(const RunOptions *options, const ElfFile *elf, const ElfFile *loader,
                          Target *target, Failure *failure)
{
    *target = (Target){.platform = &linux_platform,
                       .arch = elf->arch,
                       .program = options->program,
                       .cpu = options->cpu,
                       .cpu_reason = "--cpu asks for it"};
    if (loader && loader->arch != elf->arch)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: its loader, %s, is for another architecture",
                    elf->path, loader->path);
    if (!target->cpu) {
        target->cpu = elf_file_default_cpu(elf, &target->cpu_reason);
        const FeatureSet both = target->cpu->features | (loader ? loader->needed_features : 0);
        if (both != target->cpu->features && cpu_model_oldest_with(both)) {
            target->cpu = cpu_model_oldest_with(both);
            target->cpu_reason = "the attributes of its dynamic loader ask for it";
        }
    }
    if (elf->arch == ARCH_AARCH64 && !cpu_model_has(target->cpu, FEATURE_AARCH64))
        return fail(failure, STATUS_OWN_FAILURE, "%s is an AArch64 program, which %s cannot run",
                    elf->path, target->cpu->name);
    linux_choose_kernel(&options->linux_options, target);
    return true;
}

static bool start_process(Process *process, Program *program, const ElfFile *elf,
                          const ElfFile *loader, Failure *failure)
{
    Run *run = process->run;
    Target target;
    if (!choose_target(run->options, elf, loader, &target, failure))
        return false;
    char executable[PATH_MAX];
    /*
     * Without /proc there is only the caller's path, which the caller could lead to another file.
     */
    const bool is_named = descriptor_path(process, elf->fd, executable) && *executable;
    process->executable =
        arena_string(run->arena, is_named || has_raised_rights() ? executable : program->path);
    HOST_CALL(process->host, SYS_fstat, elf->fd, &process->executable_status);
    run->lowest_address = elf->position_independent ? 0 : elf->start;
    const SignalSet blocked = host_signals_inherit(process);
    run_create_machine(run, &target);
    process->host = run->host;
    process->machine = run->machine;
    process->memory = run->machine->memory;
    process->scheduler = run->scheduler;
    process->arch = elf->arch;
    process->word_size = arch_word_size(elf->arch);
    scheduler_attach(run->scheduler, &linux_calls, process);
    syscalls_index(process);
    clocks_start(process);
    if (process->sysroot)
        symbols_set_sysroot(run->machine->symbols, process->sysroot);

    if (run->options->inherited_state)
        exec_inherit(process, run->options->inherited_state, program);
    else if (host_is_seeded(run->host))
        process->seeded_pid = process->host_pid;

    Thread *first = thread_create(process, process_id(process));
    first->blocked = blocked;
    thread_set_name(first, basename(program->name));
    first->task->thread->name[0] = '\0'; /* reports show only a name that the program chose */
    if (!image_load(first, program, elf, loader, failure))
        return false;
    limits_apply_to_host(process, false);
    host_signals_start(first);
    timers_take_from_host(process);
    descriptors_start(process);
    return true;
}

static bool start_elf(Process *process, Program *program, const ElfFile *elf, Failure *failure)
{
    char path[PATH_MAX];
    ElfFile *loader = NULL;
    if (elf->interpreter && (!program_find_loader(process, elf, path, failure) ||
                             !(loader = elf_file_open(path, failure))))
        return false;
    const bool started = start_process(process, program, elf, loader, failure);
    if (loader)
        elf_file_close(loader);
    return started;
}

static bool start_script(Process *process, Program *program, Failure *failure)
{
    const char *script = process->run->options->program;
    const int error = program_resolve(process, program);
    if (error && program->path[strlen(program->path) - 1] == '\r')
        return fail(
            failure, STATUS_CANNOT_LOAD,
            "%s: its #! line ends in a carriage return, which Linux takes as part of the name",
            script);
    if (error)
        return fail(failure, STATUS_CANNOT_LOAD, "%s: cannot run its interpreter, %s: %s", script,
                    program->path, strerror(-error));
    if (!program->is_guest)
        return fail(
            failure, STATUS_CANNOT_LOAD,
            "%s: its interpreter, %s, is no ARM program; give --sysroot a folder that has one",
            script, program->path);
    ElfFile *elf = elf_file_open(program->path, failure);
    const bool started = elf && start_elf(process, program, elf, failure);
    if (elf)
        elf_file_close(elf);
    return started;
}

static bool start(Run *run, const ElfFile *elf, Failure *failure)
{
    const RunOptions *options = run->options;
    Process *process = ARENA_NEW(run->arena, Process);
    process->run = run;
    process->arena = run->arena;
    process->sysroot = options->linux_options.sysroot;
    process->host_pid = getpid();
    TAILQ_INIT(&process->threads);
    TAILQ_INIT(&process->pending.queue);

    Program program = {.path = arena_string(run->arena, options->program),
                       .name = arena_string(run->arena, options->program)};
    const char *argv0 = options->linux_options.argv0;
    program_add_argument(process, &program, argv0 ? argv0 : options->program);
    for (char *const *argument = options->arguments; *argument; argument++)
        program_add_argument(process, &program, *argument);

    /* The run's own host comes with the machine, and the files to be found decide what that is. */
    Host *early_host = process->host = host_create(run->arena, NULL, NULL);
    const bool started =
        elf ? start_elf(process, &program, elf, failure) : start_script(process, &program, failure);
    host_destroy(early_host);
    program_free(process, &program);
    return started;
}

static bool recognises(const ElfFile *elf, const uint8_t *head, size_t head_size)
{
    return elf || (head_size >= 2 && memcmp(head, "#!", 2) == 0);
}

const GuestSystem linux_system = {&linux_platform, recognises, start};
