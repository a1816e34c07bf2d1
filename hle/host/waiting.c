/* Sleeps until a descriptor or a deadline, and runs calls that may block on helper threads. */
#include "hle/host/internal.h"

#include "core/base/alloc.h"
#include "core/base/failure.h"
#include "core/memory/direct.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* A signal that comes just before a call blocks is lost on it, so ours repeat. */
    ALARM_REPEAT_NS = 10 * 1000 * 1000,
    INTERRUPT_REPEAT_NS = 50 * 1000,
    HELPER_STACK_SIZE = 256 << 10,
};

static int poll_all(Host *host, struct pollfd *descriptors, size_t count, size_t guests,
                    struct timespec limit)
{
    return host->sandbox ? sandbox_poll(host, descriptors, count, guests, &limit)
                         : ppoll(descriptors, count, &limit, NULL);
}

static void open_bell(Host *host)
{
    if (host->bell >= 0)
        return;
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    host->bell = fd < 0 ? -1 : host_hide_descriptor(fd);
}

bool host_sleep(Host *host, struct pollfd *descriptors, size_t count, uint64_t timeout_ns)
{
    if (timeout_ns == 0)
        return poll_all(host, descriptors, count, count, timespec_of(0)) == 0;

    host_may_wait(host);
    open_bell(host);
    /* If the guest has used up all descriptors, look for a missed ring now and then. */
    uint64_t limit_ns = host->bell < 0 ? min_u64(timeout_ns, ALARM_REPEAT_NS) : timeout_ns;
    descriptors[count] = (struct pollfd){.fd = host->bell, .events = POLLIN};
    host->sleeping = true;
    int ready =
        poll_all(host, descriptors, count + 1, count, timespec_of(host->roused ? 0 : limit_ns));
    host->sleeping = false;
    eventfd_t rings;
    if (descriptors[count].revents)
        eventfd_read(host->bell, &rings);
    return !atomic_exchange(&host->roused, false) && ready == 0 && limit_ns == timeout_ns;
}

void host_rouse(Host *host)
{
    host->roused = true;
    if (host->sleeping) {
        int saved_errno = errno;
        eventfd_write(host->bell, 1);
        errno = saved_errno;
    }
}

/* The signal's handler belongs to the process, so these are global. */
static const Host *volatile alarmed;
static void (*volatile sent_handler)(const siginfo_t *info);

static void on_own_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    const int saved_errno = errno;
    const pid_t pid = getpid();
    if (info->si_code == SI_TIMER && alarmed && info->si_value.sival_ptr == alarmed) {
        const Host *host = info->si_value.sival_ptr;
        host->alarm(host->alarm_context);
    } else if (sent_handler && !(info->si_code == SI_TKILL && info->si_pid == pid)) {
        if (gettid() == pid) {
            sent_handler(info);
        } else { /* a helper thread got it */
            info->si_code = SI_QUEUE;
            syscall(SYS_rt_tgsigqueueinfo, pid, pid, number, info);
        }
    }
    errno = saved_errno;
}

/* Without SA_RESTART: ending a blocked call is what the signal is for. */
static void handle_own_signal(void)
{
    host_fault_install();
    struct sigaction action = {.sa_sigaction = on_own_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    sigaction(HOST_OWN_SIGNAL, &action, NULL);
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, HOST_OWN_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &own, NULL);
}

void host_share_own_signal(void (*handler)(const siginfo_t *info))
{
    sent_handler = handler;
    if (handler)
        handle_own_signal();
}

static void start_alarm(Host *host)
{
    alarmed = host;
    handle_own_signal();
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = HOST_OWN_SIGNAL,
                             .sigev_value.sival_ptr = host};
    event._sigev_un._tid = gettid();
    struct itimerspec times = {timespec_of(ALARM_REPEAT_NS), timespec_of(host->alarm_ns)};
    if (timer_create(CLOCK_MONOTONIC, &event, &host->alarm_timer) ||
        timer_settime(host->alarm_timer, TIMER_ABSTIME, &times, NULL))
        fatal("cannot start the timer for --timeout: %s", strerror(errno));
}

void host_set_alarm(Host *host, uint64_t delay_ns, void (*ring)(void *context), void *context)
{
    if (host->alarm)
        timer_delete(host->alarm_timer);
    host->alarm = ring;
    host->alarm_context = context;
    host->alarm_ns = clock_ns(CLOCK_MONOTONIC) + min_u64(delay_ns, INT64_MAX / 2);
    if (ring)
        start_alarm(host);
}

static void close_bell(Host *host)
{
    if (host->bell >= 0)
        host_close_hidden(host->bell);
    host->bell = -1;
}

void host_stop_waiting(Host *host)
{
    host_set_alarm(host, 0, NULL, NULL);
    close_bell(host);
}

void host_forked(Host *host)
{
    host_follow_output(host, NULL);
    close_bell(host);
    if (host->alarm)
        start_alarm(host);
}

struct HelperCall {
    Host *host;
    long number, arguments[6], result;
    pthread_t thread;
    bool started;
    atomic_bool done;
};

static void *make_call(void *argument)
{
    HelperCall *call = argument;
    call->result = host_raw_call(call->number, call->arguments);
    call->done = true;
    host_rouse(call->host);
    return NULL;
}

HelperCall *helper_call_start(Host *host, long number, const long arguments[6])
{
    HelperCall *call = NEW(HelperCall);
    *call = (HelperCall){.host = host, .number = number};
    memcpy(call->arguments, arguments, sizeof call->arguments);
    if (host->sandbox && number != SYS_futex) { /* which is the only one that waits there */
        call->result = sandbox_call(host, number, arguments);
        call->done = true;
        host_rouse(host);
        return call;
    }
    handle_own_signal();
    open_bell(host); /* growing the descriptor table is slow once there are threads */

    sigset_t others; /* the guest's signals must reach the thread that runs it */
    sigfillset(&others);
    sigdelset(&others, HOST_OWN_SIGNAL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, HELPER_STACK_SIZE);
    pthread_attr_setsigmask_np(&attributes, &others);
    bool refused = host->listener && output_bypasses_us(host, number, arguments);
    call->started = !refused && pthread_create(&call->thread, &attributes, make_call, call) == 0;
    pthread_attr_destroy(&attributes);
    if (!call->started) {
        call->result = refused ? -EINVAL : -ENOMEM;
        call->done = true;
        host_rouse(host);
    }
    return call;
}

bool helper_call_is_done(const HelperCall *call)
{
    return call->done;
}

long helper_call_end(HelperCall *call)
{
    while (!call->done) {
        pthread_kill(call->thread, HOST_OWN_SIGNAL);
        nanosleep(&(struct timespec){.tv_nsec = INTERRUPT_REPEAT_NS}, NULL);
    }
    if (call->started)
        pthread_join(call->thread, NULL);
    long result = call->result;
    if (call->host->listener)
        output_note_call(call->host, call->number, call->arguments, result);
    free(call);
    return result;
}

void helper_call_abandon(HelperCall *call)
{
    free(call);
}
