/*
 * Shorter forms of the two records that nearly every system call adds, for a journal that is not
 * compressed. They never reach a file, and a reader gets the records that they stand for.
 */
#pragma once

#include "core/base/reader.h"
#include "core/tools/recorder/journal.h"

enum {
    MAX_SHORT_WRITE = 256,
    /* More than either form takes. */
    SHORT_RECORD_ROOM = MAX_SHORT_WRITE + 64,
};

/* The latest whole write to each of a few addresses. All zeros stands for none. */
typedef struct RecentWrites {
    struct RecentWrite {
        GuestAddr address;
        uint32_t size;
        uint32_t record, bytes; /* offsets in the frame */
    } all[8];
    size_t added;
} RecentWrites;

/* The one to this address, or else the one to replace. */
static inline struct RecentWrite *recent_write_to(RecentWrites *writes, GuestAddr address)
{
    for (size_t i = 0; i < COUNT_OF(writes->all); i++) {
        if (writes->all[i].address == address)
            return &writes->all[i];
    }
    return &writes->all[writes->added++ % COUNT_OF(writes->all)];
}

static inline uint8_t *put_uleb(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

enum {
    /* A record's first byte, where the others have their kind. */
    SHORT_RUN = 0x7e,
    SHORT_WRITE,
};

/* A run that a system call ends, with a hash of the kind HASH_OF_CALL. Returns its end. */
static inline uint8_t *put_short_run(uint8_t *at, uint32_t thread, uint64_t instructions,
                                     uint16_t hash, uint64_t r0_change)
{
    *at++ = SHORT_RUN;
    memcpy(at, &hash, sizeof hash);
    return put_uleb(put_uleb(put_uleb(at + sizeof hash, thread), instructions), r0_change);
}

/*
 * A write as the words in which it differs from an earlier one in `frame`, since a program tends to
 * ask for much the same into the same buffer. Returns its end, or NULL if it would be no shorter.
 */
uint8_t *put_short_write(uint8_t *at, const uint8_t *frame, const struct RecentWrite *earlier,
                         const uint8_t *bytes);

/* These read what follows the first byte. The second returns the offset of the earlier record. */
void read_short_run(Reader *reader, Record *record);
size_t read_short_write_base(Reader *reader);
/* Turns that record into the write, whose bytes go to `room`. */
void read_short_write(Reader *reader, Record *record, uint8_t room[MAX_SHORT_WRITE + 1]);
