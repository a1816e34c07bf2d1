/* What a client can ask the engine to add to one instruction, as it is translated. */
#pragma once

#include "core/base/base.h"

typedef struct Probes {
    uint32_t callbacks; /* any bits; they are handed back before each execution */
} Probes;
