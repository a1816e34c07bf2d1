/*
 * One system call in progress.
 *
 * A handler sees widened arguments and returns a result or a negative errno. One that must wait
 * returns what a call_wait function gives it, and is called again each time its thread wakes.
 */
#pragma once

#include "hle/linux/base/layouts.h"
#include "hle/sched/scheduler.h"

#include <errno.h>
#include <sys/syscall.h>

typedef struct Process Process;
typedef struct Thread Thread;

enum {
    MAX_ARGUMENTS = 6,
    /* Results beyond the errnos. */
    RESULT_PARKED = -5000,
    RESULT_RESTARTABLE = -5001, /* EINTR, unless the signal's handler has SA_RESTART */
    RESULT_NONE = -5002,        /* the handler has set the registers itself */
    RESULT_THREAD_GONE = -5003,
    RESULT_REPEAT = -5004, /* the call is made again, after any signal handler */
};

typedef struct Scratch {
    struct ScratchBlock *blocks;
    size_t used; /* of the oldest block, which outlives the call */
} Scratch;

typedef struct Call {
    Process *process;
    Thread *thread;
    const struct Syscall *row;
    GuestAddr pc;
    int64_t arg[MAX_ARGUMENTS]; /* pointers are guest addresses */
    union {
        long host[MAX_ARGUMENTS];  /* as a host call takes them */
        void *data[MAX_ARGUMENTS]; /* converted copies of paths and structures, or NULL */
    };
    unsigned outputs; /* the set of those to copy back */

    /* What lasts from one try to the next. */
    bool parked, retried, on_helper, has_deadline;
    bool awaits_signal; /* by its own wish, so that it is never deadlocked */
    bool has_own_copy;  /* of its descriptor, in host[0]: another thread closed the original */
    uint64_t deadline;
    uint64_t progress;
    void *state;
    Scratch scratch;

    bool is_held; /* its handler has returned this, and the rest waits for the run to end */
    int64_t held_result;
    bool restartable; /* it was interrupted just now */
    uint64_t first_register;
} Call;

typedef int64_t Handler(Call *call);

#define CALL_HOST(call, name, ...) HOST_CALL((call)->process->host, SYS_##name, __VA_ARGS__)

/* Makes the interrupted call run again when the thread next does. */
void call_restart(Thread *thread);
void call_release(Call *call);

/* Zeroed memory that lasts until the call ends. */
void *call_scratch(Call *call, size_t size) __attribute__((returns_nonnull));
void call_clear_scratch(Call *call);

/* Writes `data` where the structure argument `index` points, unless that is NULL. */
int call_store(Call *call, unsigned index, const void *data);

/* Names the missing feature once and gives -error. */
#define CALL_UNIMPLEMENTED(call, error, ...)                                                       \
    (findings_unimplemented((call)->process->machine, (call)->thread->task->thread, __VA_ARGS__),  \
     (int64_t) - (error))

/* Deadlines. The waiting itself is in signals/signals.h, because a signal can end any wait. */

/* The first try's deadline stands. */
void call_set_deadline(Call *call, uint64_t deadline);
void call_set_timeout(Call *call, uint64_t nanoseconds);
/* Gives the call this timeout, unless it is NULL. False if it is not valid. */
MUST_CHECK bool call_set_timespec(Call *call, const struct timespec *timeout);
uint64_t call_time_left(const Call *call);

static inline bool call_timed_out(const Call *call)
{
    return call->has_deadline && call_time_left(call) == 0;
}

/* Has a parked call tried again. */
void call_wake(Thread *thread);
