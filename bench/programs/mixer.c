/* What homebrew does without the DSP: resampling and mixing voices in fixed point. */
// rom: armel armhf arm64 native 3ds
// rom armv6k: armel -march=armv6k -mfpu=vfp -mfloat-abi=softfp
#include "bench.h"

enum {
    VOICES = 24,
    SAMPLES = 4096,
    BLOCK = 160,
    BLOCKS = 32000
};

typedef struct {
    uint32_t position, step; /* 16.16 */
    int volume;
} Voice;

static int16_t wave[SAMPLES + 1];

static void add_voice(int32_t *mix, Voice *voice)
{
    for (int i = 0; i < BLOCK; i++, voice->position += voice->step) {
        const int16_t *sample = &wave[(voice->position >> 16) % SAMPLES];
        int fraction = (voice->position & 0xffff) >> 2;
        mix[i] += (sample[0] + ((sample[1] - sample[0]) * fraction >> 14)) * voice->volume >> 8;
    }
}

int main(void)
{
    Voice voices[VOICES];
    for (int i = 0; i < SAMPLES; i++)
        wave[i] = (int16_t)next_random();
    for (int i = 0; i < VOICES; i++)
        voices[i] = (Voice){.step = next_random() % 0x30000, .volume = 40 + i};

    uint32_t checksum = 0;
    for (int block = 0; block < BLOCKS; block++) {
        int32_t mix[BLOCK] = {0};
        for (int i = 0; i < VOICES; i++)
            add_voice(mix, &voices[i]);
        for (int i = 0; i < BLOCK; i++) {
            int32_t level = mix[i] > INT16_MAX ? INT16_MAX : mix[i];
            checksum = fold(checksum, level < INT16_MIN ? INT16_MIN : level);
        }
    }
    return finish(checksum);
}
