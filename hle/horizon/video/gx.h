/* GX, the GPU's engines for filling, copying and converting images. */
#pragma once

#include "hle/horizon/horizon.h"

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

/* Returns the interrupt that tells of its end. */
Interrupt gx_execute(Horizon *h, const uint32_t command[GX_COMMAND_WORDS]);
