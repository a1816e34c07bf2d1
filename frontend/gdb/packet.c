/* Framing, checksums and escapes of GDB's remote protocol. */
#include "frontend/gdb/packet.h"

#include "core/base/containers.h"

enum {
    CONTROL_C = 3,
    ESCAPE = '}',
    ESCAPE_BIT = 0x20,
    TRAILER = 3, /* the # and the checksum */
};

static const char digits[] = "0123456789abcdef";

/* -1 if it is no digit. */
static int digit_value(uint8_t byte)
{
    const char *at =
        byte ? strchr(digits, byte >= 'A' && byte <= 'F' ? byte + 'a' - 'A' : byte) : NULL;
    return at ? (int)(at - digits) : -1;
}

static int pair_value(const uint8_t *pair)
{
    int high = digit_value(pair[0]);
    int low = digit_value(pair[1]);
    return high < 0 || low < 0 ? -1 : high << 4 | low;
}

static uint8_t checksum(const uint8_t *data, size_t size)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += data[i];
    return sum;
}

Packet packet_parse(const uint8_t *bytes, size_t size)
{
    if (!size)
        return (Packet){.kind = PACKET_INCOMPLETE};
    if (bytes[0] != '$')
        return (Packet){.kind = bytes[0] == '+'         ? PACKET_ACK
                                : bytes[0] == '-'       ? PACKET_NAK
                                : bytes[0] == CONTROL_C ? PACKET_INTERRUPT
                                                        : PACKET_STRAY_BYTE,
                        .length = 1};
    size_t end = 1;
    for (; end < size && bytes[end] != '#'; end++) {
        if (bytes[end] == '$' || end > LARGEST_PACKET)
            return (Packet){.kind = bytes[end] == '$' ? PACKET_DAMAGED : PACKET_TOO_LONG,
                            .length = end};
    }
    if (end + TRAILER > size)
        return (Packet){.kind = PACKET_INCOMPLETE};
    bool is_whole = pair_value(bytes + end + 1) == checksum(bytes + 1, end - 1);
    return (Packet){is_whole ? PACKET_DATA : PACKET_DAMAGED, end + TRAILER,
                    reader_of(bytes + 1, end - 1)};
}

bool packet_accept(Reader *data, const char *text)
{
    size_t length = strlen(text);
    if (length > reader_left(data) || (length && memcmp(data->at, text, length) != 0))
        return false;
    read_part(data, length);
    return true;
}

void packet_expect(Reader *data, char separator)
{
    if (!packet_accept(data, (char[]){separator, '\0'}))
        data->overrun = true;
}

uint64_t packet_number(Reader *data)
{
    uint64_t number = 0;
    const uint8_t *start = data->at;
    for (; reader_left(data) && digit_value(*data->at) >= 0; data->at++) {
        data->overrun |= number >> 60 != 0;
        number = number << 4 | (uint64_t)digit_value(*data->at);
    }
    data->overrun |= data->at == start;
    return number;
}

uint32_t packet_thread(Reader *data)
{
    /* There is only one process. A process alone stands for all its threads. */
    if (packet_accept(data, "p")) {
        if (!packet_accept(data, "-1"))
            packet_number(data);
        if (!packet_accept(data, "."))
            return 0;
    }
    uint64_t id = packet_accept(data, "-1") ? 0 : packet_number(data);
    data->overrun |= id > UINT32_MAX;
    return id;
}

void packet_hex_bytes(Reader *data, uint8_t **out)
{
    while (!data->overrun && reader_left(data) && *data->at != ',') {
        Reader pair = read_part(data, 2);
        int byte = pair.overrun ? -1 : pair_value(pair.at);
        data->overrun |= byte < 0;
        arrput(*out, byte);
    }
}

void packet_binary(Reader *data, uint8_t **out)
{
    while (reader_left(data)) {
        uint8_t byte = read_unsigned(data, 1);
        if (byte == ESCAPE)
            byte = read_unsigned(data, 1) ^ ESCAPE_BIT;
        arrput(*out, byte);
    }
}

static void append(uint8_t **out, const void *bytes, size_t size)
{
    if (size)
        memcpy(arraddnptr(*out, size), bytes, size);
}

void packet_put(uint8_t **out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    append(out, text, strlen(text));
    free(text);
}

void packet_put_hex(uint8_t **out, const void *bytes, size_t size)
{
    for (const uint8_t *at = bytes; size--; at++)
        append(out, (char[]){digits[*at >> 4], digits[*at & 15]}, 2);
}

void packet_put_binary(uint8_t **out, const void *bytes, size_t size)
{
    for (const uint8_t *at = bytes; size--; at++) {
        if (*at && strchr("$#}*", *at))
            append(out, (char[]){ESCAPE, (char)(*at ^ ESCAPE_BIT)}, 2);
        else
            arrput(*out, *at);
    }
}

void packet_frame(uint8_t **out, const uint8_t *data, size_t size)
{
    arrput(*out, '$');
    append(out, data, size);
    packet_put(out, "#%02x", checksum(data, size));
}
