/*
 * Who has the true contents of linear memory and VRAM: the program, or the GPU.
 *
 * What the GPU writes stays in a copy of its own, and the program's pages are made inaccessible
 * until it touches them. So pictures cost nothing until something looks, and a recording holds only
 * the pixels that the program read. Pages of textures are made read-only, to notice changes.
 * Which pages are protected never depends on whether we look, and so neither does the run.
 */
#pragma once

#include "hle/horizon/horizon.h"

typedef struct ByteRange {
    uint32_t start, end;
} ByteRange;

static inline ByteRange byte_range(uint32_t start, uint32_t size)
{
    return (ByteRange){start, start + size};
}

static inline bool ranges_overlap(ByteRange a, ByteRange b)
{
    return a.start < b.end && b.start < a.end;
}

static inline bool range_contains(ByteRange outer, ByteRange inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

/* Each gives 0 for an address that the GPU has no way to name. */
uint32_t physical_address(uint32_t address);
bool gpu_reaches(Horizon *h, uint32_t address, uint64_t size);

/* Copies what is there now, whoever has it, and changes no page's owner. */
void pages_read(Horizon *h, ByteRange range, void *out);
/* The same with no copying, if all of it is in one of the GPU's buffers; or else NULL. */
const uint8_t *pages_read_in_place(Horizon *h, ByteRange range);
bool pages_differ(Horizon *h, ByteRange range, const uint8_t *bytes);
/* Lets the program have a range back, for an access that it is about to make. False if it had. */
bool pages_give_back(Horizon *h, uint32_t address, uint64_t size, Access access);
/* The same for memory that is about to be unmapped, so that its contents do not matter. */
void pages_discard(Horizon *h, uint32_t address, uint64_t size);
/* Whether the fault came from one of our protections, which is then lifted. */
bool pages_claim_fault(Horizon *h, const Fault *fault);

/* The rest take ranges that the GPU reaches. */

/* Whether the GPU's copy of any of it may differ from the program's. */
bool pages_gpu_owns(Horizon *h, ByteRange range);
/* Moves a range into the GPU's copy. The contents of one that it `overwrites` are left behind. */
void pages_take(Horizon *h, ByteRange range, bool overwrites);
/* Where the GPU's copy of a taken range is, until the next is taken. */
uint8_t *pages_gpu_copy(Horizon *h, uint32_t address);
/* Whether the program can also reach any of it at another address, where we would not notice. */
bool pages_are_aliased(Horizon *h, ByteRange range);

/* Starts to watch whole pages for writes. */
void pages_watch(Horizon *h, ByteRange range);
/* A number that grows whenever pages are watched or taken. */
uint64_t pages_clock(Horizon *h);
/* Whether all of the range's pages have been watched, or else taken, ever since then. */
bool pages_kept_since(Horizon *h, ByteRange range, uint64_t clock, bool taken);
