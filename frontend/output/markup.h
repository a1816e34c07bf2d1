/* Text within XML or HTML. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* For text that is printable already, line breaks aside. */
void markup_escape(FILE *stream, const char *text);
/* For any bytes. Good in an element, and in an attribute with double quotes. */
void markup_text(FILE *stream, const char *text);

/* For a data URL. */
void markup_base64(FILE *stream, const uint8_t *bytes, size_t size);
