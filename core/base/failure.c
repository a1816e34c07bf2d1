/* Fills in failures, and ends faultline on a fatal one. */
#include "core/base/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void (*fatal_handler)(const Failure *failure);

bool fail(Failure *failure, ExitStatus status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    failure->status = status;
    (void)vsnprintf(failure->message, sizeof failure->message, format, arguments);
    va_end(arguments);
    return false;
}

void fatal(const char *format, ...)
{
    Failure failure = {.status = STATUS_OWN_FAILURE};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(failure.message, sizeof failure.message, format, arguments);
    va_end(arguments);
    if (fatal_handler)
        fatal_handler(&failure);
    abort();
}

void fatal_set_handler(void (*handler)(const Failure *failure))
{
    fatal_handler = handler;
}
