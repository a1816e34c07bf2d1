/* Takes a 3DS guest's text, pictures and sound to the terminal, to files and to the window. */
#include "frontend/session/devices_3ds.h"

#include "core/base/containers.h"
#include "frontend/output/png.h"
#include "frontend/output/wav.h"
#include "frontend/process/console.h"
#include "frontend/sdl/window.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_KEPT_PICTURES = 31
};

typedef struct Devices {
    Settings *settings;
    WavWriter sound;
    ReportPicture *pictures; /* these two are stb_ds arrays */
    char *script;
    bool stdout_is_swallowed;
    Failure failure; /* the first; its status is 0 while there is none */
} Devices;

static Devices devices;

/*
 * cargo-3ds reads Cargo's stdout for build messages and drops every other line, the output of the
 * program included. It gives itself away by ending RUSTFLAGS with the library that it links.
 */
static bool runs_under_cargo_3ds(void)
{
    const char *flags = getenv("RUSTFLAGS");
    const char *last = flags ? strrchr(flags, ' ') : NULL;
    struct stat status;
    return last && (strcmp(last, " -lctru") == 0 || strcmp(last, " -lctrud") == 0) &&
           getenv("CARGO") && fstat(STDOUT_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
}

static void write_text(void *context, GuestStream stream, const char *text, size_t size)
{
    const Devices *self = context;
    if (stream == GUEST_MESSAGE)
        console_guest_text(text, size);
    else if (stream == GUEST_STDERR || self->stdout_is_swallowed)
        console_write(text, size);
    else
        console_output(text, size);
}

static void write_hint(void *context, const char *text)
{
    (void)context;
    char *line = alloc_printf("faultline: hint: %s\n", text);
    console_guest_text(line, strlen(line));
    free(line);
}

static void write_file(Devices *self, const OutputFile *file, OutputWriter *writer,
                       const void *context)
{
    Failure failure;
    if (!output_replace(file, writer, context, &failure) && !self->failure.status)
        self->failure = failure;
}

static void save_picture(void *context, const char *path, const Picture *picture,
                         PictureRegion region)
{
    Devices *self = context;
    OutputFile file = {.pattern = path};
    const OutputFile *at_end = &self->settings->outputs[OUTPUT_SCREENSHOT];
    Failure failure;
    if (path == at_end->pattern || output_prepare(&file, self->settings->run.program, &failure))
        write_file(self, path == at_end->pattern ? at_end : &file, png_write,
                   &(CroppedPicture){picture, region});
    else if (!self->failure.status)
        self->failure = failure;
    free(file.path);
}

static bool load_picture(void *context, const char *pattern, Picture *picture, PictureRegion *size,
                         Failure *failure)
{
    const Devices *self = context;
    char *path = output_expand(pattern, self->settings->run.program);
    bool loaded = png_read(path, picture, size, failure);
    free(path);
    return loaded;
}

static void keep_picture(void *context, const char *caption, const Picture *picture,
                         PictureRegion region)
{
    Devices *self = context;
    if (arrlenu(self->pictures) == MAX_KEPT_PICTURES)
        free(arrpop(self->pictures).png);
    ReportPicture kept = {0};
    (void)snprintf(kept.caption, sizeof kept.caption, "%s", caption);
    FILE *stream = alloc_stream(&kept.png, &kept.size);
    png_write(stream, &(CroppedPicture){picture, region});
    alloc_stream_end(stream);
    arrput(self->pictures, kept);
}

static void add_to_script(void *context, const char *line)
{
    Devices *self = context;
    size_t length = strlen(line);
    memcpy(arraddnptr(self->script, length), line, length);
    arrput(self->script, '\n');
}

static void write_script(FILE *stream, const void *script)
{
    if (script)
        (void)fwrite(script, 1, arrlenu((const char *)script), stream);
}

/* Named after the program and the frame, in the working directory. No earlier one is replaced. */
static const char *save_screenshot(const WindowFrame *frame)
{
    static char path[PATH_MAX];
    const char *program = basename(devices.settings->run.program);
    int stem = (int)strcspn(program, ".%\"");
    (void)snprintf(path, sizeof path, "%.*s-%" PRIu64 ".png", stem, program, frame->number);
    for (unsigned copy = 2; access(path, F_OK) == 0; copy++)
        (void)snprintf(path, sizeof path, "%.*s-%" PRIu64 "-%u.png", stem, program, frame->number,
                       copy);
    save_picture(&devices, path, frame->picture, BOTH_SCREENS);
    return path;
}

static void show_frame(void *context, WindowFrame *frame)
{
    (void)context;
    window_exchange(frame, save_screenshot);
}

static void play_sound(void *context, const int16_t *samples, size_t count)
{
    Devices *self = context;
    wav_write(&self->sound, samples, count);
    window_play(samples, count);
}

void devices_3ds_connect(Settings *settings)
{
    HorizonOptions *options = &settings->run.horizon_options;
    devices = (Devices){.settings = settings, .stdout_is_swallowed = runs_under_cargo_3ds()};
    options->screenshot = settings->outputs[OUTPUT_SCREENSHOT].pattern;
    options->frontend = (HorizonFrontend){
        .context = &devices,
        .stdout_is_terminal = isatty(STDOUT_FILENO),
        .may_buffer_stdout = !settings->debug && !settings->gdb_port.given,
        .write = write_text,
        .hint = write_hint,
        .save_picture = save_picture,
        .load_picture = load_picture,
        .keep_picture = settings->outputs[OUTPUT_HTML].pattern ? keep_picture : NULL,
        .add_to_script = settings->outputs[OUTPUT_SCRIPT].pattern ? add_to_script : NULL,
        .show_frame = settings->window ? show_frame : NULL,
        .play_sound =
            settings->window || settings->outputs[OUTPUT_AUDIO].pattern ? play_sound : NULL,
    };
}

bool devices_3ds_start(const Machine *machine, Failure *failure)
{
    Settings *settings = devices.settings;
    OutputFile *audio = &settings->outputs[OUTPUT_AUDIO];
    if (machine->target.platform != &horizon_platform)
        return true;
    return (!settings->window || window_open(basename(settings->run.program), failure)) &&
           (!audio->pattern || wav_open(&devices.sound, audio, SOUND_RATE, failure));
}

bool devices_3ds_finish(Report *report, Failure *failure)
{
    window_close();
    report->pictures = devices.pictures;
    if (devices.settings && devices.settings->outputs[OUTPUT_SCRIPT].pattern)
        write_file(&devices, &devices.settings->outputs[OUTPUT_SCRIPT], write_script,
                   devices.script);
    if (!wav_close(&devices.sound, failure))
        return false;
    *failure = devices.failure;
    return !failure->status;
}
