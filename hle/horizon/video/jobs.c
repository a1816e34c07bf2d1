/* Each kind of job: what it reads and writes, and how it is done. */
#include "hle/horizon/video/jobs.h"

#include "core/tools/heap/devices.h"
#include "hle/horizon/gpu/commands/pool.h"
#include "hle/horizon/video/data_cache.h"
#include "hle/horizon/video/misuse.h"
#include "hle/horizon/video/queue.h"
#include "hle/horizon/video/textures.h"

#include <string.h>

enum {
    /* A multiple of each width of fill. */
    FILL_STRIP = 48,
};

typedef struct FillJob {
    Job job;
    uint32_t value, width;
} FillJob;

typedef struct CopyJob {
    Job job;
    Lines from, to;
    uint32_t size;
} CopyJob;

typedef struct TransferJob {
    Job job;
    Transfer transfer;
} TransferJob;

typedef struct PassJob {
    Job job;
    Pass *pass;
    CommandOrigin origin;
} PassJob;

typedef struct Jobs {
    uint64_t recent_pixels[16]; /* of the last pass on each target, by a hash of its address */
} Jobs;

const Renderer *jobs_renderer(const Horizon *h)
{
    return renderer_choose(h->machine->options.engine == ENGINE_PORTABLE);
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
        job->input = arena_reserve(h->arena, job->bytes = size);
        pages_read(h, operand.range, job->input);
    }
}

static const uint8_t *input_of(Horizon *h, const Job *job)
{
    return job->input ? job->input : pages_gpu_copy(h, job->operands[1].range.start);
}

static void enqueue(Horizon *h, Job *job)
{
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
    queue_add(h, job);
    pages_give_back(h, aliased.start, aliased.end - aliased.start, ACCESS_READ);
}

static void run_fill(Horizon *h, Job *job, uint32_t first, uint32_t end)
{
    const FillJob *fill = (FillJob *)job;
    ByteRange range = range_of_strips(&job->operands[0], first, end);
    jobs_renderer(h)->fill(pages_gpu_copy(h, range.start), range.end - range.start, fill->value,
                           fill->width);
}

void jobs_add_fill(Horizon *h, ByteRange range, uint32_t value, unsigned width)
{
    FillJob *fill = ARENA_NEW(h->arena, FillJob);
    Job *job = &fill->job;
    *fill = (FillJob){
        {run_fill, .end = (range.end - range.start + FILL_STRIP - 1) / FILL_STRIP}, value, width};
    add_operand(h, job, (Operand){range, FILL_STRIP, .writes = true});
    enqueue(h, job);
}

static void run_copy(Horizon *h, Job *job, uint32_t first, uint32_t end)
{
    (void)first, (void)end;
    const CopyJob *copy = (CopyJob *)job;
    const Lines *from = &copy->from, *to = &copy->to;
    const uint8_t *source = input_of(h, job);
    uint8_t *target = pages_gpu_copy(h, to->address);
    for (uint32_t done = 0, step; done < copy->size; done += step) {
        step = min_u64(copy->size - done,
                       min_u64(from->length - done % from->length, to->length - done % to->length));
        memmove(target + done + done / to->length * to->gap,
                source + done + done / from->length * from->gap, step);
    }
}

static Job *new_copy(Horizon *h, const Lines *from, const Lines *to, uint32_t size)
{
    CopyJob *copy = ARENA_NEW(h->arena, CopyJob);
    *copy = (CopyJob){{run_copy, .end = 1}, *from, *to, size};
    uint32_t span = lines_span(to, size);
    add_operand(h, &copy->job,
                (Operand){byte_range(to->address, span), .reads = span > size, .writes = true});
    return &copy->job;
}

void jobs_add_take(Horizon *h, ByteRange range)
{
    const Lines all = {range.start, range.end - range.start, 0};
    Job *job = new_copy(h, &all, &all, all.length);
    job->input = arena_reserve(h->arena, job->bytes = all.length);
    device_read(h, range.start, job->input, all.length);
    queue_add(h, job);
}

void jobs_add_copy(Horizon *h, const Lines *from, const Lines *to, uint32_t size)
{
    Job *job = new_copy(h, from, to, size);
    for (uint32_t done = 0; done < size; done += from->length)
        check_source(h, from->address + done + done / from->length * from->gap,
                     min_u64(from->length, size - done));
    add_input(h, job, (Operand){.range = byte_range(from->address, lines_span(from, size))});
    enqueue(h, job);
}

static void run_transfer(Horizon *h, Job *job, uint32_t first, uint32_t end)
{
    jobs_renderer(h)->transfer(&((TransferJob *)job)->transfer, input_of(h, job),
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
    TransferJob *whole = ARENA_NEW(h->arena, TransferJob);
    Job *job = &whole->job;
    *whole = (TransferJob){{run_transfer, .end = strips}, *transfer};
    check_source(h, from.start, from.end - from.start);
    add_operand(h, job, (Operand){byte_range(to, out * strips), out, .writes = true});
    add_input(h, job,
              (Operand){from, in * strips == from.end - from.start ? in : 0,
                        .reversed = transfer->flips});
    enqueue(h, job);
}

static void run_pass(Horizon *h, Job *job, uint32_t first, uint32_t end)
{
    const Pass *pass = ((PassJob *)job)->pass;
    for (Texture *texture = pass->textures; texture; texture = texture->next)
        texture->texels = texture_texels_now(h, texture->source);
    Band band = {.pass = pass,
                 .colour_buffer = pages_gpu_copy(h, job->operands[0].range.start),
                 .depth_buffer =
                     pass->uses_depth ? pages_gpu_copy(h, job->operands[1].range.start) : NULL,
                 .top = first * TILE_SIZE,
                 .bottom = end * TILE_SIZE};
    uint64_t *pixels =
        &STATE(h, jobs)->recent_pixels[pass->target.colour_address * 0x9e3779b1U >> 28];
    renderer_draw_in_parallel(jobs_renderer(h), &band, *pixels);
    *pixels = band.pixels;
    if (band.diagnostic.mistake)
        misuse_report_from(h, &((PassJob *)job)->origin, &band.diagnostic);
}

static void release_pass(Horizon *h, Job *job)
{
    Pass *pass = ((PassJob *)job)->pass;
    for (const Texture *texture = pass->textures; texture; texture = texture->next)
        texture_release(h, texture->source);
    pool_release(pass->pool);
}

static void add_buffer(Horizon *h, Job *job, uint32_t physical, uint32_t strip)
{
    add_operand(h, job,
                (Operand){byte_range(virtual_address(physical), strip * job->end), strip,
                          .reads = true, .writes = true});
}

void jobs_add_pass(Horizon *h, Pass *pass)
{
    const RenderTarget *target = &pass->target;
    PassJob *whole = ARENA_NEW(h->arena, PassJob);
    Job *job = &whole->job;
    *whole = (PassJob){{run_pass, release_pass, .end = target->height / TILE_SIZE,
                        .bytes = pool_bytes(pass->pool)},
                       pass,
                       *misuse_origin(h)};
    add_buffer(h, job, target->colour_address,
               strip_size(target->width, pixel_size(target->format)));
    if (pass->uses_depth)
        add_buffer(h, job, target->depth_address, strip_size(target->width, target->depth_size));
    for (const Texture *texture = pass->textures; texture; texture = texture->next) {
        if (texture_is_gpu_owned(texture->source))
            add_operand(h, job, (Operand){texture_range(texture->source), .reads = true});
        else
            job->bytes += texture_take_new_bytes(texture->source);
    }
    enqueue(h, job);
}
