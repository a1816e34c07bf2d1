/* poll, select and epoll. */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/durations.h"
#include "hle/linux/base/syscall.h"
#include "hle/linux/files/files.h"
#include "hle/linux/signals/signals.h"

#include <limits.h>
#include <string.h>
#include <sys/epoll.h>

enum {
    MAX_POLLED = 1 << 20,
    FEW_EVENTS = 1024,
    SELECT_SETS = 3
};

/* With one thread and the real clock, the host does the waiting. */
static bool waits_in_host(const Call *call)
{
    return call_may_block(call) && !host_is_seeded(call->process->host) &&
           !signals_due(call->thread);
}

/* How many are ready, or else what a waiting handler returns. */
static int64_t poll_descriptors(Call *call, struct pollfd *descriptors, size_t count)
{
    const bool blocking = waits_in_host(call);
    struct timespec left = timespec_of(blocking ? call_time_left(call) : 0);
    const long *arguments =
        HOST_ARGUMENTS(descriptors, count, blocking && !call->has_deadline ? NULL : &left);
    signalfds_update(call->process, call->thread);
    const int64_t ready = blocking ? call_block(call, SYS_ppoll, arguments)
                                   : host_call(call->process->host, SYS_ppoll, arguments);
    if (ready == -EINTR)
        return call_try_again(call, -EINTR);
    if (ready || blocking)
        return ready;
    if (call_timed_out(call))
        return signals_interrupt(call->thread) ? -EINTR : 0;
    call->awaits_signal = count == 0;
    return call_wait(call, descriptors, count, -EINTR);
}

static void set_milliseconds(Call *call, int64_t timeout)
{
    if (timeout >= 0)
        call_set_timeout(call, timeout * MILLISECOND);
}

/* Linux writes back the time that is left, and does not mind if it cannot. */
static int64_t with_time_left(Call *call, unsigned index, int64_t result)
{
    if (result == RESULT_PARKED)
        return result;
    const struct timespec left = timespec_of(call_time_left(call));
    const struct timeval coarse = time_to_timeval(call_time_left(call));
    call_store(call, index,
               call->row->arguments[index].layout == &layout_timeval ? (const void *)&coarse
                                                                     : &left);
    return result;
}

static int64_t poll_array(Call *call)
{
    const size_t count = call->arg[1], size = count * sizeof(struct pollfd);
    if (count > MAX_POLLED)
        return -EINVAL;
    if (!call->state)
        call->state = call_scratch(call, 2 * size);
    struct pollfd *given = call->state, *polled = given + count;
    if (!call->retried && copy_in(call->process, call->arg[0], given, size) != 0)
        return -EFAULT;
    for (size_t i = 0; i < count; i++) {
        polled[i] = given[i];
        if (host_descriptor_is_hidden(given[i].fd))
            polled[i].fd = INT_MAX;
    }
    const int64_t ready = poll_descriptors(call, polled, count);
    if (ready < 0 && ready != -EINTR)
        return ready;
    for (size_t i = 0; i < count; i++)
        given[i].revents = ready > 0 ? polled[i].revents : 0;
    return copy_out(call->process, call->arg[0], given, size) ? -EFAULT : ready;
}

int64_t sys_poll(Call *call)
{
    set_milliseconds(call, call->arg[2]);
    return poll_array(call);
}

int64_t sys_ppoll(Call *call)
{
    if (!call_set_timespec(call, call->data[2]) ||
        signals_mask_for_call(call, call->data[3], call->arg[4]))
        return -EINVAL;
    return with_time_left(call, 2, poll_array(call));
}

static const struct {
    short asks, answers;
} select_events[SELECT_SETS] = {
    {POLLIN, POLLIN | POLLHUP | POLLERR},
    {POLLOUT, POLLOUT | POLLERR},
    {POLLPRI, POLLPRI},
};

typedef struct Selection {
    size_t set_size, count;
    uint8_t *sets;
    struct pollfd *polled;
} Selection;

static int read_selection(Call *call, Selection *selection)
{
    Process *process = call->process;
    /* A program may pass its limit on descriptors with sets of the usual size. */
    size_t end = min_u64(call->arg[0], MAX_POLLED);
    if (end > FD_SETSIZE &&
        (host_descriptor_is_hidden(end - 1) || !descriptor_get(process, end - 1)))
        end = min_u64(end, max_u64(FD_SETSIZE, process->descriptor_capacity));
    const size_t size = selection->set_size = align_up(end, 8ULL * process->word_size) / 8;
    selection->sets = call_scratch(call, SELECT_SETS * size);
    for (int set = 0; set < SELECT_SETS; set++) {
        if (call->arg[1 + set] &&
            copy_in(process, call->arg[1 + set], selection->sets + set * size, size))
            return -EFAULT;
    }
    selection->polled = call_scratch(call, end * sizeof(struct pollfd));
    for (size_t fd = 0; fd < end; fd++) {
        short events = 0;
        for (int set = 0; set < SELECT_SETS; set++)
            events |=
                selection->sets[set * size + fd / 8] >> fd % 8 & 1 ? select_events[set].asks : 0;
        if (events && host_descriptor_is_hidden(fd))
            return -EBADF;
        if (events)
            selection->polled[selection->count++] = (struct pollfd){.fd = fd, .events = events};
    }
    return 0;
}

/* Sets the bits of those that are ready. One that only hung up unasked is polled no more. */
static int64_t mark_selection(Selection *selection)
{
    int64_t ready = 0;
    memset(selection->sets, 0, SELECT_SETS * selection->set_size);
    for (struct pollfd *polled = selection->polled; polled < selection->polled + selection->count;
         polled++) {
        if (polled->revents & POLLNVAL)
            return -EBADF;
        for (int set = 0; set < SELECT_SETS; set++) {
            if ((polled->events & select_events[set].asks) &&
                (polled->revents & select_events[set].answers)) {
                selection->sets[set * selection->set_size + polled->fd / 8] |= 1 << polled->fd % 8;
                ready++;
            }
        }
        if (polled->revents)
            polled->fd = -1;
    }
    return ready;
}

static int64_t select_sets(Call *call)
{
    if (call->arg[0] < 0)
        return -EINVAL;
    int64_t woken, ready = 0;
    if (!call->state &&
        (ready = read_selection(call, call->state = call_scratch(call, sizeof(Selection)))))
        return ready;
    Selection *selection = call->state;
    do {
        if ((woken = poll_descriptors(call, selection->polled, selection->count)) < 0)
            return woken;
        ready = mark_selection(selection);
    } while (woken && !ready);
    for (int set = 0; set < SELECT_SETS && ready >= 0; set++) {
        if (call->arg[1 + set] &&
            copy_out(call->process, call->arg[1 + set], selection->sets + set * selection->set_size,
                     selection->set_size))
            return -EFAULT;
    }
    return ready;
}

int64_t sys_select(Call *call)
{
    const struct timeval *given = call->data[4];
    const int64_t per_second = SECOND_NS / MICROSECOND;
    uint64_t timeout;
    if (given) {
        const struct timeval whole = {given->tv_sec + given->tv_usec / per_second,
                                      given->tv_usec % per_second};
        if (!time_from_timeval(&whole, &timeout))
            return -EINVAL;
        call_set_timeout(call, timeout);
    }
    return with_time_left(call, 4, select_sets(call));
}

int64_t sys_pselect(Call *call)
{
    const GuestVector *mask_at = call->data[5];
    const bool has_mask = mask_at && mask_at->address;
    SignalSet mask;
    if (has_mask && copy_in(call->process, mask_at->address, &mask, sizeof mask) != 0)
        return -EFAULT;
    if (!call_set_timespec(call, call->data[4]) ||
        (has_mask && signals_mask_for_call(call, &mask, mask_at->size)))
        return -EINVAL;
    return with_time_left(call, 4, select_sets(call));
}

int64_t sys_epoll_create(Call *call)
{
    return call->arg[0] > 0 ? CALL_HOST(call, epoll_create1, 0) : -EINVAL;
}

int64_t sys_epoll_ctl(Call *call)
{
    const struct epoll_event *event = call->data[3];
    const int64_t result = host_call(call->process->host, SYS_epoll_ctl, call->host);
    if (result == 0 && event && call->arg[1] == EPOLL_CTL_ADD && (event->events & EPOLLEXCLUSIVE))
        descriptor_get(call->process, call->host[0])->is_exclusive = true;
    return result;
}

/*
 * The host wakes only one of several exclusive waiters if they are in epoll_wait, and not in poll.
 */
static bool must_wait_in_epoll(Call *call)
{
    const Descriptor *descriptor = descriptor_get(call->process, call->host[0]);
    return descriptor && descriptor->is_exclusive && !host_is_seeded(call->process->host);
}

static int64_t wait_in_epoll(Call *call, struct epoll_event *events, size_t capacity)
{
    const int timeout =
        call->has_deadline ? (int)min_u64(call_time_left(call) / MILLISECOND + 1, INT_MAX) : -1;
    return call_host_waiting(call, SYS_epoll_pwait,
                             HOST_ARGUMENTS(call->host[0], events, capacity, timeout), -EINTR);
}

static int64_t wait_for_events(Call *call)
{
    Process *process = call->process;
    struct epoll_event few[FEW_EVENTS];
    const size_t size = layout_epoll_event.guest_size[process->arch];
    if (call->arg[2] <= 0 || signals_mask_for_call(call, call->data[4], call->arg[5]))
        return -EINVAL;
    const size_t wanted = min_u64(call->arg[2], MAX_POLLED) * size;
    const size_t capacity =
        mem_accessible(process->memory, call->arg[1], wanted, ACCESS_WRITE) / size;
    if (!capacity)
        return -EFAULT;
    const bool in_epoll = call->on_helper || must_wait_in_epoll(call);
    if ((capacity > FEW_EVENTS || in_epoll) && !call->state)
        call->state = call_scratch(call, min_u64(call->arg[2], MAX_POLLED) * sizeof few[0]);
    struct epoll_event *events = call->state ? call->state : few;
    for (;;) {
        signalfds_update(process, call->thread);
        int64_t count =
            call->on_helper ? 0 : CALL_HOST(call, epoll_pwait, call->host[0], events, capacity, 0);
        if (count == 0 && in_epoll && (call->on_helper || !call_timed_out(call)))
            count = wait_in_epoll(call, events, capacity);
        for (int64_t i = 0; i < count; i++) {
            if (layout_write(process, &layout_epoll_event, call->arg[1] + i * size, &events[i]) !=
                0)
                return -EFAULT;
        }
        if (count || call_timed_out(call))
            return count;
        const int64_t ready = poll_descriptors(call, &(struct pollfd){call->host[0], POLLIN, 0}, 1);
        if (ready <= 0)
            return ready;
    }
}

int64_t sys_epoll_pwait(Call *call)
{
    set_milliseconds(call, call->arg[3]);
    return wait_for_events(call);
}

int64_t sys_epoll_pwait2(Call *call)
{
    return call_set_timespec(call, call->data[3]) ? wait_for_events(call) : -EINVAL;
}
