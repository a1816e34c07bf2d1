/* A thread schedule written out as a list of intervals, as `--schedule` takes it. */
#pragma once

#include "core/base/base.h"

typedef enum IntervalKind {
    INTERVAL_OF_THREAD, /* "2", or with a stop "2@0x4006f8:3" */
    INTERVAL_DEFAULT, /* "next:5": so many intervals, each for the thread that has waited longest */
    INTERVAL_OF_CLOCK, /* "time": no thread runs until the next timer expires */
} IntervalKind;

/*
 * An interval is one entry of a schedule. It lasts until its thread waits, yields, ends or has used
 * up a time slice. One with a stop also ends when the thread is about to execute that instruction
 * for the `count`th time. Places are used, and not instruction counts, so that a schedule survives
 * a change of environment.
 */
typedef struct ScheduleInterval {
    IntervalKind kind;
    uint32_t thread;
    GuestAddr stop; /* or 0 */
    uint64_t count;
} ScheduleInterval;

/* A schedule is an stb_ds array of intervals. Default intervals follow the last one. */

MUST_CHECK bool schedule_parse(const char *text, ScheduleInterval **schedule);
/* To be freed. */
char *schedule_text(const ScheduleInterval *schedule);
/* Adds an interval, and joins it to the last if both are default intervals. */
void schedule_append(ScheduleInterval **schedule, ScheduleInterval interval);
