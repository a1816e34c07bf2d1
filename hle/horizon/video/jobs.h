/* Turns the GPU's work into jobs, which wait in the queue until their results are wanted. */
#pragma once

#include "hle/horizon/gpu/render/renderer.h"
#include "hle/horizon/video/pages.h"

/* Bytes in lines, with gaps between that are left alone. */
typedef struct Lines {
    uint32_t address, length, gap;
} Lines;

static inline uint64_t lines_span(const Lines *lines, uint32_t size)
{
    return size + (uint64_t)lines->gap * ((size - 1) / lines->length);
}

const Renderer *jobs_renderer(const Horizon *h);

/* No range is empty, and the GPU reaches all that these write. They read any mapped memory. */
void jobs_add_fill(Horizon *h, ByteRange range, uint32_t value, unsigned width);
void jobs_add_copy(Horizon *h, const Lines *from, const Lines *to, uint32_t size);
void jobs_add_transfer(Horizon *h, const Transfer *transfer, ByteRange from, uint32_t to);
/* Takes the pass over. */
void jobs_add_pass(Horizon *h, Pass *pass);
/* Brings the program's bytes into the GPU's copy, after the jobs that still use the old ones. */
void jobs_add_take(Horizon *h, ByteRange range);
