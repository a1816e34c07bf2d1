/* Requests, the service manager, and the applet manager's handshakes. */
#include "roms/3ds/runtime/internal.h"

#include <string.h>

enum {
    COMMAND_BUFFER = 0x20,
    STATIC_BUFFERS = 0x60,
    APPLICATION = 0x300
};
enum {
    WAKE_UP = 1,
    REQUEST,
    RESPONSE,
    MESSAGE = 5
};

Handle apt_session;
static Handle manager, parameter_event;
static u32 next_mapping = 0x10000000;

Result request(Handle session, u32 command, const u32 *plain, size_t plain_count,
               const u32 *translated, size_t translated_count)
{
    u32 *words = getThreadLocalStorage() + COMMAND_BUFFER;
    words[0] = command << 16 | plain_count << 6 | translated_count;
    memcpy(words + 1, plain, plain_count * 4);
    memcpy(words + 1 + plain_count, translated, translated_count * 4);
    Result result = SVC_RESULT(SVC_SEND_REQUEST, session);
    return result < 0 ? result : (Result)words[1];
}

u32 reply_word(unsigned index)
{
    return getThreadLocalStorage()[COMMAND_BUFFER + index];
}

void receive_into(void *data, size_t size)
{
    const u32 descriptor[] = {STATIC_BUFFER(data, size)};
    memcpy(getThreadLocalStorage() + STATIC_BUFFERS, descriptor, sizeof descriptor);
}

Handle service_open(const char *name)
{
    u32 packed[2] = {0};
    size_t length = strnlen(name, sizeof packed);
    memcpy(packed, name, length);
    return request(manager, 5, WORDS(packed[0], packed[1], length, 0), WORDS()) < 0 ? 0
                                                                                    : reply_word(3);
}

void *map_block(Handle block, size_t size)
{
    u32 address = next_mapping;
    next_mapping += (size + 4095) & ~4095U;
    require(SVC_RESULT(SVC_MAP_MEMORY_BLOCK, block, address, READ_WRITE, READ_WRITE));
    return (void *)address;
}

static u32 receive_parameter(void *data, size_t size)
{
    svcWaitSynchronization(parameter_event, FOREVER);
    receive_into(data, size);
    require(request(apt_session, 0x0d, WORDS(APPLICATION, size), WORDS()));
    return reply_word(3);
}

static void send_parameter(u32 applet, u32 command, const void *data, size_t size)
{
    require(request(apt_session, 0x0c, WORDS(APPLICATION, applet, command, size),
                    WORDS(SHARED_HANDLE(0), STATIC_BUFFER(data, size))));
}

void applet_run(u32 applet, void *state, size_t size, Handle memory, void (*on_message)(void *))
{
    const u32 capture[8] = {4096};
    require(request(apt_session, 0x18, WORDS(applet), WORDS()));
    send_parameter(applet, REQUEST, capture, sizeof capture);
    if (receive_parameter(NULL, 0) != RESPONSE)
        svcBreak(1);
    SVC(SVC_CLOSE_HANDLE, reply_word(6));
    require(request(apt_session, 0x1e, WORDS(applet, size),
                    WORDS(SHARED_HANDLE(memory), STATIC_BUFFER(state, size))));
    while (receive_parameter(state, size) == MESSAGE) {
        on_message(state);
        send_parameter(applet, MESSAGE, state, size);
    }
}

void services_init(void)
{
    manager = SVC_VALUE(SVC_CONNECT_TO_PORT, 0, (u32) "srv:");
    require(request(manager, 1, WORDS(), WORDS(PROCESS_ID)));
    apt_session = service_open("APT:U");
    require(request(apt_session, 2, WORDS(APPLICATION, 0), WORDS()));
    parameter_event = reply_word(4);
    require(request(apt_session, 3, WORDS(0), WORDS()));
    if (receive_parameter(NULL, 0) != WAKE_UP)
        svcBreak(1);
}

void services_exit(void)
{
    request(apt_session, 0x22, WORDS(1), WORDS());
    SVC(SVC_CLOSE_HANDLE, manager);
}
