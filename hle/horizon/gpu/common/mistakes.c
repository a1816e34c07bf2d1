/* Formats the message for the first mistake that a stage meets. */
#include "hle/horizon/gpu/common/mistakes.h"

#include <stdarg.h>
#include <stdio.h>

bool note_mistake(Diagnostic *diagnostic, const Mistake *mistake, const char *format, ...)
{
    if (diagnostic->mistake)
        return false;
    diagnostic->mistake = mistake;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(diagnostic->message, sizeof diagnostic->message, format, arguments);
    va_end(arguments);
    return false;
}
