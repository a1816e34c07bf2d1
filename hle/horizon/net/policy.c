/* The one place that decides what a program may reach. */
#include "hle/horizon/net/policy.h"

#include "hle/horizon/text.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <strings.h>
#include <sys/syscall.h>

typedef struct Network {
    int users;
    bool has_refused;
    uint64_t frame_due_ns; /* on the host's clock */
} Network;

NetworkReach network_policy(Horizon *h)
{
    NetworkReach reach = h->options->network;
    return reach != NETWORK_OFF && sandbox_refuses(h->run->host, "the network") ? NETWORK_OFF
                                                                                : reach;
}

static bool is_loopback(uint32_t address)
{
    return ntohl(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool network_allows(Horizon *h, uint32_t address)
{
    NetworkReach reach = network_policy(h);
    return reach == NETWORK_HOST || (reach == NETWORK_LOOPBACK && is_loopback(address));
}

void network_note_refusal(Horizon *h, const char *target)
{
    const HorizonFrontend *frontend = &h->options->frontend;
    if (STATE(h, network)->has_refused || !frontend->hint || network_policy(h) != NETWORK_LOOPBACK)
        return;
    h->network->has_refused = true;
    Line hint = {0};
    line_add(&hint, "the program tried to reach %.100s, which `--network loopback` does not allow",
             target);
    frontend->hint(frontend->context, hint.text);
}

static uint32_t address_in(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)(const void *)address)->sin_addr.s_addr;
}

uint32_t network_own_address(Horizon *h, uint32_t *netmask)
{
    uint32_t address = network_is_on(h) ? htonl(INADDR_LOOPBACK) : 0;
    *netmask = address ? htonl(IN_CLASSA_NET) : 0;
    struct ifaddrs *interfaces;
    if (network_policy(h) != NETWORK_HOST || getifaddrs(&interfaces) != 0)
        return address;
    for (const struct ifaddrs *each = interfaces; each && is_loopback(address);
         each = each->ifa_next) {
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET &&
            each->ifa_flags & IFF_RUNNING) {
            address = address_in(each->ifa_addr);
            *netmask = address_in(each->ifa_netmask);
        }
    }
    freeifaddrs(interfaces);
    return address;
}

size_t network_resolve(Horizon *h, const char *name, uint32_t *addresses, size_t capacity)
{
    if (inet_pton(AF_INET, name, addresses) == 1)
        return 1;
    if (network_is_on(h) && strcasecmp(name, "localhost") == 0) {
        addresses[0] = htonl(INADDR_LOOPBACK);
        return 1;
    }
    if (network_policy(h) != NETWORK_HOST) {
        network_note_refusal(h, name);
        return 0;
    }
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    host_may_wait(h->run->host);
    if (getaddrinfo(name, NULL, &hints, &found) != 0)
        return 0;
    size_t count = 0;
    for (const struct addrinfo *each = found; each && count < capacity; each = each->ai_next)
        addresses[count++] = address_in(each->ai_addr);
    freeaddrinfo(found);
    return count;
}

void network_count_user(Horizon *h, int change)
{
    STATE(h, network)->users += change;
}

bool network_is_in_use(const Horizon *h)
{
    return h->network && h->network->users > 0;
}

/* A server that polls once a frame would otherwise be through its timeouts before a peer spoke. */
void network_throttle(Horizon *h)
{
    if (!network_is_in_use(h))
        return;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    uint64_t due = h->network->frame_due_ns;
    if (now < due)
        HOST_CALL(h->run->host, SYS_ppoll, NULL, 0,
                  &(struct timespec){.tv_nsec = (long)(due - now)});
    h->network->frame_due_ns = max_u64(now, due) + ticks_to_ns(TICKS_PER_FRAME);
}
