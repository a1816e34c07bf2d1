/* Finds deadlocks, and programs that wait for input that will not come. */
#include "hle/horizon/system/watchdog.h"

#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/libctru/runtime.h"
#include "hle/horizon/progress.h"
#include "hle/horizon/script/script.h"
#include "hle/horizon/services/applet.h"
#include "hle/horizon/services/dsp.h"
#include "hle/horizon/services/hid.h"
#include "hle/horizon/text.h"
#include "hle/horizon/video/screens.h"

#include "hle/horizon/net/policy.h"
#include "hle/horizon/services/home_menu.h"
#include "hle/horizon/system/spin.h"
#include <inttypes.h>

enum {
    SAMPLE_FRAMES = 60,
    STALL_LIMIT_FRAMES = 600,
    /* For a program that does not even poll, but only watches frames go by. */
    IDLE_LIMIT_FRAMES = 36000,
    /* A run that --frames ends is judged by its last frames. */
    FINAL_LIMIT_FRAMES = 30,
    /* Below this many instructions a frame, a program is doing no work. */
    IDLE_INSTRUCTIONS = TICKS_PER_FRAME / 100,
};

typedef struct Watchdog {
    uint64_t polling_since, idle_since;
    uint64_t sampled_instructions;
    Awaited awaited; /* in the last sample */
} Watchdog;

static const struct {
    const char *what, *help;
} awaited_words[] = {
    [AWAITED_NOTHING] = {"nothing but the next frame", "end the run with `--frames N`"},
    [AWAITED_NETWORK] =
        {"the network",
         "the console is offline unless `--network` is given; `--frames N` ends the run"},
    [AWAITED_KEY] = {"a key",
                     "press one, as in `--press START@30`, or end the run with `--frames N`"},
    [AWAITED_TEXT] = {"the software keyboard", "type with a `keyboard TEXT` line in a `--script`"},
};

/* Deadlocks. */

static const Thread *find_spinner(const Horizon *h)
{
    const Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        if (spin_of(thread))
            break;
    }
    return thread;
}

/* The spinning thread that keeps this one from its core, which may be itself, or NULL. */
static const Thread *spinner_blocking(const Thread *thread)
{
    const Thread *other;
    TAILQ_FOREACH (other, &thread->horizon->threads, link) {
        bool comes_first = other->core == thread->core &&
                           thread_effective_priority(other) < thread_effective_priority(thread);
        if ((other == thread || comes_first) && spin_of(other))
            return other;
    }
    return NULL;
}

/* The last frame in which the thread did anything, or the present one if it still can. */
static uint64_t last_active_frame(const Thread *thread)
{
    const ThreadWait *wait = &thread->wait;
    const Thread *spinner = spinner_blocking(thread);
    if (spinner)
        return spin_of(spinner)->began_frame;
    bool stuck = wait->kind != WAIT_NONE && wait->kind != WAIT_NETWORK && !thread_will_wake(thread);
    return stuck ? wait->began_frame : thread->horizon->frame;
}

/*
 * The threads that pass on graphics and sound interrupts run for ever, and could in time wake
 * another. So a deadlock among the rest is certain at once only if there are none.
 */
static bool is_deadlocked(Horizon *h, bool last_frame)
{
    uint64_t active = 0;
    bool has_interrupt_threads = false;
    const Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        const ThreadWait *wait = &thread->wait;
        uint64_t own = last_active_frame(thread);
        if (wait->kind == WAIT_NETWORK)
            progress_note_polling(h, AWAITED_NETWORK);
        if (thread_serves_interrupts(thread) && thread != TAILQ_FIRST(&h->threads))
            has_interrupt_threads = true;
        else
            active = max_u64(active, own);
        if (own == h->frame && wait->kind != WAIT_NONE && wait->kind != WAIT_SERVICE &&
            wait->kind != WAIT_NETWORK)
            h->watchdog->idle_since = h->frame;
    }
    if (h->closing_frame || keyboard_is_open(h) || home_menu_is_busy(h))
        return false;
    const Spin *main_spin = spin_of(TAILQ_FIRST(&h->threads));
    if (main_spin && main_spin->is_unconditional && (last_frame || !dsp_is_playing(h)))
        return h->frame - active >= (last_frame ? 1 : FINAL_LIMIT_FRAMES);
    if (dsp_is_playing(h))
        return false;
    /* A device can end a spin too, as the GPU does by filling memory. */
    if (has_interrupt_threads || find_spinner(h))
        return h->frame - max_u64(active, h->progress->output_frame) >=
               (last_frame ? FINAL_LIMIT_FRAMES : STALL_LIMIT_FRAMES);
    return h->frame - active > 2;
}

static void end_stuck(Horizon *h, OutcomeKind kind, const char *message, const char *help)
{
    runtime_check_hidden_crash(h, true);
    scheduler_end_stuck(h->run->scheduler, kind, message, help);
}

/* Its other threads are alive, so this may be what the program means to do. */
static void warn_of_main_spin(Horizon *h)
{
    const Thread *main = TAILQ_FIRST(&h->threads);
    if (!spin_of(main) || !spin_of(main)->is_unconditional)
        return;
    Finding *finding = diagnose_here(h->machine, main->task->thread, FINDING_DEADLOCK,
                                     "thread %u spins in a loop that has no way out", main->id);
    finding->severity = SEVERITY_WARNING;
    findings_add(h->machine, finding);
}

bool watchdog_check_deadlock(Horizon *h, bool last_frame)
{
    spin_check(h);
    if (!is_deadlocked(h, last_frame)) {
        if (last_frame)
            warn_of_main_spin(h);
        return false;
    }
    const Thread *spinner = find_spinner(h);
    Line message = {0};
    if (!spinner)
        line_add(&message, "every thread is waiting, and nothing is left to wake one");
    else if (spin_of(spinner)->is_unconditional)
        line_add(&message, "thread %u spins in a loop that has no way out", spinner->id);
    else
        line_add(&message, "thread %u spins in a loop, and no other thread can run to end it",
                 spinner->id);
    end_stuck(h, OUTCOME_DEADLOCK, message.text, NULL);
    return true;
}

/* Waiting for what will not come. */

static void sample(Horizon *h)
{
    Watchdog *watchdog = h->watchdog;
    bool input_to_come = script_has_input_left(h) || home_menu_is_busy(h) || network_is_in_use(h);
    if (h->frame - h->progress->output_frame >= SAMPLE_FRAMES && !input_to_come)
        progress_note_output(h, screens_hash(h));
    if (h->progress->polled == AWAITED_NOTHING || input_to_come)
        watchdog->polling_since = h->frame;
    uint64_t executed = h->machine->instructions - watchdog->sampled_instructions;
    if (executed / SAMPLE_FRAMES > IDLE_INSTRUCTIONS || input_to_come)
        watchdog->idle_since = h->frame;
    watchdog->sampled_instructions = h->machine->instructions;
    watchdog->awaited = h->progress->polled;
    h->progress->polled = AWAITED_NOTHING;
    hid_watch(h);
}

static uint64_t stalled_frames(const Horizon *h)
{
    const Watchdog *watchdog = h->watchdog;
    if (watchdog->awaited != AWAITED_NOTHING)
        return h->frame - max_u64(watchdog->polling_since, h->progress->output_frame) >=
                       STALL_LIMIT_FRAMES
                   ? STALL_LIMIT_FRAMES
                   : 0;
    return h->frame - max_u64(watchdog->idle_since, h->progress->output_frame) >= IDLE_LIMIT_FRAMES
               ? IDLE_LIMIT_FRAMES
               : 0;
}

void watchdog_check_stall(Horizon *h)
{
    const RunOptions *options = h->run->options;
    if (h->frame % SAMPLE_FRAMES != 0 || h->options->frames || h->options->frontend.show_frame ||
        h->closing_frame)
        return;
    sample(h);
    if (options->timeout_ns.given || options->max_instructions.given || !stalled_frames(h))
        return;
    Line message = {0};
    line_add(&message, "the program has waited %" PRIu64 " frames for %s, with no new output",
             stalled_frames(h), awaited_words[h->watchdog->awaited].what);
    end_stuck(h, OUTCOME_LIMIT, message.text, awaited_words[h->watchdog->awaited].help);
}

void watchdog_finish(Horizon *h)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    const RunOptions *options = h->run->options;
    if (h->machine->outcome.kind != OUTCOME_LIMIT || !frontend->hint || !stalled_frames(h) ||
        !(options->timeout_ns.given || options->max_instructions.given))
        return;
    Line hint = {0};
    line_add(&hint, "the program was waiting for %s: %s", awaited_words[h->watchdog->awaited].what,
             awaited_words[h->watchdog->awaited].help);
    frontend->hint(frontend->context, hint.text);
}

void watchdog_start(Horizon *h)
{
    STATE(h, watchdog);
    STATE(h, progress);
}
