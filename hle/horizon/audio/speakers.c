/* A ring of the samples that are being summed. */
#include "hle/horizon/audio/speakers.h"

enum {
    /* Several frames. */
    RING_SAMPLES = 2048
};

typedef struct Speakers {
    uint64_t flushed; /* the number of the first sample that the ring holds */
    int32_t sums[RING_SAMPLES][2];
} Speakers;

void speakers_add(Horizon *h, uint64_t number, int32_t left, int32_t right)
{
    if (!speakers_are_heard(h) || number - STATE(h, speakers)->flushed >= RING_SAMPLES)
        return;
    h->speakers->sums[number % RING_SAMPLES][0] += left;
    h->speakers->sums[number % RING_SAMPLES][1] += right;
}

void speakers_flush(Horizon *h)
{
    if (!speakers_are_heard(h))
        return;
    Speakers *speakers = STATE(h, speakers);
    const HorizonFrontend *frontend = &h->options->frontend;
    int16_t samples[RING_SAMPLES][2];
    size_t count = min_u64(speakers_now(h) - speakers->flushed, RING_SAMPLES);
    for (size_t i = 0; i < count; i++) {
        int32_t *sums = speakers->sums[speakers->flushed++ % RING_SAMPLES];
        for (size_t side = 0; side < 2; side++) {
            samples[i][side] = clamp_sample(sums[side]);
            sums[side] = 0;
        }
    }
    frontend->play_sound(frontend->context, &samples[0][0], count);
}
