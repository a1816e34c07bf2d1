/* A block for Unicorn's code generator: counted, checked, and with its calls tracked. */
#pragma once

#include "core/engine/unicorn/decode.h"

typedef struct PortableStep {
    CodeKey key;
    uint32_t encoding;
    uint16_t end; /* of its host code */
    uint8_t form;
    CountId entries; /* its block's */
} PortableStep;

typedef struct PortableLink {
    Link link;
    TranslationBlock *tb;
    int slot;
} PortableLink;

typedef struct PortableBlock {
    Block base;
    TranslationBlock tb;
    PortableLink links[2];
    uint32_t callbacks;
    unsigned count;
    PortableStep steps[];
} PortableBlock;

bool portable_buffer_is_full(void);

/* NULL, with `fault` filled in, if the code cannot be fetched. */
PortableBlock *portable_translate(CodeKey key, Fault *fault);

/* The jump that a block's result says it left by, or NULL if that cannot be linked. */
PortableLink *portable_exit_link(uintptr_t result);
void portable_link(PortableLink *from, PortableBlock *to);
void portable_unlink(Link *link);
