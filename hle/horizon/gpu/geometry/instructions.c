/* Finds an instruction's operands among a shader's registers and uniforms. */
#include "hle/horizon/gpu/geometry/instructions.h"

#include "hle/horizon/gpu/geometry/float24.h"

enum {
    FIRST_UNIFORM = 0x20,
    FIRST_TEMPORARY = 0x10,
};

void load_uniform(Shader *shader, Decoded *decoded)
{
    const unsigned relative = decoded->relative;
    if (relative) {
        Ints offset = relative == 3 ? ints_of(shader->loop_counter) : shader->address[relative - 1];
        Ints index =
            ((offset & (offset >= -128) & (offset <= 127)) + decoded->uniform_index) & 0x7f;
        Ints exists = index < UNIFORM_COUNT;
        for (int i = 0; i < LANES; i++) {
            for (int c = 0; c < 4; c++)
                decoded->uniform[c][i] = exists[i] ? shader->uniforms->vectors[index[i]][c] : 1;
        }
    } else {
        for (int c = 0; c < 4; c++)
            decoded->uniform[c] = floats_of(shader->uniforms->vectors[decoded->uniform_index][c]);
    }
    shader->has_subnormals = shader->has_subnormals || any_subnormal(decoded->uniform);
}

static void decode_source(Shader *shader, Decoded *decoded, unsigned number, unsigned source,
                          uint32_t descriptor)
{
    const uint32_t selector = descriptor >> (4 + 9 * number);
    const Floats *whole = source < FIRST_UNIFORM ? shader->registers[source] : decoded->uniform;
    for (int c = 0; c < 4; c++)
        decoded->sources[number][c] = &whole[field(selector, 7 - 2 * c, 2)];
    decoded->negated |= (selector & 1) << number;
    if (source < FIRST_UNIFORM)
        return;
    decoded->uniform_index = (uint8_t)(source - FIRST_UNIFORM);
    /* A geometry shader's vertices may arrive in its uniforms. */
    decoded->reloads = decoded->relative || shader->emit;
    if (!decoded->reloads)
        load_uniform(shader, decoded);
}

void decode_instruction(Shader *shader, uint32_t word, Decoded *decoded)
{
    const unsigned opcode = word >> 26;
    const bool has_three = opcode >= OP_MADI;
    const bool inverted = has_three ? opcode < OP_MAD : opcode >= OP_DPHI && opcode <= OP_SLTI;
    const uint32_t descriptor = shader->code->descriptors[field(word, 0, has_three ? 5 : 7)];
    const unsigned target = field(word, has_three ? 24 : 21, 5);
    /* The last two sources share 12 bits, of which the one that can be a uniform has 7. */
    const unsigned pair = field(word, has_three ? 5 : 7, 12), last_bits = inverted ? 7 : 5;
    decoded->word = word;
    decoded->negated = 0;
    decoded->reloads = false;
    decoded->relative = (uint8_t)field(word, has_three ? 22 : 19, 2);
    if (has_three)
        decode_source(shader, decoded, 0, field(word, 17, 5), descriptor);
    decode_source(shader, decoded, has_three, pair >> last_bits, descriptor);
    decode_source(shader, decoded, has_three + 1, field(pair, 0, last_bits), descriptor);
    for (int c = 0; c < 4; c++)
        decoded->target[c] =
            descriptor & 8U >> c ? &shader_target(shader, target)[c] : &shader->discarded;
    decoded->output_bits = target < FIRST_TEMPORARY ? (uint64_t)(descriptor & 15) << 4 * target : 0;
    if (opcode != OP_MOVA && (has_three || opcode < OP_CMP))
        shader->used_registers |= 1U << target;
}
