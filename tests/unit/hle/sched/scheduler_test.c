/* A guest system of a few lines, whose threads count in a loop and call it every so often. */
#include "hle/sched/scheduler.h"

#include "core/base/containers.h"
#include "core/machine/findings/findings.h"
#include "hle/linux/system.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CODE = 0x100000,
    LOOP_LENGTH = 1000,
};
static const uint64_t HOUR = 3600ULL * 1000 * 1000 * 1000;

static Arena *arena;
static Host *host;
static Machine *machine;
static Scheduler *scheduler;
static void (*on_call)(Task *task);
static uint64_t history; /* a hash of which thread called at which count */
static uint32_t *woken;
static int channel[2];

static void svc(void *system, Task *task, const Stop *stop)
{
    (void)system;
    (void)stop;
    history = history * 1000003 + machine->instructions * task->thread->id;
    if (on_call)
        on_call(task);
}

static void note_woken(void *system, Task *task, WakeReason reason)
{
    (void)system;
    arrput(woken, task->thread->id);
    if (reason != WAKE_DEADLINE)
        scheduler_end(scheduler, OUTCOME_EXIT,
                      reason == WAKE_HOST_CALL ? task_host_result(task) : 99);
}

static void describe_wait(void *system, const Task *task, char *text, size_t capacity)
{
    (void)system;
    (void)task;
    (void)snprintf(text, capacity, "a test");
}

static void start(const uint64_t *seed, uint64_t max_instructions, uint64_t timeout_ns)
{
    /* mov x0, #LOOP_LENGTH; 1: subs x0, x0, #1; b.ne 1b; svc #0; b start */
    static const uint32_t code[] = {0xd2800000 | LOOP_LENGTH << 5, 0xf1000400, 0x54ffffe1,
                                    0xd4000001, 0x17fffffc};
    static const SystemHooks calls = {svc, .woken = note_woken, .describe_wait = describe_wait};
    history = 0;
    arena = arena_create();
    machine = machine_create(&(Target){&linux_platform, ARCH_AARCH64, cpu_model_named("cortex-a76"),
                                       "", .program = "test"},
                             &(MachineOptions){0});
    cr_assert_eq(mem_map(machine->memory,
                         &(Region){CODE, CODE + GUEST_PAGE_SIZE, .permissions = PERM_RX}, -1),
                 0);
    cr_assert(mem_poke(machine->memory, CODE, code, sizeof code));
    host = host_create(arena, &machine->instructions, seed);
    scheduler = scheduler_create(
        arena, host, machine,
        &(SchedulerOptions){seed != NULL, seed ? *seed : 0, max_instructions, timeout_ns});
    scheduler_attach(scheduler, &calls, NULL);
}

static Task *spawn(int priority)
{
    Task *task = scheduler_spawn(scheduler, NULL, priority);
    task->thread->regs.pc = CODE;
    return task;
}

static void run_all_tasks(void)
{
    while (machine->outcome.kind == OUTCOME_RUNNING)
        scheduler_run(scheduler, (RunUntil){.instructions = UINT64_MAX});
}

static void stop(void)
{
    scheduler_destroy(scheduler);
    host_destroy(host);
    machine_destroy(machine);
    arena_destroy(arena);
}

static uint64_t history_of(uint64_t seed, uint64_t pause_every)
{
    const uint64_t limit = 3000001;
    start(&seed, limit, UINT64_MAX);
    for (int i = 0; i < 3; i++)
        spawn(0);
    if (pause_every)
        machine_add_breakpoint(machine, CODE);
    while (pause_every && machine->outcome.kind == OUTCOME_RUNNING) {
        scheduler_run(scheduler, (RunUntil){.instructions = machine->instructions + pause_every});
        machine_interrupt(machine);
    }
    run_all_tasks();
    cr_assert(machine->outcome.kind == OUTCOME_LIMIT && machine->instructions == limit);
    stop();
    return history;
}

Test(scheduler, a_seed_fixes_the_schedule_whatever_the_pauses)
{
    uint64_t expected = history_of(1, 0);
    cr_assert_eq(history_of(1, 0), expected);
    cr_assert_eq(history_of(1, 777), expected);
    cr_assert_neq(history_of(2, 0), expected);
}

Test(scheduler, equal_priorities_share_and_lower_ones_wait)
{
    start(NULL, 4000000, UINT64_MAX);
    const Task *tasks[] = {spawn(1), spawn(-1), spawn(-1)};
    run_all_tasks();
    cr_assert_eq(machine_thread_instructions(machine, tasks[0]->thread), 0);
    cr_assert_gt(machine_thread_instructions(machine, tasks[1]->thread), 1500000);
    cr_assert_gt(machine_thread_instructions(machine, tasks[2]->thread), 1500000);
    stop();
}

static void sleep_once(Task *task)
{
    if (arrlenu(woken))
        scheduler_remove(scheduler, task);
    else
        scheduler_wait(scheduler, task, &(Wait){.deadline = (1001 - task->thread->id) * HOUR});
}

Test(scheduler, a_thousand_sleepers_wake_in_order_and_idle_time_is_skipped)
{
    start(&(uint64_t){1}, UINT64_MAX, UINT64_MAX);
    on_call = sleep_once;
    for (int i = 0; i < 1000; i++)
        spawn(0);
    run_all_tasks();
    cr_assert(machine->outcome.kind == OUTCOME_EXIT && arrlenu(woken) == 1000);
    for (uint32_t i = 0; i < 1000; i++)
        cr_assert_eq(woken[i], 1000 - i);
    cr_assert_eq(host_monotonic_ns(host) / HOUR, 1000);
    stop();
}

static void wait_for_ever(Task *task)
{
    scheduler_wait(scheduler, task, &(Wait){.deadline = NO_DEADLINE});
}

Test(scheduler, a_deadlock_names_each_thread_despite_a_background_timer)
{
    start(NULL, UINT64_MAX, UINT64_MAX);
    Timer tick = {.background = true};
    scheduler_start_timer(scheduler, &tick, HOUR);
    on_call = wait_for_ever;
    spawn(0);
    spawn(0);
    run_all_tasks();
    Finding *const *findings = findings_list(machine->findings);
    cr_assert(machine->outcome.kind == OUTCOME_DEADLOCK && arrlenu(findings) == 2);
    cr_assert_str_eq(findings[0]->notes[0], "thread 1 waits for a test");
    cr_assert_str_eq(findings[1]->message, "thread 2 waits for a test");
    stop();
}

Test(scheduler, a_busy_thread_does_not_starve_a_descriptor)
{
    cr_assert_eq(pipe(channel), 0);
    start(NULL, 10000000, UINT64_MAX);
    spawn(0);
    scheduler_wait(scheduler, spawn(0),
                   &(Wait){NO_DEADLINE, &(struct pollfd){channel[0], .events = POLLIN}, 1});
    scheduler_run(scheduler, (RunUntil){.instructions = 1000000});
    cr_assert_eq(machine->outcome.kind, OUTCOME_RUNNING);
    cr_assert_eq(write(channel[1], "x", 1), 1);
    run_all_tasks();
    cr_assert(machine->outcome.kind == OUTCOME_EXIT && machine->outcome.code == 99);
    stop();
}

Test(scheduler, a_helper_call_can_be_interrupted_or_complete)
{
    char text[8];
    cr_assert_eq(pipe(channel), 0);
    start(NULL, UINT64_MAX, UINT64_MAX);
    Task *task = spawn(0);
    scheduler_wait_for_host_call(scheduler, task, SYS_read, HOST_ARGUMENTS(channel[0], text, 8));
    scheduler_wake(scheduler, task);
    cr_assert_eq(task_host_result(task), -EINTR);
    scheduler_wait_for_host_call(scheduler, task, SYS_read, HOST_ARGUMENTS(channel[0], text, 8));
    cr_assert_eq(write(channel[1], "abc", 3), 3);
    run_all_tasks();
    cr_assert(machine->outcome.kind == OUTCOME_EXIT && machine->outcome.code == 3);
    stop();
}

static void block_in_the_host(Task *task)
{
    char byte;
    (void)task;
    cr_assert_eq(HOST_CALL(host, SYS_read, channel[0], &byte, 1), -EINTR);
}

Test(scheduler, the_time_limit_ends_a_blocked_host_call)
{
    cr_assert_eq(pipe(channel), 0);
    start(NULL, UINT64_MAX, 20 * 1000 * 1000);
    on_call = block_in_the_host;
    spawn(0);
    run_all_tasks();
    cr_assert_eq(machine->outcome.kind, OUTCOME_LIMIT);
    cr_assert_str_eq(findings_list(machine->findings)[0]->message,
                     "the time limit of 0.02 s ran out");
    stop();
}
