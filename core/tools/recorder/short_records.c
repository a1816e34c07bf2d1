/* A short write is the offset of its base, a bit for each word that differs, and those words. */
#include "core/tools/recorder/short_records.h"

enum {
    WORD = sizeof(uint32_t),
    /* What a whole write has besides its bytes, at least. */
    WHOLE_WRITE_OVERHEAD = 8,
};

uint8_t *put_short_write(uint8_t *at, const uint8_t *frame, const struct RecentWrite *earlier,
                         const uint8_t *bytes)
{
    const uint8_t *base = frame + earlier->bytes;
    const size_t words = earlier->size / WORD;
    uint64_t changed = 0;
    if (earlier->size % WORD)
        return NULL;
    if (earlier->size <= 4 * WORD || memcmp(base, bytes, earlier->size) != 0) {
        for (size_t i = 0; i < words; i++)
            changed |= (uint64_t)(memcmp(base + i * WORD, bytes + i * WORD, WORD) != 0) << i;
    }
    const uint8_t *start = at;
    *at++ = SHORT_WRITE;
    at = put_uleb(put_uleb(at, earlier->record), changed);
    for (; changed; changed &= changed - 1)
        at = mempcpy(at, bytes + (size_t)__builtin_ctzll(changed) * WORD, WORD);
    /* Otherwise a whole one is better, since it becomes the base of the next. */
    return (size_t)(at - start) <= WHOLE_WRITE_OVERHEAD + earlier->size / 2 ? at : NULL;
}

void read_short_run(Reader *reader, Record *record)
{
    const uint64_t hash = read_unsigned(reader, sizeof(uint16_t));
    const uint64_t thread = read_uleb(reader);
    const uint64_t instructions = read_uleb(reader);
    const uint64_t r0_change = read_uleb(reader);
    *record = (Record){RECORD_RUN,
                       {thread, instructions, RUN_CALLED_SYSTEM, hash, r0_change, HASH_OF_CALL},
                       .bytes = (const uint8_t *)""};
}

size_t read_short_write_base(Reader *reader)
{
    return read_uleb(reader);
}

void read_short_write(Reader *reader, Record *record, uint8_t room[MAX_SHORT_WRITE + 1])
{
    record->bytes = memcpy(room, record->bytes, record->size + 1);
    for (uint64_t changed = read_uleb(reader); changed; changed &= changed - 1)
        memcpy(room + (size_t)__builtin_ctzll(changed) * WORD, read_part(reader, WORD).at, WORD);
}
