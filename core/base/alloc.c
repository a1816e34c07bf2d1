/* Wraps malloc and its relatives, so that running out of memory ends faultline with a message. */
#include "core/base/alloc.h"

#include "core/base/failure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *alloc_checked(void *block)
{
    if (!block)
        fatal("out of memory: the host, or ulimit -v, allows no more");
    return block;
}

void *alloc_zeroed(size_t count, size_t size)
{
    return alloc_checked(calloc(count ? count : 1, size ? size : 1));
}

void *alloc_resize(void *block, size_t size)
{
    return alloc_checked(realloc(block, size ? size : 1));
}

char *alloc_string(const char *text)
{
    return alloc_checked(strdup(text));
}

char *alloc_vprintf(const char *format, va_list arguments)
{
    char *text = NULL;
    return alloc_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *alloc_printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    return text;
}

FILE *alloc_stream(char **text, size_t *size)
{
    return alloc_checked(open_memstream(text, size));
}

void alloc_stream_end(FILE *stream)
{
    bool failed = ferror(stream);
    if (fclose(stream) != 0 || failed)
        alloc_checked(NULL);
}
