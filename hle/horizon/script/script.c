/* Runs the steps of a script, frame by frame. */
#include "hle/horizon/script/script.h"

#include "core/base/containers.h"
#include "hle/horizon/host_file.h"
#include "hle/horizon/output/output.h"
#include "hle/horizon/script/drawn_text.h"
#include "hle/horizon/script/saved_script.h"
#include "hle/horizon/script/screen_checks.h"
#include "hle/horizon/script/steps.h"
#include "hle/horizon/services/applet.h"
#include "hle/horizon/services/apt.h"
#include "hle/horizon/services/hid.h"
#include "hle/horizon/services/home_menu.h"
#include "hle/horizon/video/screens.h"

#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    MAX_SCRIPT_SIZE = 16 << 20,
    TRANSCRIPT_SIZE = 2 << 20,
    SETTLING_FRAMES = 60,
    /* With --update-screens, a wait for a picture that has no deadline gets this one. */
    UPDATING_FRAMES = 600,
};

/* The script and the presses run side by side. */
enum {
    TRACK_SCRIPT,
    TRACK_PRESSES,
    TRACK_COUNT
};

typedef struct Track {
    Steps steps;
    size_t next;
    bool begun;
    uint64_t until; /* a frame */
    uint64_t reads; /* of the controls, when the step began */
    Controls held, pressed, released;
    uint64_t release_reads;
    bool quit;
} Track;

typedef struct Script {
    Track tracks[TRACK_COUNT];
    char *transcript; /* the latest output, if a step looks for text */
    size_t length;
    size_t searched; /* where the next wait-for starts to look */
} Script;

void controls_merge(Controls *controls, const Controls *more)
{
    controls->buttons |= more->buttons;
    if (more->circle_x || more->circle_y) {
        controls->circle_x = more->circle_x;
        controls->circle_y = more->circle_y;
    }
    if (more->stick_x || more->stick_y) {
        controls->stick_x = more->stick_x;
        controls->stick_y = more->stick_y;
    }
    if (more->touching) {
        controls->touching = true;
        controls->touch_x = more->touch_x;
        controls->touch_y = more->touch_y;
    }
}

/* It may be a pipe. */
static bool read_script(Horizon *h, Steps *steps, Failure *failure)
{
    const char *path = h->options->script;
    HostFile file;
    if (!host_file_open(h, path, &file, failure)) {
        failure->status = STATUS_OWN_FAILURE;
        return false;
    }
    char *text = NULL;
    size_t size = 0;
    long got = 1;
    for (size_t capacity = 0; got > 0 && size <= MAX_SCRIPT_SIZE;
         size += got > 0 ? (size_t)got : 0) {
        if (size == capacity) {
            capacity = 2 * capacity + 4096;
            text = arena_resize(h->arena, text, capacity + 1);
        }
        got = HOST_CALL(h->run->host, SYS_read, file.fd, text + size, capacity - size);
    }
    host_file_close(h, &file);
    if (got != 0)
        return fail(failure, STATUS_OWN_FAILURE, "cannot read %s: %s", path,
                    got < 0 ? strerror((int)-got) : "a script may have 16 MiB at most");
    return steps_parse_script(h->arena, path, text, size, steps, failure);
}

/* Text. */

static void check_expectations(Script *script)
{
    Steps *steps = &script->tracks[TRACK_SCRIPT].steps;
    for (Step *step = steps->list; step != steps->list + steps->count; step++) {
        if (step->kind == STEP_EXPECT && !step->met)
            step->met = memmem(script->transcript, script->length, step->text, strlen(step->text));
    }
}

static bool has_appeared(Script *script, Step *step)
{
    if (step->met)
        return true;
    size_t length = strlen(step->text);
    const char *found = memmem(script->transcript + script->searched,
                               script->length - script->searched, step->text, length);
    if (found)
        script->searched = (size_t)(found - script->transcript) + length;
    else if (script->length - script->searched > length)
        script->searched = script->length - length;
    step->met = found;
    return found;
}

/* Before old text is forgotten, every step that could want it searches it. */
static void discard_older_half(Script *script)
{
    const size_t half = TRANSCRIPT_SIZE / 2;
    Track *track = &script->tracks[TRACK_SCRIPT];
    check_expectations(script);
    for (size_t i = track->next; i < track->steps.count && script->searched < half; i++) {
        if (track->steps.list[i].kind == STEP_WAIT_FOR &&
            !has_appeared(script, &track->steps.list[i]))
            break;
    }
    memcpy(script->transcript, script->transcript + half, half);
    script->length = half;
    script->searched -= min_u64(script->searched, half);
}

static void add_to_transcript(Horizon *h, const char *text, size_t size)
{
    Script *script = h->script;
    while (script->transcript && size > 0) {
        if (script->length == TRANSCRIPT_SIZE)
            discard_older_half(script);
        size_t part = min_u64(size, TRANSCRIPT_SIZE - script->length);
        memcpy(script->transcript + script->length, text, part);
        script->length += part;
        text += part;
        size -= part;
    }
}

static bool fits_model(const Horizon *h, const Steps *steps, Failure *failure)
{
    for (size_t i = 0; i < steps->count && h->options->model != MODEL_NEW; i++) {
        if (steps->list[i].kind == STEP_STICK || steps->list[i].controls.buttons >> BUTTON_ZL)
            return fail(failure, STATUS_OWN_FAILURE,
                        "only a New 3DS has ZL, ZR and the C stick; add --model new");
    }
    return true;
}

bool script_load(Horizon *h, Failure *failure)
{
    const HorizonOptions *options = h->options;
    Script *script = STATE(h, script);
    Steps *steps = &script->tracks[TRACK_SCRIPT].steps;
    if (!steps_parse_presses(h->arena, options->presses, arrlenu(options->presses),
                             &script->tracks[TRACK_PRESSES].steps, failure) ||
        (options->script && !read_script(h, steps, failure)) || !fits_model(h, steps, failure) ||
        !fits_model(h, &script->tracks[TRACK_PRESSES].steps, failure))
        return false;
    for (size_t i = 0; i < steps->count; i++) {
        StepKind kind = steps->list[i].kind;
        bool checks_screen = kind == STEP_EXPECT_SCREEN || kind == STEP_WAIT_FOR_SCREEN;
        if (checks_screen && !options->frontend.load_picture)
            return fail(failure, STATUS_OWN_FAILURE, "%s:%u: this command cannot check screens",
                        options->script, steps->list[i].line);
        if (kind == STEP_WAIT_FOR_SCREEN && options->updates_screens && !steps->list[i].deadline)
            steps->list[i].deadline = UPDATING_FRAMES;
        if (kind == STEP_SCREENSHOT || checks_screen)
            screens_want_pictures(h);
        if ((kind == STEP_EXPECT || kind == STEP_WAIT_FOR) && !script->transcript)
            script->transcript = arena_alloc(h->arena, TRANSCRIPT_SIZE);
    }
    output_listen(h, add_to_transcript);
    return true;
}

static void add_drawn_text(Horizon *h, const char *text, size_t size)
{
    add_to_transcript(h, text, size);
    add_to_transcript(h, "\n", 1);
}

void script_start(Horizon *h)
{
    if (h->script->transcript)
        drawn_text_listen(h, add_drawn_text);
}

/* Steps. */

static void begin_step(Horizon *h, Track *track, uint64_t frames)
{
    track->begun = true;
    track->until = h->frame + frames;
    track->reads = hid_read_count(h);
}

/* A program that is busy loading would miss a short press, so each change waits to be seen. */
static bool was_seen(Horizon *h, const Track *track)
{
    if (hid_read_count(h) == track->reads)
        hid_watch(h);
    return h->frame >= track->until && hid_read_count(h) != track->reads;
}

static bool press(Horizon *h, Track *track, const Step *step)
{
    if (!track->begun) {
        track->pressed = step->controls;
        begin_step(h, track, step->frames);
    }
    if (was_seen(h, track)) {
        track->pressed = (Controls){0};
        track->released = step->controls;
        track->release_reads = hid_read_count(h);
        hid_watch(h);
        return true;
    }
    return false;
}

/* Pressing again counts only if the program saw the release. */
static bool must_see_release(Horizon *h, const Track *track, const Controls *controls)
{
    return !track->begun && hid_read_count(h) == track->release_reads &&
           (track->released.buttons & controls->buttons ||
            (track->released.touching && controls->touching));
}

/* The step ends a frame after the event, by when the program is running again. */
static bool leave_program(Horizon *h, Track *track, SystemEvent event, uint64_t frames)
{
    if (!track->begun && !apt_is_in_foreground(h))
        return false;
    if (!track->begun)
        home_menu_begin(h, event, frames);
    if (home_menu_is_busy(h))
        begin_step(h, track, 2);
    return h->frame >= track->until;
}

static void report_unmet(Horizon *h, const Step *step, bool is_late)
{
    Finding *finding = finding_create(FINDING_UNMET_EXPECT);
    if (step->kind == STEP_KEYBOARD)
        finding_message(finding, "the program did not open the software keyboard");
    else
        finding_message(finding, "the program %s \"%s\"", is_late ? "did not write" : "never wrote",
                        step->text);
    if (is_late)
        finding_message(finding, "%s within %" PRIu64 " frames", finding->message, step->deadline);
    finding_note(finding, "%s:%u %s it", h->options->script, step->line,
                 step->kind == STEP_EXPECT ? "expects" : "waits for");
    findings_add(h->machine, finding);
}

/* A wait that misses its deadline ends the run, as the later steps would make no sense. */
static bool await(Horizon *h, Track *track, const Step *step, bool has_come)
{
    if (step->deadline && !track->begun)
        begin_step(h, track, step->deadline);
    if (step->deadline && has_come)
        track->until = h->frame;
    if (has_come || !step->deadline || h->frame < track->until)
        return has_come;
    if (step->kind != STEP_WAIT_FOR_SCREEN)
        report_unmet(h, step, true);
    else if (screen_check_finish(h, step))
        return true;
    track->quit = true;
    return false;
}

bool script_type(Horizon *h, const char *text)
{
    bool is_taken = applet_type(h, text);
    if (is_taken)
        saved_script_add_step(h, text ? "keyboard" : "keyboard-cancel", text);
    return is_taken;
}

/* True once the step is done. */
static bool take_step(Horizon *h, Track *track, Step *step)
{
    switch (step->kind) {
    case STEP_WAIT:
    case STEP_AT:
        if (!track->begun)
            begin_step(h, track, step->frames);
        if (step->kind == STEP_AT)
            track->until = step->frames;
        return h->frame >= track->until;
    case STEP_WAIT_FOR:
        return await(h, track, step, has_appeared(h->script, step));
    case STEP_WAIT_FOR_SCREEN:
        return await(h, track, step, screen_check_passes(h, step));
    case STEP_EXPECT_SCREEN:
        screen_check_finish(h, step);
        return true;
    case STEP_DRAG:
        track->held.touching = step->controls.touching;
        track->held.touch_x = step->controls.touch_x;
        track->held.touch_y = step->controls.touch_y;
        return true;
    case STEP_PRESS:
        return !must_see_release(h, track, &step->controls) && press(h, track, step);
    case STEP_HOLD:
        track->held.buttons |= step->controls.buttons;
        return true;
    case STEP_RELEASE:
        track->held.buttons &= ~step->controls.buttons;
        return true;
    case STEP_CIRCLE:
        track->held.circle_x = step->controls.circle_x;
        track->held.circle_y = step->controls.circle_y;
        return true;
    case STEP_STICK:
        track->held.stick_x = step->controls.stick_x;
        track->held.stick_y = step->controls.stick_y;
        return true;
    case STEP_HOME:
        return leave_program(h, track, SYSTEM_HOME, step->frames);
    case STEP_SLEEP:
        return leave_program(h, track, SYSTEM_SLEEP, 0);
    case STEP_CLOSE:
        return leave_program(h, track, SYSTEM_CLOSE, 1);
    case STEP_KEYBOARD:
        return await(h, track, step, script_type(h, step->text));
    case STEP_SCREENSHOT:
        screens_save(h, step->text);
        return true;
    case STEP_QUIT:
        track->quit = true;
        return false;
    default:
        return true;
    }
}

bool script_step(Horizon *h, Controls *controls)
{
    for (Track *track = h->script->tracks; track != h->script->tracks + TRACK_COUNT; track++) {
        while (track->next < track->steps.count &&
               take_step(h, track, &track->steps.list[track->next])) {
            track->next++;
            track->begun = false;
        }
        controls_merge(controls, &track->held);
        controls_merge(controls, &track->pressed);
    }
    return !h->script->tracks[TRACK_SCRIPT].quit;
}

bool script_has_input_left(const Horizon *h)
{
    const Track *tracks = h->script->tracks;
    return h->frame < tracks[TRACK_SCRIPT].until + SETTLING_FRAMES ||
           h->frame < tracks[TRACK_PRESSES].until + SETTLING_FRAMES;
}

void script_finish(Horizon *h)
{
    Script *script = h->script;
    const Track *track = &script->tracks[TRACK_SCRIPT];
    check_expectations(script);
    bool reached = !track->quit;
    for (size_t i = 0; i < track->steps.count; i++) {
        Step *step = &track->steps.list[i];
        reached &= step->kind != STEP_QUIT;
        if (step->kind == STEP_SCREENSHOT && i >= track->next && reached)
            screens_save(h, step->text);
        bool is_left = reached && i >= track->next;
        if (is_left && (step->kind == STEP_EXPECT_SCREEN || step->kind == STEP_WAIT_FOR_SCREEN))
            reached = screen_check_finish(h, step) || step->kind == STEP_EXPECT_SCREEN;
        bool missed = step->kind == STEP_WAIT_FOR && reached && !has_appeared(script, step);
        missed |= step->kind == STEP_KEYBOARD && is_left;
        reached &= !missed;
        if (missed || (step->kind == STEP_EXPECT && !step->met))
            report_unmet(h, step, false);
    }
}
