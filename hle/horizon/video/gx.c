/* Checks GX commands, and turns them into jobs. */
#include "hle/horizon/video/gx.h"

#include "core/base/alloc.h"
#include "hle/horizon/text.h"
#include "hle/horizon/video/data_cache.h"
#include "hle/horizon/video/jobs.h"
#include "hle/horizon/video/misuse.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    TRANSFER_FLIP = 1 << 0,
    TRANSFER_FROM_LINEAR = 1 << 1,
    TRANSFER_KEEP_LAYOUT = 1 << 5,
    TRANSFER_LARGE_TILES = 1 << 16,
    FILL_24_BITS = 1 << 8,
    FILL_32_BITS = 1 << 9,
    FLUSHES_INPUT = 7, /* the word of a DMA or a list that asks for this */
    /* Programs count on having the time to start waiting for a command's interrupt. */
    COMMAND_NS = 100000,
};

#define USE_LINEAR_MEMORY                                                                          \
    "the GPU reaches only linear memory and VRAM: use linearAlloc or vramAlloc"

static const Mistake unreachable_buffer = {CONSOLE_DRAWS_WRONGLY, USE_LINEAR_MEMORY};
static const Mistake unreachable_list = {CONSOLE_FREEZES, USE_LINEAR_MEMORY};
static const Mistake refused = {CONSOLE_DRAWS_WRONGLY, NULL};
static const Mistake bad_conversion = {CONSOLE_FREEZES,
                                       "only RGBA8 converts to a format of another size"};
static const Mistake bad_lines = {CONSOLE_FREEZES, NULL};
static const Mistake not_emulated = {NOT_EMULATED, NULL};

typedef struct GxCall {
    const char *name;
    const uint32_t *words;
    GxCommand *result;
} GxCall;

static bool check_buffer(Horizon *h, const GxCall *command, const char *role, uint32_t address,
                         uint64_t size, const Mistake *if_unreachable)
{
    const Region *region = mem_region_at(h->memory, address);
    if (gpu_reaches(h, address, size))
        return address % 8 == 0 ||
               misuse_report(h, &refused, "%s fails, as its %s at 0x%08x is not aligned to 8 bytes",
                             command->name, role, address);
    if (gpu_reaches(h, address, 1))
        return misuse_report(h, if_unreachable,
                             "the %s of %s, %" PRIu64
                             " bytes at 0x%08x, runs past the end of the %s",
                             role, command->name, size, address, region->name);
    return misuse_report(h, if_unreachable, "the GPU cannot reach the %s of %s, at 0x%08x (%s)",
                         role, command->name, address,
                         !region                        ? "unmapped"
                         : region->kind == REGION_IMAGE ? "the program's own data"
                                                        : region->name);
}

static bool check_target(Horizon *h, const GxCall *command, const char *role, uint32_t address,
                         uint64_t size)
{
    mem_note_use(h->memory, ACCESS_WRITE, address, size);
    return check_buffer(h, command, role, address, size, &unreachable_buffer);
}

static void fill(Horizon *h, const GxCall *command, const uint32_t *words, uint32_t control)
{
    uint32_t start = words[0], end = words[2];
    if (!start)
        return;
    if (end <= start || end % 8)
        misuse_report(h, &refused, "%s fails, as its end, 0x%08x, is %s", command->name, end,
                      end <= start ? "not after its start" : "not aligned to 8 bytes");
    else if (check_target(h, command, "buffer", start, end - start))
        jobs_add_fill(h, (ByteRange){start, end}, words[1],
                      control & FILL_24_BITS   ? 3
                      : control & FILL_32_BITS ? 4
                                               : 2);
}

static void memory_fill(Horizon *h, const GxCall *command)
{
    fill(h, command, &command->words[1], command->words[7] & 0xffff);
    fill(h, command, &command->words[4], command->words[7] >> 16);
    if (!command->words[1])
        command->result->interrupt = INTERRUPT_FILL_1;
}

/* This one is the processor's DMA engine, which reaches all of the program's memory. */
static void dma(Horizon *h, const GxCall *command)
{
    uint32_t from = command->words[1], to = command->words[2], size = command->words[3];
    if (size == 0)
        return;
    if (command->words[FLUSHES_INPUT])
        data_cache_flush(h, from, size);
    mem_note_use(h->memory, ACCESS_WRITE, to, size);
    bool has_source = mem_accessible(h->memory, from, size, 0) == size;
    if (has_source && gpu_reaches(h, to, size)) {
        jobs_add_copy(h, &(Lines){from, size, 0}, &(Lines){to, size, 0}, size);
    } else if (has_source && mem_accessible(h->memory, to, size, ACCESS_WRITE) == size) {
        uint8_t *bytes = alloc_resize(NULL, size);
        pages_read(h, byte_range(from, size), bytes);
        device_write(h, to, bytes, size);
        free(bytes);
    } else {
        misuse_report(h, &refused, "%s fails, as it cannot %s %u bytes at 0x%08x", command->name,
                      has_source ? "write" : "read", size, has_source ? to : from);
    }
}

/* Source and target each come in lines with gaps between, both in units of 16 bytes. */
static void texture_copy(Horizon *h, const GxCall *command)
{
    static const char *const roles[2] = {"source", "target"};
    const uint32_t *words = command->words;
    uint32_t size = (uint32_t)align_down(words[3], 16);
    Lines sides[2];
    for (unsigned i = 0; i < 2; i++) {
        uint32_t gap = (words[4 + i] >> 16) * 16;
        sides[i] = (Lines){words[1 + i], gap ? (words[4 + i] & 0xffff) * 16 : size, gap};
        if (size == 0 || sides[i].length == 0) {
            misuse_report(h, &bad_lines, "%s is given %s of less than 16 bytes", command->name,
                          size ? "lines" : "a size");
            return;
        }
        if (!check_buffer(h, command, roles[i], sides[i].address, lines_span(&sides[i], size),
                          &unreachable_buffer))
            return;
    }
    if (!sides[1].gap)
        mem_note_use(h->memory, ACCESS_WRITE, sides[1].address, size);
    jobs_add_copy(h, &sides[0], &sides[1], size);
}

/* Sizes count whole tiles, and the target's is given as it is before any halving. */
static Transfer read_transfer(const uint32_t *words)
{
    const uint32_t flags = words[5], whole_tiles = 0xfff8;
    bool from_linear = flags & TRANSFER_FROM_LINEAR;
    Transfer transfer = {.flips = flags & TRANSFER_FLIP,
                         .halves_x = field(flags, 24, 2) > 0,
                         .halves_y = field(flags, 24, 2) > 1};
    transfer.from = (Image2D){min_u64(field(flags, 8, 3), PIXEL_RGBA4), words[3] & whole_tiles,
                              words[3] >> 16 & whole_tiles, !from_linear};
    transfer.to = (Image2D){min_u64(field(flags, 12, 3), PIXEL_RGBA4),
                            (words[4] & 0xffff) >> transfer.halves_x & whole_tiles,
                            words[4] >> 16 >> transfer.halves_y & whole_tiles,
                            flags & TRANSFER_KEEP_LAYOUT ? !from_linear : from_linear};
    return transfer;
}

static void display_transfer(Horizon *h, const GxCall *command)
{
    const Transfer transfer = read_transfer(command->words);
    const Image2D *from = &transfer.from, *to = &transfer.to;
    uint32_t width = to->width << transfer.halves_x, height = to->height << transfer.halves_y;
    if (width == 0 || height == 0 || from->width == 0) {
        misuse_report(h, &refused, "%s is given an image of less than 8 by 8 pixels",
                      command->name);
        return;
    }
    if (width > MAX_TRANSFER_WIDTH) {
        misuse_report(h, &not_emulated, "%s of rows over %d pixels is not implemented",
                      command->name, MAX_TRANSFER_WIDTH);
        return;
    }
    if (command->words[5] & TRANSFER_LARGE_TILES && (to->width | to->height) % LARGE_TILE_SIZE)
        misuse_report(h, &refused,
                      "%s makes %u by %u pixels, which is no whole number of its tiles of 32 by 32",
                      command->name, to->width, to->height);
    else if (command->words[5] & TRANSFER_LARGE_TILES)
        misuse_report(h, &not_emulated, LARGE_TILES_WARNING);
    if (from->format != PIXEL_RGBA8 && pixel_size(from->format) != pixel_size(to->format))
        misuse_report(h, &bad_conversion, "%s cannot convert pixels of %u bits to %u bits",
                      command->name, 8 * pixel_size(from->format), 8 * pixel_size(to->format));
    /* Rows that are wider than the source's run on into the next. */
    uint64_t rows_at_once = from->tiled ? TILE_SIZE : 1;
    uint64_t read =
        ((height - rows_at_once) * from->width + rows_at_once * width) * pixel_size(from->format);
    if (check_buffer(h, command, "source", command->words[1], read, &unreachable_buffer) &&
        check_target(h, command, "target", command->words[2],
                     (uint64_t)to->width * to->height * pixel_size(to->format)))
        jobs_add_transfer(h, &transfer, byte_range(command->words[1], read), command->words[2]);
}

static void command_list(Horizon *h, const GxCall *command)
{
    uint32_t address = command->words[1], size = command->words[2];
    if (!check_buffer(h, command, "list", address, size, &unreachable_list))
        return;
    if (command->words[FLUSHES_INPUT])
        data_cache_flush(h, address, size);
    command->result->list = list_start(h, address, size);
    command->result->duration_ns += list_duration_ns(command->result->list);
}

static void flush_caches(Horizon *h, const GxCall *command)
{
    for (unsigned i = 1; i < 7 && command->words[i + 1]; i += 2)
        data_cache_flush(h, command->words[i], command->words[i + 1]);
}

GxCommand gx_start(Horizon *h, const uint32_t words[GX_COMMAND_WORDS])
{
    static const struct {
        const char *name;
        void (*start)(Horizon *h, const GxCall *command);
        Interrupt interrupt;
        unsigned arguments;
    } engines[] = {
        {"GX_RequestDma", dma, INTERRUPT_DMA, 3},
        {"GX_ProcessCommandList", command_list, INTERRUPT_COMMAND_LIST, 2},
        {"GX_MemoryFill", memory_fill, INTERRUPT_FILL_0, 7},
        {"GX_DisplayTransfer", display_transfer, INTERRUPT_TRANSFER, 5},
        {"GX_TextureCopy", texture_copy, INTERRUPT_TRANSFER, 6},
        {"GX_FlushCacheRegions", flush_caches, INTERRUPT_NONE, 6},
    };
    GxCommand result = {COMMAND_NS, INTERRUPT_NONE, NULL};
    uint32_t id = words[0] & 0xff;
    if (id >= COUNT_OF(engines)) {
        misuse_report(h, &refused, "there is no GX command %u", id);
        return result;
    }
    if (machine_traces(h->machine, EVENT_GPU)) {
        Line line = {0};
        for (unsigned i = 1; i <= engines[id].arguments; i++)
            line_add(&line, "%s%s%#x", i == 1 ? engines[id].name : "", i == 1 ? "(" : ", ",
                     words[i]);
        line_add(&line, ") in frame %" PRIu64, h->frame);
        misuse_trace(h, line.text);
    }
    result.interrupt = engines[id].interrupt;
    engines[id].start(h, &(GxCall){engines[id].name, words, &result});
    return result;
}
