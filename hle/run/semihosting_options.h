/* What the user can allow a bare-metal program that uses semihosting. */
#pragma once

#include <stdbool.h>

typedef struct SemihostingOptions {
    const char **folders; /* whose files it may use, besides the current one; an stb_ds array */
    bool runs_commands;   /* on the host, through SYS_SYSTEM */
} SemihostingOptions;
