/* Merges a batch into the colour buffer: blending, logic operations and the write masks. */
#include "hle/horizon/gpu/fragment/fragments.h"

enum {
    EQUATION_SUBTRACT = 1,
    EQUATION_REVERSE_SUBTRACT,
    EQUATION_MINIMUM,
    EQUATION_MAXIMUM,
};

/* Whole values of REG_BLEND, which get loops of their own. */
enum {
    BLEND_BITS = 0xffff0707,
    BLEND_REPLACE = 0x01010000,
    BLEND_BY_ALPHA = 0x76760000,
};

typedef enum Merge {
    MERGE_REPLACE,
    MERGE_BY_ALPHA,
    MERGE_BLEND,
    MERGE_LOGIC,
} Merge;

/* Each odd factor is one minus the factor before it. */
ALWAYS_INLINE Shorts factor_of(unsigned factor, unsigned c, const Shorts *source,
                               const Shorts *target, uint32_t constant)
{
    Shorts value = {0};
    switch (factor / 2) {
    case 0:
        break;
    case 1:
        value = source[c];
        break;
    case 2:
        value = target[c];
        break;
    case 3:
        value = source[ALPHA];
        break;
    case 4:
        value = target[ALPHA];
        break;
    case 5:
        value += (uint8_t)(constant >> 8 * c);
        break;
    case 6:
        value += (uint8_t)(constant >> 8 * ALPHA);
        break;
    default:
        return c == ALPHA ? value + 255
                          : (Shorts)min_shorts((SignedShorts)source[ALPHA],
                                               (SignedShorts)(target[ALPHA] ^ 0xff));
    }
    return value ^ (uint16_t)(factor & 1 ? 0xff : 0);
}

ALWAYS_INLINE Shorts blend(uint32_t setting, uint32_t constant, unsigned c, const Shorts *source,
                           const Shorts *target)
{
    unsigned side = c == ALPHA ? 8 : 0;
    unsigned equation = field(setting, side, 3);
    if (equation == EQUATION_MINIMUM)
        return (Shorts)min_shorts((SignedShorts)source[c], (SignedShorts)target[c]);
    if (equation == EQUATION_MAXIMUM)
        return (Shorts)max_shorts((SignedShorts)source[c], (SignedShorts)target[c]);
    Shorts new = divide_by_255(
        source[c] * factor_of(field(setting, 16 + side, 4), c, source, target, constant));
    Shorts old = divide_by_255(
        target[c] * factor_of(field(setting, 20 + side, 4), c, source, target, constant));
    return saturate(equation == EQUATION_SUBTRACT           ? new - old
                    : equation == EQUATION_REVERSE_SUBTRACT ? old - new
                                                            : new + old);
}

ALWAYS_INLINE Words apply_logic(unsigned operation, Words source, Words target)
{
    /*
     * From bit 0 up, the result where both bits are set, the source's, the target's, and neither.
     */
    static const uint8_t truth[16] = {0, 1, 2, 3, 15, 12, 5, 10, 14, 7, 8, 6, 9, 4, 11, 13};
    uint32_t table = truth[operation];
    return (source & target & -field(table, 0, 1)) | (source & ~target & -field(table, 1, 1)) |
           (~source & target & -field(table, 2, 1)) | (~source & ~target & -field(table, 3, 1));
}

static Colour written_bits(const uint32_t *regs)
{
    Colour bits = 0;
    for (unsigned c = 0; c < CHANNEL_COUNT; c++)
        bits = bits << 8 | field(regs[REG_DEPTH_AND_MASKS], 8 + c, 1) * 0xff;
    return field(regs[REG_COLOUR_WRITE], 0, 4) ? bits : 0;
}

ALWAYS_INLINE void merge_all(const Fragments *fragments, const Colours *colours, Merge merge,
                             PixelFormat format)
{
    const uint32_t *regs = fragments->draw->regs;
    const uint32_t setting = regs[REG_BLEND], constant = regs[REG_BLEND_COLOUR];
    const unsigned logic = field(regs[REG_LOGIC_OPERATION], 0, 4);
    const Colour written = written_bits(regs);
    const size_t size = pixel_size(format);
    uint8_t *const buffer = fragments->colour_buffer;
    ChannelReader readers[CHANNEL_COUNT];
    for (unsigned c = 0; c < CHANNEL_COUNT; c++)
        readers[c] = reader_of(colours->channels[c]);
    for (unsigned block = 0, count = fragments->count; block < count; block++) {
        uint8_t *at = buffer + fragments->offsets[block] * size;
        Shorts source[CHANNEL_COUNT], target[CHANNEL_COUNT], result[CHANNEL_COUNT];
        for (unsigned c = 0; c < CHANNEL_COUNT; c++)
            result[c] = source[c] = read_block(&readers[c], block);
        const Words old[2] = {load_colours(at, format), load_colours(at + LANES * size, format)};
        if (merge == MERGE_BLEND || merge == MERGE_BY_ALPHA) {
            split_channels(old[0], old[1], target);
            for (unsigned c = 0; c < CHANNEL_COUNT; c++)
                result[c] = merge == MERGE_BLEND
                                ? blend(setting, constant, c, source, target)
                                : mix_channels(source[c], target[c], source[ALPHA]);
        }
        Words new[2];
        join_channels(result, new);
        for (unsigned half = 0; half < 2; half++) {
            Words colour =
                merge == MERGE_LOGIC ? apply_logic(logic, new[half], old[half]) : new[half];
            Words changed = (Words)fragments->alive[2 * block + half] & written;
            store_colours(at + half * LANES * size, format,
                          old[half] ^ ((old[half] ^ colour) & changed));
        }
    }
}

/* Asked of the whole batch, since a test of each block would be mispredicted at every outline. */
ALWAYS_INLINE bool is_everywhere(const Fragments *fragments, Channel channel, uint16_t value)
{
    Shorts differing = {0};
    if (!channel.blocks)
        return channel.flip == value;
    for (unsigned block = 0, count = fragments->count; block < count; block++)
        differing |= channel.blocks[block] ^ (uint16_t)(channel.flip ^ value);
    return !any_lane((Ints)differing);
}

ALWAYS_INLINE void merge_format(const Fragments *fragments, const Colours *colours,
                                PixelFormat format)
{
    const uint32_t *regs = fragments->draw->regs;
    uint32_t setting = regs[REG_BLEND] & BLEND_BITS;
    if (!field(regs[REG_COLOUR_OPERATION], 8, 1))
        merge_all(fragments, colours, MERGE_LOGIC, format);
    else if (setting == BLEND_REPLACE ||
             (setting == BLEND_BY_ALPHA && is_everywhere(fragments, colours->channels[ALPHA], 255)))
        merge_all(fragments, colours, MERGE_REPLACE, format);
    else if (setting != BLEND_BY_ALPHA)
        merge_all(fragments, colours, MERGE_BLEND, format);
    else if (!is_everywhere(fragments, colours->channels[ALPHA], 0))
        merge_all(fragments, colours, MERGE_BY_ALPHA, format);
}

void write_colours(Fragments *fragments, const Colours *colours)
{
    WITH_FORMAT(format, fragments->target.format, merge_format(fragments, colours, format));
}
