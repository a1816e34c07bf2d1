/* How the stages report what a console would not draw, or what we cannot. */
#pragma once

#include "core/base/base.h"

typedef enum Consequence {
    CONSOLE_FREEZES,
    CONSOLE_DRAWS_WRONGLY,
    CONSOLE_READS_STALE_DATA,
    NOT_EMULATED,
} Consequence;

/* One kind of mistake. Each is a constant, which its address identifies. */
typedef struct Mistake {
    Consequence consequence;
    const char *help; /* or NULL */
} Mistake;

/* The first mistake that a stage has met. It starts zeroed. */
typedef struct Diagnostic {
    const Mistake *mistake;
    char message[200];
} Diagnostic;

/* Always false, so that a caller can write `return note_mistake(...)`. */
bool note_mistake(Diagnostic *diagnostic, const Mistake *mistake, const char *format, ...)
    PRINTF_LIKE(3, 4);
