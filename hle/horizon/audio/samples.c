/* The four encodings of the two sound devices, and linear interpolation. */
#include "hle/horizon/audio/samples.h"

enum {
    DSP_BLOCK_SIZE = 8,
    DSP_BLOCK_SAMPLES = 14,
    DSP_FRACTION_BITS = 11,
};

static uint8_t byte_at(Horizon *h, Decoder *decoder, uint32_t address)
{
    uint32_t piece = (uint32_t)align_down(address, sizeof decoder->piece);
    if (piece != decoder->piece_address || !piece) {
        device_read(h, virtual_address(piece), decoder->piece, sizeof decoder->piece);
        decoder->piece_address = piece;
    }
    return decoder->piece[address - piece];
}

static int16_t pcm_sample(Horizon *h, Decoder *decoder, uint32_t address, uint32_t index)
{
    if (decoder->encoding == ENCODING_PCM8)
        return (int16_t)(byte_at(h, decoder, address + index) << 8);
    uint8_t low = byte_at(h, decoder, address + 2 * index);
    return (int16_t)(low | byte_at(h, decoder, address + 2 * index + 1) << 8);
}

/* A block's header picks a scale, and the pair of coefficients that predicts each sample. */
static int16_t dsp_adpcm_sample(Horizon *h, Decoder *decoder, uint32_t address, uint32_t index)
{
    uint32_t block = address + index / DSP_BLOCK_SAMPLES * DSP_BLOCK_SIZE;
    uint32_t place = index % DSP_BLOCK_SAMPLES;
    uint8_t header = byte_at(h, decoder, block);
    uint8_t byte = byte_at(h, decoder, block + 1 + place / 2);
    int64_t error = ((place % 2 ? byte & 0xf : byte >> 4) ^ 8) - 8;
    const int16_t *weights = decoder->coefficients[header >> 4 & 7];
    AdpcmState *state = &decoder->adpcm;
    int64_t sum = error * (1 << ((header & 0xf) + DSP_FRACTION_BITS)) +
                  (1 << (DSP_FRACTION_BITS - 1)) + (int64_t)weights[0] * state->last +
                  (int64_t)weights[1] * state->before_last;
    state->before_last = state->last;
    return state->last = clamp_sample(sum >> DSP_FRACTION_BITS);
}

/* The two tables are those of the IMA's standard. */
static int16_t ima_adpcm_sample(Horizon *h, Decoder *decoder, uint32_t address, uint32_t index)
{
    static const int16_t steps[] = {
        7,     8,     9,     10,    11,    12,    13,    14,    16,    17,    19,   21,    23,
        25,    28,    31,    34,    37,    41,    45,    50,    55,    60,    66,   73,    80,
        88,    97,    107,   118,   130,   143,   157,   173,   190,   209,   230,  253,   279,
        307,   337,   371,   408,   449,   494,   544,   598,   658,   724,   796,  876,   963,
        1060,  1166,  1282,  1411,  1552,  1707,  1878,  2066,  2272,  2499,  2749, 3024,  3327,
        3660,  4026,  4428,  4871,  5358,  5894,  6484,  7132,  7845,  8630,  9493, 10442, 11487,
        12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086, 29794, 32767};
    static const int index_changes[] = {-1, -1, -1, -1, 2, 4, 6, 8};
    const int last_index = COUNT_OF(steps) - 1;
    AdpcmState *state = &decoder->adpcm;
    unsigned code = byte_at(h, decoder, address + index / 2) >> (index % 2 * 4) & 0xf;
    int step_index = state->step_index < last_index ? state->step_index : last_index;
    int step = steps[step_index];
    int change =
        step / 8 + (code & 1 ? step / 4 : 0) + (code & 2 ? step / 2 : 0) + (code & 4 ? step : 0);
    step_index += index_changes[code & 7];
    state->step_index = (uint8_t)(step_index < 0 ? 0 : step_index);
    return state->last = clamp_sample(state->last + (code & 8 ? -change : change));
}

StereoSample decoder_sample(Horizon *h, Decoder *decoder, uint32_t address, uint32_t index)
{
    int16_t mono;
    if (decoder->encoding == ENCODING_DSP_ADPCM) {
        mono = dsp_adpcm_sample(h, decoder, address, index);
    } else if (decoder->encoding == ENCODING_IMA_ADPCM) {
        mono = ima_adpcm_sample(h, decoder, address, index);
    } else if (decoder->stereo) {
        int16_t left = pcm_sample(h, decoder, address, 2 * index);
        return (StereoSample){left, pcm_sample(h, decoder, address, 2 * index + 1)};
    } else {
        mono = pcm_sample(h, decoder, address, index);
    }
    return (StereoSample){mono, mono};
}

StereoSample resampler_pull(Resampler *resampler, double rate, bool interpolate)
{
    /* In whole numbers, so that every host gives the same samples. */
    const int32_t one = 1 << 14;
    int32_t part = interpolate ? (int32_t)(resampler->phase * one) : 0;
    StereoSample a = resampler->previous, b = resampler->next;
    resampler->phase += rate;
    return (StereoSample){(int16_t)(a.left + (b.left - a.left) * part / one),
                          (int16_t)(a.right + (b.right - a.right) * part / one)};
}
