/* The guest's clocks and timers. */
#pragma once

#include "hle/linux/base/durations.h"
#include "hle/linux/base/state.h"

#include <time.h>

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

/* System calls */

Handler sys_clock_gettime, sys_clock_getres, sys_gettimeofday, sys_times, sys_getrusage,
    sys_clock_nanosleep, sys_timerfd_create, sys_timerfd_settime;
Handler sys_getitimer, sys_setitimer, sys_timer_create, sys_timer_delete, sys_timer_getoverrun,
    sys_timer_gettime, sys_timer_settime;
