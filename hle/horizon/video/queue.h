/*
 * Work that the GPU has been given and has not done, because nothing has needed the result.
 *
 * A job is dropped once later ones overwrite all that it would write, which is the fate of nearly
 * every frame of a headless run. Otherwise it is done when its result is wanted, or only those
 * strips of it that are. The bytes are always those of doing every job at once and in order.
 */
#pragma once

#include "hle/horizon/video/pages.h"

/* Part of the GPU's copy that a job uses. */
typedef struct Operand {
    ByteRange range;
    uint32_t strip; /* bytes for each of the job's strips, or 0 if each may use all of it */
    bool reversed;  /* the first strip is the last in memory */
    bool reads, writes;
} Operand;

/* The first member of a block in the arena, which has what its kind of job needs. */
typedef struct Job Job;
struct Job {
    void (*run)(Horizon *h, Job *job, uint32_t first, uint32_t end);
    void (*release)(Horizon *h, Job *job); /* or NULL */
    uint32_t first, end;                   /* the strips that are left to do */
    bool is_whole;                         /* they must be done together */
    unsigned previews;                     /* that it has been run for */
    Operand *operands;                     /* the first is written */
    size_t operand_count;
    uint8_t *input; /* a copy of the program's memory, in place of a second operand */
    size_t bytes;   /* that it keeps allocated */
};

ByteRange range_of_strips(const Operand *operand, uint32_t first, uint32_t end);

/* Takes the job over. The GPU's copy has all of its operands. */
void queue_add(Horizon *h, Job *job);
/* Whether any job reads or writes part of the range. */
bool queue_uses(Horizon *h, ByteRange range);
/* Does all that writes to the range. If it `will_change`, also all that reads it. */
void queue_complete(Horizon *h, ByteRange range, bool will_change);
/* Gives the bytes that the range would have after that, but may leave its jobs in the queue. */
void queue_preview(Horizon *h, ByteRange range, uint8_t *out);
/* Nothing will read this range again. */
void queue_drop_writes(Horizon *h, ByteRange range);
