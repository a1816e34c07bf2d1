/* GX commands, which fill, copy and convert images, and start command lists. */
#pragma once

#include "hle/horizon/video/lists.h"

typedef enum Interrupt {
    INTERRUPT_FILL_0,
    INTERRUPT_FILL_1,
    INTERRUPT_VBLANK_TOP,
    INTERRUPT_VBLANK_BOTTOM,
    INTERRUPT_TRANSFER,
    INTERRUPT_COMMAND_LIST,
    INTERRUPT_DMA,
    INTERRUPT_NONE,
} Interrupt;

enum {
    GX_COMMAND_WORDS = 8
};

/* A command that has started. */
typedef struct GxCommand {
    uint64_t duration_ns;
    Interrupt interrupt; /* that tells of its end */
    CommandList *list;   /* for the caller to finish then, or NULL */
} GxCommand;

GxCommand gx_start(Horizon *h, const uint32_t words[GX_COMMAND_WORDS]);
