/* What sockets do with no network. */
#include "roms/3ds/check.h"

enum {
    STREAM = 1,
    DATAGRAM,
    BAD_SOCKET = -8,
    NO_SUCH_NAME = -305
};

static Handle soc;

/* The value that the C function would return. */
#define SOC(...)                                                                                   \
    ({                                                                                             \
        OK(request(soc, __VA_ARGS__));                                                             \
        (int)reply_word(2);                                                                        \
    })

static u32 open_socket(u32 type)
{
    soc = service_open("soc:U");
    return SOC(0x02, WORDS(2, type, 0), WORDS(PROCESS_ID));
}

static void accept_one(void *socket)
{
    EQUAL(SOC(0x04, WORDS((u32)socket, 0), WORDS(PROCESS_ID)), BAD_SOCKET);
}

static void poll_one(void *socket)
{
    const u32 entry[3] = {(u32)socket, 1};
    EQUAL(SOC(0x14, WORDS(1, -1), WORDS(PROCESS_ID, STATIC_BUFFER(entry, sizeof entry))), 1);
}

DEFINE_PART(closing)
{
    u32 listener = open_socket(STREAM), other = open_socket(DATAGRAM);
    OK(SOC(0x03, WORDS(listener, 1), WORDS(PROCESS_ID)));
    Thread accepting = threadCreate(accept_one, (void *)listener, 8192, 0x20, -2, false);
    Thread polling = threadCreate(poll_one, (void *)other, 8192, 0x20, -2, false);
    EQUAL(threadJoin(accepting, MILLISECOND), TIMED_OUT);
    OK(SOC(0x0b, WORDS(listener), WORDS(PROCESS_ID)));
    OK(threadJoin(accepting, MILLISECOND));
    EQUAL(threadJoin(polling, MILLISECOND), TIMED_OUT);
    OK(request(soc, 0x19, WORDS(), WORDS()));
    OK(threadJoin(polling, MILLISECOND));
}

DEFINE_PART(state)
{
    const u32 level = 0xffff, type = 0x1008, buffer = 0x1002, size = 32768, readable = 1,
              writable = 0x10;
    u32 socket = open_socket(DATAGRAM), value[2] = {0};
    OK(SOC(0x12, WORDS(socket, level, buffer, 4), WORDS(PROCESS_ID, STATIC_BUFFER(&size, 4))));
    receive_into(value, sizeof value);
    OK(SOC(0x11, WORDS(socket, level, buffer, 4), WORDS(PROCESS_ID)));
    EQUAL(value[0], size);
    OK(SOC(0x11, WORDS(socket, level, type, 4), WORDS(PROCESS_ID)));
    EQUAL(value[0], DATAGRAM);

    const u8 any_port[8] = {8, 2};
    OK(SOC(0x05, WORDS(socket, 8), WORDS(PROCESS_ID, STATIC_BUFFER(any_port, 8))));
    OK(SOC(0x17, WORDS(socket, 8), WORDS(PROCESS_ID)));
    CHECK(value[0] >> 16 != 0);

    u32 entries[2][3] = {{-1, readable}, {socket, readable | writable}};
    receive_into(entries, sizeof entries);
    EQUAL(SOC(0x14, WORDS(2, -1), WORDS(PROCESS_ID, STATIC_BUFFER(entries, sizeof entries))), 1);
    CHECK(entries[0][2] == 0 && entries[1][2] == writable);
}

static u8 found[0x1a88];

static int look_up(const char *host, const char *port)
{
    const u32 passive_stream[8] = {1, 2, STREAM};
    u32 host_size = host ? strlen(host) + 1 : 0, port_size = strlen(port) + 1;
    return SOC(0x0f, WORDS(host_size, port_size, sizeof passive_stream, sizeof found),
               WORDS(STATIC_BUFFER(host, host_size), STATIC_BUFFER(port, port_size),
                     STATIC_BUFFER(passive_stream, sizeof passive_stream)));
}

DEFINE_PART(names)
{
    soc = service_open("soc:U");
    receive_into(found, sizeof found);
    OK(look_up(NULL, "258"));
    CHECK(reply_word(3) == 1 && found[8] == STREAM);
    CHECK(memcmp(found + 0x114, (u8[]){8, 2, 1, 2, 0, 0, 0, 0}, 8) == 0);
    OK(look_up("192.0.2.7", "80"));
    CHECK(memcmp(found + 0x114, (u8[]){8, 2, 0, 80, 192, 0, 2, 7}, 8) == 0);
    EQUAL(look_up("a.invalid", "80"), NO_SUCH_NAME);
    EQUAL(look_up(NULL, "65536"), NO_SUCH_NAME);
    OK(SOC(0x0d, WORDS(10, sizeof found), WORDS(STATIC_BUFFER("192.0.2.7", 10))));
    CHECK(found[4] == 1 && memcmp(found + 0x1908, (u8[]){192, 0, 2, 7}, 4) == 0);
    CHECK(SOC(0x0d, WORDS(10, sizeof found), WORDS(STATIC_BUFFER("a.invalid", 10))) < 0);
}

RUN_PARTS(PART(closing), PART(state), PART(names))
