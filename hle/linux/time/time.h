/* The guest's clocks and timers. Times are nanoseconds, and saturate at NO_DEADLINE. */
#pragma once

#include "core/base/clock.h"
#include "hle/linux/state.h"

#include <time.h>

#define MILLISECOND 1000000ULL
#define MICROSECOND 1000ULL

static inline uint64_t time_add(uint64_t a, uint64_t b)
{
    return a + b < a ? NO_DEADLINE : a + b;
}

static inline uint64_t time_until(uint64_t then, uint64_t now)
{
    return then > now ? then - now : 0;
}

static inline struct timeval time_to_timeval(uint64_t time)
{
    return (struct timeval){time / SECOND_NS, time % SECOND_NS / MICROSECOND};
}

/* Each is false for a negative time or too large a fraction. */
MUST_CHECK bool time_from_timespec(const struct timespec *given, uint64_t *time);
MUST_CHECK bool time_from_timeval(const struct timeval *given, uint64_t *time);

/* Gives the call this timeout, unless it is NULL. False if it is not valid. */
MUST_CHECK bool call_set_timespec(Call *call, const struct timespec *timeout);

void clocks_start(Process *process);
/* Charges the CPU time so far to the thread that had it. `next` may be NULL. */
void clocks_switch_to(Process *process, Thread *next);
/* In the child of a fork. */
void clocks_restart_cpu_time(Thread *survivor);
/* False if there is no such clock. */
MUST_CHECK bool clock_read(Thread *thread, int clock, uint64_t *time);
bool clock_counts_cpu(int clock);
bool clock_has_timers(int clock);
/* The id that means to every thread what `clock` means to this one. */
int clock_for_any_thread(const Thread *thread, int clock);
/* The scheduler's deadline for the moment when a real-time or monotonic clock reads `time`. */
uint64_t clock_deadline(Thread *thread, int clock, uint64_t time);

/* setitimer's timers outlive an exec, so the host has them during one. */
void timers_give_to_host(Process *process);
void timers_take_from_host(Process *process);
void timers_delete_all(Process *process);
