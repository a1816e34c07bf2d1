/* Decodes the samples of a buffer in the program's memory, and changes their rate. */
#pragma once

#include "hle/horizon/horizon.h"

typedef enum Encoding {
    ENCODING_PCM8,
    ENCODING_PCM16,
    ENCODING_DSP_ADPCM, /* Nintendo's, in blocks of a header byte and 14 samples */
    ENCODING_IMA_ADPCM,
} Encoding;

typedef struct StereoSample {
    int16_t left, right;
} StereoSample;

typedef struct AdpcmState {
    int16_t last, before_last;
    uint8_t step_index; /* IMA only */
} AdpcmState;

typedef struct Decoder {
    Encoding encoding;
    bool stereo;
    AdpcmState adpcm;
    int16_t coefficients[8][2]; /* for the DSP's ADPCM */

    /* Memory is read a piece at a time. */
    uint32_t piece_address; /* physical; 0 for none */
    uint8_t piece[256];
} Decoder;

/* Sample number `index` of the buffer at a physical address. ADPCM must be decoded in order. */
StereoSample decoder_sample(Horizon *h, Decoder *decoder, uint32_t address, uint32_t index);

/* Call whenever the program has run, as it may have written to the buffer. */
static inline void decoder_refresh(Decoder *decoder)
{
    decoder->piece_address = 0;
}

/* Starts zeroed. */
typedef struct Resampler {
    double phase; /* how far the output is past `previous`, in input samples */
    StereoSample previous, next;
} Resampler;

/* While this is true, give it another input sample. */
static inline bool resampler_wants_input(const Resampler *resampler)
{
    return resampler->phase >= 1;
}

static inline void resampler_push(Resampler *resampler, StereoSample sample)
{
    resampler->previous = resampler->next;
    resampler->next = sample;
    resampler->phase -= 1;
}

/* `rate` is input samples for each one of output. */
StereoSample resampler_pull(Resampler *resampler, double rate, bool interpolate);

static inline int16_t clamp_sample(int64_t value)
{
    return (int16_t)(value < INT16_MIN ? INT16_MIN : value > INT16_MAX ? INT16_MAX : value);
}
