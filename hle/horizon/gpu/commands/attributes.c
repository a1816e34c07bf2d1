/* Finds a draw's vertices, checks their layout, and copies them. */
#include "hle/horizon/gpu/commands/internal.h"

#include "hle/horizon/gpu/common/simd.h"

enum {
    BUFFER_COUNT = 12,
    FIRST_PADDING = 12,
    /* A console would need a fifth of a second for so many. */
    MAX_VERTICES = 1 << 22,
};

static const Mistake wrong_stride = {
    CONSOLE_FREEZES,
    "give the size of the listed attributes, and list what lies between as padding"};
static const Mistake unbuffered_attribute = {
    CONSOLE_DRAWS_WRONGLY,
    "BufInfo_Add fails quietly unless its data is from linearAlloc or vramAlloc"};

static uint32_t base_of(const uint32_t *regs)
{
    return (regs[REG_ATTRIBUTE_BASE] & 0x1ffffffe) << 3;
}

/* NULL if the GPU cannot reach it. */
static const uint8_t *copy_input(Processor *processor, Input input, uint32_t buffer,
                                 uint64_t offset, uint64_t size)
{
    const Bus *bus = &processor->bus;
    if (buffer + offset > UINT32_MAX || !bus->reaches(bus->context, buffer + offset, size)) {
        report(processor, &out_of_reach,
               "the GPU cannot reach a draw's %s, in a buffer at physical address 0x%08x",
               input == INPUT_INDICES ? "indices" : "vertices", buffer);
        return NULL;
    }
    uint8_t *copy = pass_allocate_padded(processor, size);
    bus->read(bus->context, input, buffer, offset, size, copy, processor->pass->pool);
    return copy;
}

static bool load_indices(Processor *processor, Draw *draw)
{
    uint32_t setting = draw->regs[REG_INDICES];
    draw->index_size = 1 + (setting >> 31);
    draw->indices =
        copy_input(processor, INPUT_INDICES, base_of(draw->regs) + field(setting, 0, 28), 0,
                   (uint64_t)draw->count * draw->index_size);
    if (!draw->indices)
        return false;
    const bool has_sizes = draw_has_sized_primitives(draw);
    uint32_t lowest = UINT32_MAX, highest = 0;
    for (uint32_t i = 0, next_size = 0; i < draw->count; i++) {
        uint32_t index = draw_index(draw, i);
        if (has_sizes && i == next_size) {
            next_size += 1 + index;
        } else {
            lowest = index < lowest ? index : lowest;
            highest = index > highest ? index : highest;
        }
    }
    draw->lowest = lowest;
    draw->highest = highest;
    return lowest <= highest;
}

/* Each attribute is aligned to the size of its components, and padding to four bytes. */
static bool load_buffer(Processor *processor, unsigned number, Draw *draw)
{
    static const uint8_t component_sizes[4] = {1, 1, 2, 4};
    const uint32_t *buffer = &draw->regs[REG_ATTRIBUTE_BUFFERS + 3 * number];
    const uint32_t stride = field(buffer[2], 16, 8);
    const unsigned parts = (unsigned)min_u64(buffer[2] >> 28, BUFFER_COUNT);
    uint32_t offsets[BUFFER_COUNT];
    uint32_t size = 0, used = 0, alignment = 1;
    for (unsigned i = 0; i < parts; i++) {
        unsigned id = nibble(buffer + 1, i);
        unsigned format = nibble(&draw->regs[REG_ATTRIBUTE_FORMATS], id);
        bool is_padding = id >= FIRST_PADDING;
        uint32_t component = is_padding ? 4 : component_sizes[format & 3];
        offsets[i] = (uint32_t)align_up(size, component);
        size = offsets[i] + component * (1 + (is_padding ? id - FIRST_PADDING : format >> 2));
        used = id < draw->attribute_count && !is_padding ? size : used;
        alignment = (uint32_t)max_u64(alignment, component);
    }
    if (used == 0)
        return true;
    if (stride != size && stride != align_up(size, alignment))
        report(processor, &wrong_stride,
               "vertex buffer %u has a stride of %u bytes, but its attributes take %u", number,
               stride, size);
    const uint8_t *data = copy_input(
        processor, INPUT_VERTICES, base_of(draw->regs) + field(buffer[0], 0, 28),
        (uint64_t)draw->lowest * stride, (uint64_t)(draw->highest - draw->lowest) * stride + used);
    for (unsigned i = 0; i < parts && data; i++) {
        unsigned id = nibble(buffer + 1, i);
        unsigned format = nibble(&draw->regs[REG_ATTRIBUTE_FORMATS], id);
        if (id < draw->attribute_count && id < FIRST_PADDING)
            draw->attributes[id] =
                (Attribute){data + offsets[i], stride, format & 3, 1 + (format >> 2)};
    }
    return data;
}

static bool load_arrays(Processor *processor, Draw *draw)
{
    uint32_t setting = draw->regs[REG_ATTRIBUTE_FORMATS + 1];
    draw->attribute_count = 1 + (setting >> 28);
    for (unsigned i = 0; i < BUFFER_COUNT; i++) {
        if (!load_buffer(processor, i, draw))
            return false;
    }
    for (unsigned i = 0; i < draw->attribute_count; i++) {
        const float *fixed = processor->fixed_attributes[i];
        if (draw->attributes[i].data)
            continue;
        if (i < BUFFER_COUNT && !field(setting, 16 + i, 1))
            report(processor, &unbuffered_attribute, "no vertex buffer holds a draw's attribute %u",
                   i);
        draw->attributes[i] =
            (Attribute){pass_copy(processor, fixed, 4 * sizeof *fixed), 0, ATTRIBUTE_FLOAT24, 4};
    }
    return true;
}

static void load_immediate(Processor *processor, Draw *draw)
{
    const size_t size = sizeof *processor->immediate;
    const uint8_t *data =
        pass_copy(processor, processor->immediate, processor->immediate_count * size);
    draw->attribute_count = 1 + field(draw->regs[REG_IMMEDIATE_ATTRIBUTES], 0, 4);
    draw->count = processor->immediate_count / draw->attribute_count;
    draw->highest = draw->count - 1;
    for (unsigned i = 0; i < draw->attribute_count; i++)
        draw->attributes[i] =
            (Attribute){data + i * size, draw->attribute_count * size, ATTRIBUTE_FLOAT24, 4};
}

/* Of so many vertices from `first` on. */
static bool has_nan(const Attribute *attribute, uint32_t first, uint32_t count)
{
    Ints found = {0};
    const uint8_t *bytes = attribute->data + (size_t)first * attribute->stride;
    for (; count > 0; count--, bytes += attribute->stride)
        found |= ((Ints)load_packed(bytes, 4) & INT32_MAX) > 0x7f800000;
    return any_lane(found & (LANE_NUMBERS < attribute->components));
}

/* What lies between the vertices that indices choose may be anything. */
static bool uses_nan(const Draw *draw, const Attribute *attribute)
{
    uint32_t span = attribute->stride ? draw->highest - draw->lowest + 1 : 1;
    if (span <= draw->count && !has_nan(attribute, 0, span))
        return false;
    for (uint32_t i = 0; i < draw->count; i++) {
        if (has_nan(attribute, draw_index(draw, i) - draw->lowest, 1))
            return true;
    }
    return false;
}

bool load_vertices(Processor *processor, DrawKind kind, Draw *draw)
{
    if (kind == DRAW_IMMEDIATE) {
        load_immediate(processor, draw);
    } else {
        draw->count = draw->regs[REG_VERTEX_COUNT];
        draw->lowest = draw->regs[REG_FIRST_VERTEX];
        draw->highest = draw->lowest + draw->count - 1;
        if (draw->count > MAX_VERTICES) {
            report(processor, &beyond_limits, "a draw of %u vertices was left out; the limit is %u",
                   draw->count, MAX_VERTICES);
            return false;
        }
        /* Vertices cost time even if they take no room. */
        processor->list_bytes += draw->count;
        if ((kind == DRAW_ELEMENTS && !load_indices(processor, draw)) ||
            !load_arrays(processor, draw))
            return false;
    }
    for (unsigned i = 0; i < draw->attribute_count && !draw_has_sized_primitives(draw); i++) {
        if (draw->attributes[i].type >= ATTRIBUTE_FLOAT && uses_nan(draw, &draw->attributes[i])) {
            report(processor, &not_a_number, "a vertex has a NaN in attribute %u", i);
            break;
        }
    }
    return draw->count > 0;
}
