/* Horizon as a guest system: joins its parts to the scheduler. */
#include "hle/horizon/system/system.h"

#include "core/machine/enlarge.h"
#include "core/memory/observer.h"
#include "hle/horizon/audio/speakers.h"
#include "hle/horizon/files/romfs.h"
#include "hle/horizon/files/storage.h"
#include "hle/horizon/kernel/exceptions.h"
#include "hle/horizon/kernel/limits.h"
#include "hle/horizon/libctru/runtime.h"
#include "hle/horizon/load/program.h"
#include "hle/horizon/output/output.h"
#include "hle/horizon/script/drawn_text.h"
#include "hle/horizon/script/script.h"
#include "hle/horizon/services/csnd.h"
#include "hle/horizon/services/dsp.h"
#include "hle/horizon/services/hid.h"
#include "hle/horizon/services/services.h"
#include "hle/horizon/system/frames.h"
#include "hle/horizon/system/gpu_calls.h"
#include "hle/horizon/system/svc.h"
#include "hle/horizon/system/watchdog.h"
#include "hle/horizon/video/data_cache.h"
#include "hle/horizon/video/pages.h"
#include "hle/horizon/video/screens.h"

static bool lift_protection(void *system, GuestAddr address, uint64_t size, Access access)
{
    return access && address <= UINT32_MAX &&
           (pages_give_back(system, address, size, access) ||
            dsp_claims_access(system, address, size));
}

/* The kernel and the services may use the program's pages that the GPU holds, just as it may. */
static void on_svc(void *system, Task *task, const Stop *stop)
{
    Horizon *h = system;
    output_flush(h);
    mem_set_refusal_handler(h->memory, (RefusalHandler){lift_protection, h});
    svc_dispatch(h, task->owner, stop);
    mem_set_refusal_handler(h->memory, (RefusalHandler){0});
}

static bool on_fault(void *system, Task *task, const Fault *fault)
{
    Horizon *h = system;
    const StackSpec *stack = stack_spec(machine_thread_stack(h->machine, task->thread));
    bool is_loaders_stack = stack->kind == STACK_MAIN && stack->top == HEAP_END;
    return pages_claim_fault(h, fault) || hid_claims_fault(h, fault) ||
           (fault->kind == FAULT_PROTECTION && dsp_claims_access(h, fault->address, 1)) ||
           (is_loaders_stack && machine_move_overflowing_stack(h->machine, task->thread, fault)) ||
           registers_claim_fault(task->owner, fault) ||
           exceptions_claim_fault(task->owner, fault) || vram_claims_fault(task->owner, fault);
}

static void on_breakpoint(void *system, Task *task, GuestAddr address)
{
    runtime_breakpoint(system, task->owner, (uint32_t)address);
    gpu_calls_breakpoint(system, task->owner, (uint32_t)address);
    drawn_text_breakpoint(system, task->owner, (uint32_t)address);
}

static void on_woken(void *system, Task *task, WakeReason reason)
{
    (void)system, (void)reason;
    thread_wait_ended(task->owner);
}

static void describe_wait(void *system, const Task *task, char *text, size_t capacity)
{
    (void)system;
    thread_describe_wait(task->owner, text, capacity);
}

static void finish(void *system)
{
    Horizon *h = system;
    if (h->machine->outcome.kind != OUTCOME_CRASH)
        exceptions_end_run(h);
    csnd_catch_up(h);
    speakers_flush(h);
    output_finish(h);
    script_finish(h);
    watchdog_finish(h);
    screens_finish(h);
}

static void destroy(void *system)
{
    sockets_destroy(system);
    http_destroy(system);
    romfs_detach(system);
    volumes_destroy(system);
}

static const SystemHooks calls = {
    .svc = on_svc,
    .fault = on_fault,
    .breakpoint = on_breakpoint,
    .woken = on_woken,
    .describe_wait = describe_wait,
    .finish = finish,
    .destroy = destroy,
    .instructions_per_second = TICKS_PER_SECOND,
    /* Threads of one priority do not preempt each other, and programs count on that. */
    .fixed_time_slice = TICKS_PER_SECOND,
};

static bool recognises(const ElfFile *elf, const uint8_t *head, size_t head_size)
{
    return elf ? program_is_3ds_elf(elf) : image_is_packed(head, head_size);
}

static bool start(Run *run, const ElfFile *elf, Failure *failure)
{
    const RunOptions *options = run->options;
    run_create_machine(run, &(Target){
                                .platform = &horizon_platform,
                                .arch = ARCH_ARM,
                                .cpu = options->cpu ? options->cpu : cpu_model_named("3ds"),
                                .cpu_reason = options->cpu ? "chosen with --cpu" : "the 3DS has it",
                                .program = options->program,
                            });
    Horizon *h = ARENA_NEW(run->arena, Horizon);
    h->run = run;
    h->arena = run->arena;
    h->machine = run->machine;
    h->memory = run->machine->memory;
    h->options = &options->horizon_options;
    h->program_id = HOMEBREW_PROGRAM_ID;
    h->rights = rights_of_homebrew(h->options->model);
    TAILQ_INIT(&h->threads);
    scheduler_attach(run->scheduler, &calls, h);
    if (!script_load(h, failure) || !storage_attach(h, failure) || !program_load(h, elf, failure))
        return false;
    script_start(h);
    gpu_calls_attach(h);
    data_cache_attach(h);
    watchdog_start(h);
    frames_start(h);
    return true;
}

const GuestSystem horizon_system = {
    .platform = &horizon_platform, .recognises = recognises, .start = start};
