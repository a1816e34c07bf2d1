/* What a console allows a program, and how faultline says that it has refused something. */
#pragma once

#include "hle/horizon/kernel/thread.h"

/* Adds a console-limit warning with the caller's call chain. `help` may be NULL. */
void console_refuses(const Thread *caller, const char *help, const char *format, ...)
    PRINTF_LIKE(3, 4);
