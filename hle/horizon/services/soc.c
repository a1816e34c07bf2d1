/*
 * soc:U on a console with no connection. Sockets open, bind and listen, but nothing arrives and
 * nothing can be reached. No host socket is involved.
 */
#include "hle/horizon/progress.h"
#include "hle/horizon/services/services.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

/* The service's own error numbers. A reply holds one negated, after a successful result. */
enum {
    SOC_EAFNOSUPPORT = 5,
    SOC_EAGAIN = 6,
    SOC_EBADF = 8,
    SOC_EINVAL = 28,
    SOC_EMFILE = 33,
    SOC_ENETDOWN = 38,
    SOC_ENETUNREACH = 40,
    SOC_ENOBUFS = 42,
    SOC_ENOTCONN = 56,
    SOC_EAI_NONAME = 305,
};

enum {
    MAX_SOCKETS = 64,
    FAMILY_INET = 2,
    TYPE_STREAM = 1,
    LEVEL_SOCKET = 0xffff,
    OPTION_TYPE = 0x1008,
    FLAG_NONBLOCK = 4,
    MESSAGE_DONTWAIT = 4,
    MAX_OPTIONS = 16,
    MAX_POLLED = 4 * MAX_SOCKETS,
    FIRST_SPARE_PORT = 49152,
};

typedef struct Address {
    uint8_t size, family;
    uint16_t port; /* big-endian, as is the host */
    uint32_t host;
} Address;

typedef struct Option {
    uint32_t level, name, size, value[2];
} Option;

typedef struct Socket {
    bool open, stream, listening;
    uint32_t flags;
    Address address;
    Option options[MAX_OPTIONS];
} Socket;

typedef struct Polled {
    uint32_t id, wanted, events;
} Polled;

typedef struct AddressInfo {
    uint32_t flags, family, type, protocol, address_size;
    char name[256];
    Address address;
    uint8_t unused[20];
} AddressInfo;

typedef struct HostEntry {
    uint16_t family, address_size;
    uint32_t address_count;
    char name[256], aliases[24][256];
    uint32_t addresses[24][4];
} HostEntry;

_Static_assert(sizeof(AddressInfo) == 0x130 && sizeof(HostEntry) == 0x1a88, "as in libctru");

typedef struct Sockets {
    Socket all[MAX_SOCKETS];
    union {
        Polled polled[MAX_POLLED];
        AddressInfo info;
        HostEntry host;
    } reply;
} Sockets;

static Result answer(IpcRequest *request, int value)
{
    request->out[0].number = (uint32_t)value;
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

static uint64_t socket_bit(const Horizon *h, const Socket *socket)
{
    return UINT64_C(1) << (socket - h->sockets->all);
}

static Result open_socket(Horizon *h, IpcRequest *request)
{
    Socket *all = STATE(h, sockets)->all;
    if (request->in[0].number != FAMILY_INET)
        return answer(request, -SOC_EAFNOSUPPORT);
    for (int id = 1; id < MAX_SOCKETS; id++) {
        if (!all[id].open) {
            uint32_t type = (uint32_t)request->in[1].number;
            all[id] = (Socket){true, type == TYPE_STREAM,
                               .address = {.size = sizeof(Address), .family = FAMILY_INET},
                               .options = {{LEVEL_SOCKET, OPTION_TYPE, sizeof type, {type}}}};
            return answer(request, id);
        }
    }
    return answer(request, -SOC_EMFILE);
}

static Result close_socket(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    if (!socket)
        return answer(request, -SOC_EBADF);
    socket->open = false;
    wake_service_waiters(h, socket_bit(h, socket));
    return answer(request, 0);
}

static Result close_all(Horizon *h, IpcRequest *request)
{
    (void)request;
    *STATE(h, sockets) = (Sockets){0};
    wake_service_waiters(h, UINT64_MAX);
    return RESULT_OK;
}

static Result bind_socket(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    if (!socket)
        return answer(request, -SOC_EBADF);
    buffer_read(h, &request->in[3], &socket->address, sizeof socket->address);
    if (!socket->address.port)
        socket->address.port = htons(FIRST_SPARE_PORT + request->in[0].number);
    return answer(request, 0);
}

static Result get_name(Horizon *h, IpcRequest *request)
{
    const Socket *socket = socket_of(h, request);
    request->out[1] = (Value){.data = socket ? &socket->address : NULL, .size = sizeof(Address)};
    return answer(request, socket ? 0 : -SOC_EBADF);
}

static Result listen_on(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    if (socket)
        socket->listening = true;
    return answer(request, socket ? 0 : -SOC_EBADF);
}

/* A wait with no timeout ends only when another thread closes one of the sockets. */
static Result wait_offline(Horizon *h, IpcRequest *request, uint64_t sockets, int64_t timeout_ns,
                           int value)
{
    progress_note_polling(h, AWAITED_NETWORK);
    if (timeout_ns != 0)
        request->delay_ns = timeout_ns;
    request->awaited = "the network";
    request->sockets = timeout_ns < 0 ? sockets : 0;
    return answer(request, timeout_ns < 0 ? -SOC_EBADF : value);
}

static Result accept_on(Horizon *h, IpcRequest *request)
{
    const Socket *socket = socket_of(h, request);
    if (!socket || !socket->listening)
        return answer(request, socket ? -SOC_EINVAL : -SOC_EBADF);
    return wait_offline(h, request, socket_bit(h, socket),
                        socket->flags & FLAG_NONBLOCK ? 0 : FOREVER, -SOC_EAGAIN);
}

static Result receive(Horizon *h, IpcRequest *request)
{
    const Socket *socket = socket_of(h, request);
    if (!socket || socket->stream)
        return answer(request, socket ? -SOC_ENOTCONN : -SOC_EBADF);
    bool waits = !(socket->flags & FLAG_NONBLOCK) && !(request->in[2].number & MESSAGE_DONTWAIT);
    return wait_offline(h, request, socket_bit(h, socket), waits ? FOREVER : 0, -SOC_EAGAIN);
}

static Result refuse_unreachable(Horizon *h, IpcRequest *request)
{
    return answer(request, socket_of(h, request) ? -SOC_ENETUNREACH : -SOC_EBADF);
}

static Result need_peer(Horizon *h, IpcRequest *request)
{
    return answer(request, socket_of(h, request) ? -SOC_ENOTCONN : -SOC_EBADF);
}

/* The one that the request names, or else a vacant one, or NULL. */
static Option *find_option(Socket *socket, const IpcRequest *request)
{
    for (Option *option = socket->options; option != socket->options + MAX_OPTIONS; option++) {
        if (!option->size ||
            (option->level == request->in[1].number && option->name == request->in[2].number))
            return option;
    }
    return NULL;
}

/* Options shape traffic, of which there is none. They read as they were set, or as 0. */
static Result get_option(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    if (!socket)
        return answer(request, -SOC_EBADF);
    const Option *option = find_option(socket, request);
    bool is_set = option && option->size;
    request->out[2].data = is_set ? option->value : NULL;
    request->out[1].number = request->out[2].size =
        min_u64(is_set ? option->size : sizeof(uint32_t), request->in[3].number);
    return answer(request, 0);
}

static Result set_option(Horizon *h, IpcRequest *request)
{
    Socket *socket = socket_of(h, request);
    Option *option = socket ? find_option(socket, request) : NULL;
    if (!option)
        return answer(request, socket ? -SOC_ENOBUFS : -SOC_EBADF);
    if (request->in[5].size == 0)
        return answer(request, -SOC_EINVAL);
    option->level = (uint32_t)request->in[1].number;
    option->name = (uint32_t)request->in[2].number;
    option->size = (uint32_t)buffer_read(h, &request->in[5], option->value, sizeof option->value);
    return answer(request, 0);
}

static Result control(Horizon *h, IpcRequest *request)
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

/* Nothing is ever there to read, but a datagram can always be sent, and then fails. */
static Result poll_sockets(Horizon *h, IpcRequest *request)
{
    enum {
        WRITABLE = 0x10,
        NOT_OPEN = 0x20
    };
    Polled *polled = STATE(h, sockets)->reply.polled;
    if (request->in[3].size > sizeof h->sockets->reply.polled)
        return answer(request, -SOC_EINVAL);
    size_t size = buffer_read(h, &request->in[3], polled, request->in[3].size);
    request->out[1] = (Value){.data = polled, .size = size};
    uint64_t sockets = 0;
    int ready = 0;
    for (size_t i = 0; i < size / sizeof *polled; i++) {
        const Socket *socket = socket_with_id(h, polled[i].id);
        if (socket) {
            polled[i].events = socket->stream ? 0 : polled[i].wanted & WRITABLE;
            sockets |= socket_bit(h, socket);
        } else {
            polled[i].events = polled[i].id == UINT32_MAX ? 0 : NOT_OPEN;
        }
        ready += polled[i].events != 0;
    }
    int64_t timeout_ns = (int64_t)(int32_t)request->in[1].number * NS_PER_MS;
    return wait_offline(h, request, sockets, ready ? 0 : timeout_ns, ready);
}

/* Names. With no server to ask, only numbers resolve. */

static Result get_host(Horizon *h, IpcRequest *request)
{
    HostEntry *entry = &STATE(h, sockets)->reply.host;
    *entry = (HostEntry){FAMILY_INET, sizeof(uint32_t), .address_count = 1};
    buffer_read(h, &request->in[2], entry->name, sizeof entry->name - 1);
    if (inet_pton(AF_INET, entry->name, entry->addresses) != 1)
        return answer(request, -SOC_ENETDOWN);
    request->out[1] = (Value){.data = entry, .size = sizeof *entry};
    return answer(request, 0);
}

static Result get_address_info(Horizon *h, IpcRequest *request)
{
    const uint32_t passive = 1;
    AddressInfo *info = &STATE(h, sockets)->reply.info;
    *info = (AddressInfo){.address_size = sizeof(Address),
                          .address = {.size = sizeof(Address), .family = FAMILY_INET}};
    /* Hints start as an answer does. */
    buffer_read(h, &request->in[6], info, offsetof(AddressInfo, address_size));
    info->family = FAMILY_INET;
    info->address.host = htonl(info->flags & passive ? INADDR_ANY : INADDR_LOOPBACK);

    char service[32] = {0};
    buffer_read(h, &request->in[5], service, sizeof service - 1);
    unsigned long port = strtoul(service, NULL, 10);
    info->address.port = htons(port);
    if (service[strspn(service, "0123456789")] || port > UINT16_MAX ||
        (buffer_read(h, &request->in[4], info->name, sizeof info->name - 1) &&
         inet_pton(AF_INET, info->name, &info->address.host) != 1))
        return answer(request, -SOC_EAI_NONAME);
    request->out[1].number = 1;
    request->out[2] = (Value){.data = info, .size = sizeof *info};
    return answer(request, 0);
}

static const Command commands[] = {
    NO_EFFECT(0x01, Initialize, IN(U32, PID, HANDLE), "no buffers are needed"),
    COMMAND(0x02, Socket, open_socket, IN(U32, U32, U32, PID), OUT(U32)),
    COMMAND(0x03, Listen, listen_on, IN(U32, U32, PID), OUT(U32)),
    COMMAND(0x04, Accept, accept_on, IN(U32, U32, PID), OUT(U32, STATIC)),
    COMMAND(0x05, Bind, bind_socket, IN(U32, U32, PID, STATIC), OUT(U32)),
    COMMAND(0x06, Connect, refuse_unreachable, IN(U32, U32, PID, STATIC), OUT(U32)),
    COMMAND(0x07, RecvFromOther, receive, IN(U32, U32, U32, U32, PID, BUFFER_W),
            OUT(U32, U32, STATIC)),
    COMMAND(0x08, RecvFrom, receive, IN(U32, U32, U32, U32, PID), OUT(U32, U32, STATIC, STATIC)),
    COMMAND(0x09, SendToOther, refuse_unreachable, IN(U32, U32, U32, U32, PID, STATIC, BUFFER_R),
            OUT(U32)),
    COMMAND(0x0a, SendTo, refuse_unreachable, IN(U32, U32, U32, U32, PID, STATIC, STATIC),
            OUT(U32)),
    COMMAND(0x0b, Close, close_socket, IN(U32, PID), OUT(U32)),
    COMMAND(0x0c, Shutdown, need_peer, IN(U32, U32, PID), OUT(U32)),
    COMMAND(0x0d, GetHostByName, get_host, IN(U32, U32, STATIC), OUT(U32, STATIC)),
    ANSWER(0x0e, GetHostByAddr, IN(U32, U32, U32, STATIC), OUT(U32, STATIC), -SOC_ENETDOWN),
    COMMAND(0x0f, GetAddrInfo, get_address_info, IN(U32, U32, U32, U32, STATIC, STATIC, STATIC),
            OUT(U32, U32, STATIC)),
    ANSWER(0x10, GetNameInfo, IN(U32, U32, U32, U32, STATIC), OUT(U32, STATIC, STATIC),
           -SOC_EAI_NONAME),
    COMMAND(0x11, GetSockOpt, get_option, IN(U32, U32, U32, U32, PID), OUT(U32, U32, STATIC)),
    COMMAND(0x12, SetSockOpt, set_option, IN(U32, U32, U32, U32, PID, STATIC), OUT(U32)),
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
