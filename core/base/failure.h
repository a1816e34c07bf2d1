/* Why faultline itself cannot go on, as opposed to a finding about the guest. */
#pragma once

#include "core/base/base.h"

typedef enum ExitStatus {
    STATUS_ERROR_FINDING = 123,
    STATUS_LIMIT = 124,
    STATUS_OWN_FAILURE = 125, /* bad usage too */
    STATUS_CANNOT_LOAD = 126,
    STATUS_NO_SUCH_FILE = 127,
    STATUS_SIGNAL_BASE = 128,
} ExitStatus;

/* Lower layers fill one in; the frontend prints it as one line and exits with its status. */
typedef struct Failure {
    ExitStatus status;
    char message[1024];
} Failure;

/* Always false, so that a caller can write `return fail(...)`. */
bool fail(Failure *failure, ExitStatus status, const char *format, ...) PRINTF_LIKE(3, 4);

/* For what no caller could mend, such as exhausted host memory. The handler must not return. */
_Noreturn void fatal(const char *format, ...) PRINTF_LIKE(1, 2);
void fatal_set_handler(void (*handler)(const Failure *failure));
