/* The process that AFL++ starts as its target. It runs every input itself, without forking. */
#pragma once

#include "frontend/fuzz/searches.h"

enum {
    DEPTH_MAP_SIZE = 1 << 12,
    MAP_SIZE = EDGE_MAP_SIZE + DEPTH_MAP_SIZE,
};

/* The copy of the first seed that each worker starts the program with. */
#define FIRST_INPUT_NAME "afl/.first-input"

/* Names the folder in which a worker leaves finds of its own for AFL++. */
#define OWN_QUEUE_VARIABLE "FAULTLINE_OWN_QUEUE"

int serve_afl(Settings *settings);
