/* Styled, escaped text. */
#include "frontend/output/text.h"

#include "core/base/alloc.h"
#include "core/base/printable.h"
#include "frontend/output/markup.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const style_codes[] = {
    [STYLE_STRONG] = "1",   [STYLE_FAINT] = "2",      [STYLE_FRAME] = "1;34",
    [STYLE_ERROR] = "1;31", [STYLE_WARNING] = "1;33", [STYLE_ADVICE] = "1;36",
};

static const char *const style_classes[] = {
    [STYLE_STRONG] = "strong", [STYLE_FAINT] = "faint",     [STYLE_FRAME] = "frame",
    [STYLE_ERROR] = "error",   [STYLE_WARNING] = "warning", [STYLE_ADVICE] = "advice",
};

static void print_html(FILE *stream, Style style, const char *safe)
{
    bool styled = style != STYLE_PLAIN && safe[0];
    if (styled)
        (void)fprintf(stream, "<span class=\"%s\">", style_classes[style]);
    markup_escape(stream, safe);
    (void)fputs(styled ? "</span>" : "", stream);
}

void text_print(const TextOutput *out, Style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    char *safe = printable(text);
    if (out->html)
        print_html(out->stream, style, safe);
    else if (out->colour && style != STYLE_PLAIN && safe[0])
        (void)fprintf(out->stream, "\033[%sm%s\033[0m", style_codes[style], safe);
    else
        (void)fputs(safe, out->stream);
    free(safe);
    free(text);
}

void text_end_line(const TextOutput *out)
{
    (void)fputc('\n', out->stream);
}

Phrase grouped(uint64_t number)
{
    Phrase tail = {""};
    for (; number >= 1000; number /= 1000)
        tail = phrase(",%03" PRIu64 "%s", number % 1000, tail.text);
    return phrase("%" PRIu64 "%s", number, tail.text);
}

/* The number of digits at `text`, if they count something; otherwise 0. */
static size_t amount_length(const char *text)
{
    static const char *const units[] = {" bytes", "-byte",  " instructions",
                                        " calls", " times", " frames"};
    const size_t most_digits = 19;
    size_t digits = strspn(text, "0123456789");
    for (size_t i = 0; digits && digits <= most_digits && i < COUNT_OF(units); i++) {
        if (strncmp(text + digits, units[i], strlen(units[i])) == 0)
            return digits;
    }
    return 0;
}

void text_sentence(const TextOutput *out, Style style, const char *sentence)
{
    char *result = alloc_zeroed(strlen(sentence) + 1, 2);
    char *end = result;
    for (const char *at = sentence; *at;) {
        size_t digits = at == sentence || strchr(" (", at[-1]) ? amount_length(at) : 0;
        if (digits)
            end = stpcpy(end, grouped(strtoull(at, NULL, 10)).text);
        else
            *end++ = *at++;
        at += digits;
    }
    text_print(out, style, "%s", result);
    free(result);
}
