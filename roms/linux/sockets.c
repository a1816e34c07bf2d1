// Sockets on loopback and in pairs, and each way to wait for them.
// rom musl: musl
#include "check.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

enum {
    BULK = 1 << 20
};

static void *echo_once(void *listener)
{
    static char bulk[BULK];
    struct sockaddr_in peer;
    socklen_t size = sizeof peer;
    const int fd = accept(*(int *)listener, (struct sockaddr *)&peer, &size);
    CHECK(fd >= 0 && size == sizeof peer && peer.sin_family == AF_INET);
    CHECK(recv(fd, bulk, BULK, MSG_WAITALL) == BULK && send(fd, bulk, BULK, 0) == BULK);
    return NULL;
}

static void loopback(void)
{
    static char sent[BULK] = "first", received[BULK];
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof name;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&name, size) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&name, &size) == 0 && name.sin_port);
    const pthread_t server = start_thread(echo_once, &listener);
    const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    sent[BULK - 1] = 'z';
    CHECK(connect(fd, (struct sockaddr *)&name, size) == 0 && write(fd, sent, BULK) == BULK);
    CHECK(recv(fd, received, BULK, MSG_WAITALL) == BULK && memcmp(sent, received, BULK) == 0);

    struct timeval timeout = {0, 20000};
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    FAILS(read(fd, received, 1), EAGAIN);
    join(server);
    timeout.tv_usec = 0;
    size = sizeof timeout;
    CHECK(getsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, &size) == 0 &&
          timeout.tv_usec == 20000);
}

static void passed_descriptors(void)
{
    int pair[2], passed[3] = {0, 0, eventfd(41, 0)};
    char text[4] = "fds";
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed)] = {0};
    struct iovec vector = {text, sizeof text};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof passed), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), passed, sizeof passed);
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0);
    CHECK(sendmsg(pair[0], &message, 0) == 4 && sendmsg(pair[0], &message, 0) == 4);

    eventfd_t value = 0;
    memset(control, 0, sizeof control);
    CHECK(recvmsg(pair[1], &message, 0) == 4 && header->cmsg_len == CMSG_LEN(sizeof passed));
    memcpy(passed, CMSG_DATA(header), sizeof passed);
    CHECK(eventfd_read(passed[2], &value) == 0 && value == 41 && message.msg_flags == 0);
    message.msg_controllen = CMSG_LEN(sizeof(int));
    vector.iov_len = 2;
    CHECK(recvmsg(pair[1], &message, 0) == 2 && message.msg_flags == (MSG_CTRUNC | MSG_TRUNC));
}

static void *wait_in_each_way(void *unused)
{
    const int timer = timerfd_create(CLOCK_MONOTONIC, 0), poller = epoll_create1(0);
    struct epoll_event events[2] = {{.events = EPOLLIN, .data.u64 = 0x1122334455667788}};
    struct pollfd polled[] = {{timer, POLLIN, 0}, {-1, POLLIN, 0}};
    struct timeval timeout = {0, 1000};
    uint64_t ticks = 0;
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(timer, &readable);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, timer, events) == 0);
    CHECK(poll(polled, 2, 1) == 0 && epoll_wait(poller, events, 2, 1) == 0);
    CHECK(select(timer + 1, &readable, NULL, NULL, &timeout) == 0 && !FD_ISSET(timer, &readable));
    for (int way = 0; way < 3; way++) {
        events[0].data.u64 = 0;
        FD_SET(timer, &readable);
        CHECK(timerfd_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000000}}, NULL) == 0);
        if (way == 0)
            CHECK(poll(polled, 2, -1) == 1 && polled[0].revents == POLLIN);
        else if (way == 1)
            CHECK(select(timer + 1, &readable, NULL, NULL, NULL) == 1 &&
                  FD_ISSET(timer, &readable));
        else
            CHECK(epoll_wait(poller, events, 2, -1) == 1 &&
                  events[0].data.u64 == 0x1122334455667788);
        CHECK(read(timer, &ticks, sizeof ticks) == sizeof ticks && ticks == 1);
    }
    return unused;
}

int main(void)
{
    wait_in_each_way(NULL);
    join(start_thread(wait_in_each_way, NULL));
    passed_descriptors();
    loopback();
    return 0;
}
