/* The six texture combiners. What is constant across a batch is computed once, or not at all. */
#include "hle/horizon/gpu/fragment/fragments.h"

/* Operands 0 and 1 of the colour side take the matching channel. */
ALWAYS_INLINE Channel operand(const Colours *sources, const uint32_t *stage, unsigned index,
                              unsigned channel)
{
    static const uint8_t colour_side[8] = {RED, ALPHA, RED, RED, GREEN, GREEN, BLUE, BLUE};
    static const uint8_t alpha_side[4] = {ALPHA, RED, GREEN, BLUE};
    bool is_alpha = channel == ALPHA;
    const Colours *source = &sources[field(stage[COMBINER_SOURCES], 16 * is_alpha + 4 * index, 4)];
    unsigned choice = field(stage[COMBINER_OPERANDS], 12 * is_alpha + 4 * index, is_alpha ? 3 : 4);
    unsigned from = is_alpha     ? alpha_side[choice / 2]
                    : choice < 2 ? channel
                                 : colour_side[choice / 2];
    return choice & 1 ? inverse_of(source->channels[from]) : source->channels[from];
}

static Channel finish(const Shorts *plane, bool is_constant)
{
    return is_constant ? constant_channel(plane[0][0]) : (Channel){plane, 0};
}

#define EACH_BLOCK(expression)                                                                     \
    for (unsigned block = 0; block < count; block++) {                                             \
        const Shorts a = read_block(&first, block), b = read_block(&second, block);                \
        const Shorts c = read_block(&third, block);                                                \
        (void)c;                                                                                   \
        plane[block] = (expression);                                                               \
    }                                                                                              \
    break

static Channel compute(Fragments *fragments, CombinerOperation operation, const Channel *in)
{
    const ChannelReader first = reader_of(in[0]), second = reader_of(in[1]);
    const ChannelReader third = reader_of(in[2]);
    bool is_constant = !in[0].blocks && !in[1].blocks && !in[2].blocks;
    const unsigned count = is_constant ? 1 : fragments->count;
    Shorts *plane = new_channel(fragments);
    switch (operation) {
    case COMBINE_MODULATE:
        EACH_BLOCK(divide_by_255(a * b));
    case COMBINE_ADD:
        EACH_BLOCK(saturate(a + b));
    case COMBINE_ADD_SIGNED:
        EACH_BLOCK(saturate(a + b - 128));
    case COMBINE_INTERPOLATE:
        EACH_BLOCK(mix_channels(a, b, c));
    case COMBINE_SUBTRACT:
        EACH_BLOCK(saturate(a - b));
    case COMBINE_MULTIPLY_ADD:
        EACH_BLOCK(saturate(divide_by_255(a * b) + c));
    default:
        EACH_BLOCK(divide_by_255(saturate(a + b) * c));
    }
    return finish(plane, is_constant);
}

ALWAYS_INLINE Channel combine(Fragments *fragments, CombinerOperation operation,
                              const Colours *sources, const uint32_t *stage, unsigned channel)
{
    unsigned count = combiner_operand_count(operation);
    Channel in[3] = {operand(sources, stage, 0, channel)};
    if (count == 1)
        return in[0];
    in[1] = operand(sources, stage, 1, channel);
    if (count == 3)
        in[2] = operand(sources, stage, 2, channel);
    if (operation == COMBINE_MODULATE && (channel_is(in[0], 255) || channel_is(in[1], 255)))
        return in[channel_is(in[0], 255)];
    if (operation == COMBINE_INTERPOLATE && (channel_is(in[2], 255) || channel_is(in[2], 0)))
        return in[channel_is(in[2], 0)];
    return compute(fragments, operation, in);
}

/* Four times the sum of (a - 0.5) * (b - 0.5). On the alpha side, all three terms are alpha's. */
static Channel dot3(Fragments *fragments, const Colours *sources, const uint32_t *stage,
                    bool is_alpha)
{
    Shorts *plane = new_channel(fragments);
    memset(plane, 0, fragments->count * sizeof *plane);
    for (unsigned c = RED; c <= BLUE; c++) {
        const ChannelReader first = reader_of(operand(sources, stage, 0, is_alpha ? ALPHA : c));
        const ChannelReader second = reader_of(operand(sources, stage, 1, is_alpha ? ALPHA : c));
        for (unsigned block = 0; block < fragments->count; block++) {
            Shorts term = (read_block(&first, block) - 128) * (read_block(&second, block) - 128);
            plane[block] += (Shorts)((SignedShorts)term >> 2);
        }
    }
    for (unsigned block = 0; block < fragments->count; block++)
        plane[block] = saturate((Shorts)(((SignedShorts)plane[block] + 8) >> 4));
    return (Channel){plane, 0};
}

static Channel scale(Fragments *fragments, Channel channel, unsigned shift)
{
    const ChannelReader reader = reader_of(channel);
    Shorts *plane = new_channel(fragments);
    for (unsigned block = 0; block < (channel.blocks ? fragments->count : 1); block++)
        plane[block] = saturate(read_block(&reader, block) << shift);
    return finish(plane, !channel.blocks);
}

static bool is_dot3(CombinerOperation operation)
{
    return operation == COMBINE_DOT3_RGB || operation == COMBINE_DOT3_RGBA;
}

static Colours run_stage(Fragments *fragments, const Colours *sources, const uint32_t *stage)
{
    CombinerOperation for_colour = field(stage[COMBINER_OPERATIONS], 0, 4);
    CombinerOperation for_alpha = field(stage[COMBINER_OPERATIONS], 16, 4);
    Colours result;
    Channel *out = result.channels;
    if (is_dot3(for_colour)) {
        out[RED] = out[GREEN] = out[BLUE] = dot3(fragments, sources, stage, false);
    } else {
        for (unsigned c = RED; c <= BLUE; c++)
            out[c] = combine(fragments, for_colour, sources, stage, c);
    }
    if (for_colour == COMBINE_DOT3_RGBA)
        out[ALPHA] = out[RED];
    else if (is_dot3(for_alpha))
        out[ALPHA] = dot3(fragments, sources, stage, true);
    else
        out[ALPHA] = combine(fragments, for_alpha, sources, stage, ALPHA);
    for (unsigned c = 0; c < CHANNEL_COUNT && stage[COMBINER_SCALES]; c++) {
        unsigned shift = field(stage[COMBINER_SCALES], c == ALPHA ? 16 : 0, 2);
        if (shift == 1 || shift == 2)
            out[c] = scale(fragments, out[c], shift);
    }
    return result;
}

static bool passes_previous_on(const uint32_t *stage)
{
    return (stage[COMBINER_SOURCES] & 0xf000f) == SOURCE_PREVIOUS * 0x10001 &&
           !(stage[COMBINER_OPERANDS] & 0x700f) && !stage[COMBINER_OPERATIONS] &&
           !stage[COMBINER_SCALES];
}

Colours combine_fragments(Fragments *fragments, Colours sources[SOURCE_COUNT])
{
    const uint32_t *regs = fragments->draw->regs;
    /* What a stage puts in the buffer is seen by the stage after the next. */
    Colours next_buffer = constant_colours(register_colour(regs[REG_BUFFER_COLOUR]));
    Colours *previous = &sources[SOURCE_PREVIOUS];
    *previous = sources[SOURCE_VERTEX_COLOUR];
    for (unsigned i = 0; i < COMBINER_STAGES; i++) {
        const uint32_t *stage = regs + combiner_registers(i);
        if (!passes_previous_on(stage)) {
            sources[SOURCE_CONSTANT] = constant_colours(register_colour(stage[COMBINER_CONSTANT]));
            *previous = run_stage(fragments, sources, stage);
        }
        if (!(fragments->draw->sources & 1 << SOURCE_BUFFER))
            continue;
        sources[SOURCE_BUFFER] = next_buffer;
        for (unsigned c = 0; c < CHANNEL_COUNT && i < 4; c++) {
            if (field(regs[REG_COMBINER_BUFFER], (c == ALPHA ? 12 : 8) + i, 1))
                next_buffer.channels[c] = previous->channels[c];
        }
    }
    return *previous;
}
