/* Sockets and HTTP with a network. Every port is given as an argument, or chosen by the host. */
#include "roms/3ds/check.h"

enum {
    STREAM = 1,
    DATAGRAM,
    READABLE = 1,
    MORE_TO_COME = 0xd840a02b,
};

typedef struct Address {
    u8 size, family;
    u16 port;
    u8 host[4];
} Address;

static Handle soc;
static char data[300000];

/* The value that the C function would return. */
#define SOC(...)                                                                                   \
    ({                                                                                             \
        OK(request(soc, __VA_ARGS__));                                                             \
        (int)reply_word(2);                                                                        \
    })

static u32 open_socket(u32 type)
{
    soc = soc ? soc : service_open("soc:U");
    return SOC(0x02, WORDS(2, type, 0), WORDS(PROCESS_ID));
}

/* From "A.B.C.D:PORT". */
static Address address_from(char *text)
{
    Address address = {.size = 8, .family = 2};
    for (int i = 0; i < 4; i++, text++)
        address.host[i] = strtoul(text, &text, 10);
    address.port = __builtin_bswap16(strtoul(text, NULL, 10));
    return address;
}

static int send_to(u32 socket, u32 size, const Address *peer)
{
    return SOC(0x09, WORDS(socket, size, 0, peer ? 8 : 0),
               WORDS(PROCESS_ID, STATIC_BUFFER(peer, peer ? 8 : 0), INPUT_BUFFER(data, size)));
}

static int receive_from(u32 socket, Address *peer)
{
    receive_into(peer, sizeof *peer);
    return SOC(0x07, WORDS(socket, sizeof data, 0, 8),
               WORDS(PROCESS_ID, OUTPUT_BUFFER(data, sizeof data)));
}

static int poll_for(u32 socket, int milliseconds)
{
    u32 entry[3] = {socket, READABLE};
    receive_into(entry, sizeof entry);
    return SOC(0x14, WORDS(1, milliseconds), WORDS(PROCESS_ID, STATIC_BUFFER(entry, sizeof entry)));
}

static void print_own_address(u32 socket)
{
    Address own;
    receive_into(&own, sizeof own);
    OK(SOC(0x17, WORDS(socket, 8), WORDS(PROCESS_ID)));
    printf("%d.%d.%d.%d:%d\n", own.host[0], own.host[1], own.host[2], own.host[3],
           __builtin_bswap16(own.port));
    fflush(stdout);
}

/* Echoes one client. It binds to the argument, or with none leaves that to the system. */
DEFINE_PART(serves)
{
    u32 listener = open_socket(STREAM);
    Address address = address_from(*arguments ? *arguments : "0.0.0.0:0");
    if (*arguments)
        OK(SOC(0x05, WORDS(listener, 8), WORDS(PROCESS_ID, STATIC_BUFFER(&address, 8))));
    OK(SOC(0x03, WORDS(listener, 1), WORDS(PROCESS_ID)));
    EQUAL(poll_for(listener, 20), 0);
    print_own_address(listener);
    EQUAL(poll_for(listener, -1), 1);
    receive_into(&address, sizeof address);
    int client = SOC(0x04, WORDS(listener, 8), WORDS(PROCESS_ID));
    EQUAL(address.host[0], 127);
    u32 total = 0;
    for (int size; (size = receive_from(client, &address)) > 0; total += size)
        EQUAL(send_to(client, size, NULL), size);
    printf("%lu bytes\n", total);
}

/* Prints the result of connecting, and on success sends more than the host buffers at once. */
DEFINE_PART(connects)
{
    u32 socket = open_socket(STREAM);
    Address peer = address_from(arguments[0]);
    int result = SOC(0x06, WORDS(socket, 8), WORDS(PROCESS_ID, STATIC_BUFFER(&peer, 8)));
    printf("%d\n", result);
    for (int i = 0; i < 30 && result == 0; i++) {
        memset(data, i, sizeof data);
        EQUAL(send_to(socket, sizeof data, NULL), sizeof data);
    }
}

/* Prints the result of sending a datagram, and on success the answer. */
DEFINE_PART(pings)
{
    u32 socket = open_socket(DATAGRAM);
    Address peer = address_from(arguments[0]), answerer;
    memcpy(data, "ping", sizeof "ping");
    int result = send_to(socket, 4, &peer);
    if (result < 0)
        printf("%d\n", result);
    else
        printf("%.*s\n", receive_from(socket, &answerer), data);
    CHECK(result < 0 || answerer.port == peer.port);
}

DEFINE_PART(binds)
{
    Address own = address_from(arguments[0]);
    u32 socket = open_socket(DATAGRAM);
    printf("%d\n", SOC(0x05, WORDS(socket, 8), WORDS(PROCESS_ID, STATIC_BUFFER(&own, 8))));
}

DEFINE_PART(resolves)
{
    soc = service_open("soc:U");
    receive_into(data, 0x1a88);
    u32 size = strlen(arguments[0]) + 1;
    int result = SOC(0x0d, WORDS(size, 0x1a88), WORDS(STATIC_BUFFER(arguments[0], size)));
    printf("%d\n", result < 0 ? -1 : data[0x1908]);
}

static void add_field(Handle http, u32 command, u32 context, const char *name, const char *value)
{
    u32 name_size = strlen(name) + 1, size = strlen(value) + 1;
    OK(request(http, command, WORDS(context, name_size, size),
               WORDS(STATIC_BUFFER(name, name_size), INPUT_BUFFER(value, size))));
}

/* Prints the status, one header and the body at a URL. A second argument is posted as a form. */
DEFINE_PART(downloads)
{
    Handle http = service_open("http:C");
    u32 size = strlen(arguments[0]) + 1;
    OK(request(http, 0x02, WORDS(size, arguments[1] ? 2 : 1),
               WORDS(INPUT_BUFFER(arguments[0], size))));
    u32 context = reply_word(2), received = 0;
    add_field(http, 0x11, context, "User-Agent", "rom");
    if (arguments[1])
        add_field(http, 0x12, context, "text", arguments[1]);
    Result result = request(http, 0x09, WORDS(context), WORDS());
    if (result < 0 || (result = request(http, 0x22, WORDS(context), WORDS())) < 0) {
        printf("failed with %lx\n", result);
        return;
    }
    u32 status = reply_word(2);
    OK(request(http, 0x1e, WORDS(context, 7, 100),
               WORDS(STATIC_BUFFER("x-seen", 7), OUTPUT_BUFFER(data, 100))));
    printf("%lu %s\n", status, data);
    do {
        result = request(http, 0x0b, WORDS(context, 70000), WORDS(OUTPUT_BUFFER(data, 70000)));
        OK(request(http, 0x06, WORDS(context), WORDS()));
        u32 now = reply_word(2);
        fwrite(data, 1, now - received, stdout);
        received = now;
    } while ((u32)result == MORE_TO_COME);
    OK(result);
    OK(request(http, 0x03, WORDS(context), WORDS()));
}

RUN_PARTS(PART(serves), PART(connects), PART(pings), PART(binds), PART(resolves), PART(downloads))
