/* Words a stage's first complaint. */
#include "hle/horizon/gpu/common/mistakes.h"

#include <stdarg.h>
#include <stdio.h>

bool complain(Complaint *complaint, const Mistake *mistake, const char *format, ...)
{
    if (complaint->mistake)
        return false;
    complaint->mistake = mistake;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(complaint->message, sizeof complaint->message, format, arguments);
    va_end(arguments);
    return false;
}
