/* Accepts one GDB on the loopback address, and carries packets between it and the stub. */
#include "frontend/gdb/server.h"

#include "core/base/containers.h"
#include "frontend/debugger/interrupts.h"
#include "frontend/gdb/peer.h"
#include "frontend/gdb/stub.h"
#include "frontend/process/console.h"
#include "frontend/process/descriptor.h"
#include "hle/host/host.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

enum {
    READ_SIZE = 2 * LARGEST_PACKET,
    HANG_UP_MS = 1000,
};

typedef struct Connection {
    int socket;
    uint8_t *input; /* these two are stb_ds arrays */
    uint8_t *sent;  /* the last packet, in case it is asked for again */
    size_t taken;   /* of the input */
} Connection;

static void say(const char *text)
{
    Phrase line = phrase("faultline: %s\n", text);
    console_write(line.text, strlen(line.text));
}

static int listen_on_loopback(uint16_t port, Failure *failure)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, size) != 0 || listen(fd, 1) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) != 0) {
        fail(failure, STATUS_OWN_FAILURE, "cannot listen on 127.0.0.1:%u: %s", port,
             strerror(errno));
        return -1;
    }
    say(phrase("waiting for GDB on 127.0.0.1:%u", ntohs(address.sin_port)).text);
    return fd;
}

/* PACKET_INCOMPLETE once the other side has gone. */
static Packet receive(Connection *connection)
{
    for (;;) {
        size_t size = arrlenu(connection->input) - connection->taken;
        Packet packet = packet_parse(size ? connection->input + connection->taken : NULL, size);
        connection->taken += packet.length;
        if (packet.kind != PACKET_INCOMPLETE)
            return packet;
        if (connection->taken)
            arrdeln(connection->input, 0, connection->taken);
        connection->taken = 0;
        uint8_t *capacity = arraddnptr(connection->input, READ_SIZE);
        ssize_t got = TEMP_FAILURE_RETRY(read(connection->socket, capacity, READ_SIZE));
        arrsetlen(connection->input, size + (got > 0 ? got : 0));
        if (got <= 0)
            return packet;
    }
}

static void send_packet(void *context, const uint8_t *data, size_t size)
{
    Connection *connection = context;
    arrfree(connection->sent);
    packet_frame(&connection->sent, data, size);
    /* A connection that has gone shows at the next read. */
    (void)write_whole(connection->socket, connection->sent, arrlenu(connection->sent));
}

/* A debugger can make the guest do anything that we may do, so no other user gets to be one. */
static bool is_trusted(int connection)
{
    uid_t user;
    const int error = peer_user(connection, &user);
    if (error) {
        if (error != ENOTCONN)
            say("refused a connection, as /proc/net/tcp does not tell whose it is");
        return false;
    }
    if (user == 0 || user == geteuid())
        return true;
    say(phrase("refused a connection from user %u: only you and root may debug", user).text);
    return false;
}

/*
 * Passes over other users, and over what is no debugger: a script that tests whether the port is
 * open, or a browser that a web page has pointed at it with packets in the body of its request.
 */
static int accept_debugger(int listener)
{
    for (;;) {
        int fd = TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
        uint8_t first;
        if (fd < 0)
            return -1;
        if (is_trusted(fd) && TEMP_FAILURE_RETRY(recv(fd, &first, 1, MSG_PEEK)) == 1) {
            if (packet_parse(&first, 1).kind != PACKET_STRAY_BYTE)
                return host_hide_descriptor(fd);
            say("closed a connection that does not speak GDB's protocol");
        }
        close(fd);
    }
}

static bool converse(Stub *stub, Connection *connection, Failure *failure)
{
    while (stub->state == STUB_SERVING) {
        Packet packet = receive(connection);
        switch (packet.kind) {
        case PACKET_INCOMPLETE:
            return fail(failure, STATUS_OWN_FAILURE,
                        "the connection to GDB was lost after %s instructions",
                        grouped(stub->machine->instructions).text);
        case PACKET_TOO_LONG:
            return fail(failure, STATUS_OWN_FAILURE, "GDB sent a packet of more than %d bytes",
                        LARGEST_PACKET);
        case PACKET_DAMAGED:
            say("GDB sent a damaged packet: its checksum is wrong or missing");
            if (stub->skips_acks)
                send_packet(connection, (const uint8_t *)"E01", strlen("E01"));
            else
                (void)write_whole(connection->socket, "-", 1);
            break;
        case PACKET_NAK:
            if (!stub->skips_acks)
                (void)write_whole(connection->socket, connection->sent, arrlenu(connection->sent));
            break;
        case PACKET_INTERRUPT: /* a move that it has ended left it unread */
            stub->is_interrupted = !stub->told_interrupt;
            break;
        case PACKET_DATA:
            if (!stub->skips_acks)
                (void)write_whole(connection->socket, "+", 1);
            stub->is_interrupted |=
                connection->taken < arrlenu(connection->input) &&
                packet_parse(connection->input + connection->taken, 1).kind == PACKET_INTERRUPT;
            if (!stub_serve(stub, packet.data))
                say(phrase("GDB sent a malformed '%c' packet", *packet.data.at).text);
            break;
        default:
            break;
        }
    }
    return true;
}

/*
 * Closing before GDB's last acknowledgement is read would reset the connection under it. And an
 * editor that started us takes our exit for a failure until GDB has told it of the program's.
 */
static void await_hang_up(int socket)
{
    char unread[64];
    while (poll(&(struct pollfd){socket, POLLIN, 0}, 1, HANG_UP_MS) > 0 &&
           read(socket, unread, sizeof unread) == 1)
        continue;
}

bool gdb_serve(Shell *shell, uint16_t port, Failure *failure)
{
    interrupts_catch(shell->debugger, false);
    int listener = listen_on_loopback(port, failure);
    if (listener < 0)
        return false;
    Connection connection = {.socket = accept_debugger(listener)};
    if (connection.socket < 0)
        return fail(failure, STATUS_OWN_FAILURE, "cannot accept GDB: %s", strerror(errno));
    close(listener);
    (void)setsockopt(connection.socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    interrupts_listen(connection.socket);

    Stub stub = stub_create(shell, send_packet, &connection);
    bool ok = converse(&stub, &connection, failure);
    if (stub.state != STUB_IN_CHILD) {
        interrupts_release();
        await_hang_up(connection.socket);
        (void)shutdown(connection.socket, SHUT_RDWR);
    }
    host_close_hidden(connection.socket);
    arrfree(connection.input);
    arrfree(connection.sent);
    stub_finish(&stub);
    return ok;
}
