/* The queue of jobs: what each depends on, and which are dead. */
#include "hle/horizon/video/queue.h"

#include "core/base/containers.h"
#include "hle/horizon/video/textures.h"

#include <string.h>

enum {
    /*
     * Past either, all are done. This is for programs that draw over a frame without clearing it.
     */
    MAX_JOBS = 96,
    MAX_JOB_BYTES = 32 << 20,
    /* A preview's work is thrown away, so past either of these it is better done for good. */
    MAX_PREVIEWS = 2,
    MAX_PREVIEW_BYTES = 4 << 20,
};

typedef struct JobQueue {
    Job *list[MAX_JOBS]; /* oldest first */
    size_t count, bytes;
    uint64_t pruned_frame;
} JobQueue;

ByteRange range_of_strips(const Operand *operand, uint32_t first, uint32_t end)
{
    ByteRange all = operand->range;
    uint32_t low = first * operand->strip;
    uint32_t high = min_u64(end * operand->strip, all.end - all.start);
    if (operand->strip == 0)
        return all;
    return operand->reversed ? (ByteRange){all.end - high, all.end - low}
                             : (ByteRange){all.start + low, all.start + high};
}

static void free_job(Horizon *h, Job *job)
{
    if (job->release)
        job->release(h, job);
    h->job_queue->bytes -= job->bytes;
    arena_free(h->arena, job->input);
    arena_free(h->arena, job->operands);
    arena_free(h->arena, job);
}

static void remove_finished(Horizon *h)
{
    JobQueue *queue = h->job_queue;
    size_t kept = 0;
    for (size_t i = 0; i < queue->count; i++) {
        if (queue->list[i]->first == queue->list[i]->end)
            free_job(h, queue->list[i]);
        else
            queue->list[kept++] = queue->list[i];
    }
    queue->count = kept;
}

/* Dropping jobs. */

typedef struct DeadRanges {
    ByteRange ranges[MAX_JOBS + 1]; /* each is overwritten before it is next read */
    size_t count;
} DeadRanges;

static bool is_dead(const DeadRanges *dead, ByteRange range)
{
    for (size_t i = 0; i < dead->count; i++) {
        if (range_contains(dead->ranges[i], range))
            return true;
    }
    return false;
}

static void note_live_job(DeadRanges *dead, const Job *job)
{
    for (const Operand *operand = job->operands; operand < job->operands + job->operand_count;
         operand++) {
        ByteRange range = range_of_strips(operand, job->first, job->end);
        if (!operand->reads)
            dead->ranges[dead->count++] = range;
        for (size_t i = dead->count; operand->reads && i-- > 0;) {
            if (ranges_overlap(dead->ranges[i], range))
                dead->ranges[i] = dead->ranges[--dead->count];
        }
    }
}

void queue_drop_writes(Horizon *h, ByteRange range)
{
    JobQueue *queue = STATE(h, job_queue);
    DeadRanges dead;
    dead.ranges[0] = range;
    dead.count = 1;
    for (size_t i = queue->count; i-- > 0;) {
        Job *job = queue->list[i];
        bool is_live = false;
        for (size_t k = 0; k < job->operand_count && !is_live; k++)
            is_live = job->operands[k].writes &&
                      !is_dead(&dead, range_of_strips(&job->operands[k], job->first, job->end));
        if (is_live)
            note_live_job(&dead, job);
        else
            job->end = job->first;
    }
    remove_finished(h);
    queue->pruned_frame = h->frame;
}

static void prune(Horizon *h)
{
    queue_drop_writes(h, (ByteRange){0});
}

/* Doing jobs. */

typedef struct Need {
    ByteRange range;
    bool will_change;
} Need;

typedef struct Strips {
    uint32_t first, end;
} Strips;

/* What is left of a job stays in one piece, so the result reaches one of its ends. */
static Strips strips_needed(const Job *job, const Need *needs)
{
    Strips strips = {job->end, job->first};
    for (const Operand *operand = job->operands; operand < job->operands + job->operand_count;
         operand++) {
        const ByteRange all = operand->range;
        const ByteRange left = range_of_strips(operand, job->first, job->end);
        for (const Need *need = needs; need < needs + arrlenu(needs); need++) {
            if (!(operand->writes || need->will_change) || !ranges_overlap(left, need->range))
                continue;
            if (operand->strip == 0 || job->is_whole)
                return (Strips){job->first, job->end};
            uint32_t start = max_u64(left.start, need->range.start);
            uint32_t last = min_u64(left.end, need->range.end) - 1;
            uint32_t low = operand->reversed ? all.end - 1 - last : start - all.start;
            uint32_t high = operand->reversed ? all.end - 1 - start : last - all.start;
            strips.first = min_u64(strips.first, low / operand->strip);
            strips.end = max_u64(strips.end, high / operand->strip + 1);
        }
    }
    if (strips.first >= strips.end)
        return (Strips){0};
    if (strips.first - job->first < job->end - strips.end)
        return (Strips){job->first, strips.end};
    return (Strips){strips.first, job->end};
}

/* For the jobs before this one. What it writes must wait for their reads, unless it is undone. */
static Need *add_needs(Need *needs, const Job *job, Strips strips, bool is_undone)
{
    for (const Operand *operand = job->operands; operand < job->operands + job->operand_count;
         operand++) {
        const ByteRange range = range_of_strips(operand, strips.first, strips.end);
        for (size_t i = arrlenu(needs); is_undone && !operand->reads && i-- > 0;) {
            if (range_contains(range, needs[i].range))
                arrdelswap(needs, i);
        }
        if (operand->reads || !is_undone)
            arrput(needs, ((Need){range, operand->writes && !is_undone}));
    }
    return needs;
}

/* Fills in the strips of each job that `need` depends on, and returns the number of jobs. */
static size_t choose_strips(Horizon *h, Need need, bool is_undone, Strips chosen[MAX_JOBS])
{
    prune(h);
    const JobQueue *queue = h->job_queue;
    const size_t count = queue->count;
    Need *needs = NULL;
    arrput(needs, need);
    for (size_t i = count; i-- > 0;) {
        chosen[i] = strips_needed(queue->list[i], needs);
        if (chosen[i].end > 0)
            needs = add_needs(needs, queue->list[i], chosen[i], is_undone);
    }
    arrfree(needs);
    return count;
}

static void run_strips(Horizon *h, Job *job, Strips strips)
{
    job->run(h, job, strips.first, strips.end);
    for (size_t i = 0; i < job->operand_count; i++) {
        if (job->operands[i].writes)
            textures_overwritten(h, range_of_strips(&job->operands[i], strips.first, strips.end));
    }
}

void queue_complete(Horizon *h, ByteRange range, bool will_change)
{
    Strips chosen[MAX_JOBS];
    const size_t count = choose_strips(h, (Need){range, will_change}, false, chosen);
    for (size_t i = 0; i < count; i++) {
        Job *job = h->job_queue->list[i];
        if (chosen[i].end == 0)
            continue;
        run_strips(h, job, chosen[i]);
        if (chosen[i].first == job->first)
            job->first = chosen[i].end;
        else
            job->end = chosen[i].first;
    }
    remove_finished(h);
}

/* Copies what these ranges have to `saved`, one after another, or else back from there. */
static void copy_ranges(Horizon *h, const ByteRange *ranges, uint8_t *saved, bool restores)
{
    for (const ByteRange *range = ranges; range < ranges + arrlenu(ranges); range++) {
        uint8_t *copy = pages_gpu_copy(h, range->start);
        memcpy(restores ? copy : saved, restores ? saved : copy, range->end - range->start);
        saved += range->end - range->start;
        if (restores)
            textures_overwritten(h, *range);
    }
}

/*
 * To do a strip for good, the frames before it must first read what it overwrites. Undoing it
 * afterwards lets them wait, and they are most likely dropped.
 */
void queue_preview(Horizon *h, ByteRange range, uint8_t *out)
{
    Strips chosen[MAX_JOBS];
    size_t count = choose_strips(h, (Need){range, false}, true, chosen), size = 0;
    Job **jobs = h->job_queue->list;
    ByteRange *written = NULL;
    bool is_worthwhile = true;
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0;
             chosen[i].end > 0 && k < jobs[i]->operand_count && jobs[i]->operands[k].writes; k++) {
            arrput(written, range_of_strips(&jobs[i]->operands[k], chosen[i].first, chosen[i].end));
            size += arrlast(written).end - arrlast(written).start;
        }
        is_worthwhile &= chosen[i].end == 0 || jobs[i]->previews++ < MAX_PREVIEWS;
    }
    if (!is_worthwhile || size > MAX_PREVIEW_BYTES) {
        queue_complete(h, range, false);
        arrfree(written);
        count = size = 0;
    }
    uint8_t *saved = arena_reserve(h->arena, size);
    copy_ranges(h, written, saved, false);
    for (size_t i = 0; i < count; i++) {
        if (chosen[i].end > 0)
            run_strips(h, jobs[i], chosen[i]);
    }
    memcpy(out, pages_gpu_copy(h, range.start), range.end - range.start);
    copy_ranges(h, written, saved, true);
    arena_free(h->arena, saved);
    arrfree(written);
}

bool queue_uses(Horizon *h, ByteRange range)
{
    const JobQueue *queue = STATE(h, job_queue);
    for (Job *const *job = queue->list; job < queue->list + queue->count; job++) {
        for (size_t k = 0; k < (*job)->operand_count; k++) {
            if (ranges_overlap(range_of_strips(&(*job)->operands[k], (*job)->first, (*job)->end),
                               range))
                return true;
        }
    }
    return false;
}

void queue_add(Horizon *h, Job *job)
{
    JobQueue *queue = STATE(h, job_queue);
    queue->list[queue->count++] = job;
    queue->bytes += job->bytes;
    bool is_full = queue->count == MAX_JOBS || queue->bytes > MAX_JOB_BYTES;
    if (is_full || queue->pruned_frame != h->frame)
        prune(h);
    if (is_full && (queue->count > MAX_JOBS / 2 || queue->bytes > MAX_JOB_BYTES / 2))
        queue_complete(h, (ByteRange){0, UINT32_MAX}, true);
}
