/* Search workers: copies of this process, one for each core, that test without changing it. */
#pragma once

#include "core/base/base.h"

#include <signal.h>

/* Runs in a copy, which is asked about rising indexes. It must not touch what processes share. */
typedef bool WorkerTest(void *context, size_t index);

/*
 * The first index below `count` that passes the test or could not be tried, or else `count`.
 * It returns soon after a signal handler sets `interrupted`.
 */
size_t workers_find_first(size_t count, size_t most_workers, WorkerTest *test, void *context,
                          const volatile sig_atomic_t *interrupted);

/*
 * Calls `function` in a copy that shares no memory with anything, and returns the text that it gave
 * for the caller to free. NULL if the copy could not be made, died, or was interrupted.
 */
char *worker_compute(char *(*function)(void *context), void *context,
                     const volatile sig_atomic_t *interrupted);
