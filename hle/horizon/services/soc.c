/* soc:U, the sockets. This file speaks the service's protocol, and makes blocking calls wait. */
#include "hle/horizon/services/soc.h"

#include "hle/horizon/net/socket.h"
#include "hle/horizon/progress.h"
#include "hle/horizon/services/services.h"

#include <errno.h>
#include <sys/socket.h>

enum {
    MAX_SOCKETS = 64,
    MAX_POLLED = 4 * MAX_SOCKETS,
    /* Of one piece of a stream. No datagram is larger. */
    MAX_TRANSFER = 64 << 10,
    FLAG_NONBLOCK = 4,
    MESSAGE_OUT_OF_BAND = 1,
    MESSAGE_PEEK = 2,
    MESSAGE_DONT_WAIT = 4,
};

typedef struct Polled {
    uint32_t id, wanted, events;
} Polled;

typedef struct Sockets {
    Socket all[MAX_SOCKETS];
    union {
        Polled polled[MAX_POLLED];
        uint8_t bytes[MAX_TRANSFER];
    } transfer;
} Sockets;

/* The service numbers POSIX's errors in alphabetical order, from 1. */
static int console_error(int error)
{
    static const uint8_t errors[] = {
        0,         E2BIG,        EACCES,          EADDRINUSE,  EADDRNOTAVAIL, EAFNOSUPPORT,
        EAGAIN,    EALREADY,     EBADF,           EBADMSG,     EBUSY,         ECANCELED,
        ECHILD,    ECONNABORTED, ECONNREFUSED,    ECONNRESET,  EDEADLK,       EDESTADDRREQ,
        EDOM,      EDQUOT,       EEXIST,          EFAULT,      EFBIG,         EHOSTUNREACH,
        EIDRM,     EILSEQ,       EINPROGRESS,     EINTR,       EINVAL,        EIO,
        EISCONN,   EISDIR,       ELOOP,           EMFILE,      EMLINK,        EMSGSIZE,
        EMULTIHOP, ENAMETOOLONG, ENETDOWN,        ENETRESET,   ENETUNREACH,   ENFILE,
        ENOBUFS,   ENODATA,      ENODEV,          ENOENT,      ENOEXEC,       ENOLCK,
        ENOLINK,   ENOMEM,       ENOMSG,          ENOPROTOOPT, ENOSPC,        ENOSR,
        ENOSTR,    ENOSYS,       ENOTCONN,        ENOTDIR,     ENOTEMPTY,     ENOTSOCK,
        ENOTSUP,   ENOTTY,       ENXIO,           EOPNOTSUPP,  EOVERFLOW,     EPERM,
        EPIPE,     EPROTO,       EPROTONOSUPPORT, EPROTOTYPE,  ERANGE,        EROFS,
        ESPIPE,    ESRCH,        ESTALE,          ETIME,       ETIMEDOUT};
    for (int number = 0; number < (int)COUNT_OF(errors); number++) {
        if (errors[number] == error)
            return number;
    }
    return console_error(EIO);
}

Result soc_answer(IpcRequest *request, int value)
{
    request->out[0].number = (uint32_t)(value < 0 ? -console_error(-value) : value);
    return RESULT_OK;
}

static Socket *socket_with_id(Horizon *h, uint64_t id)
{
    return id < MAX_SOCKETS && STATE(h, sockets)->all[id].open ? &h->sockets->all[id] : NULL;
}

/* The one that the first argument names, or NULL. */
static Socket *socket_of(Horizon *h, const IpcRequest *request)
{
    return socket_with_id(h, request->in[0].number);
}

static int id_of(const Horizon *h, const Socket *socket)
{
    return (int)(socket - h->sockets->all);
}

static Socket *vacant_socket(Horizon *h)
{
    for (int id = 1; id < MAX_SOCKETS; id++) {
        if (!STATE(h, sockets)->all[id].open)
            return &h->sockets->all[id];
    }
    return NULL;
}

static SocketAddress address_in(Horizon *h, const Value *buffer)
{
    SocketAddress address = {0};
    buffer_read(h, buffer, &address, sizeof address);
    return address;
}

static SocketAddress *reply_with_address(IpcRequest *request, size_t index)
{
    request->out[index] = (Value){.data = request->scratch, .size = sizeof(SocketAddress)};
    return (SocketAddress *)request->scratch;
}

/* Answers with `value`, unless that is -EAGAIN on a socket that blocks. */
static Result answer_or_wait(Horizon *h, IpcRequest *request, const Socket *socket, short events,
                             bool may_wait, int value)
{
    if (value != -EAGAIN)
        return soc_answer(request, value);
    progress_note_polling(h, AWAITED_NETWORK);
    request->sockets = UINT64_C(1) << id_of(h, socket);
    if (may_wait && !socket->nonblocking)
        request_wait(request, &(struct pollfd){socket->fd, events, 0}, socket->fd >= 0, FOREVER);
    return soc_answer(request, value);
}

/* Opening and closing. */

static Result open_socket(Horizon *h, IpcRequest *request)
{
    uint64_t type = request->in[1].number;
    Socket *socket = vacant_socket(h);
    if (request->in[0].number != FAMILY_INET)
        return soc_answer(request, -EAFNOSUPPORT);
    if (type != TYPE_STREAM && type != TYPE_DATAGRAM)
        return soc_answer(request, -EPROTONOSUPPORT);
    int error = socket ? socket_open(h, socket, type == TYPE_STREAM) : -EMFILE;
    return soc_answer(request, error ? error : id_of(h, socket));
}

static Result close_socket(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    if (!socket)
        return soc_answer(request, -EBADF);
    socket_close(h, socket);
    wake_service_waiters(h, UINT64_C(1) << id_of(h, socket));
    return soc_answer(request, 0);
}

void sockets_destroy(Horizon *h)
{
    for (size_t id = 0; h->sockets && id < MAX_SOCKETS; id++)
        socket_close(h, &h->sockets->all[id]);
}

static Result close_all(Horizon *h, IpcRequest *request)
{
    (void)request;
    sockets_destroy(h);
    wake_service_waiters(h, UINT64_MAX);
    return RESULT_OK;
}

/* Connections. */

static Result bind_socket(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    return soc_answer(request,
                      socket ? socket_bind(h, socket, address_in(h, &request->in[3])) : -EBADF);
}

static Result listen_on(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    return soc_answer(request,
                      socket ? socket_listen(h, socket, (int)request->in[1].number) : -EBADF);
}

static Result accept_on(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request), *accepted = vacant_socket(h);
    if (!socket || !accepted)
        return soc_answer(request, socket ? -EMFILE : -EBADF);
    int error = socket_accept(h, socket, accepted, reply_with_address(request, 1));
    /* As on BSD, and unlike on Linux. */
    accepted->nonblocking = socket->nonblocking;
    return answer_or_wait(h, request, socket, POLLIN, true, error ? error : id_of(h, accepted));
}

static Result connect_to(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    if (!socket)
        return soc_answer(request, -EBADF);
    int error = socket_connect(h, socket, address_in(h, &request->in[3]));
    bool waits = !socket->nonblocking && (error == -EINPROGRESS || error == -EALREADY);
    return answer_or_wait(h, request, socket, POLLOUT, true, waits ? -EAGAIN : error);
}

static Result shut_down(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    return soc_answer(request,
                      socket ? socket_shut_down(h, socket, (int)request->in[1].number) : -EBADF);
}

static Result get_name(Horizon *h, IpcRequest *request, bool of_peer)
{
    const Socket *socket = socket_of(h, request);
    return soc_answer(
        request, socket ? socket_name(h, socket, of_peer, reply_with_address(request, 1)) : -EBADF);
}

static Result get_own_name(Horizon *h, IpcRequest *request)
{
    return get_name(h, request, false);
}

static Result get_peer_name(Horizon *h, IpcRequest *request)
{
    return get_name(h, request, true);
}

/* Data. Each direction has one command for small buffers, which are copied, and one for large. */

static int host_flags(uint64_t flags)
{
    return (flags & MESSAGE_OUT_OF_BAND ? MSG_OOB : 0) | (flags & MESSAGE_PEEK ? MSG_PEEK : 0);
}

static Result receive(Horizon *h, IpcRequest *request, const Value *mapped)
{
    Socket *socket = socket_of(h, request);
    if (!socket)
        return soc_answer(request, -EBADF);
    uint8_t *bytes = h->sockets->transfer.bytes;
    uint64_t flags = request->in[2].number;
    size_t capacity = min_u64(mapped ? mapped->size : request->in[1].number, MAX_TRANSFER);
    int count = socket_receive(h, socket, bytes, capacity, host_flags(flags),
                               reply_with_address(request, mapped ? 2 : 3));
    request->out[1].number = count > 0 ? (uint32_t)count : 0;
    if (mapped)
        buffer_write(h, mapped, bytes, request->out[1].number);
    else
        request->out[2] = (Value){.data = bytes, .size = (uint32_t)request->out[1].number};
    return answer_or_wait(h, request, socket, POLLIN, !(flags & MESSAGE_DONT_WAIT), count);
}

static Result receive_large(Horizon *h, IpcRequest *request)
{
    return receive(h, request, &request->in[5]);
}

static Result receive_small(Horizon *h, IpcRequest *request)
{
    return receive(h, request, NULL);
}

/* A socket that blocks sends everything before it returns. */
static Result send_data(Horizon *h, IpcRequest *request, const Value *data, const Value *address)
{
    Socket *socket = socket_of(h, request);
    if (!socket)
        return soc_answer(request, -EBADF);
    SocketAddress peer = address_in(h, address);
    uint8_t *bytes = h->sockets->transfer.bytes;
    uint64_t flags = request->in[2].number;
    bool may_wait = !socket->nonblocking && !(flags & MESSAGE_DONT_WAIT);
    uint32_t *sent = &request->caller->retry.progress;
    int count;
    do {
        size_t size = min_u64(data->size - min_u64(*sent, data->size), MAX_TRANSFER);
        mem_note_use(h->memory, ACCESS_READ, data->address + *sent, size);
        device_read(h, data->address + *sent, bytes, size);
        count = socket_send(h, socket, bytes, size, host_flags(flags) & MSG_OOB,
                            address->size ? &peer : NULL);
        *sent += count > 0 ? (uint32_t)count : 0;
    } while (count > 0 && *sent < data->size && socket->stream);
    bool is_over = *sent > 0 && !(count == -EAGAIN && may_wait);
    return answer_or_wait(h, request, socket, POLLOUT, may_wait, is_over ? (int)*sent : count);
}

static Result send_large(Horizon *h, IpcRequest *request)
{
    return send_data(h, request, &request->in[6], &request->in[5]);
}

static Result send_small(Horizon *h, IpcRequest *request)
{
    return send_data(h, request, &request->in[5], &request->in[6]);
}

static Result is_at_mark(Horizon *h, IpcRequest *request)
{
    const Socket *socket = socket_of(h, request);
    return soc_answer(request, socket ? socket_is_at_mark(h, socket) : -EBADF);
}

/* Settings. */

static Result get_option(Horizon *h, IpcRequest *request)
{
    const uint32_t pending_error = 0x1009;
    Socket *socket = socket_of(h, request);
    if (!socket)
        return soc_answer(request, -EBADF);
    SocketOption option =
        socket_option(socket, (uint32_t)request->in[1].number, (uint32_t)request->in[2].number);
    if (request->in[2].number == pending_error)
        option.value[0] = (uint32_t)-console_error(socket_take_error(h, socket));
    request->scratch[0] = option.value[0];
    request->scratch[1] = option.value[1];
    request->out[2].data = request->scratch;
    request->out[1].number = request->out[2].size = min_u64(option.size, request->in[3].number);
    return soc_answer(request, 0);
}

static Result set_option(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    SocketOption option = {.level = (uint32_t)request->in[1].number,
                           .name = (uint32_t)request->in[2].number};
    option.size = (uint32_t)buffer_read(h, &request->in[5], option.value, sizeof option.value);
    return soc_answer(request, socket ? socket_set_option(h, socket, option) : -EBADF);
}

static Result control(Horizon *h, IpcRequest *request)
{
    enum {
        GET_FLAGS = 3,
        SET_FLAGS
    };
    Socket *socket = socket_of(h, request);
    if (!socket)
        return soc_answer(request, -EBADF);
    if (request->in[1].number == GET_FLAGS)
        return soc_answer(request, socket->nonblocking ? FLAG_NONBLOCK : 0);
    if (request->in[1].number != SET_FLAGS)
        return soc_answer(request, -EINVAL);
    socket->nonblocking = request->in[2].number & FLAG_NONBLOCK;
    return soc_answer(request, 0);
}

/* Polling. */

enum {
    NOT_OPEN = 0x20
};

/*
 * The console's bits for normal and priority data, in and out. libctru's POLLOUT is the last, and
 * its POLLERR the one before. An error shows as a socket on which a call would not wait.
 */
static const short host_events[] = {POLLIN, POLLPRI, POLLPRI, POLLOUT, POLLOUT};

static struct pollfd poll_one(Horizon *h, const Socket *socket, Polled *polled)
{
    const uint32_t readable = 1, writable = 0x10;
    struct pollfd wanted = {.fd = socket->fd};
    for (size_t bit = 0; bit < COUNT_OF(host_events); bit++)
        wanted.events = (short)(wanted.events | (polled->wanted >> bit & 1 ? host_events[bit] : 0));
    short events = socket_events(h, socket, wanted.events);
    polled->events = events & (POLLERR | POLLHUP) ? polled->wanted & (readable | writable) : 0;
    for (size_t bit = 0; bit < COUNT_OF(host_events); bit++)
        polled->events |= events & host_events[bit] ? polled->wanted & 1U << bit : 0;
    /* The host would report the same error again at once. */
    if (events & (POLLERR | POLLHUP))
        wanted.fd = -1;
    return wanted;
}

static Result poll_sockets(Horizon *h, IpcRequest *request)
{
    Polled *polled = STATE(h, sockets)->transfer.polled;
    if (request->in[3].size > sizeof h->sockets->transfer.polled)
        return soc_answer(request, -EINVAL);
    size_t size = buffer_read(h, &request->in[3], polled, request->in[3].size);
    request->out[1] = (Value){.data = polled, .size = size};
    struct pollfd awaited[MAX_POLLED];
    size_t awaited_count = 0;
    int ready = 0;
    for (size_t i = 0; i < size / sizeof *polled; i++) {
        const Socket *socket = socket_with_id(h, polled[i].id);
        polled[i].events = polled[i].id == UINT32_MAX ? 0 : NOT_OPEN;
        if (socket) {
            awaited[awaited_count] = poll_one(h, socket, &polled[i]);
            awaited_count += socket->fd >= 0;
            request->sockets |= UINT64_C(1) << id_of(h, socket);
        }
        ready += polled[i].events != 0;
    }
    progress_note_polling(h, AWAITED_NETWORK);
    if (!ready)
        request_wait(request, awaited, awaited_count,
                     (int64_t)(int32_t)request->in[1].number * NS_PER_MS);
    return soc_answer(request, ready);
}

static const Command commands[] = {
    NO_EFFECT(0x01, Initialize, IN(U32, PID, HANDLE), "the host has buffers of its own"),
    COMMAND(0x02, Socket, open_socket, IN(U32, U32, U32, PID), OUT(U32)),
    COMMAND(0x03, Listen, listen_on, IN(U32, U32, PID), OUT(U32)),
    COMMAND(0x04, Accept, accept_on, IN(U32, U32, PID), OUT(U32, STATIC)),
    COMMAND(0x05, Bind, bind_socket, IN(U32, U32, PID, STATIC), OUT(U32)),
    COMMAND(0x06, Connect, connect_to, IN(U32, U32, PID, STATIC), OUT(U32)),
    COMMAND(0x07, RecvFromOther, receive_large, IN(U32, U32, U32, U32, PID, BUFFER_W),
            OUT(U32, U32, STATIC)),
    COMMAND(0x08, RecvFrom, receive_small, IN(U32, U32, U32, U32, PID),
            OUT(U32, U32, STATIC, STATIC)),
    COMMAND(0x09, SendToOther, send_large, IN(U32, U32, U32, U32, PID, STATIC, BUFFER_R), OUT(U32)),
    COMMAND(0x0a, SendTo, send_small, IN(U32, U32, U32, U32, PID, STATIC, STATIC), OUT(U32)),
    COMMAND(0x0b, Close, close_socket, IN(U32, PID), OUT(U32)),
    COMMAND(0x0c, Shutdown, shut_down, IN(U32, U32, PID), OUT(U32)),
    COMMAND(0x0d, GetHostByName, soc_get_host_by_name, IN(U32, U32, STATIC), OUT(U32, STATIC)),
    COMMAND(0x0e, GetHostByAddr, soc_get_host_by_address, IN(U32, U32, U32, STATIC),
            OUT(U32, STATIC)),
    COMMAND(0x0f, GetAddrInfo, soc_get_address_info, IN(U32, U32, U32, U32, STATIC, STATIC, STATIC),
            OUT(U32, U32, STATIC)),
    COMMAND(0x10, GetNameInfo, soc_get_name_info, IN(U32, U32, U32, U32, STATIC),
            OUT(U32, STATIC, STATIC)),
    COMMAND(0x11, GetSockOpt, get_option, IN(U32, U32, U32, U32, PID), OUT(U32, U32, STATIC)),
    COMMAND(0x12, SetSockOpt, set_option, IN(U32, U32, U32, U32, PID, STATIC), OUT(U32)),
    COMMAND(0x13, Fcntl, control, IN(U32, U32, U32, PID), OUT(U32)),
    COMMAND(0x14, Poll, poll_sockets, IN(U32, U32, PID, STATIC), OUT(U32, STATIC)),
    COMMAND(0x15, SockAtMark, is_at_mark, IN(U32, PID), OUT(U32)),
    COMMAND(0x16, GetHostId, soc_get_own_address, IN(), OUT(U32)),
    COMMAND(0x17, GetSockName, get_own_name, IN(U32, U32, PID), OUT(U32, STATIC)),
    COMMAND(0x18, GetPeerName, get_peer_name, IN(U32, U32, PID), OUT(U32, STATIC)),
    COMMAND(0x19, ShutdownSockets, close_all, IN(), OUT()),
    COMMAND(0x1a, GetNetworkOpt, soc_get_network_option, IN(U32, U32, U32), OUT(U32, U32, STATIC)),
    COMMAND(0x21, CloseSockets, close_all, IN(PID), OUT()),
    NO_EFFECT(0x23, AddGlobalSocket, IN(U32), "no other program could use it"),
};

const Service soc_service = {"soc:U", COMMANDS(commands)};
