/* The PICA200's command processor. It keeps the registers, and turns command lists into passes. */
#pragma once

#include "hle/horizon/gpu/commands/pool.h"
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
    /* Copies a range that it reaches, `offset` into a buffer, to memory that is the pool's. */
    void (*read)(void *context, Input input, uint32_t buffer, uint32_t offset, uint32_t size,
                 uint8_t *copy, Pool *pool);
    /* A draw samples this. The first time in a pass, its `source` is still NULL. */
    void (*use_texture)(void *context, Texture *texture);
    void (*clear_texture_cache)(void *context);
    /* `has_new_shaders` is false if its shaders ran lately, with the same settings. */
    void (*note_draw)(void *context, const Draw *draw, const RenderTarget *target,
                      bool has_new_shaders);
    /* Takes over the hold on the pass's pool. */
    void (*finish_pass)(void *context, Pass *pass);
    void (*report)(void *context, const Diagnostic *diagnostic);
} Bus;

typedef struct Processor Processor;

/* All of its state is in the arena. */
Processor *processor_create(Arena *arena, const Bus *bus);
/* The bus reaches the list. */
void processor_run(Processor *processor, uint32_t address, uint32_t size);
