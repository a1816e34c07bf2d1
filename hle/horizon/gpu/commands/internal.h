/* What the command processor's files share. */
#pragma once

#include "hle/horizon/gpu/commands/processor.h"

/* A vector that arrives in three or four words. */
typedef struct PartialVector {
    uint32_t words[4];
    unsigned count;
} PartialVector;

typedef struct ShaderState {
    ShaderCode code;
    PartialVector uniform;
    uint64_t hash; /* of the code, when it was last copied */
} ShaderState;

/* The open pass's copies of the state that is too large to copy for every draw. NULL if stale. */
typedef struct Copies {
    const ShaderCode *code[SHADER_UNITS];
    const ProceduralTables *procedural;
    const LightTables *lights;
    const FogTable *fog;
} Copies;

_Static_assert(offsetof(DrawState, uniforms) <= 64 * STATE_PART_SIZE,
               "the registers' parts are all in the first word of changed_parts");

struct Processor {
    Arena *arena;
    Bus bus;
    DrawState state;
    uint64_t changed_parts[(STATE_PARTS + 63) / 64]; /* since the open pass's last draw */
    ShaderState shaders[SHADER_UNITS];
    ProceduralTables procedural;
    LightTables lights;
    FogTable fog;

    PartialVector attribute;
    float fixed_attributes[MAX_ATTRIBUTES][4];
    float (*immediate)[4]; /* the attributes of vertices that came in the list itself */
    size_t immediate_count, immediate_capacity;

    Pass *pass; /* the open one, or NULL */
    Copies copies;
    unsigned combiner_sources;           /* of its last draw */
    unsigned list_passes, list_dry_runs; /* of the current list */
    uint64_t list_bytes;                 /* that the current list has had copied */
    uint64_t recent_shaders[64];         /* hashes of what has run, with its settings */
};

/* Whether any of these registers may differ from what the open pass's last draw had. */
static inline bool registers_changed(const Processor *processor, unsigned first, unsigned last)
{
    const unsigned per_part = STATE_PART_SIZE / sizeof *processor->state.regs;
    return processor->changed_parts[0] >> first / per_part &
           ((2U << (last / per_part - first / per_part)) - 1);
}

static inline void set_register(Processor *processor, unsigned id, uint32_t value)
{
    uint32_t *regs = processor->state.regs;
    processor->changed_parts[0] |= (uint64_t)(regs[id] != value)
                                   << id * sizeof *regs / STATE_PART_SIZE;
    regs[id] = value;
}

/* `part` points into the processor's state. */
static inline void note_change(Processor *processor, const void *part)
{
    size_t number =
        (size_t)((const uint8_t *)part - (uint8_t *)&processor->state) / STATE_PART_SIZE;
    processor->changed_parts[number / 64] |= UINT64_C(1) << number % 64;
}

/* processor.c */
void report(Processor *processor, const Mistake *mistake, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* passes.c */
typedef enum DrawKind {
    DRAW_ARRAYS,
    DRAW_ELEMENTS,
    DRAW_IMMEDIATE,
} DrawKind;

void add_draw(Processor *processor, DrawKind kind);
void finish_pass(Processor *processor);
/* Not zeroed. It lasts as long as the open pass. */
void *pass_allocate(Processor *processor, size_t size);
/* The same, for attributes, the last of which is read as four words however small it is. */
void *pass_allocate_padded(Processor *processor, size_t size);
const void *pass_copy(Processor *processor, const void *data, size_t size);

/* attributes.c. False if there is nothing to draw. */
bool load_vertices(Processor *processor, DrawKind kind, Draw *draw);

/* sources.c: finds what the draw's pixels depend on, and gives it those textures. */
void find_sources(Processor *processor, Draw *draw);

extern const Mistake out_of_reach, beyond_limits, not_emulated, not_a_number;

enum {
    /* Of vertices and state. A console's longest lists need a hundredth of this. */
    MAX_LIST_BYTES = 256 << 20,
};
