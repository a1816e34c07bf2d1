/* Takes a 3DS guest's text, pictures and sound to the terminal, to files and to the window. */
#include "frontend/session/devices_3ds.h"

#include "core/base/alloc.h"
#include "frontend/output/png.h"
#include "frontend/output/wav.h"
#include "frontend/process/console.h"
#include "frontend/sdl/window.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct Devices {
    Settings *settings;
    WavWriter sound;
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

static void save_picture(void *context, const char *path, const Picture *picture)
{
    Devices *self = context;
    OutputFile file = {.pattern = path};
    const OutputFile *at_end = &self->settings->outputs[OUTPUT_SCREENSHOT];
    Failure failure;
    bool saved =
        (path == at_end->pattern || output_prepare(&file, self->settings->run.program, &failure)) &&
        output_replace(path == at_end->pattern ? at_end : &file, png_write, picture, &failure);
    if (!saved && !self->failure.status)
        self->failure = failure;
    free(file.path);
}

static void show_frame(void *context, WindowFrame *frame)
{
    (void)context;
    window_exchange(frame);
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
        .write = write_text,
        .hint = write_hint,
        .save_picture = save_picture,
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

bool devices_3ds_finish(Failure *failure)
{
    window_close();
    if (!wav_close(&devices.sound, failure))
        return false;
    *failure = devices.failure;
    return !failure->status;
}
