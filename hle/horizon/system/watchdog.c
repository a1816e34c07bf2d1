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
    [AWAITED_NETWORK] = {"the network", "this console is offline; end the run with `--frames N`"},
    [AWAITED_KEY] = {"a key",
                     "press one, as in `--press START@30`, or end the run with `--frames N`"},
    [AWAITED_TEXT] = {"the software keyboard", "type with a `keyboard TEXT` line in a `--script`"},
};

/* Deadlocks. */

static bool will_wake_by_itself(const ThreadWait *wait)
{
    for (uint32_t i = 0; i < wait->object_count; i++) {
        if (timer_is_running(wait->objects[i]))
            return true;
    }
    return wait->timed;
}

/*
 * The threads that pass on graphics and sound interrupts run for ever, and could in time wake
 * another. So a deadlock among the rest is certain at once only if there are none.
 */
static bool is_deadlocked(Horizon *h, uint64_t limit)
{
    uint64_t moved = 0;
    bool has_relays = false;
    const Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        const ThreadWait *wait = &thread->wait;
        bool stuck =
            wait->kind != WAIT_NONE && wait->kind != WAIT_SERVICE && !will_wake_by_itself(wait);
        if (wait->kind == WAIT_SERVICE && !wait->timed)
            progress_note_polling(h, AWAITED_NETWORK);
        if (thread->interrupt_wait_frame >= h->frame && thread != TAILQ_FIRST(&h->threads))
            has_relays = true;
        else
            moved = max_u64(moved, stuck ? wait->began_frame : h->frame);
        if (!stuck && wait->kind != WAIT_NONE && wait->kind != WAIT_SERVICE)
            h->watchdog->idle_since = h->frame;
    }
    if (h->closing_frame || keyboard_is_open(h) || dsp_is_playing(h))
        return false;
    if (has_relays)
        return h->frame - max_u64(moved, h->progress->output_frame) >= limit;
    return h->frame - moved > 2;
}

static void end_stuck(Horizon *h, OutcomeKind kind, const char *message, const char *help)
{
    runtime_check_panic(h, true);
    scheduler_end_stuck(h->run->scheduler, kind, message, help);
}

bool watchdog_check_deadlock(Horizon *h, bool last_frame)
{
    bool deadlocked = is_deadlocked(h, last_frame ? FINAL_LIMIT_FRAMES : STALL_LIMIT_FRAMES);
    if (deadlocked)
        end_stuck(h, OUTCOME_DEADLOCK, "every thread is waiting, and nothing is left to wake one",
                  NULL);
    return deadlocked;
}

/* Waiting for what will not come. */

static void sample(Horizon *h)
{
    Watchdog *watchdog = h->watchdog;
    bool input_to_come = script_has_input_left(h);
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
