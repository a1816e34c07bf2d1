/*
 * dsp::DSP, with the behaviour of the usual sound firmware whatever file is loaded. The program
 * and the processor take turns on two copies of their shared tables.
 */
#include "hle/horizon/services/dsp.h"

#include "hle/horizon/audio/dsp_voice.h"
#include "hle/horizon/audio/speakers.h"
#include "hle/horizon/kernel/sync.h"
#include "hle/horizon/services/services.h"
#include "hle/horizon/video/data_cache.h"

#include <inttypes.h>
#include <string.h>

enum {
    TICKS_PER_SOUND_FRAME = SAMPLES_PER_SOUND_FRAME * TICKS_PER_SAMPLE,
    DATA_RAM = DSP_RAM_START + 0x40000,
    /* These four count the processor's 16-bit words. */
    FIRST_TABLE = 0x8000,
    TABLE_SPACING = 0x900,
    FINAL_SAMPLES = 0x7000, /* on a page of their own */
    SECOND_COPY = 0x10000,
    AUDIO_PIPE = 2,
    PIPE_INTERRUPT = 2,
};

enum {
    TABLE_FRAME_COUNTER,
    TABLE_VOICE_CONFIGS,
    TABLE_VOICE_STATUSES,
    TABLE_ADPCM_COEFFICIENTS,
    TABLE_MIXER_CONFIG,
    TABLE_FINAL_SAMPLES = 6,
    TABLE_COUNT = 15
};
enum {
    AUDIO_START,
    AUDIO_STOP,
    AUDIO_RESUME,
    AUDIO_SUSPEND
};

enum {
    OUTPUT_MONO,
    OUTPUT_STEREO,
    OUTPUT_SURROUND
};

/* The program's table for the final mixer. */
typedef struct MixerConfig {
    uint32_t changes;
    float bus_volumes[BUS_COUNT];
    uint16_t unused[3], output_mode, unused_too[8];
    uint16_t bus_enabled[BUS_COUNT - 1];
    /* An effect starts with a word of changes, and then one that enables it. */
    uint16_t delays[BUS_COUNT - 1][10], reverbs[BUS_COUNT - 1][26];
} MixerConfig;

_Static_assert(offsetof(MixerConfig, delays) == 44, "as in libctru");

typedef struct Dsp {
    KernelEvent *interrupt_event;
    Timer timer;
    bool running;
    uint64_t next_tick;
    uint16_t counter; /* of the last frame that the program wrote */
    uint16_t pipe[1 + TABLE_COUNT];
    uint32_t pipe_left; /* bytes at its end */
    Voice voices[VOICE_COUNT];
    int32_t bus_gains[BUS_COUNT];
    bool is_mono;
    unsigned missed_frames;   /* in a row, while a voice played */
    unsigned missing_effects; /* a bit for each that has had its warning */

    /*
     * Few programs read the final samples, and they would be most of a recording. So they stay
     * here, and their pages are inaccessible, until the program first reads them.
     */
    bool hides_output, is_captured;
    StereoSample output[2][SAMPLES_PER_SOUND_FRAME];
} Dsp;

static uint16_t table_word(unsigned table)
{
    return table == TABLE_FINAL_SAMPLES ? FINAL_SAMPLES : FIRST_TABLE + table * TABLE_SPACING;
}

static uint32_t table_address(unsigned table, unsigned copy)
{
    return DATA_RAM + 2 * (table_word(table) + copy * SECOND_COPY);
}

static void hide_output(Horizon *h, bool hidden)
{
    h->dsp->hides_output = hidden;
    for (unsigned copy = 0; copy < 2; copy++) {
        if (mem_protect(h->memory, table_address(TABLE_FINAL_SAMPLES, copy), GUEST_PAGE_SIZE,
                        hidden ? PERM_NONE : PERM_RW) != 0)
            fatal("the host has no mappings left for the DSP's memory (see vm.max_map_count)");
    }
}

static void write_output(Horizon *h, unsigned copy)
{
    device_update(h, table_address(TABLE_FINAL_SAMPLES, copy), h->dsp->output[copy],
                  sizeof h->dsp->output[copy]);
}

bool dsp_claims_access(Horizon *h, GuestAddr address, uint64_t size)
{
    bool is_output = false;
    for (unsigned copy = 0; copy < 2; copy++) {
        uint32_t page = table_address(TABLE_FINAL_SAMPLES, copy);
        is_output |= address < page + GUEST_PAGE_SIZE && address + size > page;
    }
    if (!is_output || !h->dsp || !h->dsp->hides_output)
        return false;
    hide_output(h, false);
    h->dsp->is_captured = true;
    for (unsigned copy = 0; copy < 2; copy++)
        write_output(h, copy);
    return true;
}

bool dsp_is_playing(const Horizon *h)
{
    for (size_t i = 0; h->dsp && h->dsp->running && i < VOICE_COUNT; i++) {
        const Voice *voice = &h->dsp->voices[i];
        if (voice->status.enabled && voice->queued > 0 && !voice->queue[0].looping)
            return true;
    }
    return false;
}

static void schedule_sound_frame(Horizon *h)
{
    h->dsp->next_tick += TICKS_PER_SOUND_FRAME;
    scheduler_start_timer(h->run->scheduler, &h->dsp->timer, ticks_to_ns(h->dsp->next_tick));
}

static void warn_of_missing_effects(Horizon *h, const MixerConfig *config)
{
    const struct {
        bool is_on;
        const char *name, *consequence;
    } effects[] = {
        {config->output_mode == OUTPUT_SURROUND, "surround sound", "it plays in stereo"},
        {config->delays[0][1] || config->delays[1][1], "delay effect", "there is no echo"},
        {config->reverbs[0][1] || config->reverbs[1][1], "reverb effect", "there is no echo"},
        {config->bus_enabled[0] || config->bus_enabled[1], "exchange of auxiliary buses",
         "their samples are mixed without passing through the program"},
    };
    for (unsigned i = 0; i < COUNT_OF(effects); i++) {
        if (!effects[i].is_on || h->dsp->missing_effects >> i & 1)
            continue;
        h->dsp->missing_effects |= 1U << i;
        Finding *finding = finding_create(FINDING_UNIMPLEMENTED);
        finding_message(finding, "the DSP's %s is not implemented, so %s", effects[i].name,
                        effects[i].consequence);
        finding_note(finding, "the program turned it on in frame %" PRIu64, h->frame);
        findings_add(h->machine, finding);
    }
}

static void configure_mixer(Horizon *h, unsigned copy)
{
    static const uint32_t changed_volume[BUS_COUNT] = {1 << 16, 1 << 24, 1 << 25};
    const uint32_t changed_output_mode = 1 << 26;
    MixerConfig config;
    device_read(h, table_address(TABLE_MIXER_CONFIG, copy), &config, sizeof config);
    for (unsigned bus = 0; bus < BUS_COUNT; bus++) {
        if (config.changes & changed_volume[bus])
            h->dsp->bus_gains[bus] = gain_from_float(config.bus_volumes[bus]);
    }
    if (config.changes & changed_output_mode)
        h->dsp->is_mono = config.output_mode == OUTPUT_MONO;
    warn_of_missing_effects(h, &config);
    device_update(h, table_address(TABLE_MIXER_CONFIG, copy), &(uint32_t){0},
                  sizeof config.changes);
}

/* The program can read the samples back, as ndspSetCapture does. */
static void output_mix(Horizon *h, SoundFrame mix, unsigned copy)
{
    StereoSample *samples = h->dsp->output[copy];
    for (size_t i = 0; i < SAMPLES_PER_SOUND_FRAME; i++) {
        if (h->dsp->is_mono)
            mix[i][0] = mix[i][1] = (mix[i][0] + mix[i][1]) / 2;
        samples[i] = (StereoSample){clamp_sample(mix[i][0]), clamp_sample(mix[i][1])};
        speakers_add(h, h->dsp->next_tick / TICKS_PER_SAMPLE + i, samples[i].left,
                     samples[i].right);
    }
    if (h->dsp->is_captured)
        write_output(h, copy);
}

/* The warning waits until the thread is back, as it also goes quiet when sound is shut down. */
static void check_answer(Horizon *h, bool program_kept_up)
{
    const unsigned audible_frames = 3;
    Dsp *dsp = h->dsp;
    if (program_kept_up && dsp->missed_frames >= audible_frames)
        warn_about_sound(
            h,
            "keep the ndspSetCallback function under 4 ms, and other threads below priority 0x18",
            "the program starves the DSP: its sound thread missed several frames in a row");
    dsp->missed_frames = program_kept_up ? 0 : dsp->missed_frames + dsp_is_playing(h);
}

/* It reads the copy with the later counter, and answers in the other. */
static void play_sound_frame(void *context)
{
    Horizon *h = context;
    Dsp *dsp = h->dsp;
    uint16_t counters[2];
    for (unsigned copy = 0; copy < 2; copy++)
        counters[copy] = (uint16_t)device_word(h, table_address(TABLE_FRAME_COUNTER, copy));
    unsigned later = (int16_t)(counters[1] - counters[0]) > 0;
    bool program_kept_up = counters[later] != dsp->counter;
    dsp->counter = counters[later];
    check_answer(h, program_kept_up);
    configure_mixer(h, later);

    VoiceConfig configs[VOICE_COUNT];
    VoiceStatus statuses[VOICE_COUNT];
    AdpcmCoefficients adpcm[VOICE_COUNT];
    SoundFrame mix = {0};
    device_read(h, table_address(TABLE_ADPCM_COEFFICIENTS, later), adpcm, sizeof adpcm);
    device_read(h, table_address(TABLE_VOICE_CONFIGS, later), configs, sizeof configs);
    for (unsigned i = 0; i < VOICE_COUNT; i++) {
        Voice *voice = &dsp->voices[i];
        if (program_kept_up)
            voice->status.buffer_changed = false;
        if (configs[i].changes || configs[i].new_slots) {
            voice_configure(h, voice, i, &configs[i], &adpcm[i]);
            device_update(h, table_address(TABLE_VOICE_CONFIGS, later) + i * sizeof *configs,
                          &configs[i], sizeof *configs);
        }
        voice_play_frame(h, voice, dsp->bus_gains, mix);
        statuses[i] = voice->status;
    }
    device_update(h, table_address(TABLE_VOICE_STATUSES, !later), statuses, sizeof statuses);
    output_mix(h, mix, !later);
    event_signal(h, dsp->interrupt_event);
    schedule_sound_frame(h);
}

static Result stop(Horizon *h, IpcRequest *request)
{
    (void)request;
    if (STATE(h, dsp)->running)
        scheduler_stop_timer(h->run->scheduler, &h->dsp->timer);
    h->dsp->running = false;
    return RESULT_OK;
}

/* The firmware answers with where its tables are. */
static void start(Horizon *h, bool afresh)
{
    Dsp *dsp = h->dsp;
    if (afresh) {
        memset(dsp->voices, 0, sizeof dsp->voices);
        dsp->bus_gains[0] = UNIT_GAIN;
    }
    /* The time in the HOME menu is no gap of the program's making. */
    for (size_t i = 0; i < VOICE_COUNT; i++)
        dsp->voices[i].history = (StreamHistory){0};
    dsp->missed_frames = 0;
    for (unsigned copy = 0; copy < 2; copy++)
        device_write(h, table_address(TABLE_FRAME_COUNTER, copy), &(uint16_t){0}, sizeof(uint16_t));
    dsp->pipe[0] = TABLE_COUNT;
    for (unsigned table = 0; table < TABLE_COUNT; table++)
        dsp->pipe[1 + table] = table_word(table);
    dsp->pipe_left = sizeof dsp->pipe;
    if (!dsp->is_captured)
        hide_output(h, true);
    dsp->running = true;
    dsp->next_tick = now_ticks(h);
    dsp->timer.expired = play_sound_frame;
    dsp->timer.context = h;
    schedule_sound_frame(h);
    event_signal(h, dsp->interrupt_event);
}

static Result write_pipe(Horizon *h, IpcRequest *request)
{
    uint8_t order = AUDIO_STOP;
    if (request->in[0].number != AUDIO_PIPE) {
        findings_unimplemented(h->machine, request->caller->task->thread,
                               "the DSP's pipe %u is not implemented",
                               (unsigned)request->in[0].number);
        return RESULT_NOT_IMPLEMENTED;
    }
    buffer_read(h, &request->in[2], &order, sizeof order);
    stop(h, request);
    if (order == AUDIO_START || order == AUDIO_RESUME)
        start(h, order == AUDIO_START);
    /* The program's sound thread waits for this answer with a lock held. */
    if (order == AUDIO_SUSPEND)
        event_signal(h, h->dsp->interrupt_event);
    return RESULT_OK;
}

static Result read_pipe(Horizon *h, IpcRequest *request)
{
    Dsp *dsp = STATE(h, dsp);
    uint32_t size = request->in[0].number == AUDIO_PIPE
                        ? min_u64((uint16_t)request->in[2].number, dsp->pipe_left)
                        : 0;
    request->out[0].number = request->out[1].size = size;
    request->out[1].data = (const uint8_t *)dsp->pipe + sizeof dsp->pipe - dsp->pipe_left;
    dsp->pipe_left -= size;
    return RESULT_OK;
}

/* The first reply register tells whether the firmware has stopped. */
static Result receive_data(Horizon *h, IpcRequest *request)
{
    request->out[0].number = !STATE(h, dsp)->running;
    return RESULT_OK;
}

static Result convert_address(Horizon *h, IpcRequest *request)
{
    (void)h;
    request->out[0].number = DATA_RAM + 2 * request->in[0].number;
    return RESULT_OK;
}

static Result register_interrupt(Horizon *h, IpcRequest *request)
{
    if (request->in[0].number != PIPE_INTERRUPT || request->in[1].number != AUDIO_PIPE)
        return RESULT_OK;
    event_register(h, &STATE(h, dsp)->interrupt_event, request->in[2].object, "a sound frame");
    if (h->dsp->interrupt_event)
        h->dsp->interrupt_event->object.frequent = true;
    return RESULT_OK;
}

static Result get_semaphore(Horizon *h, IpcRequest *request)
{
    request->out[0].object = event_create(h, RESET_ONE_SHOT, "the DSP's semaphore");
    return RESULT_OK;
}

static const Command commands[] = {
    COMMAND(0x01, RecvData, receive_data, IN(U32), OUT(U32)),
    ANSWER(0x02, RecvDataIsReady, IN(U32), OUT(U32), true),
    NO_EFFECT(0x07, SetSemaphore, IN(U32), "sound frames come by the clock"),
    COMMAND(0x0c, ConvertProcessAddressFromDspDram, convert_address, IN(U32), OUT(U32)),
    COMMAND(0x0d, WriteProcessPipe, write_pipe, IN(U32, U32, STATIC), OUT()),
    COMMAND(0x10, ReadPipeIfPossible, read_pipe, IN(U32, U32, U32), OUT(U32, STATIC)),
    ANSWER(0x11, LoadComponent, IN(U32, U32, U32, BUFFER_R), OUT(U32), true),
    COMMAND(0x12, UnloadComponent, stop, IN(), OUT()),
    COMMAND(0x13, FlushDataCache, data_cache_serve, IN(U32, U32, HANDLE), OUT()),
    COMMAND(0x14, InvalidateDataCache, data_cache_serve, IN(U32, U32, HANDLE), OUT()),
    COMMAND(0x15, RegisterInterruptEvents, register_interrupt, IN(U32, U32, HANDLE), OUT()),
    COMMAND(0x16, GetSemaphoreHandle, get_semaphore, IN(), OUT(HANDLE)),
    NO_EFFECT(0x17, SetSemaphoreMask, IN(U32), "sound frames come by the clock"),
    ANSWER(0x1f, GetHeadphoneStatus, IN(), OUT(U32), false),
};

const Service dsp_service = {"dsp::DSP", COMMANDS(commands)};
