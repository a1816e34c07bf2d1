/* Applies a voice's settings, moves it through its queue of buffers, and filters what it plays. */
#include "hle/horizon/audio/dsp_voice.h"

#include "core/tools/heap/devices.h"
#include "hle/horizon/video/data_cache.h"

#include <math.h>
#include <string.h>

_Static_assert(sizeof(VoiceConfig) == 192 && sizeof(VoiceStatus) == 12, "as in libctru");

enum {
    CHANGED_FORMAT = 3,
    CHANGED_COEFFICIENTS = 1 << 2,
    CHANGED_QUEUE_START = 1 << 4,
    CHANGED_ENABLED = 1 << 16,
    CHANGED_INTERPOLATION = 1 << 17,
    CHANGED_RATE = 1 << 18,
    CHANGED_SLOTS = 1 << 19,
    CHANGED_START = 1 << 21,
    CHANGED_FILTERS = 1 << 22,
    CHANGED_ONE_POLE = 1 << 23,
    CHANGED_BIQUAD = 1 << 24,
    CHANGED_GAINS = 1 << 25, /* and the next two bits, one for each bus */
    CHANGED_GENERATION = 1 << 28,
    CHANGED_EVERYTHING = 1 << 29,
    CHANGED_FIRST_BUFFER = 1 << 30,

    FIRST_BUFFER_HAS_ADPCM = 1 << 0,
    FIRST_BUFFER_LOOPS = 1 << 1,
    FILTER_ONE_POLE = 1 << 0,
    FILTER_BIQUAD = 1 << 1,
    INTERPOLATION_NONE = 2,
    MAX_RATE = 64,
};

int32_t gain_from_float(float gain)
{
    const float loudest = 64;
    return isnan(gain) ? 0 : (int32_t)(fminf(fmaxf(gain, -loudest), loudest) * UNIT_GAIN);
}

static uint32_t number_of(DspNumber number)
{
    return (uint32_t)number.high << 16 | number.low;
}

static void check_address(Horizon *h, unsigned channel, uint32_t address)
{
    if (!virtual_address(address))
        warn_about_sound(h, "take sound buffers from linearAlloc",
                         "channel %u plays a buffer that is not in linear memory, which the DSP "
                         "cannot read",
                         channel);
    else if (address % 4)
        warn_about_sound(h, NULL,
                         "channel %u plays a buffer whose address is no multiple of 4, and the DSP "
                         "rounds it down",
                         channel);
}

static void enqueue(Horizon *h, Voice *voice, unsigned channel, SoundBuffer buffer)
{
    if (voice->queued == COUNT_OF(voice->queue))
        return;
    if (buffer.length)
        check_address(h, channel, buffer.address);
    buffer.address &= ~3U;
    /* No encoding takes less than half a byte for a sample. */
    stream_note_buffer(h, &voice->history, channel, buffer.address, buffer.length / 2);
    uint64_t size = voice->decoder.encoding == ENCODING_DSP_ADPCM
                        ? buffer.length / 2
                        : (uint64_t)buffer.length << (voice->decoder.stereo +
                                                      (voice->decoder.encoding == ENCODING_PCM16));
    data_cache_check_without_origin(h, "the DSP reads the sound buffer",
                                    virtual_address(buffer.address), min_u64(size, UINT32_MAX));
    heap_note_device_read(h->machine, "the DSP", virtual_address(buffer.address), size);
    voice->queue[voice->queued++] = buffer;
}

static void configure_sound(Voice *voice, const VoiceConfig *config, const AdpcmCoefficients *adpcm)
{
    uint32_t changes = config->changes;
    if (changes & (CHANGED_FORMAT | CHANGED_FIRST_BUFFER)) {
        voice->decoder.stereo = (config->format & 3) == 2;
        voice->decoder.encoding = min_u64(config->format >> 2 & 3, ENCODING_DSP_ADPCM);
    }
    if (changes & CHANGED_COEFFICIENTS)
        memcpy(voice->decoder.coefficients, adpcm, sizeof *adpcm);
    if (changes & CHANGED_INTERPOLATION)
        voice->interpolation = config->interpolation;
    if (changes & CHANGED_RATE)
        voice->rate = config->rate > 0 ? fminf(config->rate, MAX_RATE) : 1;
    if (changes & CHANGED_FILTERS)
        voice->filters = config->filters;
    if (changes & CHANGED_ONE_POLE)
        voice->one_pole = config->one_pole;
    if (changes & CHANGED_BIQUAD)
        voice->biquad = config->biquad;
    /* A bus has front and rear speakers, which a console plays through the same two. */
    for (unsigned bus = 0; bus < BUS_COUNT; bus++) {
        for (unsigned side = 0; side < 2 && changes & (uint32_t)CHANGED_GAINS << bus; side++)
            voice->gains[bus][side] =
                gain_from_float(config->gains[bus][side] + config->gains[bus][side + 2]);
    }
}

static void take_buffers(Horizon *h, Voice *voice, unsigned channel, const VoiceConfig *config)
{
    if (config->changes & CHANGED_FIRST_BUFFER) {
        if (voice->queued == 0)
            voice->position = config->changes & CHANGED_START ? number_of(config->start) : 0;
        enqueue(h, voice, channel,
                (SoundBuffer){number_of(config->address), number_of(config->length), config->id,
                              config->flags & FIRST_BUFFER_LOOPS,
                              config->flags & FIRST_BUFFER_HAS_ADPCM, config->adpcm});
    }
    for (unsigned i = 0, first = voice->next_slot; i < VOICE_QUEUE_SLOTS; i++) {
        unsigned index = (first + i) % VOICE_QUEUE_SLOTS;
        const QueueSlot *slot = &config->slots[index];
        if (config->changes & CHANGED_SLOTS && config->new_slots >> index & 1) {
            enqueue(h, voice, channel,
                    (SoundBuffer){number_of(slot->address), number_of(slot->length), slot->id,
                                  slot->looping, slot->has_adpcm, slot->adpcm});
            voice->next_slot = index + 1;
        }
    }
}

void voice_configure(Horizon *h, Voice *voice, unsigned channel, VoiceConfig *config,
                     const AdpcmCoefficients *adpcm)
{
    uint32_t changes = config->changes;
    if (changes & CHANGED_EVERYTHING)
        *voice = (Voice){.rate = 1,
                         .status.generation = voice->status.generation,
                         .one_pole.b0 = INT16_MAX,
                         .biquad.b0 = 1 << 14};
    if (changes & CHANGED_QUEUE_START)
        voice->queued = voice->next_slot = voice->position = 0;
    if (changes & CHANGED_ENABLED)
        voice->status.enabled = config->enabled != 0;
    if (changes & CHANGED_GENERATION) {
        voice->status.generation = config->generation;
        voice->history = (StreamHistory){0};
    }
    configure_sound(voice, config, adpcm);
    take_buffers(h, voice, channel, config);
    config->changes = config->new_slots = 0;
}

static void drop_finished_buffers(Voice *voice)
{
    while (voice->queued > 0 && voice->position >= voice->queue[0].length) {
        voice->position = 0;
        if (voice->queue[0].looping && voice->queue[0].length > 0)
            return;
        voice->status.last_buffer = voice->queue[0].id;
        voice->status.buffer_changed = true;
        memmove(voice->queue, voice->queue + 1, --voice->queued * sizeof *voice->queue);
    }
}

/* Silence once the queue is empty. */
static StereoSample next_sample(Horizon *h, Voice *voice)
{
    const SoundBuffer *buffer = &voice->queue[0];
    if (voice->queued == 0)
        return (StereoSample){0};
    if (voice->position == 0 && buffer->has_adpcm)
        voice->decoder.adpcm = (AdpcmState){buffer->adpcm.last, buffer->adpcm.before_last, 0};
    StereoSample sample = decoder_sample(h, &voice->decoder, buffer->address, voice->position++);
    drop_finished_buffers(voice);
    return sample;
}

/* The feedback coefficients come negated. Those of the first filter have 15 fraction bits, and the
 * second's 14. */
static int16_t filter(Voice *voice, unsigned side, int16_t sample)
{
    FilterMemory *memory = &voice->filter_memory[side];
    const Biquad *biquad = &voice->biquad;
    if (voice->filters & FILTER_ONE_POLE)
        sample = memory->one_pole = clamp_sample(((int64_t)voice->one_pole.b0 * sample +
                                                  (int64_t)voice->one_pole.a1 * memory->one_pole) >>
                                                 15);
    if (!(voice->filters & FILTER_BIQUAD))
        return sample;
    int64_t sum = biquad->b0 * (int64_t)sample + biquad->b1 * (int64_t)memory->in[0] +
                  biquad->b2 * (int64_t)memory->in[1] + biquad->a1 * (int64_t)memory->out[0] +
                  biquad->a2 * (int64_t)memory->out[1];
    *memory = (FilterMemory){
        memory->one_pole, {sample, memory->in[0]}, {clamp_sample(sum >> 14), memory->out[0]}};
    return memory->out[0];
}

void voice_play_frame(Horizon *h, Voice *voice, const int32_t bus_gains[BUS_COUNT], SoundFrame mix)
{
    VoiceStatus *status = &voice->status;
    if (!status->enabled)
        return;
    int64_t gains[2] = {0};
    for (unsigned bus = 0; bus < BUS_COUNT; bus++) {
        for (unsigned side = 0; side < 2; side++)
            gains[side] += (int64_t)voice->gains[bus][side] * bus_gains[bus] / UNIT_GAIN;
    }
    decoder_refresh(&voice->decoder);
    drop_finished_buffers(voice);
    for (size_t i = 0; i < SAMPLES_PER_SOUND_FRAME; i++) {
        StereoSample sample = resampler_pull(&voice->resampler, voice->rate,
                                             voice->interpolation != INTERPOLATION_NONE);
        while (resampler_wants_input(&voice->resampler))
            resampler_push(&voice->resampler, next_sample(h, voice));
        mix[i][0] += filter(voice, 0, sample.left) * gains[0] / UNIT_GAIN;
        mix[i][1] += filter(voice, 1, sample.right) * gains[1] / UNIT_GAIN;
    }
    if (voice->queued == 0) {
        status->enabled = false;
        stream_note_empty(h, &voice->history);
    }
    uint16_t buffer = voice->queued > 0 ? voice->queue[0].id : 0;
    status->buffer_changed |= buffer != status->buffer;
    status->buffer = buffer;
    status->position = (DspNumber){voice->position >> 16, voice->position & 0xffff};
}
