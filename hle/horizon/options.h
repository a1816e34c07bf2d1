/* What the user can set for a 3DS guest. */
#pragma once

#include "core/base/base.h"

typedef struct HorizonOptions {
    uint64_t frames;      /* 0 for no limit */
    const char **presses; /* "KEY@FRAME"; an stb_ds array */
    const char *script;
    const char *sdmc;
    const char *romfs;
} HorizonOptions;
