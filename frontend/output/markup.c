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
