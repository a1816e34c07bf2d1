/* One of the sound processor's voices. It goes through its buffers in time, and makes no sound. */
#pragma once

#include "core/base/base.h"

enum {
    VOICE_COUNT = 24,
    SAMPLES_PER_SOUND_FRAME = 160,
    VOICE_QUEUE_SLOTS = 4
};

/* The processor's words are 16 bits, and it puts the high one of a pair first. */
typedef struct DspNumber {
    uint16_t high, low;
} DspNumber;

/* What the program writes for each frame. */
typedef struct VoiceConfig {
    uint32_t changes;
    float gains[12];
    float rate;
    uint16_t filters[9];
    uint16_t new_slots;
    struct {
        DspNumber address, length;
        uint16_t adpcm[3];
        uint8_t has_adpcm, looping;
        uint16_t id, unused;
    } slots[VOICE_QUEUE_SLOTS];
    uint32_t unused;
    uint8_t enabled, unused_too;
    uint16_t generation;
    DspNumber start, loop_start;
    DspNumber address, length; /* of the buffer that starts a queue */
    uint16_t format, adpcm[3], flags, id;
} VoiceConfig;

/* What it reads back. */
typedef struct VoiceStatus {
    uint8_t enabled, buffer_changed;
    uint16_t generation;
    DspNumber position;
    uint16_t buffer, last_buffer;
} VoiceStatus;

typedef struct SoundBuffer {
    uint32_t length; /* in samples */
    uint16_t id;
    bool looping;
} SoundBuffer;

/* Starts zeroed. */
typedef struct Voice {
    VoiceStatus status;
    double rate, position;
    SoundBuffer queue[2 * VOICE_QUEUE_SLOTS];
    unsigned queued, next_slot;
} Voice;

/* Takes the changes out of `config`. */
void voice_configure(Voice *voice, VoiceConfig *config);
void voice_play_frame(Voice *voice);
