/* One of the sound processor's voices. */
#pragma once

#include "hle/horizon/audio/samples.h"
#include "hle/horizon/audio/starvation.h"

enum {
    VOICE_COUNT = 24,
    SAMPLES_PER_SOUND_FRAME = 160,
    VOICE_QUEUE_SLOTS = 4,
    BUS_COUNT = 3, /* the main one, and two for effects */
    UNIT_GAIN = 1 << 15,
};

/* The processor's words are 16 bits, and it puts the high one of a pair first. */
typedef struct DspNumber {
    uint16_t high, low;
} DspNumber;

typedef struct AdpcmStart {
    uint16_t header;
    int16_t last, before_last;
} AdpcmStart;

typedef int16_t AdpcmCoefficients[8][2];

typedef struct OnePole {
    int16_t b0, a1;
} OnePole;

typedef struct Biquad {
    int16_t a2, a1, b2, b1, b0;
} Biquad;

typedef struct QueueSlot {
    DspNumber address, length;
    AdpcmStart adpcm;
    uint8_t has_adpcm, looping;
    uint16_t id, unused;
} QueueSlot;

/* What the program writes for each frame. */
typedef struct VoiceConfig {
    uint32_t changes;
    float gains[BUS_COUNT][4];
    float rate;
    uint8_t interpolation, polyphase_filter;
    uint16_t filters;
    OnePole one_pole;
    Biquad biquad;
    uint16_t new_slots;
    QueueSlot slots[VOICE_QUEUE_SLOTS];
    uint32_t unused;
    uint8_t enabled, unused_too;
    uint16_t generation;
    DspNumber start, loop_start;
    DspNumber address, length; /* of the buffer that starts a queue */
    uint16_t format;
    AdpcmStart adpcm;
    uint16_t flags, id;
} VoiceConfig;

/* What it reads back. */
typedef struct VoiceStatus {
    uint8_t enabled, buffer_changed;
    uint16_t generation;
    DspNumber position;
    uint16_t buffer, last_buffer;
} VoiceStatus;

typedef struct SoundBuffer {
    uint32_t address; /* physical */
    uint32_t length;  /* in samples */
    uint16_t id;
    bool looping, has_adpcm;
    AdpcmStart adpcm;
} SoundBuffer;

typedef struct FilterMemory {
    int16_t one_pole, in[2], out[2];
} FilterMemory;

/* Starts zeroed. */
typedef struct Voice {
    VoiceStatus status;
    SoundBuffer queue[2 * VOICE_QUEUE_SLOTS];
    unsigned queued, next_slot;
    uint32_t position; /* in the first buffer */
    StreamHistory history;

    Decoder decoder;
    double rate;
    uint8_t interpolation;
    Resampler resampler;
    uint16_t filters;
    OnePole one_pole;
    Biquad biquad;
    FilterMemory filter_memory[2];
    int32_t gains[BUS_COUNT][2];
} Voice;

/* Left and right. */
typedef int64_t SoundFrame[SAMPLES_PER_SOUND_FRAME][2];

/* In parts of UNIT_GAIN. */
int32_t gain_from_float(float gain);

/* Takes the changes out of `config`. */
void voice_configure(Horizon *h, Voice *voice, unsigned channel, VoiceConfig *config,
                     const AdpcmCoefficients *adpcm);
/* Adds what it plays to `mix`. */
void voice_play_frame(Horizon *h, Voice *voice, const int32_t bus_gains[BUS_COUNT], SoundFrame mix);
