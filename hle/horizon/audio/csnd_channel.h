/* One channel of CSND, the older sound hardware. */
#pragma once

#include "hle/horizon/audio/samples.h"

typedef enum ChannelFormat {
    FORMAT_PCM8,
    FORMAT_PCM16,
    FORMAT_ADPCM,
    FORMAT_TONE, /* a square wave, or noise */
} ChannelFormat;

enum {
    LOOP_ONCE = 2
};

typedef struct SoundBlock {
    uint32_t address; /* physical */
    AdpcmState adpcm; /* at its start */
} SoundBlock;

/* Starts zeroed. */
typedef struct CsndChannel {
    /* The registers. */
    ChannelFormat format;
    uint32_t loop_mode, period, duty;
    bool is_noise, interpolates, reloads_adpcm;
    uint16_t volumes[2];
    SoundBlock first, repeated;
    uint32_t size; /* in bytes, of whichever block starts next */

    bool playing, paused;
    uint32_t address, length, position; /* of the block that is playing; the last two in samples */
    uint16_t noise;
    Decoder decoder;
    Resampler resampler;
} CsndChannel;

void csnd_channel_start(CsndChannel *channel);

/* Plays it through `count` of the speakers' samples, from number `first` on. */
void csnd_channel_play(Horizon *h, CsndChannel *channel, uint64_t first, uint64_t count);
