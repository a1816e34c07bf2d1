/* setitimer and the POSIX timers, on the scheduler's timers. */
#include "hle/linux/base/durations.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/signals/signals.h"
#include "hle/linux/time/time.h"

#include <limits.h>

enum {
    INTERVAL_TIMERS = 3,
    MAX_TIMERS = 1 << 16,
    /* A CPU clock stands still while the guest sleeps; do not look at it more often than this. */
    CPU_CLOCK_STEP = 250 * MICROSECOND,
};

typedef struct GuestTimer {
    Timer timer;
    Process *process;
    int clock;
    int id; /* negative for setitimer's */
    TimerEvent event;
    uint64_t expiry; /* on its clock; 0 when it is not armed */
    uint64_t interval;
    int overruns;
} GuestTimer;

static uint64_t timer_now(const GuestTimer *timer)
{
    uint64_t now;
    Thread *any = TAILQ_FIRST(&timer->process->threads);
    return any && clock_read(any, timer->clock, &now) ? now : 0;
}

static void arm(GuestTimer *timer, uint64_t expiry, uint64_t now)
{
    Process *process = timer->process;
    process->timers.armed += (expiry != 0) - (timer->expiry != 0);
    timer->expiry = expiry;
    uint64_t delay = time_until(expiry, now);
    if (clock_counts_cpu(timer->clock))
        delay = max_u64(delay, CPU_CLOCK_STEP);
    scheduler_start_timer(process->scheduler, &timer->timer,
                          expiry ? time_add(host_monotonic_ns(process->host), delay) : NO_DEADLINE);
}

static void notify(GuestTimer *timer, uint64_t missed)
{
    Process *process = timer->process;
    const TimerEvent *event = &timer->event;
    Thread *thread = event->notify == SIGEV_THREAD_ID ? thread_with_id(process, event->tid) : NULL;
    if (event->notify == SIGEV_NONE || (event->notify == SIGEV_THREAD_ID && !thread))
        return;
    siginfo_t info = {.si_signo = event->signal, .si_code = SI_KERNEL};
    if (timer->id >= 0) {
        siginfo_t *queued = signal_find_timer(process, thread, timer->id);
        timer->overruns = min_u64(missed + (queued ? queued->si_overrun + 1ULL : 0), INT_MAX);
        if (queued) {
            queued->si_overrun = timer->overruns;
            return;
        }
        info.si_code = SI_TIMER;
        info.si_timerid = timer->id;
        info.si_overrun = timer->overruns;
        info.si_ptr = (void *)(uintptr_t)event->value;
    }
    signal_send(process, thread, &info);
}

static void expired(void *context)
{
    /* A very short interval still leaves the guest time to run. */
    const uint64_t least_delay = 10 * MICROSECOND;
    GuestTimer *timer = context;
    const uint64_t now = timer_now(timer);
    if (now < timer->expiry) {
        arm(timer, timer->expiry, now);
        return;
    }
    const uint64_t missed = timer->interval ? (now - timer->expiry) / timer->interval : 0;
    const uint64_t next = time_add(timer->expiry + missed * timer->interval, timer->interval);
    arm(timer, timer->interval ? next : 0, min_u64(now, time_until(next, least_delay)));
    notify(timer, missed);
}

static GuestTimer *create(Process *process, size_t index, int clock, TimerEvent event)
{
    Timers *timers = &process->timers;
    if (index >= timers->capacity) {
        timers->capacity = 2 * index + INTERVAL_TIMERS;
        timers->table =
            arena_resize(process->arena, timers->table, timers->capacity * sizeof(GuestTimer *));
    }
    GuestTimer *timer = timers->table[index] = ARENA_NEW(process->arena, GuestTimer);
    *timer = (GuestTimer){
        .timer = {.expired = expired, .context = timer, .background = clock_counts_cpu(clock)},
        .process = process,
        .clock = clock,
        .id = (int)index - INTERVAL_TIMERS,
        .event = event,
    };
    return timer;
}

static GuestTimer *timer_at(const Process *process, size_t index)
{
    return index < process->timers.capacity ? process->timers.table[index] : NULL;
}

static void delete_timer(Process *process, size_t index)
{
    arm(process->timers.table[index], 0, 0);
    arena_free(process->arena, process->timers.table[index]);
    process->timers.table[index] = NULL;
    process->timers.first_free = min_u64(process->timers.first_free, index);
}

void timers_delete_all(Process *process)
{
    for (size_t i = 0; i < process->timers.capacity; i++) {
        if (process->timers.table[i])
            delete_timer(process, i);
    }
}

static uint64_t time_left(const GuestTimer *timer, uint64_t least)
{
    return timer->expiry ? max_u64(time_until(timer->expiry, timer_now(timer)), least) : 0;
}

static void set(GuestTimer *timer, uint64_t value, uint64_t interval, bool absolute)
{
    const uint64_t now = timer_now(timer);
    timer->interval = value ? interval : 0;
    timer->overruns = 0;
    arm(timer, absolute || !value ? value : time_add(now, value), now);
}

static GuestTimer *interval_timer(Process *process, int64_t which)
{
    static const int signals[INTERVAL_TIMERS] = {SIGALRM, SIGVTALRM, SIGPROF};
    if (which < 0 || which >= INTERVAL_TIMERS)
        return NULL;
    if (timer_at(process, which))
        return timer_at(process, which);
    return create(process, which, which == ITIMER_REAL ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID,
                  (TimerEvent){.signal = signals[which]});
}

static struct itimerval as_itimerval(const GuestTimer *timer)
{
    return (struct itimerval){time_to_timeval(timer->interval),
                              time_to_timeval(time_left(timer, MICROSECOND))};
}

static bool set_itimerval(GuestTimer *timer, const struct itimerval *setting)
{
    uint64_t value, interval;
    if (!time_from_timeval(&setting->it_value, &value) ||
        !time_from_timeval(&setting->it_interval, &interval))
        return false;
    set(timer, value, interval, false);
    return true;
}

void timers_give_to_host(Process *process)
{
    for (int which = 0; which < INTERVAL_TIMERS; which++) {
        const struct itimerval setting = as_itimerval(interval_timer(process, which));
        if (timerisset(&setting.it_value))
            HOST_CALL(process->host, SYS_setitimer, which, &setting, NULL);
    }
}

void timers_take_from_host(Process *process)
{
    for (int which = 0; which < INTERVAL_TIMERS; which++) {
        struct itimerval none = {0}, setting = {0};
        HOST_CALL(process->host, SYS_setitimer, which, &none, &setting);
        if (timerisset(&setting.it_value))
            set_itimerval(interval_timer(process, which), &setting);
    }
}

int64_t sys_getitimer(Call *call)
{
    const GuestTimer *timer = interval_timer(call->process, call->arg[0]);
    if (!timer)
        return -EINVAL;
    *(struct itimerval *)call->data[1] = as_itimerval(timer);
    return 0;
}

int64_t sys_setitimer(Call *call)
{
    GuestTimer *timer = interval_timer(call->process, call->arg[0]);
    if (!timer)
        return -EINVAL;
    if (call->data[2])
        *(struct itimerval *)call->data[2] = as_itimerval(timer);
    return set_itimerval(timer, call->data[1] ? call->data[1] : &(struct itimerval){0}) ? 0
                                                                                        : -EINVAL;
}

static bool is_valid_event(Process *process, const TimerEvent *event)
{
    if (event->notify == SIGEV_THREAD_ID ? !thread_with_id(process, event->tid)
                                         : (unsigned)event->notify > SIGEV_THREAD)
        return false;
    return event->notify == SIGEV_NONE || (event->signal >= 1 && event->signal <= SIGNAL_COUNT);
}

int64_t sys_timer_create(Call *call)
{
    Process *process = call->process;
    const int clock = clock_for_any_thread(call->thread, call->arg[0]);
    uint64_t now;
    size_t index = max_u64(process->timers.first_free, INTERVAL_TIMERS);
    while (timer_at(process, index))
        index++;
    const TimerEvent usual = {.value = index - INTERVAL_TIMERS, .signal = SIGALRM};
    const TimerEvent *event = call->data[1] ? call->data[1] : &usual;
    if (!clock_read(call->thread, clock, &now) || !is_valid_event(process, event))
        return -EINVAL;
    if (!clock_has_timers(clock))
        return -EOPNOTSUPP;
    if (index >= MAX_TIMERS)
        return -EAGAIN;
    process->timers.first_free = index + 1;
    *(int *)call->data[2] = create(process, index, clock, *event)->id;
    return 0;
}

static GuestTimer *posix_timer(const Call *call)
{
    return call->arg[0] < 0 ? NULL : timer_at(call->process, call->arg[0] + INTERVAL_TIMERS);
}

static void store_itimerspec(const GuestTimer *timer, struct itimerspec *out)
{
    if (out)
        *out = (struct itimerspec){timespec_of(timer->interval), timespec_of(time_left(timer, 1))};
}

int64_t sys_timer_delete(Call *call)
{
    if (!posix_timer(call))
        return -EINVAL;
    delete_timer(call->process, call->arg[0] + INTERVAL_TIMERS);
    return 0;
}

int64_t sys_timer_getoverrun(Call *call)
{
    return posix_timer(call) ? posix_timer(call)->overruns : -EINVAL;
}

int64_t sys_timer_gettime(Call *call)
{
    if (!posix_timer(call))
        return -EINVAL;
    store_itimerspec(posix_timer(call), call->data[1]);
    return 0;
}

int64_t sys_timer_settime(Call *call)
{
    GuestTimer *timer = posix_timer(call);
    const struct itimerspec *setting = call->data[2];
    uint64_t value, interval;
    if (!timer || !time_from_timespec(&setting->it_value, &value) ||
        !time_from_timespec(&setting->it_interval, &interval))
        return -EINVAL;
    store_itimerspec(timer, call->data[3]);
    set(timer, value, interval, call->arg[1] & TIMER_ABSTIME);
    return 0;
}
