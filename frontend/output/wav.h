/* The file of --audio: 16-bit stereo PCM, which grows as the run goes. */
#pragma once

#include "frontend/output/file.h"

typedef struct WavWriter {
    OutputFile *output; /* NULL until it is open */
    uint32_t rate;
    uint64_t size; /* of the samples so far */
    int error;     /* the first */
} WavWriter;

bool wav_open(WavWriter *writer, OutputFile *output, uint32_t rate, Failure *failure);

/* `samples` has `count` pairs of left and right. These two do nothing unless it is open. */
void wav_write(WavWriter *writer, const int16_t *samples, size_t count);
bool wav_close(WavWriter *writer, Failure *failure);
