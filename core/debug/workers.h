/* Search workers: copies of this process, one for each core, that test without changing it. */
#pragma once

#include "core/base/base.h"

#include <signal.h>
#include <sys/types.h>

typedef struct Worker {
    pid_t pid;
    int pipe;
} Worker;

/* One for each core that this process may use, up to a limit. */
size_t workers_most(void);

/* Runs in a copy, which is asked about rising indexes. It must not touch what processes share. */
typedef bool WorkerTest(void *context, size_t index);

/*
 * The first index below `count` that passes the test or could not be tried, or else `count`.
 * It returns soon after a signal handler sets `interrupted`.
 */
size_t workers_find_first(size_t count, size_t most_workers, WorkerTest *test, void *context,
                          const volatile sig_atomic_t *interrupted);

/*
 * Workers that take numbered jobs in order, and share no memory unless they map it. All but one
 * start at once, on the other cores. The last works only while the caller waits.
 */
typedef struct WorkerQueue WorkerQueue;
typedef void WorkerJob(void *context, size_t index);

/* For a process that worker_begin has made. NULL if there is no job or no worker. */
WorkerQueue *worker_queue_start(size_t jobs, WorkerJob *run, void *context);
/*
 * Waits until a job ends, or for a moment, and gives the CPU time that the busiest worker took
 * meanwhile. False if no worker is left.
 */
bool worker_queue_wait(WorkerQueue *queue, uint64_t *nanoseconds);
void worker_queue_stop(WorkerQueue *queue);

/* What to do once, in this process, if an answer keeps it waiting for long enough to notice. */
typedef struct DelayNotice {
    void (*give)(const void *context);
    const void *context;
} DelayNotice;

/* Calls `function` in a copy that shares no memory with anything, and does not wait for it. */
Worker worker_begin(char *(*function)(void *context), void *context);
/*
 * Returns the text that it gave, for the caller to free. NULL if the copy could not be made, died,
 * or was interrupted. `notice` may be NULL.
 */
char *worker_finish(Worker worker, const volatile sig_atomic_t *interrupted,
                    const DelayNotice *notice);
