/* Text files that people write in an editor, whichever way that editor saves them. */
#pragma once

#include "core/base/failure.h"

/* What follows UTF-8's byte order mark, or all of `text` if it has none. */
char *after_byte_order_mark(char *text);

/* Fails if a zero byte shows that the file `name` is not UTF-8. `text` has a terminator. */
bool check_is_text(const char *text, size_t size, const char *name, Failure *failure);

/* Cuts the next line off `*rest` and returns it, or NULL at the end. LF, CRLF and CR end a line. */
char *take_line(char **rest);
