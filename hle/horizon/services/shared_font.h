/* The system font as it lies in its memory block. The build makes it from a free font. */
#pragma once

#include <stdint.h>

enum {
    SHARED_FONT_BLOCK_SIZE = 0x332000
};

extern const uint8_t shared_font[];
extern const uint32_t shared_font_size;
