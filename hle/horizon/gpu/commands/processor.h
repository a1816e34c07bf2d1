/* The PICA200's command processor. It keeps the registers, and turns command lists into passes. */
#pragma once

#include "core/base/arena.h"
#include "hle/horizon/gpu/common/draw.h"
#include "hle/horizon/gpu/common/mistakes.h"

typedef enum Input {
    INPUT_COMMANDS,
    INPUT_VERTICES,
    INPUT_INDICES,
    INPUT_TEXTURE,
} Input;

/* The GPU's view of the rest of the console. Addresses are physical. */
typedef struct Bus {
    void *context;
    bool (*reaches)(void *context, uint32_t address, uint64_t size);
    /* Of a range that it reaches, `offset` into a buffer. The copy lasts to the end of the list. */
    const uint8_t *(*read)(void *context, Input input, uint32_t buffer, uint32_t offset,
                           uint32_t size);
    /* A draw samples this. The first time in a pass, its `source` is still NULL. */
    void (*use_texture)(void *context, Texture *texture);
    void (*clear_texture_cache)(void *context);
    /* `has_new_shaders` is false if its shaders ran lately, with the same settings. */
    void (*note_draw)(void *context, const Draw *draw, const RenderTarget *target,
                      bool has_new_shaders);
    /* Takes the pass over. */
    void (*finish_pass)(void *context, Pass *pass);
    void (*report)(void *context, const Diagnostic *diagnostic);
} Bus;

typedef struct Processor Processor;

/* All of its state is in the arena. */
Processor *processor_create(Arena *arena, const Bus *bus);
/* The bus reaches the list. */
void processor_run(Processor *processor, uint32_t address, uint32_t size);

void pass_free(Arena *arena, Pass *pass);
