/* Reading the clocks, and sleeping by them. */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/durations.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/signals/signals.h"
#include "hle/linux/time/time.h"

#include <sys/timerfd.h>
#include <sys/times.h>

enum {
    TICKS_PER_SECOND = 100,
    /* A negative clock id is a process's or thread's id, inverted, above three bits of kind. */
    CPU_CLOCK_OF_THREAD = 4,
    CLOCK_OF_DEVICE = 3, /* in place of a kind: the number is a descriptor */
    CPU_CLOCK_KIND_BITS = 3,
};

static const uint64_t seeded_uptime = 1000 * SECOND_NS;

static bool read_host_clock(Process *process, int clock, uint64_t *time)
{
    struct timespec now;
    return HOST_CALL(process->host, SYS_clock_gettime, clock, &now) == 0 &&
           time_from_timespec(&now, time);
}

/* Other processes compare their monotonic time with the guest's, so it is the host's. */
void clocks_start(Process *process)
{
    uint64_t now;
    process->monotonic_base = seeded_uptime;
    if (!host_is_seeded(process->host) && read_host_clock(process, CLOCK_MONOTONIC, &now))
        process->monotonic_base = now - host_monotonic_ns(process->host);
}

static uint64_t own_instructions(const Process *process)
{
    return process->machine->instructions - process->forked_at;
}

static uint64_t process_cpu_time(Process *process)
{
    uint64_t time;
    if (host_is_seeded(process->host) || !read_host_clock(process, CLOCK_PROCESS_CPUTIME_ID, &time))
        return own_instructions(process);
    return time;
}

void clocks_switch_to(Process *process, Thread *next)
{
    const uint64_t now =
        process->times_threads ? process_cpu_time(process) : own_instructions(process);
    if (process->running)
        process->running->cpu_time += time_until(now, process->running_since);
    process->running_since = now;
    process->running = next;
}

void clocks_restart_cpu_time(Thread *survivor)
{
    Process *process = survivor->process;
    process->forked_at = process->machine->instructions;
    process->running_since = survivor->cpu_time = 0;
}

/*
 * Timing threads costs a host call at each switch, so it starts with the first question. The time
 * until then is shared out by instructions.
 */
static uint64_t thread_cpu_time(Thread *thread)
{
    Process *process = thread->process;
    clocks_switch_to(process, process->running);
    if (!process->times_threads) {
        process->times_threads = true;
        process->running_since = process_cpu_time(process);
        for (Thread *each = TAILQ_FIRST(&process->threads); each; each = TAILQ_NEXT(each, link))
            each->cpu_time = (unsigned __int128)each->cpu_time * process->running_since /
                             max_u64(own_instructions(process), 1);
    }
    return thread->cpu_time;
}

static bool read_cpu_clock(Thread *thread, int clock, uint64_t *time)
{
    Process *process = thread->process;
    const int id = ~(clock >> CPU_CLOCK_KIND_BITS);
    if ((clock & CLOCK_OF_DEVICE) == CLOCK_OF_DEVICE)
        return read_host_clock(process, clock, time);
    if (clock & CPU_CLOCK_OF_THREAD) {
        Thread *owner = id ? thread_with_id(process, id) : thread;
        *time = owner ? thread_cpu_time(owner) : 0;
        return owner != NULL;
    }
    if (id && id != process_id(process))
        return read_host_clock(process, clock, time);
    *time = process_cpu_time(process);
    return true;
}

bool clock_counts_cpu(int clock)
{
    return clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
}

static bool is_coarse(int clock)
{
    return clock == CLOCK_REALTIME_COARSE || clock == CLOCK_MONOTONIC_COARSE;
}

bool clock_has_timers(int clock)
{
    return clock != CLOCK_MONOTONIC_RAW && !is_coarse(clock);
}

int clock_for_any_thread(const Thread *thread, int clock)
{
    const int own_by_id = -2;
    if (clock != CLOCK_THREAD_CPUTIME_ID && clock != own_by_id)
        return clock;
    return (int)(~(unsigned)thread->tid << CPU_CLOCK_KIND_BITS) | CPU_CLOCK_OF_THREAD;
}

bool clock_read(Thread *thread, int clock, uint64_t *time)
{
    Process *process = thread->process;
    /* File times, timerfds and other processes go by the host's versions of these. */
    if ((is_coarse(clock) || clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_BOOTTIME ||
         clock == CLOCK_TAI) &&
        !host_is_seeded(process->host)) {
        *time = clock_ns(clock);
        return true;
    }
    switch (clock) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_REALTIME_ALARM:
    case CLOCK_TAI:
        *time = host_realtime_ns(process->host);
        return true;
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_BOOTTIME:
    case CLOCK_BOOTTIME_ALARM:
        *time = process->monotonic_base + host_monotonic_ns(process->host);
        return true;
    case CLOCK_PROCESS_CPUTIME_ID:
        *time = process_cpu_time(process);
        return true;
    case CLOCK_THREAD_CPUTIME_ID:
        *time = thread_cpu_time(thread);
        return true;
    default:
        return clock < 0 && read_cpu_clock(thread, clock, time);
    }
}

uint64_t clock_deadline(Thread *thread, int clock, uint64_t time)
{
    uint64_t now;
    if (time == NO_DEADLINE || !clock_read(thread, clock, &now))
        return NO_DEADLINE;
    return time_add(host_monotonic_ns(thread->process->host), time_until(time, now));
}

int64_t sys_clock_gettime(Call *call)
{
    uint64_t now;
    if (!clock_read(call->thread, call->arg[0], &now))
        return -EINVAL;
    *(struct timespec *)call->data[1] = timespec_of(now);
    return 0;
}

int64_t sys_clock_getres(Call *call)
{
    uint64_t now;
    if (!clock_read(call->thread, call->arg[0], &now))
        return -EINVAL;
    if (is_coarse(call->arg[0]) && !host_is_seeded(call->process->host))
        return CALL_HOST(call, clock_getres, call->arg[0], call->data[1]);
    if (call->data[1])
        *(struct timespec *)call->data[1] = timespec_of(1);
    return 0;
}

int64_t sys_gettimeofday(Call *call)
{
    if (call->data[0])
        *(struct timeval *)call->data[0] = time_to_timeval(host_realtime_ns(call->process->host));
    return 0;
}

int64_t sys_times(Call *call)
{
    Process *process = call->process;
    const uint64_t tick = SECOND_NS / TICKS_PER_SECOND;
    struct tms *times = call->data[0];
    if (times && host_is_seeded(process->host))
        times->tms_utime = process_cpu_time(process) / tick;
    else if (times)
        CALL_HOST(call, times, times);
    return (process->monotonic_base + host_monotonic_ns(process->host)) / tick;
}

int64_t sys_getrusage(Call *call)
{
    const int64_t who = call->arg[0];
    struct rusage *usage = call->data[1];
    const int64_t result = CALL_HOST(call, getrusage, who, usage);
    if (host_is_seeded(call->process->host)) {
        *usage = (struct rusage){0};
        if (who == RUSAGE_SELF)
            usage->ru_utime = time_to_timeval(process_cpu_time(call->process));
    }
    if (who == RUSAGE_THREAD) {
        usage->ru_utime = time_to_timeval(thread_cpu_time(call->thread));
        usage->ru_stime = time_to_timeval(0);
    }
    return result;
}

int64_t sys_clock_nanosleep(Call *call)
{
    const int clock = call->arg[0];
    const bool absolute = call->arg[1] & TIMER_ABSTIME;
    uint64_t wanted, now;
    if (!time_from_timespec(call->data[2], &wanted) || clock == CLOCK_THREAD_CPUTIME_ID ||
        !clock_read(call->thread, clock, &now))
        return -EINVAL;
    if (!clock_has_timers(clock))
        return -EOPNOTSUPP;
    uint64_t *end = &call->progress;
    if (!call->retried)
        *end = absolute ? wanted : time_add(now, wanted);
    if (now >= *end) {
        scheduler_yield(call->process->scheduler, call->thread->task);
        return 0;
    }
    call->has_deadline = false;
    call->awaits_signal = true;
    call_set_timeout(call, *end == NO_DEADLINE ? NO_DEADLINE : *end - now);
    const int64_t result = call_wait(call, NULL, 0, -EINTR);
    const struct timespec left = timespec_of(*end - now);
    if (result == -EINTR && !absolute && call_store(call, 3, &left) != 0)
        return -EFAULT;
    return result;
}

int64_t sys_timerfd_create(Call *call)
{
    const int64_t fd = CALL_HOST(call, timerfd_create, call->arg[0], call->host[1]);
    if (fd >= 0)
        descriptor_set(call->process, fd, DESCRIPTOR_STREAM, call->arg[0]);
    return fd;
}

int64_t sys_timerfd_settime(Call *call)
{
    struct itimerspec *setting = call->data[2];
    const Descriptor *descriptor = descriptor_get(call->process, call->host[0]);
    int flags = call->arg[1];
    uint64_t when, now;
    /* The host's timer knows nothing of the seeded clock. */
    if (descriptor && host_is_seeded(call->process->host) && (flags & TFD_TIMER_ABSTIME) &&
        time_from_timespec(&setting->it_value, &when) && when &&
        clock_read(call->thread, descriptor->value, &now)) {
        setting->it_value = timespec_of(max_u64(time_until(when, now), 1));
        flags = 0;
    }
    return CALL_HOST(call, timerfd_settime, call->host[0], flags, setting, call->data[3]);
}
