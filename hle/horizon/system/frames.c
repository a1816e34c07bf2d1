/* What happens at each vertical blank. */
#include "hle/horizon/system/frames.h"

#include "core/tools/frames/frames.h"
#include "core/tools/profile/profile.h"
#include "hle/horizon/audio/speakers.h"
#include "hle/horizon/libctru/runtime.h"
#include "hle/horizon/net/policy.h"
#include "hle/horizon/output/output.h"
#include "hle/horizon/progress.h"
#include "hle/horizon/script/saved_script.h"
#include "hle/horizon/script/script.h"
#include "hle/horizon/services/applet.h"
#include "hle/horizon/services/csnd.h"
#include "hle/horizon/services/gsp.h"
#include "hle/horizon/services/hid.h"
#include "hle/horizon/services/home_menu.h"
#include "hle/horizon/system/watchdog.h"
#include "hle/horizon/video/screens.h"

typedef struct Frames {
    Timer timer;
    uint64_t finished; /* frames of the program's, which may each take several of the console's */
} Frames;

/* False once the user has closed it. */
static bool exchange_with_window(Horizon *h, Controls *controls)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    WindowFrame frame = {
        .number = h->frame, .picture = screens_picture(h), .wants_text = applet_wants_text(h)};
    frontend->show_frame(frontend->context, &frame);
    /* An old 3DS lacks these, so a saved script that used them would be refused. */
    if (h->options->model != MODEL_NEW) {
        frame.controls.buttons &= ~(1U << BUTTON_ZL | 1U << BUTTON_ZR);
        frame.controls.stick_x = frame.controls.stick_y = 0;
    }
    controls_merge(controls, &frame.controls);
    if (frame.text || frame.text_cancelled)
        script_type(h, frame.text);
    if (frame.screenshot)
        saved_script_add_step(h, "expect-screen", frame.screenshot);
    return !frame.closed;
}

/*
 * A frame of the program's lasts until a vertical blank finds its main thread waiting. libctru
 * waits for two as it starts the screens and the console, and then programs load what they need.
 */
static void measure_frame(Horizon *h, bool last)
{
    const uint64_t start_up_frames = 3;
    Tool *tool = machine_tool(h->machine, &frames_tool);
    WaitKind wait = TAILQ_FIRST(&h->threads)->wait.kind;
    bool is_busy = wait == WAIT_NONE || wait == WAIT_SERVICE;
    if (tool && (!is_busy || last))
        frames_tool_end_frame(tool, h->frame, clock_rate(h),
                              is_busy || ++h->frames->finished > start_up_frames);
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
    output_flush(h);
    if (watchdog_check_deadlock(h, last))
        return;

    csnd_catch_up(h);
    speakers_flush(h);
    network_throttle(h);
    home_menu_update(h);
    gsp_swap_buffers(h);
    Controls controls = {0};
    last |= !script_step(h, &controls) || h->frame == h->closing_frame;
    if (h->options->frontend.show_frame)
        last |= !exchange_with_window(h, &controls);
    measure_frame(h, last);
    saved_script_add_controls(h, &controls);
    if (last) {
        saved_script_add_step(h, "quit", NULL);
        runtime_check_hidden_crash(h, true);
        scheduler_end(h->run->scheduler, OUTCOME_EXIT, h->exit_status);
        return;
    }
    if (applet_wants_text(h))
        progress_note_polling(h, AWAITED_TEXT);
    hid_update(h, &controls);
    watchdog_check_stall(h);
    if (h->machine->outcome.kind == OUTCOME_RUNNING)
        gsp_vertical_blank(h);
    schedule_frame(h);
}

void frames_start(Horizon *h)
{
    /* A throwaway run may be reset and repeated, which would mix its frames up. */
    if (machine_tool(h->machine, &profile_tool) && !h->run->options->sandbox.is_repeat)
        machine_attach(h->machine, &frames_tool, &h->options->frame_budget_ns);
    STATE(h, frames)->timer = (Timer){.expired = begin_frame, .context = h};
    schedule_frame(h);
}
