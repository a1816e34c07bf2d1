#include "hle/horizon/frames.h"

#include "hle/horizon/io/script.h"
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/load/runtime.h"
#include "hle/horizon/services/applet.h"
#include "hle/horizon/services/dsp.h"
#include "hle/horizon/services/gsp.h"
#include "hle/horizon/services/hid.h"
#include "hle/horizon/text.h"
#include "hle/horizon/video/screens.h"

#include <inttypes.h>

enum {
    SAMPLE_FRAMES = 60,
    PATIENCE_FRAMES = 600,
    /* For a program that does not even poll, but only watches frames go by. */
    LONG_PATIENCE_FRAMES = 36000,
    /* A run that --frames ends must not pass for the lack of the full patience. */
    SHORT_PATIENCE_FRAMES = 30,
    CLOSING_FRAMES = 300,
    /* Below this many instructions a frame, a program is doing no work. */
    IDLE_INSTRUCTIONS = TICKS_PER_FRAME / 100,
};

typedef struct Frames {
    Timer timer;
    uint64_t recent_output[1024];
    uint64_t output_frame; /* of the last new output */
    uint64_t polling_since, idle_since;
    uint64_t sampled_instructions;
    uint64_t closing_frame;  /* when the system stops the program, or 0 */
    Awaited polled, awaited; /* in this sample so far, and in the last one */
} Frames;

static const struct {
    const char *what, *help;
} awaited_words[] = {
    [AWAITED_NOTHING] = {"nothing but the next frame", "end the run with `--frames N`"},
    [AWAITED_NETWORK] = {"the network", "this console is offline; end the run with `--frames N`"},
    [AWAITED_KEY] = {"a key",
                     "press one, as in `--press START@30`, or end the run with `--frames N`"},
    [AWAITED_TEXT] = {"the software keyboard", "type with a `keyboard TEXT` line in a `--script`"},
};

void frames_note_polling(Horizon *h, Awaited awaited)
{
    if (awaited > h->frames->polled)
        h->frames->polled = awaited;
}

void frames_note_output(Horizon *h, uint64_t hash)
{
    Frames *frames = h->frames;
    uint64_t *slot = &frames->recent_output[hash % COUNT_OF(frames->recent_output)];
    if (*slot != hash)
        frames->output_frame = frames->polling_since = frames->idle_since = h->frame;
    *slot = hash;
}

void frames_end_soon(Horizon *h)
{
    if (!h->frames->closing_frame)
        h->frames->closing_frame = h->frame + CLOSING_FRAMES;
}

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
static bool is_deadlocked(Horizon *h, uint64_t patience)
{
    uint64_t moved = 0;
    bool has_relays = false;
    const Thread *thread;
    TAILQ_FOREACH (thread, &h->threads, link) {
        const ThreadWait *wait = &thread->wait;
        bool stuck =
            wait->kind != WAIT_NONE && wait->kind != WAIT_SERVICE && !will_wake_by_itself(wait);
        if (wait->kind == WAIT_SERVICE && !wait->timed)
            frames_note_polling(h, AWAITED_NETWORK);
        if (thread->served_device_frame >= h->frame && thread != TAILQ_FIRST(&h->threads))
            has_relays = true;
        else
            moved = max_u64(moved, stuck ? wait->began_frame : h->frame);
        if (!stuck && wait->kind != WAIT_NONE && wait->kind != WAIT_SERVICE)
            h->frames->idle_since = h->frame;
    }
    if (h->frames->closing_frame || keyboard_is_open(h) || dsp_is_playing(h))
        return false;
    if (has_relays)
        return h->frame - max_u64(moved, h->frames->output_frame) >= patience;
    return h->frame - moved > 2;
}

static void end_stuck(Horizon *h, OutcomeKind kind, const char *message, const char *help)
{
    runtime_check_panic(h, true);
    scheduler_end_stuck(h->run->scheduler, kind, message, help);
}

/* Waiting for what will not come. */

static void sample(Horizon *h)
{
    Frames *frames = h->frames;
    bool input_to_come = script_has_input_left(h);
    if (h->frame - frames->output_frame >= SAMPLE_FRAMES && !input_to_come)
        frames_note_output(h, screens_hash(h));
    if (frames->polled == AWAITED_NOTHING || input_to_come)
        frames->polling_since = h->frame;
    uint64_t executed = h->machine->instructions - frames->sampled_instructions;
    if (executed / SAMPLE_FRAMES > IDLE_INSTRUCTIONS || input_to_come)
        frames->idle_since = h->frame;
    frames->sampled_instructions = h->machine->instructions;
    frames->awaited = frames->polled;
    frames->polled = AWAITED_NOTHING;
    hid_watch(h);
}

static uint64_t frames_in_vain(const Horizon *h)
{
    const Frames *frames = h->frames;
    if (frames->awaited != AWAITED_NOTHING)
        return h->frame - frames->polling_since >= PATIENCE_FRAMES ? PATIENCE_FRAMES : 0;
    return h->frame - frames->idle_since >= LONG_PATIENCE_FRAMES ? LONG_PATIENCE_FRAMES : 0;
}

static void watch(Horizon *h)
{
    const RunOptions *options = h->run->options;
    if (h->frame % SAMPLE_FRAMES != 0 || h->options->frames || h->options->frontend.show_frame ||
        h->frames->closing_frame)
        return;
    sample(h);
    if (options->timeout_ns.given || options->max_instructions.given || !frames_in_vain(h))
        return;
    Line message = {0};
    line_add(&message, "the program has waited %" PRIu64 " frames for %s, with no new output",
             frames_in_vain(h), awaited_words[h->frames->awaited].what);
    end_stuck(h, OUTCOME_LIMIT, message.text, awaited_words[h->frames->awaited].help);
}

void frames_finish(Horizon *h)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    const RunOptions *options = h->run->options;
    if (h->machine->outcome.kind != OUTCOME_LIMIT || !frontend->hint || !frames_in_vain(h) ||
        !(options->timeout_ns.given || options->max_instructions.given))
        return;
    Line hint = {0};
    line_add(&hint, "the program was waiting for %s: %s", awaited_words[h->frames->awaited].what,
             awaited_words[h->frames->awaited].help);
    frontend->hint(frontend->context, hint.text);
}

/* Each frame. */

/* False once the user has closed it. */
static bool exchange_with_window(Horizon *h, Controls *controls)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    WindowFrame frame = {.picture = screens_picture(h), .wants_text = applet_wants_text(h)};
    frontend->show_frame(frontend->context, &frame);
    controls_merge(controls, &frame.controls);
    if (frame.text || frame.text_cancelled)
        applet_type(h, frame.text);
    return !frame.closed;
}

static void schedule_frame(Horizon *h)
{
    scheduler_start_timer(h->run->scheduler, &h->frames->timer,
                          ticks_to_ns((h->frame + 1) * TICKS_PER_FRAME));
}

static void begin_frame(void *context)
{
    Horizon *h = context;
    bool last = ++h->frame == h->options->frames;
    bool deadlocked = is_deadlocked(h, last ? SHORT_PATIENCE_FRAMES : PATIENCE_FRAMES);
    if (deadlocked) {
        end_stuck(h, OUTCOME_DEADLOCK, "every thread is waiting, and nothing is left to wake one",
                  NULL);
        return;
    }

    gsp_swap_buffers(h);
    Controls controls = {0};
    last |= !script_step(h, &controls) || h->frame == h->frames->closing_frame;
    if (h->options->frontend.show_frame)
        last |= !exchange_with_window(h, &controls);
    if (last) {
        runtime_check_panic(h, true);
        scheduler_end(h->run->scheduler, OUTCOME_EXIT, h->exit_status);
        return;
    }
    if (applet_wants_text(h))
        frames_note_polling(h, AWAITED_TEXT);
    hid_update(h, &controls);
    watch(h);
    if (h->machine->outcome.kind == OUTCOME_RUNNING)
        gsp_vertical_blank(h);
    schedule_frame(h);
}

void frames_start(Horizon *h)
{
    STATE(h, frames)->timer = (Timer){.expired = begin_frame, .context = h};
    schedule_frame(h);
}
