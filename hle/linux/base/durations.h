/* Arithmetic on times. They are nanoseconds, and saturate at NO_DEADLINE. */
#pragma once

#include "core/base/clock.h"
#include "hle/sched/scheduler.h"

#include <sys/time.h>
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
