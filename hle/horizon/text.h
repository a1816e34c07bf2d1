/* Text for traces and findings, and the UTF-16 in which Horizon keeps its own. */
#pragma once

#include "core/base/base.h"

#include <sys/types.h>

/* Starts zeroed. What does not fit is cut off. */
typedef struct Line {
    char text[512];
    size_t length;
} Line;

void line_add(Line *line, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * Each converts up to a terminator and writes one; `capacity` counts it. They return the length, or
 * -1 if the text is malformed or too long, in which case `out` holds its good start.
 */
ssize_t utf16_to_utf8(const uint16_t *text, size_t max_units, char *out, size_t capacity);
ssize_t utf8_to_utf16(const char *text, uint16_t *out, size_t capacity);
