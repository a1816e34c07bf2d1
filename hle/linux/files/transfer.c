/*
 * Reads and writes, straight between guest memory and the host's descriptor. A lone thread blocks
 * in the host; otherwise the transfer is tried without waiting, and its thread is parked.
 */
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/durations.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/base/ordering.h"
#include "hle/linux/files/files.h"
#include "hle/linux/process/process.h"
#include "hle/linux/signals/signals.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum {
    MAX_TRANSFER = 0x7ffff000
};

typedef struct Spans {
    struct iovec host[MAX_VECTORS];
    size_t count;
    bool faulted; /* it ends early, at memory that the guest may not use */
} Spans;

GuestVector *vectors_read(Call *call, GuestAddr address, uint64_t count, int *error)
{
    Process *process = call->process;
    if (count > MAX_VECTORS) {
        *error = -EINVAL;
        return NULL;
    }
    GuestVector *vectors = call_scratch(call, count * sizeof *vectors);
    for (size_t i = 0; i < count; i++) {
        int fault = layout_read(process, &layout_word_pair, address + 2 * i * process->word_size,
                                &vectors[i]);
        if (!fault && vectors[i].size >> (8 * process->word_size - 1))
            fault = -EINVAL;
        if (fault) {
            *error = fault;
            return NULL;
        }
    }
    return vectors;
}

static uint64_t total_size(const Transfer *request)
{
    uint64_t total = 0;
    for (size_t i = 0; i < request->vector_count; i++)
        total += min_u64(request->vectors[i].size, MAX_TRANSFER);
    return min_u64(total, MAX_TRANSFER);
}

/* The part of vector `i` that lies within `*size` bytes from `*skip` on, which it uses up. */
static GuestVector next_part(const Transfer *request, size_t i, uint64_t *skip, uint64_t *size)
{
    const GuestVector *vector = &request->vectors[i];
    const uint64_t skipped = min_u64(*skip, vector->size);
    const GuestVector part = {vector->address + skipped, min_u64(vector->size - skipped, *size)};
    *skip -= skipped;
    *size -= part.size;
    return part;
}

static void gather(Process *process, const Transfer *request, uint64_t skip, uint64_t size,
                   Spans *spans)
{
    spans->count = 0;
    spans->faulted = false;
    for (size_t i = 0; i < request->vector_count && !spans->faulted; i++) {
        GuestVector part = next_part(request, i, &skip, &size);
        mem_note_use(process->memory, request->writing ? ACCESS_READ : ACCESS_WRITE, part.address,
                     part.size);
        const size_t end =
            spans->count + mem_spans(process->memory, part.address, part.size,
                                     request->writing ? ACCESS_READ : ACCESS_WRITE,
                                     spans->host + spans->count, MAX_VECTORS - spans->count);
        while (spans->count < end)
            part.size -= spans->host[spans->count++].iov_len;
        if (part.size && spans->count == MAX_VECTORS)
            return;
        spans->faulted = part.size != 0;
    }
}

static inline void note_written(Process *process, const Transfer *request, uint64_t skip,
                                uint64_t size)
{
    if (request->vector_count == 1 && !skip && !request->message &&
        !host_has_sandbox(process->host)) {
        mem_wrote_from_file(process->memory, request->vectors->address, size, request->fd,
                            request->positioned ? request->offset : -1);
        return;
    }
    for (size_t i = 0; i < request->vector_count && size; i++) {
        const GuestVector part = next_part(request, i, &skip, &size);
        if (part.size)
            mem_wrote(process->memory, part.address, part.size);
    }
}

/* The one place where guest bytes leave for a descriptor, or arrive from one. */
static inline __attribute__((always_inline)) int64_t move(Call *call, const Transfer *request,
                                                          uint64_t skip, struct iovec *spans,
                                                          size_t count, int flags, bool blocking)
{
    const bool writing = request->writing;
    long number, arguments[MAX_ARGUMENTS] = {request->fd, (long)spans, count};
    if (request->message) {
        request->message->msg_iov = spans;
        request->message->msg_iovlen = count;
        number = writing ? SYS_sendmsg : SYS_recvmsg;
        arguments[1] = (long)request->message;
        arguments[2] = flags;
    } else if (flags || request->positioned) {
        number =
            flags ? (writing ? SYS_pwritev2 : SYS_preadv2) : (writing ? SYS_pwritev : SYS_preadv);
        arguments[3] = request->positioned ? request->offset : -1;
        arguments[5] = flags;
    } else if (count <= 1) {
        number = writing ? SYS_write : SYS_read;
        arguments[1] = (long)(count ? spans->iov_base : spans);
        arguments[2] = count ? spans->iov_len : 0;
    } else {
        number = writing ? SYS_writev : SYS_readv;
    }
    const int64_t result = blocking ? call_block(call, number, arguments)
                                    : host_call(call->process->host, number, arguments);
    if (writing && request->fd == STDERR_FILENO)
        call->process->last_stderr_write = call->process->machine->instructions;
    if (result > 0 && !writing)
        note_written(call->process, request, skip, result);
    return result;
}

static bool allows(Process *process, int fd, bool writing)
{
    const long mode = HOST_CALL(process->host, SYS_fcntl, fd, F_GETFL) & O_ACCMODE;
    return mode != (writing ? O_RDONLY : O_WRONLY);
}

static int64_t move_now(Call *call, const Transfer *request, uint64_t size, Spans *spans)
{
    Process *process = call->process;
    Descriptor *descriptor = descriptor_get(process, request->fd);
    const bool writing = request->writing;
    if (request->message)
        return move(call, request, call->progress, spans->host, spans->count,
                    request->flags | MSG_DONTWAIT, false);
    if (!descriptor->must_poll && descriptor->kind != DESCRIPTOR_DEVICE) {
        const int64_t result = move(call, request, call->progress, spans->host, spans->count,
                                    request->flags | RWF_NOWAIT, false);
        if (result != -EOPNOTSUPP && result != -ENOSYS)
            return result;
        descriptor->must_poll = true;
    }
    if (descriptor_blocks(process, request->fd) && allows(process, request->fd, writing)) {
        if (!descriptor_is_ready(process, request->fd, writing ? POLLOUT : POLLIN))
            return -EAGAIN;
        if (writing && descriptor->kind != DESCRIPTOR_SOCKET)
            gather(process, request, call->progress, min_u64(size, PIPE_BUF), spans);
    }
    return move(call, request, call->progress, spans->host, spans->count, request->flags, false);
}

int64_t descriptor_start_timeout(Call *call, int fd, bool writing)
{
    const Descriptor *descriptor = descriptor_get(call->process, fd);
    struct timeval limit;
    uint64_t timeout;
    if (descriptor && descriptor->kind == DESCRIPTOR_SOCKET &&
        CALL_HOST(call, getsockopt, fd, SOL_SOCKET, writing ? SO_SNDTIMEO : SO_RCVTIMEO, &limit,
                  &(socklen_t){sizeof limit}) == 0 &&
        time_from_timeval(&limit, &timeout) && timeout)
        call_set_timeout(call, timeout);
    return call->has_deadline ? -EINTR : RESULT_RESTARTABLE;
}

int64_t descriptor_wait(Call *call, int fd, bool writing)
{
    const DescriptorKind kind = descriptor_get(call->process, fd)->kind;
    const int64_t interrupted = descriptor_start_timeout(call, fd, writing);
    struct termios modes;
    if (kind == DESCRIPTOR_DEVICE && !writing && CALL_HOST(call, ioctl, fd, TCGETS, &modes) == 0 &&
        !(modes.c_lflag & ICANON) && modes.c_cc[VMIN] == 0)
        call_set_timeout(call, 100 * MILLISECOND * modes.c_cc[VTIME]);
    if (call_timed_out(call))
        return kind == DESCRIPTOR_SOCKET ? -EAGAIN : 0;
    descriptor_get(call->process, fd)->awaited = true;
    const struct pollfd wanted = {.fd = fd, .events = writing ? POLLOUT : POLLIN};
    return call_wait(call, &wanted, 1,
                     kind == DESCRIPTOR_SOCKET ? interrupted : RESULT_RESTARTABLE);
}

static bool may_wait(Call *call, const Transfer *request)
{
    const int at_once = request->message
                            ? MSG_DONTWAIT | MSG_ERRQUEUE | (request->writing ? 0 : MSG_OOB)
                            : RWF_NOWAIT;
    return !(request->flags & at_once) && descriptor_blocks(call->process, request->fd);
}

static bool waits_for_all(Call *call, const Transfer *request)
{
    int type = 0;
    return request->message && (request->flags & MSG_WAITALL) &&
           CALL_HOST(call, getsockopt, request->fd, SOL_SOCKET, SO_TYPE, &type,
                     &(socklen_t){sizeof type}) == 0 &&
           type == SOCK_STREAM;
}

static bool wants_everything(Call *call, const Transfer *request)
{
    return request->writing || (!(request->flags & MSG_PEEK) && waits_for_all(call, request));
}

/* After a short MSG_PEEK. The socket stays readable, so no poll can tell when more has come. */
static int64_t peek_again_later(Call *call, const Transfer *request, int64_t peeked)
{
    int domain = 0;
    CALL_HOST(call, getsockopt, request->fd, SOL_SOCKET, SO_DOMAIN, &domain,
              &(socklen_t){sizeof domain});
    /* Linux itself does not wait on a local socket. */
    if (domain == AF_UNIX || !waits_for_all(call, request) || !may_wait(call, request))
        return peeked;
    descriptor_start_timeout(call, request->fd, false);
    int queued = 0;
    const bool has_all =
        descriptor_is_ready(call->process, request->fd, POLLRDHUP) &&
        (CALL_HOST(call, ioctl, request->fd, FIONREAD, &queued) != 0 || queued <= peeked);
    if (has_all || call_timed_out(call) || signals_interrupt(call->thread))
        return peeked;
    const uint64_t soon = host_monotonic_ns(call->process->host) + MILLISECOND;
    scheduler_wait(call->process->scheduler, call->thread->task, &(Wait){.deadline = soon});
    return RESULT_PARKED;
}

static int64_t transfer_stream(Call *call, const Transfer *request)
{
    const uint64_t total = total_size(request);
    int64_t result;
    do {
        Spans spans;
        const uint64_t left = total - min_u64(call->progress, total);
        gather(call->process, request, call->progress, left, &spans);
        if (spans.faulted && (request->writing || !spans.count))
            return allows(call->process, request->fd, request->writing) ? -EFAULT : -EBADF;
        if (call->progress && request->message && request->writing)
            request->message->msg_controllen = 0;
        const bool blocking =
            (call_may_block(call) ||
             (request->writing && descriptor_get(call->process, request->fd)->never_parks)) &&
            !call->has_deadline && !signals_due(call->thread);
        result = blocking ? move(call, request, call->progress, spans.host, spans.count,
                                 request->flags, true)
                          : move_now(call, request, left, &spans);
        if (result == -EINTR)
            result =
                call_try_again(call, descriptor_start_timeout(call, request->fd, request->writing));
        else if (result == -EAGAIN && !blocking && may_wait(call, request))
            result = descriptor_wait(call, request->fd, request->writing);
        else if (result > 0 && (uint64_t)result < total && !blocking && request->message &&
                 !request->writing && (request->flags & MSG_PEEK))
            result = peek_again_later(call, request, result);
        call->progress += result > 0 ? result : 0;
    } while (result > 0 && call->progress < total && wants_everything(call, request) &&
             may_wait(call, request));
    return result != RESULT_PARKED && call->progress ? (int64_t)call->progress : result;
}

/* A terminal does not signal a background process that blocks the signal. */
static int64_t transfer_device(Call *call, const Transfer *request)
{
    const SignalSet blocked =
        call->thread->blocked & SIGNAL_BIT(request->writing ? SIGTTOU : SIGTTIN);
    if (blocked)
        host_signals_set_mask(blocked);
    const int64_t result = transfer_stream(call, request);
    if (blocked)
        host_signals_set_mask(0);
    return result;
}

static int64_t transfer_file(Call *call, const Transfer *request)
{
    Spans spans;
    const uint64_t most =
        request->writing ? MAX_TRANSFER : host_most_to_read(call->process->host, request->fd);
    gather(call->process, request, 0, min_u64(most, MAX_TRANSFER), &spans);
    if (spans.faulted && !spans.count)
        return allows(call->process, request->fd, request->writing) ? -EFAULT : -EBADF;
    return move(call, request, 0, spans.host, spans.count, request->flags, false);
}

static int64_t rename_thread(Call *call, const Transfer *request, Thread *thread)
{
    char name[THREAD_NAME_SIZE] = {0};
    const GuestVector *text = request->vectors;
    if (!thread)
        return -ESRCH;
    if (copy_in(call->process, text->address, name, min_u64(text->size, sizeof name - 1)) != 0)
        return -EFAULT;
    thread_set_name(thread, name);
    return total_size(request);
}

static int64_t transfer_by_kind(Call *call, const Transfer *request)
{
    const Descriptor *descriptor = descriptor_get(call->process, request->fd);
    if (!descriptor)
        return -EBADF;
    if (request->message)
        return descriptor->kind == DESCRIPTOR_SOCKET ? transfer_stream(call, request) : -ENOTSOCK;
    if (request->positioned && request->offset < 0)
        return -EINVAL;
    if (descriptor->kind == DESCRIPTOR_FILE || total_size(request) == 0)
        return transfer_file(call, request);
    const GuestVector *first = request->vectors;
    while (!first->size)
        first++;
    switch (descriptor->kind) {
    case DESCRIPTOR_SIGNALS:
        return request->writing ? -EINVAL
                                : signalfd_read(call, request->fd, first->address, first->size);
    case DESCRIPTOR_MEMORY:
        return own_memory_transfer(call, request);
    case DESCRIPTOR_THREAD_NAME:
        if (request->writing)
            return rename_thread(call, request, thread_with_id(call->process, descriptor->value));
        return transfer_file(call, request);
    case DESCRIPTOR_LIVE_TEXT: {
        const int error = request->writing ? -EBADF : procfs_refresh(call, request);
        return error ? error : transfer_file(call, request);
    }
    case DESCRIPTOR_SEEDED_RANDOM:
        if (!request->writing)
            return fill_with_entropy(call->process, first->address, first->size);
        return transfer_file(call, request);
    case DESCRIPTOR_DEVICE:
        return request->positioned ? transfer_file(call, request) : transfer_device(call, request);
    default:
        return request->positioned ? transfer_file(call, request) : transfer_stream(call, request);
    }
}

static void note_buffers(const Call *call, const Transfer *request, uint64_t size)
{
    uint64_t skip = 0;
    for (size_t i = 0; i < request->vector_count && size; i++) {
        const GuestVector part = next_part(request, i, &skip, &size);
        order_note_use(call, request->writing ? USE_READS_BYTES : USE_WRITES_BYTES, part.address,
                       mem_accessible(call->process->memory, part.address, part.size, ACCESS_READ));
    }
}

int64_t transfer(Call *call, const Transfer *request)
{
    const bool follows_ordering = machine_follows_ordering(call->process->machine);
    if (follows_ordering && request->writing && !call->retried) {
        note_buffers(call, request, total_size(request));
        order_send(call, request->fd);
    }
    const int64_t result = transfer_by_kind(call, request);
    if (follows_ordering && !request->writing && result >= 0) {
        order_receive(call, request->fd);
        note_buffers(call, request, result);
    }
    return result;
}

/* Whether a read or write needs one host call on one span, and nothing else if that goes well. */
static inline bool is_plain(Call *call, const Descriptor *descriptor)
{
    const Process *process = call->process;
    return descriptor && call->arg[2] && !call->retried &&
           (descriptor->kind == DESCRIPTOR_FILE ||
            (descriptor->kind == DESCRIPTOR_STREAM && call_may_block(call) &&
             !signals_due(call->thread))) &&
           !machine_follows_ordering(process->machine) && !host_has_sandbox(process->host);
}

/* Small transfers are the frequent ones, and the general way would cost more than the host does. */
static inline __attribute__((always_inline)) int64_t transfer_buffer(Call *call, bool writing,
                                                                     bool positioned)
{
    const GuestVector buffer = {call->arg[1], call->arg[2]};
    const Transfer request = {call->host[0], writing,      &buffer, 1,
                              positioned,    call->arg[3], 0,       NULL};
    const Descriptor *descriptor = positioned ? NULL : descriptor_get(call->process, request.fd);
    void *bytes = is_plain(call, descriptor)
                      ? mem_plain_span(call->process->memory, buffer.address, buffer.size,
                                       writing ? ACCESS_READ : ACCESS_WRITE)
                      : NULL;
    if (!bytes)
        return transfer(call, &request);
    /* So little is written to a pipe in one piece or not at all. */
    _Static_assert(GUEST_PAGE_SIZE <= PIPE_BUF, "a plain span is within a page");
    const bool is_stream = descriptor->kind == DESCRIPTOR_STREAM;
    const int64_t result =
        move(call, &request, 0, &(struct iovec){bytes, buffer.size}, 1, 0, is_stream);
    return result == -EINTR && is_stream ? call_try_again(call, RESULT_RESTARTABLE) : result;
}

/* The offset comes as two words, and preadv2 takes -1 for none. */
static int64_t transfer_vectors(Call *call, bool writing, bool positioned, bool offset_optional)
{
    int error = 0;
    if (!call->state && !(call->state = vectors_read(call, call->arg[1], call->arg[2], &error)))
        return error;
    const int64_t offset = is_aarch64(call->process)
                               ? call->arg[3]
                               : (int64_t)(call->arg[3] | (uint64_t)call->arg[4] << 32);
    return transfer(call, &(Transfer){call->host[0], writing, call->state, call->arg[2],
                                      positioned && !(offset_optional && offset == -1), offset,
                                      call->arg[5], NULL});
}

int64_t sys_read(Call *call)
{
    return transfer_buffer(call, false, false);
}

int64_t sys_write(Call *call)
{
    return transfer_buffer(call, true, false);
}

int64_t sys_pread(Call *call)
{
    return transfer_buffer(call, false, true);
}

int64_t sys_pwrite(Call *call)
{
    return transfer_buffer(call, true, true);
}

int64_t sys_readv(Call *call)
{
    return transfer_vectors(call, false, false, false);
}

int64_t sys_writev(Call *call)
{
    return transfer_vectors(call, true, false, false);
}

int64_t sys_preadv(Call *call)
{
    return transfer_vectors(call, false, true, false);
}

int64_t sys_pwritev(Call *call)
{
    return transfer_vectors(call, true, true, false);
}

int64_t sys_preadv2(Call *call)
{
    return transfer_vectors(call, false, true, true);
}

int64_t sys_pwritev2(Call *call)
{
    return transfer_vectors(call, true, true, true);
}

/* Copies the bytes, where Linux would share the pages. */
int64_t sys_vmsplice(Call *call)
{
    struct stat status;
    if (CALL_HOST(call, fstat, call->host[0], &status) != 0 || !S_ISFIFO(status.st_mode))
        return -EBADF;
    const bool writing = allows(call->process, call->host[0], true);
    if (call->arg[3] & SPLICE_F_NONBLOCK) {
        if (!descriptor_is_ready(call->process, call->host[0], writing ? POLLOUT : POLLIN))
            return -EAGAIN;
        call_set_timeout(call, 0);
    }
    return transfer_vectors(call, writing, false, false);
}
