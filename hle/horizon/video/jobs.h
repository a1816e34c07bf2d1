/*
 * Work that the GPU has been given and has not done, because nothing has needed the result.
 *
 * A job is dropped once later ones overwrite all that it would write, which is the fate of nearly
 * every frame of a headless run. Otherwise it is done when its result is wanted, or only those
 * strips of it that are. The bytes are always those of doing every job at once and in order.
 */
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

/* Does all that writes to the range. If it `will_change`, also all that reads it. */
void jobs_complete(Horizon *h, ByteRange range, bool will_change);
/* Nothing will read this range again. */
void jobs_drop_writes(Horizon *h, ByteRange range);
