/*
 * Says which system calls send and which receive, and through which channel. Each pipe and each
 * file is a channel. All sockets count as one, and so do all signals. That can hide a race, but
 * needs no knowledge of which two ends belong together.
 */
#include "hle/linux/base/ordering.h"

#include "hle/linux/base/call.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum Channel {
    CHANNEL_SIGNALS,
    CHANNEL_SOCKETS,
    CHANNEL_ANY,     /* hears of whatever is sent, for `poll` and for descriptors such as inotify */
    CHANNEL_UNKNOWN, /* whoever receives hears of what is sent here */
    CHANNEL_FIRST_FILE,
    FILE_CHANNELS = 251,
} Channel;

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    for (; *prefixes; prefixes++) {
        if (**prefixes == *name && strncmp(name, *prefixes, strlen(*prefixes)) == 0)
            return true;
    }
    return false;
}

static void note(Thread *thread, Ordering ordering, Channel channel)
{
    /* Only their addresses matter. */
    static const uint64_t channels[CHANNEL_FIRST_FILE + FILE_CHANNELS];
    machine_note_order(thread->process->machine, thread->task->thread, ordering,
                       (uintptr_t)&channels[channel]);
}

static Channel channel_of(const Call *call, int fd)
{
    struct stat status;
    if (CALL_HOST(call, fstat, fd, &status) != 0)
        return CHANNEL_ANY;
    if (S_ISFIFO(status.st_mode) || S_ISREG(status.st_mode))
        return (Channel)(CHANNEL_FIRST_FILE + status.st_ino % FILE_CHANNELS);
    return S_ISSOCK(status.st_mode) ? CHANNEL_SOCKETS : CHANNEL_ANY;
}

static void send_to(const Call *call, Channel channel)
{
    note(call->thread, ORDER_RELEASE, channel);
    if (channel != CHANNEL_ANY)
        note(call->thread, ORDER_RELEASE, CHANNEL_ANY);
}

void order_send(const Call *call, int fd)
{
    if (fd != STDOUT_FILENO && fd != STDERR_FILENO)
        send_to(call, channel_of(call, fd));
}

void order_receive(const Call *call, int fd)
{
    const Channel channel = channel_of(call, fd);
    note(call->thread, ORDER_ACQUIRE, channel);
    /* It may be a signalfd. */
    note(call->thread, ORDER_ACQUIRE, channel == CHANNEL_ANY ? CHANNEL_SIGNALS : CHANNEL_UNKNOWN);
}

void order_note_use(const Call *call, SystemUse use, uint64_t first, uint64_t count)
{
    machine_note_system_use(call->process->machine, call->thread->task->thread, use, first, count);
}

/* Programs close and replace the standard three under running threads, and mean to. */
static void note_descriptors(const Call *call)
{
    const char *name = call->row->name;
    if (strcmp(name, "close_range") == 0 && call->arg[0] <= call->arg[1] &&
        !(call->arg[2] & CLOSE_RANGE_CLOEXEC))
        order_note_use(call, USE_CLOSES_DESCRIPTORS, call->arg[0], call->arg[1] - call->arg[0] + 1);
    for (unsigned i = 0; i < MAX_ARGUMENTS; i++) {
        if (call->row->arguments[i].kind == ARG_DESCRIPTOR && call->arg[i] > STDERR_FILENO &&
            CALL_HOST(call, fcntl, call->host[i], F_GETFD) >= 0)
            order_note_use(call,
                           strcmp(name, "close") == 0 ? USE_CLOSES_DESCRIPTORS : USE_DESCRIPTORS,
                           call->arg[i], 1);
    }
}

void order_before_call(const Call *call)
{
    static const char *const sending_to_descriptor[] = {"connect", "shutdown", "flock", NULL};
    static const char *const sending[] = {"sendfile",  "splice",    "vmsplice",    "tee",
                                          "copy_file", "epoll_ctl", "sem",         "msgsnd",
                                          "mq_timeds", "timerfd_s", "close_range", NULL};
    static const char *const signalling[] = {"kill",        "tkill",        "tgkill",
                                             "rt_sigqueue", "rt_tgsigq",    "timer_set",
                                             "setitimer",   "rt_sigaction", NULL};
    const char *name = call->row->name;
    note_descriptors(call);
    if (strcmp(name, "close") == 0 || starts_with_any(name, sending_to_descriptor))
        send_to(call, channel_of(call, (int)call->host[0]));
    else if (starts_with_any(name, sending))
        send_to(call, CHANNEL_UNKNOWN);
    else if (starts_with_any(name, signalling))
        note(call->thread, ORDER_RELEASE, CHANNEL_SIGNALS);
}

void order_after_call(const Call *call)
{
    static const char *const receiving[] = {
        "accept", "poll", "ppoll",  "pselect", "_newsel",  "epoll_w",  "epoll_p",   "flock",
        "sem",    "tee",  "msgrcv", "splice",  "vmsplice", "sendfile", "mq_timedr", NULL};
    static const char *const awaiting_signal[] = {"rt_sigtimedwait", NULL};
    if (starts_with_any(call->row->name, receiving))
        note(call->thread, ORDER_ACQUIRE, CHANNEL_ANY);
    if (starts_with_any(call->row->name, awaiting_signal))
        note(call->thread, ORDER_ACQUIRE, CHANNEL_SIGNALS);
}

void order_before_handler(Thread *thread)
{
    note(thread, ORDER_ACQUIRE, CHANNEL_SIGNALS);
}
