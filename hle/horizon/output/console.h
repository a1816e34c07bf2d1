/* Turns what libctru's console is told to draw into plain lines. */
#pragma once

#include "core/base/base.h"

/* Starts zeroed. */
typedef struct Console {
    enum {
        CONSOLE_TEXT,
        CONSOLE_ESCAPE,
        CONSOLE_SEQUENCE
    } state;
    unsigned arguments[2], argument_index;
    unsigned row, column;
    bool line_open;
    bool returned; /* a carriage return has just ended the line */
} Console;

/*
 * Colours are dropped. A move to the right becomes a space, and any other move ends the line.
 * `plain` needs room for `size` bytes. Returns its length.
 */
size_t console_flatten(Console *console, const char *text, size_t size, char *plain);
