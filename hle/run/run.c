/* Creates the parts of a run, drives it to its end, and resets it in place. */
#include "hle/run/run.h"

#include "core/base/alloc.h"
#include "core/machine/findings/findings.h"
#include "core/machine/snapshot.h"
#include "core/memory/snapshot.h"
#include "core/tools/default_tools.h"
#include "core/tools/recorder/file_views.h"
#include "core/tools/recorder/recorder.h"
#include "core/tools/tests/tests.h"

#include <stdlib.h>

static uint64_t limit_of(Optional option)
{
    return option.given ? option.value : UINT64_MAX;
}

void run_create_machine(Run *run, const Target *target)
{
    const RunOptions *options = run->options;
    Target placed = *target;
    placed.lowest_address = run->lowest_address;
    run->machine = machine_create_with_default_tools(&placed, &options->machine);

    uint64_t seed = options->seed.given ? options->seed.value : 0;
    bool seeded = options->seed.given || target->platform->is_always_seeded;
    run->host = host_create(run->arena, &run->machine->instructions, seeded ? &seed : NULL);
    sandbox_start(run->host, run->arena, &options->sandbox);
    if (options->journal) {
        run->recorder = recorder_start(run->machine, options->journal, RECORD_FOR_FILE);
        file_views_attach(run->machine, options->journal);
    }
    if (options->journal || machine_tool(run->machine, &tests_tool))
        host_follow_output(run->host, run->machine);
    run->scheduler = scheduler_create(run->arena, run->host, run->machine,
                                      &(SchedulerOptions){
                                          .has_seed = options->seed.given,
                                          .seed = seed,
                                          .max_instructions = limit_of(options->max_instructions),
                                          .timeout_ns = limit_of(options->timeout_ns),
                                      });
    if (options->schedule)
        scheduler_follow(run->scheduler, options->schedule);
}

void run_to_end(Run *run)
{
    do
        scheduler_run(run->scheduler, (RunUntil){.instructions = UINT64_MAX});
    while (run->machine->outcome.kind == OUTCOME_RUNNING);
}

static Stop run_until(void *scheduler, RunUntil until)
{
    return scheduler_run(scheduler, until);
}

static GuestThread *current_thread(void *scheduler)
{
    const Task *task = scheduler_current(scheduler);
    return task ? task->thread : NULL;
}

static void pause_run(void *scheduler)
{
    scheduler_pause(scheduler);
}

LiveSystem run_live_system(Run *run)
{
    return (LiveSystem){run->scheduler, run_until, current_thread, pause_run};
}

static void drop_saved(Run *run)
{
    if (!run->saved_machine)
        return;
    machine_drop_snapshot(run->saved_machine);
    mem_drop_snapshot(run->machine->memory, run->saved_memory);
}

void run_save(Run *run)
{
    drop_saved(run);
    run->saved_machine = machine_snapshot(run->machine);
    run->saved_memory = mem_snapshot(run->machine->memory);
    sandbox_save(run->host);
    arena_save(run->arena);
}

void run_reset(Run *run)
{
    scheduler_cancel_host_calls(run->scheduler);
    scheduler_restart_timeout(run->scheduler);
    arena_restore(run->arena);
    sandbox_reset(run->host);
    mem_restore(run->machine->memory, run->saved_memory);
    machine_restore(run->machine, run->saved_machine);
    findings_clear(run->machine->findings);
}

void run_destroy(Run *run)
{
    if (!run)
        return;
    scheduler_destroy(run->scheduler);
    host_destroy(run->host);
    drop_saved(run);
    if (run->machine)
        machine_destroy(run->machine);
    arena_destroy(run->arena);
    free(run);
}
