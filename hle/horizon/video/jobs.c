/* The queue of jobs: what each depends on, which are dead, and how each is done. */
#include "hle/horizon/video/jobs.h"

#include "core/base/containers.h"
#include "core/tools/heap/devices.h"
#include "hle/horizon/gpu/commands/processor.h"
#include "hle/horizon/video/data_cache.h"
#include "hle/horizon/video/misuse.h"
#include "hle/horizon/video/textures.h"

#include <string.h>

enum {
    /*
     * Past either, all are done. This is for programs that draw over a frame without clearing it.
     */
    MAX_JOBS = 96,
    MAX_JOB_BYTES = 32 << 20,
    /* A multiple of each width of fill. */
    FILL_STRIP = 48,
};

/* Part of the GPU's copy that a job uses. */
typedef struct Operand {
    ByteRange range;
    uint32_t strip; /* bytes for each of the job's strips, or 0 if each may use all of it */
    bool reversed;  /* the first strip is the last in memory */
    bool reads, writes;
} Operand;

typedef struct Job Job;
struct Job {
    void (*run)(Horizon *h, Job *job, uint32_t first, uint32_t end);
    uint32_t first, end; /* the strips that are left to do */
    bool is_whole;       /* they must be done together */
    Operand *operands;   /* the first is written */
    size_t operand_count;
    uint8_t *input; /* a copy of the program's memory, in place of a second operand */
    size_t bytes;   /* that it keeps allocated */
    Pass *pass;
    union {
        struct {
            uint32_t value, width;
        } fill;
        struct {
            Lines from, to;
            uint32_t size;
        } copy;
        Transfer transfer;
        CommandOrigin origin; /* of a pass */
    };
};

typedef struct Jobs {
    Job *list[MAX_JOBS]; /* oldest first */
    size_t count, bytes;
    uint64_t pruned_frame;
    uint64_t recent_pixels[16]; /* of the last pass on each target, by a hash of its address */
} Jobs;

const Renderer *jobs_renderer(const Horizon *h)
{
    return renderer_choose(h->machine->options.engine == ENGINE_PORTABLE);
}

static ByteRange range_of_strips(const Operand *operand, uint32_t first, uint32_t end)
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
    if (job->pass) {
        for (const Texture *texture = job->pass->textures; texture; texture = texture->next)
            texture_release(h, texture->source);
        pass_free(h->arena, job->pass);
    }
    h->jobs->bytes -= job->bytes;
    arena_free(h->arena, job->input);
    arena_free(h->arena, job->operands);
    arena_free(h->arena, job);
}

static void remove_finished(Horizon *h)
{
    Jobs *jobs = h->jobs;
    size_t kept = 0;
    for (size_t i = 0; i < jobs->count; i++) {
        if (jobs->list[i]->first == jobs->list[i]->end)
            free_job(h, jobs->list[i]);
        else
            jobs->list[kept++] = jobs->list[i];
    }
    jobs->count = kept;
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

void jobs_drop_writes(Horizon *h, ByteRange range)
{
    Jobs *jobs = STATE(h, jobs);
    DeadRanges dead;
    dead.ranges[0] = range;
    dead.count = 1;
    for (size_t i = jobs->count; i-- > 0;) {
        Job *job = jobs->list[i];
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
    jobs->pruned_frame = h->frame;
}

static void prune(Horizon *h)
{
    jobs_drop_writes(h, (ByteRange){0});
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

static void run_strips(Horizon *h, Job *job, Strips strips)
{
    job->run(h, job, strips.first, strips.end);
    for (size_t i = 0; i < job->operand_count; i++) {
        if (job->operands[i].writes)
            textures_overwritten(h, range_of_strips(&job->operands[i], strips.first, strips.end));
    }
    if (strips.first == job->first)
        job->first = strips.end;
    else
        job->end = strips.first;
}

void jobs_complete(Horizon *h, ByteRange range, bool will_change)
{
    prune(h);
    Jobs *jobs = h->jobs;
    Strips chosen[MAX_JOBS];
    Need *needs = NULL;
    arrput(needs, ((Need){range, will_change}));
    const size_t count = jobs->count;
    for (size_t i = count; i-- > 0;) {
        const Job *job = jobs->list[i];
        chosen[i] = strips_needed(job, needs);
        for (size_t k = 0; k < job->operand_count && chosen[i].end > 0; k++) {
            const Operand *operand = &job->operands[k];
            Need need = {range_of_strips(operand, chosen[i].first, chosen[i].end), operand->writes};
            arrput(needs, need);
        }
    }
    arrfree(needs);
    for (size_t i = 0; i < count; i++) {
        if (chosen[i].end > 0)
            run_strips(h, jobs->list[i], chosen[i]);
    }
    remove_finished(h);
}

/* Adding jobs. */

static Job *new_job(Horizon *h, void (*run)(Horizon *, Job *, uint32_t, uint32_t), uint32_t strips)
{
    Job *job = ARENA_NEW(h->arena, Job);
    job->run = run;
    job->end = strips;
    return job;
}

static void add_operand(Horizon *h, Job *job, Operand operand)
{
    for (size_t i = 0; i < job->operand_count && job->operands[i].writes; i++)
        job->is_whole |= ranges_overlap(job->operands[i].range, operand.range);
    *ARENA_APPEND(h->arena, job->operands, job->operand_count) = operand;
}

static void check_source(Horizon *h, uint32_t address, uint32_t size)
{
    data_cache_check(h, misuse_origin(h), "a GX command reads its source", address, size);
    heap_note_device_read(h->machine, "the GPU", address, size);
}

/* One that the job also writes to is read in full first. */
static void add_input(Horizon *h, Job *job, Operand operand)
{
    uint32_t size = operand.range.end - operand.range.start;
    operand.reads = true;
    if (pages_gpu_owns(h, operand.range) &&
        !ranges_overlap(operand.range, job->operands[0].range)) {
        add_operand(h, job, operand);
    } else {
        job->input = arena_alloc(h->arena, job->bytes = size);
        pages_read(h, operand.range, job->input);
    }
}

static const uint8_t *input_of(Horizon *h, const Job *job)
{
    return job->input ? job->input : pages_gpu_copy(h, job->operands[1].range.start);
}

static void enqueue(Horizon *h, Job *job)
{
    Jobs *jobs = STATE(h, jobs);
    ByteRange aliased = {0};
    /* What it reads comes first, since it may also overwrite that. */
    for (size_t i = job->operand_count; i-- > 0;) {
        const Operand *operand = &job->operands[i];
        pages_take(h, operand->range, !operand->reads);
        /* What the program wrote there no longer matters. */
        if (operand->writes)
            data_cache_flush(h, operand->range.start, operand->range.end - operand->range.start);
        if (pages_are_aliased(h, operand->range))
            aliased = (ByteRange){VRAM_START, UINT32_MAX};
    }
    jobs->list[jobs->count++] = job;
    jobs->bytes += job->bytes;
    bool is_full = jobs->count == MAX_JOBS || jobs->bytes > MAX_JOB_BYTES;
    if (is_full || jobs->pruned_frame != h->frame)
        prune(h);
    if (is_full && (jobs->count > MAX_JOBS / 2 || jobs->bytes > MAX_JOB_BYTES / 2))
        jobs_complete(h, (ByteRange){0, UINT32_MAX}, true);
    pages_give_back(h, aliased.start, aliased.end - aliased.start, ACCESS_READ);
}

static void run_fill(Horizon *h, Job *job, uint32_t first, uint32_t end)
{
    ByteRange range = range_of_strips(&job->operands[0], first, end);
    jobs_renderer(h)->fill(pages_gpu_copy(h, range.start), range.end - range.start, job->fill.value,
                           job->fill.width);
}

void jobs_add_fill(Horizon *h, ByteRange range, uint32_t value, unsigned width)
{
    Job *job = new_job(h, run_fill, (range.end - range.start + FILL_STRIP - 1) / FILL_STRIP);
    job->fill.value = value;
    job->fill.width = width;
    add_operand(h, job, (Operand){range, FILL_STRIP, .writes = true});
    enqueue(h, job);
}

static void run_copy(Horizon *h, Job *job, uint32_t first, uint32_t end)
{
    (void)first, (void)end;
    const Lines *from = &job->copy.from, *to = &job->copy.to;
    const uint8_t *source = input_of(h, job);
    uint8_t *target = pages_gpu_copy(h, to->address);
    for (uint32_t done = 0, step; done < job->copy.size; done += step) {
        step = min_u64(job->copy.size - done,
                       min_u64(from->length - done % from->length, to->length - done % to->length));
        memmove(target + done + done / to->length * to->gap,
                source + done + done / from->length * from->gap, step);
    }
}

void jobs_add_copy(Horizon *h, const Lines *from, const Lines *to, uint32_t size)
{
    Job *job = new_job(h, run_copy, 1);
    job->copy.from = *from;
    job->copy.to = *to;
    job->copy.size = size;
    for (uint32_t done = 0; done < size; done += from->length)
        check_source(h, from->address + done + done / from->length * from->gap,
                     min_u64(from->length, size - done));
    uint32_t span = lines_span(to, size);
    add_operand(h, job,
                (Operand){byte_range(to->address, span), .reads = span > size, .writes = true});
    add_input(h, job, (Operand){.range = byte_range(from->address, lines_span(from, size))});
    enqueue(h, job);
}

static void run_transfer(Horizon *h, Job *job, uint32_t first, uint32_t end)
{
    jobs_renderer(h)->transfer(&job->transfer, input_of(h, job),
                               pages_gpu_copy(h, job->operands[0].range.start), first * TILE_SIZE,
                               end * TILE_SIZE);
}

static uint32_t strip_size(uint32_t width, unsigned pixel_bytes)
{
    return TILE_SIZE * width * pixel_bytes;
}

void jobs_add_transfer(Horizon *h, const Transfer *transfer, ByteRange from, uint32_t to)
{
    uint32_t strips = transfer->to.height / TILE_SIZE;
    uint32_t out = strip_size(transfer->to.width, pixel_size(transfer->to.format));
    uint32_t in = strip_size(transfer->from.width, pixel_size(transfer->from.format))
                  << transfer->halves_y;
    Job *job = new_job(h, run_transfer, strips);
    job->transfer = *transfer;
    check_source(h, from.start, from.end - from.start);
    add_operand(h, job, (Operand){byte_range(to, out * strips), out, .writes = true});
    add_input(h, job,
              (Operand){from, in * strips == from.end - from.start ? in : 0,
                        .reversed = transfer->flips});
    enqueue(h, job);
}

static void run_pass(Horizon *h, Job *job, uint32_t first, uint32_t end)
{
    const Pass *pass = job->pass;
    for (Texture *texture = pass->textures; texture; texture = texture->next)
        texture->texels = texture_texels_now(h, texture->source);
    Band band = {.pass = pass,
                 .colour_buffer = pages_gpu_copy(h, job->operands[0].range.start),
                 .depth_buffer =
                     pass->uses_depth ? pages_gpu_copy(h, job->operands[1].range.start) : NULL,
                 .top = first * TILE_SIZE,
                 .bottom = end * TILE_SIZE};
    uint64_t *pixels = &h->jobs->recent_pixels[pass->target.colour_address * 0x9e3779b1U >> 28];
    renderer_draw_in_parallel(jobs_renderer(h), &band, *pixels);
    *pixels = band.pixels;
    if (band.diagnostic.mistake)
        misuse_report_from(h, &job->origin, &band.diagnostic);
}

static void add_buffer(Horizon *h, Job *job, uint32_t physical, unsigned pixel_bytes)
{
    uint32_t strip = strip_size(job->pass->target.width, pixel_bytes);
    add_operand(h, job,
                (Operand){byte_range(virtual_address(physical), strip * job->end), strip,
                          .reads = true, .writes = true});
}

void jobs_add_pass(Horizon *h, Pass *pass)
{
    const RenderTarget *target = &pass->target;
    Job *job = new_job(h, run_pass, target->height / TILE_SIZE);
    job->pass = pass;
    job->bytes = pass->bytes;
    job->origin = *misuse_origin(h);
    add_buffer(h, job, target->colour_address, pixel_size(target->format));
    if (pass->uses_depth)
        add_buffer(h, job, target->depth_address, target->depth_size);
    for (const Texture *texture = pass->textures; texture; texture = texture->next) {
        if (texture_is_gpu_owned(texture->source))
            add_operand(h, job, (Operand){texture_range(texture->source), .reads = true});
        else
            job->bytes += texture_take_new_bytes(texture->source);
    }
    enqueue(h, job);
}
