/* Tries every value of each byte of an input, and queues those that reach new code. */
#include "frontend/fuzz/byte_search.h"

#include "core/base/containers.h"

#include <string.h>

enum {
    VALUES = 256,
    MOST_PLACES = 64, /* of a longer input, only its header */
    MOST_PENDING = 1024,
};

typedef struct PendingInput {
    uint8_t *input; /* an stb_ds array, with room for one more byte */
    size_t steps_left;
    size_t first_place;
} PendingInput;

typedef enum CoverageGain {
    NOTHING_NEW,
    LONGER_LOOP,
    NEW_EDGE,
} CoverageGain;

/* Counts above `most_counted` are not told apart. */
static CoverageGain note_coverage(ByteSearch *search, uint8_t most_counted)
{
    enum {
        STRIDE = 64
    };
    CoverageGain gain = NOTHING_NEW;
    if (search->target->cut_short)
        return gain;
    for (size_t block = 0; block < EDGE_MAP_SIZE; block += STRIDE) {
        uint64_t bits = 0;
        for (size_t i = 0; i < STRIDE; i += sizeof bits) {
            uint64_t word;
            memcpy(&word, search->map + block + i, sizeof word);
            bits |= word;
        }
        for (size_t i = block; bits && i < block + STRIDE; i++) {
            const uint8_t count = min_u64(search->map[i], most_counted);
            if (count <= search->seen[i])
                continue;
            gain = gain == NEW_EDGE || !search->seen[i] ? NEW_EDGE : LONGER_LOOP;
            search->seen[i] = count;
        }
    }
    return gain;
}

static void plan(ByteSearch *search, const uint8_t *input, size_t length, size_t first, size_t end,
                 bool is_favourite)
{
    end = min_u64(min_u64(end, MOST_PLACES), search->corpus->max_length);
    if (first >= end || arrlenu(search->pending) == MOST_PENDING || length > LONGEST_CORPUS_INPUT)
        return;
    PendingInput pending = {.steps_left = (end - first) * VALUES, .first_place = first};
    memcpy(arraddnptr(pending.input, length + 1), input, length);
    arrsetlen(pending.input, length);
    size_t at = arrlenu(search->pending); /* the shortest comes first, and of those the newest */
    while (at > 0 && !is_favourite && arrlenu(search->pending[at - 1].input) < length)
        at--;
    arrins(search->pending, at, pending);
}

void byte_search_consider(ByteSearch *search, Bytes input, bool is_favourite)
{
    /* Only this search knows which byte made a loop longer, so those are left for it to find. */
    if (note_coverage(search, 1) == NEW_EDGE)
        plan(search, input.data, input.size, 0, input.size + 1, is_favourite);
}

/* From the end backwards, as that is where a parser has stopped. */
bool byte_search_step(ByteSearch *search)
{
    if (!arrlenu(search->pending))
        return false;
    FuzzTarget *target = search->target;
    const size_t step = --arrlast(search->pending).steps_left;
    const size_t place = arrlast(search->pending).first_place + step / VALUES;
    uint8_t *input = step ? arrlast(search->pending).input : arrpop(search->pending).input;
    const size_t length = max_u64(arrlenu(input), place + 1);
    const uint8_t before = input[place];
    input[place] = step % VALUES;
    memset(search->map, 0, EDGE_MAP_SIZE);
    target_run_quickly(target, input, length);
    const CoverageGain gain = note_coverage(search, UINT8_MAX);
    /* A loop such as memcmp's takes no new edge for one more byte that matches. */
    if (gain == LONGER_LOOP)
        plan(search, input, length, place + 1, place + 2, false);
    if (gain == NEW_EDGE && target_may_run(target)) {
        target_run(target, input, length);
        const Bytes found = {input, length};
        plan(search, input, length, 0, length + 1, corpus_add(search->corpus, found));
        corpus_share(search->corpus, found);
    }
    input[place] = before;
    if (!step)
        arrfree(input);
    return true;
}
