/* Works out which bytes a call of a string function is entitled to. */
#include "core/program/strings/strings.h"

#include <ctype.h>
#include <string.h>

enum {
    CHUNK = 64, /* divides a page, and holds most strings */
    NOTHING = -1,
};

static uint64_t chunk_at(GuestAddr address, uint64_t left)
{
    return min_u64(min_u64(left, CHUNK), GUEST_PAGE_SIZE - address % GUEST_PAGE_SIZE);
}

/* Up to and with the first byte that has either value, or else `limit` bytes. */
static ByteRange scan(GuestMemory *memory, GuestAddr start, uint64_t limit, int first, int second)
{
    uint8_t spare[CHUNK];
    uint64_t done = 0;
    for (uint64_t step; done < limit; done += step) {
        step = chunk_at(start + done, limit - done);
        const uint8_t *chunk = mem_view(memory, start + done, spare, step);
        if (!chunk)
            break;
        const uint8_t *found = memchr(chunk, first, step);
        if (second != NOTHING)
            found = memchr(chunk, second, found ? (size_t)(found - chunk) : step) ?: found;
        if (found)
            return (ByteRange){start, done + (uint64_t)(found - chunk) + 1};
    }
    return (ByteRange){start, done};
}

/* How many bytes of each it takes to tell the two apart. */
static uint64_t compared_size(GuestMemory *memory, const uint64_t *starts, uint64_t limit,
                              StringContract contract)
{
    uint8_t spares[2][CHUNK];
    uint64_t done = 0;
    for (uint64_t step; done < limit; done += step) {
        step = chunk_at(starts[0] + done, chunk_at(starts[1] + done, limit - done));
        const uint8_t *left = mem_view(memory, starts[0] + done, spares[0], step);
        const uint8_t *right = left ? mem_view(memory, starts[1] + done, spares[1], step) : NULL;
        if (!right)
            break;
        for (size_t i = 0; i < step; i++) {
            const bool differ = left[i] != right[i] && (contract != STRING_COMPARE_CASELESS ||
                                                        tolower(left[i]) != tolower(right[i]));
            if (differ || (!left[i] && contract != BYTES_COMPARE))
                return done + i + 1;
        }
    }
    return done;
}

static StringAccesses append(GuestMemory *memory, const uint64_t *arguments, uint64_t limit)
{
    const ByteRange old = scan(memory, arguments[0], UINT64_MAX, 0, NOTHING);
    const ByteRange added = scan(memory, arguments[1], limit, 0, NOTHING);
    uint8_t last = 1;
    const bool is_terminated =
        added.size && mem_read_quietly(memory, added.start + added.size - 1, &last, 1) && !last;
    return (StringAccesses){{old, added},
                            {old.start + max_u64(old.size, 1) - 1, added.size + !is_terminated}};
}

StringAccesses string_accesses(const StringFunction *function, const uint64_t *arguments,
                               GuestMemory *memory)
{
    const bool is_counted = function->count_argument >= 0;
    const uint64_t count = is_counted ? arguments[function->count_argument] : UINT64_MAX;
    const GuestAddr first = arguments[0];
    const GuestAddr second = arguments[1];
    StringAccesses accesses = {0};
    switch (function->contract) {
    case STRING_LENGTH:
        accesses.read[0] = scan(memory, first, count, 0, NOTHING);
        break;
    case STRING_FIND:
        accesses.read[0] = scan(memory, first, count, 0, (uint8_t)second);
        break;
    case BYTES_FIND:
        accesses.read[0] = scan(memory, first, count, (uint8_t)second, NOTHING);
        break;
    case BYTES_READ:
        accesses.read[0] = (ByteRange){first, count};
        break;
    case STRING_COMPARE:
    case STRING_COMPARE_CASELESS:
    case BYTES_COMPARE:
        accesses.read[0] =
            (ByteRange){first, compared_size(memory, arguments, count, function->contract)};
        accesses.read[1] = (ByteRange){second, accesses.read[0].size};
        break;
    case STRING_SEARCH:
        /* A search may stop early in a long text, so scanning all of it would be quadratic. */
        accesses.read[1] = scan(memory, second, UINT64_MAX, 0, NOTHING);
        accesses.read[0] = (ByteRange){first, accesses.read[1].size > 1};
        break;
    case STRING_COPY:
        accesses.read[1] = scan(memory, second, count, 0, NOTHING);
        accesses.written = (ByteRange){first, is_counted ? count : accesses.read[1].size};
        break;
    case STRING_APPEND:
        return append(memory, arguments, count);
    case BYTES_COPY:
    case BYTES_MOVE:
    case BYTES_FILL:
        (void)string_accesses_at_most(function->contract, arguments, &accesses);
        break;
    }
    return accesses;
}
