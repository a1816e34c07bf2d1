#include "frontend/gdb/packet.h"

#include "core/base/containers.h"
#include "core/base/random.h"

#include <criterion/criterion.h>

static Packet parse(const char *text)
{
    return packet_parse((const uint8_t *)text, strlen(text));
}

static Reader fields(const char *text)
{
    return reader_of((const uint8_t *)text, strlen(text));
}

Test(packet, tells_the_kinds_apart)
{
    static const struct {
        const char *text;
        PacketKind kind;
        size_t length;
    } cases[] = {
        {"", PACKET_INCOMPLETE, 0},
        {"$g", PACKET_INCOMPLETE, 0},
        {"$g#6", PACKET_INCOMPLETE, 0},
        {"$g#67+", PACKET_DATA, 5},
        {"$?#3F", PACKET_DATA, 5},
        {"$#00", PACKET_DATA, 4},
        {"$g#68", PACKET_DAMAGED, 5},
        {"$g#zz", PACKET_DAMAGED, 5},
        {"$m$g#67", PACKET_DAMAGED, 2},
        {"+$g#67", PACKET_ACK, 1},
        {"-", PACKET_NAK, 1},
        {"\3", PACKET_INTERRUPT, 1},
        {"GET /", PACKET_STRAY_BYTE, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Packet packet = parse(cases[i].text);
        cr_expect(packet.kind == cases[i].kind && packet.length == cases[i].length, "%s",
                  cases[i].text);
    }
}

Test(packet, takes_the_largest_and_no_more)
{
    static uint8_t data[LARGEST_PACKET + 1];
    for (size_t extra = 0; extra < 2; extra++) {
        uint8_t *wire = NULL;
        packet_frame(&wire, data, LARGEST_PACKET + extra);
        cr_expect_eq(packet_parse(wire, arrlenu(wire)).kind, extra ? PACKET_TOO_LONG : PACKET_DATA);
        arrfree(wire);
    }
}

Test(packet, refuses_malformed_numbers)
{
    Reader data = fields("ffffffffffffffff");
    cr_expect(packet_number(&data) == UINT64_MAX && !data.overrun);
    static const char *const malformed[] = {"", ",4", "-1", "10000000000000000"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        data = fields(malformed[i]);
        packet_number(&data);
        cr_expect(data.overrun, "%s", malformed[i]);
    }
}

Test(packet, refuses_half_a_byte)
{
    uint8_t *bytes = NULL;
    Reader data = fields("abc");
    packet_hex_bytes(&data, &bytes);
    cr_expect(data.overrun);
    data = fields("ab}");
    packet_binary(&data, &bytes);
    cr_expect(data.overrun);
    arrfree(bytes);
}

Test(packet, any_bytes_come_back_from_either_encoding)
{
    uint64_t state = 1;
    for (int round = 0; round < 500; round++) {
        uint8_t bytes[64];
        size_t size = 1 + random_next(&state) % sizeof bytes;
        for (size_t i = 0; i < size; i++)
            bytes[i] = random_next(&state);
        uint8_t *encoded = NULL;
        uint8_t *wire = NULL;
        uint8_t *decoded = NULL;
        (round % 2 ? packet_put_hex : packet_put_binary)(&encoded, bytes, size);
        packet_frame(&wire, encoded, arrlenu(encoded));
        cr_assert_eq(packet_parse(wire, arrlenu(wire) - 1).kind, PACKET_INCOMPLETE);
        Packet packet = packet_parse(wire, arrlenu(wire));
        cr_assert_eq(packet.kind, PACKET_DATA);
        (round % 2 ? packet_hex_bytes : packet_binary)(&packet.data, &decoded);
        cr_assert(arrlenu(decoded) == size && memcmp(decoded, bytes, size) == 0);
        arrfree(encoded);
        arrfree(wire);
        arrfree(decoded);
    }
}
