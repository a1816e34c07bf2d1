/* Settings for a DSP voice and a CSND channel. The same bytes are the samples that they play. */
#include "tests/fuzz/caller.h"

#include "hle/horizon/audio/csnd_channel.h"
#include "hle/horizon/audio/dsp_voice.h"
#include "hle/horizon/audio/speakers.h"
#include "hle/horizon/kernel/memory.h"
#include "hle/horizon/kernel/thread.h"

#include <string.h>

enum {
    AREA = 16 << 10
};

/* What the program may write for one frame. */
typedef struct FrameSettings {
    VoiceConfig voice;
    AdpcmCoefficients coefficients;
    float bus_volumes[BUS_COUNT];
    uint32_t flags, size;
    uint16_t period, volumes[2];
    SoundBlock first, repeated;
} FrameSettings;

static void discard_sound(void *context, const int16_t *samples, size_t count)
{
    (void)context, (void)samples, (void)count;
}

static void play_voice(Horizon *h, Voice *voice, FrameSettings *settings)
{
    int32_t gains[BUS_COUNT];
    for (unsigned bus = 0; bus < BUS_COUNT; bus++)
        gains[bus] = gain_from_float(settings->bus_volumes[bus]);
    SoundFrame mix = {0};
    voice_configure(h, voice, 0, &settings->voice, &settings->coefficients);
    voice_play_frame(h, voice, gains, mix);
}

/* Its registers may change while it plays. */
static void play_channel(Horizon *h, CsndChannel *channel, const FrameSettings *settings)
{
    const uint32_t flags = settings->flags;
    channel->format = flags & 3;
    channel->loop_mode = flags >> 2 & 3;
    channel->duty = flags >> 4 & 7;
    channel->is_noise = flags & 1 << 7;
    channel->interpolates = flags & 1 << 8;
    channel->reloads_adpcm = flags & 1 << 9;
    channel->period = settings->period;
    memcpy(channel->volumes, settings->volumes, sizeof channel->volumes);
    channel->first = settings->first;
    channel->repeated = settings->repeated;
    channel->size = settings->size;
    if (flags & 1 << 10)
        csnd_channel_start(channel);
    csnd_channel_play(h, channel, 0, SAMPLES_PER_SOUND_FRAME);
}

void fuzz_sound(const uint8_t *data, size_t size)
{
    static const char *const no_words[] = {NULL};
    static Caller caller = {.words = no_words};
    if (size < sizeof(FrameSettings) || size > AREA)
        return;
    caller_begin(&caller, "../guests/3ds", data, size);
    Horizon *h = ((Thread *)caller_next(&caller)->owner)->horizon;
    /* CSND decodes nothing unless someone listens. */
    caller.options.horizon_options.frontend.play_sound = discard_sound;
    REQUIRE(speakers_are_heard(h));
    REQUIRE(memory_map(h, LINEAR_START, AREA, PERM_RW,
                       &(Area){"linear heap", REGION_HEAP, MEMORY_CONTINUOUS}));
    device_write(h, LINEAR_START, data, size);
    Voice voice = {0};
    CsndChannel channel = {0};
    for (FrameSettings settings; size >= sizeof settings; size -= sizeof settings) {
        memcpy(&settings, data, sizeof settings);
        data += sizeof settings;
        play_voice(h, &voice, &settings);
        play_channel(h, &channel, &settings);
    }
    caller_end(&caller);
}
