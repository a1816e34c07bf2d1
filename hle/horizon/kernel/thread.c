/* Creates and ends threads, and shares the host thread between the cores. */
#include "core/machine/enlarge.h"
#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/kernel/svc.h"
#include "hle/horizon/kernel/sync.h"

#include "core/tools/frames/frames.h"
#include "hle/horizon/kernel/limits.h"
#include <limits.h>

enum {
    LOWEST_PRIORITY = 0x3f,
    DEFAULT_CORE = -2,
    YIELD_NS = 1000,
    /* Default NaNs, flush to zero and round towards zero. */
    INITIAL_FPSCR = 0x03c00000,
};

/*
 * Threads on different cores run side by side whatever their priorities. Here the cores take
 * turns: the threads of the favoured one come before all others.
 */
typedef struct Cores {
    Timer timer;
    int favoured;
    bool block_taken[MAX_THREADS];
} Cores;

static bool has_exited(const Object *object, const Thread *waiter)
{
    (void)waiter;
    return !((const Thread *)object)->task;
}

const ObjectType thread_type = {.name = "a thread", .size = sizeof(Thread), .is_ready = has_exited};

void thread_update_priority(Thread *thread)
{
    Horizon *h = thread->horizon;
    int offset = thread->core == h->cores->favoured ? 0 : LOWEST_PRIORITY + 1;
    if (thread->runs_alone)
        offset = -LOWEST_PRIORITY;
    if (!thread->task)
        return;
    scheduler_pin(thread->task, thread->runs_alone ? ANY_CORE : thread->core);
    scheduler_set_priority(h->run->scheduler, thread->task,
                           thread_effective_priority(thread) + offset);
}

static void favour_next_core(void *context)
{
    Horizon *h = context;
    Cores *cores = h->cores;
    unsigned used = 0;
    Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link)
        used |= 1U << thread->core;
    do
        cores->favoured = (cores->favoured + 1) % CORE_COUNT;
    while (cores->favoured != 0 && !(used >> cores->favoured & 1));
    TAILQ_FOREACH (thread, &h->threads, link)
        thread_update_priority(thread);
    if (used <= 1)
        return;
    const uint64_t slice_ns =
        scheduler_core_time_slice(h->run->scheduler) * SECOND_NS / TICKS_PER_SECOND;
    scheduler_start_timer(h->run->scheduler, &cores->timer, now_ns(h) + slice_ns);
}

static uint32_t take_thread_block(Horizon *h)
{
    Cores *cores = STATE(h, cores);
    for (uint32_t i = 0; i < MAX_THREADS; i++) {
        uint32_t block = THREAD_BLOCKS_START + i * THREAD_BLOCK_SIZE;
        if (cores->block_taken[i])
            continue;
        if (!mem_region_at(h->memory, block) &&
            !memory_map(h, block, GUEST_PAGE_SIZE, PERM_RW, &thread_block_area))
            return 0;
        cores->block_taken[i] = true;
        device_write(h, block, (const uint8_t[THREAD_BLOCK_SIZE]){0}, THREAD_BLOCK_SIZE);
        return block;
    }
    return 0;
}

Thread *thread_start(Horizon *h, uint32_t entry, uint32_t argument, uint32_t stack_top,
                     int priority, int core)
{
    uint32_t block = take_thread_block(h);
    if (!block)
        return NULL;
    Thread *thread = object_create(h, &thread_type);
    thread->horizon = h;
    thread->task = scheduler_spawn(h->run->scheduler, thread, priority);
    thread->id = thread->task->thread->id;
    thread->priority = priority;
    thread->inherited_priority = INT_MAX;
    thread->core = core;
    thread->block = block;
    TAILQ_INSERT_TAIL(&h->threads, thread, link);
    resource_counts(h)[RESOURCE_THREADS]++;
    thread_update_priority(thread);

    Registers *regs = thread_registers(thread);
    regs->r[0] = argument;
    regs->sp = stack_top;
    regs->tls = block;
    regs->status = CPSR_USER_MODE;
    regs->fpscr = INITIAL_FPSCR;
    registers_jump(regs, ARCH_ARM, entry);
    machine_set_thread_block(h->machine, thread->task->thread, block, THREAD_BLOCK_SIZE);

    if (core != 0) {
        Tool *frames = machine_tool(h->machine, &frames_tool);
        if (frames)
            frames_tool_leave_out(frames, thread->task->thread);
        h->cores->timer.expired = favour_next_core;
        h->cores->timer.context = h;
        scheduler_start_timer(h->run->scheduler, &h->cores->timer, now_ns(h));
    }
    return thread;
}

static Result check_priority(const Thread *caller, uint32_t priority)
{
    if (priority >= HIGHEST_PRIORITY && priority <= LOWEST_PRIORITY)
        return RESULT_OK;
    console_refuses(caller, NULL,
                    "the call fails, as a thread's priority must be from %#x to %#x, not %#x",
                    HIGHEST_PRIORITY, LOWEST_PRIORITY, priority);
    return priority < HIGHEST_PRIORITY ? RESULT_NOT_AUTHORISED : RESULT_OUT_OF_RANGE;
}

Result svc_create_thread(Horizon *h, Thread *caller, uint32_t *r)
{
    int core = (int32_t)r[4];
    if (core < DEFAULT_CORE)
        return RESULT_OUT_OF_RANGE;
    Result result = check_priority(caller, r[0]);
    if (failed(result) || failed(result = core_check(caller, core)) ||
        failed(result = resource_check(caller, RESOURCE_THREADS)))
        return result;
    Thread *thread = thread_start(h, r[1], r[2], r[3], (int)r[0], core < 0 ? 0 : core);
    if (!thread)
        return RESULT_OUT_OF_MEMORY;
    return handle_adopt(h, object_retain(thread), &r[1]);
}

Result svc_exit_thread(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)r;
    mutexes_abandon(h, caller);
    object_order(caller, ORDER_RELEASE, &caller->object);
    if (caller->stack) {
        stacks_retire(h->machine->stacks, caller->stack);
        machine_unmap_moved_stack(h->machine, caller->stack);
    }
    h->cores->block_taken[(caller->block - THREAD_BLOCKS_START) / THREAD_BLOCK_SIZE] = false;
    TAILQ_REMOVE(&h->threads, caller, link);
    resource_counts(h)[RESOURCE_THREADS]--;
    if (TAILQ_EMPTY(&h->threads))
        scheduler_end(h->run->scheduler, OUTCOME_EXIT, h->exit_status);
    scheduler_remove(h->run->scheduler, caller->task);
    caller->task = NULL;
    wake_waiters(h, &caller->object);
    object_release(h, caller);
    return RESULT_OK;
}

Result svc_sleep_thread(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    /* Frame limiters pass other negative times when they run late. */
    int64_t duration = (int64_t)join_words(r[0], r[1]);
    thread_wait(caller, WAIT_SLEEP, duration > 0 || duration == FOREVER ? duration : YIELD_NS);
    return RESULT_OK;
}

Result svc_get_priority(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    const Thread *thread = handle_object(caller, r[1], &thread_type);
    r[1] = thread ? (uint32_t)thread->priority : 0;
    return thread ? RESULT_OK : RESULT_BAD_HANDLE;
}

Result svc_set_priority(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    Thread *thread = handle_object(caller, r[0], &thread_type);
    Result result = check_priority(caller, r[1]);
    if (failed(result))
        return result;
    if (!thread)
        return RESULT_BAD_HANDLE;
    thread->priority = (int)r[1];
    thread_update_priority(thread);
    return RESULT_OK;
}

/* Takes the handle of a thread or of the process. */
Result svc_get_ideal_core(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    const Thread *thread = handle_object(caller, r[1], &thread_type);
    bool known = thread || handle_object(caller, r[1], &process_type);
    r[1] = thread ? (uint32_t)thread->core : 0;
    return known ? RESULT_OK : RESULT_BAD_HANDLE;
}

Result svc_get_affinity(Horizon *h, Thread *caller, uint32_t *r)
{
    Result result = svc_get_ideal_core(h, caller, r);
    uint8_t mask = 1U << r[1];
    return failed(result) || mem_write(h->memory, r[0], &mask, 1) ? result : RESULT_BAD_POINTER;
}

Result svc_get_core(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h, (void)r;
    return (Result)caller->core;
}

Result svc_get_thread_id(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    const Thread *thread = handle_object(caller, r[1], &thread_type);
    r[1] = thread ? thread->id : 0;
    return thread ? RESULT_OK : RESULT_BAD_HANDLE;
}

/* The kernel knows no type of information about a thread. */
Result svc_get_thread_info(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)h;
    return handle_object(caller, r[1], &thread_type) ? RESULT_BAD_ENUM : RESULT_BAD_HANDLE;
}

Result svc_open_thread(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)caller;
    Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        if (thread->id == r[2])
            return handle_adopt(h, object_retain(thread), &r[1]);
    }
    return RESULT_NOT_FOUND;
}

Result svc_get_thread_list(Horizon *h, Thread *caller, uint32_t *r)
{
    (void)caller;
    uint32_t ids[MAX_THREADS];
    uint32_t count = 0;
    const Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        if (count < r[2])
            ids[count++] = thread->id;
    }
    bool written = mem_write(h->memory, r[1], ids, count * sizeof *ids);
    r[1] = count;
    return written ? RESULT_OK : RESULT_BAD_POINTER;
}
