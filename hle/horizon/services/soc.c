/*
 * soc:U on a console with no connection. Sockets open, bind and listen, but nothing arrives and
 * nothing can be reached. No host socket is involved.
 */
#include "hle/horizon/frames.h"
#include "hle/horizon/services/services.h"

/* The service's own error numbers. A reply holds one negated, after a successful result. */
enum {
    SOC_EAFNOSUPPORT = 5,
    SOC_EAGAIN = 6,
    SOC_EBADF = 8,
    SOC_EINVAL = 28,
    SOC_EMFILE = 33,
    SOC_ENETDOWN = 38,
    SOC_ENETUNREACH = 40,
    SOC_ENOTCONN = 56,
    SOC_EAI_FAIL = 302,
};

enum {
    MAX_SOCKETS = 64,
    FAMILY_INET = 2,
    TYPE_STREAM = 1,
    FLAG_NONBLOCK = 4,
    MESSAGE_DONTWAIT = 4,
    ADDRESS_SIZE = 8,
};

typedef struct Socket {
    bool open, stream, listening;
    uint32_t flags;
    uint8_t address[ADDRESS_SIZE]; /* its size, family, port and host */
} Socket;

typedef struct Sockets {
    Socket all[MAX_SOCKETS];
} Sockets;

static Result answer(Request *request, int value)
{
    request->out[0].number = (uint32_t)value;
    return RESULT_OK;
}

/* The one that the first argument names, or NULL. */
static Socket *socket_of(Horizon *h, const Request *request)
{
    uint64_t id = request->in[0].number;
    return id < MAX_SOCKETS && STATE(h, sockets)->all[id].open ? &h->sockets->all[id] : NULL;
}

static Result open_socket(Horizon *h, Request *request)
{
    Socket *all = STATE(h, sockets)->all;
    if (request->in[0].number != FAMILY_INET)
        return answer(request, -SOC_EAFNOSUPPORT);
    for (int id = 1; id < MAX_SOCKETS; id++) {
        if (!all[id].open) {
            all[id] = (Socket){true, request->in[1].number == TYPE_STREAM,
                               .address = {ADDRESS_SIZE, FAMILY_INET}};
            return answer(request, id);
        }
    }
    return answer(request, -SOC_EMFILE);
}

static Result close_socket(Horizon *h, Request *request)
{
    Socket *socket = socket_of(h, request);
    if (socket)
        socket->open = false;
    return answer(request, socket ? 0 : -SOC_EBADF);
}

static Result close_all(Horizon *h, Request *request)
{
    (void)request;
    *STATE(h, sockets) = (Sockets){0};
    return RESULT_OK;
}

static Result bind_socket(Horizon *h, Request *request)
{
    Socket *socket = socket_of(h, request);
    if (socket)
        buffer_read(h, &request->in[3], socket->address, sizeof socket->address);
    return answer(request, socket ? 0 : -SOC_EBADF);
}

static Result get_name(Horizon *h, Request *request)
{
    const Socket *socket = socket_of(h, request);
    request->out[1] = (Value){.data = socket ? socket->address : NULL, .size = ADDRESS_SIZE};
    return answer(request, socket ? 0 : -SOC_EBADF);
}

static Result listen_on(Horizon *h, Request *request)
{
    Socket *socket = socket_of(h, request);
    if (socket)
        socket->listening = true;
    return answer(request, socket ? 0 : -SOC_EBADF);
}

static Result wait_in_vain(Horizon *h, Request *request, int64_t timeout_ns, int value)
{
    frames_note_polling(h, AWAITED_NETWORK);
    if (timeout_ns != 0)
        request->delay_ns = timeout_ns;
    request->awaited = "the network";
    return answer(request, value);
}

static Result accept_on(Horizon *h, Request *request)
{
    const Socket *socket = socket_of(h, request);
    if (!socket || !socket->listening)
        return answer(request, socket ? -SOC_EINVAL : -SOC_EBADF);
    return wait_in_vain(h, request, socket->flags & FLAG_NONBLOCK ? 0 : FOREVER, -SOC_EAGAIN);
}

static Result receive(Horizon *h, Request *request)
{
    const Socket *socket = socket_of(h, request);
    if (!socket || socket->stream)
        return answer(request, socket ? -SOC_ENOTCONN : -SOC_EBADF);
    bool waits = !(socket->flags & FLAG_NONBLOCK) && !(request->in[2].number & MESSAGE_DONTWAIT);
    return wait_in_vain(h, request, waits ? FOREVER : 0, -SOC_EAGAIN);
}

static Result reach_out(Horizon *h, Request *request)
{
    return answer(request, socket_of(h, request) ? -SOC_ENETUNREACH : -SOC_EBADF);
}

static Result need_peer(Horizon *h, Request *request)
{
    return answer(request, socket_of(h, request) ? -SOC_ENOTCONN : -SOC_EBADF);
}

/* Options shape traffic, of which there is none, and all read as 0. */
static Result option(Horizon *h, Request *request)
{
    request->out[1].number = request->out[2].size = sizeof(uint32_t);
    return answer(request, socket_of(h, request) ? 0 : -SOC_EBADF);
}

static Result control(Horizon *h, Request *request)
{
    enum {
        GET_FLAGS = 3,
        SET_FLAGS
    };
    Socket *socket = socket_of(h, request);
    if (!socket)
        return answer(request, -SOC_EBADF);
    if (request->in[1].number == GET_FLAGS)
        return answer(request, (int)socket->flags);
    if (request->in[1].number != SET_FLAGS)
        return answer(request, -SOC_EINVAL);
    socket->flags = request->in[2].number & FLAG_NONBLOCK;
    return answer(request, 0);
}

/* No socket ever has an event, so each entry comes back as zeros. */
static Result poll_sockets(Horizon *h, Request *request)
{
    request->out[1].size = request->in[3].size;
    return wait_in_vain(h, request, (int64_t)(int32_t)request->in[1].number * NS_PER_MS, 0);
}

static const Command commands[] = {
    NO_EFFECT(0x01, Initialize, IN(U32, PID, HANDLE), "no buffers are needed"),
    COMMAND(0x02, Socket, open_socket, IN(U32, U32, U32, PID), OUT(U32)),
    COMMAND(0x03, Listen, listen_on, IN(U32, U32, PID), OUT(U32)),
    COMMAND(0x04, Accept, accept_on, IN(U32, U32, PID), OUT(U32, STATIC)),
    COMMAND(0x05, Bind, bind_socket, IN(U32, U32, PID, STATIC), OUT(U32)),
    COMMAND(0x06, Connect, reach_out, IN(U32, U32, PID, STATIC), OUT(U32)),
    COMMAND(0x07, RecvFromOther, receive, IN(U32, U32, U32, U32, PID, BUFFER_W),
            OUT(U32, U32, STATIC)),
    COMMAND(0x08, RecvFrom, receive, IN(U32, U32, U32, U32, PID), OUT(U32, U32, STATIC, STATIC)),
    COMMAND(0x09, SendToOther, reach_out, IN(U32, U32, U32, U32, PID, STATIC, BUFFER_R), OUT(U32)),
    COMMAND(0x0a, SendTo, reach_out, IN(U32, U32, U32, U32, PID, STATIC, STATIC), OUT(U32)),
    COMMAND(0x0b, Close, close_socket, IN(U32, PID), OUT(U32)),
    COMMAND(0x0c, Shutdown, need_peer, IN(U32, U32, PID), OUT(U32)),
    ANSWER(0x0d, GetHostByName, IN(U32, U32, STATIC), OUT(U32, STATIC), -SOC_ENETDOWN),
    ANSWER(0x0e, GetHostByAddr, IN(U32, U32, U32, STATIC), OUT(U32, STATIC), -SOC_ENETDOWN),
    ANSWER(0x0f, GetAddrInfo, IN(U32, U32, U32, U32, STATIC, STATIC, STATIC), OUT(U32, U32, STATIC),
           -SOC_EAI_FAIL),
    ANSWER(0x10, GetNameInfo, IN(U32, U32, U32, U32, STATIC), OUT(U32, STATIC, STATIC),
           -SOC_EAI_FAIL),
    COMMAND(0x11, GetSockOpt, option, IN(U32, U32, U32, U32, PID), OUT(U32, U32, STATIC)),
    COMMAND(0x12, SetSockOpt, option, IN(U32, U32, U32, U32, PID, STATIC), OUT(U32)),
    COMMAND(0x13, Fcntl, control, IN(U32, U32, U32, PID), OUT(U32)),
    COMMAND(0x14, Poll, poll_sockets, IN(U32, U32, PID, STATIC), OUT(U32, STATIC)),
    COMMAND(0x15, SockAtMark, need_peer, IN(U32, PID), OUT(U32)),
    ANSWER(0x16, GetHostId, IN(), OUT(U32), 0),
    COMMAND(0x17, GetSockName, get_name, IN(U32, U32, PID), OUT(U32, STATIC)),
    COMMAND(0x18, GetPeerName, need_peer, IN(U32, U32, PID), OUT(U32, STATIC)),
    COMMAND(0x19, ShutdownSockets, close_all, IN(), OUT()),
    ANSWER(0x1a, GetNetworkOpt, IN(U32, U32, U32), OUT(U32, U32, STATIC), -SOC_ENETDOWN),
    COMMAND(0x21, CloseSockets, close_all, IN(PID), OUT()),
    NO_EFFECT(0x23, AddGlobalSocket, IN(U32), "no other program could use it"),
};

const Service soc_service = {"soc:U", COMMANDS(commands)};
