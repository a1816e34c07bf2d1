/* Moves a voice through its queue of buffers. */
#include "hle/horizon/services/dsp_voice.h"

#include <string.h>

_Static_assert(sizeof(VoiceConfig) == 192 && sizeof(VoiceStatus) == 12, "as in libctru");

enum {
    CHANGED_QUEUE_START = 1 << 4,
    CHANGED_ENABLED = 1 << 16,
    CHANGED_RATE = 1 << 18,
    CHANGED_SLOTS = 1 << 19,
    CHANGED_GENERATION = 1 << 28,
    CHANGED_EVERYTHING = 1 << 29,
    CHANGED_FIRST_BUFFER = 1 << 30,
    FIRST_BUFFER_LOOPS = 1 << 1,
    MAX_RATE = 1000,
};

static void enqueue(Voice *voice, DspNumber length, uint16_t id, bool looping)
{
    if (voice->queued < COUNT_OF(voice->queue))
        voice->queue[voice->queued++] =
            (SoundBuffer){(uint32_t)length.high << 16 | length.low, id, looping};
}

void voice_configure(Voice *voice, VoiceConfig *config)
{
    uint32_t changes = config->changes;
    if (changes & CHANGED_EVERYTHING)
        *voice = (Voice){.rate = 1, .status.generation = voice->status.generation};
    if (changes & CHANGED_QUEUE_START) {
        voice->queued = voice->next_slot = 0;
        voice->position = 0;
    }
    if (changes & CHANGED_ENABLED)
        voice->status.enabled = config->enabled != 0;
    if (changes & CHANGED_RATE)
        voice->rate = config->rate > 0 && config->rate < MAX_RATE ? config->rate : 1;
    if (changes & CHANGED_GENERATION)
        voice->status.generation = config->generation;
    if (changes & CHANGED_FIRST_BUFFER)
        enqueue(voice, config->length, config->id, config->flags & FIRST_BUFFER_LOOPS);
    for (unsigned i = 0, first = voice->next_slot; i < VOICE_QUEUE_SLOTS; i++) {
        unsigned slot = (first + i) % VOICE_QUEUE_SLOTS;
        if (changes & CHANGED_SLOTS && config->new_slots >> slot & 1) {
            enqueue(voice, config->slots[slot].length, config->slots[slot].id,
                    config->slots[slot].looping);
            voice->next_slot = slot + 1;
        }
    }
    config->changes = config->new_slots = 0;
}

void voice_play_frame(Voice *voice)
{
    VoiceStatus *status = &voice->status;
    if (!status->enabled)
        return;
    voice->position += SAMPLES_PER_SOUND_FRAME * voice->rate;
    while (voice->queued > 0 && voice->position >= voice->queue[0].length) {
        SoundBuffer ended = voice->queue[0];
        if (ended.looping && ended.length > 0) {
            uint64_t laps = (uint64_t)voice->position / ended.length;
            voice->position -= (double)(laps * ended.length);
            break;
        }
        voice->position -= ended.length;
        status->last_buffer = ended.id;
        status->buffer_changed = true;
        memmove(voice->queue, voice->queue + 1, --voice->queued * sizeof *voice->queue);
    }
    if (voice->queued == 0) {
        voice->position = 0;
        status->enabled = false;
    }
    uint16_t buffer = voice->queued > 0 ? voice->queue[0].id : 0;
    uint32_t position = (uint32_t)voice->position;
    status->buffer_changed |= buffer != status->buffer;
    status->buffer = buffer;
    status->position = (DspNumber){position >> 16, position & 0xffff};
}
