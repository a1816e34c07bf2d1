/* Builds lines of text, and converts between UTF-8 and UTF-16. */
#include "hle/horizon/text.h"

#include "core/base/failure.h"

#include <iconv.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void line_add(Line *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line->text + line->length, sizeof line->text - line->length, format, arguments);
    va_end(arguments);
    line->length += strlen(line->text + line->length);
}

/* Leaves the number of bytes written in `out_size`. */
static bool convert(const char *to, const char *from, const void *in, size_t in_size, void *out,
                    size_t *out_size)
{
    iconv_t converter = iconv_open(to, from);
    if ((intptr_t)converter == -1)
        fatal("the C library cannot convert %s to %s", from, to);
    char *source = (char *)in;
    char *target = out;
    size_t capacity = *out_size;
    bool whole = iconv(converter, &source, &in_size, &target, &capacity) != (size_t)-1;
    iconv_close(converter);
    *out_size -= capacity;
    return whole;
}

ssize_t utf16_to_utf8(const uint16_t *text, size_t max_units, char *out, size_t capacity)
{
    size_t units = 0;
    while (units < max_units && text[units])
        units++;
    size_t size = capacity - 1;
    bool whole = convert("UTF-8", "UTF-16LE", text, 2 * units, out, &size);
    out[size] = '\0';
    return whole ? (ssize_t)size : -1;
}

ssize_t utf8_to_utf16(const char *text, uint16_t *out, size_t capacity)
{
    size_t size = 2 * (capacity - 1);
    bool whole = convert("UTF-16LE", "UTF-8", text, strlen(text), out, &size);
    out[size / 2] = 0;
    return whole ? (ssize_t)size / 2 : -1;
}
