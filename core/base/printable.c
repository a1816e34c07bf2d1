/* Escapes control characters and invalid UTF-8 in untrusted text. */
#include "core/base/printable.h"

#include "core/base/alloc.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static bool reorders_text(wchar_t c)
{
    return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

/* The length of the harmless character at `text`, or 0. */
static size_t harmless_length(const char *text, size_t capacity)
{
    if ((unsigned char)*text < 0x80)
        return *text >= ' ' && *text <= '~';
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    wchar_t c = 0;
    size_t length = mbrtowc(&c, text, capacity, &(mbstate_t){0});
    bool harmless = length <= capacity && iswprint((wint_t)c) && !reorders_text(c);
    uselocale(before);
    return harmless ? length : 0;
}

char *printable(const char *text)
{
    const size_t escape_size = sizeof "\\xff";
    size_t capacity = strlen(text);
    char *copy = alloc_zeroed(capacity + 1, escape_size);
    for (char *out = copy; capacity;) {
        size_t length = harmless_length(text, capacity);
        if (length) {
            out = mempcpy(out, text, length);
        } else {
            out += snprintf(out, escape_size, "\\x%02x", (unsigned char)*text);
            length = 1;
        }
        text += length;
        capacity -= length;
    }
    return copy;
}
