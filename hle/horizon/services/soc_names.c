/* The commands of soc:U that are about names and addresses, and need no socket. */
#include "hle/horizon/services/soc.h"

#include "hle/horizon/net/policy.h"
#include "hle/horizon/net/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_ADDRESSES = 24,
    NAME_SIZE = 256,
    NO_SUCH_NAME = -305, /* the console's EAI_NONAME */
};

typedef struct AddressInfo {
    uint32_t flags, family, type, protocol, address_size;
    char name[NAME_SIZE];
    SocketAddress address;
    uint8_t unused[20];
} AddressInfo;

typedef struct HostEntry {
    uint16_t family, address_size;
    uint32_t address_count;
    char name[NAME_SIZE], aliases[24][NAME_SIZE];
    uint32_t addresses[MAX_ADDRESSES][4];
} HostEntry;

_Static_assert(sizeof(AddressInfo) == 0x130 && sizeof(HostEntry) == 0x1a88, "as in libctru");

/* Room for a reply. */
typedef struct Names {
    AddressInfo infos[MAX_ADDRESSES];
    HostEntry host;
} Names;

static Result no_such_name(IpcRequest *request)
{
    request->out[0].number = (uint32_t)NO_SUCH_NAME;
    return RESULT_OK;
}

static Result answer_with_host(Horizon *h, IpcRequest *request, const char *name)
{
    uint32_t addresses[MAX_ADDRESSES];
    size_t count = network_resolve(h, name, addresses, MAX_ADDRESSES);
    if (count == 0)
        return soc_answer(request, network_is_on(h) ? -ENOENT : -ENETDOWN);
    HostEntry *entry = &STATE(h, names)->host;
    *entry = (HostEntry){FAMILY_INET, sizeof(uint32_t), .address_count = (uint32_t)count};
    (void)snprintf(entry->name, sizeof entry->name, "%s", name);
    for (size_t i = 0; i < count; i++)
        entry->addresses[i][0] = addresses[i];
    request->out[1] = (Value){.data = entry, .size = sizeof *entry};
    return soc_answer(request, 0);
}

Result soc_get_host_by_name(Horizon *h, IpcRequest *request)
{
    char name[NAME_SIZE] = {0};
    buffer_read(h, &request->in[2], name, sizeof name - 1);
    return answer_with_host(h, request, name);
}

/* No name server is asked, so an address's name is its number. */
Result soc_get_host_by_address(Horizon *h, IpcRequest *request)
{
    char name[INET_ADDRSTRLEN];
    uint32_t address = 0;
    buffer_read(h, &request->in[3], &address, sizeof address);
    return answer_with_host(h, request, inet_ntop(AF_INET, &address, name, sizeof name));
}

Result soc_get_name_info(Horizon *h, IpcRequest *request)
{
    const uint32_t name_required = 4;
    char *host = (char *)request->scratch, *port = host + INET_ADDRSTRLEN;
    SocketAddress address = {0};
    buffer_read(h, &request->in[4], &address, sizeof address);
    if (request->in[3].number & name_required)
        return no_such_name(request);
    inet_ntop(AF_INET, &address.host, host, INET_ADDRSTRLEN);
    (void)snprintf(port, sizeof "65535", "%u", ntohs(address.port));
    request->out[1] = (Value){.data = host, .size = (uint32_t)strlen(host) + 1};
    request->out[2] = (Value){.data = port, .size = (uint32_t)strlen(port) + 1};
    return soc_answer(request, 0);
}

Result soc_get_address_info(Horizon *h, IpcRequest *request)
{
    const uint32_t passive = 1, numeric_only = 4;
    AddressInfo info = {.address_size = sizeof(SocketAddress),
                        .address = {.size = sizeof(SocketAddress), .family = FAMILY_INET}};
    /* Hints start as an answer does. */
    buffer_read(h, &request->in[6], &info, offsetof(AddressInfo, address_size));
    info.family = FAMILY_INET;

    char service[32] = {0};
    buffer_read(h, &request->in[5], service, sizeof service - 1);
    unsigned long port = strtoul(service, NULL, 10);
    info.address.port = htons(port);
    if (service[strspn(service, "0123456789")] || port > UINT16_MAX)
        return no_such_name(request);

    uint32_t addresses[MAX_ADDRESSES] = {
        htonl(info.flags & passive ? INADDR_ANY : INADDR_LOOPBACK)};
    size_t count = 1;
    if (buffer_read(h, &request->in[4], info.name, sizeof info.name - 1))
        count = info.flags & numeric_only ? inet_pton(AF_INET, info.name, addresses) == 1
                                          : network_resolve(h, info.name, addresses, MAX_ADDRESSES);
    if (count == 0)
        return no_such_name(request);
    AddressInfo *infos = STATE(h, names)->infos;
    for (size_t i = 0; i < count; i++) {
        infos[i] = info;
        infos[i].address.host = addresses[i];
    }
    request->out[1].number = count;
    request->out[2] = (Value){.data = infos, .size = (uint32_t)(count * sizeof *infos)};
    return soc_answer(request, 0);
}

Result soc_get_own_address(Horizon *h, IpcRequest *request)
{
    uint32_t netmask;
    request->out[0].number = network_own_address(h, &netmask);
    return RESULT_OK;
}

Result soc_get_network_option(Horizon *h, IpcRequest *request)
{
    enum {
        ADDRESSES = 0x4003,
        MTU = 0x4004,
        ETHERNET_MTU = 1500
    };
    uint32_t *words = request->scratch;
    uint32_t name = (uint16_t)request->in[1].number;
    if (!network_is_on(h))
        return soc_answer(request, -ENETDOWN);
    if (name != ADDRESSES && name != MTU) {
        findings_unimplemented(h->machine, request->caller->task->thread,
                               "the network option 0x%x is not implemented", name);
        return soc_answer(request, -ENOPROTOOPT);
    }
    words[0] = name == MTU ? ETHERNET_MTU : network_own_address(h, &words[1]);
    words[2] = words[0] | ~words[1];
    request->out[2].data = words;
    request->out[1].number = request->out[2].size =
        min_u64((name == MTU ? 1 : 3) * sizeof *words, request->in[2].number);
    return soc_answer(request, 0);
}
