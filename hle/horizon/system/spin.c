/*
 * Detects endless loops. A thread that has run for a whole frame with no supervisor call is
 * followed one instruction at a time, which it cannot notice. If it passes twice through the same
 * series of register values, the second iteration has stored what the first one did. So it will go
 * round for ever, unless another thread or a device changes something that it reads. A busy thread
 * never repeats its registers like that.
 */
#include "hle/horizon/system/spin.h"

#include "hle/horizon/services/hid.h"

#include <zlib.h>

enum {
    LONGEST_PERIOD = 64,
    /* A load, a comparison and a branch. */
    SHORTEST_CONDITIONAL_PERIOD = 3,
    FRAMES_BETWEEN_CHECKS = 16,
};

typedef struct Spinner {
    Spin spin;
    uint32_t thread_id; /* 0 for none */
    uint64_t svc_count, hid_reads;
    uint64_t states[2 * LONGEST_PERIOD + 1]; /* hashes of its registers, before each instruction */
    size_t state_count;
    size_t period; /* 0 until it is known to spin */
} Spinner;

typedef struct Spinners {
    Spinner on_core[CORE_COUNT];
    Timer step_timer;
    Spinner *stepped;
    uint64_t stepped_at; /* the machine's instruction count */
} Spinners;

static uint64_t hash_registers(const Thread *thread)
{
    const Registers *regs = thread_registers(thread);
    return join_words((uint32_t)crc32_z(0, (const Bytef *)regs, sizeof *regs), (uint32_t)regs->pc);
}

/* The thread that has just been running, or NULL if it now waits. */
static Thread *running_thread(const Horizon *h)
{
    const Task *task = scheduler_current(h->run->scheduler);
    return task && !task_is_waiting(task) ? task->owner : NULL;
}

static size_t find_period(const Spinner *spinner)
{
    const uint64_t *states = spinner->states;
    size_t period = spinner->state_count / 2;
    for (size_t i = 0; i <= period; i++) {
        if (spinner->state_count % 2 == 0 || states[i] != states[i + period])
            return 0;
    }
    return period;
}

static void step(void *context)
{
    Horizon *h = context;
    Spinners *spinners = h->spinners;
    Spinner *spinner = spinners->stepped;
    const Thread *thread = running_thread(h);
    if (!thread || thread->id != spinner->thread_id || thread->svc_count != spinner->svc_count ||
        (spinner->state_count && h->machine->instructions != spinners->stepped_at + 1))
        return;
    spinner->states[spinner->state_count++] = hash_registers(thread);
    spinner->period = find_period(spinner);
    if (spinner->period) {
        spinner->spin = (Spin){h->frame, spinner->period < SHORTEST_CONDITIONAL_PERIOD};
        spinner->hid_reads = hid_read_count(h);
        hid_watch(h);
    } else if (spinner->state_count < COUNT_OF(spinner->states)) {
        spinners->stepped_at = h->machine->instructions;
        scheduler_start_timer(h->run->scheduler, &spinners->step_timer, now_ns(h) + 1);
    }
}

const Spin *spin_of(const Thread *thread)
{
    Horizon *h = thread->horizon;
    const Spinner *spinner = &STATE(h, spinners)->on_core[thread->core];
    /* A loop that reads the keys is waiting for one, and the watchdog has another rule for that. */
    if (spinner->thread_id != thread->id || spinner->svc_count != thread->svc_count ||
        !spinner->period ||
        (hid_read_count(h) != spinner->hid_reads && !spinner->spin.is_unconditional))
        return NULL;
    uint64_t state = hash_registers(thread);
    for (size_t i = 0; i < spinner->period; i++) {
        if (spinner->states[i] == state)
            return &spinner->spin;
    }
    return NULL;
}

/* The thread that its core is running, if any is ready. */
static Thread *first_on_core(Horizon *h, int core)
{
    Thread *first = running_thread(h);
    if (first && first->core == core)
        return first;
    first = NULL;
    Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        if (thread->core == core && thread->wait.kind == WAIT_NONE &&
            (!first || thread_effective_priority(thread) < thread_effective_priority(first)))
            first = thread;
    }
    return first;
}

/* Waits for a moment when the thread is running, as others may have their turn first. */
static void begin_stepping(void *context)
{
    const uint64_t retry_ns = NS_PER_MS / 2;
    Horizon *h = context;
    Spinners *spinners = h->spinners;
    const Thread *thread = running_thread(h);
    if (thread && thread->id == spinners->stepped->thread_id) {
        spinners->step_timer.expired = step;
        step(h);
    } else {
        scheduler_start_timer(h->run->scheduler, &spinners->step_timer, now_ns(h) + retry_ns);
    }
}

void spin_check(Horizon *h)
{
    Spinners *spinners = STATE(h, spinners);
    Spinner *chosen = NULL;
    for (int turn = 0; turn < CORE_COUNT; turn++) {
        int core = (int)((h->frame / FRAMES_BETWEEN_CHECKS + (unsigned)turn) % CORE_COUNT);
        Spinner *spinner = &spinners->on_core[core];
        const Thread *thread = first_on_core(h, core);
        if (!thread || spin_of(thread))
            continue;
        bool made_no_call =
            spinner->thread_id == thread->id && spinner->svc_count == thread->svc_count;
        if (!made_no_call)
            spinner->state_count = 0;
        if (made_no_call && !chosen &&
            (spinner->state_count == 0 || h->frame % FRAMES_BETWEEN_CHECKS == 0))
            chosen = spinner;
        spinner->thread_id = thread->id;
        spinner->svc_count = thread->svc_count;
        spinner->period = 0;
    }
    scheduler_stop_timer(h->run->scheduler, &spinners->step_timer);
    if (!chosen)
        return;
    chosen->state_count = 0;
    spinners->stepped = chosen;
    spinners->step_timer = (Timer){.expired = begin_stepping, .context = h, .exact = true};
    /* By then the threads that the vertical blank woke have had their turn. */
    scheduler_start_timer(h->run->scheduler, &spinners->step_timer, now_ns(h) + NS_PER_MS);
}
