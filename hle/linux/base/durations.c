/* Reads the times that a guest passes. */
#include "hle/linux/base/durations.h"

static bool time_from_parts(int64_t seconds, int64_t fraction, uint64_t unit, uint64_t *time)
{
    if (seconds < 0 || (uint64_t)fraction >= SECOND_NS / unit)
        return false;
    *time = (uint64_t)seconds < NO_DEADLINE / SECOND_NS ? seconds * SECOND_NS + fraction * unit
                                                        : NO_DEADLINE;
    return true;
}

bool time_from_timespec(const struct timespec *given, uint64_t *time)
{
    return time_from_parts(given->tv_sec, given->tv_nsec, 1, time);
}

bool time_from_timeval(const struct timeval *given, uint64_t *time)
{
    return time_from_parts(given->tv_sec, given->tv_usec, MICROSECOND, time);
}
