/* Byte order marks, encodings and line ends. */
#include "core/base/text_file.h"

#include <string.h>

char *after_byte_order_mark(char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return strncmp(text, mark, strlen(mark)) == 0 ? text + strlen(mark) : text;
}

bool check_is_text(const char *text, size_t size, const char *name, Failure *failure)
{
    return strlen(text) == size ||
           fail(failure, STATUS_OWN_FAILURE, "%s is binary or UTF-16; save it as UTF-8", name);
}

char *take_line(char **rest)
{
    char *line = *rest;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    return line;
}
