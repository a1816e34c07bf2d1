/* Steps a CSND channel through its blocks or its wave. */
#include "hle/horizon/audio/csnd_channel.h"

#include "hle/horizon/audio/speakers.h"

enum {
    TICKS_PER_PERIOD = 4,
    /* libctru's least, which is a million samples a second. */
    SHORTEST_PERIOD = 0x42,
    FULL_VOLUME = 0x8000,
    SQUARE_WAVE_STEPS = 32,
};

static void start_block(CsndChannel *channel, const SoundBlock *block)
{
    static const unsigned bits[] = {[FORMAT_PCM8] = 8, [FORMAT_PCM16] = 16, [FORMAT_ADPCM] = 4, 8};
    channel->address = block->address;
    channel->length = (uint32_t)((uint64_t)(channel->size & 0x7ffffff) * 8 / bits[channel->format]);
    channel->position = 0;
    if (block == &channel->first || channel->reloads_adpcm)
        channel->decoder.adpcm = block->adpcm;
    channel->playing = channel->length > 0 || channel->format == FORMAT_TONE;
}

void csnd_channel_start(CsndChannel *channel)
{
    channel->paused = false;
    channel->noise = 0x7fff;
    channel->resampler = (Resampler){.phase = 1};
    start_block(channel, &channel->first);
}

static StereoSample next_tone_sample(CsndChannel *channel)
{
    bool high;
    if (channel->is_noise) {
        high = !(channel->noise & 1);
        channel->noise = channel->noise >> 1 ^ (high ? 0 : 0x6000);
    } else {
        uint32_t eighth = channel->position++ % SQUARE_WAVE_STEPS * 8 / SQUARE_WAVE_STEPS;
        high = channel->duty != 7 && eighth >= 7 - channel->duty;
    }
    int16_t level = high ? INT16_MAX : -INT16_MAX;
    return (StereoSample){level, level};
}

static StereoSample next_sample(Horizon *h, CsndChannel *channel)
{
    static const Encoding encodings[] = {ENCODING_PCM8, ENCODING_PCM16, ENCODING_IMA_ADPCM};
    if (channel->format == FORMAT_TONE)
        return next_tone_sample(channel);
    StereoSample sample = {0};
    channel->decoder.encoding = encodings[channel->format];
    /* The program can learn nothing of the samples but when they end. */
    if (speakers_are_heard(h))
        sample = decoder_sample(h, &channel->decoder, channel->address, channel->position);
    if (++channel->position < channel->length)
        return sample;
    if (channel->loop_mode == LOOP_ONCE)
        channel->playing = false;
    else
        start_block(channel, channel->repeated.address ? &channel->repeated : &channel->first);
    return sample;
}

static int32_t at_volume(int16_t sample, uint16_t volume)
{
    return sample * (int32_t)min_u64(volume, FULL_VOLUME) / FULL_VOLUME;
}

void csnd_channel_play(Horizon *h, CsndChannel *channel, uint64_t first, uint64_t count)
{
    double rate = (double)TICKS_PER_SAMPLE / TICKS_PER_PERIOD /
                  (double)max_u64(channel->period, SHORTEST_PERIOD);
    decoder_refresh(&channel->decoder);
    for (uint64_t i = 0; i < count && channel->playing && !channel->paused; i++) {
        while (channel->playing && resampler_wants_input(&channel->resampler))
            resampler_push(&channel->resampler, next_sample(h, channel));
        if (resampler_wants_input(&channel->resampler))
            break;
        StereoSample sample = resampler_pull(&channel->resampler, rate, channel->interpolates);
        speakers_add(h, first + i, at_volume(sample.left, channel->volumes[0]),
                     at_volume(sample.right, channel->volumes[1]));
    }
}
