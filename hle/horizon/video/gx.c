/* Carries out GX commands. */
#include "hle/horizon/video/gx.h"

#include "core/base/alloc.h"
#include "hle/horizon/video/pixels.h"
#include "hle/horizon/video/screens.h"

#include <stdlib.h>

enum {
    TRANSFER_FLIP = 1 << 0,
    TRANSFER_FROM_LINEAR = 1 << 1,
    TRANSFER_KEEP_LAYOUT = 1 << 5,
    FILL_24_BITS = 1 << 8,
    FILL_32_BITS = 1 << 9,
};

/* A copy of some of the program's memory. */
typedef struct Buffer {
    uint32_t address;
    size_t size;
    uint8_t *bytes;
} Buffer;

typedef struct Surface {
    Buffer buffer;
    PixelFormat format;
    uint32_t width, height;
    bool tiled;
} Surface;

static bool borrow(Horizon *h, uint32_t address, uint64_t size, Access access, Buffer *buffer)
{
    if (mem_accessible(h->memory, address, size, access) < size)
        return false;
    *buffer = (Buffer){address, size, alloc_resize(NULL, size + 1)};
    device_read(h, address, buffer->bytes, size);
    return true;
}

static void give_back(Horizon *h, const Buffer *buffer)
{
    device_write(h, buffer->address, buffer->bytes, buffer->size);
    free(buffer->bytes);
}

/* Each engine returns false if it was pointed at memory that is not there. */

static bool fill(Horizon *h, const uint32_t *range, uint32_t control)
{
    Buffer buffer;
    if (!range[0])
        return true;
    if (!borrow(h, range[0], range[2] - range[0], ACCESS_WRITE, &buffer))
        return false;
    size_t done = min_u64(control & FILL_24_BITS ? 3 : control & FILL_32_BITS ? 4 : 2, buffer.size);
    memcpy(buffer.bytes, &range[1], done);
    for (; done < buffer.size; done *= 2)
        memcpy(buffer.bytes + done, buffer.bytes, min_u64(done, buffer.size - done));
    give_back(h, &buffer);
    return true;
}

static bool memory_fill(Horizon *h, const uint32_t *command)
{
    return fill(h, &command[1], command[7] & 0xffff) && fill(h, &command[4], command[7] >> 16);
}

static bool copy(Horizon *h, uint32_t from, uint32_t to, uint32_t size)
{
    Buffer buffer;
    if (mem_accessible(h->memory, to, size, ACCESS_WRITE) < size ||
        !borrow(h, from, size, ACCESS_READ, &buffer))
        return false;
    buffer.address = to;
    give_back(h, &buffer);
    return true;
}

static bool dma(Horizon *h, const uint32_t *command)
{
    return copy(h, command[1], command[2], command[3]);
}

/* Source and target each come in lines with gaps between, both in units of 16 bytes. */
static bool texture_copy(Horizon *h, const uint32_t *command)
{
    uint32_t left = (uint32_t)align_down(command[3], 16);
    uint32_t at[2] = {command[1], command[2]};
    uint32_t line[2];
    uint32_t line_left[2];
    for (unsigned i = 0; i < 2; i++)
        line[i] = line_left[i] = command[4 + i] >> 16 ? (command[4 + i] & 0xffff) * 16 : left;
    while (left > 0) {
        uint32_t size = min_u64(left, min_u64(line_left[0], line_left[1]));
        if (size == 0 || !copy(h, at[0], at[1], size))
            return false;
        left -= size;
        for (unsigned i = 0; i < 2; i++) {
            at[i] += size;
            line_left[i] -= size;
            if (line_left[i] == 0) {
                at[i] += (command[4 + i] >> 16) * 16;
                line_left[i] = line[i];
            }
        }
    }
    return true;
}

/* NULL where the two sizes of a transfer do not agree. */
static inline uint8_t *pixel_at(const Surface *surface, uint32_t x, uint32_t y)
{
    size_t index = surface->tiled ? tiled_index(x, y, surface->width) : y * surface->width + x;
    size_t size = pixel_size(surface->format);
    return (index + 1) * size <= surface->buffer.size ? surface->buffer.bytes + index * size : NULL;
}

static inline Colour colour_at(const Surface *surface, uint32_t x, uint32_t y)
{
    const uint8_t *pixel = pixel_at(surface, x, y);
    return pixel ? pixel_read(surface->format, pixel) : 0;
}

static inline Colour row_sample(const Surface *in, uint32_t x, uint32_t y, bool halve)
{
    return halve ? colour_average(colour_at(in, 2 * x, y), colour_at(in, 2 * x + 1, y))
                 : colour_at(in, x, y);
}

static void convert(Surface in, Surface out, bool flip, bool halve_x, bool halve_y)
{
    for (uint32_t y = 0; y < out.height; y++) {
        for (uint32_t x = 0; x < out.width; x++) {
            Colour colour = row_sample(&in, x, y << halve_y, halve_x);
            if (halve_y)
                colour = colour_average(colour, row_sample(&in, x, 2 * y + 1, halve_x));
            uint8_t *pixel = pixel_at(&out, x, flip ? out.height - 1 - y : y);
            if (pixel)
                pixel_write(out.format, colour, pixel);
        }
    }
}

static bool borrow_surface(Horizon *h, uint32_t address, Access access, Surface *surface)
{
    return surface->format < PIXEL_FORMAT_COUNT &&
           borrow(h, address,
                  (uint64_t)surface->width * surface->height * pixel_size(surface->format), access,
                  &surface->buffer);
}

static bool display_transfer(Horizon *h, const uint32_t *command)
{
    uint32_t flags = command[5];
    unsigned scaling = flags >> 24 & 3;
    bool from_linear = flags & TRANSFER_FROM_LINEAR;
    Surface in = {.format = flags >> 8 & 7,
                  .width = command[3] & 0xffff,
                  .height = command[3] >> 16,
                  .tiled = !from_linear};
    Surface out = {.format = flags >> 12 & 7,
                   .width = (command[4] & 0xffff) >> (scaling > 0),
                   .height = command[4] >> 16 >> (scaling > 1),
                   .tiled = flags & TRANSFER_KEEP_LAYOUT ? !from_linear : from_linear};
    if (!borrow_surface(h, command[1], ACCESS_READ, &in))
        return false;
    bool valid = borrow_surface(h, command[2], ACCESS_WRITE, &out);
    if (valid) {
        convert(in, out, flags & TRANSFER_FLIP, scaling > 0, scaling > 1);
        give_back(h, &out.buffer);
    }
    free(in.buffer.bytes);
    return valid;
}

/* A list is register writes. Those that draw, or jump to a list that may, are noted. */
static bool command_list(Horizon *h, const uint32_t *command)
{
    enum {
        DRAW_ARRAYS = 0x22e,
        DRAW_ELEMENTS,
        ATTRIBUTE_INDEX = 0x232,
        JUMP_0 = 0x23c,
        JUMP_1
    };
    const uint32_t immediate_mode = 0xf;
    bool *draws = screens_lack_drawing(h);
    if (mem_accessible(h->memory, command[1], command[2], ACCESS_READ) < command[2])
        return false;
    for (uint32_t offset = 0; offset + 8 <= command[2] && !*draws;) {
        uint32_t header = device_word(h, command[1] + offset + 4);
        uint32_t id = header & 0xffff;
        *draws = id == DRAW_ARRAYS || id == DRAW_ELEMENTS || id == JUMP_0 || id == JUMP_1 ||
                 (id == ATTRIBUTE_INDEX && device_word(h, command[1] + offset) == immediate_mode);
        offset += 8 + (uint32_t)align_up(4 * (header >> 20 & 0xff), 8);
    }
    return true;
}

static bool flush_caches(Horizon *h, const uint32_t *command)
{
    (void)h, (void)command;
    return true;
}

Interrupt gx_execute(Horizon *h, const uint32_t command[GX_COMMAND_WORDS])
{
    static const struct {
        const char *name;
        bool (*run)(Horizon *h, const uint32_t *command);
        Interrupt interrupt;
    } engines[] = {
        {"RequestDma", dma, INTERRUPT_DMA},
        {"ProcessCommandList", command_list, INTERRUPT_COMMAND_LIST},
        {"MemoryFill", memory_fill, INTERRUPT_FILL_0},
        {"DisplayTransfer", display_transfer, INTERRUPT_TRANSFER},
        {"TextureCopy", texture_copy, INTERRUPT_TRANSFER},
        {"FlushCacheRegions", flush_caches, INTERRUPT_NONE},
    };
    uint32_t id = command[0] & 0xff;
    bool known = id < COUNT_OF(engines);
    if (!known || !engines[id].run(h, command)) {
        Finding *finding = finding_create(FINDING_BAD_REQUEST);
        if (known)
            finding_message(finding, "GX_%s was given a bad format, or memory that is not there",
                            engines[id].name);
        else
            finding_message(finding, "there is no GX command %u", id);
        findings_add(h->machine, finding);
    }
    Interrupt interrupt = known ? engines[id].interrupt : INTERRUPT_NONE;
    return interrupt == INTERRUPT_FILL_0 && !command[1] ? INTERRUPT_FILL_1 : interrupt;
}
