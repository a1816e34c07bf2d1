/* What the handlers of semihosting calls share: failing, waiting, and reaching guest memory. */
#pragma once

#include "hle/semihosting/state.h"

#include <limits.h>

/* Sets the error that SYS_ERRNO gives, and returns -1. */
int64_t semihost_fail(Semihost *semihost, int error);
/* Passes a host call's result on, or fails with its error. `subject` is a path, or empty. */
int64_t semihost_result(Semihost *semihost, long result, const char *subject);
/* Fails with a warning, which `help` may follow. */
int64_t semihost_refuse(Semihost *semihost, int error, const char *help, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* Has the handler called again once the descriptor is ready. */
int64_t semihost_wait(Semihost *semihost, int fd, short events);

/* If the program's memory does not allow the access, each of these warns and sets EFAULT. */
MUST_CHECK bool semihost_may_access(Semihost *semihost, GuestAddr address, uint64_t size,
                                    Access access);
MUST_CHECK bool semihost_copy_in(Semihost *semihost, GuestAddr address, void *out, size_t size);
MUST_CHECK bool semihost_copy_out(Semihost *semihost, GuestAddr address, const void *data,
                                  size_t size);
MUST_CHECK bool semihost_copy_string(Semihost *semihost, GuestAddr address, char text[PATH_MAX]);
