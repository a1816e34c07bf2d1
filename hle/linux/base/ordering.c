/*
 * Says which system calls send and which receive. All descriptors count as one channel, and so do
 * all signals. That can hide a race, but needs no knowledge of which two ends belong together.
 */
#include "hle/linux/base/ordering.h"

#include "hle/linux/base/state.h"

#include <string.h>
#include <unistd.h>

/* Only their addresses matter. */
static const uint64_t channels[2];
#define DESCRIPTORS ((uintptr_t)&channels[0])
#define SIGNALS ((uintptr_t)&channels[1])

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    for (; *prefixes; prefixes++) {
        if (**prefixes == *name && strncmp(name, *prefixes, strlen(*prefixes)) == 0)
            return true;
    }
    return false;
}

static void note(Thread *thread, Ordering ordering, uintptr_t channel)
{
    machine_note_order(thread->process->machine, thread->task->thread, ordering, channel);
}

void order_before_call(const Call *call)
{
    static const char *const sending[] = {
        "write", "pwrite", "send",   "connect",  "shutdown",  "close",     "epoll_ctl", "splice",
        "flock", "sem",    "msgsnd", "vmsplice", "mq_timeds", "timerfd_s", NULL};
    static const char *const signalling[] = {"kill",        "tkill",        "tgkill",
                                             "rt_sigqueue", "rt_tgsigq",    "timer_set",
                                             "setitimer",   "rt_sigaction", NULL};
    const char *name = call->row->name;
    const bool prints = strncmp(name, "write", strlen("write")) == 0 &&
                        (call->arg[0] == STDOUT_FILENO || call->arg[0] == STDERR_FILENO);
    if (!prints && starts_with_any(name, sending))
        note(call->thread, ORDER_RELEASE, DESCRIPTORS);
    else if (starts_with_any(name, signalling))
        note(call->thread, ORDER_RELEASE, SIGNALS);
}

void order_after_call(const Call *call)
{
    static const char *const receiving[] = {
        "read",    "pread",   "recv",  "accept", "poll",   "ppoll",  "pselect",   "_newsel",
        "epoll_w", "epoll_p", "flock", "sem",    "msgrcv", "splice", "mq_timedr", NULL};
    static const char *const awaiting_signal[] = {"read", "rt_sigtimedwait", NULL};
    if (starts_with_any(call->row->name, receiving))
        note(call->thread, ORDER_ACQUIRE, DESCRIPTORS);
    if (starts_with_any(call->row->name, awaiting_signal))
        note(call->thread, ORDER_ACQUIRE, SIGNALS);
}

void order_before_handler(Thread *thread)
{
    note(thread, ORDER_ACQUIRE, SIGNALS);
}
