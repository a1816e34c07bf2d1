/* Passes a socket's operations to the host, once policy.h has allowed their addresses. */
#include "hle/horizon/net/socket.h"

#include "hle/horizon/net/policy.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>

#define CALL(h, number, ...) call_host(h, number, HOST_ARGUMENTS(__VA_ARGS__))

enum {
    LEVEL_SOCKET = 0xffff,
    OPTION_TYPE = 0x1008,
    FIRST_SPARE_PORT = 49152,
};

static int call_host(Horizon *h, long number, const long arguments[6])
{
    return (int)host_call(h->run->host, number, arguments);
}

static struct sockaddr_in to_host(SocketAddress address)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = address.port, .sin_addr = {address.host}};
}

static SocketAddress from_host(struct sockaddr_in address)
{
    return (SocketAddress){sizeof(SocketAddress), FAMILY_INET, address.sin_port,
                           address.sin_addr.s_addr};
}

static int set_host_option(Horizon *h, int fd, int level, int name, const void *value, size_t size)
{
    return CALL(h, SYS_setsockopt, fd, level, name, value, size);
}

static void adopt(Horizon *h, Socket *socket, bool stream, int fd)
{
    uint32_t type = stream ? TYPE_STREAM : TYPE_DATAGRAM;
    *socket = (Socket){.open = true,
                       .stream = stream,
                       .fd = fd,
                       .offline_address = from_host((struct sockaddr_in){0}),
                       .options = {{LEVEL_SOCKET, OPTION_TYPE, sizeof type, {type}}}};
    if (fd >= 0)
        network_count_user(h, 1);
}

int socket_open(Horizon *h, Socket *socket, bool stream)
{
    int fd = -1;
    if (network_is_on(h)) {
        int type = stream ? SOCK_STREAM : SOCK_DGRAM;
        if ((fd = CALL(h, SYS_socket, AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC)) < 0)
            return fd;
        /* A console has no port left over from the last run, and needs no option to broadcast. */
        set_host_option(h, fd, SOL_SOCKET, stream ? SO_REUSEADDR : SO_BROADCAST, &(int){1},
                        sizeof(int));
    }
    adopt(h, socket, stream, fd);
    return 0;
}

void socket_close(Horizon *h, Socket *socket)
{
    if (socket->open && socket->fd >= 0) {
        CALL(h, SYS_close, socket->fd);
        network_count_user(h, -1);
    }
    socket->open = false;
}

int socket_bind(Horizon *h, Socket *socket, SocketAddress address)
{
    if (socket->fd < 0) {
        socket->offline_address = address;
        if (!address.port)
            socket->offline_address.port = htons(FIRST_SPARE_PORT);
        return 0;
    }
    /* The console's only address is then the loopback one. */
    if (address.host == htonl(INADDR_ANY) && network_policy(h) == NETWORK_LOOPBACK)
        address.host = htonl(INADDR_LOOPBACK);
    if (!network_allows(h, address.host))
        return -EADDRNOTAVAIL;
    struct sockaddr_in own = to_host(address);
    int error = CALL(h, SYS_bind, socket->fd, &own, sizeof own);
    socket->bound |= !error;
    return error;
}

/* Left to itself, the host would bind the socket to all of its addresses. */
static int bind_if_unbound(Horizon *h, Socket *socket)
{
    return socket->bound || network_policy(h) != NETWORK_LOOPBACK
               ? 0
               : socket_bind(h, socket, (SocketAddress){0});
}

int socket_listen(Horizon *h, Socket *socket, int backlog)
{
    int error = bind_if_unbound(h, socket);
    if (!error && socket->fd >= 0)
        error = CALL(h, SYS_listen, socket->fd, backlog);
    socket->listening |= !error;
    return error;
}

int socket_accept(Horizon *h, Socket *socket, Socket *accepted, SocketAddress *peer)
{
    if (socket->fd < 0)
        return socket->listening ? -EAGAIN : -EINVAL;
    struct sockaddr_in address;
    int fd = CALL(h, SYS_accept4, socket->fd, &address, &(socklen_t){sizeof address},
                  SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return fd;
    adopt(h, accepted, true, fd);
    accepted->bound = true;
    *peer = from_host(address);
    return 0;
}

static int prepare_to_reach(Horizon *h, Socket *socket, const SocketAddress *peer)
{
    if (socket->fd >= 0 && (!peer || network_allows(h, peer->host)))
        return bind_if_unbound(h, socket);
    char text[INET_ADDRSTRLEN];
    if (peer)
        network_note_refusal(h, inet_ntop(AF_INET, &peer->host, text, sizeof text));
    return -ENETUNREACH;
}

int socket_connect(Horizon *h, Socket *socket, SocketAddress peer)
{
    struct sockaddr_in address = to_host(peer);
    int error = prepare_to_reach(h, socket, &peer);
    return error ? error : CALL(h, SYS_connect, socket->fd, &address, sizeof address);
}

int socket_shut_down(Horizon *h, Socket *socket, int how)
{
    return socket->fd < 0 ? -ENOTCONN : CALL(h, SYS_shutdown, socket->fd, how);
}

int socket_is_at_mark(Horizon *h, const Socket *socket)
{
    int at_mark = 0;
    int error = socket->fd < 0 ? -ENOTCONN : CALL(h, SYS_ioctl, socket->fd, SIOCATMARK, &at_mark);
    return error ? error : at_mark;
}

int socket_name(Horizon *h, const Socket *socket, bool of_peer, SocketAddress *address)
{
    struct sockaddr_in found = to_host(socket->offline_address);
    int error = of_peer ? -ENOTCONN : 0;
    if (socket->fd >= 0)
        error = CALL(h, of_peer ? SYS_getpeername : SYS_getsockname, socket->fd, &found,
                     &(socklen_t){sizeof found});
    *address = from_host(found);
    return error;
}

int socket_send(Horizon *h, Socket *socket, const void *data, size_t size, int flags,
                const SocketAddress *peer)
{
    peer = socket->stream ? NULL : peer;
    struct sockaddr_in address = to_host(peer ? *peer : (SocketAddress){0});
    int error = prepare_to_reach(h, socket, peer);
    return error ? error
                 : CALL(h, SYS_sendto, socket->fd, data, size, flags | MSG_NOSIGNAL,
                        peer ? &address : NULL, peer ? sizeof address : 0);
}

int socket_receive(Horizon *h, Socket *socket, void *data, size_t size, int flags,
                   SocketAddress *peer)
{
    if (socket->fd < 0)
        return socket->stream ? -ENOTCONN : -EAGAIN;
    struct sockaddr_in address = {0};
    int result = CALL(h, SYS_recvfrom, socket->fd, data, size, flags, &address,
                      &(socklen_t){sizeof address});
    *peer = from_host(address);
    return result;
}

short socket_events(Horizon *h, const Socket *socket, short wanted)
{
    /* Offline, a datagram can always be sent, and then fails. */
    if (socket->fd < 0)
        return (short)(socket->stream ? 0 : wanted & POLLOUT);
    struct pollfd polled = {.fd = socket->fd, .events = wanted};
    CALL(h, SYS_ppoll, &polled, 1, &(struct timespec){0});
    return polled.revents;
}

/* The one with that name, or else a vacant one, or NULL. */
static SocketOption *find_option(Socket *socket, uint32_t level, uint32_t name)
{
    for (SocketOption *option = socket->options; option != socket->options + MAX_OPTIONS;
         option++) {
        if (!option->size || (option->level == level && option->name == name))
            return option;
    }
    return NULL;
}

int socket_set_option(Horizon *h, Socket *socket, SocketOption option)
{
    /* The rest, such as the sizes of buffers, only tune the console's own stack. */
    static const struct {
        uint32_t level, name;
        int host_level, host_name;
        bool leaves_host; /* it makes the host send something to other machines */
    } passed_on[] = {
        {LEVEL_SOCKET, 0x0004, SOL_SOCKET, SO_REUSEADDR, false},
        {LEVEL_SOCKET, 0x0100, SOL_SOCKET, SO_OOBINLINE, false},
        {IPPROTO_TCP, 0x2001, IPPROTO_TCP, TCP_NODELAY, false},
        {IPPROTO_IP, 8, IPPROTO_IP, IP_TTL, false},
        {IPPROTO_IP, 9, IPPROTO_IP, IP_MULTICAST_LOOP, false},
        {IPPROTO_IP, 10, IPPROTO_IP, IP_MULTICAST_TTL, false},
        {IPPROTO_IP, 11, IPPROTO_IP, IP_ADD_MEMBERSHIP, true},
        {IPPROTO_IP, 12, IPPROTO_IP, IP_DROP_MEMBERSHIP, true},
    };
    SocketOption *kept = find_option(socket, option.level, option.name);
    if (!kept || option.size == 0)
        return kept ? -EINVAL : -ENOBUFS;
    for (size_t i = 0; i < COUNT_OF(passed_on) && socket->fd >= 0; i++) {
        if (passed_on[i].level != option.level || passed_on[i].name != option.name)
            continue;
        int error =
            passed_on[i].leaves_host && network_policy(h) != NETWORK_HOST
                ? -ENETUNREACH
                : set_host_option(h, socket->fd, passed_on[i].host_level, passed_on[i].host_name,
                                  option.value, max_u64(option.size, sizeof(int)));
        if (error)
            return error;
    }
    *kept = option;
    return 0;
}

SocketOption socket_option(Socket *socket, uint32_t level, uint32_t name)
{
    const SocketOption *option = find_option(socket, level, name);
    return option && option->size ? *option : (SocketOption){.size = sizeof(uint32_t)};
}

int socket_take_error(Horizon *h, const Socket *socket)
{
    int error = 0;
    if (socket->fd >= 0)
        CALL(h, SYS_getsockopt, socket->fd, SOL_SOCKET, SO_ERROR, &error,
             &(socklen_t){sizeof error});
    return error;
}
