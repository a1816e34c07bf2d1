/* The names of constants, for traces and messages. */
#pragma once

#include "core/base/base.h"

#include <stdio.h>

typedef struct Name {
    uint32_t value;
    const char *name;
} Name;

/* The bits under `choice_mask` hold one of several values; the others are flags. */
typedef struct Names {
    uint32_t choice_mask;
    const Name *names;
    size_t count;
} Names;

extern const Names names_none, names_signal, names_clock, names_at, names_directory, names_open,
    names_access, names_descriptor, names_fcntl, names_seek, names_family, names_protection,
    names_map, names_clone, names_futex, names_limit, names_mask_change;

void names_write(FILE *out, const Names *names, uint32_t value);
/* "SIGSEGV", or NULL for a real-time signal. */
const char *signal_name(int signal);
