/* Connections, names and options. */
#include "hle/linux/net/sockets.h"
#include "hle/linux/base/descriptors.h"
#include "hle/linux/base/ids.h"
#include "hle/linux/files/files.h"
#include "hle/linux/signals/signals.h"

#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

enum {
    MAX_OPTION_SIZE = 1 << 16,
    FIRST_NETFILTER_OPTION = 64,
    TCP_ZEROCOPY_OPTION = 35,
    PACKET_FANOUT_PROGRAM = 22
};

int socket_return_value(Process *process, GuestAddr address, GuestAddr size_at, const void *value,
                        socklen_t size)
{
    int32_t capacity;
    if (copy_in(process, size_at, &capacity, sizeof capacity) != 0)
        return -EFAULT;
    if (capacity < 0)
        return -EINVAL;
    if (copy_out(process, address, value, min_u64(capacity, size)) != 0)
        return -EFAULT;
    return copy_out(process, size_at, &size, sizeof size);
}

static int64_t get_name(Call *call, long number)
{
    struct sockaddr_storage name;
    socklen_t size = sizeof name;
    const int64_t result = HOST_CALL(call->process->host, number, call->host[0], &name, &size);
    return result < 0 ? result
                      : socket_return_value(call->process, call->arg[1], call->arg[2], &name, size);
}

int64_t sys_getsockname(Call *call)
{
    return get_name(call, SYS_getsockname);
}

int64_t sys_getpeername(Call *call)
{
    return get_name(call, SYS_getpeername);
}

int64_t sys_connect(Call *call)
{
    if (!call->on_helper && !descriptor_blocks(call->process, call->host[0]))
        return host_call(call->process->host, SYS_connect, call->host);
    const int64_t result = call_host_waiting(call, SYS_connect, call->host, RESULT_RESTARTABLE);
    if (result == RESULT_RESTARTABLE)
        return descriptor_start_timeout(call, call->host[0], true);
    call->progress += result == RESULT_PARKED;
    /* An earlier try of ours began it. */
    return result == -EISCONN && call->progress > 1 ? 0 : result;
}

static bool is_listening(Call *call)
{
    int listening = 0;
    CALL_HOST(call, getsockopt, call->host[0], SOL_SOCKET, SO_ACCEPTCONN, &listening,
              &(socklen_t){sizeof listening});
    return listening;
}

int64_t sys_accept4(Call *call)
{
    Process *process = call->process;
    const int listener = call->host[0];
    const bool blocks = descriptor_blocks(process, listener);
    if (call->host[3] & ~(SOCK_NONBLOCK | SOCK_CLOEXEC))
        return -EINVAL;
    if (!call->on_helper && blocks && is_listening(call) &&
        !descriptor_is_ready(process, listener, POLLIN))
        return descriptor_wait(call, listener, false);
    struct {
        struct sockaddr_storage name;
        socklen_t size;
    } *peer = call->state ? call->state : (call->state = call_scratch(call, sizeof *peer));
    if (!call->on_helper)
        peer->size = sizeof peer->name;
    const long *arguments = HOST_ARGUMENTS(listener, &peer->name, &peer->size, call->host[3]);
    /* Another process may take the connection first. */
    const int64_t fd = call->on_helper || (blocks && process->has_other_processes)
                           ? call_host_waiting(call, SYS_accept4, arguments, RESULT_RESTARTABLE)
                           : call_block(call, SYS_accept4, arguments);
    if (fd == -EINTR)
        return call_try_again(call, RESULT_RESTARTABLE);
    const int error =
        fd >= 0 && call->arg[1]
            ? socket_return_value(process, call->arg[1], call->arg[2], &peer->name, peer->size)
            : 0;
    if (error)
        CALL_HOST(call, close, fd);
    return error ? error : fd;
}

/* An option that holds a pointer would have the host follow it into our memory. */
static bool is_plain_option(int level, int name)
{
    switch (level) {
    case SOL_SOCKET:
        return name != SO_ATTACH_FILTER && name != SO_ATTACH_REUSEPORT_CBPF;
    case SOL_IP:
        return name < FIRST_NETFILTER_OPTION;
    case SOL_IPV6:
        return name != FIRST_NETFILTER_OPTION && name != FIRST_NETFILTER_OPTION + 1;
    case SOL_TCP:
        return name != TCP_ZEROCOPY_OPTION;
    case SOL_PACKET:
        return name != PACKET_FANOUT_PROGRAM;
    case IPPROTO_UDP:
    case SOL_ICMPV6:
    case SOL_RAW:
    case SOL_NETLINK:
    case SOL_ALG:
    case SOL_TLS:
        return true;
    default:
        return false;
    }
}

static bool is_narrow_timeout(const Call *call)
{
    return !is_aarch64(call->process) && call->arg[1] == SOL_SOCKET &&
           (call->arg[2] == SO_RCVTIMEO || call->arg[2] == SO_SNDTIMEO);
}

static int64_t refuse_option(Call *call)
{
    return CALL_UNIMPLEMENTED(call, ENOPROTOOPT, "the socket option %d of level %d",
                              (int)call->arg[2], (int)call->arg[1]);
}

static int64_t set_option(Call *call, const void *value, socklen_t size)
{
    return CALL_HOST(call, setsockopt, call->host[0], call->arg[1], call->arg[2], value, size);
}

static int64_t attach_filter(Call *call)
{
    uint64_t given[2];
    if (call->arg[4] != 2LL * call->process->word_size)
        return -EINVAL;
    layout_decode(&layout_word_pair, call->process->arch, call->data[3], given);
    struct sock_fprog program = {.len = given[0]};
    const size_t size = program.len * sizeof *program.filter;
    program.filter = call_scratch(call, size);
    if (copy_in(call->process, given[1], program.filter, size) != 0)
        return -EFAULT;
    return set_option(call, &program, sizeof program);
}

int64_t sys_setsockopt(Call *call)
{
    const int level = call->arg[1], name = call->arg[2];
    const size_t size = call->arg[4], index_size = sizeof(uint32_t);
    if (!is_plain_option(level, name))
        return level == SOL_SOCKET ? attach_filter(call) : refuse_option(call);
    if (is_narrow_timeout(call)) {
        struct timeval timeout;
        if (size < layout_timeval.guest_size[ARCH_ARM])
            return -EINVAL;
        layout_decode(&layout_timeval, ARCH_ARM, call->data[3], &timeout);
        return set_option(call, &timeout, sizeof timeout);
    }
    /* The host pads the interface index that a multicast request starts with. */
    if (!is_aarch64(call->process) && (level == SOL_IP || level == SOL_IPV6) &&
        name >= MCAST_JOIN_GROUP && name <= MCAST_MSFILTER && size >= index_size) {
        uint8_t *padded = call_scratch(call, size + index_size);
        memcpy(padded, call->data[3], index_size);
        memcpy(padded + 2 * index_size, (uint8_t *)call->data[3] + index_size, size - index_size);
        return set_option(call, padded, size + index_size);
    }
    return set_option(call, call->data[3], size);
}

int64_t sys_getsockopt(Call *call)
{
    Process *process = call->process;
    int32_t capacity;
    if (copy_in(process, call->arg[4], &capacity, sizeof capacity) != 0)
        return -EFAULT;
    if (capacity < 0)
        return -EINVAL;
    /* The host writes a multicast filter past the size that it is given. */
    const bool is_filter = (call->arg[1] == SOL_IP && call->arg[2] == IP_MSFILTER) ||
                           (call->arg[1] != SOL_SOCKET && call->arg[2] == MCAST_MSFILTER);
    if (!is_plain_option(call->arg[1], call->arg[2]) || is_filter)
        return refuse_option(call);
    socklen_t size =
        is_narrow_timeout(call) ? sizeof(struct timeval) : min_u64(capacity, MAX_OPTION_SIZE);
    /* Some options read their buffer first. */
    uint8_t *value = call_scratch(call, size);
    if (!mem_read(process->memory, call->arg[3], value, min_u64(size, capacity)))
        return -EFAULT;
    const int64_t result =
        CALL_HOST(call, getsockopt, call->host[0], call->arg[1], call->arg[2], value, &size);
    if (result < 0)
        return result;
    if (call->arg[1] == SOL_SOCKET && call->arg[2] == SO_PEERCRED && size >= sizeof(pid_t))
        *(pid_t *)(void *)value = pid_from_host(process, *(pid_t *)(void *)value);
    if (is_narrow_timeout(call)) {
        const struct timeval timeout = *(struct timeval *)(void *)value;
        layout_encode(&layout_timeval, ARCH_ARM, &timeout, value);
        size = layout_timeval.guest_size[ARCH_ARM];
    }
    return socket_return_value(process, call->arg[3], call->arg[4], value,
                               min_u64(size, min_u64(capacity, MAX_OPTION_SIZE)));
}
