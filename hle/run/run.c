#include "hle/run/run.h"

#include "core/base/alloc.h"
#include "core/machine/findings/findings.h"
#include "core/machine/snapshot.h"
#include "core/memory/snapshot.h"
#include "core/tools/recorder/recorder.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    HEAD_SIZE = 256
};

/* The choosier system comes first. */
static const GuestSystem *const systems[] = {&horizon_system, &linux_system};

static size_t read_head(const char *path, uint8_t head[HEAD_SIZE])
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return 0;
    ssize_t size = pread(fd, head, HEAD_SIZE, 0);
    close(fd);
    return size < 0 ? 0 : (size_t)size;
}

static const GuestSystem *system_named(const char *name, Failure *failure)
{
    for (size_t i = 0; i < COUNT_OF(systems); i++)
        if (strcasecmp(name, systems[i]->name) == 0)
            return systems[i];
    fail(failure, STATUS_OWN_FAILURE, "--os takes linux or 3ds, not '%s'", name);
    return NULL;
}

static bool load(Run *run, Failure *failure)
{
    const RunOptions *options = run->options;
    const GuestSystem *system = NULL;
    if (options->system && !(system = system_named(options->system, failure)))
        return false;

    uint8_t head[HEAD_SIZE] = {0};
    size_t head_size = read_head(options->program, head);
    /* If no system knows the file, this failure says best what is wrong with it. */
    ElfFile *elf = elf_file_open(options->program, failure);
    if (!elf && (head_size == 0 || memcmp(head, ELFMAG, SELFMAG) == 0))
        return false;
    if (system && !elf && !system->recognises(NULL, head, head_size))
        return false;
    for (size_t i = 0; !system && i < COUNT_OF(systems); i++)
        if (systems[i]->recognises(elf, head, head_size))
            system = systems[i];
    if (!system && elf)
        fail(failure, STATUS_CANNOT_LOAD, "%s: cannot tell which system it is for; give --os",
             options->program);

    run->lowest_address = elf && !elf->position_independent ? elf->start : 0;
    bool started = system && system->start(run, elf, failure);
    if (elf)
        elf_file_close(elf);
    return started;
}

Run *run_start(const RunOptions *options, Failure *failure)
{
    Run *run = NEW(Run);
    run->options = options;
    run->arena = arena_create();
    if (load(run, failure))
        return run;
    run_destroy(run);
    return NULL;
}

static uint64_t limit_of(Optional option)
{
    return option.given ? option.value : UINT64_MAX;
}

void run_create_machine(Run *run, const Target *target)
{
    const RunOptions *options = run->options;
    Target placed = *target;
    placed.lowest_address = run->lowest_address;
    run->machine = machine_create(&placed, &options->machine);

    uint64_t seed = options->seed.given ? options->seed.value : 0;
    bool seeded = options->seed.given || target->system == SYSTEM_3DS;
    run->host = host_create(run->arena, &run->machine->instructions, seeded ? &seed : NULL);
    sandbox_start(run->host, run->arena, &options->sandbox);
    if (options->journal) {
        recorder_start(run->machine, options->journal, true);
        host_record_output(run->host, run->machine->recorder);
    }
    run->scheduler = scheduler_create(run->arena, run->host, run->machine,
                                      &(SchedulerOptions){
                                          .vary_quanta = options->seed.given,
                                          .seed = seed,
                                          .max_instructions = limit_of(options->max_instructions),
                                          .timeout_ns = limit_of(options->timeout_ns),
                                      });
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
