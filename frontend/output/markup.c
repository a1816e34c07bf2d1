/* Escapes text for XML and HTML. */
#include "frontend/output/markup.h"

#include "core/base/printable.h"

#include <limits.h>
#include <stdlib.h>

void markup_escape(FILE *stream, const char *text)
{
    static const char *const entities[UCHAR_MAX + 1] = {
        ['<'] = "&lt;", ['>'] = "&gt;", ['&'] = "&amp;", ['"'] = "&quot;"};
    for (; *text; text++) {
        const char *entity = entities[(unsigned char)*text];
        (void)(entity ? fputs(entity, stream) : fputc(*text, stream));
    }
}

void markup_text(FILE *stream, const char *text)
{
    char *safe = printable(text);
    markup_escape(stream, safe);
    free(safe);
}

void markup_base64(FILE *stream, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < size; i += 3) {
        uint32_t group = 0;
        for (size_t k = 0; k < 3; k++)
            group = group << 8 | (i + k < size ? bytes[i + k] : 0);
        for (size_t k = 0; k < 4; k++)
            (void)fputc(i + k <= size ? digits[group >> (18 - 6 * k) & 63] : '=', stream);
    }
}
