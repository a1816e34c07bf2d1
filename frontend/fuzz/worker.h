/* The process that AFL++ starts as its target. It runs every input itself, without forking. */
#pragma once

#include "frontend/cli/settings.h"

enum {
    EDGE_MAP_SIZE = 1 << 16,
    DEPTH_MAP_SIZE = 1 << 12,
    MAP_SIZE = EDGE_MAP_SIZE + DEPTH_MAP_SIZE,
};

/* The copy of the first seed that each worker starts the program with. */
#define FIRST_INPUT_NAME "afl/.first-input"

int serve_afl(Settings *settings);
