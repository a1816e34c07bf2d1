/* Which addresses and names --network lets a program reach. Addresses are in network byte order. */
#pragma once

#include "hle/horizon/kernel/thread.h"

/* A throwaway run is offline whatever the option says. */
NetworkReach network_policy(Horizon *h);

static inline bool network_is_on(Horizon *h)
{
    return network_policy(h) != NETWORK_OFF;
}

bool network_allows(Horizon *h, uint32_t address);
/* Tells the user, once in a run, that the option has kept the program from `target`. */
void network_note_refusal(Horizon *h, const char *target);

/* The console's own: 0 when it is offline. */
uint32_t network_own_address(Horizon *h, uint32_t *netmask);

/* Fills `addresses` and returns their count. Only `--network host` ever asks a name server. */
size_t network_resolve(Horizon *h, const char *name, uint32_t *addresses, size_t capacity);

/* Counts the host's sockets and transfers that the program has open. */
void network_count_user(Horizon *h, int change);
/* Whether it has any, so that something may arrive. */
bool network_is_in_use(const Horizon *h);
/* Call once a frame. While the network is in use, the console keeps to the pace of real time. */
void network_throttle(Horizon *h);
