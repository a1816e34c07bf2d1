/* Little-endian numbers from untrusted bytes. Past the end it gives zeros and sets `overrun`. */
#pragma once

#include "core/base/base.h"

#include <string.h>

typedef struct Reader {
    const uint8_t *at, *end;
    bool overrun;
} Reader;

static inline Reader reader_of(const uint8_t *bytes, size_t size)
{
    return (Reader){bytes, size ? bytes + size : bytes, false};
}

static inline size_t reader_left(const Reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

/* The next `size` bytes, as a reader of their own. */
static inline Reader read_part(Reader *reader, uint64_t size)
{
    if (size > reader_left(reader)) {
        *reader = (Reader){reader->end, reader->end, true};
        return *reader;
    }
    Reader part = reader_of(reader->at, size);
    reader->at = part.end;
    return part;
}

/* `size` is at most 8. */
static inline uint64_t read_unsigned(Reader *reader, unsigned size)
{
    Reader part = read_part(reader, size);
    uint64_t value = 0;
    for (unsigned i = 0; !part.overrun && i < size; i++)
        value |= (uint64_t)part.at[i] << 8 * i;
    return value;
}

/* `bits` is from 1 to 64. */
static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    unsigned spare = -bits & 63;
    return (int64_t)(value << spare) >> spare;
}

static inline uint64_t read_leb128(Reader *reader, bool is_signed)
{
    uint64_t value = 0;
    uint64_t byte;
    unsigned bits = 0;
    do {
        byte = read_unsigned(reader, 1);
        if (bits < 64) {
            value |= (byte & 0x7f) << bits;
            bits += 7;
        }
    } while (byte & 0x80);
    return is_signed && bits < 64 ? (uint64_t)sign_extend(value, bits) : value;
}

static inline uint64_t read_uleb(Reader *reader)
{
    return read_leb128(reader, false);
}

/* Empty if it has no terminator. */
static inline const char *read_string(Reader *reader)
{
    size_t length =
        reader_left(reader) ? strnlen((const char *)reader->at, reader_left(reader)) : 0;
    Reader part = read_part(reader, length + 1);
    return part.overrun ? "" : (const char *)part.at;
}
