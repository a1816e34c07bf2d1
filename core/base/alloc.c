#include "core/base/alloc.h"

#include "core/base/failure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block)
{
    if (!block)
        fatal("out of memory: the host, or ulimit -v, allows no more");
    return block;
}

void *alloc_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *alloc_resize(void *block, size_t size)
{
    return checked(realloc(block, size ? size : 1));
}

char *alloc_string(const char *text)
{
    return checked(strdup(text));
}

char *alloc_vprintf(const char *format, va_list arguments)
{
    char *text = NULL;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *alloc_printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    return text;
}
