/*
 * A program's socket. With a network, a socket of the host's stands behind it. Offline there is
 * none: it binds and listens, nothing arrives and nothing can be reached.
 *
 * No function waits. Each returns a negative errno of the host's on failure, and -EAGAIN where a
 * blocking socket would wait.
 */
#pragma once

#include "hle/horizon/horizon.h"

enum {
    FAMILY_INET = 2,
    TYPE_STREAM = 1,
    TYPE_DATAGRAM,
    MAX_OPTIONS = 16,
};

/* As the console lays it out. */
typedef struct SocketAddress {
    uint8_t size, family;
    uint16_t port; /* big-endian, as is the host */
    uint32_t host;
} SocketAddress;

typedef struct SocketOption {
    uint32_t level, name, size, value[2];
} SocketOption;

typedef struct Socket {
    bool open, stream, listening, nonblocking, bound;
    int fd; /* -1 when offline */
    SocketAddress offline_address;
    SocketOption options[MAX_OPTIONS];
} Socket;

int socket_open(Horizon *h, Socket *socket, bool stream);
void socket_close(Horizon *h, Socket *socket);

int socket_bind(Horizon *h, Socket *socket, SocketAddress address);
int socket_listen(Horizon *h, Socket *socket, int backlog);
int socket_accept(Horizon *h, Socket *socket, Socket *accepted, SocketAddress *peer);
/* Gives -EINPROGRESS, and -EALREADY when it is called again, until it has the result. */
int socket_connect(Horizon *h, Socket *socket, SocketAddress peer);
int socket_shut_down(Horizon *h, Socket *socket, int how);
/* 1 if the next byte to read is urgent data, and otherwise 0. */
int socket_is_at_mark(Horizon *h, const Socket *socket);
int socket_name(Horizon *h, const Socket *socket, bool of_peer, SocketAddress *address);

/* `flags` are the host's, and `peer` may be NULL for sending. They return a count of bytes. */
int socket_send(Horizon *h, Socket *socket, const void *data, size_t size, int flags,
                const SocketAddress *peer);
int socket_receive(Horizon *h, Socket *socket, void *data, size_t size, int flags,
                   SocketAddress *peer);

/* Which of the host's poll events hold now. */
short socket_events(Horizon *h, const Socket *socket, short wanted);

/* Options go by the console's numbers. One that was never set reads as 0. */
int socket_set_option(Horizon *h, Socket *socket, SocketOption option);
SocketOption socket_option(Socket *socket, uint32_t level, uint32_t name);
/* Takes the error that is pending, as a positive errno, or 0. */
int socket_take_error(Horizon *h, const Socket *socket);
