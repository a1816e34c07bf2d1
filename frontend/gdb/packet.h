/* The framing and the fields of GDB's remote protocol. All of it is a pure function of bytes. */
#pragma once

#include "core/base/reader.h"

enum {
    LARGEST_PACKET = 0x10000 /* between its $ and its # */
};

typedef enum PacketKind {
    PACKET_INCOMPLETE,
    PACKET_ACK,
    PACKET_NAK,
    PACKET_INTERRUPT,
    PACKET_DATA,
    PACKET_DAMAGED, /* its checksum is wrong, or another packet starts inside it */
    PACKET_TOO_LONG,
    PACKET_STRAY_BYTE,
} PacketKind;

typedef struct Packet {
    PacketKind kind;
    size_t length; /* of the input that it took */
    Reader data;
} Packet;

/* The first thing in `bytes`. */
Packet packet_parse(const uint8_t *bytes, size_t size);

/* Each of these sets `overrun` if the field is not there, so test that once after the last. */
uint64_t packet_number(Reader *data);
void packet_expect(Reader *data, char separator);
/* -1 (all) and 0 (any) both give 0. */
uint32_t packet_thread(Reader *data);
/* Hex pairs up to a comma or the end, and escaped binary to the end. `out` is an stb_ds array. */
void packet_hex_bytes(Reader *data, uint8_t **out);
void packet_binary(Reader *data, uint8_t **out);

/* Takes `text` if the data starts with it. */
bool packet_accept(Reader *data, const char *text);

/* These append to an stb_ds array. */
void packet_put(uint8_t **out, const char *format, ...) PRINTF_LIKE(2, 3);
void packet_put_hex(uint8_t **out, const void *bytes, size_t size);
void packet_put_binary(uint8_t **out, const void *bytes, size_t size);
void packet_frame(uint8_t **out, const uint8_t *data, size_t size);
